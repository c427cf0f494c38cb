"""DDFlow's losses and masks, on constructed cases."""

import itertools
import math

import numpy as np
import pytest
import torch

from examples.ddflow import losses, training
from examples.ddflow.model import CostVolume, enlarge, warp


def psi(x):
    return (abs(x) + 0.01) ** 0.4


def uniform_flows(x, y, size=12):
    """A forward flow and the backward flow that undoes it."""
    return torch.tensor([[x, y], [-x, -y]], dtype=torch.float32)[..., None, None].repeat(1, 1, size, size)


def shifted_frames(x, size=12):
    """The picture moves `x` pixels to the right."""
    picture = torch.rand(3, size, size + x, generator=torch.Generator().manual_seed(0))
    return torch.stack([picture[..., x:], picture[..., :size]])


def test_warp_samples_at_x_plus_flow_and_is_zero_outside():
    image = torch.arange(1.0, 13).view(1, 1, 3, 4)
    flow = torch.tensor([0.5, -1.0]).view(1, 2, 1, 1).expand(1, 2, 3, 4)
    expected = [[0, 0, 0, 0], [1.5, 2.5, 3.5, 2], [5.5, 6.5, 7.5, 4]]
    np.testing.assert_allclose(warp(image, flow)[0, 0], expected, atol=1e-5)


def test_enlarged_flow_is_rescaled_and_cut_to_odd_sizes():
    larger = enlarge(uniform_flows(1, -2, size=3), 4, torch.empty(2, 3, 9, 9))
    torch.testing.assert_close(larger, uniform_flows(4, -8, size=9))


def test_cost_volume_is_the_cosine_with_each_neighbour():
    first, second = np.random.default_rng(0).normal(size=(2, 5, 4, 6))
    expected = np.zeros((5, 5, 4, 6))
    for dy, dx, y, x in np.ndindex(expected.shape):
        if 0 <= y + dy - 2 < 4 and 0 <= x + dx - 2 < 6:
            a, b = first[:, y, x], second[:, y + dy - 2, x + dx - 2]
            expected[dy, dx, y, x] = a @ b / math.sqrt((a @ a) * (b @ b))
    costs = CostVolume(2)(torch.tensor(first[None]), torch.tensor(second[None]))
    np.testing.assert_allclose(costs[0], expected.reshape(25, 4, 6))


def test_the_penalty_is_averaged_under_the_mask():
    difference = torch.tensor([[1.0, -2.0, 50.0], [0.0, 3.0, 50.0]]).view(1, 2, 1, 3)
    mask = torch.tensor([1.0, 1.0, 0.0]).view(1, 1, 1, 3)
    assert losses.robust_mean(difference, mask) == pytest.approx((psi(1) + psi(2) + psi(0) + psi(3)) / 4)
    assert losses.robust_mean(difference, 0 * mask) == 0


@pytest.mark.parametrize("contrast", [1, 0.005])
def test_census_distance_equals_a_loop_over_each_window(contrast):
    first, second = np.random.default_rng(1).random((2, 3, 9, 11)) * contrast
    greys = [255 * (0.299 * red + 0.587 * green + 0.114 * blue) for red, green, blue in (first, second)]
    expected = np.zeros((3, 5))
    for y, x, dy, dx in itertools.product(range(3, 6), range(3, 8), range(-3, 4), range(-3, 4)):
        a, b = (d / math.sqrt(0.81 + d * d) for d in (grey[y + dy, x + dx] - grey[y, x] for grey in greys))
        expected[y - 3, x - 3] += (a - b) ** 2 / (0.1 + (a - b) ** 2)
    distance = losses.census_distance(torch.tensor(first[None]), torch.tensor(second[None]))
    np.testing.assert_allclose(distance[0, 0], expected)


def test_census_ignores_a_change_of_brightness():
    frames = shifted_frames(0).double()
    frames[1] += 0.2
    still, visible = uniform_flows(0, 0).double(), torch.ones(2, 1, 12, 12)
    assert losses.photometric_loss(frames, still, visible, census=True) == pytest.approx(psi(0))
    assert losses.photometric_loss(frames, still, visible, census=False) == pytest.approx(psi(0.2))


