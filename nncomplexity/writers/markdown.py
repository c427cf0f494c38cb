"""GitHub-flavoured Markdown."""

import re
from collections.abc import Sequence

from nncomplexity.document import Block, Bullets, Code, Document, Figure, Heading, Paragraph, Table
from nncomplexity.writers.layout import as_paragraphs, one_line

MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|^[-+=](?=\s)|(?<=^\d)[.)](?=\s)")


def write(document: Document, pictures: Sequence[str] = ()) -> bytes:
    """`pictures` are the paths of the figures' files. Without them, there are no figures."""
    paths = iter(pictures)
    parts = [f"# {_escape(document.title)}"]
    for block in (document if pictures else document.without_pictures()).blocks:
        parts.append(_figure(block.title, next(paths)) if isinstance(block, Figure) else _block(block))
    return as_paragraphs(parts)


def _figure(title: str, path: str) -> str:
    return _titled(title, f"![{_escape(title)}]({path})")


def _escape(text: object) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def _cell(cell: object) -> str:
    return "<br>".join(map(_escape, str(cell).strip().splitlines()))


def _block(block: Block) -> str:
    match block:
        case Table():
            return _titled(
                block.title, "\n\n".join([_grid(block.indented("· ")), *map(_escape, block.notes)])
            )
        case Heading(text):
            return f"## {_escape(text)}"
        case Paragraph(text, warning):
            return f"**{_escape(text)}**" if warning else _escape(text)
        case Bullets(title, items):
            return _titled(title, "\n".join(f"- {_escape(item)}" for item in items))
        case Code(title, lines):
            return _titled(title, "\n".join(f"    {one_line(line)}" for line in lines))
        case _:
            return ""


def _titled(title: str, body: str) -> str:
    return f"**{_escape(title)}**\n\n{body}" if title else body


def _grid(table: Table) -> str:
    if not table.rows:
        return ""
    columns = range(len(table.rows[0]))
    lines = [
        [_escape(name) for name in table.header] or ["" for _ in columns],
        ["---:" if table.is_numeric(column) else "---" for column in columns],
    ]
    for index, row in enumerate(table.rows):
        strong = "**" if index in table.strong_rows else ""
        lines.append([f"{strong}{_cell(cell)}{strong}" if cell != "" else "" for cell in row])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
