"""Where the predictive model's contexts start, so that a small tensor need not pay for learning them.

Residuals are taken to be logistic. Everything is integer, so that all platforms get the same table.
"""

import functools

import numpy as np

from nncomplexity.deepcabac.loops import published
from nncomplexity.deepcabac.loops.predictive import (
    CERTAIN,
    CLASSES,
    COUNT_BITS,
    DEPTH,
    ESCAPE,
    FIRST_SHIFTED_CLASS,
    FIRST_TREE_CLASS,
    LEANS,
    NODES,
    NON_ZERO,
    SIGN,
)
from nncomplexity.deepcabac.loops.rangecoder import Ints, Values

_ONE = 1 << 30
_CLASS = np.arange(CLASSES, dtype=np.int64).reshape(-1, 1, 1)
CLASS_SIZES = ((9 + 2 * (_CLASS & 3)) << (_CLASS >> 2) >> 3).ravel()
"""The middle of each size class, in 1024ths."""
_SIZE = CLASS_SIZES.reshape(-1, 1, 1)
_LEAN = np.arange(LEANS, dtype=np.int64).reshape(1, -1, 1)
_LEAF = np.arange(ESCAPE + 1, dtype=np.int64)


def _decay(exponent: Ints) -> Ints:
    """e to the −exponent/1024, in units of `_ONE`."""
    power = np.maximum(_ONE - (exponent << 12), 0)
    for _ in range(8):
        power = power * power >> 30
    return power


def _logistic_tail(distance: Ints, size: Ints) -> Ints:
    """The chance of exceeding `distance` in one direction, where the mean magnitude is `size`."""
    power = _decay(distance * 1420 // size)
    return power * _ONE // (_ONE + power)


def _node(ones: Ints | int, total: Ints | int, uses: Ints | int) -> Ints:
    chance = np.clip(np.asarray(ones) * CERTAIN // total, CERTAIN >> 10, CERTAIN - (CERTAIN >> 6))
    return np.asarray(chance << COUNT_BITS | uses)


def _table(non_zero: Ints, at_least: Ints, uses: int) -> Values:
    """`at_least[class, lean, leaf]` is the chance of that leaf or a later one. It is worth `uses` values."""
    table = np.empty((CLASSES, LEANS, NODES), np.int64)
    table[...] = _node(1, 3, 2)
    table[..., SIGN] = _node(1, 2, 4)
    table[..., NON_ZERO] = non_zero[..., 0]
    # Heavier tails than the law's, because the size is only an estimate.
    at_least = at_least + (at_least[..., :1] >> 9) * (ESCAPE + 1 - _LEAF) // 16 + ESCAPE + 1 - _LEAF
    at_least = np.concatenate([at_least, np.zeros_like(at_least[..., :1])], axis=-1)
    for depth in range(DEPTH):
        width = 1 << (DEPTH - depth)
        start, middle, end = (
            at_least[..., skip::width][..., : 1 << depth] for skip in (0, width // 2, width)
        )
        share = (start - end) * uses // at_least[..., :1]
        table[..., 1 << depth : 2 << depth] = _node(middle - end, start - end, share + 8)
    return np.repeat(table[:, :, None], 2, axis=2).astype(np.int32).ravel()


def _dense_contexts() -> Values:
    shift = np.maximum((_CLASS - FIRST_SHIFTED_CLASS + 4) >> 2, 0)
    lean = np.where(shift, 256, 64 + 128 * _LEAN)

    def at_least(number: Ints) -> Ints:
        above = (number // 2 + 1 << 10) - 512 - lean
        below = ((number + 1) // 2 << 10) - 512 + lean
        return np.where(number, _logistic_tail(above, _SIZE) + _logistic_tail(abs(below), _SIZE), _ONE)

    numbers = (_LEAF << shift) + (_CLASS < FIRST_TREE_CLASS)
    non_zero = at_least(np.ones(1, np.int64)) + (_SIZE << 17) * (_CLASS < FIRST_TREE_CLASS)
    return _table(_node(non_zero, _ONE, 8), at_least(numbers), uses=100)


def _sparse_contexts() -> Values:
    geometric = np.broadcast_to(_decay(_LEAF * 300), (CLASSES, LEANS, ESCAPE + 1))
    return _table(_node(_SIZE, _SIZE + 1024, 6), geometric, uses=8)


@functools.cache
def first_contexts() -> tuple[Values, Values, Values]:
    """For each kind of block: published, dense and sparse."""
    return published.fresh_contexts(), _dense_contexts(), _sparse_contexts()
