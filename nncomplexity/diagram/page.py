"""How large a panel will be, in points, without a layout program."""

from collections import Counter
from graphlib import TopologicalSorter

from nncomplexity.diagram.schema import Box, Panel

PAGE_INCHES = (6.25, 7.9)
FONT_POINTS = 9
SMALLEST_FONT_POINTS = 7
WIDTH, HEIGHT = (72 * side * FONT_POINTS / SMALLEST_FONT_POINTS for side in PAGE_INCHES)
"""The largest drawing that is still readable once it is scaled to the page."""
LETTER, LINE, GAP, FRAME = 4.7, 14, 17, 22
CROWDED = 4
"""This many boxes side by side are drawn narrow, with their figures below their names."""


def ranks_of(panel: Panel) -> list[int]:
    sources: dict[int, list[int]] = {index: [] for index in range(len(panel.boxes))}
    for source, reader in panel.edges:
        sources[reader].append(source)
    ranks = [0] * len(panel.boxes)
    for index in TopologicalSorter(sources).static_order():
        ranks[index] = max([ranks[source] + 1 for source in sources[index]], default=0)
    return ranks


def narrow_boxes(ranks: list[int]) -> list[bool]:
    neighbours = Counter(ranks)
    return [neighbours[rank] >= CROWDED for rank in ranks]


def size_of(panel: Panel) -> tuple[float, float]:
    ranks = ranks_of(panel)
    widths, heights = [0.0] * len(ranks), [0.0] * len(ranks)
    for box, rank, is_narrow in zip(panel.boxes, ranks, narrow_boxes(ranks), strict=True):
        width, height = _box_size(box, is_narrow)
        widths[rank] += width + GAP
        heights[rank] = max(heights[rank], height + GAP)
    for source, reader in panel.edges:
        for rank in range(ranks[source] + 1, ranks[reader]):
            widths[rank] += GAP
    framed_ranks = {
        min(r for r, b in zip(ranks, panel.boxes, strict=True) if b.frame == f)
        for f in {box.frame for box in panel.boxes} - {None}
    }
    return max(widths, default=0), sum(heights) + FRAME * len(framed_ranks) + 2 * LINE


def _box_size(box: Box, is_narrow: bool) -> tuple[float, float]:
    letters = lines = 0
    for row in box.rows:
        name, figures = len(row.text) + 5 * (row.count > 1), len(row.channels) + 8 * bool(row.macs)
        letters = max(letters, max(name, figures) if is_narrow else name + figures, len(row.note) * 5 // 6)
        lines += 1 + bool(row.note) + (is_narrow and bool(figures))
    return letters * LETTER + 12, lines * LINE
