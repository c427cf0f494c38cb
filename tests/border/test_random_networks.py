"""Every figure against what onnxruntime computes."""

import random

import numpy as np
import pytest

from tests.border.networks import RandomNet, border_of, measured_field, run

SEEDS = range(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_receptive_field_is_what_perturbing_the_input_shows(seed):
    border = border_of(RandomNet(seed, 32, 48).proto)
    assert border.reach == "local"
    long = 8 * max(4, -(-max(border.receptive_field) // 3))
    measured = tuple(
        measured_field(RandomNet(seed, *shape[2:]).proto, shape, axis)
        for shape, axis in (((1, 1, 16, long), 3), ((1, 1, long, 16), 2))
    )
    if border.exact:
        assert border.receptive_field == measured
    else:
        assert all(ours >= theirs for ours, theirs in zip(border.receptive_field, measured, strict=True))


def blocks_agree(seed, block, extension):
    """Two neighbouring blocks in the middle of a picture, against one run on all of it."""
    size, first = block + 2 * extension, -(-(2 * extension + 8) // block) * block
    side = (2 * first + 2 * block + 3) // 4 * 4
    net = RandomNet(seed, side, side)
    picture = np.random.default_rng(seed).uniform(0.5, 1, (1, 1, side, side))
    whole, model = run(net.proto, picture), RandomNet(seed, size, size).proto
    inner = slice(extension - net.crop, extension - net.crop + block)
    for start in (first, first + block):
        # A cropping network reads a whole picture with its border, which therefore starts before it.
        patch = slice(start + net.crop - extension, start + net.crop + block + extension)
        result = run(model, picture[..., patch, patch])[..., inner, inner]
        if not np.allclose(result, whole[..., start : start + block, start : start + block], 3e-7, 0):
            return False
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_blocks_equal_the_whole_picture_when_we_say_so_and_only_then(seed):
    net = RandomNet(seed, 32, 32)
    needed = border_of(net.proto).extension
    smaller = needed - random.Random(seed).randint(1, 4)
    for extension in (needed, smaller, needed + 2):
        block = 16 + 2 * extension % 4
        if extension < net.crop:
            continue
        size = block + 2 * extension
        border = border_of(RandomNet(seed, size, size).proto, block=f"{block}x{block}", extension=extension)
        if border.blocks != "unknown":
            assert (border.blocks == "equal") == blocks_agree(seed, block, extension), (extension, border)
        assert border.exact is False or border.blocks != "unknown"
        if block % 4 == 0 and extension <= needed:
            assert (border.blocks == "equal") == (extension == needed)
