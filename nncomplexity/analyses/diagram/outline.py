"""Folds a network further and further, until it fits a page (docs/diagram.md)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from string import ascii_uppercase
from typing import NamedTuple

from nncomplexity.analyses.diagram.entries import MOST_NAMES
from nncomplexity.analyses.diagram.groups import Groups
from nncomplexity.analyses.diagram.layers import Layers
from nncomplexity.analyses.diagram.page import GAP, HEIGHT, QUARTER, WIDTH, Plan
from nncomplexity.analyses.diagram.panels import PanelMaker, is_one_row
from nncomplexity.analyses.diagram.repeats import Part, fold_repeats
from nncomplexity.counters.count import Count
from nncomplexity.report.diagram import Outline, Panel

MOST_ROWS = 80
GROUP_COUNTS = (36, 26, 19, 14, 10, 7, 4)
ROOM_FOR_A_BLOCK = 200
SMALL_BLOCK = 3
"""A block of no more rows is not worth a name."""
BLOCKS_SHOWN = 2
MOST_SKIPS = 12
"""Edges beyond those that a tree of the same boxes would have."""
Structure = tuple[tuple[str, ...], tuple[int, ...]]
"""A block's layers and wiring, without channels, so that the same block is known at every width."""
Uses = list[tuple[Part, int]]
Ends = tuple[list[Part], list[Part]]
"""The inputs and the outputs."""
TERMINAL_COUNTS = (MOST_NAMES, 3)
"""If the inputs or outputs are too wide side by side, all but two share a box."""


class _Fitted(NamedTuple):
    panel: Panel
    parts: Sequence[Part]
    ends: Ends


def outline_of(count: Count) -> Outline:
    return _Outliner(Layers(count)).outline(count.macs, not count.gaps)


def _terminals(layers: range, most: int) -> list[Part]:
    shown = layers if len(layers) <= most else layers[:2]
    rest = [Part(shown.stop, layers.stop, name="more")] if shown != layers else []
    return [Part(index, index + 1) for index in shown] + rest


def _rows(parts: Sequence[Part]) -> int:
    return sum(1 if is_one_row(part) else _rows(part.body) for part in parts)


def _is_large(part: Part) -> bool:
    return not is_one_row(part) and _rows(part.body) > SMALL_BLOCK


