"""Bjøntegaard delta rate: PCHIP of log₁₀ rate over quality, integrated exactly over the shared range."""

import math
from collections.abc import Sequence
from itertools import pairwise

from nncomplexity.support.errors import InputError

Curve = Sequence[tuple[float, float]]
"""Points as (rate, quality), in any order."""


class CurveError(InputError):
    """The curves have no BD-rate."""


def bd_rate(anchor: Curve, test: Curve, *, lower_is_better: bool = False) -> float:
    """The test's mean change of rate at equal quality, in percent. Each curve is (rate, quality) pairs."""
    curves = _rising(anchor, "anchor", lower_is_better), _rising(test, "test", lower_is_better)
    low = max(quality[0] for quality, _ in curves)
    high = min(quality[-1] for quality, _ in curves)
    if low >= high:
        raise CurveError(f"the curves do not overlap: {spans(anchor, test)}")
    try:
        anchor_area, test_area = (_integral(quality, log_rate, low, high) for quality, log_rate in curves)
        percent = (math.pow(10, (test_area - anchor_area) / (high - low)) - 1) * 100
    except ArithmeticError:
        percent = math.nan
    if not math.isfinite(percent):
        raise CurveError("the values are too far apart or too close for a BD-rate")
    return percent


def overlap(anchor: Curve, test: Curve) -> float:
    """The range of quality that both curves cover, in percent of the range that either covers."""
    lows, highs = zip(_span(anchor), _span(test), strict=True)
    shared = min(highs) - max(lows)
    return 100 * shared / (max(highs) - min(lows)) if 0 < shared < math.inf else 0.0


def spans(anchor: Curve, test: Curve) -> str:
    return "the anchor spans {:.4g} to {:.4g}, and the test {:.4g} to {:.4g}".format(
        *_span(anchor), *_span(test)
    )


def _span(curve: Curve) -> tuple[float, float]:
    return min(quality for _, quality in curve), max(quality for _, quality in curve)


def _rising(curve: Curve, side: str, lower_is_better: bool) -> tuple[list[float], list[float]]:
    sign = -1 if lower_is_better else 1
    points = sorted((float(rate), float(quality)) for rate, quality in curve)
    if len(points) < 2:
        raise CurveError(f"the {side} has fewer than two points")
    if not all(0 < rate < math.inf and math.isfinite(quality) for rate, quality in points):
        raise CurveError(f"the {side} has a rate that is not positive, or a quality that is not finite")
    for (rate, quality), (next_rate, next_quality) in pairwise(points):
        if sign * next_quality <= sign * quality or next_rate == rate:
            raise CurveError(
                f"the {side}'s value does not {'fall' if lower_is_better else 'rise'} with the rate: "
                f"{quality:.6g} at {rate:.6g}, then {next_quality:.6g} at {next_rate:.6g}"
            )
    return [sign * quality for _, quality in points], [math.log10(rate) for rate, _ in points]


def _integral(x: list[float], y: list[float], low: float, high: float) -> float:
    widths = [right - left for left, right in pairwise(x)]
    secants = [(right - left) / width for (left, right), width in zip(pairwise(y), widths, strict=True)]
    slopes = _slopes(widths, secants)
    area = 0.0
    for i, (width, secant) in enumerate(zip(widths, secants, strict=True)):
        start, end = max(low, x[i]) - x[i], min(high, x[i + 1]) - x[i]
        if start < end:
            square = (3 * secant - 2 * slopes[i] - slopes[i + 1]) / width
            cube = (slopes[i] + slopes[i + 1] - 2 * secant) / width**2
            terms = enumerate((y[i], slopes[i], square, cube), 1)
            area += sum(factor * (end**power - start**power) / power for power, factor in terms)
    return area


def _slopes(widths: list[float], secants: list[float]) -> list[float]:
    """Fritsch and Butland's slopes for rising data: harmonic means inside, three-point estimates outside."""
    if len(secants) == 1:
        return secants * 2

    def outer(near: int, far: int) -> float:
        weighted = (2 * widths[near] + widths[far]) * secants[near] - widths[near] * secants[far]
        return max(0.0, weighted / (widths[near] + widths[far]))

    inner = [
        3 * (left + right) / ((left + 2 * right) / before + (2 * left + right) / after)
        for (left, right), (before, after) in zip(pairwise(widths), pairwise(secants), strict=True)
    ]
    return [outer(0, 1), *inner, outer(-1, -2)]
