"""Exact factors along the width and the height."""

from fractions import Fraction
from math import floor
from typing import NamedTuple

from nncomplexity.support.sizes import Size


class Ratios(NamedTuple):
    across: Fraction
    down: Fraction

    @classmethod
    def of(cls, factor: Size | int) -> "Ratios":
        return cls(*map(Fraction, (factor, factor) if isinstance(factor, int) else factor))

    def times(self, other: "Ratios | Size") -> "Ratios":
        return Ratios(self.across * other[0], self.down * other[1])

    def over(self, other: "Ratios | Size") -> "Ratios":
        return Ratios(self.across / other[0], self.down / other[1])

    @property
    def size(self) -> Size:
        """Rounded down to whole samples."""
        return Size(max(floor(self.across), 1), max(floor(self.down), 1))

    @property
    def is_whole(self) -> bool:
        """Whether both are whole numbers, or their reciprocals."""
        return all(1 in (ratio.numerator, ratio.denominator) for ratio in self)

    def __str__(self) -> str:
        return f"{self.across}×{self.down}"


ONE = Ratios.of(1)
