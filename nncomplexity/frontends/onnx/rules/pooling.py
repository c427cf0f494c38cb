"""Pooling, and reductions along axes."""

from math import prod

from nncomplexity.frontends.onnx.rules.base import (
    MICROSOFT,
    Call,
    Lowered,
    axis_of,
    inferred,
    replaced,
    require,
    rule,
)
from nncomplexity.frontends.onnx.rules.convolution import join_layout, slide, split_layout
from nncomplexity.frontends.onnx.values import INT64
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

NCHWC = "com.microsoft.nchwc"
POOLS = "AveragePool MaxPool GlobalAveragePool GlobalMaxPool"
STATISTICS = {
    "ReduceMean": op.Formula("mean"),
    "ReduceSum": op.Formula("sum"),
    "ReduceSumSquare": op.Formula("squares"),
    "ReduceL2": op.Formula("length"),
}


@rule(f"{POOLS} LpPool GlobalLpPool", "pooling")
@rule(POOLS, "pooling", domain=NCHWC)
@rule("NhwcMaxPool", "pooling", domain=MICROSOFT)
@rule("QLinearAveragePool QLinearGlobalAveragePool", "pooling", Role.DATA, Role.QUANTISER, domain=MICROSOFT)
def pool(call: Call) -> Lowered:
    name = call.operator.name
    channels_last = "Nhwc" in name or bool(call.get("channels_last"))
    batch, channels, size = split_layout(call.shape(), channels_last)
    window, places = None, (1,) * len(size)
    if "Global" not in name:
        window, places = slide(call, size, call.get("kernel_shape", ()), channels_last)
    record = op.Pooling(
        "average" if "Average" in name else "max" if "Max" in name else "other",
        prod(call.shape()),
        len(size),
        window,
        channels_last,
    )
    return Lowered((record,), [join_layout(batch, channels, places, channels_last)] * 2, (None, INT64))


@rule("MaxRoiPool RoiAlign", "pooling", Role.DATA, Role.INDEX)
def region_pool(call: Call) -> Lowered:
    return inferred(call, op.Pooling("other", prod(call.shape()), 2))


@rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare ArgMax ArgMin",
    "reduction",
    Role.DATA,
    Role.SHAPE,
)
def reduce(call: Call) -> Lowered:
    shape, finds_index = call.shape(), call.operator.name.startswith("Arg")
    listed = (call.get("axis", 0),) if finds_index else call.setting("axes", 1)
    if not listed:
        listed = () if call.get("noop_with_empty_axes") else range(len(shape))
    axes = tuple(sorted({axis_of(axis, len(shape)) for axis in listed}))
    keep = call.get("keepdims", 1)
    result = tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)
    record = op.Reduction(prod(shape), axes, STATISTICS.get(call.operator.name))
    return Lowered((record,), [result], [INT64] if finds_index else ())


@rule("Softmax LogSoftmax Hardmax", "reduction")
@rule("QLinearSoftmax", "reduction", Role.DATA, Role.QUANTISER, domain=MICROSOFT)
def softmax(call: Call) -> Lowered:
    shape = call.shape()
    flattens = call.get("opset", call.operator.version) < 13
    axis = axis_of(call.get("axis", min(1, len(shape) - 1) if flattens else -1), len(shape))
    axes = tuple(range(axis, len(shape))) if flattens else (axis,)
    return Lowered((op.Reduction(prod(shape), axes),), [shape])


@rule("CumSum CumProd", "reduction", Role.DATA, Role.SHAPE)
def running_total(call: Call) -> Lowered:
    shape = call.shape()
    return Lowered((op.Reduction(prod(shape), (axis_of(call.integer(1), len(shape)),)),), [shape])


@rule("TopK", "reduction", Role.DATA, Role.SHAPE)
def top_k(call: Call) -> Lowered:
    shape = call.shape()
    axis, count = axis_of(call.get("axis", -1), len(shape)), call.integer(1) if call.has(1) else call.get("k")
    require(0 <= count <= shape[axis], f"picks {count} of {shape[axis]} values")
    return Lowered((op.Reduction(prod(shape), (axis,)),), [replaced(shape, axis, count)] * 2, (None, INT64))
