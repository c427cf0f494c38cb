"""PSNR and MS-SSIM of one plane, as VTM computes them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.report.results import LOSSLESS_PSNR
from nncomplexity.support.compiling import Function, jit

Plane = NDArray[np.uint16]
Samples = NDArray[Any]

WINDOW = 11
SCALE_WEIGHTS = (
    (1.0,),
    (0.1356, 0.8644),
    (0.0711, 0.4530, 0.4760),
    (0.0517, 0.3295, 0.3462, 0.2726),
    (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
)
_BELL = [math.exp(-(offset**2) / (2 * 1.5**2)) for offset in range(-5, 6)]
G0, G1, G2, G3, G4, G5 = (tap / math.fsum(_BELL) for tap in _BELL[:6])
STRIP = 256
"""Positions across that are filtered at a time, so that eleven rows of four moments stay in cache."""


def psnr(original: Plane, decoded: Plane, bit_depth: int) -> float:
    error = _squared_error(original.ravel(), decoded.ravel())
    peak = 255 << (bit_depth - 8)
    return 10 * math.log10(peak * peak * original.size / error) if error else LOSSLESS_PSNR


def ms_ssim(original: Plane, decoded: Plane, bit_depth: int) -> float | None:
    """None where VTM has no number: below 11×11 samples, or where a scale's mean is negative."""
    if min(original.shape) < WINDOW:
        return None
    weights = SCALE_WEIGHTS[min((min(original.shape) // WINDOW).bit_length(), len(SCALE_WEIGHTS)) - 1]
    first: Samples = original
    second: Samples = decoded
    result = 1.0
    for scale, weight in enumerate(weights):
        if scale:
            first, second = _halved(first), _halved(second)
        peak = ((1 << bit_depth) - 1) * 4**scale  # Scales hold sums, which are exact, and not means.
        last = scale == len(weights) - 1
        similarity = _mean_similarity(first, second, (0.01 * peak) ** 2, (0.03 * peak) ** 2, last)
        if similarity < 0 and len(weights) > 1:
            return None
        result *= math.pow(similarity, weight)
    return result


def _compiled(function: Function) -> Function:
    # Reordering sums changes the 15th digit, and lets the loops use vector instructions.
    return jit(function, fastmath={"reassoc", "contract", "nsz"})


@_compiled
def _squared_error(original: Samples, decoded: Samples) -> int:
    total = 0
    for i in range(original.size):
        difference = np.int64(original[i]) - np.int64(decoded[i])
        total += difference * difference  # type: ignore[assignment]
    return total


@_compiled
def _halved(plane: Samples) -> Samples:
    """Sums of 2×2 samples. Like VTM, it reads a plane of odd width with the even stride below it."""
    height, width = plane.shape[0] // 2, plane.shape[1] // 2
    flat = plane.ravel()
    sums = np.empty((height, width), np.int32)
    for y in range(height):
        upper, lower, row = flat[4 * y * width :], flat[(4 * y + 2) * width :], sums[y]
        for x in range(width):
            row[x] = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
    return sums


@_compiled
def _blur(taps: Samples, step: int, blurred: Samples) -> None:
    """The Gaussian over values that lie `step` apart."""
    a, b, c, d = taps, taps[step:], taps[2 * step :], taps[3 * step :]
    e, f, g, h = taps[4 * step :], taps[5 * step :], taps[6 * step :], taps[7 * step :]
    i, j, k = taps[8 * step :], taps[9 * step :], taps[10 * step :]
    for x in range(blurred.size):
        outer = G0 * (a[x] + k[x]) + G1 * (b[x] + j[x]) + G2 * (c[x] + i[x])
        blurred[x] = outer + G3 * (d[x] + h[x]) + G4 * (e[x] + g[x]) + G5 * f[x]


@_compiled
def _mean_similarity(first: Samples, second: Samples, c1: float, c2: float, with_luminance: bool) -> float:
    """The mean of contrast-structure, or of SSIM, over all whole windows.

    With s = x + y and d = x − y, four moments do for five: var s ± var d give 2(σx² + σy²) and 4σxy.
    """
    height, width = first.shape
    span = STRIP + 16
    line = 4 * span
    batch = 16
    moments = np.zeros((batch + WINDOW - 1) * line)
    down, across = np.zeros(line + 16), np.zeros(line)
    total = 0.0
    for left in range(0, width - WINDOW + 1, STRIP):
        positions = min(STRIP, width - WINDOW + 1 - left)
        slot = 0
        for y in range(height):
            if slot == batch + WINDOW - 1:
                kept = moments[batch * line :]
                for x in range(kept.size):
                    moments[x] = kept[x]
                slot = WINDOW - 1
            row = moments[slot * line :]
            s, d, ss, dd = row, row[span:], row[2 * span :], row[3 * span :]
            xs, ys = first[y, left:], second[y, left:]
            for x in range(positions + WINDOW - 1):
                plus, minus = float(xs[x]) + float(ys[x]), float(xs[x]) - float(ys[x])
                s[x], d[x], ss[x], dd[x] = plus, minus, plus * plus, minus * minus
            slot += 1
            if slot < WINDOW:
                continue
            _blur(moments[(slot - WINDOW) * line :], line, down[:line])
            _blur(down, 1, across)
            s, d, ss, dd = across, across[span:], across[2 * span :], across[3 * span :]
            row_total = 0.0
            for x in range(positions):
                square_s, square_d = s[x] * s[x], d[x] * d[x]
                variance_s, variance_d = ss[x] - square_s, dd[x] - square_d
                above, below = variance_s - variance_d + 2 * c2, variance_s + variance_d + 2 * c2
                if with_luminance:
                    above *= square_s - square_d + 2 * c1
                    below *= square_s + square_d + 2 * c1
                row_total += above / below
            total += row_total
    return float(total / ((height - WINDOW + 1) * (width - WINDOW + 1)))
