"""The default report: one screen that leads with the contribution's rows."""

from collections import Counter

from nncomplexity.document import Block, Bullets, Cell, Missing, Paragraph, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.figures import FIGURES, figure
from nncomplexity.support.errors import listing
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells
from nncomplexity.views.assumptions import as_420_text, assumption_text, chroma_text
from nncomplexity.views.border import border_text
from nncomplexity.views.hardware import hardware_rows, other_units_text
from nncomplexity.views.paths import path_sentences
from nncomplexity.views.wording import said_once

Row = tuple[str, Cell, str]


def summary_blocks(report: Report, with_remarks: bool = True) -> list[Block]:
    blocks: list[Block] = (
        [_figures(report), models_table(report)] if report.models[1:] else [_figures(report)]
    )
    return blocks + [remarks(report)] * with_remarks


def remarks(report: Report) -> Bullets:
    if len(report.models) == 1:
        (model,) = report.models
        items = [cells.division_text(model), cells.call_text(model), *assumptions(model), *_remarks(model)]
    else:
        items = said_once({model.name: [cells.division_text(model)] for model in report.models})
        items += said_once({model.name: assumptions(model, False) for model in report.models})
        if report.macs_per_pixel and report.models[0].geometry.chroma_reason:
            items.append(f"The chroma format of {':'.join(report.chroma)} is inferred (see --chroma).")
    return Bullets("", [*filter(None, items), f"{cells.convention_text(report)} {other_units_text(report)}"])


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
    sentences = [assumption_text(each) for each in model.geometry.assumed]
    if with_chroma and (chroma := chroma_text(model.geometry)):
        sentences.append(chroma)
    if model.rules:
        sentences.append(f"The user's own rules counted {listing(model.rules)}.")
    return sentences + path_sentences(model) + model.notes


def _remarks(model: ModelReport) -> list[str]:
    remarks = [border_text(model.border, model.geometry)] if model.border and model.geometry.block else []
    if model.other_operations:
        others = ", ".join(f"{name} {cells.short(n)}" for name, n in model.other_operations.items())
        remarks.append(f"Other operations, which are not MACs: {others}.")
    if model.preparation_macs:
        remarks.append(f"Weight preparation, which is not charged: {model.preparation_macs:,} MACs.")
    if model.not_parameters:
        stored = ", ".join(f"{name} {n:,}" for name, n in model.not_parameters.items())
        remarks.append(f"Stored tensors that are not counted as parameters: {stored}.")
    if model.idle_modules:
        remarks.append(f"Modules that never ran: {listing(model.idle_modules)}.")
    return remarks


def _figures(report: Report) -> Table:
    models, remarks = report.models, _figure_remarks(report)
    hidden = {"kmac_per_pixel_frame", "cpu_call_ms", "gpu_call_ms", "traffic", "line_buffer"}
    hidden |= {"largest_model_memory", "cpu_picture_ms", "gpu_picture_ms"} if len(models) == 1 else {"macs"}
    if len(models) == 1 and models[0].macs_per_picture == models[0].macs:
        hidden.add("macs_per_picture")
    rows: list[Row] = []
    for key, metric in FIGURES.items():
        value = None if metric.is_per_picture and key not in report.worst else figure(report, key)
        if key not in hidden and (value is not None or metric.of_report):
            exact = report.exact or metric.of_layer == "parameters"
            cell = Missing("n/a") if value is None else cells.figure(key, value, exact)
            rows.append((metric.title, cell, remarks.get(key, _case(report, key))))
        if key == "parameters":
            rows.append(("Precision", cells.precision(report), ""))
        if key == "traffic":
            rows += hardware_rows(report, {each: _case(report, each) for each in (key, "line_buffer")})
    return Table("", (), rows)


def _case(report: Report, key: str) -> str:
    worst = report.worst.get(key)
    return f"case {worst.case}: {' + '.join(worst.models)}" if worst and report.cases else ""


def _figure_remarks(report: Report) -> dict[str, str]:
    models, frame = report.models, report.worst.get("kmac_per_pixel_frame")
    unused = sum(model.unused_parameters for model in models)
    uses = sum((Counter(model.parameters_by_use) for model in models), Counter[str]())
    about_parameters = [f"{count:,} {use}" for use, count in uses.most_common() if len(uses) > 1]
    about_parameters += [f"{unused:,} never used"] if unused else []
    if report.distinct_parameters not in (None, report.parameters):
        about_parameters.append(f"{report.distinct_parameters:,} distinct")
    conv, fc = sum(model.conv_calls for model in models), sum(model.fc_calls for model in models)
    return {
        "kmac_per_1000_samples": "; ".join(
            filter(None, [as_420_text(report), _case(report, "kmac_per_pixel")])
        ),
        "kmac_per_pixel": f"{cells.decimal(frame.value, 3)} on whole frames" if frame else "",
        "macs": ", ".join(f"{kind} {cells.short(macs)}" for kind, macs in models[0].macs_by_kind.items()),
        "parameters": ", ".join(about_parameters),
        "conv_layers": f"{conv:,} calls" if conv != report.conv_layers else "",
        "fc_layers": f"{fc:,} calls" if fc != report.fc_layers else "",
        "memory": _live(models[0]) if len(models) == 1 else _case(report, "memory"),
        "coded_size": cells.coded_text(report.coded_size) if report.coded_size else "",
    }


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
    notes = [note] * bool(report.cases) + _left_out(report)
    return Table("Complexity of each model", header, rows, notes, frozenset({len(rows) - 1}))


def _left_out(report: Report) -> list[str]:
    notes = []
    parts = [part for part in ("luma", "chroma") if part in report.subtotals]
    if parts and (names := [model.name for model in report.models if model.planes == "all"]):
        subject = (
            f"The {parts[0]} subtotal leaves" if len(parts) == 1 else "The luma and chroma subtotals leave"
        )
        notes.append(f"{subject} out the models that are for all planes: {', '.join(names)}.")
    if "decoder" in report.subtotals:
        notes.append("The decoder subtotal leaves out the models that are marked encoder only.")
    return notes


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
