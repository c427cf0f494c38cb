"""Results that we work out ourselves. For all other operators, PyTorch's meta kernels do it.

These are the ones whose meta kernels are missing, slow, or less strict than the real ones.
"""

from collections.abc import Callable
from typing import Any

import torch

from nncomplexity.frontends.torch.layouts import QUANTISED, Layout, dense
from nncomplexity.frontends.torch.rules import Operand, TorchCall, convolutions, recurrent
from nncomplexity.frontends.torch.rules.call import broadcast
from nncomplexity.graph import Shape

_SHAPES: dict[str, Callable[[TorchCall], Any]] = {}


def known_results(call: TorchCall) -> Any:
    """What the call returns, with a Layout for each new tensor. None leaves it to the meta kernel."""
    function = _SHAPES.get(call.name)
    return function(call) if function else None


def _results_of(names: str) -> Callable[[Callable[[TorchCall], Any]], Callable[[TorchCall], Any]]:
    def register(function: Callable[[TorchCall], Any]) -> Callable[[TorchCall], Any]:
        _SHAPES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _axis_order(operand: Operand) -> list[int]:
    return sorted(range(len(operand.shape)), key=lambda axis: (-operand.strides[axis], -operand.shape[axis]))


def _is_expanded(operand: Operand) -> bool:
    return 0 in operand.strides


def _like(source: Operand, shape: Shape) -> Layout:
    """Layers on images keep a channels-last layout."""
    is_channels_last = len(shape) > 3 and source.strides[1] == 1 < source.shape[1]
    return dense(shape, source.dtype, [0, *range(2, len(shape)), 1] if is_channels_last else None)


@_results_of(convolutions.NAMES)
def _convolution(call: TorchCall) -> Layout:
    source = call["input"]
    layer = convolutions.describe(call)
    batch = (layer.batch,) if len(source.shape) == len(layer.out_size) + 2 else ()
    shape = (*batch, layer.out_channels, *layer.out_size)
    return _like(source, shape) if batch else dense(shape, source.dtype)


@_results_of("linear")
def _linear(call: TorchCall) -> Layout | None:
    source, weight = call["input"], call["weight"]
    if len(weight.shape) != 2 or source.shape[-1:] != weight.shape[1:]:
        return None
    return dense((*source.shape[:-1], weight.shape[0]), source.dtype)


@_results_of("matmul bmm mm")
def _matmul(call: TorchCall) -> Layout | None:
    left, right, *_ = call.all_operands()
    if min(len(left.shape), len(right.shape)) < 2 or left.shape[-1] != right.shape[-2]:
        return None
    return dense((*broadcast(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]), left.dtype)


@_results_of("_grouped_mm")
def _experts(call: TorchCall) -> Layout | None:
    left, right = call["self"].shape, call["mat2"].shape
    if (len(left), len(right)) != (2, 3) or left[1] != right[1]:
        return None
    return dense((left[0], right[2]), call.get("out_dtype", call["self"].dtype))


@_results_of("scaled_dot_product_attention")
def _attention(call: TorchCall) -> Layout | None:
    query, key, value, mask = call["query"], call["key"], call["value"], call["attn_mask"]
    if not query.shape[:-2] == key.shape[:-2] == value.shape[:-2]:
        return None
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        return None
    if mask is not None:
        broadcast(mask.shape, (*query.shape[:-1], key.shape[-2]))
    return dense((*query.shape[:-1], value.shape[-1]), query.dtype)


def pointwise_result(call: TorchCall, run: Callable[[list[torch.Tensor]], Any]) -> Layout | None:
    """The shape by broadcasting, and the type from a real call on single elements."""
    operands = call.all_operands()
    if not operands or call.get("out") or any(each.dtype in QUANTISED for each in operands):
        return None
    shape = broadcast(*(operand.shape for operand in operands))
    try:
        dtype = run([torch.ones((1,) * bool(each.shape), dtype=each.dtype) for each in operands]).dtype
    except (RuntimeError, AttributeError):
        return None
    pattern = next((each for each in operands if each.shape == shape and not _is_expanded(each)), None)
    return dense(shape, dtype, _axis_order(pattern) if pattern else None)


@_results_of("sum mean amax amin linalg_vector_norm")
def _reduction(call: TorchCall) -> Layout | None:
    source, axes = call.first, call.axes()
    if not source.dtype.is_floating_point or call.get("dtype") or not source.elements:
        return None
    sizes = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    kept = [size for axis, size in enumerate(sizes) if call.get("keepdim") or axis not in axes]
    return dense(tuple(kept), source.dtype)


@_results_of("adaptive_avg_pool2d")
def _adaptive_pool(call: TorchCall) -> Layout | None:
    source = call.first
    return _like(source, (*source.shape[:-2], *call.per_axis("output_size", 2))) if source.shape[2:] else None


