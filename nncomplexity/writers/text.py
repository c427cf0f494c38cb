"""Plain text for a terminal."""

import textwrap

from tabulate import tabulate

from nncomplexity.document import Block, Bullets, Code, Document, Heading, Paragraph, Table
from nncomplexity.writers.layout import as_paragraphs, one_line

WIDTH = 100


def write(document: Document) -> bytes:
    parts = [one_line(document.title), *map(_block, document.without_pictures().blocks)]
    return as_paragraphs(parts)


def _block(block: Block) -> str:
    match block:
        case Table():
            return _titled(block.title, [_grid(block.indented("· ")), *map(_wrap, block.notes)])
        case Heading(text):
            return f"{one_line(text)}\n{'=' * len(text)}"
        case Paragraph(text):
            return _wrap(text)
        case Bullets(title, items):
            return _titled(title, [_wrap(item, "- ") for item in items])
        case Code(title, lines):
            return _titled(title, [one_line(line) for line in lines])
        case _:
            return ""


def _titled(title: str, lines: list[str]) -> str:
    return "\n".join([one_line(title), *lines] if title else lines)


def _wrap(text: str, bullet: str = "") -> str:
    line, indent = bullet + one_line(text), " " * len(bullet)
    return textwrap.fill(
        line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _grid(table: Table) -> str:
    if not table.rows:
        return ""
    alignment = ["right" if table.is_numeric(column) else "left" for column in range(len(table.rows[0]))]
    return tabulate(
        [["\n".join(map(one_line, str(cell).splitlines())) for cell in row] for row in table.rows],
        [one_line(name) for name in table.header],
        tablefmt="simple" if table.header else "plain",
        colalign=alignment,
        disable_numparse=True,
    )
