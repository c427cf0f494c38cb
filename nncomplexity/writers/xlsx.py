"""Excel: a sheet for each table, one for the text and one for the figures."""

import io
import math
import re
from typing import Any

import xlsxwriter
from xlsxwriter.image import Image

from nncomplexity.document import Bullets, Code, Document, Figure, Heading, Missing, Number, Paragraph, Table
from nncomplexity.support.errors import InputError
from nncomplexity.writers.layout import Grid, clean, is_highlighted, line_count, looks_like_formula

MOST_ROWS = 1_048_000
MOST_CHARACTERS = 32_767
LONGEST_NAME = 31
MOST_LEVELS = 7
EXACT_BELOW = 10**15
"""Excel keeps 15 digits."""
CHARACTERS_PER_EM = 2.1
WIDEST_COLUMN = 32.0
"""In ems, like the next."""
WIDTH_OF_TEXT = 45.0
LINE_POINTS = 13
TALLEST_ROW = 409
ROW_PIXELS = 24
WIDEST_PICTURE = 900

Look = dict[str, Any]
FONT: Look = {"font_name": "Arial", "font_size": 10}
TITLE: Look = {"bold": True, "font_size": 12}
HIGHLIGHT: Look = {"bg_color": "#FFFF00"}
WARNING: Look = {"bold": True, **HIGHLIGHT}
BOX: Look = {"border": 1, "border_color": "#999999", "valign": "top"}


def write(document: Document) -> bytes:
    """Figures must have passed through `Drawings.embed`."""
    content = io.BytesIO()
    book = _Book(content, document.title)
    # Whoever opens the file sees the warnings, on the first sheet.
    warnings = [block.text for block in document.blocks if isinstance(block, Paragraph) and block.warning]
    heading = ""
    lines: list[tuple[str, Look]] = []
    pending: list[tuple[str, Look]] = []
    for block in document.blocks:
        match block:
            case Table():
                book.table(block, heading, warnings)
                warnings = []
            case Heading(heading):
                pending = [("", {}), (heading, TITLE)]
            case Paragraph(text, warning):
                lines += [*pending, ("", {}), (text, WARNING if warning else {})]
                pending = []
            case Bullets(title, items) | Code(title, items):
                look = {"font_name": "Courier New", "font_size": 9} if isinstance(block, Code) else {}
                lines += [*pending, ("", {}), (title, {"bold": True}), *((item, look) for item in items)]
                pending = []
    if lines or not book.workbook.worksheets():
        book.notes(lines)
    if figures := [block for block in document.blocks if isinstance(block, Figure)]:
        book.figures(figures)
    book.workbook.close()
    return content.getvalue()


def number_format(number: Number) -> str:
    """Shows what `str(number)` shows. A percentage stays the figure that the other formats give."""
    digits = "#,##0" + ("." + "0" * number.decimals if number.decimals else "")
    bound = '"≥ "' if number.lower_bound else ""
    unit = clean(number.suffix).replace('"', "''")
    positive, negative = (f"{bound}{sign}{digits}" for sign in ("+" * number.signed, "-"))
    suffix = f'"{unit}"' if unit else ""
    return f"{positive}{suffix};{negative}{suffix}" if bound or number.signed else positive + suffix


