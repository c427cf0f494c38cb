"""The test conditions' table of the training stage, and the learning curves."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nncomplexity.document import Block, Cell, Figure, Missing, Number, Table
from nncomplexity.report.training import Curve, Line, StageTotals, Training
from nncomplexity.views.plots import Plot, Series, drawn, plot_grid

MANDATORY = {
    "gpu_type": "GPU Type",
    "cpu_type": "CPU Type",
    "framework": "Framework",
    "gpu_count": "Number of GPUs",
    "epochs": "Epoch",
    "batch_size": "Batch size",
    "training_time": "Training time",
    "curve": "Learning curve",
    "loss": "Loss function",
    "sequences": "Training sequences",
    "extra_data": "Data outside the common training set",
    "validation_split": "Split of training and validation",
    "rate_points": "Training configuration per rate-distortion point",
}
OPTIONAL = {
    "iterations_per_epoch": "Number of Iterations",
    "patch_size": "Patch size",
    "learning_rate": "Learning rate",
    "batch_selection": "Mini-batch Selection Procedure",
    "optimizer": "Optimizer",
    "preprocessing": "Preprocessing",
    "other": "Other information",
}
CURVE_ROWS = 12
LOGARITHMIC_FROM = 30
"""A curve whose values span this factor would be flat on a linear axis."""


def training_blocks(training: Training | None, points: bool = True) -> list[Block]:
    """Without a description, the table is there all the same, with each required row marked.

    Without `points`, those of the learning curve are listed only where it cannot be drawn.
    """
    training = training or Training()
    rows = [
        (group, label, _value(training, field, required=group == "Mandatory"))
        for group, labels in (("Mandatory", MANDATORY), ("Optional", OPTIONAL))
        for field, label in labels.items()
    ]
    blocks: list[Block] = [
        Table("Network Information in Training Stage", (), rows, training.notes, grouped=True)
    ]
    if len(training.stages) > 1:
        blocks.append(_stage_table(training.stages))
    if training.curves:
        table, figure = _curve_table(training.curves), _curve_figure(training.curves)
        blocks += [table, figure] if points else [replace(figure, stand_ins=[table])]
    return blocks


def _value(training: Training, field: str, required: bool) -> Cell:
    text = training.fields.get(field)
    if field == "curve" and any(y is not None for c in training.curves for line in c.lines for y in line.y):
        text = "See below"
    if text is None:
        return Missing(f"set {field} in [training]" if required else "not stated", required)
    if required and field in training.partial:
        return Missing(f"set {field} in [training]; so far {'; '.join(text.splitlines())}", required)
    return text


def _stage_table(stages: Sequence[StageTotals]) -> Table:
    rows: list[Sequence[Cell]] = [
        (
            stage.name,
            Number(stage.epochs, lower_bound=stage.lower_bound) if stage.epochs else Missing("none finished"),
            Number(stage.iterations, lower_bound=stage.lower_bound),
            Number(stage.seconds / 60, 2, lower_bound=stage.lower_bound),
        )
        for stage in stages
    ]
    return Table("Training stages", ("Stage", "Epochs", "Iterations", "Time (min)"), rows)


def _curve_table(curves: Sequence[Curve]) -> Table:
    """A few points of each curve, so that formats without pictures hold it too."""
    names = list(dict.fromkeys(line.name for curve in curves for line in curve.lines))
    named, mixed = len(curves) > 1, len({curve.x_label for curve in curves}) > 1
    rows: list[Sequence[Cell]] = []
    for curve in curves:
        lines = {line.name: line for line in curve.lines}
        for x in _positions(curve, max(3, CURVE_ROWS // len(curves))):
            label = [f"{curve.name} ({curve.x_label.lower()})" if mixed else curve.name] * named
            values = [_loss_at(lines[name], x) if name in lines else "" for name in names]
            rows.append((*label, Number(int(x)) if x == int(x) else Number(x, 2), *values))
    header = (*["Curve"] * named, "Position" if mixed else curves[0].x_label, *names)
    return Table("Points of the learning curve", header, rows, grouped=named)


def _positions(curve: Curve, most: int) -> list[float]:
    """Both ends, and points between them at which several lines, or else the sparsest, have a value."""
    counts = Counter(x for line in curve.lines for x in line.x)
    xs = sorted(counts)
    shared = [x for x in xs[1:-1] if counts[x] > 1]
    if len(shared) >= min(most - 2, 3):
        xs = [xs[0], *shared, xs[-1]]
    elif len(curve.lines) > 1:
        xs = sorted({xs[0], *min((line.x for line in curve.lines), key=len), xs[-1]})
    return sorted({xs[round(index * (len(xs) - 1) / (most - 1))] for index in range(most)})


def _loss_at(line: Line, x: float) -> Cell:
    index = bisect_left(line.x, x)
    if index == len(line.x) or line.x[index] != x:
        return ""
    y = line.y[index]
    if y is None:
        return Missing("not finite")
    return Number(y, min(12, max(0, 3 - math.floor(math.log10(abs(y))))) if y else 0)


def _curve_figure(curves: Sequence[Curve]) -> Figure:
    if len(curves) > 1:
        return plot_grid("Learning curves", [(curve.name, _plot(curve)) for curve in curves])
    (curve,) = curves
    title = f"Learning curve: {curve.name}" if curve.name else "Learning curve"
    return drawn(title, lambda canvas: _plot(curve).paint(canvas.add_subplot()))


def _plot(curve: Curve) -> Plot:
    series = [
        Series(line.name, line.x, [math.nan if y is None else y for y in line.y]) for line in curve.lines
    ]
    values = [y for line in curve.lines for y in line.y if y is not None]
    wide = bool(values) and 0 < LOGARITHMIC_FROM * min(values) < max(values)
    return Plot(curve.x_label, "Loss", series, log_y=wide)
