"""Dependent quantisation with the eight states of ISO/IEC 15938-17.

Even states quantise to even multiples of the step, and odd states to odd multiples and zero. A *level* is
what is coded, and a *value* the multiple that it stands for.
"""

import numpy as np
from numpy.typing import NDArray

from nncomplexity.deepcabac.compiling import compiled, inlined
from nncomplexity.deepcabac.loops.rangecoder import Values

NEXT_STATE = np.array([(0, 2), (7, 5), (1, 3), (6, 4), (2, 0), (5, 7), (3, 1), (4, 6)], np.int64)
STATES = len(NEXT_STATE)
_ARRIVALS = np.array([np.flatnonzero(NEXT_STATE.ravel() == state) for state in range(STATES)], np.int64)
"""The two ways into each state, as 2 × the state before + the level's parity."""


@inlined
def value_of(level: int, odd: int) -> int:
    return 2 * level - odd * (int(level > 0) - int(level < 0))


@inlined
def level_of(value: int, odd: int) -> int:
    return (value + odd * (int(value > 0) - int(value < 0))) >> 1


@inlined
def nearest_level(target: float, odd: int, parity: int) -> int:
    size = abs(target)
    level = 2 * int((size + odd + 2 - 2 * parity) / 4) + parity
    if odd and not parity and 1 <= size < 1.5:
        level = 0  # Zero lies nearer to 3 than the grid's −1 would.
    return -level if target < 0 else level


@compiled
def nearest_candidates(
    targets: NDArray[np.float64], importance: NDArray[np.float64], levels: Values, costs: NDArray[np.float32]
) -> None:
    """The candidates when only distortion counts."""
    for index in range(len(targets)):
        for subset in range(4):
            level = nearest_level(targets[index], subset >> 1, subset & 1)
            levels[index, subset] = level
            costs[index, subset] = importance[index] * (targets[index] - value_of(level, subset >> 1)) ** 2


@compiled
def cheapest_path(levels: Values, costs: NDArray[np.float32], values: Values) -> None:
    """Viterbi's algorithm from state 0. Candidate `2 × quantiser + parity` of each value is given."""
    took_second = np.empty(len(values), np.uint8)
    totals, following = np.full(STATES, np.inf), np.empty(STATES)
    totals[0] = 0
    for index in range(len(values)):
        decisions = 0
        for state in range(STATES):
            one, other = _ARRIVALS[state, 0], _ARRIVALS[state, 1]
            first, second = (
                totals[one >> 1] + costs[index, one & 3],
                totals[other >> 1] + costs[index, other & 3],
            )
            decisions |= int(second < first) << state
            following[state] = min(first, second)
        took_second[index] = decisions
        for state in range(STATES):
            totals[state] = following[state]
    state = int(np.argmin(totals))
    for index in range(len(values) - 1, -1, -1):
        arrival = _ARRIVALS[state, took_second[index] >> state & 1]
        state = arrival >> 1
        values[index] = value_of(levels[index, arrival & 3], state & 1)
