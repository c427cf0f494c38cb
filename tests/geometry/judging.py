"""Holds a generated model's report against its construction. The MACs come from PyTorch's own counter."""

import shlex
from fractions import Fraction

import torch
from torch.utils.flop_counter import FlopCounterMode

from nncomplexity import InputError, profile
from tests.geometry.habits import Habits, network, source

PICTURE = (416, 240)
SAMPLES = {"400": 1, "420": Fraction(3, 2), "444": 3}


def _macs(habits, read):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(habits)(*habits.tensors(*read))
    return counter.get_total_flops() // 2


def _fair_calls(habits, is_on_own_blocks):
    """The luma size that a call may read, and the size that it then yields."""
    border = 2 * habits.crop
    if habits.block:
        side = habits.block + max(border, 2 * habits.extension)
        return [((side, side), (habits.block, habits.block))]
    reads = [habits.example] if is_on_own_blocks else [PICTURE, tuple(side + border for side in PICTURE)]
    return [(read, tuple(side - border for side in read)) for read in reads]


def is_right(habits, report):
    (model,) = report.models
    shapes = list(model.geometry.input_shapes.values())
    for read, (width, height) in _fair_calls(habits, model.geometry.block is not None):
        wanted = [shape for shape, _, _ in habits.inputs(*read)]
        if shapes == wanted:
            pixels = width * height * habits.scale**2 * habits.frames * habits.batch
            per_pixel = Fraction(_macs(habits, read), pixels)
            # A vector shows no planes, so its figure per sample is that of the default format.
            chroma = report.chroma if habits.task == "intra" and habits.variant else habits.chroma
            per_sample = float(per_pixel / SAMPLES[chroma])
            return (report.macs_per_pixel, report.kmac_per_1000_samples) == (str(per_pixel), per_sample)
    return False


def _as_keywords(options):
    words, keywords = shlex.split(options), {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag.removeprefix("--")
        keywords[name] = [*keywords.get(name, []), value] if name == "shape" else value
    return keywords


def judge(seed):
    """`right`, `withheld` if an option in the message then gives the right figure, or what went wrong."""
    habits = Habits.of(seed)
    model, given = source(habits)
    given |= {"input": PICTURE, "convention": "core", "extension": habits.extension}
    given |= {"block": (habits.block, habits.block)} if habits.block else {}
    try:
        report = profile(model, **given)
    except InputError as error:
        return f"refused: {error}"
    if report.kmac_per_pixel is not None:
        return "right" if report.complete and is_right(habits, report) else "wrong"
    for reading in report.models[0].geometry.readings:
        settled = profile(model, **given | _as_keywords(reading.options))
        if reading.options not in report.gaps[0] or not settled.complete:
            return f"misled by {reading.options}"
        if Fraction(settled.macs_per_pixel) != 1000 * Fraction(reading.figures["kmac_per_pixel"]):
            return f"misled by {reading.options}"
        if is_right(habits, settled):
            return "withheld"
    return f"no way on: {report.gaps}"
