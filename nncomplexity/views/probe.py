"""Measured time and memory, beside the computed figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nncomplexity.document import Block, Cell, Missing, Number, Table
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.measured import Device, Environment, Figures, LayerTime, Measured
from nncomplexity.support.sizes import Size
from nncomplexity.views.cells import megabytes
from nncomplexity.views.speeds import speed_blocks

DEVICES: tuple[Device, ...] = ("cpu", "gpu")
LAYERS_LISTED = 25
NOT_MEASURED = Missing("not measured")
NONE = Missing("–")


class _Run(NamedTuple):
    model: str
    device: Device
    measured: Measured
    figures: Figures | None
    exact: bool


def probe_blocks(report: Report) -> list[Block]:
    runs = [
        _Run(model.name, device, model.measured, getattr(model.measured, device), model.exact)
        for model in report.models
        if model.measured
        for device in DEVICES
    ]
    several = len(report.models) > 1
    blocks: list[Block] = [_times(runs, several)]
    if done := [(run, run.figures) for run in runs if run.figures]:
        blocks.append(_memory(done, several))
        blocks += [_layers(run, figures, several) for run, figures in done if figures.layers]
    for model in report.models:
        for device, times in times_by_device(model).items():
            blocks += speed_blocks(model, device, times)
    return [*blocks, _environment(runs)] if runs else []


def times_by_device(model: ModelReport) -> dict[str, list[LayerTime]]:
    found = {device.upper(): getattr(model.measured, device, None) for device in DEVICES}
    return {device: figures.layers for device, figures in found.items() if figures and figures.layers}


def milliseconds(value: float | None) -> Cell:
    """At least three significant digits, down to a microsecond."""
    if value is None:
        return NONE
    return Number(value, sum(value < limit for limit in (100, 10, 1)))


def _megabytes(size: int | None, exact: bool = True) -> Cell:
    return NOT_MEASURED if size is None else megabytes(size, exact, unit="")


def _lead(run: _Run, several: bool) -> list[Cell]:
    return [run.model, run.device.upper()] if several else [run.device.upper()]


def _times(runs: Sequence[_Run], several: bool) -> Table:
    copies = any(run.figures and run.figures.copy_ms is not None for run in runs)
    columns = ["ms/call", "Spread", "Calls", "ms/picture", "GMAC/s", *["Host copies, ms"] * copies]
    rows: list[list[Cell]] = []
    for run in runs:
        cells: list[Cell] = [NOT_MEASURED, *[""] * (len(columns) - 1)]
        if figures := run.figures:
            low, high = figures.quartiles_ms
            rate = figures.gmac_per_second
            cells = [
                milliseconds(figures.call_ms),
                Number(100 * (high - low) / figures.call_ms, 1, "%") if figures.calls > 1 else NONE,
                Number(figures.calls),
                milliseconds(figures.picture_ms),
                NONE if rate is None else Number(rate, 1 if rate >= 1 else 3),
                *[milliseconds(figures.copy_ms)] * copies,
            ]
        rows.append([*_lead(run, several), *cells])
    notes = _merged([(run.model, note) for run in runs for note in _time_notes(run)], runs)
    if any(run.figures for run in runs):
        notes.insert(0, "Times are medians, after a warm-up. Spread is the interquartile range ÷ the median.")
    return Table("Measured time", [*["Model"] * several, "Device", *columns], rows, notes, grouped=several)


def _time_notes(run: _Run) -> Iterator[str]:
    device, figures = run.device.upper(), run.figures
    if figures is None:
        reasons = run.measured.not_measured
        both = len(reasons) == len(DEVICES) and len(set(reasons.values())) == 1
        yield f"{'Not' if both else f'{device} not'} measured: {reasons.get(run.device, '')}"
        return
    yield from run.measured.notes
    if not figures.steady:
        yield f"The {device}'s median had not settled when the time budget ran out (see --time-budget)."
    yield from figures.notes


def _merged(texts: Iterable[tuple[str, str]], runs: Sequence[_Run]) -> list[str]:
    """Each text once. One that does not hold for all the models names its own."""
    models: dict[str, list[str]] = {}
    for model, text in dict.fromkeys(texts):
        models.setdefault(text, []).append(model)
    everyone = len({run.model for run in runs})
    return [text if len(own) == everyone else f"{', '.join(own)}: {text}" for text, own in models.items()]


def _memory(done: Sequence[tuple[_Run, Figures]], several: bool) -> Table:
    rows, notes = [], []
    for run, figures in done:
        sizes = [_megabytes(run.measured.computed_bytes, run.exact)]
        sizes += map(_megabytes, (figures.peak_bytes, figures.process_bytes))
        rows.append([*_lead(run, several), *sizes])
        for label, method in (("Allocator", figures.peak_method), ("Process", figures.process_method)):
            notes.append((run.model, f"{label}, {run.device.upper()}: {method}"))
    header = [*["Model"] * several, "Device", "Computed, MB", "Allocator, MB", "Process, MB"]
    merged = _merged(notes, [run for run, _ in done])
    return Table("Measured temporary memory", header, rows, merged, grouped=several)


def _layers(run: _Run, figures: Figures, several: bool) -> Table:
    total = sum(layer.ms for layer in figures.layers)
    ranked = sorted(figures.layers, key=lambda layer: -layer.ms)
    entries = [(layer.name, layer.operator, layer.ms) for layer in ranked[:LAYERS_LISTED]]
    if rest := ranked[LAYERS_LISTED:]:
        entries.append((f"{len(rest):,} more (all are in the JSON)", "", sum(layer.ms for layer in rest)))
    rows: list[list[Cell]] = [
        [name, operator, milliseconds(ms), Number(100 * ms / total, 1, "%") if total else NONE]
        for name, operator, ms in [*entries, ("Total", "", total)]
    ]
    return Table(
        f"Time by layer, {f'{run.model}, ' * several}{run.device.upper()}",
        ["Layer", "Operator", "ms", "Share"],
        rows,
        ["Layers are timed in calls of their own, which the timing slows, so their total is not ms/call."],
        strong_rows=frozenset({len(entries)}),
    )


def cpu_text(environment: Environment) -> str:
    counts = ((environment.cpu_cores, "physical"), (environment.cpu_logical_cores, "logical"))
    cores = ", ".join(f"{count} {kind}" for count, kind in counts if count)
    return f"{environment.cpu_type} (cores: {cores})" if cores else environment.cpu_type


def gpu_text(environment: Environment) -> str:
    if environment.gpu_type is None:
        return "none"
    size = environment.gpu_memory_bytes
    memory = f", {size / 1e9:.1f} GB" if size else ""
    return f"{environment.gpu_type}{memory} ({environment.gpu_count} in the machine)"


def framework_text(environment: Environment) -> str:
    return f"{environment.framework} {environment.framework_version or ''}".strip()


def _environment(runs: Sequence[_Run]) -> Table:
    facts: dict[str, Callable[[Environment], str]] = {
        "CPU": cpu_text,
        "Threads": lambda each: str(each.threads),
        "GPU": gpu_text,
        "Framework": framework_text,
        "System": lambda each: each.system,
        "Patch and batch": lambda e: f"{Size(*e.patch) if e.patch else 'no picture'}, batch {e.batch}",
    }
    rows = [
        [label, "\n".join(_merged(((run.model, text(run.measured.environment)) for run in runs), runs))]
        for label, text in facts.items()
    ]
    return Table("Measuring environment", [], rows)
