"""One sequence's row of the table, and the means over rows. Nothing is computed across a hole."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean

from nncomplexity.ctc.bd_rate import CurveError, NoOverlapError, bd_rate
from nncomplexity.ctc.points import BITS, BPP, KBPS, UNSTATED, Experiment, Point, qps_of
from nncomplexity.ctc.sequences import CLIPS, INTRA_SUBSAMPLING, QPS
from nncomplexity.report.results import (
    MEASURES,
    MS_SSIM,
    TIMES,
    Mean,
    RatePoint,
    SequenceResult,
    split_figures,
)
from nncomplexity.support.errors import listing

FEWEST_POINTS = 4
"""Curves may differ in their number of points only if each has this many."""
LARGEST_RATE_RATIO = 50
"""Beyond this, the two rates are in different units."""
FRAME_RATES = (1, 10, 15, 20, 24, 25, 30, 50, 60, 100, 120)
Layouts = dict[frozenset[float], int]
"""Each set of QPs on one side, with the most points that have it, so that a curve with less stands out."""


@dataclass(frozen=True)
class Comparison:
    """The anchor and the test in one configuration."""

    configuration: str
    anchor: Experiment
    test: Experiment
    ms_ssim_in_db: bool

    def curves(self, side: Experiment) -> dict[str, list[Point]]:
        return side.curves.get(self.configuration, {})

    def measured(self, side: Experiment) -> set[str]:
        return {name for curve in self.curves(side).values() for point in curve for name in point.values}

    def baselines(self) -> dict[str, str]:
        """Each measure that can be compared, and the anchor's measure that it is compared with."""
        in_anchor, in_test = self.measured(self.anchor), self.measured(self.test)
        pairs = {name: name if name in in_anchor else name.removeprefix("gpu_") for name in MEASURES}
        return {
            name: base
            for name, base in pairs.items()
            if name == "y" or (name in in_test and base in in_anchor)
        }

    def rows(self, classes: dict[str, str]) -> tuple[dict[str, SequenceResult], list[str]]:
        """A row for each sequence in `classes`, and the reasons for what is withheld."""
        baselines = self.baselines()
        usual = [self._layouts(self.anchor), self._layouts(self.test)]
        rows, gaps = {}, []
        for sequence, sequence_class in classes.items():
            anchor, test = (self.curves(side).get(sequence, []) for side in (self.anchor, self.test))
            holes = _missing_points(anchor, test, usual) or _unlike_material(anchor, test)
            unit, anchor, test, problem = self._in_one_unit(sequence, anchor, test)
            holes = holes or problem
            figures: dict[str, float] = {}
            if not holes:
                figures, holes = self._figures(anchor, test, baselines)
            gaps += [f"{self.configuration} {sequence}: {hole}." for hole in holes]
            rows[sequence] = SequenceResult(
                **split_figures(figures),
                withheld=[measure for measure in baselines if measure not in figures],
                sequence_class=sequence_class,
                rate_unit=unit,
                anchor=_rate_points(anchor),
                test=_rate_points(test),
            )
        return rows, gaps

    def _layouts(self, side: Experiment) -> Layouts:
        return {qps_of(curve): len(curve) for curve in sorted(self.curves(side).values(), key=len)}

    def _in_one_unit(
        self, sequence: str, anchor: list[Point], test: list[Point]
    ) -> tuple[str, list[Point], list[Point], list[str]]:
        units = self.anchor.unit, self.test.unit
        if UNSTATED in units or units[0] == units[1]:
            return units[0] or units[1], anchor, test, []
        # The side whose unit needs a fact is asked first: all intra divides its frame rate by 8.
        timed, untimed = (anchor, test) if units[0] == KBPS else (test, anchor)
        sized = anchor + test if units[0] == BPP else test + anchor
        clip = CLIPS.get(sequence)
        size = next((point.size for point in sized if point.size), clip and clip.size)
        frames = next((point.frames for point in sized if point.frames), None)
        usual_fps = clip and (clip.fps if frames == clip.frames else clip.coded_fps(self.configuration))
        fps = next(filter(None, [*(p.fps for p in timed), usual_fps, *(p.fps for p in untimed)]), None)
        per_picture = {KBPS: fps and 1000 / fps, BPP: size and size.area, BITS: frames and 1 / frames}
        anchor_bits, test_bits = per_picture[units[0]], per_picture[units[1]]
        if not anchor_bits or not test_bits:
            problem = (
                f"the anchor's rates are in {units[0]} and the test's in {units[1]}. To convert them, "
                "add the columns width, height, fps and frames"
            )
            return units[0], anchor, [], [problem]
        return units[0], anchor, [replace(p, rate=p.rate * test_bits / anchor_bits) for p in test], []

    def _figures(
        self, anchor: list[Point], test: list[Point], baselines: dict[str, str]
    ) -> tuple[dict[str, float], list[str]]:
        figures, holes = {}, []
        for measure, baseline in baselines.items():
            title = MEASURES[measure]
            lacking = [
                f"the {name}'s {_label(point)}"
                for name, curve, key in (("anchor", anchor, baseline), ("test", test, measure))
                for point in curve
                if not point.values.get(key)
            ]
            if lacking:
                holes.append(f"{title} is missing or zero for {listing(lacking)}")
            elif measure in TIMES:
                anchor_time = geometric_mean(point.values[baseline] for point in anchor)
                figures[measure] = 100 * geometric_mean(point.values[measure] for point in test) / anchor_time
            else:
                try:
                    figures[measure] = bd_rate(self._curve(anchor, measure), self._curve(test, measure))
                except CurveError as error:
                    if measure == "y" or isinstance(error, NoOverlapError):
                        return {}, [f"in {title}, {error}"]
                    holes.append(f"in {title}, {error}")
        ratio = 1 + figures.get("y", 0) / 100
        if not 1 / LARGEST_RATE_RATIO < ratio < LARGEST_RATE_RATIO:
            return {}, [
                f"the test's rates are {ratio:.3g} times the anchor's, so their units must differ. "
                "Put kbps or bpp in the name of each rate column"
            ]
        return figures, holes

    def _curve(self, points: list[Point], measure: str) -> list[tuple[float, float]]:
        if measure in MS_SSIM and self.ms_ssim_in_db:
            return [(point.rate, decibels(point.values[measure])) for point in points]
        return [(point.rate, point.values[measure]) for point in points]


