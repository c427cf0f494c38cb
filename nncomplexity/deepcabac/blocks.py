"""Quantising, encoding and decoding one block. Its axes are (row, tap, column)."""

from typing import NamedTuple

import numpy as np

from nncomplexity.deepcabac.fitting import fit
from nncomplexity.deepcabac.loops.entry import (
    SideInfo,
    choose_block,
    read_block,
    round_multiples,
    write_block,
)
from nncomplexity.deepcabac.loops.priors import first_contexts
from nncomplexity.deepcabac.loops.rangecoder import Ints, Values, empty_words, payload_of, words_of
from nncomplexity.deepcabac.loops.runs import PUBLISHED, Choice
from nncomplexity.deepcabac.loops.scan import UNIFORM
from nncomplexity.deepcabac.loops.trellis import cheapest_path, nearest_candidates
from nncomplexity.graph.weights import Array

TRIAL_VALUES = 1 << 15
"""How much of a block is coded in several ways to see which is smallest."""
PINNED = 1e20
"""The importance of a weight that is exactly zero: a pruned model must stay pruned."""


class Mode(NamedTuple):
    published: bool
    dependent: bool
    """The values are a path through the trellis."""


def quantise(block: Array, step: float, mode: Mode, rate_weight: float, importance: Array | float) -> Values:
    """The multiples q of `step` with the least importance·(weight/step − q)² + rate_weight·bits."""
    values = np.empty(block.shape, np.int32)
    flat = values.ravel()
    weights = block.astype(np.promote_types(block.dtype, np.float32), order="C").ravel()
    if not mode.dependent:
        round_multiples(weights, step, flat)
        if not rate_weight:
            return values
    targets = np.divide(weights, step, dtype=np.float64)
    importance = np.where(targets.reshape(block.shape), importance, np.float64(PINNED)).ravel()
    candidates = (flat.size if mode.dependent else 0, 4)
    choice = Choice(
        targets, importance, rate_weight, np.empty(candidates, np.int32), np.empty(candidates, np.float32)
    )
    if mode.dependent:
        nearest_candidates(targets, importance, choice.levels, choice.costs)
        cheapest_path(choice.levels, choice.costs, flat)
    if rate_weight:
        choose_block(choice, flat, len(values), *_plan(values, mode)[:2], mode.dependent, first_contexts())
        if mode.dependent:
            cheapest_path(choice.levels, choice.costs, flat)
    return values


def encode(values: Values, mode: Mode) -> bytes:
    """No bytes stand for all zeros. `values` is C-contiguous."""
    if not (values.flat[0] or values.any()):
        return b""
    side, weights, payload = _plan(values, mode)
    return payload or _write(values, side, weights, mode.dependent)


def decode(payload: bytes | memoryview, shape: tuple[int, ...], mode: Mode) -> Values:
    values = np.zeros(shape, np.int32)
    if payload:
        read_block(words_of(payload), values.ravel(), shape[0], shape[1], *mode, first_contexts())
    return values


def _plan(values: Values, mode: Mode) -> tuple[SideInfo, Ints, bytes | None]:
    """How to code the block, and its payload if a trial has made that already."""
    if mode.published:
        return SideInfo(PUBLISHED), np.zeros((1, 1), np.int64), None
    sides, weights = fit(values, mode.dependent)
    if len(sides) == 1:
        return sides[0], weights, None
    # Only the start of a path is itself a path, so the trellis cannot skip rows.
    every = max(min(values.size // TRIAL_VALUES, len(values) // 16), 1)
    trial = values[: len(values) // every] if mode.dependent else np.ascontiguousarray(values[::every])
    payloads = {side: _write(trial, side, weights, mode.dependent) for side in sides}
    # The running averages have not settled in a sample, so they will do better than it shows.
    handicap = 1 if every == 1 else 1.005
    best = min(sides, key=lambda side: len(payloads[side]) * (handicap if side.texture == UNIFORM else 1))
    return best, weights, payloads[best] if every == 1 else None


def _write(values: Values, side: SideInfo, weights: Ints, dependent: bool) -> bytes:
    words = empty_words(values.size)
    filled = write_block(words, values.ravel(), len(values), side, weights, dependent, first_contexts())
    return payload_of(words, filled) or b"\0"
