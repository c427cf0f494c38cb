"""`--sweep`: the constructor arguments of each variant."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice, product
from typing import Any

from nncomplexity.frontends.keywords import parse_value
from nncomplexity.support.errors import InputError

MOST_VARIANTS = 10_000
_NUMBER = r"\s*([+-]?\d{1,18}(?:\.\d{1,18})?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?", re.ASCII)
_ITEM = re.compile(r"""(?:[^,(\["']|\([^)]*\)|\[[^\]]*\]|"[^"]*"|'[^']*')+""")
"""A comma inside brackets or quotation marks separates no values."""
EXAMPLE = "Write it as --sweep width=8,16,24 or --sweep width=8..32:4."


def read_sweeps(texts: Iterable[str]) -> dict[str, str]:
    sweeps = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if name in sweeps:
            raise InputError(f"--sweep names '{name}' twice. Give all its values in one list.")
        sweeps[name] = values
    return sweeps


def combinations(sweeps: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """The last name varies fastest. Values are a list, or text as on the command line."""
    values = [_values(name, given) for name, given in sweeps.items()]
    chosen = list(islice(product(*values), MOST_VARIANTS + 1))
    if len(chosen) > MOST_VARIANTS:
        raise InputError(f"The sweep has more than {MOST_VARIANTS:,} variants, the limit. Use larger steps.")
    return [dict(zip(sweeps, each, strict=True)) for each in chosen]


def _values(name: str, given: Iterable[Any]) -> Sequence[Any]:
    if isinstance(given, str):
        items = [item.strip() for item in _ITEM.findall(given) if item.strip()]
        given = (value for item in items for value in _expanded(name, item))
    values = list(islice(given, MOST_VARIANTS + 1)) if isinstance(given, Iterable) else []
    if not name.isidentifier() or not values:
        raise InputError(f"--sweep '{name}' needs a name and its values. {EXAMPLE}")
    return values


def _expanded(name: str, item: str) -> Iterable[Any]:
    """Both ends of a range belong to it."""
    if not re.match(r"[+-]?[\d.]+\s*\.\.", item):
        return [parse_value(item)]
    match = _RANGE.fullmatch(item)
    first, last, step = (Decimal(part or 1) for part in match.groups()) if match else [Decimal(0)] * 3
    if step <= 0 or last < first:
        raise InputError(f"--sweep {name}={item} is not a rising range. {EXAMPLE}")
    kind = float if "." in f"{first}{step}" else int
    return (kind(first + index * step) for index in range(int((last - first) / step) + 1))
