"""A table in HTML. page.js makes it sort, fold and copy."""

from html import escape

from nncomplexity.document import Cell, Missing, Number, Table
from nncomplexity.writers.layout import Grid, clean, is_highlighted

SHORTENED_FROM = 1000
"""A browser takes seconds to lay out thousands of rows, so page.css hides some until they are asked for."""
LONG_TEXT = 24
"""Text of more characters may break within a word."""


def html_text(text: str) -> str:
    return escape(clean(text))


def element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{html_text(text)}</{tag}>" if text else ""


def table_html(table: Table) -> str:
    grid = Grid(table)
    shortened = len(table.rows) > SHORTENED_FROM and not (grid.merged or table.levels)
    kind = _classes(sortable=table.sortable, tree=bool(table.levels))
    lines = [
        f"<section{_classes(table=True, shortened=shortened)}><header>{element('h3', table.title)}</header>",
        '<div class="scroll">',
        f'<table aria-label="{html_text(table.title)}"{kind}>',
    ]
    if grid.header:
        names = zip(grid.header, grid.numeric, strict=True)
        cells = "".join(f'<th scope="col"{_classes(number=n)}>{escape(name)}</th>' for name, n in names)
        lines.append(f"<thead><tr>{cells}</tr></thead>")
    lines.append("<tbody>")
    for index, (row, texts, span) in enumerate(zip(table.rows, grid.rows, grid.spans, strict=True)):
        parts = [_cell(*each, table.sortable) for each in zip(row, texts, grid.numeric, strict=True)]
        if grid.merged:
            look = _classes(group=True, missing=is_highlighted(row[0]))
            parts[0] = f'<th scope="row" rowspan="{span}"{look}>{escape(texts[0])}</th>' if span else ""
        look = _classes(strong=index in table.strong_rows, parent=table.has_children(index))
        look += f' style="--level: {table.levels[index]}"' if table.levels else ""
        lines.append(f"<tr{look}>{''.join(parts)}</tr>")
    lines.append("</tbody></table></div>")
    lines += [element("p", note, ' class="note"') for note in table.notes]
    return "\n".join([*lines, "</section>"])


def _cell(cell: Cell, text: str, numeric: bool, sortable: bool) -> str:
    if isinstance(cell, Number):
        attributes = ' class="number value"' if numeric else ' class="value"'
        attributes += f' data-value="{cell.value}"' if sortable else ""
    elif isinstance(cell, Missing):
        attributes = _classes(number=numeric, missing=cell.required, absent=not cell.required)
    else:
        lines = escape(text) if " " in text else escape(text).replace("/", "/<wbr>")
        return f"<td{_classes(long=len(text) > LONG_TEXT)}>{lines}</td>"
    return f"<td{attributes}>{escape(text)}</td>"


def _classes(**wanted: bool) -> str:
    names = " ".join(name for name, on in wanted.items() if on)
    return f' class="{names}"' if names else ""
