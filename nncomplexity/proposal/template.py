"""The text of a new proposal file, with budgets a little above today's figures."""

import json
import os
import re
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from nncomplexity.frontends.keywords import split_arg_file
from nncomplexity.frontends.sources import is_installed, is_python
from nncomplexity.graph import ElementType
from nncomplexity.options import Settings
from nncomplexity.proposal.file import SCHEMA, SHARED, Proposal
from nncomplexity.report.complexity import ModelReport, Report, widest_precision
from nncomplexity.report.figures import figure
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

HEADROOM = Fraction(105, 100)


def proposal_text(proposal: Proposal, report: Report, folder: Path) -> str:
    """Paths are written relative to `folder`, where the file will lie."""
    stated = {
        name: value
        for name in Settings.__struct_fields__
        if (value := getattr(proposal.options, name)) != getattr(Settings(), name)
    }
    lines = [
        "# nncomplexity report proposal.toml -o contribution.docx    writes the tables",
        "# nncomplexity check proposal.toml                          fails if the budget is broken",
        f"schema = {SCHEMA}",
        *(f"{name} = {_toml(value)}" for name, value in stated.items() if name in SHARED),
        "",
        "# Free text for the contribution table:",
        '# title = "EE1: in-loop filter"',
        '# border_handling = "Blocks are extended with reconstructed samples."',
        '# other_information = "Applied before deblocking."',
    ]
    for member, model in zip(proposal.members, report.models, strict=True):
        own = {name: value for name, value in stated.items() if name not in SHARED}
        if "weights" in own:
            own["weights"] = _relative(own["weights"], folder)
        if "arg_file" in own:
            file, key = split_arg_file(own["arg_file"])
            own["arg_file"] = f"{_relative(file, folder)}:{key}".rstrip(":")
        if "call_arguments" in own:
            own["call_arguments"] = {k: "None" if v is None else v for k, v in own["call_arguments"].items()}
        lines += [
            "",
            f"[models.{_key(model.name)}]",
            f"path = {_toml(_relative(str(member.source), folder))}",
        ]
        lines += [f"{name} = {_toml(value)}" for name, value in own.items()]
        lines += _hints(model, own)
    names = [model.name for model in report.models]
    if len(names) > 1:
        lines += [
            "",
            "# Without cases, all models add. A case's items add, and an inner list holds alternatives:",
            "# [cases]",
            f"# together = {_toml(names)}",
            f"# either = {_toml([names])}",
        ]
    return "\n".join([*lines, "", "[budget]  # About 5% above today's figures.", *_budget(report), ""])


def _hints(model: ModelReport, own: dict[str, Any]) -> list[str]:
    hints = {
        "planes": '"luma"  # or "chroma", for the subtotals',
        "block": '"128x128"  # if one call covers a block',
        "extension": "8  # luma samples read on each side of the block",
        "precision": '"16 (I)"  # if it is deployed in another precision',
    }
    lines = [f"# {name} = {hint}" for name, hint in hints.items() if name not in own]
    if model.geometry.covered:
        return lines
    return ["# Per-pixel figures need pack or block for this model.", "# pack = 2", *lines]


def _budget(report: Report) -> list[str]:
    lines = []
    for metric, divisor, unit in (("kmac_per_pixel", 1, ""), ("parameters", 1, ""), ("memory", 10**6, " MB")):
        value = figure(report, metric)
        if value is None or not report.exact:
            lines.append(f"# {metric} = ...  # Not known yet: see `nncomplexity report`.")
            continue
        wanted = value * HEADROOM / divisor
        limit = Context(3, ROUND_CEILING).divide(Decimal(wanted.numerator), wanted.denominator)
        text = f"{limit.to_integral_value(ROUND_CEILING) if metric == 'parameters' else limit:f}"
        lines.append(f'{metric} = "{text}{unit}"' if unit else f"{metric} = {text}")
    if precision := widest_precision(report.models):
        lines.append(f'precision = "{precision}"')
    return lines


def _relative(source: str, folder: Path) -> str:
    if is_installed(source):
        return source
    where, colon, name = source.rpartition(":") if is_python(source) else (source, "", "")
    try:
        return Path(os.path.relpath(where, folder)).as_posix() + colon + name
    except ValueError:  # Another drive.
        return Path(where).resolve().as_posix() + colon + name


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, Size | ElementType):
        return _toml(str(value).replace("×", "x"))
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(str(key))} = {_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str | int | float):
        raise InputError(f"TOML cannot hold the argument {value!r}. Pass it in a function of your own.")
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and booleans are TOML's too.
