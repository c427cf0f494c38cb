"""Arguments for a model's code, as typed on the command line or kept in a file."""

import ast
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.files import read_text

EXAMPLES = {"--arg": "channels=64", "--call-arg": "qp=32"}
_FILE_AND_KEY = re.compile(r"(.*?\.(?:json|toml))(?::(.*))?", re.IGNORECASE)


def parse_value(text: str) -> Any:
    """A Python literal, or else the text itself. Python would read `4_4_2` as 442, which nobody means."""
    if re.search(r"\d_\d", text) and not re.search("['\"]", text):
        return text
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def parse_keywords(texts: Iterable[str], option: str) -> dict[str, Any]:
    """`NAME=VALUE` each. For `--call-arg`, NAME may be a path such as `dpb.index`."""
    keywords = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not (name.partition(".")[0] if option == "--call-arg" else name).isidentifier():
            raise InputError(f"{option} '{text}' is not a keyword. Write it as {option} {EXAMPLES[option]}.")
        if name in keywords:
            raise InputError(f"{option} gives '{name}' twice. Keep one value.")
        keywords[name] = parse_value(value)
    return keywords


def split_arg_file(text: str) -> tuple[str, str]:
    """The file and the key of `FILE[:KEY]`."""
    match = _FILE_AND_KEY.fullmatch(text.strip())
    if not match:
        raise InputError(
            f"--arg-file '{text}' is not a JSON or TOML file. Give a name that ends in .json or .toml, "
            "with :KEY after it if the keywords are in an inner table."
        )
    return match[1], match[2] or ""


def read_arg_file(text: str) -> dict[str, Any]:
    """KEY may be a path, such as `networks.0.generator`."""
    name, key = split_arg_file(text)
    table = _parsed(Path(name))
    for part in [key] if isinstance(table, dict) and key in table else filter(None, key.split(".")):
        if isinstance(table, list):
            table = {str(index): item for index, item in enumerate(table)}
        if not isinstance(table, dict) or part not in table:
            hint = suggestion(part, table) if table and isinstance(table, dict) else "Check the key."
            raise InputError(f"{name} has no '{key}'. {hint}")
        table = table[part]
    if not isinstance(table, dict):
        raise InputError(f"--arg-file {text} is not a table of keywords. Name the table, as in {name}:model.")
    return table


def _parsed(path: Path) -> Any:
    import tomli

    kind, text = path.suffix[1:].upper(), read_text(path)
    try:
        return json.loads(text) if kind == "JSON" else tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid {kind}: {error}. Correct the file.") from None
