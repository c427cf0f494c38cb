"""One sequence's row of the table, and the means over rows. Nothing is computed across a hole."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, geometric_mean

from nncomplexity.ctc.bd_rate import Curve, CurveError, bd_rate, overlap, spans
from nncomplexity.ctc.columns import shared_heading
from nncomplexity.ctc.holes import layouts_of, missing_points, point_label, unlike_material
from nncomplexity.ctc.points import AVERAGE, BITS, BPP, KBPS, UNSTATED, Experiment, Point
from nncomplexity.ctc.sequences import CLIPS
from nncomplexity.report.results import (
    EVERY_MS_SSIM,
    LEAST_OVERLAP,
    MEASURES,
    TIMES,
    Mean,
    MeasureHeading,
    RatePoint,
    SequenceResult,
    in_table_order,
    split_figures,
)
from nncomplexity.support.errors import InputError, listing

LARGEST_RATE_RATIO = 50
"""Beyond this, the two rates are in different units."""


@dataclass
class _Findings:
    """Of one sequence, by measure."""

    figures: dict[str, float] = field(default_factory=dict)
    overlap: dict[str, float] = field(default_factory=dict)
    holes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CurveComparison:
    """The anchor and the test in one configuration."""

    configuration: str
    anchor: Experiment
    test: Experiment
    ms_ssim_in_db: bool

    def curves(self, side: Experiment) -> dict[str, list[Point]]:
        return side.curves.get(self.configuration, {})

    def measured(self, side: Experiment) -> list[str]:
        curves = self.curves(side).values()
        return in_table_order(name for curve in curves for point in curve for name in point.values)

    @cached_property
    def baselines(self) -> dict[str, str]:
        """Each measure that can be compared, and the anchor's measure that it is compared with."""
        in_anchor, in_test = self.measured(self.anchor), self.measured(self.test)
        pairs = {name: name if name in in_anchor else name.removeprefix("gpu_") for name in in_test}
        shared = {name: base for name, base in pairs.items() if base in in_anchor and name != "gpu_time"}
        if shared.keys() - {*TIMES}:
            return shared
        if in_anchor and in_test:
            raise self._no_shared_quality()
        return {(in_anchor or in_test or ["y"])[0]: "y"}  # One side has only failed runs, or none.

    @cached_property
    def headings(self) -> dict[str, MeasureHeading]:
        found = {}
        for measure in self.baselines:
            heading = shared_heading(self.anchor.heading(measure), self.test.heading(measure))
            can_fall = not heading.unit and measure not in EVERY_MS_SSIM
            found[measure] = MeasureHeading(heading.title, heading.unit, can_fall and self._falls(measure))
        return found

    def rows(self, classes: dict[str, str]) -> tuple[dict[str, SequenceResult], list[str]]:
        """A row for each sequence in `classes`, and the reasons for what is withheld."""
        usual = [layouts_of(self.curves(side).values()) for side in (self.anchor, self.test)]
        rows, gaps = {}, []
        for sequence, sequence_class in classes.items():
            anchor, test = (self.curves(side).get(sequence, []) for side in (self.anchor, self.test))
            holes = missing_points(anchor, test, usual, sequence == AVERAGE) or unlike_material(anchor, test)
            unit, anchor, test, problem = self._in_one_unit(sequence, anchor, test)
            found = _Findings(holes=holes or problem) if holes or problem else self._findings(anchor, test)
            gaps += [f"{self.configuration} {sequence}: {hole}." for hole in found.holes]
            rows[sequence] = SequenceResult(
                **split_figures(found.figures, self.baselines),
                withheld=[measure for measure in self.baselines if measure not in found.figures],
                sequence_class=sequence_class,
                rate_unit=unit,
                anchor=self._rate_points(anchor),
                test=self._rate_points(test),
                overlap=found.overlap,
            )
        return rows, gaps

    @property
    def _main(self) -> str:
        return next(iter(self.baselines))

    def _no_shared_quality(self) -> InputError:
        sides = self.anchor, self.test
        qualities = [[m for m in self.measured(side) if m not in (*TIMES, "gpu_time")] for side in sides]
        anchor, test = (listing(s.heading(m).title for m in q) for s, q in zip(sides, qualities, strict=True))
        remedy = (
            "To combine Y, U and V, give the weights that the other side used, such as --yuv-weights 6:1:1."
            if {"y", "u", "v", "psnr_yuv"} <= {*qualities[0], *qualities[1]}
            else "If two of them are the same metric, say so, like --columns psnr_rgb=psnr."
        )
        return InputError(
            f"Anchor and test have no quality metric in common. The anchor has {anchor}; the test has "
            f"{test}. {remedy}"
        )

    def _falls(self, measure: str) -> bool:
        """Whether most of the anchor's curves end lower than they begin, as those of an error do."""
        votes = 0
        for curve in self.curves(self.anchor).values():
            if points := [(point.rate, point.values[measure]) for point in curve if measure in point.values]:
                votes += 1 if max(points)[1] < min(points)[1] else -1
        return votes > 0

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

    def _findings(self, anchor: list[Point], test: list[Point]) -> _Findings:
        """A fault in the main quality withholds the row, and any other fault only its column."""
        found = _Findings()
        for measure, baseline in self.baselines.items():
            title = self.headings[measure].title
            lacking = [
                f"the {name}'s {point_label(point)}"
                for name, curve, key in (("anchor", anchor, baseline), ("test", test, measure))
                for point in curve
                if key not in point.values or (key in MEASURES and not point.values[key])
            ]
            if lacking:
                found.holes.append(f"{title} is missing or zero for {listing(lacking)}")
            elif measure == "enc_time" and len({point.elapsed_only for point in anchor + test}) > 1:
                found.holes.append(f"some logs give only elapsed time, so {title} needs --clock elapsed")
            elif measure in TIMES:
                anchor_time = geometric_mean(point.values[baseline] for point in anchor)
                test_time = geometric_mean(point.values[measure] for point in test)
                found.figures[measure] = 100 * test_time / anchor_time
            else:
                try:
                    self._add_bd_rate(
                        found, measure, self._curve(anchor, measure), self._curve(test, measure)
                    )
                except CurveError as error:
                    found.holes.append(f"in {title}, {error}")
            if self._main not in found.figures:
                return found
        ratio = 1 + found.figures[self._main] / 100
        if not 1 / LARGEST_RATE_RATIO < ratio < LARGEST_RATE_RATIO:
            problem = (
                f"the test's rates are {ratio:.3g} times the anchor's, so their units must differ. "
                "Put kbps or bpp in the name of each rate column"
            )
            return _Findings(overlap=found.overlap, holes=[problem])
        return found

    def _add_bd_rate(self, found: _Findings, measure: str, anchor: Curve, test: Curve) -> None:
        found.overlap[measure] = shared = overlap(anchor, test)
        figure = bd_rate(anchor, test, lower_is_better=self.headings[measure].lower_is_better)
        if shared < LEAST_OVERLAP:
            raise CurveError(
                f"the curves overlap by only {math.floor(shared * 10) / 10:g}%, and a BD-rate needs "
                f"{LEAST_OVERLAP}%: {spans(anchor, test)}. Add rate points, so that the ranges are alike"
            )
        found.figures[measure] = figure

    def _curve(self, points: list[Point], measure: str) -> Curve:
        if measure in EVERY_MS_SSIM and self.ms_ssim_in_db:
            return [(point.rate, decibels(point.values[measure])) for point in points]
        return [(point.rate, point.values[measure]) for point in points]

    def _rate_points(self, curve: list[Point]) -> list[RatePoint]:
        return [
            RatePoint(qp=p.qp, rate=p.rate, frames=p.frames, values=p.values, sources=p.sources)
            for p in sorted(curve, key=lambda point: point.rate)
            if not p.fault and self._main in p.values
        ]


def decibels(ms_ssim: float) -> float:
    return -10 * math.log10(1 - ms_ssim) if ms_ssim < 1 else math.inf


def mean(rows: dict[str, SequenceResult], members: Iterable[str], measures: list[str]) -> Mean:
    """The mean over those of `members` that have a row. One withheld figure withholds it."""
    wanted = list(dict.fromkeys(members))
    present = [name for name in wanted if name in rows]
    figures = {}
    for measure in measures:
        known = [figure for name in present if (figure := rows[name].figure(measure)) is not None]
        if len(known) == len(present):
            figures[measure] = geometric_mean(known) if measure in TIMES else fmean(known)
    return Mean(
        **split_figures(figures, measures),
        withheld=[measure for measure in measures if measure not in figures],
        sequences=present,
        absent=[name for name in wanted if name not in rows],
        partial=len(present) < len(wanted),
    )
