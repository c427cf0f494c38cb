"""Judging a report against limits, and against a baseline."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from nncomplexity.graph import ElementType
from nncomplexity.proposal.changes import layer_changes, paired_models, unlike
from nncomplexity.proposal.limits import Limit
from nncomplexity.report.complexity import SCHEMA, ModelReport, Report, widest_precision
from nncomplexity.report.figures import STORED, costliest, figure, of_model
from nncomplexity.support.errors import Exit, InputError, listing

MOST_NAMED = 3
LAYER_FIELDS = {
    **dict.fromkeys(("kmac_per_pixel", "kmac_per_1000_samples", "macs"), "macs"),
    **dict.fromkeys(("parameters", "parameter_memory", "coded_size"), "parameters"),
}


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


class Check(Struct, kw_only=True):
    schema: int = SCHEMA
    passed: bool
    complete: bool
    verdicts: list[Verdict]
    gaps: list[str]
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
    return Check(passed=passed, complete=not gaps, verdicts=verdicts, gaps=gaps, report=report)


def _growth_limits(report: Report, baseline: Report, tolerance: Fraction) -> list[Limit]:
    remedy = "Give the same options, or write a new one with --update-baseline."
    if differences := unlike(baseline, report):
        raise InputError(f"The baseline was made with another {listing(differences)}. {remedy}")
    if not baseline.exact or (baseline.macs_per_pixel is None and report.macs_per_pixel is not None):
        raise InputError(f"The baseline is incomplete, so growth cannot be measured against it. {remedy}")
    for old, new in paired_models(baseline, report):
        if old and new and old.precision_declared != new.precision_declared:
            raise InputError(f"Only one of the baseline and this count declares a precision. {remedy}")
    metrics = ("macs" if baseline.macs_per_pixel is None else "kmac_per_pixel", "parameters", "memory")
    limits = [Limit(metric, Fraction(figure(baseline, metric) or 0) * (1 + tolerance)) for metric in metrics]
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
        value = of_model(models[0], limit.metric) if limit.model else figure(report, limit.metric)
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
    metric = verdict.metric
    costs = {model.name: of_model(model, metric) or 0 for model in models}
    if metric == "largest_model_memory":
        models = [max(models, key=lambda model: costs[model.name])]
    elif (
        not verdict.model
        and report.cases
        and metric not in STORED
        and (worst := costliest(report.cases, costs))
    ):
        verdict.case, runs = worst.case, Counter(worst.models)
        costs = {name: cost * runs[name] for name, cost in costs.items()}
        models = [model for model in models if runs[model.name]]
    found = _culprits(metric, report, models, baseline)
    # A model on small blocks has few MACs in a call, so layers rank by their part of the figure.
    field = LAYER_FIELDS.get(metric)
    weight = {m.name: float(costs[m.name] / (getattr(m, field) or 1)) if field else 1 for m in models}
    found.sort(key=lambda culprit: -culprit.amount * weight[culprit.model])
    verdict.culprits = [culprit for culprit in found[:MOST_NAMED] if culprit.amount > 0]


def _culprits(
    metric: str, report: Report, models: list[ModelReport], baseline: Report | None
) -> list[Culprit]:
    """Each layer or tensor of `models` that has a part in the figure or, with a baseline, in its growth."""
    if metric in ("memory", "largest_model_memory"):
        return [Culprit(m.name, each.name, each.bytes, "bytes") for m in models for each in m.memory.live]
    if metric not in LAYER_FIELDS:
        return []
    field = LAYER_FIELDS[metric]
    unit = "MACs per call" if field == "macs" else "parameters"
    if baseline is None:
        return [Culprit(m.name, each.name, getattr(each, field), unit) for m in models for each in m.layers]
    names = {model.name for model in models}
    changes = [change for change in layer_changes(baseline, report) if change.model in names]
    return [Culprit(each.model, each.name, each.growth(field), f"more {unit}") for each in changes]
