"""CSV: every block in turn, with unrounded numbers and quoted text."""

import csv
import io
from collections.abc import Sequence

from nncomplexity.document import Block, Bullets, Cell, Code, Document, Heading, Number, Paragraph, Table
from nncomplexity.writers.layout import clean, looks_like_formula

Field = str | int | float
Rows = list[list[Field]]


def write(document: Document) -> bytes:
    rows = _lines(document.title)
    for block in filter(None, map(_block, document.without_pictures().blocks)):
        rows += [[], *block] if rows else block
    width = max(map(len, rows), default=0)
    content = io.StringIO()
    # Many readers take the number of columns from the first row.
    csv.writer(content, quoting=csv.QUOTE_NONNUMERIC).writerows(
        row + [""] * (width - len(row)) for row in rows
    )
    return content.getvalue().encode()


def _block(block: Block) -> Rows:
    match block:
        case Table():
            return [*_lines(block.title), *_table(block), *_lines(*block.notes)]
        case Heading(text) | Paragraph(text):
            return _lines(text)
        case Bullets(title, lines) | Code(title, lines):
            return _lines(title, *lines)
        case _:
            return []


def _lines(*lines: str) -> Rows:
    return [[_text(line)] for line in lines if line]


def _table(table: Table) -> Rows:
    """A unit that a whole column shares joins its name. Other units get a column of their own."""
    header: list[Field] = []
    columns: list[Sequence[Field]] = []
    for index in range(len(table.rows[0] if table.rows else table.header)):
        cells = [row[index] for row in table.rows]
        units = {cell.unit for cell in cells if isinstance(cell, Number)}
        name = table.header[index] if table.header else ""
        columns.append([_field(cell) for cell in cells])
        if not any(units):
            header.append(_text(name))
        elif len(units) == 1 and name and table.is_numeric(index):
            unit = f"({units.pop()})"
            header.append(_text(name if name.endswith(unit) else f"{name} {unit}"))
        else:
            header += [_text(name), "Unit"]
            columns.append([_text(cell.unit) if isinstance(cell, Number) else "" for cell in cells])
    if table.levels:
        header.append("Level")
        columns.append(table.levels)
    return [header] * bool(table.header) + [list(row) for row in zip(*columns, strict=True)]


def _field(cell: Cell) -> Field:
    if not isinstance(cell, Number):
        return _text(cell)
    value = float(cell.value) if isinstance(cell.value, float) else cell.value  # Not NumPy's repr.
    # As text, so that no script takes a lower bound for the exact figure.
    return f"≥ {value}" if cell.lower_bound else value


def _text(text: object) -> str:
    cleaned = clean(text)
    return f"'{cleaned}" if looks_like_formula(cleaned) else cleaned
