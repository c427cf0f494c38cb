"""`[tool.nncomplexity]` in pyproject.toml: what `check` does when the command line does not say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nncomplexity.options import make_options
from nncomplexity.proposal.limits import LIMITED, metric_named
from nncomplexity.proposal.toml_files import located, lower_keys, read_toml
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.files import read_text

KEYS = ("path", "baseline", "tolerance", "budget")
OPTIONS = (
    *("input", "shape", "block", "extension", "pack", "chroma", "pad_to", "batch", "frames", "per"),
    *("convention", "sparse", "scope"),
)


@dataclass
class Project:
    where: str = ""
    path: str | None = None
    baseline: Path | None = None
    tolerance: object = None
    options: dict[str, Any] = field(default_factory=dict)
    """For a model that is given without a proposal file."""
    budget: dict[str, Any] = field(default_factory=dict)


def find_project(starts: Iterable[Path]) -> Project:
    """The nearest pyproject.toml that has the table, at or above the first of `starts` that has one."""
    for start in starts:
        for folder in (start.resolve(), *start.resolve().parents):
            file = folder / "pyproject.toml"
            if file.is_file() and "nncomplexity" in read_text(file):
                tools = read_toml(file, parse_float=str).get("tool")
                if isinstance(tools, dict) and "nncomplexity" in tools:
                    return _project(file, tools["nncomplexity"])
            if (folder / ".git").exists():
                break
    return Project()


def _project(file: Path, values: Any) -> Project:
    where = f"{file}: [tool.nncomplexity] "
    table = lower_keys(values, where)
    budget = table.get("budget", {})
    if not isinstance(budget, dict):
        raise InputError(f"{where}budget must be a table, such as budget = {{ kmac_per_pixel = 17 }}.")
    for key, value in table.items():
        if metric_named(key):
            budget[key] = value
        elif key not in (*KEYS, *OPTIONS):
            raise InputError(
                f"{where}'{key}' is not a known key. {suggestion(key, [*KEYS, *OPTIONS, *LIMITED])}"
            )
    options = {key: table[key] for key in OPTIONS if key in table}
    make_options(options, where)
    path, baseline = (located(str(table[key]), file.parent) if key in table else None for key in KEYS[:2])
    return Project(where, path, Path(baseline) if baseline else None, table.get("tolerance"), options, budget)
