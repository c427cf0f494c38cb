"""The encoder's look at a block: what it sends ahead so that the decoder can predict.

Floating point is harmless here. It can change what is sent, but not how that is decoded.
"""

import numpy as np

from nncomplexity.deepcabac.layout import Array
from nncomplexity.deepcabac.loops.entry import LARGEST_WEIGHT, Side
from nncomplexity.deepcabac.loops.priors import CLASS_SIZES
from nncomplexity.deepcabac.loops.rangecoder import Ints, Values
from nncomplexity.deepcabac.loops.runs import DENSE, SPARSE
from nncomplexity.deepcabac.loops.scan import PATCHY, UNIFORM, USUAL

MOST_KERNELS = 20_000
"""How many are looked at, roughly."""
FEWEST_FOR_TEXTURE = 1500
"""Values. With fewer, another texture saves a byte or two."""
_SPREAD = np.sort(np.arange(MOST_KERNELS) * 0.6180339887 % 1)  # A fixed stride could keep to a few columns.
_UNITS = 2.0 ** -np.arange(2, 9).reshape(-1, 1, 1)
_CLASS_LIMITS = (CLASS_SIZES[1:] + CLASS_SIZES[:-1]) / 2048


def fit(block: Values, dependent: bool) -> tuple[list[Side], Ints]:
    """The ways to code the block that are worth a try, and the weights of its taps."""
    rows, taps, columns = block.shape
    count = rows * columns
    if count > 2 * MOST_KERNELS:
        row, column = np.divmod((_SPREAD * count).astype(np.int64), columns)
        kernels = block[row, :, column].astype(np.float64)
    else:
        row, column = np.divmod(np.arange(count), columns)
        kernels = block.transpose(0, 2, 1).reshape(-1, taps).astype(np.float64)
    magnitudes = np.abs(kernels)
    offset = _offset(kernels)
    kernels -= offset
    weights, precision = _tap_weights(kernels, count)
    weight_class = 0
    if precision:
        kernels -= kernels @ (weights.T / 256)
        weight_class = _class_of(np.abs(weights).sum() / (taps * (taps - 1) / 2) / (128 >> precision))
    sizes = np.abs(kernels) @ np.full(taps, 1 / taps)
    sides = [Side(DENSE, _class_of(sizes.sum() / len(sizes)), offset, 0, 0, precision, weight_class)]
    zeros, ones, twos = (np.count_nonzero(magnitudes <= limit << dependent) for limit in range(3))
    ones, twos = ones - zeros, twos - ones
    # Rounding a bell curve gives fewer zeros than this, so the rest were pruned.
    is_pruned = zeros > magnitudes.size / 50 and zeros * (twos + 1) > (ones + 1) * (max(ones, twos) + 1)
    if is_pruned or zeros > 0.8 * magnitudes.size:
        least, excess = _non_zero_levels(block, dependent)
        sparse = Side(SPARSE, _class_of(magnitudes.mean()), 0, least, excess, precision, weight_class)
        sides = [sparse] if least > 1 and 4 * zeros > magnitudes.size else [*sides, sparse]
    return [
        side._replace(texture=texture) for texture in _textures(sizes, row, column, taps) for side in sides
    ], weights


def _non_zero_levels(block: Values, dependent: bool) -> tuple[int, int]:
    levels = (np.abs(block[block != 0].astype(np.int64)) + dependent) >> dependent
    if not levels.size:
        return 1, 0
    least = int(levels.min())
    return least, min(round(4 * float(levels.mean() - least)), 1 << 31)


def _textures(sizes: Array, row: Ints, column: Ints, taps: int) -> list[int]:
    """From the mean residual of each kernel, and where that kernel lies."""
    if len(sizes) * taps < FEWEST_FOR_TEXTURE:
        return [USUAL]
    mean = sizes.sum() / len(sizes)
    if taps > 1 and mean > 4 and np.count_nonzero(sizes < mean / 10) > len(sizes) / 50:
        return [USUAL, PATCHY]
    deviations = sizes - mean
    variance = deviations @ deviations / len(sizes)
    for group in (row, column):
        # An analysis of variance: do rows, or columns, differ much more than chance would have them?
        members = np.bincount(group)
        between = (np.bincount(group, deviations) ** 2 / np.maximum(members, 1)).sum()
        if between > 2.5 * variance * np.count_nonzero(members):
            return [USUAL]
    return [USUAL, UNIFORM]


def _class_of(size: float) -> int:
    return int(_CLASS_LIMITS.searchsorted(size))


def _offset(kernels: Array) -> int:
    """The mean, if it lies far enough from zero to be worth its bits."""
    flat = kernels.ravel()
    mean = float(flat.sum()) / flat.size
    return round(mean) if mean**2 * min(flat.size / 16, 100) > flat @ flat / flat.size else 0


def _tap_weights(kernels: Array, count: int) -> tuple[Ints, int]:
    """Least squares for each tap from those before it, at the precision that saves most bits in all."""
    taps = kernels.shape[1]
    if taps == 1:
        return np.zeros((1, 1), np.int64), 0
    # Bits go by relative error, so large kernels must not outweigh the others.
    energy = np.einsum("kt,kt->k", kernels, kernels)[:, None] / taps
    gram = kernels.T @ (kernels / (energy + energy.mean() / 10 + 0.1)) / len(kernels)
    identity = np.eye(taps)
    gram += identity * (gram.trace() / taps * 1e-4 + 1e-9)
    lower = np.linalg.cholesky(gram)
    exact = np.tril(identity - np.linalg.inv(lower / lower.diagonal()), -1)
    multiples = np.rint(exact.clip(-LARGEST_WEIGHT / 256, LARGEST_WEIGHT / 256) / _UNITS)
    filters = identity - multiples * _UNITS
    pairs = taps * (taps - 1) / 2
    side_bits = 8 + pairs * np.log2(1.2 + 5.4 * np.abs(multiples).sum((1, 2)) / pairs)
    bits = side_bits + count / 2 * np.log2((filters @ gram * filters).sum(2) / gram.diagonal()).sum(1)
    best = int(bits.argmin())
    if bits[best] >= 0:
        return np.zeros((taps, taps), np.int64), 0
    return (multiples[best] * _UNITS[best] * 256).astype(np.int64), best + 1
