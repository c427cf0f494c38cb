"""Convolutions, and the sliding window that pooling shares."""

from math import prod

from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, require, rule
from nncomplexity.frontends.onnx.rules.elementwise import fused_activation
from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph import operations as op

LAYER = (Role.DATA, Role.WEIGHT, Role.BIAS, Role.DATA)


def split_layout(shape: Shape, channels_last: bool) -> tuple[int, int, Shape]:
    """Batch, channels and spatial size."""
    require(len(shape) >= 3, f"needs a batch, channels and a size, but reads {shape_text(shape)}")
    return (shape[0], shape[-1], shape[1:-1]) if channels_last else (shape[0], shape[1], shape[2:])


def join_layout(batch: int, channels: int, size: Shape, channels_last: bool) -> Shape:
    return (batch, *size, channels) if channels_last else (batch, channels, *size)


def _settings(call: Call, size: Shape, kernel: Shape) -> tuple[Shape, Shape, list[int], list[int]]:
    """Strides, dilations, explicit pads, and the span of the dilated kernel."""
    rank = len(size)
    strides, dilations = call.get("strides") or (1,) * rank, call.get("dilations") or (1,) * rank
    explicit = call.get("auto_pad", "NOTSET") in ("NOTSET", "")
    pads = list((explicit and call.get("pads")) or (0,) * 2 * rank)
    require(
        len(kernel) == len(strides) == len(dilations) == rank and len(pads) == 2 * rank,
        f"has a window of {len(kernel)} axes, but reads {rank} spatial axes",
    )
    require(min(*kernel, *strides, *dilations) > 0, "has a kernel size, stride or dilation below 1")
    return strides, dilations, pads, [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]


def _shared_out(total: int, call: Call) -> tuple[int, int]:
    smaller = total // 2
    return (smaller, total - smaller) if call.get("auto_pad") == "SAME_UPPER" else (total - smaller, smaller)


def slide(call: Call, size: Shape, kernel: Shape, channels_last: bool) -> tuple[op.Window, Shape]:
    """The window, and the number of places that it takes along each axis."""
    strides, dilations, pads, spans = _settings(call, size, kernel)
    rank, places = len(size), []
    for axis, (length, stride, span) in enumerate(zip(size, strides, spans, strict=True)):
        if call.get("auto_pad", "").startswith("SAME"):
            total = max((-(-length // stride) - 1) * stride + span - length, 0)
            pads[axis], pads[axis + rank] = _shared_out(total, call)
        room = length + pads[axis] + pads[axis + rank] - span
        count = room // stride + 1
        # A partial last window counts only if it starts before the padding at the end.
        if call.get("ceil_mode") and room % stride and count * stride < length + pads[axis]:
            count += 1
        require(count > 0, f"has a {shape_text(kernel)} window that does not fit in {shape_text(size)}")
        places.append(count)
    window = op.Window(kernel, strides, dilations, tuple(pads[:rank]), tuple(pads[rank:]), channels_last)
    return window, tuple(places)


def convolve(call: Call, weight: int = 1, channels_last: bool = False, deformable: bool = False) -> Lowered:
    batch, channels, size = split_layout(call.shape(), channels_last)
    filters, per_group, kernel = split_layout(
        call.shape(weight), call.operator.proto.op_type.startswith("Nhwc")
    )
    groups = call.get("group", 1)
    require(channels == per_group * groups, f"takes {per_group * groups} channels, but gets {channels}")
    require(groups > 0 and filters % groups == 0, f"cannot share {filters} filters among {groups} groups")
    window, places = slide(call, size, kernel, channels_last)
    record = op.Convolution(batch, channels, filters, groups, size, places, window, weight, False, deformable)
    return Lowered((record,), [join_layout(batch, filters, places, channels_last)])


def with_fused_tail(call: Call, lowered: Lowered) -> Lowered:
    """Adds the residual sum and the activation that onnxruntime has merged into a convolution."""
    elements = prod(lowered.shapes[0])
    addition = (op.Elementwise("addition", elements),) if call.has(3) else ()
    return lowered._replace(operations=(*lowered.operations, *addition, *fused_activation(call, elements)))


rule("Conv", "convolution", *LAYER)(convolve)


@rule("FusedConv NhwcConv NhwcFusedConv", "convolution", *LAYER, domain=MICROSOFT)
def fused_conv(call: Call) -> Lowered:
    return with_fused_tail(call, convolve(call, channels_last="Nhwc" in call.operator.name))


@rule("DeformConv", "convolution", Role.DATA, Role.WEIGHT, Role.DATA, Role.BIAS, Role.DATA)
def deform_conv(call: Call) -> Lowered:
    lowered = convolve(call, deformable=True)
    require(call.shape(2)[2:] == lowered.shapes[0][2:], "has offsets of another size than its output")
    return lowered


@rule("CausalConvWithState", "convolution", *LAYER)
def causal_conv(call: Call) -> Lowered:
    """Depthwise, on the state followed by the input. The second output is the next state."""
    batch, channels, size = split_layout(call.shape(), False)
    filters, per_group, kernel = split_layout(call.shape(1), False)
    require(
        (filters, per_group) == (channels, 1), f"takes {filters * per_group} channels, but gets {channels}"
    )
    (taps,), dilation = kernel, call.get("dilation", 1)
    require(
        len(size) == 1 and min(taps, dilation) > 0,
        "needs one spatial axis, and a kernel and dilation above 0",
    )
    state = (batch, channels, (taps - 1) * dilation)
    require(not call.has(3) or call.shape(3) == state, f"needs a state of {shape_text(state)}")
    window = op.Window(kernel, (1,), (dilation,), state[2:], (0,))
    records: list[op.Operation] = [op.Convolution(batch, channels, channels, channels, size, size, window)]
    if call.get("activation", "none") != "none":
        records.append(op.Elementwise("activation", prod(call.shape())))
    return Lowered(tuple(records), [call.shape(), state])


@rule("ConvTranspose", "convolution", *LAYER)
def conv_transpose(call: Call) -> Lowered:
    batch, channels, size = split_layout(call.shape(), False)
    expected, per_group, kernel = split_layout(call.shape(1), False)
    groups, rank = call.get("group", 1), len(size)
    require(channels == expected, f"takes {expected} channels, but gets {channels}")
    require(groups > 0 and channels % groups == 0, f"cannot share {channels} channels among {groups} groups")
    strides, dilations, pads, spans = _settings(call, size, kernel)
    extra, stated = call.get("output_padding") or (0,) * rank, call.get("output_shape")
    places = []
    for axis in range(rank):
        full = strides[axis] * (size[axis] - 1) + extra[axis] + spans[axis]
        if stated:
            wanted = stated[axis - rank]
            # A size baked in at export must not pass for any other input size.
            fits = -strides[axis] < full - wanted < 2 * spans[axis] + strides[axis] - 1
            require(fits, f"has a fixed output of {shape_text(stated)}, but reads {shape_text(size)}")
            pads[axis], pads[axis + rank] = _shared_out(full - wanted, call)
        elif call.get("auto_pad", "").startswith("SAME"):
            pads[axis], pads[axis + rank] = _shared_out(max(full - size[axis] * strides[axis], 0), call)
        places.append(full - pads[axis] - pads[axis + rank])
    require(min(places) > 0, f"crops all of its {shape_text(size)} input away")
    window = op.Window(kernel, strides, dilations, tuple(pads[:rank]), tuple(pads[rank:]))
    filters = per_group * groups
    record = op.Convolution(batch, channels, filters, groups, size, tuple(places), window, transposed=True)
    return Lowered((record,), [(batch, filters, *places)])
