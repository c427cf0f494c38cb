"""Resizing, sampling and pooling."""

from collections.abc import Iterator
from typing import Literal

from nncomplexity.frontends.torch.rules.call import TorchCall, rule
from nncomplexity.graph import operations as op

Mode = Literal["nearest", "linear", "cubic"]
GRID_MODES: tuple[Mode, ...] = ("linear", "nearest", "cubic")


def _in_each_rank(*names: str) -> str:
    return " ".join(name.format(rank) for name in names for rank in (1, 2, 3))


@rule(
    _in_each_rank("upsample_nearest{}d", "_upsample_nearest_exact{}d")
    + " upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d"
    " _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)
def _resize(call: TorchCall) -> Iterator[op.Operation]:
    mode: Mode = "nearest" if "nearest" in call.name else "cubic" if "cubic" in call.name else "linear"
    coordinates = "align_corners" if call.get("align_corners") else "half_pixel"
    if call.name.startswith("upsample_nearest"):
        coordinates = "asymmetric"
    rounding = "round_prefer_ceil" if "exact" in call.name else "floor"
    axes = len(call.outputs[0]) - 2
    antialias = call.name.endswith("_aa")
    yield op.Resampling(mode, axes, call.elements, False, coordinates, antialias=antialias, rounding=rounding)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _sample(call: TorchCall) -> Iterator[op.Operation]:
    mode = GRID_MODES[call["interpolation_mode"]]
    yield op.Resampling(mode, len(call.outputs[0]) - 2, call.elements, on_grid=True)


@rule("torchvision::roi_align torchvision::ps_roi_align torchvision::roi_pool torchvision::ps_roi_pool")
def _pool_regions(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Pooling("other", call.first.elements, 2)


@rule(_in_each_rank("avg_pool{}d", "max_pool{}d", "max_pool{}d_with_indices", "fractional_max_pool{}d"))
@rule(_in_each_rank("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d", "adaptive_max_pool{}d"))
def _pool(call: TorchCall) -> Iterator[op.Operation]:
    axes, window = int(call.name.partition("pool")[2][0]), None
    if "stride" in call.named:
        kernel, pads = call.per_axis("kernel_size", axes), call.per_axis("padding", axes, 0)
        strides, dilations = call.per_axis("stride", axes, kernel), call.per_axis("dilation", axes)
        window = op.Window(kernel, strides, dilations, pads, pads)
    yield op.Pooling("average" if "avg" in call.name else "max", call.first.elements, axes, window)
