"""From a counted model to its border handling (docs/border.md)."""

from collections.abc import Iterator
from fractions import Fraction
from math import ceil, lcm

from nncomplexity.counters.count import Count
from nncomplexity.geometry.placement import at_another_size
from nncomplexity.geometry.reach import Followed
from nncomplexity.graph import Node
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.spellings import with_standard_functions
from nncomplexity.positions.operands import SIDES
from nncomplexity.positions.spans import reads
from nncomplexity.positions.tracing import Field, Trace, described
from nncomplexity.report.border import Border, Verdict
from nncomplexity.report.geometry import Geometry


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
    followed = None if count.options.scope else count.follow(count.flow)
    if followed is None:
        return None
    geometry, (trace, patch, ticks, fields, loss) = count.placement.geometry, followed
    border = Border(padding=dict(trace.padding.most_common()), reach="unknown", in_luma=bool(geometry.pack))
    if loss:
        border.reach, border.cause = "whole picture" if loss.whole else "unknown", loss.cause
        border.blocks = ("different" if loss.whole else "unknown") if _runs_on_blocks(geometry) else None
        return border
    sides = [[_Side(each, side, patch[side], ticks, trace.is_lopsided) for each in fields] for side in SIDES]
    _fill_in(border, sides, trace, geometry)
    if border.blocks == "equal" and (cause := _change_with_size(count, followed)):
        border.blocks, border.cause, border.extension = "unknown", cause, None
    return border


def _change_with_size(count: Count, followed: Followed) -> str:
    """A window that follows the picture's size is another on a block. Empty if nothing does."""
    larger = at_another_size(count.placement)
    if larger is None:
        return ""
    flow = Flow(with_standard_functions(larger.graph))
    for node, other in zip(_windowed(count.flow), _windowed(flow), strict=False):
        if node[1] != other[1]:
            return described(node[0], "has a window that follows the picture's size")
    other_way = larger.follow(flow)
    if other_way and (other_way.loss or other_way.trace.sized or _reading(other_way) != _reading(followed)):
        return "what the outputs read changes with the picture's size"
    return ""


def _windowed(flow: Flow) -> Iterator[tuple[Node, object]]:
    for node in flow.nodes:
        record = node.operations[0]
        if isinstance(record, op.Convolution | op.Pooling) and (window := record.window):
            yield node, (window.kernel, window.strides, window.dilations)


def _reading(followed: Followed) -> list[object]:
    return [(span[0].period, reads(span)) for field in followed.fields for span in (field[1], field[2])]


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
