"""From a counted model to its border handling (docs/border.md)."""

from fractions import Fraction
from math import ceil, lcm
from typing import NamedTuple

from nncomplexity.counters.count import Count
from nncomplexity.geometry.shapes import Inputs
from nncomplexity.graph import Tensor
from nncomplexity.positions.operands import SIDES, Place
from nncomplexity.positions.spans import Spans, reads
from nncomplexity.positions.tracing import Field, Loss, Trace
from nncomplexity.report.border import Border, Verdict
from nncomplexity.report.geometry import Geometry

LARGEST_RATIO_TERM = 16
SMALLEST_VIDEO_SIDE = 16


class _Picture(NamedTuple):
    """An image-shaped input."""

    tensor: Tensor
    axes: tuple[int, int]
    size: tuple[int, int]


class _Side:
    """One side of one output, in luma samples from the start of the input."""

    def __init__(self, field: Field, side: int, patch: int, ticks: int, is_lopsided: bool) -> None:
        span, length = field[2] if side else field[1], field[0][side].length
        pattern, _, _, first, last = span
        read = reads(span)
        period = Fraction(pattern.period, ticks)
        step = period / len(read)
        self.alignment = period.numerator
        self.field = -(-max(high + 1 - low for low, high in read) // ticks)
        start, end = Fraction(read[0][0], ticks), Fraction(read[-1][1] + 1, ticks)
        lost = patch - length * step
        if patch % self.alignment and abs(lost) < period:
            lost = Fraction(0)  # The strides only rounded the size.
        self.crop = _crop(
            lost, (Fraction(sum(read[0]) + 1, ticks) - step) / 2 if is_lopsided or lost < 0 else lost / 2
        )
        """Where the output starts."""
        self.clean = (self.crop + first * step, self.crop + (last + 1) * step)
        """What no padding has reached."""
        self.reach = max(ceil(self.crop - start), ceil(end - self.crop - period), self.crop, 0)
        """How far an aligned block reads beyond itself."""
        self.margin = max(self.reach, ceil(self.clean[0]))
        # Padding that follows a crop reaches further in. At the far edge that shows on aligned sizes only.
        if (patch - 2 * self.crop) % self.alignment == 0:
            self.margin = max(self.margin, ceil(patch - self.clean[1]))

    def is_aligned(self, extension: int) -> bool:
        return (extension - self.crop) % self.alignment == 0

    def judge(self, block: int, declared: int) -> Verdict:
        extension = max(declared, self.crop)
        if block % self.alignment or not self.is_aligned(extension):
            return "short" if extension < self.margin else "misaligned"
        is_clean = self.clean[0] <= extension and extension + block <= self.clean[1]
        return "equal" if is_clean and extension >= self.reach else "short"


def _crop(lost: Fraction, shift: Fraction) -> int:
    """A smaller output has lost its border on both ends or on one: whichever moves it by about `shift`."""
    starts = [start for start in (lost / 2, Fraction(0), lost) if start.denominator == 1]
    return int(min(starts, key=lambda start: abs(start - shift)))


def describe_border(count: Count) -> Border | None:
    """None for a model that reads no picture, and for the part that `--scope` names."""
    geometry, pictures = count.placement.geometry, _pictures(count)
    if count.options.scope or not pictures:
        return None
    patch = geometry.patch or pictures[0].size
    steps = {each.tensor: [Fraction(patch[side], each.size[side]) for side in SIDES] for each in pictures}
    steps = {t: step for t, step in steps.items() if all(s.denominator <= LARGEST_RATIO_TERM for s in step)}
    ticks = lcm(*(each.denominator for step in steps.values() for each in step))
    spans, inputs = Spans(), dict[Tensor, Field | Loss]()
    for tensor, axes, size in pictures:
        if tensor in steps:
            across, down = (spans.of_input(int(steps[tensor][side] * ticks), size[side]) for side in SIDES)
            inputs[tensor] = (tuple(Place(axes[side], size[side]) for side in SIDES), across, down, False)
        else:
            inputs[tensor] = Loss(False, f"input '{tensor.name}' is in no simple ratio to the picture")
    trace = Trace(count.flow, spans, inputs, max((pictures[0].tensor.shape or (1,))[0], 1))

    border = Border(padding=dict(trace.padding.most_common()), reach="unknown", in_luma=bool(geometry.patch))
    results = _results(count, trace)
    losses = [each for each in results if isinstance(each, Loss)]
    if losses or not results:
        loss = max(losses, key=lambda each: each.whole, default=Loss(False, "no output reads the picture"))
        border.reach, border.cause = "whole picture" if loss.whole else "unknown", loss.cause
        border.blocks = ("different" if loss.whole else "unknown") if _runs_on_blocks(geometry) else None
        return border
    fields = [each for each in results if not isinstance(each, Loss)]
    sides = [[_Side(each, side, patch[side], ticks, trace.is_lopsided) for each in fields] for side in SIDES]
    _fill_in(border, sides, trace, geometry)
    return border


def _pictures(count: Count) -> list[_Picture]:
    templates = Inputs(count.model.inputs, count.options).templates
    channels_last = {template.name for template in templates if template.channels_last}
    pictures = []
    for tensor in count.flow.graph.inputs:
        shape = tensor.shape or ()
        is_video = len(shape) == 5 and min(shape[-2:]) >= SMALLEST_VIDEO_SIDE
        if len(shape) == 4 or is_video:
            axes = (
                (2, 1) if tensor.name in channels_last and not is_video else (len(shape) - 1, len(shape) - 2)
            )
            size = (shape[axes[0]], shape[axes[1]])
            if size[0] * size[1] > 1:
                pictures.append(_Picture(tensor, axes, size))
    return pictures


def _results(count: Count, trace: Trace) -> list[Field | Loss]:
    """What the outputs read. A rate or a loss beside a map says nothing about the map."""
    outputs = [tensor for tensor in count.flow.graph.outputs if tensor in trace.fields]
    maps = [t for t in outputs if t.shape is None or sum(size > 1 for size in t.shape[-3:]) > 1]
    return [trace.fields[tensor] for tensor in maps or outputs]


def _runs_on_blocks(geometry: Geometry) -> bool:
    return geometry.block is not None and (geometry.block != geometry.picture or geometry.extension > 0)


def _fill_in(border: Border, sides: list[list[_Side]], trace: Trace, geometry: Geometry) -> None:
    every = [*sides[0], *sides[1]]
    width, height = (lcm(*(each.alignment for each in side)) for side in sides)
    border.reach, border.exact, border.cause = "local", trace.is_exact, trace.sized or trace.doubt
    border.receptive_field = (max(each.field for each in sides[0]), max(each.field for each in sides[1]))
    border.alignment = (width, height)
    border.margin = margin = max(each.margin for each in every)
    if not border.cause:
        border.extension = _least_extension(every, margin)
        if border.extension is None:
            border.cause = "the model crops its sides or its outputs by different amounts"
    if geometry.block and _runs_on_blocks(geometry):
        found = {
            each.judge(geometry.block[side], geometry.extension) for side in SIDES for each in sides[side]
        }
        if trace.sized:
            border.blocks = "different"
        elif found == {"equal"}:
            border.blocks = "unknown" if trace.doubt else "equal"
        else:
            border.blocks = "unknown" if not border.exact else "short" if "short" in found else "misaligned"


def _least_extension(sides: list[_Side], margin: int) -> int | None:
    """Only the extensions that suit the coarsest side need to be tried on the others."""
    coarsest = max(sides, key=lambda side: side.alignment)
    first = margin + (coarsest.crop - margin) % coarsest.alignment
    tries = range(first, first + lcm(*(side.alignment for side in sides)), coarsest.alignment)[: 1 << 16]
    return next((each for each in tries if all(side.is_aligned(each) for side in sides)), None)
