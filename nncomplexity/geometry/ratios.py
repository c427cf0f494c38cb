"""Exact factors along the width and the height."""

from fractions import Fraction
from math import floor, isqrt
from typing import NamedTuple

from nncomplexity.support.sizes import Size


class Ratios(NamedTuple):
    across: Fraction
    down: Fraction

    @classmethod
    def of(cls, factor: Size | Fraction | int) -> "Ratios":
        return cls(*map(Fraction, factor if isinstance(factor, tuple) else (factor, factor)))

    def times(self, other: "Ratios | Size") -> "Ratios":
        return Ratios(self.across * other[0], self.down * other[1])

    def over(self, other: "Ratios | Size") -> "Ratios":
        return Ratios(self.across / other[0], self.down / other[1])

    @property
    def area(self) -> Fraction:
        return self.across * self.down

    @property
    def size(self) -> Size:
        """Rounded down to whole samples."""
        return Size(max(floor(self.across), 1), max(floor(self.down), 1))

    @property
    def is_plain(self) -> bool:
        """Whether both are the same whole number, or its reciprocal."""
        return self.across == self.down and 1 in (self.across.numerator, self.across.denominator)

    def __str__(self) -> str:
        return f"{self.across}×{self.down}"


ONE, TWO, HALF = Ratios.of(1), Ratios.of(2), Ratios.of(Fraction(1, 2))


def square_root(number: Fraction) -> Fraction | None:
    """None unless it is exact."""
    root = Fraction(isqrt(number.numerator), isqrt(number.denominator))
    return root if root * root == number else None
