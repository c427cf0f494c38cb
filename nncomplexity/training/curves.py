"""Learning curves, from a record or from a CSV file."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, count, groupby, pairwise
from operator import eq, gt, ne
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
        if lines := [_line(label, *zip(*each, strict=True)) for label, each in points.items() if each]:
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
    groups = _groups(sheet, grouping)
    refusals = []
    # The finest position that orders the rows: steps, unless they start anew with each epoch.
    for position in sorted(positions, key=lambda column: -len({row[column] for row in sheet.rows})):
        unit = "Epoch" if "epoch" in keys[position] else "Iteration"
        try:
            return Curve(name, unit, _lines(sheet, position, losses, groups))
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _groups(sheet: Sheet, grouping: Sequence[int]) -> dict[str, Sequence[int]]:
    """The rows of each line, by its label."""
    if not grouping:
        return {"": range(len(sheet.rows))}
    rows = defaultdict(list)
    for row, cells in enumerate(zip(*map(sheet.texts, grouping), strict=True)):
        rows[cells].append(row)
    titles = [sheet.header[column] for column in grouping]
    return {", ".join(map(_label, titles, cells)): members for cells, members in rows.items()}


def _label(title: str, cell: str) -> str:
    return f"{title} {cell}" if cell[:1].isdigit() else cell


def _lines(
    sheet: Sheet, position: int, losses: Sequence[int], groups: dict[str, Sequence[int]]
) -> list[Line]:
    places = [math.nan if x is None else x for x in sheet.numbers(position)]
    lines = []
    for column in losses:
        values, title = sheet.numbers(column), sheet.header[column]
        for label, members in groups.items():
            if rows := [row for row in members if values[row] is not None]:
                rows = _in_order(sheet, position, rows, places)
                xs, ys = [places[row] for row in rows], [values[row] for row in rows]
                if any(map(eq, xs, xs[1:])):
                    ends = [*compress(count(1), map(ne, xs, xs[1:])), len(xs)]
                    xs, ys = [xs[end - 1] for end in ends], [_mean(ys[a:b]) for a, b in pairwise([0, *ends])]
                lines.append(_line(f"{title} ({label})" if label else title, xs, ys))
    if not 0 < len(lines) <= MOST_LINES:
        raise InputError(
            f"{sheet.source} holds {len(lines)} series of losses. Keep 1 to {MOST_LINES} of them."
        )
    return lines


def _in_order(sheet: Sheet, position: int, rows: list[int], places: list[float]) -> list[int]:
    xs = [places[row] for row in rows]
    if not all(map(math.isfinite, xs)):
        row = next(row for row in rows if not math.isfinite(places[row]))
        raise InputError(f"{sheet.where(row, position)} is not a position. Fill it in, or remove the row.")
    backwards = next(compress(rows[1:], map(gt, xs, xs[1:])), None)
    if backwards is not None and len(set(xs)) < len(xs):
        raise InputError(
            f"{sheet.where(backwards, position)} goes back and repeats rows. Remove what a "
            "resumed run repeated, or tell the stages apart in a column named 'stage'."
        )
    return rows if backwards is None else sorted(rows, key=places.__getitem__)


def _line(name: str, xs: Sequence[float], ys: Sequence[float | None]) -> Line:
    """A long line keeps its ends, and means of neighbours between them, each at its last position."""
    size = math.ceil(len(xs) / (MOST_POINTS - 2)) if len(xs) > MOST_POINTS else 1
    ends = sorted({*range(1, len(xs), size), len(xs) - 1, len(xs)} - {0})
    means = [_mean(ys[start:end]) for start, end in pairwise([0, *ends])]
    return Line(name, [float(xs[end - 1]) for end in ends], means)


def _mean(values: Sequence[float | None]) -> float | None:
    finite = [value for value in values if value is not None and math.isfinite(value)]
    return fmean(finite) if finite else None