@_results_of("upsample_nearest2d upsample_bilinear2d upsample_bicubic2d")
def _resize(call: TorchCall) -> Layout | None:
    source = call.first
    factors = zip(source.shape[2:], call.get("scale_factors", ()), strict=False)
    size = call["output_size"] or [int(side * factor) for side, factor in factors]
    if min(size, default=1) < 1:
        raise RuntimeError("the result would be empty")
    return _like(source, (*source.shape[:2], *size)) if len(source.shape) == 4 else None


@_results_of("grid_sampler")
def _sample(call: TorchCall) -> Layout | None:
    source, grid = call.first.shape, call["grid"].shape
    fits = len(source) == len(grid) == grid[-1] + 2 and source[0] == grid[0]
    return dense((*source[:2], *grid[1:-1]), call.first.dtype) if fits else None


@_results_of("pixel_shuffle")
def _pixel_shuffle(call: TorchCall) -> Layout | None:
    shape, factor = call.first.shape, call["upscale_factor"]
    if len(shape) < 3 or shape[-3] % factor**2:
        return None
    return _like(call.first, (*shape[:-3], shape[-3] // factor**2, shape[-2] * factor, shape[-1] * factor))


@_results_of("stack")
def _stack(call: TorchCall) -> Layout | None:
    parts = call["tensors"]
    if len({(part.shape, part.dtype) for part in parts}) != 1:
        return None
    axis = range(len(parts[0].shape) + 1)[call["dim"]]
    return dense((*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:]), parts[0].dtype)


def _check_channels(call: TorchCall, *names: str) -> Layout:
    source = call.first
    for name in names:
        if (given := call[name]) and len(source.shape) > 1 and given.elements != source.shape[1]:
            raise RuntimeError(f"{name} has {given.elements} channels, and the input has {source.shape[1]}")
    return dense(source.shape, source.dtype, None if _is_expanded(source) else _axis_order(source))


@_results_of("batch_norm")
def _batch_norm(call: TorchCall) -> Layout | None:
    return None if call["training"] else _check_channels(call, "weight", "running_mean")


@_results_of("instance_norm")
def _instance_norm(call: TorchCall) -> Layout:
    return _check_channels(call, "weight", "running_mean")


@_results_of("group_norm")
def _group_norm(call: TorchCall) -> Layout | None:
    shape = call.first.shape
    return _check_channels(call, "weight") if len(shape) > 1 and shape[1] % call["num_groups"] == 0 else None


@_results_of("prelu")
def _prelu(call: TorchCall) -> Layout:
    return _check_channels(call, *(["weight"] if call["weight"].elements > 1 else []))


@_results_of("layer_norm")
def _layer_norm(call: TorchCall) -> Layout | None:
    source, normalised = call["input"], tuple(call["normalized_shape"])
    return dense(source.shape, source.dtype) if source.shape[-len(normalised) :] == normalised else None


@_results_of("softmax roll")
def _same_shape(call: TorchCall) -> Layout:
    return dense(call.first.shape, call.get("dtype") or call.first.dtype)


@_results_of("cat")
def _concatenation(call: TorchCall) -> Layout | None:
    parts = call["tensors"]
    if not parts or not -len(parts[0].shape) <= call["dim"] < len(parts[0].shape):
        return None
    shape, dtype = parts[0].shape, parts[0].dtype
    axis = call["dim"] % len(shape)
    for part in parts:
        others_agree = part.shape[:axis] == shape[:axis] and part.shape[axis + 1 :] == shape[axis + 1 :]
        if not others_agree or len(part.shape) != len(shape) or part.dtype is not dtype:
            return None
    return dense((*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :]), dtype)


@_results_of("pixel_unshuffle")
def _pixel_unshuffle(call: TorchCall) -> None:
    height, width = call.first.shape[-2:]
    if height % call["downscale_factor"] or width % call["downscale_factor"]:
        raise RuntimeError(
            f"height {height} and width {width} must be divisible by {call['downscale_factor']}"
        )


@_results_of("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(call: TorchCall) -> Layout | Operand:
    return dense(call.first.shape, call.first.dtype) if call["train"] and call["p"] else call.first


@_results_of(recurrent.LAYERS)
def _recurrent(call: TorchCall) -> tuple[Layout, ...]:
    source, states = call.first, call.operands("hx")
    if source.shape[-1] != call["params"][0].shape[-1]:
        raise RuntimeError(f"the input has {source.shape[-1]} features, not {call['params'][0].shape[-1]}")
    width = states[0].shape[-1] * (1 + call["bidirectional"])
    shapes = [(*source.shape[:-1], width), *(state.shape for state in states)]
    return tuple(dense(shape, source.dtype) for shape in shapes)


@_results_of("quantize_per_tensor quantize_per_channel quantize_per_tensor_dynamic")
def _quantise(call: TorchCall) -> Layout:
    return dense(call.first.shape, call["dtype"])


@_results_of("dequantize int_repr")
def _dequantise(call: TorchCall) -> Layout | None:
    if call.first.dtype not in QUANTISED:
        return None
    integers = {torch.qint8: torch.int8, torch.qint32: torch.int32}.get(call.first.dtype, torch.uint8)
    return dense(call.first.shape, torch.float32 if call.name == "dequantize" else integers)
