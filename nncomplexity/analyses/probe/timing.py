"""Repeating a call until its median is steady."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

WARM_UP_CALLS = 3
WARM_UP_SECONDS = 0.25
WARM_UP_SHARE = 0.25
FEWEST_CALLS = 8
FEWEST_SECONDS = 1.0
"""Shorter series look steady too easily: a machine's speed drifts over tenths of a second."""
MOST_CALLS = 1_000_000
TOLERANCE = 0.02


class Timing(NamedTuple):
    """In seconds."""

    median: float
    quartiles: tuple[float, float]
    calls: int
    steady: bool


def warm_up(
    timed_call: Callable[[], float],
    budget: float,
    beat: Callable[[], None],
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """At least one call, and more while they cost little of the budget."""
    start, calls = clock(), 0
    while True:
        timed_call()
        beat()
        calls, spent = calls + 1, clock() - start
        if spent >= WARM_UP_SHARE * budget or (calls >= WARM_UP_CALLS and spent >= WARM_UP_SECONDS):
            return


def repeat(
    timed_call: Callable[[], float],
    budget: float,
    beat: Callable[[], None],
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """At least one call. None starts after `budget` seconds."""
    start, next_check = clock(), FEWEST_CALLS
    times: list[float] = []
    while True:
        times.append(timed_call())
        beat()
        spent = clock() - start
        if spent >= budget or len(times) >= MOST_CALLS:
            break
        if spent >= FEWEST_SECONDS and len(times) >= next_check:
            if is_steady(times):
                break
            next_check = math.ceil(len(times) * 1.2)  # Sorting after every call would outweigh short calls.
    low, _, high = statistics.quantiles(times, method="inclusive") if len(times) > 1 else times * 3
    return Timing(statistics.median(times), (low, high), len(times), is_steady(times))


def is_steady(times: Sequence[float]) -> bool:
    """Whether the median's 95% confidence interval is narrow, and both halves of the series agree."""
    count = len(times)
    if count < FEWEST_CALLS:
        return False
    ordered = sorted(times)
    median = statistics.median(ordered)
    # How many values fall below the true median is binomial, whatever their distribution.
    outside = max(math.floor((count - 1 - 1.96 * math.sqrt(count)) / 2), 0)
    reach = max(median - ordered[outside], ordered[-1 - outside] - median)
    drift = abs(statistics.median(times[: count // 2]) - statistics.median(times[count // 2 :]))
    return max(reach, drift) <= TOLERANCE * median
