"""The loops that Python calls: write, read or choose the values of one block.

A predictive block starts with its `SideInfo` and the weights of its taps. A published block has neither.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncomplexity.deepcabac.compiling import compiled, inlined
from nncomplexity.deepcabac.loops.predictive import code_dense
from nncomplexity.deepcabac.loops.priors import CLASS_SIZES
from nncomplexity.deepcabac.loops.rangecoder import (
    FULL_SPAN,
    READ,
    WRITE,
    Coder,
    Ints,
    Values,
    code_natural,
    code_plain_bits,
    finish_writing,
    floor_log2,
)
from nncomplexity.deepcabac.loops.runs import DENSE, PUBLISHED, SPARSE, Choice, Model
from nncomplexity.deepcabac.loops.scan import CHOOSE, USUAL, Averages, Predictor, walk

LARGEST_WEIGHT = 1 << 11
"""Of a tap, in 256ths."""
Priors = tuple[Values, Values, Values]


class SideInfo(NamedTuple):
    """What the encoder found out about a block, and sends ahead of it."""

    kind: int
    size_class: int = 0
    offset: int = 0
    least: int = 0
    """The smallest non-zero level of a sparse block."""
    excess: int = 0
    """By how much its non-zero levels exceed that on average, in quarters."""
    precision: int = 0
    """The taps' weights are multiples of 2 to the −(precision + 1), or with 0 are all zero."""
    weight_class: int = 0
    texture: int = USUAL


@inlined
def _code_side(job: int, coder: Coder, words: Ints, side: SideInfo, taps: int) -> tuple[Coder, SideInfo]:
    offset = least = excess = precision = weight_class = 0
    coder, sparse = code_plain_bits(job, coder, words, 1, int(side.kind == SPARSE))
    coder, texture = code_plain_bits(job, coder, words, 2, side.texture)
    coder, size_class = code_plain_bits(job, coder, words, 7, side.size_class)
    if sparse:
        coder, least = code_natural(job, coder, words, side.least)
        coder, excess = code_natural(job, coder, words, side.excess)
    else:
        coder, folded = code_natural(job, coder, words, 2 * abs(side.offset) - int(side.offset > 0))
        offset = (folded + 1) >> 1 if folded & 1 else -(folded >> 1)
    if taps > 1:
        coder, precision = code_plain_bits(job, coder, words, 3, side.precision)
    if precision:
        coder, weight_class = code_plain_bits(job, coder, words, 7, side.weight_class)
    return coder, SideInfo(
        DENSE + sparse, size_class, offset, least, excess, precision, weight_class, texture
    )


@inlined
def _code_weights(
    job: int, coder: Coder, words: Ints, contexts: Values, side: SideInfo, weights: Ints
) -> Coder:
    unit = 7 - side.precision
    for tap in range(len(weights) if side.precision else 0):
        for earlier in range(tap):
            weight = weights[tap, earlier] >> unit
            coder, weight = code_dense(job, coder, words, contexts, 0, side.weight_class, 0, weight)
            weights[tap, earlier] = min(max(weight << unit, -LARGEST_WEIGHT), LARGEST_WEIGHT)
    return coder


@compiled
def _start(
    side: SideInfo, weights: Ints, rows: int, count: int, dependent: bool, priors: Priors
) -> tuple[Model, Predictor, Averages]:
    taps = len(weights)
    columns = 0 if side.kind == PUBLISHED else count // (rows * taps)
    gain = 65536 >> int(dependent)  # A level of the trellis is half a value.
    if side.kind == SPARSE:
        gain = max(4 * gain // max(4 * side.least + side.excess, 4), 1)
    shift = max(floor_log2(side.excess + 2) - 3, 0)
    lines = np.zeros((6, columns), np.int64)
    of_taps, residuals = np.zeros(taps, np.int64), np.zeros((taps, columns), np.int64)
    return (
        Model(side.kind, dependent, priors[side.kind].copy(), side.least, shift),
        Predictor(rows, columns, weights, CLASS_SIZES[side.size_class], gain, side.offset, side.texture),
        Averages(of_taps, lines[0], lines[1], residuals, lines[2], lines[3], lines[4], lines[5]),
    )


@compiled
def _no_choice() -> Choice:
    return Choice(np.empty(0), np.empty(0), 0.0, np.empty((0, 4), np.int32), np.empty((0, 4), np.float32))


@compiled
def write_block(
    words: Ints, values: Values, rows: int, side: SideInfo, weights: Ints, dependent: bool, priors: Priors
) -> int:
    """Returns how many words are filled."""
    coder = (0, FULL_SPAN, 0)
    if side.kind != PUBLISHED:
        coder, _ = _code_side(WRITE, coder, words, side, len(weights))
        coder = _code_weights(WRITE, coder, words, priors[DENSE].copy(), side, weights)
    model, predictor, averages = _start(side, weights, rows, len(values), dependent, priors)
    return finish_writing(walk(WRITE, coder, words, model, values, predictor, averages, _no_choice()), words)


@compiled
def read_block(
    words: Ints, values: Values, rows: int, taps: int, published: bool, dependent: bool, priors: Priors
) -> None:
    coder = (words[0] << 32 | words[1], FULL_SPAN, 2)
    side, weights = SideInfo(PUBLISHED, 0, 0, 0, 0, 0, 0, 0), np.zeros((taps, taps), np.int64)
    if not published:
        coder, side = _code_side(READ, coder, words, side, taps)
        coder = _code_weights(READ, coder, words, priors[DENSE].copy(), side, weights)
    model, predictor, averages = _start(side, weights, rows, len(values), dependent, priors)
    walk(READ, coder, words, model, values, predictor, averages, _no_choice())


@compiled
def choose_block(
    choice: Choice, values: Values, rows: int, side: SideInfo, weights: Ints, dependent: bool, priors: Priors
) -> None:
    """Replace `values` by the cheapest, or for the trellis note the candidates along their path."""
    model, predictor, averages = _start(side, weights, rows, len(values), dependent, priors)
    discarded = np.empty(1, np.int64)
    walk(CHOOSE, (0, FULL_SPAN, 0), discarded, model, values, predictor, averages, choice)


@compiled
def round_multiples(weights: NDArray[np.floating], step: float, values: Values) -> None:
    """Ties go away from zero."""
    for index in range(len(values)):
        target = weights[index] / step
        whole = np.trunc(target)
        values[index] = np.int32(whole + np.trunc(2 * (target - whole)))
