"""The test conditions' table of the inference stage, and what stands with it in a contribution."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from nncomplexity.document import Block, Bullets, Cell, Missing, Paragraph, Table
from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, ModelReport, Report
from nncomplexity.report.measured import Environment
from nncomplexity.support.errors import listing
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells, probe, summary
from nncomplexity.views.assumptions import as_420
from nncomplexity.views.border import border_text
from nncomplexity.views.diagram import families
from nncomplexity.views.paths import path_sentences
from nncomplexity.views.wording import blocks_for_readers, for_readers, said_once, with_ranges

TITLE = "Network Information in Inference Stage"
NOT_STATED = Missing("not stated")
NO_DIAGRAM = Missing("the saved report has no diagram", required=True)
NODE_NAME = re.compile(" '.*'")
MOST_LINES = 4
Rows = list[tuple[str, Cell]]


def for_pasting(report: Report, blocks: list[Block]) -> list[Block]:
    """Why a report is incomplete is left to the other views, because the reasons name nodes and options."""
    bounds = "" if report.exact else " Figures marked ≥ are lower bounds."
    warning = Paragraph(f"INCOMPLETE. Not every figure is known.{bounds}", warning=True)
    return [warning] * (not report.complete) + blocks_for_readers(blocks)


def inference_blocks(report: Report) -> list[Block]:
    blocks: list[Block] = [inference_table(report)]
    if len(report.models) > 1:
        blocks.append(summary.models_table(report))
    assumed = said_once({model.name: map(for_readers, _assumptions(model)) for model in report.models})
    return [*blocks, Bullets("Assumptions", assumed)]


def _assumptions(model: ModelReport) -> list[str]:
    """A model's notes, and the places of its branches, mean nothing to a reader without its code."""
    rules = [f"The authors' own formulas count {listing(model.rules)}."] * bool(model.rules)
    return [*map(str, model.geometry.assumed), *rules, *path_sentences(model, with_places=False)]


def inference_table(report: Report, ranges: bool = True) -> Table:
    """With `ranges`, similar models share one description of their border handling."""
    groups = (("Mandatory", _mandatory(report)), ("Optional", _optional(report, ranges)))
    rows = [(group, label, value) for group, each in groups for label, value in each]
    return Table(TITLE, (), rows, [_footnote(report)], grouped=True)


def _each(report: Report, cell_of: Callable[[ModelReport], Cell]) -> Cell:
    """One value if the models agree, else a line for each value with the models that have it."""
    names: dict[Cell, list[str]] = {}
    for model in report.models:
        names.setdefault(cell_of(model), []).append(model.name)
    usual = max(names, key=lambda value: len(names[value]))
    if len(names) == 1:
        return usual
    if len(names[usual]) > MOST_LINES:
        del names[usual]
        names[usual] = ["The other models"]
    return "\n".join(f"{', '.join(group)}: {value}" for value, group in names.items())


def _parameters(report: Report) -> Cell:
    first, *others = report.models
    if len(report.models) > MOST_LINES:
        return 'See the table "Complexity of each model"'
    lines = (f"{model.name}: {cells.count(model.parameters)}" for model in report.models)
    return "\n".join(lines) if others else cells.count(first.parameters)


def _platform(report: Report, key: str, text_of: Callable[[Environment], str | None]) -> Cell:
    """What the author states, else what the probe ran on. The machine that only counted says nothing."""
    stated = getattr(report.statements, key)
    if stated not in (None, ""):
        return str(stated)
    found = [text_of(model.measured.environment) for model in report.models if model.measured]
    texts = [text for text in dict.fromkeys(found) if text]
    return "\n".join(texts) or Missing(f"set {key} in the proposal", required=True)


def _mandatory(report: Report) -> Rows:
    exact, has_blocks = report.exact, any(model.geometry.block for model in report.models)
    used_gpu = any(model.measured.gpu is not None for model in report.models if model.measured)

    def framework_text(machine: Environment) -> str | None:
        return probe.framework_text(machine) if machine.framework_version else None

    rows: Rows = [
        ("GPU Type", _platform(report, "gpu_type", probe.gpu_text if used_gpu else lambda _: "None used")),
        ("CPU Type", _platform(report, "cpu_type", probe.cpu_text)),
        ("Framework", _platform(report, "framework", framework_text)),
        ("Number of GPUs", _platform(report, "gpu_count", lambda _: "1" if used_gpu else "0")),
        ("Network Visualization", "See below" if any(m.outline for m in report.models) else NO_DIAGRAM),
        ("Param. Number (Each)", _parameters(report)),
        ("Param. Number (All)", cells.count(report.parameters)),
    ]
    if report.distinct_parameters is not None and report.distinct_parameters != report.parameters:
        rows.append(("Param. Number (Distinct)", cells.count(report.distinct_parameters)))
    basis = ", block basis" if has_blocks else ""
    per_sample, per_pixel = cells.kmac_pair(report, exact, required=True)
    upsampled = as_420(report)
    samples = [("", per_sample)] if upsampled is None else [(" (4:4:4)", per_sample), (" (4:2:0)", upsampled)]
    rows += [
        ("Param. Precision (bits)", cells.precision(report)),
        ("Memory Parameter (MB)", cells.megabytes(cells.parameter_bytes(report), unit="")),
        *((f"kMAC per 1000 samples{chroma}{basis}", value) for chroma, value in samples),
        (f"Multiply Accumulate (kMAC/pixel){basis}", per_pixel),
    ]
    if frame := report.worst.get("kmac_per_pixel_frame"):
        macs_per_sample = frame.value * 1000 / float(SAMPLES_PER_PIXEL[report.chroma])
        rows.append(
            (f"kMAC per 1000 samples{samples[0][0]}, frame basis", cells.decimal(macs_per_sample, 1, exact))
        )
        rows.append(("Multiply Accumulate (kMAC/pixel), frame basis", cells.decimal(frame.value, 3, exact)))
    return rows


