"""Resizing, and sampling on a grid."""

from math import floor, prod
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, axis_of, require, rule
from nncomplexity.frontends.onnx.rules.pooling import NCHWC
from nncomplexity.graph import Role, Shape
from nncomplexity.graph import operations as op

COST = "interpolation"


def _mode(call: Call, default: str) -> Any:
    mode = call.get("mode", default).removeprefix("bi").removeprefix("tri")
    require(mode in ("nearest", "linear", "cubic"), f"has the unknown mode '{mode}'")
    return mode


def _resized(call: Call, axes: list[int], is_old: bool) -> list[int]:
    sizes = [call.shape()[axis] for axis in axes]
    if call.has(3) and call.value(3).elements:
        wanted, policy = call.ints(3), call.get("keep_aspect_ratio_policy", "stretch")
        if policy == "stretch":
            return wanted
        ratios = [new / old for new, old in zip(wanted, sizes, strict=True)]
        scale = min(ratios) if policy == "not_larger" else max(ratios)
        return [floor(scale * size + 0.5) for size in sizes]
    scales = call.get("scales") or call.array(1 if is_old else 2).tolist()
    # onnxruntime multiplies in single precision, which decides cases such as 1080 × (1/3).
    return [int(np.float32(scale) * np.float32(size)) for scale, size in zip(scales, sizes, strict=True)]


@rule("Resize Upsample", COST, Role.DATA, Role.SHAPE)
@rule("Upsample", COST, domain=NCHWC)
def resize(call: Call) -> Lowered:
    shape, is_old = call.shape(), call.operator.version < 11 or call.operator.name != "Resize"
    axes = [axis_of(axis, len(shape)) for axis in call.get("axes") or range(len(shape))]
    new_sizes = dict(zip(axes, _resized(call, axes, is_old), strict=True))
    result: Shape = tuple(new_sizes.get(axis, size) for axis, size in enumerate(shape))
    require(min(result) > 0 or 0 in shape, "resizes its input to nothing")
    changed = sum(new != old for new, old in zip(result, shape, strict=True))
    record = op.Resampling(
        _mode(call, "nearest"),
        max(len(shape) - 2, changed, 1),
        prod(result),
        coordinates=call.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"),
        antialias=bool(call.get("antialias")),
        rounding="floor" if is_old else call.get("nearest_mode", "round_prefer_floor"),
    )
    return Lowered((record,), [result])


@rule("GridSample", COST)
@rule("GridSample", COST, domain=MICROSOFT)
def grid_sample(call: Call) -> Lowered:
    shape, grid = call.shape(0), call.shape(1)
    require(len(grid) == len(shape) == grid[-1] + 2 and grid[0] == shape[0], "has a grid that does not fit")
    result = (*shape[:2], *grid[1:-1])
    return Lowered((op.Resampling(_mode(call, "linear"), grid[-1], prod(result), on_grid=True),), [result])
