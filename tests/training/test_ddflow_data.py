"""The pairs that DDFlow trains on, and the truth that it is measured against."""

import numpy as np
import pytest
import torch
from PIL import Image

from examples.ddflow import data, evaluation
from examples.ddflow.model import warp
from nncomplexity import InputError


def mismatch(truth, flow, mask):
    first, second = truth.pairs.unbind(1)
    return (warp(second, flow) - first).abs().mean(1)[mask].mean()


def test_no_photograph_is_in_two_sets():
    names = data.TRAINING_PHOTOGRAPHS + data.VALIDATION_PHOTOGRAPHS + data.HELD_OUT_PHOTOGRAPHS
    assert len(set(names)) == len(names)


def test_generated_flow_leads_to_the_match_except_on_hidden_pixels():
    truth = data.GeneratedMotion(["camera"], 64).with_truth(32, np.random.default_rng(0))
    visible = ~truth.hidden & ~truth.leaving
    matched = mismatch(truth, truth.flow, visible)
    assert 4 * matched < mismatch(truth, 0 * truth.flow, visible)
    assert 10 * matched < mismatch(truth, truth.flow, truth.hidden)
    assert truth.flow.abs().max() <= 6


def test_the_motorcycle_s_flow_leads_to_the_match():
    truth = data.motorcycle()
    visible = truth.known & ~truth.leaving
    assert truth.flow.isfinite().all()
    assert 3 * mismatch(truth, truth.flow, visible) < mismatch(truth, 0 * truth.flow, visible)


def test_end_point_errors_by_kind_of_pixel():
    flow = torch.tensor([[1.0, 1, 1, 1], [0, 0, 0, 0]]).view(1, 2, 1, 4)
    known, hidden = torch.tensor([[[False, True, True, True]], [[False, True, False, False]]]).split(1)
    estimate = flow + torch.tensor([[99.0, 3, 0, 5], [99, 4, 0, 12]]).view(1, 2, 1, 4)
    errors = evaluation.errors(estimate, data.Truth(torch.empty(0), flow, known, hidden))
    assert errors == evaluation.Errors(all=6, leaving=13, hidden=5)


def test_the_comparison_divides_the_means_over_seeds():
    def run(control, student):
        figures = {"zero flow": 4, "control": control, "student": student}
        return {name: evaluation.Scores(*[evaluation.Errors(e, e, None)] * 2) for name, e in figures.items()}

    changes = evaluation.document([run(2, 1), run(3, 3)], 8).blocks[1]
    assert [list(map(str, row)) for row in changes.rows] == [
        ["0", "-75.0%", "-50.0%", "no such pixel"],
        ["1", "-25.0%", "+0.0%", "no such pixel"],
        ["Mean", "-50.0%", "-20.0%", "no such pixel"],
    ]


def write_frames(folder, numbers, size=(20, 16), mode="RGB"):
    """Each frame is of one grey: its number."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("L", size, number).convert(mode).save(folder / f"frame{number}.PNG")


def greys(source):
    pairs = source.pairs(200, np.random.default_rng(0))
    assert pairs.shape == (200, 2, 3, 8, 8)
    return set(map(tuple, (255 * pairs.mean((2, 3, 4))).round().int().tolist()))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P"])
def test_frames_pair_with_their_neighbours_and_validation_shares_none(tmp_path, mode):
    write_frames(tmp_path / "clip a", range(8, 12), mode=mode)
    write_frames(tmp_path / "clip b", range(20, 24), size=(9, 30), mode=mode)
    write_frames(tmp_path / ".thumbnails", range(50, 53), size=(2, 2))
    training, validation = data.training_and_validation(tmp_path, 8)
    assert greys(training) == {(8, 9), (9, 10), (10, 11), (20, 21)}
    assert greys(validation) == {(22, 23)}
    assert training.extra_data is None


def test_sixteen_bits_reach_one():
    assert data.as_rgb(np.array([[0, 65535]], np.uint16)).tolist() == [[[0, 1]]] * 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "frame0.PNG").unlink(), "too few frames"),
        (lambda folder: (folder / "frame1.PNG").write_text("<html>"), "frame1.PNG is not a readable"),
        (lambda folder: write_frames(folder, [1], size=(30, 30)), "differ in size"),
        (lambda folder: write_frames(folder, range(4), size=(30, 7)), "smaller than a patch of 8×8"),
    ],
)
def test_unfit_frames_are_refused_before_training(tmp_path, spoil, message):
    write_frames(tmp_path, range(4))
    spoil(tmp_path)
    with pytest.raises(InputError, match=message):
        data.training_and_validation(tmp_path, 8)
