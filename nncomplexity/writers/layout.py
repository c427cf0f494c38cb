"""What the writers share: clean text, a table's groups, and column widths that fit a page."""

import heapq
import math
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

from nncomplexity.document import Cell, Missing, Number, Table

UNPRINTABLE = re.compile("\r\n?|[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?=(vso)?\[)", re.MULTILINE)
EMS = {
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZw&", 0.74),
    **dict.fromkeys("MWm%@…—→", 0.95),
    **dict.fromkeys(" .,:;'!|ijl", 0.29),
    **dict.fromkeys("()[]/-Ifrt", 0.38),
    **dict.fromkeys("×≥≤+=−<>", 0.65),
}
"""Widths of characters in a serif font, a little generous."""
LONGEST_WORD = 9.0
"""In ems. A longer word, such as a layer's path, may be broken. A number never is."""
READABLE_LINE = 15.0
"""In ems. A table gets a smaller font before its text wraps more narrowly than this."""
FONT_SIZES = (10.0, 9.0, 8.0)
LEADING = 1.2
SHORT_GROUP = 12
INDENT = "\xa0" * 4
"""For each level of a tree."""


def clean(text: object) -> str:
    """Text that XML and UTF-8 can hold, with its line breaks."""
    return UNPRINTABLE.sub(_replacement, str(text))


def one_line(text: object) -> str:
    """With no control characters either, so that a name in a model cannot steer a terminal."""
    return clean(text).replace("\n", " ")


def as_paragraphs(parts: Iterable[str]) -> bytes:
    """For standard output. A space breaks up any name that a CI system would obey as a command."""
    return CI_COMMAND.sub(r"\g<0> ", "\n\n".join(filter(None, parts)) + "\n").encode()


def _replacement(match: re.Match[str]) -> str:
    return "\n" if match[0][0] in "\r\u2028\u2029" else " " if match[0] < "\xa0" else "\ufffd"


def ems(line: str) -> float:
    return sum(EMS.get(character, 0.53 if character < "\u2e80" else 1.0) for character in line)


def line_count(text: str, width: float) -> int:
    """About how many lines `text` takes when wrapped at `width` ems."""
    lengths = map(ems, text.split("\n"))
    return sum(1 if length <= width * 1.001 else math.ceil(1.1 * length / width) for length in lengths)


def looks_like_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@"))


def is_highlighted(cell: Cell) -> bool:
    return isinstance(cell, Missing) and cell.required


@dataclass(frozen=True)
class Fit:
    """A font size in points, and each column's width in ems of that font, without padding."""

    font: float
    widths: list[float]
    wraps: bool


class Grid:
    """A table's cells as text."""

    def __init__(self, table: Table, bold: float = 1.04) -> None:
        """`bold` is how much wider the figures of a strong row are."""
        self.table = table
        self.bold = bold
        self.header = [clean(name) for name in table.header]
        self.rows = [[clean(cell) for cell in row] for row in table.rows]
        self.columns = len(self.rows[0] if self.rows else self.header)
        self.numeric = [table.is_numeric(column) for column in range(self.columns)]
        for column in range(1, self.columns):  # A column of "n/a" is aligned like the figures beside it.
            if self.numeric[column - 1] and all(isinstance(row[column], Missing) for row in table.rows):
                self.numeric[column] = True
        self.merged = table.grouped and not table.sortable and self.columns > 1
        self.spans = _spans(table) if self.merged else [1] * len(self.rows)
        """For each row, how many rows its first cell covers: 0 where a cell above covers it."""

    def bound_to_next(self, fit: Fit, page: float) -> Container[int]:
        """The rows after which no page may end: all if they fit `page` points, else short groups."""
        if not self.is_taller(fit, page):
            return range(len(self.rows))
        groups = ((first, span) for first, span in enumerate(self.spans) if span <= SHORT_GROUP)
        return {row for first, span in groups for row in range(first, first + span - 1)}

    def natural_widths(self) -> list[float]:
        """In ems, with nothing wrapped."""
        return [max(self._body(c), self._head(c, "\n")) for c in range(self.columns)]

    def fit(self, page: float, padding: float, height: float = math.inf) -> Fit:
        """Lay out in `page` points, with `padding` ems for each column.

        The font is smaller if the table then fits `height` points.
        """
        fits = (self._fit(page, padding, FONT_SIZES[first:]) for first in range(len(FONT_SIZES)))
        largest = next(fits)
        if len(self.rows) * FONT_SIZES[-1] * LEADING > height:
            return largest
        return next((fit for fit in chain([largest], fits) if not self.is_taller(fit, height)), largest)

    def _fit(self, page: float, padding: float, fonts: Sequence[float]) -> Fit:
        natural = self.natural_widths()
        least = [self._least(column) for column in range(self.columns)]
        widths = [max(low, min(self._body(c), READABLE_LINE)) for c, low in enumerate(least)]
        margins = padding * self.columns
        font = next((size for size in fonts if (sum(widths) + margins) * size <= page), 0.0)
        if not font:
            widths = least
            font = min(FONT_SIZES[-1], max(1.0, math.floor(2 * page / (sum(least) + margins)) / 2))
        spare = max(0.0, page / font - margins - sum(widths))
        neediest_last = sorted(range(self.columns), key=lambda c: natural[c] - widths[c])
        for served, column in enumerate(neediest_last):
            share = min(natural[column] - widths[column], spare / (self.columns - served))
            widths[column] += share
            spare -= share
        return Fit(
            font, widths, any(full > width + 1e-6 for full, width in zip(natural, widths, strict=True))
        )

    def is_taller(self, fit: Fit, height: float) -> bool:
        """Whether the table and its notes take more than `height` points."""
        lines = sum(line_count(note, sum(fit.widths)) for note in self.table.notes) + 2.0
        for row in self.rows:
            lines += max(map(line_count, row, fit.widths)) + 0.25
            if lines * fit.font * LEADING > height:
                return True
        return False

    def _head(self, column: int, separator: str | None) -> float:
        return 1.08 * _widest(self.header[column].split(separator)) if self.header else 0.0

    def _body(self, column: int) -> float:
        lines = (line for row in self.rows for line in row[column].split("\n"))
        return max(_widest(lines), self._numbers(column))

    def _numbers(self, column: int) -> float:
        figures = [index for index, row in enumerate(self.table.rows) if isinstance(row[column], Number)]
        strong = _widest(self.rows[index][column] for index in self.table.strong_rows.intersection(figures))
        return max(_widest(self.rows[index][column] for index in figures), self.bold * strong)

    def _least(self, column: int) -> float:
        words = _widest(word for row in self.rows for word in row[column].split())
        return max(self._numbers(column), min(max(words, self._head(column, None)), LONGEST_WORD))


def _widest(lines: Iterable[str]) -> float:
    """Only the longest lines are measured, which keeps a table of many rows quick."""
    return max([1.0, *map(ems, heapq.nlargest(60, dict.fromkeys(lines), key=len))])


def _spans(table: Table) -> Sequence[int]:
    spans: list[int] = []
    for _, rows in groupby(row[0] for row in table.rows):
        count = len(list(rows))
        spans += [count, *[0] * (count - 1)]
    return spans
