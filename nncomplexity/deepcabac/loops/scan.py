"""The walk over a block, which predicts each value's mean and the size of its residual.

A block has rows (output channels), taps (positions in a kernel) and columns (input channels), in that order.
A *line* is one tap of one row. Its predictions need earlier lines only, so they are made many at a time.

The mean is a sent combination of the kernel's earlier taps, plus the average residual of this column and of
this line so far, which counts less in a quiet kernel.
The size is the product of running averages for the tap, the column and the row, blended with the
residuals of this kernel so far.
"""

from typing import NamedTuple

import numpy as np

from nncomplexity.deepcabac.compiling import inlined
from nncomplexity.deepcabac.loops.predictive import UNIT_BITS, class_of
from nncomplexity.deepcabac.loops.rangecoder import Coder, Ints, Values
from nncomplexity.deepcabac.loops.runs import (
    PUBLISHED,
    SPARSE,
    Choice,
    Model,
    Run,
    choose_run,
    code_all,
    code_run,
)

CHOOSE = 3
USUAL, PATCHY, UNIFORM = range(3)
"""Textures. In a patchy block some kernels are all but dead, so a kernel's own residuals count most.
In a uniform one all values are alike, and running averages would only add noise."""
RATIO_BITS = 12
EVEN = 1 << RATIO_BITS
LARGEST_RATIO = EVEN << 8
LARGEST_RESIDUAL = 1 << 28
"""In 256ths. Larger ones count as this much, so that no sum overflows."""

# How many observations each running average's starting value counts as.
TAP_SIZE_PRIOR = 32
ROW_SIZE_PRIOR = 8
COLUMN_MEAN_PRIOR = 128
LINE_MEAN_PRIOR = 256
KERNEL_SIZE_PRIOR = 4
LEAST_SIZE = 4
SHORTEST_RUN, LONGEST_RUN = 2, 64
"""Values that share one state of the row's averages. Runs grow as the averages settle."""


class Predictor(NamedTuple):
    rows: int
    columns: int
    weights: Ints
    """`weights[tap, earlier tap]`, in 256ths."""
    size: int
    """The block's mean residual, in 1024ths."""
    gain: int
    """Scales means and sizes, in 65536ths, into the units that the contexts expect."""
    offset: int
    """What the values are centred on, such as the zero point of unsigned weights."""
    texture: int


class Averages(NamedTuple):
    """Running sums. Ratios are residuals over their tap's usual size, in units of `EVEN`."""

    tap_sizes: Ints
    column_ratios: Ints
    column_factors: Ints
    column_residuals: Ints
    kernel_ratios: Ints
    from_taps: Ints
    means: Ints
    classes: Ints


@inlined
def walk(
    job: int,
    coder: Coder,
    words: Ints,
    model: Model,
    values: Values,
    predictor: Predictor,
    sums: Averages,
    choice: Choice,
) -> Coder:
    tap_sizes, column_ratios, column_factors, column_residuals = sums[:4]
    kernel_ratios, from_taps, means, classes = sums[4:]
    if model.kind == PUBLISHED:
        whole = Run(0, len(values), 0, means, classes)
        if job == CHOOSE:
            return choose_run(coder, 0, words, model, values, whole, choice)[0]
        return code_all(job, PUBLISHED, coder, 0, words, model, values, whole)[0]
    columns, taps = predictor.columns, len(predictor.weights)
    keep = -int(model.kind != SPARSE)
    kernel_prior = 1 if predictor.texture == PATCHY else 4 * KERNEL_SIZE_PRIOR  # In quarters of a tap.
    drift_limit = 0 if predictor.texture == UNIFORM else EVEN
    state = 0
    rows_seen = 0
    prior = EVEN + 4 * EVEN // taps
    for row in range(predictor.rows):
        inverse = (EVEN << 24) // (rows_seen + prior)
        for column in range(columns):
            column_factors[column] = (column_ratios[column] + prior) * inverse >> 24
            kernel_ratios[column] = 0
        row_ratios = row_expected = ROW_SIZE_PRIOR * EVEN
        column_share = (1 << 24) // (row + COLUMN_MEAN_PRIOR)
        for tap in range(taps):
            line = (row * taps + tap) * columns
            sizes = tap_sizes[tap] + TAP_SIZE_PRIOR * predictor.size
            usual = sizes // (row * columns + TAP_SIZE_PRIOR) + LEAST_SIZE
            per_usual = (EVEN << 22) // usual
            scale = usual * predictor.gain >> RATIO_BITS
            per_tap = (4 << 16) // (4 * tap + kernel_prior)
            unexplained = 256
            for earlier in range(tap):
                unexplained -= predictor.weights[tap, earlier]
            from_taps[:] = unexplained * predictor.offset
            for earlier in range(tap):
                weight = predictor.weights[tap, earlier]
                if weight:
                    source = line - (tap - earlier) * columns
                    for column in range(columns):
                        from_taps[column] += weight * values[np.uint64(source + column)]
            line_residuals = line_sizes = 0
            first = 0
            while first < columns:
                last = min(first + min(max(tap * columns + first, SHORTEST_RUN), LONGEST_RUN), columns)
                row_factor = min(row_ratios * EVEN // row_expected, LARGEST_RATIO)
                line_mean = line_residuals // (first + LINE_MEAN_PRIOR)
                for column in range(np.uint64(first), np.uint64(last)):
                    expected = kernel_prior * row_factor * column_factors[column] >> RATIO_BITS + 2
                    ratio = min(kernel_ratios[column] + expected, LARGEST_RATIO << 6) * per_tap >> 16
                    drift = line_mean + (column_residuals[tap, column] * column_share >> 24)
                    mean = from_taps[column] + (drift * min(ratio, drift_limit) >> RATIO_BITS)
                    mean = min(max(mean, -(1 << 38)), 1 << 38)
                    means[column] = mean if keep else mean * predictor.gain >> 16
                    classes[column] = class_of(min(ratio, LARGEST_RATIO) * scale >> 16)
                if predictor.texture == UNIFORM:
                    classes[first:last] = class_of(predictor.size * predictor.gain >> 16)
                run = Run(line + first, line + last, first, means, classes)
                if job == CHOOSE:
                    coder, state = choose_run(coder, state, words, model, values, run, choice)
                else:
                    coder, state = code_run(job, coder, state, words, model, values, run)
                for column in range(np.uint64(first), np.uint64(last)):
                    value = values[np.uint64(line) + column] << 8
                    residual = min(max(value - from_taps[column], -LARGEST_RESIDUAL), LARGEST_RESIDUAL)
                    column_residuals[tap, column] += residual
                    line_residuals += residual
                    size = min(abs(value - (means[column] & keep)), LARGEST_RESIDUAL)
                    line_sizes += size
                    ratio = min(size * per_usual >> 20, LARGEST_RATIO)
                    kernel_ratios[column] += ratio
                    row_ratios += ratio
                    row_expected += column_factors[column]
                first = last
            tap_sizes[tap] += line_sizes << (UNIT_BITS - 8)
        level = (row_ratios - ROW_SIZE_PRIOR * EVEN) // columns
        per_level = (EVEN << 20) // (level + taps * EVEN // 8)
        for column in range(columns):
            column_ratios[column] += kernel_ratios[column] * per_level >> 20
        rows_seen += level * per_level >> 20
    return coder
