"""Learning curves, from a record or from a CSV file."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean

from nncomplexity.report.training import Curve, Line
from nncomplexity.support.csv_files import Sheet, name_key, read_table
from nncomplexity.support.errors import InputError, listing
from nncomplexity.training.record import Steps, Validation, iterations
from nncomplexity.training.stages import RecordedStage

MOST_POINTS = 400
MOST_LINES = 16
MOST_CURVES = 6
POSITION = re.compile(r"(trainer|train|training)?(global)?(epoch|step|iter|iteration)s?(no|number|index)?")
GROUPING = ("stage", "phase", "split", "set", "mode", "tag", "metric", "run", "model", "qp", "lambda")
NO_LOSS = re.compile(r"lr\w*|\w*learningrate\w*|\w*time\w*|\w*seconds|date|index|unnamed\d*|")
ABOUT_LOSS = re.compile(r"loss[\W_]*(scale|weight)|__(min|max|step)$", re.IGNORECASE)
"""Mixed precision's factor, and the bands that Weights & Biases exports beside each series."""
USUAL_NAMES = ("epoch", "step", "iteration", "loss", "train_loss", "val_loss", "value")
Points = list[tuple[float, float | None]]


def recorded_curves(stages: Sequence[RecordedStage]) -> list[Curve]:
    """Stages share a curve while they share a loss function: different losses have different scales."""
    groups = [list(group) for _, group in groupby(stages, lambda stage: stage.fields().get("loss"))]
    curves = []
    for group in groups if len(groups) <= MOST_CURVES else [list(stages)]:
        points: dict[str, Points] = {"Training": [], "Validation": []}
        step = group[0].first_step
        for event in (event for stage in group for event in stage.events):
            step += iterations(event)
            if isinstance(event, Steps | Validation):
                points["Training" if isinstance(event, Steps) else "Validation"].append((step, event.loss))
        name = listing(stage.name for stage in group) if len(group) < len(stages) else ""
        if lines := [_line(label, each) for label, each in points.items() if each]:
            curves.append(Curve(name, "Iteration", lines))
    return curves


def read_curve(path: Path, name: str) -> Curve:
    """One column is the epoch or iteration. The losses are the columns so named, or else all numbers."""
    sheet = read_table(path, USUAL_NAMES)
    keys = [name_key(title) for title in sheet.header]
    positions = [column for column, key in enumerate(keys) if POSITION.fullmatch(key)]
    grouping = [column for column, key in enumerate(keys) if key in GROUPING]
    others = [
        column
        for column, title in enumerate(sheet.header)
        if column not in (*positions, *grouping) and not ABOUT_LOSS.search(title)
    ]
    losses = [column for column in others if "loss" in keys[column]] or [
        column for column in others if not NO_LOSS.fullmatch(keys[column]) and sheet.is_numeric(column)
    ]
    if not positions or not losses:
        raise InputError(
            f"{path} needs a column named epoch, step or iteration and one with the loss, such as "
            f"'epoch,train_loss,val_loss'. It has: {listing(sheet.header, most=10)}."
        )
    labels = [", ".join(_label(sheet, row, column) for column in grouping) for row in sheet.rows]
    refusals = []
    # The finest position that orders the rows: steps, unless they start anew with each epoch.
    for position in sorted(positions, key=lambda column: -len(set(sheet.texts(column)))):
        unit = "Epoch" if "epoch" in keys[position] else "Iteration"
        try:
            return Curve(name, unit, _lines(sheet, position, losses, labels))
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _label(sheet: Sheet, row: Sequence[str], column: int) -> str:
    return f"{sheet.header[column]} {row[column]}" if row[column][:1].isdigit() else row[column]


def _lines(sheet: Sheet, position: int, losses: Sequence[int], labels: Sequence[str]) -> list[Line]:
    xs = sheet.numbers(position)
    lines = []
    for column in losses:
        rows_by_label = defaultdict(list)
        for row, (x, y) in enumerate(zip(xs, sheet.numbers(column), strict=True)):
            if y is not None:
                if x is None or not math.isfinite(x):
                    raise InputError(
                        f"{sheet.where(row, position)} is no position. Fill it in, or remove the row."
                    )
                rows_by_label[labels[row]].append((x, y, row))
        for label, rows in rows_by_label.items():
            backwards = [later[2] for earlier, later in pairwise(rows) if later[0] < earlier[0]]
            if backwards and len({x for x, _, _ in rows}) < len(rows):
                raise InputError(
                    f"{sheet.where(backwards[0], position)} goes back and repeats rows. Remove what a "
                    "resumed run repeated, or tell the stages apart in a column named 'stage'."
                )
            rows.sort(key=lambda each: each[0])
            points = [(x, _mean([y for _, y, _ in same])) for x, same in groupby(rows, lambda each: each[0])]
            title = sheet.header[column]
            lines.append(_line(f"{title} ({label})" if label else title, points))
    if not 0 < len(lines) <= MOST_LINES:
        raise InputError(
            f"{sheet.source} holds {len(lines)} series of losses. Keep 1 to {MOST_LINES} of them."
        )
    return lines


def _line(name: str, points: Points) -> Line:
    """A long line keeps its ends, and means of neighbours between them, each at its last position."""
    if len(points) > MOST_POINTS:
        inner, size = points[1:-1], math.ceil(len(points) / (MOST_POINTS - 2))
        runs = (inner[start : start + size] for start in range(0, len(inner), size))
        points = [points[0], *((run[-1][0], _mean([y for _, y in run])) for run in runs), points[-1]]
    return Line(name, [float(x) for x, _ in points], [y for _, y in points])


def _mean(values: Sequence[float | None]) -> float | None:
    finite = [value for value in values if value is not None and math.isfinite(value)]
    return fmean(finite) if finite else None
