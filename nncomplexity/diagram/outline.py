"""Folds a network further and further, until it fits a page (docs/diagram.md)."""

from collections.abc import Iterator, Sequence
from itertools import product
from string import ascii_uppercase

from nncomplexity.counting import Count
from nncomplexity.diagram.groups import Groups
from nncomplexity.diagram.layers import Layers
from nncomplexity.diagram.page import GAP, HEIGHT, WIDTH, size_of
from nncomplexity.diagram.panels import PanelMaker, is_one_row
from nncomplexity.diagram.repeats import Part, fold_repeats
from nncomplexity.diagram.schema import Outline, Panel

MOST_ROWS = 90
GROUP_COUNTS = (30, 22, 16, 12, 8, 4)
MOST_TERMINALS = 8
SMALL_BLOCK = 3
"""A block of no more rows is not worth a name."""
BLOCKS_SHOWN = 2
EDGES_PER_BOX = 2
Structure = tuple[str, ...]
"""A block's layers without their channels, so that the same block is known at every width."""


def outline_of(count: Count) -> Outline:
    return _Outliner(Layers(count)).outline(count.macs, not count.gaps)


def _rows(parts: Sequence[Part]) -> int:
    return sum(1 if is_one_row(part) else _rows(part.body) for part in parts)


def _is_large(part: Part) -> bool:
    return not is_one_row(part) and _rows(part.body) > SMALL_BLOCK


def _named(parts: Sequence[Part]) -> Iterator[tuple[Part, int]]:
    """The named blocks, each with the distance to every place where a frame around it repeats it."""
    for part in parts:
        if part.name and part.body:
            yield part, 0
        elif part.body:
            inner = list(_named(part.body))
            for offset in range(0, part.end - part.start, part.period) if inner else ():
                yield from ((block, offset + more) for block, more in inner)


class _Outliner:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._texts = [label.text for label in layers.labels]
        self._names: dict[Structure, str] = {}

    def outline(self, macs: int, exact: bool) -> Outline:
        layers = self._layers
        if not layers.labels:
            return Outline(macs, exact, Panel("", [], []), [])
        inputs = self._terminals(0, layers.inner.start)
        outputs = self._terminals(layers.inner.stop, len(layers.labels))
        network, parts = self._fitted(fold_repeats(layers), inputs, outputs, "", (0,), WIDTH)
        uses: dict[str, list[tuple[Part, int]]] = {}
        for block, offset in _named(parts):
            uses.setdefault(block.name, []).append((block, offset))
        blocks, room = [], WIDTH - size_of(network)[0]
        for name in sorted(uses, key=lambda each: -self._macs(uses[each]))[:BLOCKS_SHOWN]:
            first = uses[name][0][0]
            places = [
                start + offset - first.start
                for block, offset in uses[name]
                for start in range(block.start, block.end, block.period)
            ]
            panel, _ = self._fitted(first.body, [], [], name, places, WIDTH / 2)
            if (width := size_of(panel)[0] + GAP) <= room:
                blocks.append(panel)
                room -= width
        _tidy_names(network, blocks, set(self._names.values()))
        return Outline(macs, exact, network, blocks)

    def _macs(self, uses: list[tuple[Part, int]]) -> int:
        before = self._layers.macs_before
        return sum(before[block.end + offset] - before[block.start + offset] for block, offset in uses)

    def _terminals(self, start: int, end: int) -> list[Part]:
        shown = end if end - start <= MOST_TERMINALS else start + 2
        return [Part(i, i + 1) for i in range(start, shown)] + [Part(shown, end, name="more")] * (shown < end)

    def _fitted(
        self,
        parts: Sequence[Part],
        inputs: list[Part],
        outputs: list[Part],
        title: str,
        uses: Sequence[int],
        room: float,
    ) -> tuple[Panel, Sequence[Part]]:
        """The most detailed panel that fits, or else the least detailed."""
        for view in self._views(parts):
            if _rows(view) > MOST_ROWS:
                continue
            shown, panel = view, PanelMaker(self._layers, [*inputs, *view, *outputs], uses).panel(title)
            width, height = size_of(panel)
            if width <= room and height <= HEIGHT and len(panel.edges) <= EDGES_PER_BOX * len(panel.boxes):
                break
        return panel, shown

    def _views(self, parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
        yield parts
        if any(map(_is_large, parts)):
            if any(_is_large(inner) for part in parts for inner in part.body):
                yield self._with_single_blocks(self._closed(parts, innermost=True))
            parts = self._with_single_blocks(self._closed(parts, innermost=False))
            yield parts
        groups = Groups(self._layers, parts, GROUP_COUNTS[0])
        for count in GROUP_COUNTS:
            if count < len(parts):
                yield groups.at_most(count)

    def _structure(self, part: Part) -> Structure:
        return tuple(self._texts[part.start : part.start + part.period])

    def _closed(self, parts: Sequence[Part], innermost: bool) -> list[Part]:
        closed = []
        for part in parts:
            if part.body and _is_large(part):
                if innermost and any(map(_is_large, part.body)):
                    part = part._replace(body=tuple(self._closed(part.body, innermost)))
                else:
                    name = self._names.setdefault(self._structure(part), f"Block {len(self._names)}")
                    part = part._replace(name=name)
            closed.append(part)
        return closed

    def _with_single_blocks(self, parts: list[Part]) -> list[Part]:
        """A block that repeats in one stage may stand alone in another."""
        blocks = sorted((part for part in parts if part.name), key=lambda part: part.start - part.end)
        for block in list({block.name: block for block in blocks}.values())[:BLOCKS_SHOWN]:
            texts, found, index = list(self._structure(block)), [], 0
            ends = {part.end: position + 1 for position, part in enumerate(parts)}
            while index < len(parts):
                start, end = parts[index].start, parts[index].start + len(texts)
                is_match = self._texts[start] == texts[0] and end in ends and self._texts[start:end] == texts
                if is_match and self._wiring(start, end) == self._wiring(
                    block.start, block.start + len(texts)
                ):
                    found.append(Part(start, end, body=tuple(parts[index : ends[end]]), name=block.name))
                    index = ends[end]
                else:
                    found.append(parts[index])
                    index += 1
            parts = found
        return parts

    def _wiring(self, start: int, end: int) -> list[int]:
        return [
            max(source - start, -1) for source in self._layers.sources[self._layers.connections(start, end)]
        ]


def _tidy_names(network: Panel, blocks: list[Panel], working_names: set[str]) -> None:
    """Blocks get their letters in reading order. One whose inside is drawn needs no summary."""
    letters = ("".join(word) for length in (1, 2) for word in product(ascii_uppercase, repeat=length))
    names: dict[str, str] = {}
    for row in (row for panel in (network, *blocks) for box in panel.boxes for row in box.rows):
        name, comma, rest = row.text.partition(",")
        if row.kind == "block" and name in working_names:
            if name not in names:
                names[name] = f"Block {next(letters)}"
            row.text = names[name] + comma + rest
            row.note = "" if any(panel.title == name for panel in blocks) else row.note
    for panel in blocks:
        panel.title = names[panel.title]
    blocks.sort(key=lambda panel: panel.title)
