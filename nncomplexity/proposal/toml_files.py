"""TOML files as people type them: keys in any letter case, and paths with either slash."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli

from nncomplexity.frontends.sources import is_installed
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import named_path, read_text

PATH_VALUE = re.compile(
    r'((?:^|[{,.])[ \t]*(?:path|weights|arg[_-]file|anchor|test|record|curve|baseline)\s*=\s*)"([^"\'\n]*)"',
    re.M | re.I,
)
INTENDED_ESCAPE = re.compile(r"\\\\|\\u[0-9a-fA-F]{4}")


def _as_typed(match: re.Match[str]) -> str:
    """A backslash in a path separates folders, though TOML would make a line break of one before an n."""
    return f"{match[1]}'{match[2]}'" if "\\" in INTENDED_ESCAPE.sub("", match[2]) else match[0]


def read_toml(path: Path, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    text = PATH_VALUE.sub(_as_typed, read_text(path))
    try:
        return tomli.loads(text, parse_float=parse_float)
    except (ValueError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        lines = text.split("\n")
        line = f" in `{lines[int(place[1]) - 1].strip()[:100]}`" if place else ""
        raise InputError(
            f"{path} is not valid TOML: {error}{line}. Give each key once, and put text and numbers with "
            'units in straight quotes, as in input = "3840x2160" or parameters = "250k".'
        ) from None


def lower_keys(table: Any, where: str) -> dict[str, Any]:
    """`Pad-To` is `pad_to`."""
    if not isinstance(table, dict):
        raise InputError(
            f'{where}must be a table of keys, such as [models.luma] followed by path = "luma.onnx".'
        )
    lowered = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(
            f"{where}a key stands twice, in two spellings, among {listing(table, 20)}. Keep one."
        )
    return lowered


def located(name: str, folder: Path) -> str:
    """A path in a file is relative to that file, with either slash."""
    source = name.strip()
    return source if is_installed(source) else str(named_path(source, folder))
