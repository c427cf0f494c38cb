"""Our count beside fvcore's."""

from nncomplexity.document import Block, Cell, Number, Paragraph, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.crosscheck import CrossCheck, OperatorCheck


def cross_check_blocks(check: CrossCheck, model_name: str = "") -> list[Block]:
    if check.failure:
        return [Paragraph(check.gaps[0], warning=True)]
    rows = [_row(each.operator, each.ours, each.fvcore, _why(each)) for each in check.operators]
    rows.append(_row("Total", check.ours, check.fvcore, ""))
    shapes = ", ".join(f"{name} = {shape_text(shape)}" for name, shape in check.input_shapes.items())
    note = f"MACs of one call of the whole model, with dense weights, on {shapes or 'no input'}."
    if check.is_reduced:
        note += " That is smaller than the size above, because fvcore runs the model for real."
    title = f"Cross-check with fvcore{f': {model_name}' if model_name else ''}"
    header = ("Operator", f"Ours ({check.convention})", "fvcore", "Difference", "Why")
    return [Table(title, header, rows, [note], strong_rows=frozenset({len(rows) - 1}))]


def _row(name: str, ours: int, theirs: int, why: str) -> list[Cell]:
    return [name, Number(ours), Number(theirs), Number(theirs - ours, signed=theirs != ours), why]


def _why(check: OperatorCheck) -> str:
    parts = [(reason.text, reason.macs) for reason in check.reasons]
    if check.unexplained:
        parts.append(("not explained", check.unexplained))
    return "; ".join(text if len(parts) == 1 else f"{text} ({macs:+,})" for text, macs in parts)
