"""What each position along one side of a tensor reads of the input.

On an endless picture this repeats: some positions further on, the same samples are read one period later.
Distances are in ticks, a fraction of a luma sample that makes every input's positions whole numbers.
"""

from dataclasses import dataclass, field
from math import gcd, lcm
from typing import NamedTuple

MOST_PHASES = 4096


class LostError(Exception):
    """A node that positions cannot be followed through. The reason goes on from the node's name."""

    def __init__(self, reason: str, whole: bool = False) -> None:
        self.reason, self.whole = reason, whole


class Move(NamedTuple):
    """Result `i` reads from ⌊(i × step + low) ÷ parts⌋ to ⌊(i × step + high) ÷ parts⌋ of its operand.

    This describes windows, transposed convolutions, resizes, pixel shuffles, slices and padding alike.
    """

    step: int
    parts: int
    low: int
    high: int
    length: int


@dataclass(slots=True, eq=False)
class Pattern:
    """The first and last tick that each position of a period reads, counted from those of position 0."""

    period: int
    lows: tuple[int, ...]
    highs: tuple[int, ...]
    moved: dict[Move, tuple["Pattern", int, int]] = field(default_factory=dict)


Span = tuple[Pattern, int, int, int, int]
"""A pattern, the first and last tick that position 0 reads, and the first and last clean position.

No padding has reached a clean position. The two cross if the input is too small to have any. This is a plain
tuple, because two are made for almost every node.
"""


def reads(span: Span) -> list[tuple[int, int]]:
    """The first and last tick of each position in a period."""
    pattern, low, high, _, _ = span
    return [(low + lower, high + higher) for lower, higher in zip(pattern.lows, pattern.highs, strict=True)]


class Spans:
    """Arithmetic on spans. Patterns are shared, so a repeated block only costs a few additions."""

    def __init__(self) -> None:
        self._patterns: dict[tuple[object, ...], Pattern] = {}
        self._joined: dict[tuple[object, ...], tuple[Pattern, int, int]] = {}

    def of_input(self, ticks: int, length: int) -> Span:
        return (self._shared(ticks, [0], [0])[0], 0, ticks - 1, 0, length - 1)

    def moved(self, span: Span, move: Move) -> Span:
        pattern, low, high, first, last = span
        pattern, lower, higher = pattern.moved.get(move) or self._move_pattern(pattern, move)
        step, parts, before, after, length = move
        first, last = -((before - first * parts) // step), (last * parts + parts - 1 - after) // step
        return (pattern, low + lower, high + higher, max(first, 0), min(last, length - 1))

    def joined(self, one: Span, other: Span) -> Span:
        if one is other:
            return one
        pattern, low, high, first, last = one
        other_pattern, other_low, other_high, other_first, other_last = other
        first, last = max(first, other_first), min(last, other_last)
        if pattern is other_pattern:
            return (pattern, min(low, other_low), max(high, other_high), first, last)
        key = (pattern, other_pattern, other_low - low, other_high - high)
        if key not in self._joined:
            self._joined[key] = self._join_patterns(*key)
        pattern, lower, higher = self._joined[key]
        return (pattern, low + lower, high + higher, first, last)

    def _move_pattern(self, pattern: Pattern, move: Move) -> tuple[Pattern, int, int]:
        cycle = move.parts * len(pattern.lows)
        phases = range(_checked(cycle // gcd(move.step, cycle)))
        lows = _at(pattern.lows, pattern.period, [(i * move.step + move.low) // move.parts for i in phases])
        highs = _at(
            pattern.highs, pattern.period, [(i * move.step + move.high) // move.parts for i in phases]
        )
        pattern.moved[move] = self._shared(pattern.period * len(phases) * move.step // cycle, lows, highs)
        return pattern.moved[move]

    def _join_patterns(
        self, one: Pattern, other: Pattern, lower: int, higher: int
    ) -> tuple[Pattern, int, int]:
        if one.period * len(other.lows) != other.period * len(one.lows):
            raise LostError("combines maps whose positions are not equally far apart")
        phases = list(range(_checked(lcm(len(one.lows), len(other.lows)))))
        lows = zip(_at(one.lows, one.period, phases), _at(other.lows, other.period, phases), strict=True)
        highs = zip(_at(one.highs, one.period, phases), _at(other.highs, other.period, phases), strict=True)
        return self._shared(
            lcm(one.period, other.period),
            [min(own, theirs + lower) for own, theirs in lows],
            [max(own, theirs + higher) for own, theirs in highs],
        )

    def _shared(self, period: int, lows: list[int], highs: list[int]) -> tuple[Pattern, int, int]:
        """The pattern, and the two ticks that it is counted from."""
        if period.bit_length() > 64:
            raise LostError("takes strides far beyond any picture")
        key = (period, tuple(low - lows[0] for low in lows), tuple(high - highs[0] for high in highs))
        if key not in self._patterns:
            self._patterns[key] = Pattern(*key)
        return self._patterns[key], lows[0], highs[0]


def _at(ticks: tuple[int, ...], period: int, positions: list[int]) -> list[int]:
    phases = len(ticks)
    return [ticks[position % phases] + position // phases * period for position in positions]


def _checked(phases: int) -> int:
    if phases > MOST_PHASES:
        raise LostError(f"makes a pattern that takes more than {MOST_PHASES:,} positions to repeat")
    return phases
