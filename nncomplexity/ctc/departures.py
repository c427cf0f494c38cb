"""Where an experiment departs from the test conditions. This is information, and withholds nothing."""

import math
from collections.abc import Iterator, Mapping, Sequence

from nncomplexity.ctc.logs import Structure
from nncomplexity.ctc.points import Experiment, Point, qps_of
from nncomplexity.ctc.sequences import (
    CLASSES,
    CLIPS,
    CODING_BIT_DEPTH,
    LOW_DELAY,
    OVERALL_CLASSES,
    QPS,
    Clip,
)
from nncomplexity.report.results import ConfigurationResult, SequenceResult, Setup
from nncomplexity.support.errors import listing

LONGEST_DELAY_FRAMES = 64
LONGEST_ACCESS_SECONDS = 1.6
RATE_TOLERANCE = 0.10


def departures(
    tables: Mapping[str, ConfigurationResult], sides: Mapping[str, Experiment], anchor: Setup, test: Setup
) -> list[str]:
    if not any(CLIPS.keys() & table.sequences.keys() for table in tables.values()):
        return ["No sequence of JVET's test conditions is tested, so their other rules were not checked."]
    found = []
    if not tables.keys() & {"RA", *LOW_DELAY}:
        found.append("Neither random access nor low delay is tested; the conditions ask for at least one.")
    for configuration, table in tables.items():
        found += [f"{configuration}: {finding}." for finding in _of_sequence_set(configuration, table)]
        concerned: dict[tuple[str, str], list[str]] = {}
        for sequence, row in table.sequences.items():
            sides_of: dict[str, list[str]] = {}
            for name, side in sides.items():
                curve = side.curves.get(configuration, {}).get(sequence, [])
                for finding in dict.fromkeys(_of_curve(configuration, CLIPS.get(sequence), curve)):
                    sides_of.setdefault(finding, []).append(name)
            for finding in _of_rates(row):
                sides_of[finding] = ["test"]
            for finding, which in sides_of.items():
                concerned.setdefault((" and ".join(which), finding), []).append(sequence)
        for (whose, finding), sequences in concerned.items():
            where = "all sequences" if len(sequences) == len(table.sequences) > 1 else listing(sequences, 8)
            found.append(f"{configuration}, {whose}: {finding} ({where}).")
    builds = [
        sorted({text[text.find("[") :] for text in side.software if "[" in text}) for side in (anchor, test)
    ]
    if anchor.environment and test.environment and anchor.environment != test.environment:
        found.append("Anchor and test were timed in different environments.")
    elif all(builds) and builds[0] != builds[1]:
        found.append(
            "Anchor and test differ in system, compiler or SIMD, so their times may not compare: "
            f"{listing(builds[0], 2)} against {listing(builds[1], 2)}."
        )
    return found


def _of_sequence_set(configuration: str, table: ConfigurationResult) -> Iterator[str]:
    absent = []
    for name, members in CLASSES.items():
        lacking = [member for member in members if member not in table.sequences]
        if len(lacking) < len(members):
            absent += lacking
        elif name in OVERALL_CLASSES[configuration]:
            absent.append(f"class {name}")
    if absent:
        yield f"not tested: {', '.join(absent)}"
    if others := [name for name in table.sequences if name not in CLIPS]:
        yield f"not among the test sequences: {listing(others, 8)}"


def _of_curve(configuration: str, clip: Clip | None, curve: Sequence[Point]) -> Iterator[str]:
    qps = sorted(qps_of(curve))
    if qps and qps != list(QPS):
        yield f"QPs {', '.join(f'{qp:g}' for qp in qps)} instead of {', '.join(map(str, QPS))}"
    elif curve and len(curve) != len(QPS):
        yield f"{len(curve)} rate points instead of {len(QPS)}"
    for point in curve:
        if point.bit_depth not in (None, CODING_BIT_DEPTH):
            yield f"coded at {point.bit_depth} bits instead of {CODING_BIT_DEPTH}"
        if point.start:
            yield f"starts at frame {point.start} instead of 0"
        if clip:
            yield from _of_material(configuration, clip, point)
        for structure in point.structures:
            yield from _of_structure(configuration, clip, point.fps, structure)


def _of_material(configuration: str, clip: Clip, point: Point) -> Iterator[str]:
    if point.frames not in (None, clip.frames_coded(configuration)):
        yield f"{point.frames} frames instead of {clip.frames_coded(configuration)}"
    if point.size not in (None, clip.size):
        yield f"{point.size} instead of {clip.size}"
    coded_fps = clip.coded_fps(configuration)
    if point.fps and point.structures and not math.isclose(point.fps, coded_fps, rel_tol=2e-3):
        if configuration == "AI" and math.isclose(point.fps, clip.fps, rel_tol=2e-3):
            yield "every frame is coded instead of every eighth"
        else:
            yield f"the bit rate is for {point.fps:.4g} fps instead of {coded_fps:g}"


def _of_structure(
    configuration: str, clip: Clip | None, fps: float | None, structure: Structure
) -> Iterator[str]:
    if configuration == "AI" and structure.slice_types != {"I"}:
        yield "pictures are predicted from other pictures"
    if configuration in LOW_DELAY and structure.delay:
        yield "pictures are reordered, which low delay does not allow"
    if configuration == "LP" and "B" in structure.slice_types:
        yield "B slices are used, but LP has no bi-prediction"
    if configuration != "RA":
        return
    if structure.delay > LONGEST_DELAY_FRAMES:
        yield f"a delay of {structure.delay} frames, above {LONGEST_DELAY_FRAMES}"
    if clip:
        period = clip.intra_period(configuration)
        if others := sorted(structure.intra_distances - {period}):
            yield f"intra period {listing(map(str, others), 3)} instead of {period}"
        elif structure.longest_interval > period:
            yield f"no intra picture after {period} frames"
    fps = clip.fps if clip else fps
    if fps and structure.longest_interval / fps > LONGEST_ACCESS_SECONDS + 1e-9:
        seconds = structure.longest_interval / fps
        yield f"{seconds:.2f} s between random-access points, above {LONGEST_ACCESS_SECONDS} s"


def _of_rates(row: SequenceResult) -> Iterator[str]:
    """A method that does not use the anchor's QPs must meet its rates."""
    qps = {point.qp for point in row.test}
    if not row.anchor or (None not in qps and qps <= {point.qp for point in row.anchor}):
        return
    errors = [
        abs(point.rate / row.anchor[index].rate - 1)
        if len(row.anchor) == len(row.test)
        else min(abs(point.rate / target.rate - 1) for target in row.anchor)
        for index, point in enumerate(row.test)
    ]
    if off := [error for error in errors if error > RATE_TOLERANCE + 1e-12]:
        yield f"{len(off)} of {len(errors)} rates are not within 10% of the anchor's, by up to {max(off):.1%}"
