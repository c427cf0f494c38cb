"""Plain text for a terminal."""

import textwrap

from tabulate import tabulate

from nncomplexity.document import Block, Bullets, Code, Document, Heading, Paragraph, Table

WIDTH = 100
CONTROL_CHARACTERS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def write(document: Document) -> bytes:
    parts = [plain(document.title), *map(_block, document.blocks)]
    return ("\n\n".join(filter(None, parts)) + "\n").encode(errors="replace")


def plain(text: object) -> str:
    """One line with no control characters, so that a name in a model cannot steer the terminal."""
    return str(text).translate(CONTROL_CHARACTERS)


def _block(block: Block) -> str:
    match block:
        case Table():
            return _titled(block.title, [_grid(block), *map(_wrap, block.notes)])
        case Heading(text):
            return f"{plain(text)}\n{'=' * len(text)}"
        case Paragraph(text):
            return _wrap(text)
        case Bullets(title, items):
            return _titled(title, [_wrap(item, "- ") for item in items])
        case Code(title, lines):
            return _titled(title, [plain(line) for line in lines])
        case _:
            return ""


def _titled(title: str, lines: list[str]) -> str:
    return "\n".join([plain(title), *lines] if title else lines)


def _wrap(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid(table: Table) -> str:
    if not table.rows:
        return ""
    alignment = ["right" if table.is_numeric(column) else "left" for column in range(len(table.rows[0]))]
    return tabulate(
        [["\n".join(map(plain, str(cell).splitlines())) for cell in row] for row in table.rows],
        [plain(name) for name in table.header],
        tablefmt="simple" if table.header else "plain",
        colalign=alignment,
        disable_numparse=True,
    )