def decibels(ms_ssim: float) -> float:
    return -10 * math.log10(1 - ms_ssim) if ms_ssim < 1 else math.inf


def mean(rows: dict[str, SequenceResult], members: Iterable[str]) -> Mean:
    """The mean over those of `members` that have a row. One withheld figure withholds it."""
    wanted = list(dict.fromkeys(members))
    present = [name for name in wanted if name in rows]
    figures = {}
    for measure in MEASURES:
        known = [figure for name in present if (figure := rows[name].figure(measure)) is not None]
        if len(known) == len(present):
            figures[measure] = geometric_mean(known) if measure in TIMES else fmean(known)
    return Mean(
        **split_figures(figures),
        withheld=[measure for measure in MEASURES if any(measure in rows[name].withheld for name in present)],
        sequences=present,
        absent=[name for name in wanted if name not in rows],
        partial=len(present) < len(wanted),
    )


def _missing_points(anchor: list[Point], test: list[Point], usual: list[Layouts]) -> list[str]:
    holes = []
    for name, curve, other, own in (("anchor", anchor, test, usual[0]), ("test", test, anchor, usual[1])):
        holes += [f"the {name}'s {_qp_prefix(point)}{point.fault}" for point in curve if point.fault]
        qps = qps_of(curve)
        lacking = {qp for wider in (*own, qps_of(other)) if qps and qps < wider for qp in wider - qps}
        if qps and qps | qps_of(other) <= set(QPS):  # Each side may have lost another point.
            lacking |= qps_of(other) - qps
        if not curve:
            holes.append(f"the {name} has no point of it")
        elif lacking:
            holes.append(f"the {name} has no point at QP {', '.join(f'{qp:g}' for qp in sorted(lacking))}")
        elif not qps and len(curve) < (most := max(own.values())):
            holes.append(f"a point is missing: the {name} has {len(curve)}, and {most} of other sequences")
        elif len(curve) < min(len(other), FEWEST_POINTS):
            holes.append(f"a point is missing: the {name} has {len(curve)} against {len(other)}")
    return holes


def _unlike_material(anchor: list[Point], test: list[Point]) -> list[str]:
    holes = []
    facts: dict[str, Callable[[Point], float | None]] = {
        "frame counts": lambda point: point.frames,
        "luma sample counts": lambda point: point.size.area if point.size else None,
        "first frames": lambda point: point.start,
        "frame rates": _logged_frame_rate,
    }
    for what, fact in facts.items():
        by_value: dict[str, list[str]] = {}
        for name, curve in (("anchor", anchor), ("test", test)):
            for point in curve:
                if (value := fact(point)) is not None:
                    by_value.setdefault(str(value), []).append(f"the {name}'s {_label(point)}")
        if len(by_value) > 1:
            cases = "; ".join(f"{value} in {listing(labels, most=2)}" for value, labels in by_value.items())
            holes.append(f"unequal {what}: {cases}")
    return holes


def _logged_frame_rate(point: Point) -> float | None:
    """The encoder's FrameRate ÷ its subsampling. Any other value means that the rate holds further bits."""
    if not point.fps or not point.structures:
        return None
    settings = (*FRAME_RATES, *(fps / INTRA_SUBSAMPLING for fps in FRAME_RATES))
    return next((fps for fps in settings if math.isclose(fps, point.fps, rel_tol=2e-3)), None)


def _label(point: Point) -> str:
    return point.sources[0] if point.qp is None else f"QP {point.qp:g}"


def _qp_prefix(point: Point) -> str:
    return "point in " if point.qp is None else f"QP {point.qp:g}: "


def _rate_points(curve: list[Point]) -> list[RatePoint]:
    return [
        RatePoint(
            qp=point.qp, rate=point.rate, frames=point.frames, values=point.values, sources=point.sources
        )
        for point in sorted(curve, key=lambda point: point.rate)
        if not point.fault
    ]
