"""What a node is called in the diagram."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from nncomplexity.graph import Branch, Loop, Node, Role, Shape, shape_text
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import looks_channels_last
from nncomplexity.report.diagram import Kind

NAMES = {
    name.lower().replace(" ", ""): name
    for name in (
        *("ReLU", "ReLU6", "PReLU", "Leaky ReLU", "GELU", "SiLU", "ELU", "SELU", "GLU", "Hard swish"),
        *("Hard sigmoid", "Softmax", "Add", "Sub", "Mul", "Div", "Sigmoid", "Tanh", "Mean", "Sum", "Slice"),
    )
} | {"clamp": "Clip", "hardtanh": "Clip", "reducemean": "Mean", "reducesum": "Sum", "rsub": "Sub"}
NORMS = {"batch": "BatchNorm", "instance": "InstanceNorm", "layer": "LayerNorm", "group": "GroupNorm"}
SPLITS = ("Slice", "Split", "Crop", "Subsample")
NO_SUFFIX = (*SPLITS, "Rearrange", "Concat", "Mean", "Sum")
"""These change a shape, so they keep a row of their own."""


class Label(NamedTuple):
    kind: Kind
    text: str
    takes: int = 0
    gives: int = 0
    """Channels or features, where the layer tells them."""
    family: str = ""
    """What a summary of many layers counts this one as."""


class DrawnLayer:
    __slots__ = ("index", "into", "label", "last_reader", "macs", "scope", "sources")

    def __init__(
        self, label: Label, sources: list["DrawnLayer"], macs: int, scope: tuple[str, ...], index: int
    ) -> None:
        self.label, self.sources, self.macs, self.scope, self.index = label, sources, macs, scope, index
        self.last_reader = -1
        self.into: DrawnLayer | None = None
        """The layer that this one has become a part of."""


ATTENTION = Label("matrix", "Attention", family="Attention")


def label_of(node: Node, roles: Sequence[Role]) -> Label:
    first = node.inputs[0].shape if node.inputs and node.inputs[0] else None
    result = node.outputs[0].shape if node.outputs else None
    if any(type(each) is op.Attention for each in node.operations):
        return ATTENTION
    match node.operations[0]:
        case op.Convolution() as conv:
            return _convolution(conv)
        case op.Contraction(_, rows, inner, columns, _, right) if Role.WEIGHT in roles:
            is_right = right is not None and right < len(roles) and roles[right] is Role.WEIGHT
            return Label("matrix", "FC", inner, columns if is_right else rows, "FC")
        case op.Contraction():
            return Label("matrix", "MatMul", family="MatMul")
        case op.Recurrence(cell, _, takes, gives):
            return Label("matrix", cell.upper(), takes, gives, cell.upper())
        case op.Pooling(kind, _, _, window):
            name = {"average": "Average pool", "max": "Max pool", "other": "Pool"}[kind]
            if window:
                name += f" {shape_text(window.kernel)}{_setting('stride', window.strides)}"
            elif result and result.count(1) >= 2:
                name = f"Global {name.lower()}"
            return Label("resampling", name, family="Pool")
        case op.Resampling(on_grid=True):
            return Label("resampling", "Warp", family="Warp")
        case op.Resampling(mode, axes):
            prefix = {2: "bi", 3: "tri"}.get(axes, "") if mode != "nearest" else ""
            return Label("resampling", f"Resize{_scale(first, result)}, {prefix}{mode}", family="Resize")
        case op.PixelShuffle(factor, inverse, is_last):
            widths = _widths(first, result, -1 if is_last else -3)
            name = "Pixel unshuffle" if inverse else "Pixel shuffle"
            return Label("resampling", f"{name} {'↓' if inverse else '↑'}{factor}", *widths, family=name)
        case op.Normalisation(kind):
            return Label(
                "pointwise", NORMS.get(kind, "RMSNorm" if "rms" in node.operator.lower() else "Norm")
            )
        case op.Concatenation(axis):
            return Label("pointwise", "Concat", *_widths(result, result, axis))
        case op.Slicing(_, steps) if first and result:
            return _slice(first, result, steps)
        case op.Splitting(axis):
            is_even = all(piece.shape == result for piece in node.outputs)
            return Label("pointwise", "Split", *_widths(first if is_even else None, result, axis))
        case op.Unknown():
            return Label("unknown", operator_name(node), family=operator_name(node))
        case op.Declared():
            return Label("block", operator_name(node), family=operator_name(node))
        case Loop(_, trips):
            return Label("block", f"End of loop, {trips:,} trip{'s' * (trips != 1)}")
        case Branch():
            return Label("block", "If: the costlier arm counts")
    return Label("pointwise", operator_name(node))


def _widths(before: Shape | None, after: Shape | None, axis: int) -> tuple[int, int]:
    """The sizes on `axis`, if it holds the channels of an image. A negative axis is known to."""
    if not before or not after or not -len(before) <= axis < len(before) == len(after):
        return 0, 0
    is_channels = axis < 0 or (len(before) == 4 and axis == (3 if looks_channels_last(before) else 1))
    return (before[axis], after[axis]) if is_channels else (0, 0)


def _slice(before: Shape, after: Shape, steps: Shape) -> Label:
    cut = [axis for axis, (old, new) in enumerate(zip(before, after, strict=False)) if old != new]
    if len(cut) == 1 and all(widths := _widths(before, after, cut[0])):
        return Label("pointwise", "Slice", *widths)
    if max(steps, default=1) > 1:
        return Label("pointwise", "Subsample")
    # PyTorch crops one side at a time. What keeps half of an axis or less is rather a split.
    is_crop = len(cut) == 2 or (len(cut) == 1 and len(before) == 4 and 2 * after[cut[0]] > before[cut[0]])
    return Label("pointwise", "Crop" if is_crop else "Slice")


def _convolution(conv: op.Convolution) -> Label:
    name = "Transposed conv" if conv.transposed else "Deformable conv" if conv.deformable else "Conv"
    groups = f", {conv.groups} groups" if conv.groups > 1 else ""
    if conv.groups == conv.in_channels > 1:
        name, groups = f"Depthwise {name.lower()}".removesuffix(" conv"), ""
    family = f"{name} {shape_text(conv.window.kernel)}"
    settings = _setting("stride", conv.window.strides) + _setting("dilation", conv.window.dilations)
    return Label("convolution", family + settings + groups, conv.in_channels, conv.out_channels, family)


def _setting(name: str, values: Shape) -> str:
    if max(values, default=1) == 1:
        return ""
    return f", {name} {values[0] if len(set(values)) == 1 else shape_text(values)}"


def _scale(before: Shape | None, after: Shape | None) -> str:
    ratios = {
        Fraction(new, old) for old, new in zip(before or (), after or (), strict=False) if 0 < old != new > 0
    }
    if len(ratios) != 1:
        return ""
    ratio = ratios.pop()
    return f" ↑{float(ratio):.3g}" if ratio > 1 else f" ↓{float(1 / ratio):.3g}"


def operator_name(node: Node) -> str:
    word = node.operator.rpartition("::")[2].removeprefix("QLinear").strip("_")
    return NAMES.get(word.lower().replace("_", ""), word[:1].upper() + word[1:])


@lru_cache(maxsize=1024)
def run_label(names: tuple[str, ...]) -> Label:
    """One name for neighbouring operators that an exporter has spelt out."""
    if "Concat" in names and not set(names).isdisjoint(SPLITS):
        names = tuple("Rearrange" if name in (*SPLITS, "Concat") else name for name in names)
    distinct = list(dict.fromkeys(names))
    if names == ("Slice", "Slice", "Mul"):
        text = "Split, Mul"
    elif len(distinct) <= 3:
        text = ", ".join(distinct)
    else:
        text = f"…, {names[-1]}" if names[-1] == "Softmax" else f"Elementwise ({len(names)} operators)"
    return Label("pointwise", text)
