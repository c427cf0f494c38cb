"""The result of `diff`."""

from nncomplexity.document import Cell, Document, Missing, Number, Paragraph, Table
from nncomplexity.proposal.changes import Difference, Total
from nncomplexity.views import cells
from nncomplexity.views.verdicts import figure_cell, figure_title, gap_blocks

MOST_CHANGES = 20
HEADER = ("Figure", "A", "B", "Change", "Relative")


def _change(metric: str, total: Total, exact: bool) -> list[Cell]:
    before, after = total.before, total.after
    if isinstance(before, str) or isinstance(after, str):
        return ["" if before == after else "changed", ""]
    if before is None or after is None or not exact:
        return [Missing("n/a"), ""]
    step = figure_cell(metric, after - before)
    if before == after or not isinstance(step, Number):
        return ["", ""]
    percent = Number(100 * (after - before) / before, 1, "%", signed=True) if before else ""
    return [Number(step.value, step.decimals, step.unit, signed=True), percent]


def _rows(totals: dict[str, Total], exact: tuple[bool, bool]) -> list[list[Cell]]:
    return [
        [
            figure_title(key),
            figure_cell(key, total.before, exact[0]),
            figure_cell(key, total.after, exact[1]),
            *_change(key, total, all(exact)),
        ]
        for key, total in totals.items()
    ]


def difference_document(difference: Difference, every_layer: bool) -> Document:
    old_name, new_name = difference.names
    blocks = gap_blocks(difference.gaps)
    if difference.unlike:
        blocks.append(Paragraph(f"Counted with another {', '.join(difference.unlike)}.", warning=True))
    blocks.append(Table("", HEADER, _rows(difference.totals, difference.exact), difference.notes))
    models = difference.models.items()
    if rows := [[name, *row] for name, totals in models for row in _rows(totals, difference.exact)]:
        blocks.append(Table("Models that changed", ("Model", *HEADER), rows, grouped=True))
    if difference.layers:
        blocks.append(_changes_table(difference, every_layer))
    else:
        blocks.append(Paragraph("Every layer that was counted has the same MACs and parameters in both."))
    return Document(f"A: {old_name}, B: {new_name}", blocks)


def _changes_table(difference: Difference, every_layer: bool) -> Table:
    changes = difference.layers if every_layer else difference.layers[:MOST_CHANGES]
    rows: list[list[Cell]] = [
        [
            f"{change.model}: {change.name}" if difference.models else change.name,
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