def test_the_true_flow_has_the_least_loss_once_leaving_pixels_are_masked():
    frames, flows = shifted_frames(2).double(), uniform_flows(2, 0).double()
    visible = 1 - losses.occlusion(flows)
    assert losses.photometric_loss(frames, flows, visible, census=False) == pytest.approx(psi(0))
    assert losses.photometric_loss(frames, flows, torch.ones_like(visible), census=False) > 1.3 * psi(0)
    assert losses.photometric_loss(frames, -flows, visible, census=False) > 3 * psi(0)


def test_pixels_that_leave_the_frame_are_occluded():
    expected = torch.zeros(2, 1, 12, 12)
    expected[0, :, :, -3:] = expected[0, :, :2] = 1
    expected[1, :, :, :3] = expected[1, :, -2:] = 1
    assert torch.equal(losses.occlusion(uniform_flows(3, -2)), expected)


def test_background_that_an_object_covers_or_uncovers_is_occluded():
    flows, expected = torch.zeros(2, 2, 12, 12), torch.zeros(2, 1, 12, 12)
    flows[0, 0, 4:8, 2:6], flows[1, 0, 4:8, 4:8] = 2, -2
    expected[0, 0, 4:8, 6:8] = expected[1, 0, 4:8, 2:4] = 1
    assert torch.equal(losses.occlusion(flows), expected)


@pytest.mark.parametrize(("forward", "back"), [(0, 0.7), (0, 0.72), (10, -8.53), (10, -8.5)])
def test_the_threshold_grows_with_the_motion(forward, back):
    flows = torch.zeros(2, 2, 12, 12)
    flows[0, 0], flows[1, 0] = forward, back
    occluded = losses.occlusion(flows.requires_grad_())
    assert occluded[0, 0, 5, 0] == ((forward + back) ** 2 > 0.01 * (forward**2 + back**2) + 0.5)
    assert not occluded.requires_grad


def test_only_what_the_teacher_alone_sees_is_valid():
    student, teacher = torch.tensor([0.0, 1, 0, 1]), torch.tensor([0.0, 0, 1, 1])
    assert losses.valid_mask(student, teacher).tolist() == [0, 1, 0, 0]


def test_distillation_pulls_the_student_on_valid_pixels_only():
    student, teacher = uniform_flows(1, 0).requires_grad_(), uniform_flows(3, 1).requires_grad_()
    valid = torch.zeros(2, 1, 12, 12)
    valid[0, 0, 2, 3] = 1
    loss = losses.distillation_loss(student, teacher, valid)
    loss.backward()
    assert loss.item() == pytest.approx((psi(2) + psi(1)) / 2)
    assert (student.grad < 0).nonzero().tolist() == [[0, 0, 2, 3], [0, 1, 2, 3]]
    assert student.grad.count_nonzero() == 2
    assert teacher.grad is None


def test_smoothness_forgives_a_jump_at_an_edge():
    flat, edged, flows = torch.zeros(1, 3, 4, 5), torch.zeros(1, 3, 4, 5), torch.zeros(1, 2, 4, 5)
    edged[..., 2:], flows[..., 2:] = 0.3, 8
    jump = 8 / 4 / 2  # In one of four columns of differences, along one of two axes.
    assert losses.smoothness_loss(flat, flows) == pytest.approx(jump)
    assert losses.smoothness_loss(edged, flows) == pytest.approx(jump * math.exp(-3))


class Constant:
    """A network that sees the same motion everywhere."""

    def __init__(self, x):
        self.x = x

    def both_ways(self, frames):
        return uniform_flows(self.x, 0, frames.shape[-1])


class Centre:
    def integers(self, count):
        return count // 2


@pytest.mark.parametrize(("taught", "added"), [(3, (psi(1) + psi(0)) / 2), (14, 0)])
def test_the_student_adds_the_teacher_s_label_where_the_crop_cuts_off_the_match(taught, added):
    """At 14 pixels, the matches have left the teacher's frame too."""

    def loss(teacher):
        frames = shifted_frames(2, size=24)
        return training.student_objective(
            Constant(2), frames, Centre(), teacher=teacher, crop=12, smoothness=0
        )

    assert loss(Constant(taught)) - loss(None) == pytest.approx(added, abs=1e-6)
