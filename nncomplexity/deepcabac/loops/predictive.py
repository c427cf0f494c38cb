"""The binarisation and the contexts of the predictive model.

A value comes with a predicted `mean`, in 256ths, and a `size_class`: the expected size of its residual, in
quarter octaves. The class picks the contexts, and how many low bits are too even to be worth modelling.
The remaining bits go down a binary tree of fixed depth, which needs no branches.
"""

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

UNIT_BITS = 10
"""Sizes are in 1024ths."""
CLASSES = 128
FIRST_TREE_CLASS = 35
"""Below it most residuals are zero, and a flag says so first."""
FIRST_SHIFTED_CLASS = 45
LEANS = 4
"""Classes of the distance from the mean to the integer that the residual is taken from."""

DEPTH = 4
ESCAPE = (1 << DEPTH) - 1
# The nodes of a context. 1 … 15 are the tree, and those after SIGN the Exp-Golomb prefix.
NON_ZERO, SIGN, NODES = 0, 16, 32

COUNT_BITS = 10
CERTAIN = 1 << 21
"""A node holds its chance of a 1 and, in the low bits, how often it was used."""
_RATES = (65536 // (np.arange(1 << COUNT_BITS) + 2)).astype(np.int32)


@inlined
def class_of(size: int) -> int:
    size = max(size, 4)
    octave = floor_log2(size)
    return min(4 * octave + (size >> (octave - 2) & 3), CLASSES - 1)


@inlined
def _context(size_class: int, lean: int, quantiser: int) -> int:
    return ((size_class * LEANS + lean) * 2 + quantiser) * NODES


@inlined
def _code(job: int, coder: Coder, words: Ints, contexts: Values, at: int, bit: int) -> tuple[Coder, int]:
    return _code_node(job, coder, words, contexts, at, contexts[np.uint64(at)], bit)


@inlined
def _code_node(
    job: int, coder: Coder, words: Ints, contexts: Values, at: int, node: int, bit: int
) -> tuple[Coder, int]:
    coder, bit = code_bin(job, coder, words, node >> 15 | 1, bit)
    if job != COUNT:
        uses = node & ((1 << COUNT_BITS) - 1)
        change = ((-bit & (CERTAIN - 1)) - (node >> COUNT_BITS)) * _RATES[np.uint64(uses)] >> 16
        contexts[np.uint64(at)] = node + (change << COUNT_BITS) + (uses < (1 << COUNT_BITS) - 1)
    return coder, bit


@inlined
def _code_natural(
    job: int, coder: Coder, words: Ints, contexts: Values, at: int, shift: int, number: int
) -> tuple[Coder, int]:
    """The high part in the tree, or beyond it in Exp-Golomb; then `shift` plain bits."""
    leaf = min(number >> shift, ESCAPE)
    branch, node = 1, contexts[np.uint64(at + 1)] + 0
    for later in range(DEPTH - 1, -1, -1):
        # Both children are fetched before the decision, which then need not wait for memory.
        left, right = contexts[np.uint64(at + 2 * branch)], contexts[np.uint64(at + 2 * branch + 1)]
        coder, bit = _code_node(job, coder, words, contexts, at + branch, node, leaf >> later & 1)
        branch, node = 2 * branch + bit, right + ((left - right) & (bit - 1))
    high = branch - (1 << DEPTH)
    if high == ESCAPE:
        rest = (number >> shift) - ESCAPE + 1
        length = 0
        while length + shift < LONGEST_PREFIX:
            prefix = at + min(SIGN + 1 + length, NODES - 1)
            coder, more = _code(job, coder, words, contexts, prefix, int(length < floor_log2(rest)))
            if not more:
                break
            length += 1
        coder, tail = code_plain_bits(job, coder, words, length, rest)
        high += (1 << length) + tail - 1
    coder, low = code_plain_bits(job, coder, words, shift, number)
    return coder, high << shift | low


@inlined
def code_dense(
    job: int,
    coder: Coder,
    words: Ints,
    contexts: Values,
    mean: int,
    size_class: int,
    quantiser: int,
    level: int,
) -> tuple[Coder, int]:
    """The residual, mirrored so that the mean leans to its positive side, in the order 0, 1, −1, 2, …"""
    centre = (mean + 128) >> 8
    offset = mean - (centre << 8)
    mirror = offset >> 63
    residual = ((level - centre) ^ mirror) - mirror
    number = 2 * abs(residual) - int(residual > 0)
    shift = max((size_class - FIRST_SHIFTED_CLASS + 4) >> 2, 0)
    fine = (shift - 1) >> 63
    at = _context(size_class, min(abs(offset) >> 5, LEANS - 1) & fine, quantiser & fine)
    flagged = int(size_class < FIRST_TREE_CLASS)
    if flagged:
        coder, non_zero = _code(job, coder, words, contexts, at + NON_ZERO, int(number != 0))
        if not non_zero:
            return coder, centre
    coder, number = _code_natural(job, coder, words, contexts, at, shift, number - flagged)
    number += flagged
    mirror ^= (number & 1) - 1
    return coder, centre + (((number + 1) >> 1 ^ mirror) - mirror)


@inlined
def code_sparse(
    job: int,
    coder: Coder,
    words: Ints,
    contexts: Values,
    mean: int,
    size_class: int,
    quantiser: int,
    least: int,
    shift: int,
    level: int,
) -> tuple[Coder, int]:
    """For pruned weights: non-zero?; against the mean's sign?; how far above the `least` magnitude.

    `mean` and `size_class` are relative to the usual non-zero magnitude.
    """
    lean = min(max(floor_log2(abs(mean) | 1) - 3, 0), LEANS - 1)
    at = _context(size_class & ~1, lean, quantiser) + NON_ZERO
    coder, non_zero = _code(job, coder, words, contexts, at, int(level != 0))
    if not non_zero:
        return coder, 0
    mirror = int(mean < 0)
    coder, against = _code(job, coder, words, contexts, _context(0, lean, 0) + SIGN, int(level < 0) ^ mirror)
    at = _context(max(size_class & ~3, 28), lean >> 1, 0)
    coder, excess = _code_natural(job, coder, words, contexts, at, shift, abs(level) - least)
    negative = against ^ mirror
    return coder, (least + excess ^ -negative) + negative
