"""Coding results, as plain data."""

from collections.abc import Iterable
from typing import Any

import msgspec

from nncomplexity.report.base import WithGaps
from nncomplexity.support.errors import refuse_newer

SCHEMA = 1
CONFIGURATIONS = {"AI": "All intra", "RA": "Random access", "LB": "Low delay B", "LP": "Low delay P"}
PLANES = ("y", "u", "v")
PSNR = PLANES
LOSSLESS_PSNR = 999.99
"""In dB, as VTM writes it."""
MS_SSIM = ("ms_ssim_y", "ms_ssim_u", "ms_ssim_v")
TIMES = ("enc_time", "dec_time", "gpu_enc_time", "gpu_dec_time")
EVERY_PSNR = (*PSNR, "psnr_yuv", "psnr_rgb")
EVERY_MS_SSIM = (*MS_SSIM, "ms_ssim_yuv", "ms_ssim_rgb")
MEASURES = {measure: f"{measure.rpartition('_')[2].upper()}-PSNR" for measure in EVERY_PSNR}
MEASURES |= {measure: f"{measure.rpartition('_')[2].upper()}-MS-SSIM" for measure in EVERY_MS_SSIM}
MEASURES |= dict(zip(TIMES, ("EncT", "DecT", "EncT GPU", "DecT GPU"), strict=True))
"""The standard measures, and the title of the column that compares each. A table may bring other metrics."""
NOTED_OVERLAP, LEAST_OVERLAP = 75, 20
"""In percent. Below the first a BD-rate gets a note, and below the second it is withheld."""


class MeasureHeading(msgspec.Struct, frozen=True):
    """What a column of the table measures."""

    title: str
    unit: str = ""
    """Of the rate points' values."""
    lower_is_better: bool = False

    @classmethod
    def standard(cls, measure: str) -> "MeasureHeading":
        unit = "dB" if measure in EVERY_PSNR else "s" if measure in TIMES else ""
        return cls(MEASURES.get(measure, measure), unit)


class RatePoint(msgspec.Struct, frozen=True, kw_only=True):
    qp: float | None
    rate: float
    frames: int | None
    values: dict[str, float]
    """By measure: PSNR in dB, MS-SSIM from 0 to 1, times in seconds, other metrics as they were given."""
    sources: list[str]


class Figures(msgspec.Struct, kw_only=True):
    """One row of the table, in percent. None is unknown: never measured, or named in `withheld`."""

    bd_rate: dict[str, float | None]
    """In the PSNR of each plane, and in any further metric by its key."""
    bd_rate_ms_ssim: dict[str, float | None]
    time: dict[str, float | None]
    withheld: list[str]

    def __post_init__(self) -> None:
        planes = self.bd_rate.keys() & self.bd_rate_ms_ssim.keys()
        if planes != {*PLANES} or self.time.keys() != {*TIMES}:
            raise ValueError("A row lacks a figure")

    def figure(self, measure: str) -> float | None:
        if measure in MS_SSIM:
            return self.bd_rate_ms_ssim[measure[-1]]
        return self.time[measure] if measure in TIMES else self.bd_rate.get(measure)


class SequenceResult(Figures, kw_only=True):
    sequence_class: str = msgspec.field(name="class")
    rate_unit: str
    anchor: list[RatePoint]
    test: list[RatePoint]
    overlap: dict[str, float] = {}
    """By measure: the range of quality that both curves cover, in percent of what either covers."""

    def overlaps_little(self, measure: str) -> bool:
        return self.figure(measure) is not None and self.overlap.get(measure, 100) < NOTED_OVERLAP


class Mean(Figures, kw_only=True):
    sequences: list[str]
    absent: list[str]
    """Sequences that belong in this mean and were not tested."""
    partial: bool


class ConfigurationResult(msgspec.Struct, kw_only=True):
    measures: list[str]
    """What both anchor and test hold: the qualities, then the times."""
    sequences: dict[str, SequenceResult]
    classes: dict[str, Mean]
    overall: Mean | None
    overall_classes: list[str]
    headings: dict[str, MeasureHeading] = {}
    """By measure. Files of earlier releases have none."""

    def __post_init__(self) -> None:
        listed = {sequence for mean in self.classes.values() for sequence in mean.sequences}
        if not self.sequences or listed - self.sequences.keys():
            raise ValueError("A sequence has no row")
        points = (point for row in self.sequences.values() for point in (*row.anchor, *row.test))
        if not self.measures or any(self.main not in point.values for point in points):
            raise ValueError("A rate point has no quality")

    @property
    def main(self) -> str:
        """The quality that every rate point has: `y`, unless anchor and test share only another."""
        return self.measures[0]

    @property
    def columns(self) -> list[str]:
        """The measures to show. JVET's table always has Y, U, V, EncT and DecT."""
        usual = (
            (*PSNR, "enc_time", "dec_time") if self.heading(self.main) == MeasureHeading.standard("y") else ()
        )
        return in_table_order([*usual, *self.measures])

    def heading(self, measure: str) -> MeasureHeading:
        return self.headings.get(measure) or MeasureHeading.standard(measure)


class Setup(msgspec.Struct, kw_only=True):
    """How the anchor or the test was run. None is not stated."""

    source: str
    software: list[str]
    environment: str | None
    parallel_coding: bool | None
    gpu_time: str | None


class Results(WithGaps, kw_only=True):
    schema: int = SCHEMA
    configurations: dict[str, ConfigurationResult]
    anchor: Setup
    test: Setup
    departures: list[str]
    notes: list[str]
    plots: bool | None = None
    points: bool | None = None
    """Whether a report shows the plots and the rate points. None leaves that to the view."""

    def __post_init__(self) -> None:
        refuse_newer(self.schema, SCHEMA, "The results have schema")
        super().__post_init__()
        if self.configurations.keys() - CONFIGURATIONS.keys():
            raise ValueError("A configuration is unknown")


def in_table_order(measures: Iterable[str]) -> list[str]:
    """Each once: the standard qualities, other metrics, then the times."""
    given = dict.fromkeys(measures)
    standard = [measure for measure in MEASURES if measure in given]
    others = [measure for measure in given if measure not in MEASURES]
    return sorted([*standard, *others], key=lambda measure: measure in TIMES)


def split_figures(figures: dict[str, float], measures: Iterable[str]) -> dict[str, Any]:
    """Figures by measure, as the three fields of Figures."""
    further = [measure for measure in measures if measure not in (*MS_SSIM, *TIMES)]
    return {
        "bd_rate": {measure: figures.get(measure) for measure in (*PLANES, *further)},
        "bd_rate_ms_ssim": {measure[-1]: figures.get(measure) for measure in MS_SSIM},
        "time": {measure: figures.get(measure) for measure in TIMES},
    }
