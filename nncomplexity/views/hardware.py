"""What hardware pays: traffic, line buffers and rates, and the MACs in other people's units."""

from nncomplexity.document import Block, Cell, Missing, Number, Table
from nncomplexity.report.complexity import Report
from nncomplexity.report.figures import figure
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells

Row = tuple[str, Cell, str]
NOT_KNOWN = Missing("not known")


def _rate(value: float | None, per: float, exact: bool, unit: str = "") -> Cell:
    return NOT_KNOWN if value is None else cells.decimal(value / per, 2, exact, unit)


def intensity(macs: int, traffic: int | None) -> Cell:
    """MACs per byte."""
    return cells.decimal(macs / traffic, 1) if macs and traffic else ""


def hardware_rows(report: Report, cases: dict[str, str]) -> list[Row]:
    """For the summary. `cases` has the costliest case of each figure, if there are cases."""
    models, exact = report.models, report.exact
    if any(model.traffic_bytes is None for model in models):  # Older reports lack these figures.
        return []
    rows: list[Row] = []
    ratio = intensity(models[0].macs, models[0].traffic_bytes) if len(models) == 1 and exact else ""
    remark = f"{ratio} MACs per byte" if ratio else cases["traffic"]
    if worst := report.worst.get("traffic"):
        rows.append(("Traffic per picture", cells.figure("traffic", worst.value, exact), remark))
    elif len(models) == 1:
        rows.append(("Traffic per call", cells.megabytes(models[0].traffic_bytes or 0, exact), remark))
    if (size := figure(report, "line_buffer")) is not None:
        bounds = [f"at most: {model.line_buffer_remark}" for model in models if model.line_buffer_remark]
        remark = "; ".join(filter(None, [cases["line_buffer"], *bounds[:1]]))
        rows.append(("Line buffers", cells.figure("line_buffer", size, exact), remark))
    elif any(model.border for model in models) or report.models[0].scope:
        rows.append(("Line buffers", Missing("n/a"), report.line_buffer_obstacles()[0]))
    if report.fps:
        bandwidth = _rate(report.traffic_bytes_per_second, 1e9, exact, "GB/s")
        macs = _rate(report.macs_per_second, 1e12, exact, "TMAC/s")
        rows.append((f"At {report.fps:.5g} frames a second", macs, f"and {bandwidth} of traffic"))
    return rows


def other_units_text(report: Report) -> str:
    """The figures that other counters and challenges ask for."""
    models, worst = report.models, report.worst.get("macs_per_picture")
    text = "One MAC is 2 FLOPs"
    if len(models) == 1 or worst:
        macs, unit = (int(worst.value), "picture") if worst and len(models) > 1 else (models[0].macs, "call")
        text += f", so one {unit} takes {'' if report.exact else '≥ '}{cells.short(2 * macs)} FLOPs"
    activations = [
        f"{model.name} " * (len(models) > 1) + str(cells.count(model.activations, model.exact))
        for model in models
        if model.activations is not None
    ]
    if not activations:
        return f"{text}."
    return (
        f"{text}; fvcore prints MACs as FLOPs. Activations per call, as in NTIRE: {'; '.join(activations)}."
    )


def class_blocks(report: Report) -> list[Block]:
    if not report.per_class:
        return []
    header = ["Class", "Picture", "Frames/s", "kMAC/pixel", "TMAC/s", "GB/s", "Line buffers, MB"]
    rows: list[list[Cell]] = [
        [
            each.name,
            str(Size(*each.picture)),
            Number(each.fps),
            NOT_KNOWN if each.kmac_per_pixel is None else cells.decimal(each.kmac_per_pixel, 3, each.exact),
            _rate(each.macs_per_second, 1e12, each.exact),
            _rate(each.traffic_bytes_per_second, 1e9, each.exact),
            Missing("n/a")
            if each.line_buffer_bytes is None
            else _rate(each.line_buffer_bytes, 1e6, each.exact),
        ]
        for each in report.per_class
    ]
    note = (
        "Each class stands at its sequence with the most pixels a second. "
        "Blocks and padding that pass the picture's edge are charged in full."
    )
    return [Table("Cost in each class of the test conditions", header, rows, [note])]
