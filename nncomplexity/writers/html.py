"""One self-contained HTML page, or a fragment for a notebook."""

import base64
import hashlib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from nncomplexity.document import (
    Block,
    Bullets,
    Code,
    Document,
    Figure,
    Heading,
    ImageFormat,
    Paragraph,
    Table,
)
from nncomplexity.writers.drawings import Drawings
from nncomplexity.writers.html_table import element, html_text, table_html

PICTURES: tuple[ImageFormat, ...] = ("svg", "png")
MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}
CONTENTS_FROM = 3
"""A page of fewer sections has no list of them."""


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
<title>{html_text(document.title)}</title>
<style>{_asset("content.css")}{_asset("page.css")}</style>
</head>
<body>
<main class="nncomplexity">
{_body(document, _contents(document))}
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


def _sections(document: Document) -> list[tuple[Heading | None, list[Block]]]:
    """The first is what comes before any heading."""
    sections: list[tuple[Heading | None, list[Block]]] = [(None, [])]
    for block in document.blocks:
        if isinstance(block, Heading):
            sections.append((block, []))
        else:
            sections[-1][1].append(block)
    return sections


def _contents(document: Document) -> str:
    links = [
        f'<li><a href="#section-{number}">{html_text(heading.text)}</a></li>'
        for number, (heading, _) in enumerate(_sections(document))
        if heading
    ]
    return (
        f'<nav aria-label="Contents"><ul>{"".join(links)}</ul></nav>' if len(links) >= CONTENTS_FROM else ""
    )


def _body(document: Document, contents: str = "") -> str:
    parts = [element("h1", document.title), contents]
    for number, (heading, blocks) in enumerate(_sections(document)):
        if heading:
            start = f'<details id="section-{number}"{"" if heading.folded else " open"}>'
            parts += [f"{start}<summary>{_block(heading)}</summary>", _blocks(blocks), "</details>"]
        else:
            parts.append(_blocks(blocks))
    return "\n".join(parts)


def _blocks(blocks: Sequence[Block]) -> str:
    """Plots that follow one another stand side by side."""
    parts = []
    for are_plots, run in groupby(
        blocks, lambda block: isinstance(block, Figure) and not block.has_small_print
    ):
        markup = "\n".join(map(_block, run))
        parts.append(f'<div class="plots">{markup}</div>' if are_plots else markup)
    return "\n".join(parts)


def _block(block: Block) -> str:
    match block:
        case Table():
            return table_html(block)
        case Heading(text):
            return element("h2", text)
        case Paragraph(text, warning):
            return element("p", text, ' class="warning"' if warning else "")
        case Bullets(title, items):
            return f"{element('h3', title)}<ul>{''.join(element('li', item) for item in items)}</ul>"
        case Code(title, lines):
            code = "\n".join(map(html_text, lines))
            return f"{element('h3', title)}<pre><code>{code}</code></pre>"
        case Figure(title, draw, formats):
            # As an image, an SVG cannot clash with another's ids or styles.
            source = f"data:{MEDIA_TYPES[formats[0]]};base64,{base64.b64encode(draw(formats[0])).decode()}"
            picture = f'<div class="picture"><img alt="{html_text(title)}" src="{source}"></div>'
            return f"<figure>{element('figcaption', title)}{picture}</figure>"
