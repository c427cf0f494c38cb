"""Writers lay a Document out in one format. They know nothing about networks."""

import codecs
import importlib
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import msgspec

from nncomplexity.document import Document, ImageFormat
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import write_atomically
from nncomplexity.writers import html
from nncomplexity.writers.drawings import Drawings, figure_files

__all__ = [
    "BINARY_FORMATS",
    "FORMATS",
    "FORMAT_OF_ENDING",
    "IMAGE_FORMATS",
    "Drawings",
    "content",
    "format_of",
    "html",
    "json_bytes",
    "render",
    "save",
]

FORMATS = ("text", "json", "markdown", "latex", "csv", "html", "docx", "xlsx")
BINARY_FORMATS = ("docx", "xlsx")
IMAGE_FORMATS: tuple[ImageFormat, ...] = ("svg", "png", "pdf", "dot")
FORMAT_OF_ENDING = {
    ".txt": "text",
    ".md": "markdown",
    ".tex": "latex",
    ".htm": "html",
    **{f".{format}": format for format in ("json", "csv", "html", *BINARY_FORMATS, *IMAGE_FORMATS)},
}
EMBEDS: dict[str, tuple[ImageFormat, ...]] = {"docx": ("png",), "xlsx": ("png",), "html": html.PICTURES}
LINKS: dict[str, tuple[ImageFormat, ...]] = {"latex": ("pdf", "png"), "markdown": ("svg", "png")}
"""These formats keep their pictures in a folder beside the file."""


def format_of(path: Path) -> str:
    try:
        return FORMAT_OF_ENDING[path.suffix.lower()]
    except KeyError:
        endings = listing(FORMAT_OF_ENDING, most=20)
        raise InputError(f"The ending of {path} names no format. Use one of {endings}.") from None


def save(
    path: str | os.PathLike[str],
    data: object,
    document_for: Callable[[str], Document],
    drawings: Drawings | None = None,
) -> list[Path]:
    """Write `data` as JSON, or `document_for(format)` in any other format that the ending names.

    Calls that share `drawings` draw each figure once. Returns the files written: `path`, and then the
    figures of a LaTeX or Markdown file.
    """
    path = Path(path)
    format = format_of(path)
    beside: dict[str, bytes] = {}
    with nullcontext(drawings) if drawings else Drawings() as shared:
        if format in LINKS:
            document = shared.embed(document_for(format), LINKS[format])
            beside = figure_files(document, path.stem)
            body = importlib.import_module(f"{__name__}.{format}").write(document, list(beside))
        else:
            body = content(format, data, document_for, shared)
        for name, picture in beside.items():
            write_atomically(path.parent / name, picture)
        # Excel reads a CSV file as UTF-8 only after this mark.
        write_atomically(path, codecs.BOM_UTF8 + body if format == "csv" else body)
    return [path, *(path.parent / name for name in beside)]


def json_bytes(data: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data), indent=2) + b"\n"


def content(
    format: str, data: object, document_for: Callable[[str], Document], drawings: Drawings | None = None
) -> bytes:
    """`data` as JSON, or `document_for(format)` in any other format."""
    if format == "json":
        return json_bytes(data)
    return render(document_for(format), format, drawings)


def render(document: Document, format: str, drawings: Drawings | None = None) -> bytes:
    """The document as the bytes of one file. JSON is the result's own data, and has no writer."""
    with nullcontext(drawings) if drawings else Drawings() as shared:
        if format in IMAGE_FORMATS:
            return shared.first(document, format)
        if format in EMBEDS:
            document = shared.embed(document, EMBEDS[format])
        body: bytes = importlib.import_module(f"{__name__}.{format}").write(document)
        return body
