"""The result of `check` and of `diff`."""

from nncomplexity.document import Block, Bullets, Cell, Document, Missing, Number, Paragraph, Table
from nncomplexity.proposal.changes import Difference, Total
from nncomplexity.proposal.gate import Check, Verdict
from nncomplexity.report.figures import BYTES, FIGURES
from nncomplexity.views import cells

MOST_CHANGES = 20
STATUS = {"pass": "pass", "over": "OVER", "unknown": "UNKNOWN"}


def _figure(metric: str, value: int | float | str | None, exact: bool = True) -> Cell:
    if value is None or isinstance(value, str):
        return value or Missing("n/a")
    if FIGURES[metric].unit is BYTES and abs(value) < 1000:
        return cells.decimal(value, 0, exact, "bytes")
    return cells.figure(metric, value, exact)


def label(verdict: Verdict) -> str:
    name = f"{verdict.model}.{verdict.metric}" if verdict.model else verdict.metric
    return name if verdict.against == "budget" else f"{name} (baseline)"


def failure_text(verdict: Verdict, has_several_models: bool) -> str:
    metric = verdict.metric
    value, limit = _figure(metric, verdict.value, not verdict.lower_bound), _figure(metric, verdict.limit)
    text = f"{label(verdict)} is {value}, over the limit of {limit}"
    if verdict.excess is not None:
        text += f" by {_figure(metric, verdict.excess)}"
        if isinstance(verdict.limit, int | float) and verdict.limit:
            text += f" ({cells.decimal(100 * verdict.excess / verdict.limit, 0, unit='%')})"
    text += f", in case {verdict.case}." if verdict.case else "."
    named = [
        f"{each.model + ': ' if has_several_models else ''}{each.name} ({each.amount:,} {each.unit})"
        for each in verdict.culprits
    ]
    grew = verdict.against == "baseline" and "memory" not in metric
    return f"{text} {'Grew most' if grew else 'Largest'}: {'; '.join(named)}." if named else text


def failures(check: Check) -> list[str]:
    return [
        failure_text(each, len(check.report.models) > 1) for each in check.verdicts if each.status == "over"
    ]


def check_document(check: Check) -> Document:
    rows = [
        (
            label(verdict),
            _figure(verdict.metric, verdict.value, not verdict.lower_bound),
            _figure(verdict.metric, verdict.limit),
            STATUS[verdict.status],
        )
        for verdict in check.verdicts
    ]
    over = failures(check)
    strong = frozenset(index for index, verdict in enumerate(check.verdicts) if verdict.status != "pass")
    is_declared = any(model.precision_declared for model in check.report.models)
    notes = ["The precision is declared, not read from the model."] if is_declared else []
    blocks: list[Block] = [Table("", ("Figure", "Value", "Limit", "Result"), rows, notes, strong)]
    if over:
        blocks.append(Bullets("", over))
    title = "Over budget" if over else "Within budget" if check.passed else "Not checked in full"
    return Document(title, blocks + _gap_blocks(check.gaps))


def _gap_blocks(gaps: list[str]) -> list[Block]:
    return [Paragraph(f"INCOMPLETE. {' '.join(gaps)}", warning=True)] if gaps else []


def _change(metric: str, total: Total, exact: bool) -> list[Cell]:
    before, after = total.before, total.after
    if isinstance(before, str) or isinstance(after, str):
        return ["" if before == after else "changed", ""]
    if before is None or after is None or not exact:
        return [Missing("n/a"), ""]
    step = _figure(metric, after - before)
    if before == after or not isinstance(step, Number):
        return ["", ""]
    percent = Number(100 * (after - before) / before, 1, "%", signed=True) if before else ""
    return [Number(step.value, step.decimals, step.unit, signed=True), percent]


def difference_document(difference: Difference, every_layer: bool) -> Document:
    (old_exact, new_exact), (old_name, new_name) = difference.exact, difference.names
    rows = [
        [
            FIGURES[metric].title if metric in FIGURES else "Precision",
            _figure(metric, total.before, old_exact),
            _figure(metric, total.after, new_exact),
            *_change(metric, total, old_exact and new_exact),
        ]
        for metric, total in difference.totals.items()
    ]
    blocks = _gap_blocks(difference.gaps)
    if difference.unlike:
        blocks.append(Paragraph(f"Counted with another {', '.join(difference.unlike)}.", warning=True))
    blocks.append(Table("", ("Figure", "A", "B", "Change", "Relative"), rows))
    if difference.layers:
        blocks.append(_changes_table(difference, every_layer))
    else:
        blocks.append(Paragraph("Every layer that was counted has the same MACs and parameters in both."))
    return Document(f"A: {old_name}, B: {new_name}", blocks)


def _changes_table(difference: Difference, every_layer: bool) -> Table:
    changes = difference.layers if every_layer else difference.layers[:MOST_CHANGES]
    has_models = len({change.model for change in difference.layers}) > 1
    rows: list[list[Cell]] = [
        [
            f"{change.model}: {change.name}" if has_models else change.name,
            "changed" if change.before and change.after else "added" if change.after else "removed",
            *(cells.count(layer.macs) if layer else "" for layer in (change.before, change.after)),
            *(Number(change.growth(field), signed=True) for field in ("macs", "parameters")),
        ]
        for change in changes
    ]
    more = len(difference.layers) - len(changes)
    header = ("Layer", "State", "MACs in A", "MACs in B", "MACs", "Parameters")
    notes = [f"{more:,} smaller changes are listed by --layers."] if more else []
    return Table("Layers that changed", header, rows, notes, sortable=True)
