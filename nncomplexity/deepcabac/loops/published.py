"""The binarisation and the contexts of the DeepCABAC paper."""

import numpy as np

from nncomplexity.deepcabac.compiling import inlined
from nncomplexity.deepcabac.loops.rangecoder import (
    COUNT,
    LONGEST_PREFIX,
    Coder,
    Ints,
    Values,
    code_bin,
    code_plain_bits,
    floor_log2,
)

UNARY_BINS = 10
FAST_RATE, SLOW_RATE = 6, 9
"""The two estimates of a context move by 1/64 and by 1/512."""
CERTAIN = 1 << 24

# Dependent quantisation has a second set of the first contexts, for its second quantiser.
_NON_ZERO, _SIGN, _GREATER = 0, 6, 9
_PREFIX = _GREATER + 4 * UNARY_BINS


def fresh_contexts() -> Values:
    return np.full(2 * (_PREFIX + LONGEST_PREFIX), CERTAIN // 2, np.int32)


@inlined
def _code(job: int, coder: Coder, words: Ints, contexts: Values, at: int, bit: int) -> tuple[Coder, int]:
    first, second = np.uint64(2 * at), np.uint64(2 * at + 1)
    fast, slow = contexts[first], contexts[second]
    coder, bit = code_bin(job, coder, words, (fast + slow) >> 9 | 1, bit)
    if job != COUNT:
        target = -bit & (CERTAIN - 1)
        contexts[first] = fast + ((target - fast) >> FAST_RATE)
        contexts[second] = slow + ((target - slow) >> SLOW_RATE)
    return coder, bit


@inlined
def code_level(
    job: int, coder: Coder, words: Ints, contexts: Values, previous: int, quantiser: int, level: int
) -> tuple[Coder, int]:
    """Non-zero?; sign; "greater than j?" up to the first no; then the rest in Exp-Golomb."""
    neighbour = int(previous != 0) + int(previous > 0)
    at = _NON_ZERO + 3 * quantiser + neighbour
    coder, more = _code(job, coder, words, contexts, at, int(level != 0))
    if not more:
        return coder, 0
    coder, negative = _code(job, coder, words, contexts, _SIGN + neighbour, int(level < 0))
    size = 1
    while size <= UNARY_BINS:
        at = _GREATER + 4 * (size - 1) + 2 * quantiser + negative
        coder, more = _code(job, coder, words, contexts, at, int(abs(level) > size))
        if not more:
            break
        size += 1
    if more:
        rest = abs(level) - UNARY_BINS
        length = 0
        while length < LONGEST_PREFIX:
            longer = int(length < floor_log2(rest))
            coder, more = _code(job, coder, words, contexts, _PREFIX + length, longer)
            if not more:
                break
            length += 1
        coder, tail = code_plain_bits(job, coder, words, length, rest)
        size = UNARY_BINS + (1 << length) + tail
    return coder, (size ^ -negative) + negative
