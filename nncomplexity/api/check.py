"""The gate from end to end: find the limits and the baseline, count what they need, and judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nncomplexity.api.evaluation import Extras, evaluate, open_sources, refuse_options
from nncomplexity.proposal.file import Proposal, names_for
from nncomplexity.proposal.gate import Check, check
from nncomplexity.proposal.limits import Limit, parse_tolerance, read_limits
from nncomplexity.proposal.project import Project, find_project
from nncomplexity.report.coded import DEFAULT_STEP
from nncomplexity.report.complexity import Report, load_report
from nncomplexity.report.measured import ProbeOptions
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import refuse_overwriting, write_atomically
from nncomplexity.writers import json_bytes


@dataclass(frozen=True)
class Request:
    sources: Sequence[str]
    given: Mapping[str, Any]
    maxima: Sequence[str]
    baseline: Path | None
    tolerance: str | None
    update_baseline: bool
    probe: ProbeOptions | None
    outputs: Sequence[Path]


class Outcome(NamedTuple):
    check: Check
    source: str
    updated: Path | None


def run_check(request: Request) -> Outcome:
    project = find_project([Path.cwd(), *(Path(source).parent for source in request.sources[:1])])
    sources = request.sources or ([project.path] if project.path else [])
    if not sources:
        raise InputError("Give a model or a proposal, or set path in [tool.nncomplexity] of pyproject.toml.")
    is_bare = not sources[0].lower().endswith((".toml", ".json"))
    opened = open_sources(sources, {**project.options, **request.given} if is_bare else request.given)
    limits = _limits(request, project, opened, sources)
    baseline_path = request.baseline or project.baseline
    if not baseline_path and (request.update_baseline or request.tolerance):
        raise InputError("--update-baseline and --tolerance need a file: add --baseline baseline.json.")
    if not limits and not baseline_path:
        raise InputError(
            "There is nothing to check. Add a [budget] table to the proposal, a limit such as "
            "--max kmac_per_pixel=17, or --baseline baseline.json."
        )
    baseline = _baseline(baseline_path, request)
    written = list(request.outputs)
    if baseline_path and request.update_baseline:
        written.append(baseline_path)
    if isinstance(opened, Proposal):
        report = evaluate(opened, _extras(limits, request, written))
    else:
        refuse_overwriting(written, [Path(sources[0])])
        refuse_options(sources[0], request.given, Extras(request.probe))
        report = opened
    result = check(report, limits, baseline, _tolerance(request, project))
    if not (baseline_path and request.update_baseline and result.passed):
        return Outcome(result, sources[0], None)
    write_atomically(baseline_path, json_bytes(report))
    return Outcome(result, sources[0], baseline_path)


def _limits(
    request: Request, project: Project, opened: Proposal | Report, sources: Sequence[str]
) -> list[Limit]:
    """For each figure, the command line wins over the proposal, and that over pyproject.toml."""
    if isinstance(opened, Proposal):
        if not opened.path:
            opened.members[0].name = names_for(sources)[0]
        names, own = [str(member.name) for member in opened.members], opened.limits
    else:
        names, own = [model.name for model in opened.models], []
    typed: list[Limit] = []
    for text in request.maxima:
        key, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"--max '{text}' has no limit. Write it as --max kmac_per_pixel=17.")
        typed += read_limits({key.strip(): value}, names, "--max ")
    chosen: list[Limit] = []
    for limits in (typed, own, read_limits(project.budget, names, project.where)):
        taken = {(limit.model, limit.metric) for limit in chosen}
        chosen += [limit for limit in limits if (limit.model, limit.metric) not in taken]
    return chosen


def _baseline(path: Path | None, request: Request) -> Report | None:
    if path is None or (request.update_baseline and not path.exists()):
        return None
    if not path.exists():
        raise InputError(
            f"The baseline {path} does not exist. Write it with --update-baseline, and commit it."
        )
    refuse_overwriting(request.outputs, [path])
    baseline = load_report(path)  # Even an update must not replace a file that is no report.
    return None if request.update_baseline else baseline


def _tolerance(request: Request, project: Project) -> Fraction:
    if request.tolerance:
        return parse_tolerance(request.tolerance, "--tolerance")
    return parse_tolerance(project.tolerance or 0, f"{project.where}tolerance")


def _extras(limits: list[Limit], request: Request, written: Sequence[Path]) -> Extras:
    """A limit on a measured figure is what asks for the measurement."""
    devices = {limit.metric.partition("_")[0] for limit in limits if limit.metric.endswith("_ms")}
    probe = request.probe
    if devices and not (probe and probe.device):
        device = "all" if len(devices) > 1 else devices.pop()
        probe = msgspec.structs.replace(probe or ProbeOptions(), device=device)
    step = DEFAULT_STEP if any(limit.metric == "coded_size" for limit in limits) else None
    return Extras(probe, step, figures_only=not request.update_baseline, protect=written)
