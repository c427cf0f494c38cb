"""The result of `check`."""

from nncomplexity.document import Block, Bullets, Cell, Document, Missing, Paragraph, Table
from nncomplexity.proposal.culprits import Culprit
from nncomplexity.proposal.gate import Check, Verdict
from nncomplexity.report.complexity import Report
from nncomplexity.report.figures import BYTES, FIGURES, figure
from nncomplexity.views import cells
from nncomplexity.views.assumptions import gate_assumptions
from nncomplexity.views.wording import said_once

STATUS = {"pass": "pass", "over": "OVER", "wrong": "WRONG", "unknown": "UNKNOWN"}


def figure_cell(metric: str, value: int | float | str | None, exact: bool = True) -> Cell:
    if value is None or isinstance(value, str):
        return value or Missing("n/a")
    if FIGURES[metric].unit is BYTES and abs(value) < 1000:
        return cells.decimal(value, 0, exact, "bytes")
    return cells.figure(metric, value, exact)


def figure_title(key: str) -> str:
    return FIGURES[key].title if key in FIGURES else key.capitalize()


def _amount(key: str, value: int | float | str | None, exact: bool = True) -> str:
    """A value with its unit, for a sentence."""
    if key not in FIGURES or FIGURES[key].unit.shown_as:
        return str(figure_cell(key, value, exact))
    title = FIGURES[key].title
    return f"{figure_cell(key, value, exact)} {title.lower() if title[1].islower() else title}"


def label(verdict: Verdict) -> str:
    name = f"{verdict.model}.{verdict.metric}" if verdict.model else verdict.metric
    return name if verdict.against == "budget" else f"{name} ({verdict.against})"


def failure_text(verdict: Verdict, has_several_models: bool) -> str:
    metric = verdict.metric
    value, limit = (
        figure_cell(metric, verdict.value, not verdict.lower_bound),
        figure_cell(metric, verdict.limit),
    )
    if verdict.against == "claim":
        ways = f" The claim would hold {', or '.join(verdict.holds_if)}." if verdict.holds_if else ""
        return f"{label(verdict)} is {value}, which does not round to {limit}.{ways}"
    text = f"{label(verdict)} is {value}, over the limit of {limit}"
    if verdict.excess is not None:
        text += f" by {_amount(metric, verdict.excess)}"
        if isinstance(verdict.limit, int | float) and verdict.limit:
            text += f" ({cells.decimal(100 * verdict.excess / verdict.limit, 0, unit='%')})"
    text += f", in case {verdict.case}." if verdict.case else "."
    grew = verdict.against == "baseline" and bool(metric in FIGURES and FIGURES[metric].of_layer)
    parts = [_culprit_text(each, has_several_models, grew) for each in verdict.culprits]
    return (
        f"{text} {'Most of the growth' if grew else 'The largest parts'}: {'; '.join(parts)}."
        if parts
        else text
    )


def _culprit_text(culprit: Culprit, with_model: bool, grew: bool) -> str:
    name = f"the {culprit.count} blocks {culprit.name}" if culprit.count > 1 else culprit.name
    verb = "grew by" if grew else "take" if culprit.count > 1 else "takes"
    return f"{name}{f' of {culprit.model}' * with_model} {verb} {_amount(culprit.figure, culprit.amount)}"


def baseline_text(report: Report, replaced: Report | None) -> str:
    """The figures that a new baseline guards, and what they were before."""

    def shown(source: Report, key: str) -> Cell:
        value = figure(source, key)
        return figure_cell(key, None if value is None else float(value))

    parts = []
    for key, metric in FIGURES.items():
        if metric.is_guarded and figure(report, key) is not None:
            now, before = shown(report, key), shown(replaced or report, key)
            parts.append(f"{key} {now}" + f" (was {before})" * (before != now))
    return f"{', '.join(parts)}, precision {report.precision}."


def failures(check: Check) -> list[str]:
    return [failure_text(each, len(check.report.models) > 1) for each in check.verdicts if each.has_failed]


def title_of(check: Check) -> str:
    if failed := {verdict.against for verdict in check.verdicts if verdict.has_failed}:
        return "A claim does not hold" if failed == {"claim"} else "Over budget"
    if not check.passed:
        return "Not checked in full"
    return (
        "The claims hold" if {verdict.against for verdict in check.verdicts} == {"claim"} else "Within budget"
    )


def _value_cell(verdict: Verdict) -> Cell:
    if verdict.readings:
        return " to ".join(str(figure_cell(verdict.metric, each)) for each in verdict.readings)
    return figure_cell(verdict.metric, verdict.value, not verdict.lower_bound)


def check_document(check: Check) -> Document:
    # A line for each figure of each model would hide the few that matter.
    shown = [v for v in check.verdicts if not (v.against == "baseline" and v.model and v.status == "pass")]
    rows = [
        (
            label(verdict),
            _value_cell(verdict),
            figure_cell(verdict.metric, verdict.limit),
            STATUS[verdict.status],
        )
        for verdict in shown
    ]
    over = failures(check)
    strong = frozenset(index for index, verdict in enumerate(shown) if verdict.status != "pass")
    is_declared = any(model.precision_declared for model in check.report.models)
    notes = ["The precision is declared, not read from the model."] if is_declared else []
    notes += said_once({model.name: model.notes for model in check.report.models})
    if len(shown) < len(check.verdicts):
        notes.append("Each model was checked against the baseline too, and is listed only where it fails.")
    stated = " or ".join(dict.fromkeys("claim" if each.against == "claim" else "limit" for each in shown))
    blocks: list[Block] = [
        Table("", ("Figure", "Value", stated.capitalize() or "Limit", "Result"), rows, notes, strong)
    ]
    if over:
        blocks.append(Bullets("", over))
    if assumed := gate_assumptions(check.report):
        blocks.append(Bullets("Assumptions", assumed))
    return Document(title_of(check), blocks + gap_blocks(check.gaps))


def gap_blocks(gaps: list[str]) -> list[Block]:
    return [Paragraph(f"INCOMPLETE. {' '.join(gaps)}", warning=True)] if gaps else []
