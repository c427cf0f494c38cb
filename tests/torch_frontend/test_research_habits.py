"""Habits of published networks, each on a small model."""

from contextlib import suppress

import pytest
import torch
from torch import nn

from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options


def test_a_model_that_picks_out_its_colours_gets_a_picture(count):
    def flow(m, first, second):
        start = first.new_zeros(1, 2, *first.shape[2:])
        return m.step(torch.cat([first[:, :3], second[:, :3], start], 1))

    class Pyramid(nn.Module):
        def __init__(self):
            super().__init__()
            self.step = nn.Conv2d(8, 2, 1)

        forward = flow

    report = count(Pyramid(), input="16x8")
    assert set(report.geometry.input_shapes.values()) == {(1, 3, 8, 16)}
    assert report.macs_per_pixel == "16"


def test_channels_that_are_only_read_later_are_kept(count):
    class WithDepth(nn.Module):
        def __init__(self):
            super().__init__()
            self.whole, self.colour = nn.Conv2d(4, 3, 1), nn.Conv2d(3, 3, 1)

        def forward(self, x):
            return self.colour(x[:, :3]) + self.whole(x)

    assert count(WithDepth(), input="16x8").geometry.input_shapes == {"x": (1, 4, 8, 16)}


def decisions(module):
    nodes = count_model(module, make_options({}), (torch.rand(1, 3, 4, 4),)).flow.nodes
    return sum(node.operator == "decision" for node in nodes)


def logged(m, x):
    y = torch.distributions.Normal(0, 1).cdf(m.c(x))
    with torch.no_grad():
        y.mean().item()
    return y


def in_range(m, x):
    if not (x.dim() == 4 and 0 <= x.min() <= x.max() <= 1):
        raise ValueError("not a picture")
    return m.c(x)


@pytest.mark.parametrize("forward", [logged, in_range])
def test_a_check_that_nothing_can_catch_is_no_branch(net, forward):
    assert decisions(net(forward, c=nn.Conv2d(3, 3, 1))) == 0


def tried(m, x):
    try:
        return in_range(m, x)
    except ValueError:
        return m.c(m.c(x))


def suppressed(m, x):
    with suppress(AssertionError):
        assert x.max() < 1
        return x
    return m.c(m.c(x))


@pytest.mark.parametrize("forward", [tried, suppressed])
def test_a_check_that_is_caught_is_charged_its_handler(net, count, forward):
    assert count(net(forward, c=nn.Conv2d(3, 3, 1)), torch.rand(1, 3, 4, 4)).macs == 2 * 9 * 16


class Denoiser(nn.Module):
    """Its first convolution takes five channels, and the picture has one."""

    def __init__(self):
        super().__init__()
        self.body = nn.Conv2d(5, 4, 1)

    def forward(self, x, level):
        x = nn.functional.pixel_unshuffle(x, 2)
        x = torch.cat([x, level.float().expand(1, 1, *x.shape[2:])], 1)
        return nn.functional.pixel_shuffle(self.body(x), 2)


def test_channels_are_found_beside_a_stated_number(count):
    report = count(Denoiser(), input="16x8", shape="level=1x1x1x1")
    assert report.geometry.input_shapes["x"] == (1, 1, 8, 16)
    assert report.macs_per_pixel == "5"


class Guided(nn.Module):
    """Its first convolution reads only the guide."""

    def __init__(self):
        super().__init__()
        self.guide, self.frames = nn.Conv2d(25, 3, 1), nn.Conv2d(6, 3, 1)

    def forward(self, guide, frame, past):
        return self.guide(guide) + self.frames(torch.cat([frame, past], 1))


@pytest.mark.parametrize("shape", ["guide=1x25xHxW", "1x25xHxW"])
def test_channels_are_found_beside_a_stated_map(count, shape):
    report = count(Guided(), input="16x8", shape=shape)
    assert report.geometry.input_shapes["past"] == (1, 3, 8, 16)
    assert report.macs_per_pixel == str(25 * 3 + 6 * 3)


def test_channels_are_found_beside_a_picture_of_fixed_size(count):
    class Pair(nn.Conv2d):
        def forward(self, frame, past):
            return super().forward(torch.cat([frame, past], 1))

    assert count(Pair(6, 3, 1), shape="frame=1x3x8x16").geometry.input_shapes["past"] == (1, 3, 8, 16)
