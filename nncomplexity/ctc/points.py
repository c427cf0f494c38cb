"""The rate points of an anchor or a test, whether they come from logs or from a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nncomplexity.ctc.logs import Structure
from nncomplexity.report.results import MeasureHeading
from nncomplexity.support.sizes import Size

KBPS, BPP, BITS, UNSTATED = "kbit/s", "bit/pixel", "bits", ""
AVERAGE = "Average"
"""The name of a curve that belongs to no one sequence."""


@dataclass
class Point:
    qp: float | None
    sources: list[str]
    fault: str = ""
    """Why the point cannot be used, if it cannot."""
    rate: float = 0.0
    values: dict[str, float] = field(default_factory=dict)
    frames: int | None = None
    fps: float | None = None
    """The frame rate that the bit rate was computed with."""
    size: Size | None = None
    start: int | None = None
    bit_depth: int | None = None
    structures: list[Structure] = field(default_factory=list)
    sei_bits: int = 0
    """Added to the logged rate, because the log tells the size of its bitstream."""
    elapsed_only: bool = False
    """The encoder's time is elapsed time, although user time was asked for."""


def qps_of(curve: Iterable[Point]) -> frozenset[float]:
    return frozenset(point.qp for point in curve if point.qp is not None)


@dataclass
class Experiment:
    unit: str
    curves: dict[str, dict[str, list[Point]]] = field(default_factory=dict)
    """By configuration, then by sequence."""
    classes: dict[str, str] = field(default_factory=dict)
    """The class that a table gives to a sequence."""
    configuration_guessed: bool = False
    has_data_sets: bool = False
    """Its classes are data sets, which also keep the sequences of the test conditions that they hold."""
    headings: dict[str, MeasureHeading] = field(default_factory=dict)
    """For the measures that are not known to be the standard ones."""
    software: list[str] = field(default_factory=list)
    environment: str | None = None
    parallel_coding: bool | None = None
    notes: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """Failed runs that cannot be given to a point."""

    def add(self, configuration: str, sequence: str, point: Point) -> None:
        self.curves.setdefault(configuration, {}).setdefault(sequence, []).append(point)

    def heading(self, measure: str) -> MeasureHeading:
        return self.headings.get(measure) or MeasureHeading.standard(measure)

    def points(self) -> list[Point]:
        return [point for curves in self.curves.values() for curve in curves.values() for point in curve]
