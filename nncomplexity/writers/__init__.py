"""Writers lay a Document out in one format. They know nothing about networks."""

import importlib
from pathlib import Path

from nncomplexity.document import Document
from nncomplexity.errors import InputError, listing

FORMAT_OF_ENDING = {".txt": "text", ".md": "markdown", ".json": "json"}
FORMATS = ("text", "json", "markdown")
BINARY_FORMATS: tuple[str, ...] = ()


def format_of(path: Path) -> str:
    try:
        return FORMAT_OF_ENDING[path.suffix.lower()]
    except KeyError:
        endings = listing(FORMAT_OF_ENDING, most=20)
        raise InputError(f"The ending of {path} names no format. Use one of {endings}.") from None


def render(document: Document, format: str) -> bytes:
    """The document as the bytes of a file. JSON is the result's own data, and has no writer."""
    content: bytes = importlib.import_module(f"{__name__}.{format}").write(document)
    return content
