"""Judging a report against limits, and against a baseline."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from nncomplexity.graph import ElementType
from nncomplexity.proposal.changes import layer_changes, paired_models, unlike
from nncomplexity.proposal.limits import Limit
from nncomplexity.report.base import WithGaps
from nncomplexity.report.complexity import SCHEMA, ModelReport, Report, widest_precision
from nncomplexity.report.figures import FIGURES, figure, worst_case
from nncomplexity.support.errors import Exit, InputError, listing

MOST_NAMED = 3


class Culprit(Struct):
    """A layer, or for memory a tensor, with its part of the figure or of the growth."""

    model: str
    name: str
    amount: int
    unit: str


class Verdict(Struct, kw_only=True):
    metric: str
    model: str | None
    against: Literal["budget", "baseline"]
    status: Literal["pass", "over", "unknown"]
    value: int | float | str | None
    limit: int | float | str
    excess: int | float | None = None
    lower_bound: bool = False
    case: str | None = None
    culprits: list[Culprit] = []


class Check(WithGaps, kw_only=True):
    schema: int = SCHEMA
    passed: bool
    verdicts: list[Verdict]
    report: Report

    @property
    def exit_code(self) -> Exit:
        if any(verdict.status == "over" for verdict in self.verdicts):
            return Exit.OVER_BUDGET
        return Exit.DONE if self.passed else Exit.INCOMPLETE


def check(report: Report, limits: Iterable[Limit], baseline: Report | None, tolerance: Fraction) -> Check:
    verdicts = [_judge(report, limit, None) for limit in limits]
    if baseline is not None:
        verdicts += [_judge(report, limit, baseline) for limit in _growth_limits(report, baseline, tolerance)]
    gaps = list(report.gaps)
    if not gaps and (unknown := [verdict.metric for verdict in verdicts if verdict.status == "unknown"]):
        gaps.append(
            f"There is no figure for {listing(unknown)}. Per-pixel and per-picture figures need --input, "
            "and --pack or --block for a model that reads and writes no picture. Precision needs a conv or "
            "FC layer."
        )
    passed = not gaps and all(verdict.status == "pass" for verdict in verdicts)
    return Check(passed=passed, verdicts=verdicts, gaps=gaps, report=report)


def _growth_limits(report: Report, baseline: Report, tolerance: Fraction) -> list[Limit]:
    remedy = "Give the same options, or write a new one with --update-baseline."
    if differences := unlike(baseline, report):
        raise InputError(f"The baseline was made with another {listing(differences)}. {remedy}")
    if not baseline.exact or (baseline.macs_per_pixel is None and report.macs_per_pixel is not None):
        raise InputError(f"The baseline is incomplete, so growth cannot be measured against it. {remedy}")
    for old, new in paired_models(baseline, report):
        if old and new and old.precision_declared != new.precision_declared:
            raise InputError(f"Only one of the baseline and this count declares a precision. {remedy}")
    guarded = [key for key, metric in FIGURES.items() if metric.is_guarded]
    if baseline.macs_per_pixel is None:
        guarded.insert(0, "macs")
    values = {key: figure(baseline, key) for key in guarded}
    limits = [Limit(key, value * (1 + tolerance)) for key, value in values.items() if value is not None]
    if precision := widest_precision(baseline.models):
        limits.append(Limit("precision", precision))
    return limits


def _judge(report: Report, limit: Limit, baseline: Report | None) -> Verdict:
    models = [model for model in report.models if limit.model in (None, model.name)]
    is_exact = all(model.exact for model in models)
    verdict = Verdict(
        metric=limit.metric,
        model=limit.model,
        against="baseline" if baseline else "budget",
        status="unknown",
        value=None,
        limit=str(limit.value),
    )
    if isinstance(allowed := limit.value, ElementType):
        verdict.value = models[0].precision if limit.model else report.precision
        used = widest_precision(models)
        if used is None and any(model.parameters for model in models):
            return verdict
        is_over = used is not None and (used.bits > allowed.bits or (used.is_float and not allowed.is_float))
    else:
        value = figure(report, limit.metric, limit.model)
        verdict.limit = _plain(allowed)
        if value is None:
            return verdict
        verdict.value, verdict.lower_bound, is_over = _plain(value), not is_exact, value > allowed
        if is_over:
            verdict.excess = _plain(value - allowed)
            _blame(verdict, report, models, baseline)
    verdict.status = "over" if is_over else "pass" if is_exact else "unknown"
    return verdict


def _plain(value: int | Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def _blame(verdict: Verdict, report: Report, models: list[ModelReport], baseline: Report | None) -> None:
    metric, field = verdict.metric, FIGURES[verdict.metric].of_layer
    worst = worst_case(metric, {} if verdict.model else report.cases, models)
    runs = Counter(worst.models if worst else ())
    verdict.case = worst.case if worst and worst.case in report.cases else None
    models = [model for model in models if runs[model.name]]
    costs = {model.name: FIGURES[metric].of_model(model) * runs[model.name] for model in models}
    found = _culprits(metric, report, models, baseline)
    # A model on small blocks has few MACs in a call, so layers rank by their part of the figure.
    weight = {m.name: float(costs[m.name] / (getattr(m, field) or 1)) if field else 1 for m in models}
    found.sort(key=lambda culprit: -culprit.amount * weight[culprit.model])
    verdict.culprits = [culprit for culprit in found[:MOST_NAMED] if culprit.amount > 0]


def _culprits(
    metric: str, report: Report, models: list[ModelReport], baseline: Report | None
) -> list[Culprit]:
    """Each layer or tensor of `models` that has a part in the figure or, with a baseline, in its growth."""
    if metric in ("memory", "largest_model_memory"):
        return [Culprit(m.name, each.name, each.bytes, "bytes") for m in models for each in m.memory.live]
    if not (field := FIGURES[metric].of_layer):
        return []
    unit = "MACs per call" if field == "macs" else "parameters"
    if baseline is None:
        return [Culprit(m.name, each.name, getattr(each, field), unit) for m in models for each in m.layers]
    names = {model.name for model in models}
    changes = [change for change in layer_changes(baseline, report) if change.model in names]
    return [Culprit(each.model, each.name, each.growth(field), f"more {unit}") for each in changes]
