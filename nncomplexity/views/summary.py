"""The default report: one screen that leads with the contribution's rows."""

from nncomplexity.document import Block, Bullets, Cell, Paragraph, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.support.errors import listing
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells
from nncomplexity.views.border import border_text

Row = tuple[str, Cell, str]


def summary_blocks(report: Report) -> list[Block]:
    if len(report.models) == 1:
        (model,) = report.models
        remarks = [cells.division_text(model), cells.call_text(model), *assumptions(model), *_remarks(model)]
        return [_figures(report), Bullets("", [*filter(None, remarks), cells.convention_text(report)])]
    remarks = [
        f"{model.name}: {' '.join(filter(None, [cells.division_text(model), *assumptions(model, False)]))}"
        for model in report.models
        if model.geometry.covered or assumptions(model, False)
    ]
    if report.macs_per_pixel and report.models[0].geometry.chroma_reason:
        remarks.append(f"The chroma format of {':'.join(report.chroma)} is inferred (see --chroma).")
    return [_figures(report), models_table(report), Bullets("", [*remarks, cells.convention_text(report)])]


def warning_blocks(report: Report) -> list[Block]:
    if report.complete:
        return []
    bounds = "" if report.exact else "Figures marked ≥ are lower bounds. "
    return [Paragraph(f"INCOMPLETE. {bounds}{' '.join(report.gaps)}", warning=True)]


def title_of(report: Report) -> str:
    if report.statements.title:
        return report.statements.title
    first = report.models[0]
    part = f", scope {first.scope}" if first.scope else ""
    name = (
        f"{first.name} ({first.framework}{part})"
        if len(report.models) == 1
        else f"{len(report.models)} models"
    )
    source = first.geometry.picture if len(report.models) == 1 else None
    sizes = dict.fromkeys(str(Size(*size)) for size in (source, report.picture) if size)
    return f"{name} at {' to '.join(sizes)}" if sizes else name


def assumptions(model: ModelReport, with_chroma: bool = True) -> list[str]:
    geometry = model.geometry
    sentences = list(geometry.assumptions)
    if with_chroma and geometry.covered and geometry.chroma_reason:
        sentences.append(
            f"The chroma format is {':'.join(geometry.chroma)} {geometry.chroma_reason} (see --chroma)."
        )
    return sentences + model.notes


def _remarks(model: ModelReport) -> list[str]:
    remarks = [border_text(model.border, model.geometry)] if model.border and model.geometry.block else []
    if model.other_operations:
        others = ", ".join(f"{name} {cells.short(n)}" for name, n in model.other_operations.items())
        remarks.append(f"Other operations, no MACs: {others}.")
    if model.not_parameters:
        stored = ", ".join(f"{name} {n:,}" for name, n in model.not_parameters.items())
        remarks.append(f"Stored, but no parameters: {stored}.")
    if model.idle_modules:
        remarks.append(f"Modules that never ran: {listing(model.idle_modules)}.")
    return remarks


def _figures(report: Report) -> Table:
    exact, models, is_single = report.exact, report.models, len(report.models) == 1

    def case(figure: str) -> str:
        worst = report.worst.get(figure)
        return f"case {worst.case}: {' + '.join(worst.models)}" if worst and report.cases else ""

    def calls(total: int, layers: int) -> str:
        return f"{total:,} calls" if total != layers else ""

    unused = sum(model.unused_parameters for model in models)
    about_parameters = [f"{unused:,} never used"] if unused else []
    if report.distinct_parameters not in (None, report.parameters):
        about_parameters.append(f"{report.distinct_parameters:,} distinct")
    frame = report.worst.get("kmac_per_pixel_frame")
    per_sample, per_pixel = cells.kmac_pair(report, exact)
    rows: list[Row] = [
        ("kMAC per 1000 samples", per_sample, case("kmac_per_pixel")),
        ("kMAC/pixel", per_pixel, f"{cells.decimal(frame.value, 3)} on whole frames" if frame else ""),
        ("Parameters", cells.count(report.parameters), ", ".join(about_parameters)),
        ("Precision", cells.precision(report), ""),
        (
            "Conv layers",
            cells.count(report.conv_layers, exact),
            calls(sum(m.conv_calls for m in models), report.conv_layers),
        ),
        (
            "FC layers",
            cells.count(report.fc_layers, exact),
            calls(sum(m.fc_calls for m in models), report.fc_layers),
        ),
        (
            "Temporary memory",
            cells.megabytes(report.memory_bytes.total, exact),
            _live(models[0]) if is_single else case("memory"),
        ),
    ]
    if not is_single:
        rows.append(("Largest model's memory", cells.megabytes(report.memory_bytes.largest_model, exact), ""))
    rows.append(("Parameter memory", cells.megabytes(cells.parameter_bytes(report)), ""))
    if is_single:
        kinds = ", ".join(f"{kind} {cells.short(macs)}" for kind, macs in models[0].macs_by_kind.items())
        rows.append(("MACs per call", cells.count(models[0].macs, exact), kinds))
    total = report.worst.get("macs_per_picture")
    if total and not (is_single and total.value == models[0].macs):
        rows.append(("MACs per picture", cells.count(int(total.value), exact), case("macs_per_picture")))
    for device in ("cpu", "gpu"):
        if not is_single and (time := report.worst.get(f"{device}_picture_ms")):
            label = f"{device.upper()} time per picture"
            rows.append((label, cells.decimal(time.value, 1, unit="ms"), case(f"{device}_picture_ms")))
    if size := report.coded_size:
        rows.append(("Coded size", cells.megabytes(size.bytes), cells.coded_text(size)))
    return Table("", (), rows)


def _live(model: ModelReport) -> str:
    memory = model.memory
    shapes = [shape_text(tensor.shape) for tensor in memory.live[:2]]
    more = f" + {memory.live_count - 2} more" if memory.live_count > 2 else ""
    return f"live at the peak: {' + '.join(shapes)}{more}" if shapes else ""


def models_table(report: Report) -> Table:
    """A row for each model, then the subtotals and the worst case."""
    header = [
        "Model",
        "kMAC/1000 samples",
        "kMAC/pixel",
        "Parameters",
        "Precision",
        "Conv",
        "FC",
        "Mem.T (MB)",
    ]
    if any(model.coded_size for model in report.models):
        header.append("Coded (bytes)")
    rows = [
        _row(f"{model.name} (encoder only)" if model.encoder_only else model.name, model, model.memory.bytes)
        for model in report.models
    ]
    for part, subtotal in report.subtotals.items():
        kmac = cells.kmac_pair(subtotal, report.exact)
        rows.append([f"{part.capitalize()} subtotal", *kmac, cells.count(subtotal.parameters)])
    rows.append(_row("Worst case" if report.cases else "Total", report, report.memory_bytes.total))
    for row in rows:
        row += [""] * (len(header) - len(row))
    note = "kMAC and memory are those of the costliest case. Parameters and layers add over all models."
    notes = [note] if report.cases else []
    return Table("Complexity of each model", header, rows, notes, frozenset({len(rows) - 1}))


def _row(name: str, figures: ModelReport | Report, memory: int) -> list[Cell]:
    exact = figures.exact
    row: list[Cell] = [
        name,
        *cells.kmac_pair(figures, exact),
        cells.count(figures.parameters),
        figures.precision,
        cells.count(figures.conv_layers, exact),
        cells.count(figures.fc_layers, exact),
        cells.megabytes(memory, exact, ""),
    ]
    return [*row, cells.count(figures.coded_size.bytes)] if figures.coded_size else row
