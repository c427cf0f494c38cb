"""Each layer's measured speed against its MACs per byte."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from nncomplexity.document import Block
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.measured import LayerTime
from nncomplexity.views.plots import drawn, label, minor_labels

MOST_NAMED = 3


class Speed(NamedTuple):
    name: str
    macs_per_byte: float
    gmac_per_second: float
    ms: float


def speeds(model: ModelReport, times: Sequence[LayerTime]) -> list[Speed]:
    """Of the layers that have MACs, traffic and a time. The slowest is first."""
    by_row: dict[int | None, float] = defaultdict(float)
    for time in times:
        by_row[time.layer] += time.ms
    found = [
        Speed(layer.name, layer.macs / layer.traffic_bytes, layer.macs / by_row[row] / 1e6, by_row[row])
        for row, layer in enumerate(model.layers)
        if layer.macs and layer.traffic_bytes and by_row[row] > 0
    ]
    return sorted(found, key=lambda speed: -speed.ms)


def speed_blocks(model: ModelReport, device: str, times: Sequence[LayerTime]) -> list[Block]:
    points = speeds(model, times)
    title = f"Speed of each layer of {model.name} on the {device}. Memory holds back those under the slope"
    title += " (bytes are at the declared precision)" * model.precision_declared
    return [drawn(title, partial(_paint, points))] if points else []


def _paint(points: list[Speed], canvas: Any) -> None:
    from matplotlib.ticker import FuncFormatter

    axes = canvas.add_subplot(xlabel="MACs per byte", ylabel="GMAC/s", xscale="log", yscale="log")
    xs, ys = [point.macs_per_byte for point in points], [point.gmac_per_second for point in points]
    areas = [10 + 150 * point.ms / points[0].ms for point in points]
    axes.scatter(xs, ys, areas, alpha=0.5, linewidths=0, label="Layer, by its time")
    bandwidth, top = max(y / x for x, y in zip(xs, ys, strict=True)), max(ys)
    ridge = top / bandwidth
    left, right = min(xs) / 1.5, max(xs) * 1.5
    style = {"color": "0.3", "linewidth": 1}
    axes.plot([left, ridge], [left * bandwidth, top], label=f"Most traffic: {bandwidth:.3g} GB/s", **style)
    axes.plot([ridge, right], [top, top], "--", label=f"Most MACs: {top:.3g} GMAC/s", **style)
    for rank, point in enumerate([each for each in points if each.macs_per_byte < ridge][:MOST_NAMED], 1):
        is_left = point.macs_per_byte**2 < left * right
        place = {"xytext": (12 if is_left else -12, -4 - 10 * rank), "textcoords": "offset points"}
        look = {
            "ha": "left" if is_left else "right",
            "fontsize": 7,
            "arrowprops": {"arrowstyle": "-", **style},
        }
        axes.annotate(label(point.name, 36), point[1:3], **place, **look)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(FuncFormatter(minor_labels(high / low)))
    axes.grid(alpha=0.3)
    canvas.legend(loc="outside upper center", ncols=3, frameon=False)