class _Book:
    def __init__(self, content: io.BytesIO, title: str) -> None:
        self.workbook = xlsxwriter.Workbook(content, {"in_memory": True, "default_format_properties": FONT})
        self.workbook.set_properties({"title": clean(title)[:255]})
        self.title = title
        self.formats: dict[object, Any] = {}
        self.names = {"history"}  # Excel reserves it.

    def table(self, table: Table, heading: str, warnings: list[str]) -> None:
        if len(table.rows) > MOST_ROWS:
            raise InputError(
                f"Excel cannot hold the {len(table.rows):,} rows of a table. Write .csv instead."
            )
        grid = Grid(table)
        sheet = self._sheet(table.title or heading or self.title)
        widths = [min(max(width, 4.0), WIDEST_COLUMN) + 1.5 for width in grid.natural_widths()]
        if sum(widths) < WIDEST_COLUMN:
            widths.append(WIDEST_COLUMN - sum(widths))  # Room for the title and the notes.
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width * CHARACTERS_PER_EM)
        if sum(widths) > WIDTH_OF_TEXT * 1.3:
            sheet.set_landscape()

        titles = [title for title in dict.fromkeys([table.title, heading, self.title]) if title] or [""]
        lines = [(titles[0], TITLE), (" · ".join(titles[:0:-1]), {}), *((text, WARNING) for text in warnings)]
        top = self._lines(sheet, 0, [line for line in lines if line[0]], widths) + 1
        if grid.header:
            for column, name in enumerate(grid.header):
                look = {**BOX, "bold": True, "bg_color": "#E7E6E6", "text_wrap": True, "valign": "bottom"}
                if grid.numeric[column]:
                    look |= {"align": "right", "indent": 2 * table.sortable}  # Clear of the filter's arrow.
                self._text(sheet, top, column, name, look)
            sheet.repeat_rows(top)
            if len(table.rows) > 25 and top < 8:
                sheet.freeze_panes(top + 1, 0)
            if table.sortable:
                # Totals at the end stay out of the sort.
                end = next((n for n in range(len(grid.rows), 0, -1) if n - 1 not in table.strong_rows), 0)
                sheet.autofilter(top, 0, top + end, grid.columns - 1)
            top += 1
        for index, (row, texts, span) in enumerate(zip(table.rows, grid.rows, grid.spans, strict=True)):
            level = table.levels[index] if table.levels else 0
            if table.levels:  # Only the outermost rows show at first, so that what is seen adds up.
                folding = {"level": min(level, MOST_LEVELS), "hidden": level > 0}
                sheet.set_row(top + index, options={**folding, "collapsed": table.has_children(index)})
                sheet.outline_settings(symbols_below=False)
            if span != 1:  # LibreOffice does not fit a row that has a merged cell.
                _set_height(
                    sheet, top + index, max(line_count(t, w - 1) for t, w in zip(texts, widths, strict=False))
                )
            if span > 1:
                sheet.merge_range(top + index, 0, top + index + span - 1, 0, "", self._format(BOX))
            for column in range(0 if span else 1, grid.columns):
                cell, strong = row[column], index in table.strong_rows or (grid.merged and column == 0)
                look = {**BOX, "align": "right" if grid.numeric[column] else "left", "bold": strong}
                look["indent"] = 0 if column else level
                if isinstance(cell, Number) and abs(cell.value) < EXACT_BELOW:  # Not so for NaN either.
                    look["num_format"] = number_format(cell)
                    sheet.write_number(top + index, column, cell.value, self._format(look))
                else:
                    look |= HIGHLIGHT if is_highlighted(cell) else {"italic": isinstance(cell, Missing)}
                    self._text(sheet, top + index, column, texts[column], look | {"text_wrap": True})
        self._lines(sheet, top + len(table.rows) + 1, [(note, {}) for note in table.notes], widths)

    def notes(self, lines: list[tuple[str, Look]]) -> None:
        sheet = self._sheet("Notes")
        sheet.set_column(0, 0, WIDTH_OF_TEXT * CHARACTERS_PER_EM)
        self._lines(sheet, 0, [(self.title, TITLE), *lines], [WIDTH_OF_TEXT])

    def figures(self, figures: list[Figure]) -> None:
        sheet = self._sheet("Figures")
        sheet.set_default_row(0.75 * ROW_PIXELS)  # Pictures stretch with rows of automatic height.
        row, starts = 0, []
        for figure in figures:
            starts.append(row)
            self._text(sheet, row, 0, clean(figure.title), TITLE)
            png = figure.draw("png")
            image = Image(io.BytesIO(png))
            scale = min(1.0, WIDEST_PICTURE / (image.width * 96 / image.x_dpi))
            options = {"x_scale": scale, "y_scale": scale, "description": clean(figure.title)}
            sheet.insert_image(row + 1, 0, "figure.png", {"image_data": io.BytesIO(png), **options})
            row += math.ceil(scale * image.height * 96 / image.y_dpi / ROW_PIXELS) + 3
        sheet.set_h_pagebreaks(starts[1:])

    def _sheet(self, title: str) -> Any:
        name = _sheet_name(title, LONGEST_NAME)
        copy = 1
        while name.lower() in self.names:
            copy += 1
            name = f"{_sheet_name(title, LONGEST_NAME - 7)} ({copy})"
        self.names.add(name.lower())
        sheet = self.workbook.add_worksheet(name)
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        return sheet

    def _lines(self, sheet: Any, top: int, lines: list[tuple[str, Look]], widths: list[float]) -> int:
        """Running text across all columns. Returns the next free row."""
        for row, (text, look) in enumerate(lines, top):
            look = {**look, "text_wrap": True, "valign": "top"}
            if len(widths) > 1:
                sheet.merge_range(row, 0, row, len(widths) - 1, "", self._format(look))
                # Excel does not fit a row to a merged cell.
                size = look.get("font_size", 10) / 10
                _set_height(sheet, row, size * line_count(text, 0.95 * sum(widths) / size))
            self._text(sheet, row, 0, clean(text), look)
        return top + len(lines)

    def _text(self, sheet: Any, row: int, column: int, text: str, look: Look) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"An Excel cell holds {MOST_CHARACTERS:,} characters, and the text '{text[:30]}…' has "
                f"{len(text):,}. Shorten it, or write another format."
            )
        # The prefix keeps the text from becoming a formula when someone edits the cell.
        format = self._format({**look, "quote_prefix": looks_like_formula(text)})
        (sheet.write_string if text else sheet.write_blank)(row, column, text, format)

    def _format(self, look: Look) -> Any:
        key = frozenset(look.items())
        if key not in self.formats:
            self.formats[key] = self.workbook.add_format(look)
        return self.formats[key]


def _set_height(sheet: Any, row: int, lines: float) -> None:
    sheet.set_row(row, min(LINE_POINTS * lines + 2, TALLEST_ROW))


def _sheet_name(title: str, most: int) -> str:
    """Titles differ at their ends ("… in Training Stage"), so a long one loses words from its middle."""
    words = re.sub(r"[\[\]:*?/\\'\U00010000-\U0010ffff]", " ", clean(title)).split()
    if len(" ".join(words)) > most and 0 < title.find(": ") <= most:
        return _sheet_name(title.partition(": ")[0], most)
    name = " ".join(words)
    for start in range(max(2, len(words) - most), len(words)):
        if len(name) > most:
            name = " ".join([words[0], "…", *words[start:]])
    return name[:most].strip() or "Table"
