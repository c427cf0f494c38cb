"""The encoder's statistics. Floating point can change what is sent, but not how that is decoded."""

import math

import numpy as np
from numpy.typing import NDArray

from nncomplexity.deepcabac.compiling import compiled
from nncomplexity.deepcabac.loops.entry import LARGEST_WEIGHT
from nncomplexity.deepcabac.loops.rangecoder import Ints, Values

Floats = NDArray[np.float64]
GOLDEN_RATIO = 0.6180339887


@compiled
def sample(block: Values, dependent: bool, kernels: Floats, places: Ints) -> tuple[int, float, int, int, int]:
    """Fills `kernels`, less the offset, and `places` with the row and the column of each.

    Returns the offset, the mean magnitude, and how many levels have the size 0, 1 and 2.
    """
    rows, taps, columns = block.shape
    every = rows * columns / len(kernels)
    total = squares = magnitude = 0.0
    zeros = ones = twos = 0
    for number in range(len(kernels)):
        # A fixed stride could keep to a few columns.
        place = min(int((number + number * GOLDEN_RATIO % 1) * every), rows * columns - 1)
        row, column = places[0, number], places[1, number] = divmod(place, columns)
        for tap in range(taps):
            value = kernels[number, tap] = float(block[row, tap, column])
            level = (int(abs(value)) + int(dependent)) >> int(dependent)
            total, squares, magnitude = total + value, squares + value * value, magnitude + abs(value)
            zeros, ones, twos = zeros + int(level == 0), ones + int(level == 1), twos + int(level == 2)
    mean = total / kernels.size
    # The mean is sent only if it lies far enough from zero to be worth its bits.
    offset = round(mean) if mean * mean * min(kernels.size / 16, 100) > squares / kernels.size else 0
    for number in range(len(kernels) if offset else 0):
        for tap in range(taps):
            kernels[number, tap] -= offset
    return offset, magnitude / kernels.size, zeros, ones, twos


@compiled
def correlate(kernels: Floats, gram: Floats) -> None:
    """Adds to `gram`. Bits go by relative error, so large kernels must not outweigh the others."""
    count, taps = kernels.shape
    usual = 0.0
    for value in kernels.flat:
        usual += value * value
    for number in range(count):
        energy = usual / count / 10 + 0.1 * taps
        for tap in range(taps):
            energy += kernels[number, tap] * kernels[number, tap]
        for tap in range(taps):
            scaled = kernels[number, tap] * taps / count / energy
            for other in range(taps):
                gram[tap, other] += scaled * kernels[number, other]
    for tap in range(taps):
        gram[tap, tap] += 1e-4 * gram[tap, tap] + 1e-6


@compiled
def fit_taps(gram: Floats, count: int, weights: Ints) -> int:
    """Least squares for each tap from those before it. Returns the precision that saves most bits in all."""
    taps = len(gram)
    # Elimination turns `filters` into the combinations of taps that are uncorrelated.
    reduced, filters = gram.copy(), np.zeros((taps, taps))
    for tap in range(taps):
        filters[tap, tap] = 1
        for later in range(tap + 1, taps):
            factor = reduced[later, tap] / reduced[tap, tap]
            for other in range(taps):
                reduced[later, other] -= factor * reduced[tap, other]
                filters[later, other] -= factor * filters[tap, other]
    rounded, pairs = np.zeros((taps, taps)), taps * (taps - 1) / 2
    best, fewest = 0, 0.0
    for precision in range(1, 8):
        unit, bits, total = 1 / (2 << precision), 8.0, 0.0
        for tap in range(taps):
            variance = 0.0
            for one in range(tap + 1):
                limited = min(max(filters[tap, one], -LARGEST_WEIGHT / 256), LARGEST_WEIGHT / 256)
                weight = rounded[tap, one] = round(limited / unit) * unit
                total += abs(weight) / unit * (one < tap)
                for other in range(one + 1):
                    variance += (1 + (other < one)) * weight * rounded[tap, other] * gram[one, other]
            bits += count / 2 * math.log2(variance / gram[tap, tap])
        bits += pairs * math.log2(1.2 + 5.4 * total / pairs)
        if bits < fewest:
            best, fewest = precision, bits
            for tap in range(taps):
                for earlier in range(tap):
                    weights[tap, earlier] = int(-256 * rounded[tap, earlier])
    return best


@compiled
def residual_sizes(kernels: Floats, weights: Ints, sizes: Floats) -> float:
    """Fills `sizes` with each kernel's mean residual, and returns their mean."""
    count, taps = kernels.shape
    total = 0.0
    for number in range(count):
        size = 0.0
        for tap in range(taps):
            predicted = 0.0
            for earlier in range(tap):
                predicted += weights[tap, earlier] * kernels[number, earlier]
            size += abs(kernels[number, tap] - predicted / 256) / taps
        sizes[number] = size
        total += size
    return float(total / count)


@compiled
def groups_differ(sizes: Floats, mean: float, groups: Ints, count: int) -> bool:
    """An analysis of variance: do the `count` groups differ much more than chance would have them?"""
    sums = np.zeros((count, 2))
    variance = between = 0.0
    for number in range(len(sizes)):
        deviation = sizes[number] - mean
        variance += deviation * deviation / len(sizes)
        sums[groups[number], 0] += deviation
        sums[groups[number], 1] += 1
    for group in range(count):
        if sums[group, 1]:
            between += sums[group, 0] * sums[group, 0] / sums[group, 1] - 2.5 * variance
    return between > 0
