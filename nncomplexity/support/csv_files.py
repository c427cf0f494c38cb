"""CSV and TSV tables as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_text

SEPARATORS = "\t;,| "
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 1 << 18
"""The separator and the header are chosen from this many rows at the top."""
LARGEST_TABLE = 1 << 28
EMPTY = frozenset({"", "-", "–", "n/a", "#n/a", "na", "null", "none"})
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
NUMBER = {
    mark: re.compile(
        rf"[-+]?(([1-9][0-9]{{0,2}}([{group} '’][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"([eE][-+]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
"""What a number looks like, by its decimal mark."""
Row = tuple[int, Sequence[str]]
"""With its line in the file."""
PLAIN_CHARACTERS = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " ", "−": "-"})
PLAIN_CHARACTERS |= {0xFEE0 + code: chr(code) for code in range(ord("!"), ord("~") + 1)}  # Full width.


class NoTableError(InputError):
    """There is no row of names above rows of numbers."""


def name_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True)
class Sheet:
    """The rows under the header, each as wide as the header, and the line of the file that holds each."""

    path: Path
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    separator: str = ""
    """Empty where the file has numbers as such, as a workbook does."""
    unit: str = "line"
    """What `lines` count."""
    tab: str = ""
    """Its name in a workbook."""

    @property
    def source(self) -> str:
        return f"{self.path}{self.tab and ':'}{self.tab}"

    def place(self, row: int) -> str:
        """Without the file's folder."""
        return f"{self.path.name}{self.tab and ':'}{self.tab}, {self.unit} {self.lines[row]}"

    def column(self, *names: str) -> int | None:
        """The column that has the first of `names` to occur, whatever its letter case and punctuation."""
        for name in names:
            alike = self._columns_by_key.get(name_key(name) or name, [])
            found = [i for i in alike if self.header[i] == name] or alike
            if len(found) > 1:
                raise InputError(
                    f"{self.source} has {len(found)} columns named '{name}'. Rename all but one."
                )
            if found:
                return found[0]
        return None

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        """Whether most of the column's filled cells are numbers, so that a typing slip does not hide it."""
        cells = list(islice((cell for cell in self.texts(column) if cell.casefold() not in EMPTY), 5000))
        return 2 * sum(map(_is_number, cells)) > len(cells)

    def numbers(self, column: int) -> list[float | None]:
        """None for an empty cell. `nan` and `inf` are passed on; other text is an error."""
        cells = self.texts(column)
        if (plain_values := _plain_numbers(cells)) is not None:
            return plain_values
        mark = self._decimal_mark(column)
        plain = str.maketrans(mark, ".", ".,".replace(mark, "") + " '’")
        values: list[float | None] = []
        for index, cell in enumerate(cells):
            if NUMBER[mark].fullmatch(cell) and math.isfinite(value := float(cell.translate(plain))):
                values.append(value)
            elif cell.casefold() in EMPTY:
                values.append(None)
            elif NOT_FINITE.fullmatch(cell):
                values.append(float(cell))
            else:
                raise InputError(
                    f"{self.where(index, column)} is not a number like the others. "
                    f"Write it as 1234{mark}5, with no unit, or leave the cell empty."
                )
        return values

    def where(self, row: int, column: int) -> str:
        """The start of a message about one cell."""
        cell = self.rows[row][column][:60]
        return f"{self.source}, {self.unit} {self.lines[row]}, column '{self.header[column]}': '{cell}'"

    @cached_property
    def _columns_by_key(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, title in enumerate(self.header):
            found.setdefault(name_key(title) or title, []).append(column)
        return found

    @cached_property
    def _marks_in_table(self) -> Counter[str]:
        return _certain_marks(cell for row in self.rows for cell in row)

    def _decimal_mark(self, column: int) -> str:
        """1,234 can be read in two ways. The column's other cells decide, or else the table's."""
        cells = self.texts(column)
        if in_column := _certain_marks(cells):
            return in_column.most_common(1)[0][0]
        doubtful = [i for i, cell in enumerate(cells) if ("," in cell or "." in cell) and _is_number(cell)]
        if not doubtful:
            return "."
        in_table = set(self._marks_in_table)
        written = {mark for i in doubtful for mark in ".," if mark in cells[i]}
        if written == {"."} and ("," not in in_table or not self.separator):
            return "."
        if written == {","} and len(in_table) == 1:
            return in_table.pop()
        if written == {","} and not in_table and self.separator == ";":
            return ","
        raise InputError(
            f"{self.where(doubtful[0], column)} may hold a decimal mark or a thousands separator. "
            "Save the table with decimal points and without thousands separators."
        )


def read_table(path: Path, known: Iterable[str] = ()) -> Sheet:
    """Read a table with any usual separator, passing over title rows, comments and empty rows.

    The header is the row with the most of the `known` column names, or else the row above the numbers.
    """
    if path.is_file() and path.stat().st_size > LARGEST_TABLE:
        raise InputError(
            f"{path} is too large for a table: the limit is {LARGEST_TABLE >> 20} MiB. Check the path."
        )
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    known, sample = list(known), text[:SAMPLE_CHARACTERS]
    keys = _keys(known)
    separator = max(SEPARATORS, key=lambda separator: _fit(sample, separator, keys))
    try:
        return sheet_of(path, list(_rows(text, separator)), known, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table: {error}. Check its quotation marks.") from error


def sheet_of(path: Path, rows: list[Row], known: Iterable[str], separator: str = "", tab: str = "") -> Sheet:
    """The table in `rows`, which come from text with a `separator`, or from the sheet `tab` of a workbook."""
    top = _header_index([cells for _, cells in rows[:SAMPLE_ROWS]], _keys(known))
    if top is None or top + 1 == len(rows):
        raise NoTableError(f"{path} holds no table. It needs a row of column names, then rows of numbers.")
    names = rows[top][1]
    header = [names[0].lstrip("# "), *names[1:]]
    body = [row for row in rows[top + 1 :] if row[1] != names and not row[1][0].startswith("#")]
    if separator == " " and not header[0] and all(_filled(cells) <= _filled(header) for _, cells in body):
        del header[0]  # numpy.savetxt writes "# " before the names, and the mark is no column.
    lines, table = [line for line, _ in body], [cells for _, cells in body]
    for row, cells in enumerate(table):
        if len(cells) != len(header) or separator == " ":
            if separator:  # A workbook's cells cannot shift, and notes may stand beside its table.
                _refuse_shifted(cells, header, separator, f"{path}, line {lines[row]}")
            table[row] = (*cells, *[""] * len(header))[: len(header)]
    return Sheet(path, header, table, lines, separator, "row" if tab else "line", tab)


def tidy_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Without spaces around cells, and without empty rows and rules."""
    for line, cells in rows:
        if not "".join(cells).isascii():
            cells = [cell.translate(PLAIN_CHARACTERS) for cell in cells]
        tidy = tuple(map(str.strip, cells))  # The cycle collector passes over tuples of text, but not lists.
        if "".join(tidy).strip("-=:"):
            yield line, tidy


def _keys(names: Iterable[str]) -> set[str]:
    return {name_key(name) for name in names} - {""}


def _plain_numbers(cells: list[str]) -> list[float | None] | None:
    """The quick way, for a column that programs wrote and that can be read in one way only."""
    joined = "".join(cells)
    if not joined.isascii() or "_" in joined:
        return None
    mark, other = (",", ".") if "," in joined else (".", ",")
    if other in joined:
        return None
    try:
        plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
        values = [float(cell) if cell else None for cell in plain]
    except ValueError:
        return None
    is_certain = mark not in joined or any(mark in c and not NUMBER[other].fullmatch(c) for c in cells)
    return values if is_certain and math.inf not in values and -math.inf not in values else None


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _refuse_shifted(cells: Sequence[str], header: Sequence[str], separator: str, where: str) -> None:
    if any(cells[len(header) :]):
        raise InputError(
            f"{where} has {len(cells)} cells, but the header has {len(header)}. If numbers "
            "have decimal commas, separate the columns with semicolons or tabs."
        )
    # Spaces do not show which cell is empty, nor which column's name has two words.
    if separator == " " and _filled(cells) < _filled(header) and any(map(_is_number, cells)):
        raise InputError(
            f"{where} has {_filled(cells)} cells, but the header has {_filled(header)}. "
            "Separate the columns with commas or tabs, or write - in each empty cell."
        )


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return tidy_rows((reader.line_num, cells) for cells in reader)


def _fit(text: str, separator: str, keys: set[str]) -> tuple[int, int]:
    """How well `separator` splits the text: known names found, then numbers under named columns."""
    try:
        rows = [cells for _, cells in islice(_rows(text, separator), SAMPLE_ROWS)]
    except csv.Error:
        return -1, 0
    top = _header_index(rows, keys)
    if top is None:
        return -1, 0
    named = [column for column, name in enumerate(rows[top]) if name]
    numbers = sum(_is_number(row[column]) for row in rows[top + 1 :] for column in named if column < len(row))
    return min(_known_names(rows[top], keys), 1) if numbers else 0, numbers


def _header_index(rows: Sequence[Sequence[str]], keys: set[str]) -> int | None:
    scores = [_known_names(row, keys) for row in rows]
    if any(scores):
        best = max(range(len(rows)), key=lambda i: (scores[i], _filled(rows[i])))
        if scores[best] > 1 or not any(map(_is_number, rows[best])):
            return best
    counts = [sum(map(_is_number, row)) for row in rows]
    if not any(counts):
        return None
    usual = Counter(filter(None, reversed(counts))).most_common(1)[0][0]
    above = [i for i in range(counts.index(usual)) if not counts[i]]
    return max(above, key=lambda i: (_filled(rows[i]), i), default=None)


def _known_names(row: Sequence[str], keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row)))


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (*NUMBER.values(), NOT_FINITE))


def _certain_marks(cells: Iterable[str]) -> Counter[str]:
    """Counts the cells that are numbers under one decimal mark only."""
    readings = ([mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)] for cell in cells)
    return Counter(marks[0] for marks in readings if len(marks) == 1)
