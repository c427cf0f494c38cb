"""From an anchor and a test to the tables of BD-rates and run times."""

import os
from collections.abc import Iterable, Mapping
from itertools import permutations
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from nncomplexity.ctc import names
from nncomplexity.ctc.columns import Columns
from nncomplexity.ctc.combined import combine_planes
from nncomplexity.ctc.compare import CurveComparison, mean
from nncomplexity.ctc.departures import departures
from nncomplexity.ctc.folders import read_folder
from nncomplexity.ctc.identify import Patterns
from nncomplexity.ctc.logs import is_log
from nncomplexity.ctc.notes import measure_notes, method_notes, overlap_notes
from nncomplexity.ctc.points import AVERAGE, Experiment
from nncomplexity.ctc.rate_tables import read_rate_table
from nncomplexity.ctc.schema import ResultsSpec, source_of
from nncomplexity.ctc.sequences import CLASSES, OVERALL_CLASSES
from nncomplexity.options import convert
from nncomplexity.report.results import (
    CONFIGURATIONS,
    ConfigurationResult,
    Results,
    Setup,
)
from nncomplexity.support.csv_files import name_key
from nncomplexity.support.errors import InputError, listing, suggestion
from nncomplexity.support.files import named_path

OTHER = "Other"


def compare_results(anchor: str | os.PathLike[str], test: str | os.PathLike[str], **options: Any) -> Results:
    """BD-rates and run times of `test` against `anchor`, each a folder of logs or a table.

    The options are the fields of ResultsSpec. Look at `complete` before using the means.
    """
    spec = convert({"anchor": os.fspath(anchor), "test": os.fspath(test), **options}, ResultsSpec, "")
    return describe_results(spec, Path())


def describe_results(spec: ResultsSpec, folder: Path) -> Results:
    """The tables that `spec` asks for, as plain data. Its paths are relative to `folder`."""
    sides = _read(spec, folder)
    anchor, test = sides.values()
    members = _class_members(spec, sides.values())
    _select(spec, sides.values(), members)
    _require_shared_sequence(anchor, test)
    combine_planes(sides, spec.yuv_weights)
    overall = [_class_named(name, members, "--overall") for name in names.listed(spec.overall)]
    tables, gaps, notes = {}, anchor.strays + test.strays, []
    for configuration in CONFIGURATIONS:
        comparison = CurveComparison(configuration, anchor, test, spec.ms_ssim_scale == "db")
        in_anchor, in_test = comparison.curves(anchor), comparison.curves(test)
        # An anchor often covers more. A class that the test has begun must be finished.
        classes = {
            sequence: name
            for name, sequences in members.items()
            if any(sequence in in_test for sequence in sequences)
            for sequence in sequences
            if sequence in in_test or sequence in in_anchor
        }
        if unused := [sequence for sequence in in_anchor if sequence not in classes]:
            notes.append(f"Only the anchor has {configuration}{f' of {listing(unused)}' if classes else ''}.")
        if not classes:
            continue
        rows, holes = comparison.rows(classes)
        gaps += holes
        notes += measure_notes(comparison)
        counted = overall or _overall_classes(configuration, classes)
        in_overall = [sequence for name in counted for sequence in members.get(name, [])]
        measures = list(comparison.baselines)
        tables[configuration] = ConfigurationResult(
            measures=measures,
            sequences=rows,
            classes={name: mean(rows, members[name], measures) for name in dict.fromkeys(classes.values())},
            overall=mean(rows, in_overall, measures) if rows.keys() & set(in_overall) else None,
            overall_classes=counted,
            headings=comparison.headings,
        )
    setups = (
        _setup(anchor, spec.anchor, spec.anchor_environment or anchor.environment or spec.environment),
        _setup(test, spec.test, spec.environment or test.environment),
    )
    setups[1].gpu_time = spec.gpu_time or setups[1].gpu_time
    if spec.parallel_coding is not None:
        if test.parallel_coding and not spec.parallel_coding:
            raise InputError(
                f"{spec.test} shows parallel coding, but it is stated as not used. Correct that."
            )
        setups[1].parallel_coding = spec.parallel_coding
    return Results(
        gaps=gaps,
        configurations=tables,
        anchor=setups[0],
        test=setups[1],
        plots=spec.plots,
        points=spec.points,
        departures=departures(tables, sides, *setups),
        notes=list(dict.fromkeys([*overlap_notes(tables), *method_notes(spec, tables, sides), *notes])),
    )


def _require_shared_sequence(anchor: Experiment, test: Experiment) -> None:
    if not any(curves.keys() & anchor.curves.get(name, {}).keys() for name, curves in test.curves.items()):
        is_average = any(AVERAGE in curves for side in (anchor, test) for curves in side.curves.values())
        remedy = (
            "Give both as one averaged curve in the same --configuration, or both by sequence."
            if is_average
            else "Check the paths, the names and the options that select."
        )
        raise InputError(
            f"Anchor and test have no sequence in common. The anchor has {_contents(anchor)}; the test has "
            f"{_contents(test)}. {remedy}"
        )


def _overall_classes(configuration: str, classes: Mapping[str, str]) -> list[str]:
    """JVET's choice, or every class where none is JVET's."""
    tested = list(dict.fromkeys(classes.values()))
    return list(OVERALL_CLASSES[configuration]) if CLASSES.keys() & set(tested) else tested


