"""How large a panel will be, in points, without a layout program."""

from nncomplexity.report.diagram import Box, Frame, Panel, Row

PAGE_INCHES = (6.25, 7.9)
FONT_POINTS = 9
SMALLEST_FONT_POINTS = 7
WIDTH, HEIGHT = (72 * side * FONT_POINTS / SMALLEST_FONT_POINTS for side in PAGE_INCHES)
"""The largest drawing that is still readable once it is scaled to the page."""
LETTER, LINE, SMALL_LINE, GAP, FRAME, CAPTION = 4.6, 15, 8, 13, 34, 36
SIGNS = {"Add": "+", "Sub": "−", "Mul": "×"}
CROWDED = 72 * PAGE_INCHES[0]
"""Single layers that would take more room side by side have their figures below their names."""


def is_sign(row: Row) -> bool:
    """Whether the row is drawn as a sign in a circle, unless it has a share to show."""
    return row.kind == "join" and row.text in SIGNS and row.count == 1


def is_in(frames: list[Frame], inner: int | None, outer: int) -> bool:
    while inner is not None and inner != outer:
        inner = frames[inner].parent
    return inner == outer


class Plan:
    """The boxes of a panel in ranks from top to bottom. Its edges are listed in that order."""

    def __init__(self, panel: Panel) -> None:
        self.ranks = ranks = [0] * len(panel.boxes)
        for source, reader in panel.edges:
            if ranks[source] >= ranks[reader]:
                ranks[reader] = ranks[source] + 1
        # An input stands just above its first reader.
        lowest: dict[int, int] = {}
        for source, reader in panel.edges:
            if not ranks[source]:
                lowest[source] = min(lowest.get(source, len(ranks)), ranks[reader] - 1)
        for source, rank in lowest.items():
            ranks[source] = rank
        sizes = [_size(box) for box in panel.boxes]
        widths, heights = [0.0] * len(ranks), [0.0] * len(ranks)
        for rank, (width, _) in zip(ranks, sizes, strict=True):
            widths[rank] += width + GAP
        self.narrow = [
            widths[rank] > CROWDED and len(box.rows) == 1 and not box.rows[0].note
            for rank, box in zip(ranks, panel.boxes, strict=True)
        ]
        frame_tops: dict[int | None, int] = {}
        for rank, (_, height), box, is_narrow in zip(ranks, sizes, panel.boxes, self.narrow, strict=True):
            if is_narrow:
                widths[rank] -= LETTER * min(_letters(box.rows[0]))
            heights[rank] = max(heights[rank], height + GAP + SMALL_LINE * is_narrow)
            if box.frame is not None:
                frame_tops[box.frame] = min(rank, frame_tops.get(box.frame, rank))
        for source, reader in panel.edges:
            for rank in range(ranks[source] + 1, ranks[reader]):
                widths[rank] += GAP
        self.width = max(widths, default=0)
        self.height = sum(heights) + FRAME * len(set(frame_tops.values())) + CAPTION


def _letters(row: Row) -> tuple[int, int]:
    """Those of the name, and those of the figures."""
    name = max(len(row.text) + 6 * (row.count > 1), len(row.note) * 5 // 6)
    return name, len(row.channels) + 8 * (row.macs > 0)


def _size(box: Box) -> tuple[float, float]:
    names = figures = height = 0
    for row in box.rows:
        own = _letters(row)
        names, figures = max(names, own[0]), max(figures, own[1])
        height += LINE + SMALL_LINE if row.note else LINE
    return (names + figures) * LETTER + 8, height