def _has_room_below(plan: Plan) -> bool:
    return plan.height < 0.6 * HEIGHT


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
        folded = fold_repeats(layers)
        network, parts, ends = self._fitted(folded, (WIDTH, HEIGHT), with_insides=True)
        costliest = self._costliest(parts)
        blocks = self._insides(costliest, Plan(network))
        if len(blocks) < len(costliest):
            drawn = [block.title for block in blocks]
            network = PanelMaker(layers, [*ends[0], *parts, *ends[1]], (0,), drawn).panel()
        _give_letters(network, blocks, set(self._names.values()))
        outline = Outline(macs, exact, network, blocks)
        if blocks or not Plan(network).fits(QUARTER):
            outline.overview = self._fitted(folded, QUARTER).panel
            _give_letters(outline.overview, [], set(self._names.values()))
        return outline

    def _insides(self, blocks: dict[str, Uses], network: Plan) -> list[Panel]:
        """As many as fit beside the network or, if it is wide and short, one below it."""
        panels, room = [], (WIDTH - network.width - GAP, HEIGHT)
        if is_below := _has_room_below(network) and room[0] < 1.5 * ROOM_FOR_A_BLOCK:
            room = (WIDTH, HEIGHT - network.height - GAP)
        for name, uses in list(blocks.items())[: 1 if is_below else None]:
            if room[0] < ROOM_FOR_A_BLOCK / 2:
                break
            first = uses[0][0]
            places = [
                start + offset - first.start
                for block, offset in uses
                for start in range(block.start, block.end, block.period)
            ]
            panel = self._fitted(first.body, room, name, places).panel
            if (plan := Plan(panel)).fits(room):
                panels.append(panel)
                room = (room[0] - plan.width - GAP, room[1])
        return panels

    def _costliest(self, parts: Sequence[Part]) -> dict[str, Uses]:
        """The blocks whose insides are worth drawing, with their uses."""
        uses: dict[str, Uses] = {}
        macs: Counter[str] = Counter()
        for block, offset in _named(parts):
            uses.setdefault(block.name, []).append((block, offset))
            macs[block.name] += self._layers.macs(block.start + offset, block.end + offset)
        return {name: uses[name] for name, _ in macs.most_common(BLOCKS_SHOWN)}

    def _ends(self, most: int) -> Ends:
        inner, count = self._layers.inner, len(self._layers.labels)
        return _terminals(range(inner.start), most), _terminals(range(inner.stop, count), most)

    def _fitted(
        self,
        parts: Sequence[Part],
        room: tuple[float, float],
        title: str = "",
        uses: Sequence[int] = (0,),
        with_insides: bool = False,
    ) -> _Fitted:
        """The most detailed panel that fits, or else the least detailed. One with a title is a block."""
        choices: list[Ends] = [([], [])] if title else [self._ends(most) for most in TERMINAL_COUNTS]
        wide: _Fitted | None = None
        for view in self._views(parts):
            if _rows(view) > MOST_ROWS:
                continue
            if wide and 3 * _rows(view) < _rows(wide.parts):
                break  # The inside of a block is not worth most of the network's detail.
            drawn = self._costliest(view) if with_insides else {}
            for ends in (ends for ends, _ in groupby(choices)):
                panel = PanelMaker(self._layers, [*ends[0], *view, *ends[1]], uses, drawn).panel(title)
                last, plan = _Fitted(panel, view, ends), Plan(panel)
                if plan.width <= room[0]:
                    break
            if plan.fits(room) and len(panel.edges) - len(panel.boxes) + 1 <= MOST_SKIPS:
                if not drawn or plan.width <= room[0] - ROOM_FOR_A_BLOCK or _has_room_below(plan):
                    return last
                wide = wide or last
        return wide or last

    def _views(self, parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
        yield parts
        if any(map(_is_large, parts)):
            if any(_is_large(inner) for part in parts for inner in part.body):
                yield self._with_single_blocks(self._closed(parts, innermost=True))
            parts = self._with_single_blocks(self._closed(parts, innermost=False))
            yield parts
        if len(parts) <= GROUP_COUNTS[-1]:
            return
        groups = Groups(self._layers, parts, GROUP_COUNTS[0])
        for count in GROUP_COUNTS:
            if count < len(parts):
                yield groups.at_most(count)

    def _structure(self, start: int, length: int) -> Structure:
        sources = self._layers.sources[self._layers.connections(start, start + length)]
        return tuple(self._texts[start : start + length]), tuple([max(each - start, -1) for each in sources])

    def _closed(self, parts: Sequence[Part], innermost: bool) -> list[Part]:
        closed = []
        for part in parts:
            if part.body and _is_large(part):
                if innermost and any(map(_is_large, part.body)):
                    part = part._replace(body=tuple(self._closed(part.body, innermost)))
                else:
                    name = self._names.setdefault(
                        self._structure(part.start, part.period), f"Block {len(self._names)}"
                    )
                    part = part._replace(name=name)
            closed.append(part)
        return closed

    def _with_single_blocks(self, parts: list[Part]) -> list[Part]:
        """A block that repeats in one stage may stand alone in another."""
        blocks = sorted((part for part in parts if part.name), key=lambda part: part.start - part.end)
        for block in list({block.name: block for block in blocks}.values())[:BLOCKS_SHOWN]:
            structure, found, index = self._structure(block.start, block.period), list[Part](), 0
            ends = {part.end: position + 1 for position, part in enumerate(parts)}
            texts = self._texts[block.start : block.start + block.period]
            while index < len(parts):
                start, end = parts[index].start, parts[index].start + len(texts)
                is_like = self._texts[start] == texts[0] and end in ends and self._texts[start:end] == texts
                if is_like and self._structure(start, len(texts)) == structure:
                    found.append(Part(start, end, body=tuple(parts[index : ends[end]]), name=block.name))
                    index = ends[end]
                else:
                    found.append(parts[index])
                    index += 1
            parts = found
        return parts


def _give_letters(network: Panel, blocks: list[Panel], working_names: set[str]) -> None:
    """Blocks get their letters in reading order."""
    letters = ("".join(word) for length in (1, 2) for word in product(ascii_uppercase, repeat=length))
    names: dict[str, str] = {}
    for row in (row for panel in (network, *blocks) for row in panel.rows):
        name, comma, rest = row.text.partition(",")
        if row.kind == "block" and name in working_names:
            if name not in names:
                names[name] = f"Block {next(letters)}"
            row.text = names[name] + comma + rest
    for panel in blocks:
        panel.title = names[panel.title]
    blocks.sort(key=lambda panel: panel.title)
