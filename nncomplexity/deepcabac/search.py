"""The smallest stream that keeps a quality: DC-v2, or DC-v1 where the weights have deviations."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from nncomplexity.deepcabac.codec import decode, encode
from nncomplexity.deepcabac.container import unpack
from nncomplexity.deepcabac.weights import Contents, Settings
from nncomplexity.graph.weights import Array
from nncomplexity.report.coded import Trial
from nncomplexity.support.errors import InputError
from nncomplexity.support.progress import track

Metric = Callable[[dict[str, Array]], float]
"""Judges decoded tensors. Higher is better."""

OCTAVES = 28
"""From the coarsest grid to the finest, where float32 weights come back all but exactly."""


@dataclass(frozen=True)
class Ladder:
    """Settings by number. A higher rung gives a smaller stream, and as a rule a lower quality."""

    settings: Callable[[int], Settings]
    lowest: int
    highest: int
    stride: int


def quality_of(content: bytes, metric: Metric) -> float | None:
    quality = float(metric(decode(unpack(content, "The stream"))))
    return quality if math.isfinite(quality) else None


class Search:
    """Every trial is encoded, decoded and judged. Quality need not fall evenly, so the best is kept."""

    def __init__(self, contents: Contents, metric: Metric, at_least: float) -> None:
        self._contents, self._metric, self._at_least = contents, metric, at_least
        self._ticks = track(itertools.count(), "Searching", " streams")
        self._best: tuple[bytes, Settings] | None = None
        self.trials: dict[Settings, Trial] = {}

    def run(self, base: Settings, vary_rate_weight: bool) -> tuple[bytes, Settings]:
        try:
            self._sweep(base, vary_rate_weight)
        finally:
            del self._ticks  # Takes the bar away.
        if self._best is None:
            raise InputError(_shortfall(self.trials, self._at_least))
        return self._best

    def _sweep(self, base: Settings, vary_rate_weight: bool) -> None:
        grids, start, finer = _grids(self._contents, base)
        coarsest = self._highest_holding(grids, start)
        if coarsest is None or not vary_rate_weight:
            return
        # A finer grid leaves room to trade error for bits, which pays most where importance is uneven.
        rung = -8
        for distance in finer:
            grid = grids.settings(max(coarsest - distance, grids.lowest))
            found = self._highest_holding(_rate_weights(grid), rung)
            rung = rung if found is None else found

    def _highest_holding(self, ladder: Ladder, start: int) -> int | None:
        """Stride up or down until the verdict changes, then halve the gap."""
        good, bad = ladder.lowest - 1, ladder.highest + 1
        rung, stride = start, ladder.stride
        while bad - good > 1:
            if self._holds(ladder.settings(rung)):
                good = rung
            else:
                bad = rung
            if good < ladder.lowest:
                rung = max(bad - stride, ladder.lowest)
            elif bad > ladder.highest:
                rung = min(good + stride, ladder.highest)
            else:
                rung = (good + bad) // 2
            stride *= 2
        return good if good >= ladder.lowest else None

    def _holds(self, settings: Settings) -> bool:
        if settings not in self.trials:
            next(self._ticks)
            content = encode(self._contents, settings)
            quality = quality_of(content, self._metric)
            holds = quality is not None and quality >= self._at_least
            self.trials[settings] = Trial(
                settings.step, settings.fineness, settings.rate_weight, len(content), quality, holds
            )
            if holds and (self._best is None or len(content) < len(self._best[0])):
                self._best = content, settings
        return self.trials[settings].holds


def _grids(contents: Contents, base: Settings) -> tuple[Ladder, int, tuple[int, ...]]:
    """The grids, where to start, and how far below the coarsest that holds to try λ."""
    if any(weight.deviations is not None for weight in contents.weights):
        by_fineness = Ladder(
            lambda rung: replace(base, fineness=round(16 * 2 ** (-rung / 8)) - 16), -8 * OCTAVES, 0, 8
        )
        return by_fineness, 0, (0, 2, 4, 8, 16)
    quantised = [weight for weight in contents.weights if weight.is_quantised]
    reach = max((weight.reach for weight in quantised if weight.takes_main_step), default=0.0)
    reach = reach or max((weight.reach for weight in quantised), default=0.0) or 1.0
    all_zero = math.floor(8 * math.log2(reach)) + 9
    by_step = Ladder(lambda rung: replace(base, step=2 ** (rung / 8)), all_zero - 8 * OCTAVES, all_zero, 8)
    return by_step, all_zero - 8 * 9, (0, 1, 2, 4, 8)


def _rate_weights(grid: Settings) -> Ladder:
    # DC-v1 counts error in deviations, which can be many steps.
    lowest = -12 if grid.fineness is None else -40
    return Ladder(lambda rung: replace(grid, rate_weight=2 ** (rung / 2)), lowest, 24, 2)


def _shortfall(trials: Mapping[Settings, Trial], at_least: float) -> str:
    qualities = [trial.quality for trial in trials.values() if trial.quality is not None]
    if not qualities:
        return "The quality was NaN or infinite for every stream. Check the inputs and the metric."
    return (
        f"No stream reaches a quality of {at_least:g}; the best was {max(qualities):.6g}. "
        "Ask for less, or keep sensitive tensors with --exact."
    )
