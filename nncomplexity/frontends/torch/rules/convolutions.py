"""Plain, transposed and deformable convolutions."""

from collections.abc import Iterator
from math import prod

from nncomplexity.frontends.torch.rules.call import TorchCall, rule
from nncomplexity.graph import Role, shape_text
from nncomplexity.graph import operations as op

NAMES = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution"


def describe(call: TorchCall) -> op.Convolution:
    """The record, from the arguments alone. Raises where the real operator would."""
    source, weight = call["input"].shape, call["weight"].shape
    kernel, groups = weight[2:], call["groups"]
    axes = len(kernel)
    if not axes or len(source) - axes not in (1, 2) or (call.name[-1] == "d" and call.name[-2] != str(axes)):
        raise RuntimeError(f"a weight of {shape_text(weight)} does not fit an input of {shape_text(source)}")
    transposed = call.get("transposed", "transpose" in call.name)
    takes, gives = (weight[0], weight[1] * groups) if transposed else (weight[1] * groups, weight[0])
    if source[-axes - 1] != takes:
        raise RuntimeError(f"the layer takes {takes} channels, and gets {source[-axes - 1]}")
    if weight[0] % groups or (call["bias"] and call["bias"].shape != (gives,)):
        raise RuntimeError(f"the groups or the bias do not fit a weight of {shape_text(weight)}")
    strides, dilations = call.per_axis("stride", axes), call.per_axis("dilation", axes)
    reach = [dilation * (size - 1) for dilation, size in zip(dilations, kernel, strict=True)]
    if isinstance(call["padding"], str):
        totals = reach if call["padding"] == "same" else [0] * axes
    else:
        totals = [2 * width for width in call.per_axis("padding", axes, 0)]
    in_size = source[-axes:]
    if transposed:
        extra = call.per_axis("output_padding", axes, 0)
        out_size = tuple(
            (in_size[i] - 1) * strides[i] - totals[i] + reach[i] + extra[i] + 1 for i in range(axes)
        )
    else:
        out_size = tuple((in_size[i] + totals[i] - reach[i] - 1) // strides[i] + 1 for i in range(axes))
    if min(out_size) < 1 or min(in_size) < 1:
        raise RuntimeError(
            f"an input of {shape_text(in_size)} is too small for a {shape_text(kernel)} kernel"
        )
    before, after = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    window = op.Window(kernel, strides, dilations, before, after)
    batch = prod(source[: -axes - 1])
    return op.Convolution(batch, takes, gives, groups, in_size, out_size, window, transposed=transposed)


@rule(NAMES, weight=Role.WEIGHT, bias=Role.BIAS)
def _convolution(call: TorchCall) -> Iterator[op.Operation]:
    yield describe(call)


@rule("torchvision::deform_conv2d", weight=Role.WEIGHT, bias=Role.BIAS)
def _deformable(call: TorchCall) -> Iterator[op.Operation]:
    (batch, channels, *in_size), weight = call["input"].shape, call["weight"].shape
    strides, dilations, pads = (
        (call[f"{name}_h"], call[f"{name}_w"]) for name in ("stride", "dilation", "pad")
    )
    window = op.Window(weight[2:], strides, dilations, pads, pads)
    out_size = call.outputs[0][2:]
    yield op.Convolution(
        batch, channels, weight[0], call["groups"], tuple(in_size), out_size, window, deformable=True
    )
