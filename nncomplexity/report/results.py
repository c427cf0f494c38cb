"""Coding results, as plain data."""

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
MEASURES = {plane: f"{plane.upper()}-PSNR" for plane in PSNR}
MEASURES |= {measure: f"{measure[-1].upper()}-MS-SSIM" for measure in MS_SSIM}
MEASURES |= dict(zip(TIMES, ("EncT", "DecT", "EncT GPU", "DecT GPU"), strict=True))
"""What a rate point can hold, and the title of the column that compares it."""


class RatePoint(msgspec.Struct, frozen=True, kw_only=True):
    qp: float | None
    rate: float
    frames: int | None
    values: dict[str, float]
    """By the keys of MEASURES: PSNR in dB, MS-SSIM from 0 to 1, times in seconds."""
    sources: list[str]

    def __post_init__(self) -> None:
        if "y" not in self.values:
            raise ValueError("A rate point has no Y-PSNR")


class Figures(msgspec.Struct, kw_only=True):
    """One row of the table, in percent. None is unknown: never measured, or named in `withheld`."""

    bd_rate: dict[str, float | None]
    bd_rate_ms_ssim: dict[str, float | None]
    time: dict[str, float | None]
    withheld: list[str]

    def __post_init__(self) -> None:
        if not (
            self.bd_rate.keys() == self.bd_rate_ms_ssim.keys() == {*PLANES} and self.time.keys() == {*TIMES}
        ):
            raise ValueError("A row lacks a figure")

    def figure(self, measure: str) -> float | None:
        if measure in MS_SSIM:
            return self.bd_rate_ms_ssim[measure[-1]]
        return self.time[measure] if measure in TIMES else self.bd_rate[measure]


class SequenceResult(Figures, kw_only=True):
    sequence_class: str = msgspec.field(name="class")
    rate_unit: str
    anchor: list[RatePoint]
    test: list[RatePoint]


class Mean(Figures, kw_only=True):
    sequences: list[str]
    absent: list[str]
    """Sequences that belong in this mean and were not tested."""
    partial: bool


class ConfigurationResult(msgspec.Struct, kw_only=True):
    measures: list[str]
    """What both anchor and test hold, by the keys of MEASURES."""
    sequences: dict[str, SequenceResult]
    classes: dict[str, Mean]
    overall: Mean | None
    overall_classes: list[str]

    def __post_init__(self) -> None:
        if not self.sequences or any(
            {*mean.sequences} - self.sequences.keys() for mean in self.classes.values()
        ):
            raise ValueError("A sequence has no row")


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


def split_figures(figures: dict[str, float]) -> dict[str, Any]:
    """Figures by measure, as the three fields of Figures."""
    return {
        "bd_rate": {plane: figures.get(plane) for plane in PLANES},
        "bd_rate_ms_ssim": {measure[-1]: figures.get(measure) for measure in MS_SSIM},
        "time": {measure: figures.get(measure) for measure in TIMES},
    }
