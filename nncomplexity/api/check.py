"""The gate from end to end: find the limits and the baseline, count what they need, and judge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from nncomplexity.api.evaluation import Extras, evaluate, extras_for, open_sources, refuse_options
from nncomplexity.document import printable
from nncomplexity.options import Convention, Options
from nncomplexity.proposal.claims import Claim, explanations, read_claims
from nncomplexity.proposal.file import Proposal, names_for
from nncomplexity.proposal.gate import Check, Verdict, check, judge_budget, judge_claim, judge_growth
from nncomplexity.proposal.limits import Limit, parse_tolerance, read_limits, typed_limits
from nncomplexity.proposal.project import Project, find_project
from nncomplexity.report.complexity import Report, load_report
from nncomplexity.report.figures import FIGURES
from nncomplexity.report.measured import ProbeOptions
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import refuse_overwriting, write_atomically
from nncomplexity.writers import json_bytes


@dataclass(frozen=True)
class GateRequest:
    sources: Sequence[str]
    given: Mapping[str, Any]
    maxima: Sequence[str]
    claims: Sequence[str]
    baseline: Path | None
    tolerance: str | None
    update_baseline: bool
    probe: ProbeOptions | None
    outputs: Sequence[Path]


class GateOutcome(NamedTuple):
    check: Check
    source: str
    updated: Path | None
    replaced: Report | None
    """The baseline that an update has replaced."""


def run_check(request: GateRequest) -> GateOutcome:
    project = find_project([Path.cwd(), *(Path(source).parent for source in request.sources[:1])])
    sources = request.sources or ([project.path] if project.path else [])
    if not sources:
        raise InputError("Give a model or a proposal, or set path in [tool.nncomplexity] of pyproject.toml.")
    is_bare = not sources[0].lower().endswith((".toml", ".json"))
    opened = open_sources(sources, {**project.options, **request.given} if is_bare else request.given)
    names = _model_names(opened, sources)
    claims = read_claims(request.claims, names)
    if claims:  # The claim is somebody else's, so only what is typed beside it applies.
        project = Project()
    limits = _limits(request, project, opened, names) if not claims else typed_limits(request.maxima, names)
    baseline_path = request.baseline or project.baseline
    if not baseline_path and (request.update_baseline or request.tolerance):
        raise InputError("--update-baseline and --tolerance need a file: add --baseline baseline.json.")
    if not limits and not baseline_path and not claims:
        raise InputError(
            "There is nothing to check. Add a [budget] table to the proposal, a limit such as "
            "--max kmac_per_pixel=17, a --claim, or --baseline baseline.json."
        )
    baseline = _baseline(baseline_path, request)
    written = list(request.outputs)
    if baseline_path and request.update_baseline:
        written.append(baseline_path)
    if isinstance(opened, Proposal):
        extras = Extras(request.probe, figures_only=not request.update_baseline, protect=written)
        report = evaluate(opened, extras_for([*limits, *(claim.stated for claim in claims)], extras))
    else:
        refuse_overwriting(written, [Path(sources[0])])
        refuse_options(sources[0], request.given, Extras(request.probe))
        report = opened
    verdicts = [*(judge_budget(report, limit) for limit in limits), *_judge_claims(claims, report, opened)]
    tolerance = _tolerance(request, project)
    if baseline and not request.update_baseline:
        verdicts += judge_growth(report, baseline, tolerance)
    result = check(report, verdicts)
    if not (baseline_path and request.update_baseline and result.passed):
        return GateOutcome(result, sources[0], None, None)
    write_atomically(baseline_path, json_bytes(report))
    return GateOutcome(result, sources[0], baseline_path, baseline)


def _model_names(opened: Proposal | Report, sources: Sequence[str]) -> list[str]:
    if not isinstance(opened, Proposal):
        return [model.name for model in opened.models]
    if not opened.path:
        opened.members[0].name = printable(names_for(sources)[0])
    return [str(member.name) for member in opened.members]


def _judge_claims(claims: Sequence[Claim], report: Report, opened: Proposal | Report) -> Iterator[Verdict]:
    @cache
    def recounts() -> list[Report]:
        if not isinstance(opened, Proposal):
            return [report]
        return [evaluate(_under(opened, convention), Extras()) for convention in get_args(Convention)]

    for claim in claims:
        verdict = judge_claim(report, claim)
        if verdict.has_failed and claim.stated.metric in FIGURES:
            verdict.holds_if = explanations(claim, report, recounts)
        yield verdict


def _under(proposal: Proposal, convention: Convention) -> Proposal:
    def changed(options: Options) -> Options:
        return msgspec.structs.replace(options, convention=convention)

    members = [replace(member, options=changed(member.options)) for member in proposal.members]
    return Proposal(members, changed(proposal.options), proposal.cases, path=proposal.path)


def _limits(
    request: GateRequest, project: Project, opened: Proposal | Report, names: list[str]
) -> list[Limit]:
    """For each figure, the command line wins over the proposal, and that over pyproject.toml."""
    typed, own = typed_limits(request.maxima, names), opened.limits if isinstance(opened, Proposal) else []
    chosen: list[Limit] = []
    for limits in (typed, own, read_limits(project.budget, names, project.where)):
        taken = {(limit.model, limit.metric) for limit in chosen}
        chosen += [limit for limit in limits if (limit.model, limit.metric) not in taken]
    return chosen


def _baseline(path: Path | None, request: GateRequest) -> Report | None:
    if path is None or (request.update_baseline and not path.exists()):
        return None
    if not path.exists():
        raise InputError(
            f"The baseline {path} does not exist. Write it with --update-baseline, and commit it."
        )
    refuse_overwriting(request.outputs, [path])
    return load_report(path)  # Even an update must not replace a file that is not a report.


def _tolerance(request: GateRequest, project: Project) -> Fraction:
    if request.tolerance:
        return parse_tolerance(request.tolerance, "--tolerance")
    return parse_tolerance(project.tolerance or 0, f"{project.where}tolerance")
