"""Frames, flows and errors side by side."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from torch import Tensor

from .data import Truth
from .evaluation import distances, estimate
from .model import DDFlow

FULL_COLOUR = 7.0
"""The length of flow, in pixels, that is drawn fully saturated."""
LARGEST_ERROR = 6.0


def flow_colours(flow: Tensor) -> np.ndarray:
    """Hue is the direction and saturation the length, so that rest is white."""
    x, y = flow.numpy()
    hue = np.arctan2(y, x) / (2 * np.pi) % 1
    return hsv_to_rgb(np.stack([hue, np.minimum(np.hypot(x, y) / FULL_COLOUR, 1), np.ones_like(x)], axis=-1))


def flow_picture(networks: Mapping[str, DDFlow], truths: Sequence[Truth]) -> bytes:
    """A PNG with a row for each pair. Pixels without a true flow are grey."""
    titles = ["First frame", "Second frame", "True flow", *(name.capitalize() for name in networks)]
    titles += [f"Error of {name}" for name in networks]
    heights = [truth.flow.shape[2] / truth.flow.shape[3] for truth in truths for _ in truth.pairs]
    figure = Figure(figsize=(1.35 * len(titles) + 0.6, 1.35 * sum(heights) + 0.3), layout="constrained")
    grid = figure.subplots(len(heights), len(titles), squeeze=False, height_ratios=heights)
    rows = iter(grid)
    for truth in truths:
        flows = [estimate(model, truth) for model in networks.values()]
        for index, pair in enumerate(truth.pairs):
            known = truth.known[index].numpy()
            images = [frame.permute(1, 2, 0).clamp(0, 1).numpy() for frame in pair]
            images.append(np.where(known[..., None], flow_colours(truth.flow[index]), 0.6))
            images += [flow_colours(flow[index]) for flow in flows]
            images += [np.where(known, distances(flow, truth)[index].numpy(), np.nan) for flow in flows]
            for axes, image in zip(next(rows), images, strict=True):
                scale = {"vmin": 0, "vmax": LARGEST_ERROR, "cmap": "magma"} if image.ndim == 2 else {}
                drawn = axes.imshow(image, interpolation="nearest", **scale)
                axes.set(xticks=[], yticks=[], facecolor="0.6")
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=9)
    figure.colorbar(drawn, ax=grid, label="End-point error in pixels", aspect=40, pad=0.01, extend="max")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
