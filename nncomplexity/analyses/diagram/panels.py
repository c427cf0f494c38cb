"""From parts to the boxes, frames and edges of one panel."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from nncomplexity.analyses.diagram.entries import MOST_NAMES
from nncomplexity.analyses.diagram.groups import LONGEST_NAME, summary
from nncomplexity.analyses.diagram.labels import Label
from nncomplexity.analyses.diagram.layers import Layers
from nncomplexity.analyses.diagram.page import is_in, is_sign
from nncomplexity.analyses.diagram.repeats import Part
from nncomplexity.report.diagram import Box, Frame, Panel, Row

CHANGES_WIDTH = re.compile("Concat|Slice|Split|Rearrange|GLU|Mean|Sum")
Copy = tuple[int, int | None]
"""How far a copy lies from the drawn one, and the outermost frame of which it is not the first copy."""


def is_one_row(part: Part) -> bool:
    return bool(part.name) or not part.body or (part.period == 1 and not part.parallel)


def width_of(layers: Layers, start: int, end: int) -> tuple[int, int]:
    """The channels that layers take and give, or zeros."""
    labels = layers.labels
    while start < end and _keeps_width(labels[start]):
        start += 1
    while start < end and _keeps_width(labels[end - 1]):
        end -= 1
    is_known = start < end and labels[start].takes and labels[end - 1].gives
    return (labels[start].takes, labels[end - 1].gives) if is_known else (0, 0)


@lru_cache(maxsize=1024)
def _keeps_width(label: Label) -> bool:
    may_change = label.kind in ("matrix", "unknown", "block") or CHANGES_WIDTH.search(label.text)
    return not (label.takes or may_change)


def shortened(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


class PanelMaker:
    """`uses` are the distances from `parts` to each block that the panel stands for, 0 included.

    Blocks that are `drawn` in a panel of their own get no summary.
    """

    def __init__(
        self, layers: Layers, parts: Sequence[Part], uses: Sequence[int], drawn: Collection[str]
    ) -> None:
        self._layers, self._uses, self._drawn = layers, uses, drawn
        self._start, self._end = parts[0].start, parts[-1].end
        self._rows: list[Row] = []
        self._frame_of: list[int | None] = []
        self._frames: list[Frame] = []
        self._row_of = [-1] * len(layers.labels)
        self._reader_of: list[tuple[int, int | None]] = [(-1, None)] * len(layers.labels)
        self._widths = [width_of(layers, self._start + use, self._end + use)[1] for use in uses]
        self._add(parts, None, [(0, None)])

    def _add(self, parts: Sequence[Part], frame: int | None, copies: list[Copy]) -> None:
        for part in parts:
            if not is_one_row(part):
                inner = len(self._frames)
                self._frames.append(Frame(part.copies, part.parallel, frame))
                later = range(part.period, part.end - part.start, part.period)
                more = [(at + by, inner if outer is None else outer) for at, outer in copies for by in later]
                self._add(part.body, inner, copies + more)
                continue
            row, (start, end) = len(self._rows), part[:2]
            for at, outer in copies:
                self._row_of[start + at : end + at] = [row] * (end - start)
                self._reader_of[start + at : end + at] = [(row, outer)] * (end - start)
            places = (at + use for at, _ in copies for use in self._uses)
            macs = sum(self._layers.macs(start + place, end + place) for place in places)
            self._rows.append(self._row(part, macs))
            self._frame_of.append(frame)

    def _row(self, part: Part, macs: int) -> Row:
        label, end = self._layers.labels[part.start], part.start + part.period
        if label.kind in ("input", "output"):
            if part.name and part.period > MOST_NAMES:
                return Row(label.kind, f"{part.period:,} more {label.kind}s")
            names = (name for each in self._layers.labels[part.start : end] for name in each.text.split(", "))
            note = "" if part.name else label.family
            return Row(label.kind, ", ".join(map(shortened, dict.fromkeys(names))), note=note)
        if not part.name:
            text = shortened(label.text) if label.kind == "unknown" else label.text
            return Row(label.kind, text, self._channels(part.start, end), macs, count=part.copies)
        note = "" if part.name in self._drawn else summary(self._layers, part.start, end)
        text = shortened(part.name) + (f", {part.copies:,} side by side" if part.parallel else "")
        count = 1 if part.parallel else part.copies
        # A group that reads several inputs, or hands on several results, has no one width.
        layers = self._layers
        inputs = {
            each for each in layers.sources[layers.connections(part.start, end)] if each < layers.inner.start
        }
        if not part.body and (len(inputs) > 1 or max(layers.last_reader[part.start : end - 1]) >= end):
            return Row("block", text, "", macs, note)
        return Row("block", text, self._channels(part.start, end), macs, note, count)

    def _channels(self, start: int, end: int) -> str:
        widths = [width_of(self._layers, start + use, end + use) for use in self._uses]
        texts = [self._in_terms_of_width(side) for side in zip(*widths, strict=True)]
        return "" if "" in texts else texts[0] if texts[0] == texts[1] else "→".join(texts)

    def _in_terms_of_width(self, channels: Sequence[int]) -> str:
        """A number, or a multiple of C where the blocks of one kind have different widths."""
        if len(set(channels)) == 1:
            return str(channels[0] or "")
        ratios = {Fraction(own, width or 1) for own, width in set(zip(channels, self._widths, strict=True))}
        if len(ratios) > 1:
            return ""
        over, under = ratios.pop().as_integer_ratio()
        return f"{over if over > 1 else ''}C{f'/{under}' if under > 1 else ''}"

    def panel(self, title: str = "") -> Panel:
        """A panel with a title is the inside of a block, and gets its own ends."""
        edges = self._edges()
        if title:
            edges = self._with_ends(edges)
        return self._boxed(title, sorted(edges))

    def _edges(self) -> set[tuple[int, int]]:
        layers = self._layers
        within = layers.connections(self._start, self._end)
        sources = map(self._row_of.__getitem__, layers.sources[within])
        readers = map(self._reader_of.__getitem__, layers.readers[within])
        return {
            (source, reader)
            for source, (reader, frame) in set(zip(sources, readers, strict=True))
            # A frame's count already says that each copy reads the one before.
            if source != reader
            and (frame is None or source < 0 or not is_in(self._frames, self._frame_of[source], frame))
        }

    def _with_ends(self, edges: set[tuple[int, int]]) -> set[tuple[int, int]]:
        first, last = len(self._rows), len(self._rows) + 1
        self._rows += [Row("input", "in"), Row("output", "out")]
        self._frame_of += [None, None]
        layers = range(self._start, self._end)
        results = {(self._row_of[i], last) for i in layers if self._layers.last_reader[i] >= self._end}
        return results | {(first if source < 0 else source, reader) for source, reader in edges}

    def _boxed(self, title: str, edges: list[tuple[int, int]]) -> Panel:
        """Rows that only lead from one to the next share a box."""
        rows, frame_of = self._rows, self._frame_of
        leaving, arriving = Counter(source for source, _ in edges), Counter(reader for _, reader in edges)
        stacks = [row.kind not in ("input", "output") and not is_sign(row) for row in rows]
        above = {
            reader: source
            for source, reader in edges
            if leaving[source] == arriving[reader] == 1 and frame_of[source] == frame_of[reader]
            if stacks[source] and stacks[reader]
        }
        beside = self._stacked_terminals(edges)
        boxes: list[Box] = []
        box_of: dict[int, int] = {}
        for index in sorted(range(len(rows)), key=lambda each: rows[each].kind != "input"):
            host = above.get(index, beside.get(index, index))
            box_of[index] = len(boxes) if host == index else box_of[host]
            if host == index:
                boxes.append(Box([], frame_of[index]))
            boxes[box_of[index]].rows.append(rows[index])
        between = {(box_of[source], box_of[reader]) for source, reader in edges if reader not in above}
        return Panel(title, boxes, self._with_forks(boxes, sorted(between)), self._frames)

    def _stacked_terminals(self, edges: list[tuple[int, int]]) -> dict[int, int]:
        """Many inputs or outputs of the same row share a box, which is narrower. Each names the first."""
        alike: dict[tuple[object, ...], list[int]] = {}
        for index, row in enumerate(self._rows):
            if row.kind in ("input", "output"):
                others = [sum(edge) - index for edge in edges if index in edge]
                alike.setdefault((row.kind, *others), []).append(index)
        stacked = {index: same[0] for same in alike.values() if len(same) > 2 for index in same}
        for row in map(self._rows.__getitem__, stacked):
            row.channels, row.note = row.note, ""
        return stacked

    def _with_forks(self, boxes: list[Box], edges: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """A skip connection starts inside the frame that repeats it."""
        for index, frame in enumerate(self._frames):
            inside = [is_in(self._frames, box.frame, index) for box in boxes]
            entering = sorted(edge for edge in edges if inside[edge[1]] and not inside[edge[0]])
            for source in dict.fromkeys(one[0] for one, other in pairwise(entering) if one[0] == other[0]):
                forked = [edge for edge in entering if edge[0] == source]
                if frame.parallel or all(boxes[reader].frame != index for _, reader in forked):
                    continue
                boxes.append(Box([], index))
                inside.append(True)
                point, first = len(boxes) - 1, min(map(edges.index, forked))
                edges = [(point, edge[1]) if edge in forked else edge for edge in edges]
                edges.insert(first, (source, point))
        return edges
