"""The plot of BD-rate against kMAC/pixel, with the best trade-offs joined."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from nncomplexity.document import Figure
from nncomplexity.views.plots import drawn, label

LABEL_PLACES = [(dx * step, dy * step) for step in (1, 3, 5) for dy, dx in product((5, -5), (5, -5))]
"""Offsets from a point in typographic points, the nearest first."""


class TradeOff(NamedTuple):
    name: str
    kmac_per_pixel: float
    bd_rate: float


def best_trade_offs(points: Sequence[TradeOff]) -> list[TradeOff]:
    """Those that no other point beats in both cost and BD-rate, from the cheapest."""
    best: list[TradeOff] = []
    for point in sorted(points, key=lambda each: each[1:]):
        if not best or point.bd_rate < best[-1].bd_rate:
            best.append(point)
    return best


def trade_off_plot(title: str, points: Sequence[TradeOff], metric: str = "Y-PSNR") -> Figure:
    def paint(canvas: Any) -> None:
        from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

        axes = canvas.add_subplot(xlabel="kMAC/pixel", ylabel=label(f"BD-rate in {metric} (%)"), xscale="log")
        _, costs, rates = zip(*points, strict=True)
        _, *front = zip(*best_trade_offs(points), strict=True)
        axes.plot(costs, rates, "o", color="C0", fillstyle="none")
        axes.plot(*front, "o-", color="C0", linewidth=1.3, label="Best trade-offs")
        span = max(costs) / min(costs)
        axes.set_xlim(min(costs) / 1.5 / span**0.1, max(costs) * 1.5 * span**0.15)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 300 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(y=0.15)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left")
        _label_points(axes, points)

    return drawn(title, paint)


def _label_points(axes: Any, points: Sequence[TradeOff]) -> None:
    """Each label takes the nearest place that is inside the axes and free of other labels."""
    axes.figure.draw_without_rendering()
    taken: list[Any] = []
    for point in points:
        text = axes.annotate(label(point.name), point[1:], (0, 0), textcoords="offset points", fontsize=8)
        text.set_in_layout(False)
        for dx, dy in [*LABEL_PLACES, LABEL_PLACES[0]]:
            text.set(position=(dx, dy), ha="left" if dx > 0 else "right", va="bottom" if dy > 0 else "top")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and all(axes.bbox.contains(*corner) for corner in box.corners()):
                break
        taken.append(box)
