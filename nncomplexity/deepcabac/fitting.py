"""The encoder's look at a block: what it sends ahead so that the decoder can predict."""

from bisect import bisect

import numpy as np

from nncomplexity.deepcabac.loops import survey
from nncomplexity.deepcabac.loops.entry import SideInfo
from nncomplexity.deepcabac.loops.priors import CLASS_SIZES
from nncomplexity.deepcabac.loops.rangecoder import Ints, Values
from nncomplexity.deepcabac.loops.runs import DENSE, SPARSE
from nncomplexity.deepcabac.loops.scan import PATCHY, UNIFORM, USUAL
from nncomplexity.graph.weights import Array

MOST_KERNELS = 20_000
"""How many are looked at."""
FEWEST_FOR_TEXTURE = 1500
"""Values. With fewer, another texture saves a byte or two."""
_CLASS_LIMITS = ((CLASS_SIZES[1:] + CLASS_SIZES[:-1]) / 2048).tolist()


def fit(block: Values, dependent: bool) -> tuple[list[SideInfo], Ints]:
    """The ways to code the block that are worth a try, and the weights of its taps."""
    rows, taps, columns = block.shape
    count = min(rows * columns, MOST_KERNELS)
    kernels, places, sizes = np.empty((count, taps)), np.empty((2, count), np.int64), np.empty(count)
    offset, magnitude, zeros, ones, twos = survey.sample(block, dependent, kernels, places)
    weights, precision, weight_class = np.zeros((taps, taps), np.int64), 0, 0
    if taps > 1:
        gram = np.zeros((taps, taps))
        survey.correlate(kernels, gram)
        precision = survey.fit_taps(gram, rows * columns, weights)
    if precision:
        weight_class = _class_of(int(np.abs(weights).sum()) / (taps * (taps - 1) / 2) / (128 >> precision))
    size = survey.residual_sizes(kernels, weights, sizes)
    sides = [SideInfo(DENSE, _class_of(size), offset, 0, 0, precision, weight_class)]
    # Rounding a bell curve gives fewer zeros than this, so the rest were pruned.
    is_pruned = zeros > kernels.size / 50 and zeros * (twos + 1) > (ones + 1) * (max(ones, twos) + 1)
    if is_pruned or zeros > 0.8 * kernels.size:
        least, excess = _non_zero_levels(block, dependent)
        sparse = SideInfo(SPARSE, _class_of(magnitude), 0, least, excess, precision, weight_class)
        sides = [sparse] if least > 1 and 4 * zeros > kernels.size else [*sides, sparse]
    if texture := _other_texture(block, sizes, size, places):
        sides += [side._replace(texture=texture) for side in sides]
    return sides, weights


def _class_of(size: float) -> int:
    return bisect(_CLASS_LIMITS, size)


def _non_zero_levels(block: Values, dependent: bool) -> tuple[int, int]:
    levels = (np.abs(block[block != 0].astype(np.int64)) + dependent) >> dependent
    if not levels.size:
        return 1, 0
    least = int(levels.min())
    return least, min(round(4 * float(levels.mean() - least)), 1 << 31)


def _other_texture(block: Values, sizes: Array, mean: float, places: Ints) -> int:
    """From the mean residual of each kernel, and where that kernel lies."""
    rows, taps, columns = block.shape
    if block.size < FEWEST_FOR_TEXTURE:
        return USUAL
    if taps > 1 and mean > 4 and np.count_nonzero(sizes < mean / 10) > len(sizes) / 50:
        return PATCHY
    lines = zip(places, (rows, columns), strict=True)
    return USUAL if any(survey.groups_differ(sizes, mean, *line) for line in lines) else UNIFORM
