"""One self-contained HTML page, or a fragment for a notebook."""

import base64
import hashlib
from html import escape
from pathlib import Path

from nncomplexity.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Figure,
    Heading,
    ImageFormat,
    Missing,
    Number,
    Paragraph,
    Table,
)
from nncomplexity.writers.drawings import Drawings
from nncomplexity.writers.layout import Grid, clean, is_highlighted

PICTURES: tuple[ImageFormat, ...] = ("svg", "png")
MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
SCROLLS_FROM = 60
"""A table with more rows scrolls under its header."""
SHORTENED_FROM = 1000
"""A browser takes seconds to lay out thousands of rows, so page.css hides some until they are asked for."""
LONG_TEXT = 24
"""Text of more characters may break within a word."""


def write(document: Document) -> bytes:
    """Figures must have passed through `Drawings.embed`."""
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_text(document.title)}</title>
<style>{_asset("content.css")}{_asset("page.css")}</style>
</head>
<body>
<main class="nncomplexity">
{_body(document)}
</main>
<script>{script}</script>
</body>
</html>
""".encode()


def fragment(document: Document) -> str:
    """HTML for `_repr_html_`. It has no script, takes the notebook's colours and styles only itself."""
    with Drawings() as drawings:
        body = _body(drawings.embed(document, PICTURES))
    # The first two classes keep MathJax from reading a name between dollar signs as a formula.
    classes = "tex2jax_ignore mathjax_ignore nncomplexity"
    return f'<div class="{classes}"><style>{_asset("content.css")}</style>\n{body}\n</div>'


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _text(text: str) -> str:
    return escape(clean(text))


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{_text(text)}</{tag}>" if text else ""


def _body(document: Document) -> str:
    return "\n".join([_element("h1", document.title), *map(_block, document.blocks)])


def _block(block: Block) -> str:
    match block:
        case Table():
            return _table(block)
        case Heading(text):
            return _element("h2", text)
        case Paragraph(text, warning):
            return _element("p", text, ' class="warning"' if warning else "")
        case Bullets(title, items):
            return f"{_element('h3', title)}<ul>{''.join(_element('li', item) for item in items)}</ul>"
        case Code(title, lines):
            code = "\n".join(map(_text, lines))
            return f"{_element('h3', title)}<pre><code>{code}</code></pre>"
        case Figure(title, draw, formats):
            # As an image, an SVG cannot clash with another's ids or styles.
            source = f"data:{MEDIA_TYPES[formats[0]]};base64,{base64.b64encode(draw(formats[0])).decode()}"
            picture = f'<div class="picture"><img alt="{_text(title)}" src="{source}"></div>'
            return f"<figure>{_element('figcaption', title)}{picture}</figure>"


def _table(table: Table) -> str:
    grid = Grid(table)
    shortened = len(table.rows) > SHORTENED_FROM and not grid.merged
    lines = [
        f"<section{_classes(table=True, shortened=shortened)}><header>{_element('h3', table.title)}</header>",
        f'<div class="scroll{" tall" * (len(table.rows) > SCROLLS_FROM)}">',
        f'<table aria-label="{_text(table.title)}"{_classes(sortable=table.sortable)}>',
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
        lines.append(f"<tr{_classes(strong=index in table.strong_rows)}>{''.join(parts)}</tr>")
    lines.append("</tbody></table></div>")
    lines += [_element("p", note, ' class="note"') for note in table.notes]
    return "\n".join([*lines, "</section>"])


def _cell(cell: Cell, text: str, numeric: bool, sortable: bool) -> str:
    if isinstance(cell, Number):
        attributes = ' class="number value"' if numeric else ' class="value"'
        attributes += f' data-value="{cell.value}"' if sortable else ""
    elif isinstance(cell, Missing):
        attributes = _classes(number=numeric, missing=cell.required, absent=not cell.required)
    elif len(text) > LONG_TEXT:
        lines = escape(text) if " " in text else escape(text).replace("/", "/<wbr>")
        return f'<td class="long">{lines}</td>'
    else:
        attributes = ""
    return f"<td{attributes}>{escape(text)}</td>"


def _classes(**wanted: bool) -> str:
    names = " ".join(name for name, on in wanted.items() if on)
    return f' class="{names}"' if names else ""
