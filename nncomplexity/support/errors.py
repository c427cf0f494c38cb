"""The failures that users see, and their exit codes."""

import difflib
import importlib.util
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    OVER_BUDGET = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    FAULT = 4


class InputError(Exception):
    """Bad input. The message says what is wrong, where, and what to do."""


class MissingExtraError(InputError):
    """An optional dependency is not installed."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise unless `modules`, which the install option `extra` brings, can be imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}, which comes with the '{extra}' extra. "
                f"Run: {install_command(extra)}"
            )


def install_command(extra: str) -> str:
    """Names the extra's own packages: the user may have no checkout, and the project is not on PyPI."""
    import importlib.metadata

    try:
        requirements = importlib.metadata.requires("nncomplexity") or []
    except importlib.metadata.PackageNotFoundError:  # Run from a checkout that was never installed.
        return f'pip install ".[{extra}]"'
    parts = (requirement.partition(";") for requirement in requirements)
    wanted = (name.strip() for name, _, marker in parts if f"'{extra}'" in marker.replace('"', "'"))
    return "pip install " + " ".join(f'"{name}"' for name in wanted)


def refuse_newer(version: int, newest: int, subject: str) -> None:
    """Raise if a later release wrote the file. `subject` leads up to the number: "x.json has schema"."""
    if version > newest:
        raise InputError(f"{subject} {version}, and this release reads up to {newest}. Upgrade nncomplexity.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the known word nearest to `word`, or else the known words."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {listing(names, most=25)}."


def listing(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
