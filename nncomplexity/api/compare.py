"""`compare` and `diff`: several models, proposals or saved reports, side by side."""

import importlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from nncomplexity.api.evaluation import Extras, evaluate, extras_for, open_sources, report_of
from nncomplexity.api.result import Shown
from nncomplexity.api.sweep import combinations
from nncomplexity.document import Document, printable
from nncomplexity.frontends.custom import rules_from
from nncomplexity.frontends.sources import TORCH_OPTIONS, is_python, is_torch
from nncomplexity.proposal.changes import Difference, difference
from nncomplexity.proposal.file import Proposal, names_for
from nncomplexity.proposal.limits import Limit, read_limits
from nncomplexity.proposal.variants import Lineup
from nncomplexity.report.comparison import Variants
from nncomplexity.report.complexity import Report
from nncomplexity.support.errors import InputError, MissingExtraError, require_extra
from nncomplexity.support.forking import forked_map
from nncomplexity.support.progress import track

FEWEST_FOR_FORKING = 10


class Comparison(Shown, Variants, kw_only=True):
    """One row for each variant, with attributes named like the JSON's keys."""

    def _document(self, format: str, **layout: Any) -> Document:
        from nncomplexity.views.comparison import comparison_document

        return comparison_document(self, format)


class _Job(NamedTuple):
    name: str
    source: object
    """A Proposal if `arguments` are swept."""
    given: Mapping[str, Any]
    arguments: dict[str, Any]


def compare(
    models: object,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    limits: Mapping[str, Any] | None = None,
    **options: Any,
) -> Comparison:
    """Set variants side by side, as `nncomplexity compare` does.

    `models` is a list of what `profile` takes and of reports, or a dictionary that names them. `sweep` gives
    the values of constructor arguments, as in `{"width": [8, 16]}`, and `limits` what `--max` gives, as in
    `{"kmac_per_pixel": 17}`.
    """
    with rules_from(options.pop("rules", ())):
        return run_comparison(
            models, sweep or {}, read_limits(limits or {}, [], "limits: "), options, Extras()
        )


def run_comparison(
    models: object,
    sweep: Mapping[str, Iterable[Any]],
    limits: Sequence[Limit],
    given: Mapping[str, Any],
    extras: Extras,
    may_fork: bool = False,
) -> Comparison:
    """`may_fork` is for a process of our own. A caller's may have threads or a GPU, which a fork breaks."""
    lineup = Lineup(limits)
    extras = replace(extras_for(limits, extras), figures_only=True, with_results=True)
    jobs = list(_jobs(_named(models), sweep, given))

    def attempt(index: int) -> Report | InputError:
        try:
            return _report(jobs[index], extras)
        except InputError as error:
            if not jobs[index].arguments or isinstance(error, MissingExtraError):
                raise
            return InputError(str(error))

    reports: Iterator[Report | InputError] = map(attempt, range(len(jobs)))
    if may_fork and sweep and len(jobs) >= FEWEST_FOR_FORKING and not extras.probe:
        require_extra("torch", "A PyTorch model", "torch")
        importlib.import_module("nncomplexity.frontends.torch.load")  # Once, for all workers.
        reports = forked_map(attempt, len(jobs))
    for job, report in zip(jobs, track(reports, "Comparing", "variant", len(jobs)), strict=True):
        if isinstance(report, InputError):
            lineup.add_failure(job.name, job.arguments, report)
        else:
            lineup.add(job.name, job.arguments, report)
    return Comparison(**msgspec.structs.asdict(lineup.result()))


def run_difference(before: str, after: str, given: Mapping[str, Any], extras: Extras) -> Difference:
    old, new = (
        report_of([each], _options_for(each, [before, after], given), extras) for each in (before, after)
    )
    return difference(old, new, (printable(before), printable(after)))


def _named(models: object) -> dict[str, object]:
    if not isinstance(models, Mapping):
        sources = list(models) if isinstance(models, list | tuple) else [models]
        models = dict(zip(names_for(sources), sources, strict=True))
    if not models:
        raise InputError("There is nothing to compare. Give models, proposals or saved reports.")
    return {
        printable(str(name)): os.fspath(m) if isinstance(m, os.PathLike) else m for name, m in models.items()
    }


def _is_saved(source: object) -> bool:
    return isinstance(source, Report) or (isinstance(source, str) and source.lower().endswith(".json"))


def _options_for(source: object, sources: Sequence[object], given: Mapping[str, Any]) -> Mapping[str, Any]:
    """An option goes to the sources that can take it. If none can, it is left to be refused."""
    if _is_saved(source) and not all(map(_is_saved, sources)):
        return {}
    is_export = isinstance(source, str) and not is_torch(source) and not source.lower().endswith(".toml")
    if is_export and any(isinstance(other, str) and is_torch(other) for other in sources):
        return {name: value for name, value in given.items() if name not in TORCH_OPTIONS}
    return given


def _jobs(
    sources: dict[str, object], sweep: Mapping[str, Iterable[Any]], given: Mapping[str, Any]
) -> Iterator[_Job]:
    if twice := sweep.keys() & (given.get("arguments") or {}).keys():
        raise InputError(f"Both --arg and --sweep give '{min(twice)}'. Leave one of them out.")
    options = {name: _options_for(each, list(sources.values()), given) for name, each in sources.items()}
    swept = {}
    for name, source in sources.items():
        opened = open_sources([source], options[name]) if sweep and not _is_saved(source) else None
        if isinstance(opened, Proposal) and any(is_python(str(each.source)) for each in opened.members):
            swept[name] = opened
    if sweep and not swept:
        raise InputError("--sweep gives arguments to a PyTorch constructor. Name one, as in model.py:Filter.")
    variants = combinations(sweep)
    for name, source in sources.items():
        for arguments in variants if name in swept else [{}]:
            values = " ".join(f"{key}={value}" for key, value in arguments.items())
            label = values if len(sources) == 1 and values else f"{name} {values}".strip()
            yield _Job(label, swept.get(name, source), options[name], arguments)


def _report(job: _Job, extras: Extras) -> Report:
    if isinstance(job.source, Report):
        return job.source
    if not isinstance(job.source, Proposal):
        return report_of(
            [job.source], job.given, Extras(protect=extras.protect) if _is_saved(job.source) else extras
        )
    members = []
    for member in job.source.members:
        if is_python(str(member.source)):
            arguments = {**member.options.arguments, **job.arguments}
            member = replace(member, options=msgspec.structs.replace(member.options, arguments=arguments))
        members.append(member)
    # The proposal's coding results are those of its own models, and not of a variant.
    return evaluate(replace(job.source, members=members, results=None), extras)
