"""Models that differ only in sizes and in numbers of copies share a diagram, with a symbol for each."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass

from nncomplexity.analyses.diagram.dot import Drawing
from nncomplexity.report.diagram import Frame, Outline, Row

MOST_SYMBOLS = 12
"""A table of more values does not fit a page, and such models are hardly of one family."""
Values = tuple[str, ...]
"""One size in each member."""


@dataclass(frozen=True)
class Family:
    members: dict[str, Outline]

    @property
    def costliest(self) -> str:
        return max(self.members, key=lambda name: self.members[name].macs)

    def symbols(self) -> dict[Values, str]:
        """A name for each size in which the members differ. Sizes that go together share one."""
        names: dict[Values, str] = {}
        used: Counter[str] = Counter()
        for parts in zip(*map(_parts, self.members.values()), strict=True):
            for letter, values in _sizes(parts):
                if len(set(values)) > 1 and values not in names:
                    used[letter] += 1
                    names[values] = f"{letter}{used[letter]}"
        return names

    def drawing(self) -> Drawing:
        """The shares are those of the costliest member."""
        outline, symbols = deepcopy(self.members[self.costliest]), self.symbols()
        for part, *parts in zip(_parts(outline), *map(_parts, self.members.values()), strict=True):
            count, *others = (symbols.get(values, values[0]) for _, values in _sizes(tuple(parts)))
            part.symbol = count
            if isinstance(part, Row):
                part.channels, part.note = "→".join(dict.fromkeys(others[:2])), others[2]
                if any(isinstance(each, Row) and each.text != part.text for each in parts):
                    part.text = part.kind  # Only inputs and outputs can have other names.
        differ = len({each.macs for each in self.members.values()}) > 1 or bool(symbols)
        return Drawing(outline, ", ".join(self.members), self.costliest * differ)

    def overview(self) -> Drawing | None:
        """The costliest member in less room, if it has such a form."""
        whole = self.members[self.costliest]
        if whole.overview is None:
            return None
        small = Outline(whole.macs, whole.exact, whole.overview, [])
        return Drawing(small, ", ".join(self.members), self.costliest * (len(self.members) > 1))


def families_of(outlines: Mapping[str, Outline]) -> list[Family]:
    """In the order of their first members."""
    alike: dict[str, dict[str, Outline]] = {}
    for name, outline in outlines.items():
        alike.setdefault(repr(_structure(outline)), {})[name] = outline
    return [family for members in alike.values() for family in _with_few_symbols(members)]


def _with_few_symbols(members: dict[str, Outline]) -> list[Family]:
    if len(Family(members).symbols()) <= MOST_SYMBOLS:
        return [Family(members)]
    by_cost = sorted(members.items(), key=lambda member: member[1].macs)
    half = len(by_cost) // 2
    return _with_few_symbols(dict(by_cost[:half])) + _with_few_symbols(dict(by_cost[half:]))


def _structure(outline: Outline) -> object:
    """Layers and wiring, without what a symbol can stand for."""

    def layer(row: Row) -> object:
        is_terminal = row.kind in ("input", "output")
        return (
            row.kind,
            bool(row.channels),
            row.count > 1,
            bool(row.note) if is_terminal else (row.text, row.note),
        )

    return outline.exact, [
        (
            panel.title,
            panel.edges,
            [(frame.parallel, frame.parent) for frame in panel.frames],
            [(box.frame, [layer(row) for row in box.rows]) for box in panel.boxes],
        )
        for panel in (outline.network, *outline.blocks)
    ]


def _parts(outline: Outline) -> Iterator[Row | Frame]:
    for panel in (outline.network, *outline.blocks):
        yield from panel.rows
        yield from panel.frames


def _sizes(parts: tuple[Row | Frame, ...]) -> Iterator[tuple[str, Values]]:
    """Of one row or frame in each member: copies, channels in, channels out and shape, with their letters."""
    yield "N", tuple(f"{part.count:,}" for part in parts)
    if rows := [part for part in parts if isinstance(part, Row)]:
        letter = "S" if rows[0].kind in ("input", "output") else "C"
        for side in (0, -1):
            yield letter, tuple(row.channels.split("→")[side] for row in rows)
        yield "S", tuple(row.note for row in rows)