def _optional(report: Report, ranges: bool) -> Rows:
    exact, statements = report.exact, report.statements
    rows: Rows = [
        ("Total Conv. Layers", cells.count(report.conv_layers, exact)),
        ("Total FC Layers", cells.count(report.fc_layers, exact)),
        ("Mem.T (MB), total", cells.megabytes(report.memory_bytes.total, exact, "")),
        ("Mem.T (MB), maximum per model", cells.megabytes(report.memory_bytes.largest_model, exact, "")),
        ("Batch size", _each(report, lambda model: cells.count(model.geometry.batch))),
        ("Patch size (W×H×T)", statements.patch_size or _each(report, _patch)),
        ("Border handling", statements.border_handling or _borders(report, ranges)),
    ]
    for device in ("cpu", "gpu"):
        if time := report.worst.get(f"{device}_picture_ms"):
            rows.append((f"{device.upper()} time per picture (ms)", cells.decimal(time.value, 1)))
    if report.coded_size:
        rows.append(("Coded size of the parameters", cells.coded_text(report.coded_size)))
    return [*rows, ("Other information", statements.other_information or NOT_STATED)]


def _patch(model: ModelReport) -> Cell:
    geometry = model.geometry
    if geometry.patch is None:
        return Missing("not known")
    text = f"{Size(*geometry.patch)}×{geometry.frames}"
    if geometry.block and geometry.block != geometry.patch:
        text += f" for a {Size(*geometry.block)} block"
    return text


def _borders(report: Report, ranges: bool) -> Cell:
    texts = {
        model.name: border_text(replace(border, cause=NODE_NAME.sub("", border.cause)), model.geometry)
        for model in report.models
        if (border := model.border)
    }
    if ranges:
        family_of = {name: n for n, family in enumerate(families(report.models)) for name in family.members}
        # A range over what the author chose would claim more than holds for any one model.
        setup = {m.name: (m.planes, m.geometry.block, m.geometry.extension) for m in report.models}
        merged = with_ranges(texts, lambda name: (setup[name], family_of.get(name, name)))
        texts = merged if len(set(merged.values())) <= MOST_LINES else with_ranges(texts, setup.get)
    return _each(report, lambda model: texts.get(model.name, NOT_STATED))


def _footnote(report: Report) -> str:
    parts = [cells.convention_text(report)]
    if len(report.models) == 1:
        parts.append(cells.division_text(report.models[0]))
    elif report.macs_per_pixel:
        blocks = dict.fromkeys(str(Size(*m.geometry.covered)) for m in report.models if m.geometry.covered)
        samples = float(SAMPLES_PER_PIXEL[report.chroma])
        parts.append(
            f"Each model's MACs are divided by the luma pixels that one call covers ({listing(blocks)}), "
            f"and for samples by {samples:g} ({':'.join(report.chroma)})."
        )
    if any(model.geometry.area != "1" for model in report.models):
        by_input = all(model.geometry.case_area == "1" for model in report.models)
        picture = "input picture" if by_input else "largest picture that its models produce"
        parts.append(f"A total is divided by the {picture}.")
    cases: dict[str, list[str]] = {}
    for figure, label in (("kmac_per_pixel", "kMAC"), ("memory", "memory")):
        if report.cases and (worst := report.worst.get(figure)):
            cases.setdefault(f"{worst.case} ({' + '.join(worst.models)})", []).append(label)
    parts += [f"The worst case for {' and '.join(labels)} is {case}." for case, labels in cases.items()]
    parts += [f"Only {m.scope} of {m.name} is counted." for m in report.models if m.scope]
    parts.append(
        "Mem.T is the computed peak of live activations in one call of that patch; 1 MB is 1,000,000 bytes."
    )
    return " ".join(filter(None, parts))
