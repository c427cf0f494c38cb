"""onnxruntime's blocked layout, which pads channels with zeros to a multiple of the CPU's vector width.

The padding belongs to the machine that saved the file, so the network's own channels are counted.
"""

from nncomplexity.frontends.onnx.rules.base import FREE, Call, Lowered, UnresolvedError, rule
from nncomplexity.frontends.onnx.rules.convolution import LAYER, slide, split_layout, with_fused_tail
from nncomplexity.frontends.onnx.rules.pooling import NCHWC
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

VECTOR_WIDTHS = (8, 16)
AMBIGUOUS = "has padded channels whose number cannot be told. Count the model from before ORT_ENABLE_ALL"


def _live_filters(call: Call) -> int:
    """A vector holds one weight of each of its filters. Under a wrong width, no lane is all zero."""
    weights, padded = call.array(1), call.shape(1)[0]
    counts = []
    for width in VECTOR_WIDTHS:
        if padded % width == 0:
            lanes = weights.reshape(padded // width, -1, width)[-1].any(axis=0).nonzero()[0]
            if len(lanes) == 0:
                raise UnresolvedError(AMBIGUOUS)
            counts.append(padded - width + int(lanes[-1]) + 1)
    return min(counts)


def _scaling(call: Call) -> Lowered:
    """A batch normalisation or a product for each channel, which the optimiser spells as a convolution."""
    elements = call.value(0).elements
    is_product = call.value(1).name.startswith("mul")
    record = op.Elementwise("product", elements) if is_product else op.Normalisation("batch", elements, ())
    roles = (Role.DATA, Role.SCALE, Role.BIAS, Role.DATA)
    return with_fused_tail(call, Lowered((record,), [call.shape()], roles=roles))


@rule("Conv", "convolution", *LAYER, domain=NCHWC)
def blocked_conv(call: Call) -> Lowered:
    call.read_values = True
    if call.value(1).name.startswith(("bn_scale", "mul_scale")):
        return _scaling(call)
    batch, channels, size = split_layout(call.shape(), False)
    _, per_group, kernel = split_layout(call.shape(1), False)
    groups = call.get("group", 1)
    if per_group == 1 and groups > 1:
        filters = groups = channels
    elif call.has(3):
        filters = call.shape(3)[1]
    elif call.has(2) and not call.value(2).name.startswith("reorder"):
        filters = call.shape(1)[0]  # A bias that needed padding would have been replaced.
    else:
        filters = _live_filters(call)
    if not 0 <= per_group * groups - channels < max(VECTOR_WIDTHS):
        raise UnresolvedError(AMBIGUOUS)
    window, places = slide(call, size, kernel, False)
    record = op.Convolution(batch, channels, filters, groups, size, places, window)
    return with_fused_tail(call, Lowered((record,), [(batch, filters, *places)]))


@rule("ReorderInput ReorderOutput", FREE, domain=NCHWC)
def reorder(call: Call) -> Lowered:
    shape, order = call.shape(), (0, 1, 2, 3)
    if call.get("channels", shape[1]) != shape[1]:
        raise UnresolvedError(AMBIGUOUS)
    if call.get("channels_last"):
        order = (0, 2, 3, 1) if call.get("channels") else (0, 3, 1, 2)
    return Lowered((op.Transposition(order),), [tuple(shape[axis] for axis in order)])
