"""How large a panel will be, in points, without a layout program."""

import re
from collections.abc import Sequence
from typing import Literal

from nncomplexity.report.diagram import Box, Frame, Panel, Row

PAGE_INCHES = (6.25, 7.9)
FONT_POINTS = 9
SMALLEST_FONT_POINTS, FONT_POINTS_OVER_A_TABLE = 7, 6.5
WIDTH, HEIGHT = (72 * side * FONT_POINTS / SMALLEST_FONT_POINTS for side in PAGE_INCHES)
"""The largest drawing that is still readable once it is scaled to the page."""
QUARTER = (WIDTH / 2, HEIGHT / 2)
LETTER, LINE, SMALL_LINE, GAP, FRAME, CAPTION = 4.6, 15, 8, 13, 34, 36
SIGNS = {"Add": "+", "Sub": "−", "Mul": "×"}
CROWDED = 72 * PAGE_INCHES[0]
"""Boxes that would take more room side by side get the next form."""
Form = Literal["wide", "narrow", "wrapped"]
"""A narrow box has its figures below its names. A wrapped one also breaks the names into short lines."""
LETTERS_OF_PLANES, LETTERS_WRAPPED = 24, 14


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
        self.ranks = ranks = _ranks(panel)
        self.forms: list[Form] = ["wide"] * len(ranks)
        for form in ("narrow", "wrapped"):
            crowding = [0.0] * len(ranks)
            for rank, box, tried in zip(ranks, panel.boxes, self.forms, strict=True):
                crowding[rank] += _size(box, tried)[0] + GAP
            pairs = zip(ranks, self.forms, strict=True)
            self.forms = [form if crowding[rank] > CROWDED else tried for rank, tried in pairs]
        widths, heights = [0.0] * len(ranks), [0.0] * len(ranks)
        frame_tops: dict[int | None, int] = {}
        for rank, box, form in zip(ranks, panel.boxes, self.forms, strict=True):
            width, height = _size(box, form)
            widths[rank] += width + GAP
            heights[rank] = max(heights[rank], height + GAP)
            if box.frame is not None:
                frame_tops[box.frame] = min(rank, frame_tops.get(box.frame, rank))
        for source, reader in panel.edges:
            for rank in range(ranks[source] + 1, ranks[reader]):
                widths[rank] += GAP
        self.width = max(widths, default=0)
        self.height = sum(heights) + FRAME * len(set(frame_tops.values())) + CAPTION

    def fits(self, room: tuple[float, float]) -> bool:
        return self.width <= room[0] and self.height <= room[1]


def printed_height(panels: Sequence[Panel], wanted: float) -> float:
    """Once the picture is scaled to the page, and further to `wanted` points as far as it stays readable."""
    plans = [Plan(panel) for panel in panels]
    widths, heights = [plan.width for plan in plans], [plan.height for plan in plans]
    width, height = (sum(widths), max(heights)) if side_by_side(panels) else (max(widths), sum(heights))
    tallest = max(wanted, min(height, HEIGHT) * FONT_POINTS_OVER_A_TABLE / FONT_POINTS)
    return min(height * 72 * PAGE_INCHES[0] / max(width, 72 * PAGE_INCHES[0]), tallest)


def side_by_side(panels: Sequence[Panel]) -> bool:
    """Whether the panels fit the page so. Else they stand one below another."""
    return sum(Plan(panel).width for panel in panels) <= WIDTH


def _ranks(panel: Panel) -> list[int]:
    """Each box stands as high as it can. An input, with what only prepares it, stands as low as it can."""
    ranks = [0] * len(panel.boxes)
    is_loose = [box.frame is None and not any(row.macs for row in box.rows) for box in panel.boxes]
    for source, reader in panel.edges:
        ranks[reader] = max(ranks[reader], ranks[source] + 1)
        is_loose[reader] &= is_loose[source]
    lowest: dict[int, int] = {}
    for source, reader in reversed(panel.edges):
        if is_loose[source] or not ranks[source]:
            lowest[source] = min(lowest.get(source, len(ranks)), lowest.get(reader, ranks[reader]) - 1)
    return [lowest.get(box, rank) for box, rank in enumerate(ranks)]


def lines_of(row: Row, form: Form) -> tuple[list[str], list[str]]:
    """The lines of the name and of the note. An input, which may list planes, is wrapped in any form."""
    if form != "wrapped" and row.kind not in ("input", "output"):
        return [row.text], [row.note] * bool(row.note)
    most = LETTERS_WRAPPED if form == "wrapped" else LETTERS_OF_PLANES
    return _wrapped(row.text, most) or [""], _wrapped(row.note, most)


def _wrapped(text: str, most: int) -> list[str]:
    lines: list[str] = []
    for item in re.split(r"(?<=,) | (?=\+ )", text) if text else ():
        if lines and len(lines[-1]) + len(item) < most:
            lines[-1] += f" {item}"
        else:
            lines.append(item)
    return lines


def _size(box: Box, form: Form) -> tuple[float, float]:
    names = figures = height = 0
    narrow = form != "wide"
    for row in box.rows:
        name, note = lines_of(row, form)
        own = len(row.channels) + 8 * (row.macs > 0)
        names = max(names, max(map(len, name)) + 6 * (row.count > 1), *(len(line) * 5 // 6 for line in note))
        figures = max(figures, own)
        height += LINE + SMALL_LINE * (len(name) - 1 + len(note) + (narrow and own > 0))
    return (max(names, figures) if narrow else names + figures) * LETTER + 8, height
