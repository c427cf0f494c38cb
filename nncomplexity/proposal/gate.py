"""Judging a report against limits, and against a baseline."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nncomplexity.graph import ElementType
from nncomplexity.proposal.changes import paired_models, unlike
from nncomplexity.proposal.claims import Claim
from nncomplexity.proposal.culprits import Culprit, culprits, plain_number
from nncomplexity.proposal.limits import Limit
from nncomplexity.proposal.readings import BETWEEN_FORMATS, figure_range, unsettled_gaps
from nncomplexity.report.base import WithGaps
from nncomplexity.report.complexity import SCHEMA, ModelReport, Report, widest_precision
from nncomplexity.report.figures import FIGURES, figure, worst_case
from nncomplexity.support.errors import Exit, InputError, listing


class Verdict(Struct, kw_only=True):
    metric: str
    model: str | None
    against: Literal["budget", "baseline", "claim"]
    status: Literal["pass", "over", "wrong", "unknown"]
    """A limit fails as `over`, and a claim as `wrong`."""
    value: int | float | str | None
    limit: int | float | str
    excess: int | float | None = None
    lower_bound: bool = False
    readings: tuple[int | float, int | float] | None = None
    """The least and the most that the figure can be, if the geometry has several readings."""
    case: str | None = None
    culprits: list[Culprit] = []
    holds_if: list[str] = []
    """For a wrong claim: other ways of counting that would give it."""

    @property
    def has_failed(self) -> bool:
        return self.status in ("over", "wrong")


class Check(WithGaps, kw_only=True):
    schema: int = SCHEMA
    passed: bool
    verdicts: list[Verdict]
    report: Report

    @property
    def exit_code(self) -> Exit:
        if any(verdict.has_failed for verdict in self.verdicts):
            return Exit.OVER_BUDGET
        return Exit.DONE if self.passed else Exit.INCOMPLETE


def check(report: Report, verdicts: list[Verdict]) -> Check:
    undecided = [verdict for verdict in verdicts if verdict.status == "unknown"]
    gaps = list(report.gaps) if undecided else unsettled_gaps(report)
    unknown = [verdict.metric for verdict in undecided if not verdict.readings and not gaps]
    if not gaps and any(verdict.readings for verdict in undecided):
        gaps.append(BETWEEN_FORMATS)
    if "line_buffer" in unknown:
        gaps.append(f"There is no figure for line_buffer: {'; '.join(report.line_buffer_obstacles())}.")
    if unknown := [metric for metric in unknown if metric != "line_buffer"]:
        gaps.append(
            f"There is no figure for {listing(unknown)}. Per-pixel and per-picture figures need --input, "
            "and --pack or --block for a model that reads and writes no picture. Precision needs a conv or "
            "FC layer."
        )
    passed = not gaps and all(verdict.status == "pass" for verdict in verdicts)
    return Check(passed=passed, verdicts=verdicts, gaps=gaps, report=report)


def judge_growth(report: Report, baseline: Report, tolerance: Fraction) -> list[Verdict]:
    """Of the whole, and of each model: a small one could grow a lot and hardly move the total."""
    remedy = "Give the same options, or write a new one with --update-baseline."
    if differences := unlike(baseline, report):
        raise InputError(f"The baseline was made with another {listing(differences)}. {remedy}")
    if not baseline.exact or (baseline.macs_per_pixel is None and report.macs_per_pixel is not None):
        raise InputError(f"The baseline is incomplete, so growth cannot be measured against it. {remedy}")
    for old, new in paired_models(baseline, report):
        if old and new and old.precision_declared != new.precision_declared:
            raise InputError(f"Only one of the baseline and this count declares a precision. {remedy}")
    limits = list(_growth_limits(baseline, None, tolerance))
    for old, new in paired_models(baseline, report) if len(report.models) > 1 else ():
        if old and new:
            # A report of release 0.1 may state a model's kMAC per pixel of another model's picture.
            limits += _growth_limits(baseline, old.name, tolerance, old.geometry.share == new.geometry.share)
    return [judge(report, limit, baseline) for limit in limits]


def _growth_limits(
    baseline: Report, model: str | None, tolerance: Fraction, has_same_divisor: bool = True
) -> Iterator[Limit]:
    for key in (key for key, metric in FIGURES.items() if metric.is_guarded):
        if key == "kmac_per_pixel" and (figure(baseline, key, model) is None or not has_same_divisor):
            key = "macs"
        if (value := figure(baseline, key, model)) is not None:
            yield Limit(key, value * (1 + tolerance), model)
    if precision := widest_precision(each for each in baseline.models if model in (None, each.name)):
        yield Limit("precision", precision, model)


def judge_claim(report: Report, claim: Claim) -> Verdict:
    """A claim is a limit on both sides."""
    key, stated, model = claim.stated
    if isinstance(stated, ElementType):
        verdict = judge(report, claim.stated)
        used = widest_precision(each for each in report.models if model in (None, each.name))
        holds = used is not None and used[:2] == stated[:2]
    else:
        verdict = judge(report, Limit(key, stated + claim.margin, model))
        holds = (value := figure(report, key, model)) is not None and claim.holds_for(value)
    status = (
        "wrong" if verdict.status == "over" or (verdict.status == "pass" and not holds) else verdict.status
    )
    return replace(verdict, against="claim", status=status, limit=claim.text, excess=None, culprits=[])


def judge_budget(report: Report, limit: Limit) -> Verdict:
    """It passes if every reading of the geometry passes, and is over if every one is."""
    verdict, allowed = judge(report, limit), limit.value
    if isinstance(allowed, ElementType) or not (found := figure_range(report, limit.metric, limit.model)):
        return verdict
    is_exact = all(model.exact for model in report.models if limit.model in (None, model.name))
    if found.most is not None and found.most != found.least:
        verdict.readings = (plain_number(found.least), plain_number(found.most))
    if found.least > allowed:
        return replace(
            verdict,
            status="over",
            value=plain_number(found.least),
            excess=plain_number(found.least - allowed),
        )
    if found.most is None and verdict.status == "pass":
        return verdict
    is_within = is_exact and found.most is not None and found.most <= allowed
    value = plain_number(found.least) if verdict.value is None else verdict.value
    return replace(verdict, status="pass" if is_within else "unknown", value=value, excess=None, culprits=[])


def judge(report: Report, limit: Limit, baseline: Report | None = None) -> Verdict:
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
        verdict.limit = plain_number(allowed)
        if value is None:
            return verdict
        verdict.value, verdict.lower_bound, is_over = plain_number(value), not is_exact, value > allowed
        if is_over:
            verdict.excess = plain_number(value - allowed)
            _blame(verdict, report, models, baseline)
    verdict.status = "over" if is_over else "pass" if is_exact else "unknown"
    return verdict


def _blame(verdict: Verdict, report: Report, models: list[ModelReport], baseline: Report | None) -> None:
    if worst := worst_case(verdict.metric, {} if verdict.model else report.cases, models):
        verdict.case = worst.case if worst.case in report.cases else None
        verdict.culprits = culprits(verdict.metric, report, Counter(worst.models), baseline)
