"""From a proposal's `[training]` table to the result that a report stores."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from nncomplexity.report.training import Description, StageTotals, Training, TrainingSpec, named_files
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes
from nncomplexity.training import record
from nncomplexity.training.curves import read_curve, recorded_curves
from nncomplexity.training.stages import RecordedStage, split_into_stages


def describe_training(spec: TrainingSpec, folder: Path) -> Training:
    """Read the files that `spec` names, relative to `folder`."""
    records, tables = named_files(spec.record, folder), named_files(spec.curve, folder)
    names = _names(records)
    runs = [_read_run(path, name) for path, name in zip(records, names, strict=True)]
    fields, partial = _side_by_side([(name, run.fields) for name, run in zip(names, runs, strict=True)])
    partial += [name for run in runs for name in run.partial]
    stated = spec.stated()
    notes = [note for run in runs for note in run.notes]
    notes += [
        f"The proposal states {name} itself; the record has: {'; '.join(fields[name].splitlines())}."
        for name in stated
        if fields.get(name, stated[name]) != stated[name] and name not in partial
    ]
    curves = [read_curve(path, name) for path, name in zip(tables, _names(tables), strict=True)]
    return Training(
        fields | stated,
        [name for name in dict.fromkeys(partial) if name not in stated],
        [stage for run in runs for stage in run.stages],
        curves or [curve for run in runs for curve in run.curves],
        notes,
    )


def _names(paths: Sequence[Path]) -> list[str]:
    """What tells several files apart; nothing for a single one."""
    if len(paths) == 1:
        return [""]
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else [f"{path.parent.name}/{path.stem}" for path in paths]


def _read_run(path: Path, name: str) -> Training:
    events = record.decode(read_bytes(path), path)
    stages = split_into_stages(events)
    trained = [stage for stage in stages if stage.iterations]
    if not trained:
        raise InputError(f"{path} holds no training step yet. Call the recorder's step() for each batch.")
    trained[-1].open_ended = not isinstance(events[-1], record.End)
    for number, stage in enumerate(stages, 1):
        stage.name = stage.name or f"Stage {number}"
    fields, partial = _side_by_side([(stage.name, stage.fields()) for stage in trained])
    counted = _counted(trained)
    totals = [
        StageTotals(
            _within(name, stage.name if len(trained) > 1 or not name else ""),
            len(stage.epoch_lengths),
            stage.iterations,
            stage.seconds,
            stage.open_ended or stage.unwritten > 0,
        )
        for stage in trained
    ]
    return Training(
        fields | counted,
        [field for field in partial if field not in counted],
        totals,
        [replace(curve, name=_within(name, curve.name)) for curve in recorded_curves(stages)],
        [f"{name}: {note}" if name else note for note in _notes(events, trained)],
    )


def _within(run: str, part: str) -> str:
    return ", ".join(filter(None, (run, part)))


def _side_by_side(parts: Sequence[tuple[str, dict[str, str]]]) -> tuple[dict[str, str], list[str]]:
    """Each field once, by part where the parts differ; and the fields that some parts lack."""
    fields, partial = {}, []
    for field in Description.__struct_fields__:
        texts = [(name, each.get(field, "")) for name, each in parts]
        groups = [(text, [name for name, _ in same]) for text, same in groupby(texts, lambda pair: pair[1])]
        if len(groups) > 1:
            fields[field] = "\n".join(f"{', '.join(names)}: {text or 'unknown'}" for text, names in groups)
            partial += [] if all(text for text, _ in groups) else [field]
        elif groups and groups[0][0]:
            fields[field] = groups[0][0]
    return fields, partial


def _counted(stages: Sequence[RecordedStage]) -> dict[str, str]:
    """What the recorder counts wins over what its caller planned."""
    at_least = "≥ " if stages[-1].open_ended else ""
    time_at_least = "≥ " if at_least or any(stage.unwritten for stage in stages) else ""
    total = sum(stage.iterations for stage in stages)
    lengths = [length for stage in stages for length in stage.epoch_lengths]
    fields = {"training_time": time_at_least + duration(sum(stage.seconds for stage in stages))}
    if not lengths:
        return fields | {"iterations_per_epoch": f"{at_least}{total:,} in all"}
    # Steps that were never written can hide the end of an epoch.
    hidden_ends = any(stage.unwritten >= min(lengths) for stage in stages)
    further = total - sum(lengths)
    each = " to ".join(f"{length:,}" for length in sorted({min(lengths), max(lengths)}))
    return fields | {
        "epochs": f"{'≥ ' if hidden_ends else at_least}{len(lengths):,}"
        + (f", and {further:,} further iterations" if further else ""),
        "iterations_per_epoch": f"{each} per epoch, {at_least}{total:,} in all",
    }


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _notes(events: Sequence[record.Event], stages: Sequence[RecordedStage]) -> list[str]:
    notes = []
    if not isinstance(events[-1], record.End):
        notes.append("The run was killed or is still going, so epochs, iterations and time are lower bounds.")
    elif events[-1].error:
        notes.append(f"The run was stopped by {events[-1].error}.")
    if resumes := [f"{event.step:,}" for event in events if isinstance(event, record.Resume) and event.step]:
        where = f"at iteration {resumes[0]}" if len(resumes) == 1 else f"{len(resumes)} times"
        notes.append(f"The run was resumed {where}. Work that had to be repeated counts once.")
    if unwritten := sum(stage.unwritten for stage in stages):
        notes.append(f"The time and loss of {unwritten:,} iterations before a checkpoint were not recorded.")
    if any(isinstance(event, record.Steps | record.Validation) and event.loss is None for event in events):
        notes.append("The loss was at times not finite. The curve leaves those values out.")
    if any(isinstance(event, record.Stage) and event.processes > 1 for event in events):
        notes.append("The losses are those of the first process.")
    return notes