def _read(spec: ResultsSpec, folder: Path) -> dict[str, Experiment]:
    stated = spec.configuration
    configuration = None if stated is None else names.configuration_named(stated, f"'{stated}'")
    patterns, columns = Patterns(spec.pattern), Columns(spec.columns, spec.metrics)
    sides = {}
    for name, given, coded in (
        ("anchor", spec.anchor, spec.anchor_bitstreams),
        ("test", spec.test, spec.test_bitstreams),
    ):
        path, tab = source_of(given, folder)
        if not given or not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for overlong names.
            raise InputError(
                f"The {name} '{path if given else ''}' does not exist. Name a folder of logs, or a table."
            )
        bitstreams = named_path(coded, folder) if coded else None
        if path.is_dir():
            sides[name] = read_folder(path, patterns, configuration, spec.clock, bitstreams)
        elif bitstreams:
            raise InputError(f"--{name}-bitstreams is for logs, and {path} is a table. Leave it out.")
        elif path.is_file() and is_log(path):
            raise InputError(f"{path} is one log. Name the folder that holds all of the {name}'s logs.")
        else:
            sides[name] = read_rate_table(path, tab, columns, configuration)
    patterns.refuse_unused()
    columns.refuse_unused()
    for side, other in permutations(sides.values()):
        if side.configuration_guessed and len(side.curves) == len(other.curves) == 1:
            side.curves = dict(zip(other.curves, side.curves.values(), strict=True))
    spelling: dict[str, str] = {}
    for side in sides.values():  # Outside the test sequences, letter case may differ between the sides.
        curves, side.curves = side.curves, {}
        for chosen, by_sequence in curves.items():
            for sequence, curve in by_sequence.items():
                for point in curve:
                    side.add(chosen, spelling.setdefault(sequence.casefold(), sequence), point)
    return sides


def _class_members(spec: ResultsSpec, sides: Iterable[Experiment]) -> dict[str, list[str]]:
    """Every class with its sequences, in the order of the table. Each sequence is in one."""
    class_of = {sequence: name for name, sequences in CLASSES.items() for sequence in sequences}
    found = {s.casefold(): s for side in sides for curves in side.curves.values() for s in curves}
    stated = {s.casefold(): name for side in sides for s, name in side.classes.items()}
    in_data_sets = {s.casefold() for side in sides if side.has_data_sets for s in side.classes}
    for key, sequence in found.items():
        name = stated.get(key, OTHER)
        if key in in_data_sets:
            class_of.pop(sequence, None)
        class_of.setdefault(sequence, name.upper() if name.upper() in CLASSES else name)
    for name, sequences in spec.classes.items():
        for sequence in [sequence for sequence, old in class_of.items() if old == name]:
            if sequence in found.values():
                class_of[sequence] = OTHER
            else:
                del class_of[sequence]
        for given in names.listed(sequences):
            sequence = names.sequence_named(given, f"'{given}' in class {name}")
            class_of[found.get(sequence.casefold(), sequence)] = name
    members: dict[str, list[str]] = {name: [] for name in CLASSES}
    for sequence, name in sorted(class_of.items(), key=lambda pair: pair[1] == OTHER):
        members.setdefault(name, []).append(sequence)
    return members


def _class_named(given: str, members: Mapping[str, list[str]], option: str) -> str:
    for name in members:
        if name_key(given) in (name_key(name), f"class{name_key(name)}"):
            return name
    raise InputError(f"{option} names '{given}', which is not a class. {suggestion(given, members)}")


def _select(spec: ResultsSpec, sides: Iterable[Experiment], members: Mapping[str, list[str]]) -> None:
    chosen = set(names.choose_sequences(spec.sequences, members))
    present = {point.qp for side in sides for point in side.points()}
    if absent := [qp for qp in spec.qps if qp not in present]:
        raise InputError(f"Neither anchor nor test has QP {absent[0]}. Leave it out of --qps.")
    for side in sides:
        for curves in side.curves.values():
            for sequence in list(curves):
                if chosen and sequence not in chosen:
                    del curves[sequence]
                elif spec.qps:
                    curves[sequence] = [p for p in curves[sequence] if p.qp is None or p.qp in spec.qps]


def _contents(side: Experiment) -> str:
    return (
        "; ".join(f"{name} of {listing(curves, 3)}" for name, curves in side.curves.items() if curves)
        or "none"
    )


def _setup(side: Experiment, source: str, environment: str | None) -> Setup:
    points = side.points()
    gpu_times = []
    for field, label in (("gpu_enc_time", "encoder "), ("gpu_dec_time", "decoder "), ("gpu_time", "")):
        if seconds := [point.values[field] for point in points if point.values.get(field)]:
            share = f"{len(seconds)} of {len(points)}" if len(seconds) < len(points) else len(points)
            gpu_times.append(f"{label}{geometric_mean(seconds):.4g} s (geometric mean of {share} points)")
    return Setup(
        source=source,
        software=side.software,
        environment=environment,
        parallel_coding=side.parallel_coding,
        gpu_time=", ".join(gpu_times) or None,
    )
