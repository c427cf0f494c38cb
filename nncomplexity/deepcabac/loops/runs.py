"""Coding a run of values whose predictions are known, and choosing them by rate and distortion."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncomplexity.deepcabac.compiling import inlined
from nncomplexity.deepcabac.loops.predictive import code_dense, code_sparse
from nncomplexity.deepcabac.loops.published import code_level
from nncomplexity.deepcabac.loops.rangecoder import BIT, COUNT, READ, WRITE, Coder, Ints, Values
from nncomplexity.deepcabac.loops.trellis import NEXT_STATE, level_of, nearest_level, value_of

PUBLISHED, DENSE, SPARSE = range(3)
FARTHEST = 64
"""How many levels to each side of the nearest are weighed at most. Zero always is."""


class Model(NamedTuple):
    kind: int
    dependent: bool
    contexts: Values
    least: int
    shift: int
    """`least` and `shift` describe the magnitudes of a sparse block."""


class Run(NamedTuple):
    """The predictions for values `start` … `stop`, which begin at index `first` of the two arrays."""

    start: int
    stop: int
    first: int
    means: Ints
    classes: Ints


class Choice(NamedTuple):
    """What rate-distortion quantisation reads and, for the trellis, writes. All is in units of the step."""

    targets: NDArray[np.float64]
    importance: NDArray[np.float64]
    rate_weight: float
    levels: Values
    costs: NDArray[np.float32]
    """With `levels`: for each value, the best even and odd level of each of the two quantisers."""


@inlined
def _code(
    job: int,
    kind: int,
    coder: Coder,
    words: Ints,
    model: Model,
    mean: int,
    context: int,
    odd: int,
    level: int,
) -> tuple[Coder, int]:
    """`context` is the previous value for the published contexts, and else the size class."""
    if kind == PUBLISHED:
        return code_level(job, coder, words, model.contexts, context, odd, level)
    if kind == SPARSE:
        return code_sparse(
            job, coder, words, model.contexts, mean, context, odd, model.least, model.shift, level
        )
    if model.dependent:
        mean = (mean + odd * min(max(mean, -256), 256)) >> 1
    return code_dense(job, coder, words, model.contexts, mean, context, odd, level)


@inlined
def _prediction(kind: int, values: Values, run: Run, index: int) -> tuple[int, int]:
    if kind == PUBLISHED:
        return 0, np.int64(values[index - 1] if index else 0)  # type: ignore[return-value]
    at = np.uint64(run.first + index - run.start)
    return run.means[at], run.classes[at]


@inlined
def code_all(
    job: int, kind: int, coder: Coder, state: int, words: Ints, model: Model, values: Values, run: Run
) -> tuple[Coder, int]:
    for index in range(run.start, run.stop):
        mean, context = _prediction(kind, values, run, index)
        level = int(values[np.uint64(index)]) + 0 if job == WRITE else 0
        if job == WRITE and model.dependent:
            level = level_of(level, state & 1)
        coder, level = _code(job, kind, coder, words, model, mean, context, state & 1, level)
        if model.dependent:
            level, state = value_of(level, state & 1), NEXT_STATE[state, level & 1]
        if job == READ:
            values[np.uint64(index)] = level
    return coder, state


@inlined
def code_run(
    job: int, coder: Coder, state: int, words: Ints, model: Model, values: Values, run: Run
) -> tuple[Coder, int]:
    """Write or read. `state` is that of dependent quantisation. Each kind gets a loop of its own."""
    if model.kind == DENSE:
        return code_all(job, DENSE, coder, state, words, model, values, run)
    return code_all(job, SPARSE, coder, state, words, model, values, run)


@inlined
def _cheapest(
    words: Ints, model: Model, mean: int, context: int, choice: Choice, index: int, odd: int, parity: int
) -> tuple[int, float]:
    """The level with the least F·(target − value)² + λ·bits, of the given parity if there is a trellis."""
    target, importance = choice.targets[index], choice.importance[index]
    stride = 2 if model.dependent else 1
    nearest = nearest_level(target, odd, parity) if model.dependent else int(np.floor(target + 0.5))
    best, least = nearest, np.inf
    for side in range(3 - parity):
        for distance in range(side == 1, FARTHEST if side < 2 else 1):
            level = (nearest + distance * stride, nearest - distance * stride, 0)[side]
            value = value_of(level, odd) if model.dependent else level
            cost = importance * (target - value) ** 2
            if cost >= least:
                break  # The error alone rules out this level, and all beyond it.
            if 0 < abs(level) < model.least:
                continue
            counted, _ = _code(COUNT, model.kind, (0, 0, 0), words, model, mean, context, odd, level)
            cost += choice.rate_weight * counted[0] / BIT
            if cost < least:
                best, least = level, cost
    return best, least


@inlined
def choose_run(
    coder: Coder, state: int, words: Ints, model: Model, values: Values, run: Run, choice: Choice
) -> tuple[Coder, int]:
    """Choose each value with the present contexts, then write it to move them on.

    For the trellis the values stay as they are, and only the candidates are noted.
    """
    for index in range(run.start, run.stop):
        mean, context = _prediction(model.kind, values, run, index)
        for subset in range(4 if model.dependent else 1):
            level, cost = _cheapest(words, model, mean, context, choice, index, subset >> 1, subset & 1)
            if model.dependent:
                choice.levels[index, subset], choice.costs[index, subset] = level, cost
            else:
                values[index] = level
        level = level_of(values[index], state & 1) if model.dependent else values[index] + 0
        coder, _ = _code(WRITE, model.kind, coder, words, model, mean, context, state & 1, level)
        if model.dependent:
            state = NEXT_STATE[state, level & 1]
    return coder, state
