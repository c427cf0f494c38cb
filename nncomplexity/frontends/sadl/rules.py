"""Each SADL layer as an ONNX node, whose rule then gives its shapes and its work.

The two order their axes differently. A rule is shown its operands in ONNX's order, and its answer is put
back into SADL's, so the graph holds only the tensors that SADL itself makes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Operator
from nncomplexity.frontends.onnx.rules import RULES as ONNX_RULES
from nncomplexity.frontends.onnx.rules.base import (
    MICROSOFT,
    Call,
    Lowered,
    Lowering,
    Rule,
    UnresolvedError,
    require,
)
from nncomplexity.frontends.onnx.values import Value, known_value
from nncomplexity.frontends.sadl.constants import MOST_AXES
from nncomplexity.frontends.sadl.cursor import LARGEST_INT
from nncomplexity.frontends.sadl.kinds import PRODUCTS
from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph import operations as op

OPSET = 20
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
GRID_TO_ONNX = (0, 3, 1, 2)
"""SADL holds a sampling grid as 1×W×2×H, because its converter takes ONNX's 1×H×W×2 for NCHW."""
DATA, SHAPE = Role.DATA, Role.SHAPE
RULES: dict[str, Rule] = {}


def rule(kinds: str, *roles: Role) -> Callable[[Lowering], Lowering]:
    def register(lower: Lowering) -> Lowering:
        RULES.update(dict.fromkeys(kinds.split(), Rule(lower, roles or (DATA,), "")))
        return lower

    return register


def as_onnx(name: str, call: Call, operands: Sequence[Value | None], **attributes: Any) -> Lowered:
    """Lowers the ONNX node `name`. It has the layer's fields as attributes, unless these are given."""
    node = pb.NodeProto(op_type=name.rpartition("::")[2])
    operator = Operator(name, OPSET, call.operator.attributes | attributes, node)
    lowered = ONNX_RULES[name].lower(Call(operator, operands, 1))
    shape = lowered.shapes[0]
    require(0 not in shape, f"gives the empty shape {shape_text(shape)}")
    # Chained layers could otherwise square a size thousands of times.
    require(max(shape, default=1) <= LARGEST_INT, "gives a size that SADL's 32-bit sizes cannot hold")
    return lowered._replace(types=())  # SADL has one type for all results, those of comparisons too.


def permuted(sizes: Sequence[Any], order: Shape) -> tuple[Any, ...]:
    require(len(sizes) == len(order), f"needs {len(order)} axes, but gets {shape_text(sizes)}")
    return tuple(sizes[axis] for axis in order)


def _seen_as(call: Call, position: int, order: Shape) -> Value:
    return Value("", permuted(call.shape(position), order), call.type(position))


def _in_nhwc(lowered: Lowered) -> Lowered:
    return lowered._replace(shapes=[permuted(lowered.shapes[0], TO_NHWC)])


def _setting(call: Call) -> list[Any]:
    """The second operand, which holds one number for each axis."""
    require(call.value(1).elements <= MOST_AXES, f"has more than {MOST_AXES} numbers as its second input")
    numbers: list[Any] = call.array(1).ravel().tolist()
    require(all(abs(number) <= LARGEST_INT for number in numbers), f"has the impossible operand {numbers}")
    return numbers


def _sizes(numbers: Sequence[float]) -> Value:
    return known_value("", np.array([int(number) for number in numbers], np.int64))


def _per_channel(call: Call) -> list[Value]:
    """SADL spreads a vector over the last axis, even one that is shaped C×1×1 as in the ONNX model."""
    data, other = call.value(0), call.value(1)
    is_vector = other.elements in (1, *call.shape(0)[-1:]) and other.elements in call.shape(1)
    return [data, Value("", (other.elements,), other.type) if is_vector else other]


def _with_bias(call: Call, lowered: Lowered) -> Lowered:
    width = lowered.shapes[0][-1]
    if call.has(2):
        require(call.value(2).elements in (1, width), f"has {width} channels, and a bias of another size")
    return lowered


def _renamed(name: str, operands: Callable[[Call], Sequence[Value | None]], **attributes: Any) -> Lowering:
    return lambda call: as_onnx(name, call, operands(call), **attributes)


for _kind in ("Identity", "Relu", "ReduceMean", "Floor", "Abs"):
    rule(_kind)(_renamed(_kind, lambda call: call.inputs))
for _kind in ("MaxPool", "AveragePool", "GlobalAveragePool"):
    rule(_kind)(_renamed(_kind, lambda call: call.inputs, channels_last=1))
for _kind in ("Expand", "Tile"):
    rule(_kind, DATA, SHAPE)(_renamed(_kind, lambda call: [call.value(0), _sizes(_setting(call))]))
for _kind, _name in {
    "Add BiasAdd": "Add",
    "Sub": "Sub",
    "Mul": "Mul",
    "Maximum": "Max",
    "Minimum": "Min",
}.items():
    rule(_kind)(_renamed(_name, _per_channel))
rule("PReLU", DATA, Role.SCALE)(_renamed("PRelu", _per_channel))
rule("LeakyRelu", DATA, Role.LITERAL)(_renamed("LeakyRelu", lambda call: call.inputs[:1]))
rule("BitShift", DATA, Role.QUANTISER)(_renamed("BitShift", _per_channel))
rule("Clip", DATA, Role.LITERAL)(_renamed("Clip", lambda call: call.inputs))
rule("GatherElements", DATA, Role.INDEX)(_renamed("GatherElements", lambda call: call.inputs))
rule("Where", Role.MASK, DATA)(_renamed("Where", lambda call: call.inputs))
rule("ScatterND", DATA, DATA, Role.INDEX)(
    _renamed("ScatterND", lambda call: permuted(call.inputs, (0, 2, 1)))
)


@rule("Conv2D", DATA, Role.WEIGHT, Role.BIAS)
def convolution(call: Call) -> Lowered:
    operands = [call.value(0), _seen_as(call, 1, (3, 0, 1, 2))]  # The kernel is [kh, kw, in / groups, out].
    return _with_bias(call, as_onnx(f"{MICROSOFT}::NhwcConv", call, operands))


@rule("Conv2DTranspose", DATA, Role.WEIGHT, Role.BIAS)
def transposed_convolution(call: Call) -> Lowered:
    kernel = _seen_as(call, 1, (3, 2, 0, 1))  # It is stored as [kh, kw, out, in].
    lowered = _in_nhwc(as_onnx("ConvTranspose", call, [_seen_as(call, 0, TO_NCHW), kernel]))
    (record,) = lowered.operations
    assert isinstance(record, op.Convolution)
    record = replace(record, window=replace(record.window, channels_last=True))
    return _with_bias(call, lowered._replace(operations=(record,)))


@rule(" ".join(PRODUCTS), Role.FACTOR, Role.FACTOR, Role.BIAS)
def matrix_product(call: Call) -> Lowered:
    require(len(call.shape(1)) > 1, f"needs a matrix, but gets {shape_text(call.shape(1))}")
    return _with_bias(call, as_onnx("MatMul", call, call.inputs[:2]))


@rule("Depth2Space")
def depth_to_space(call: Call) -> Lowered:
    lowered = _in_nhwc(as_onnx("DepthToSpace", call, [_seen_as(call, 0, TO_NCHW)]))
    return lowered._replace(operations=(op.PixelShuffle(call.get("blocksize"), channels_last=True),))


@rule("Gather", DATA, Role.INDEX)
def gather(call: Call) -> Lowered:
    """SADL has no tensor without axes, so a flag says that the index removes its axis."""
    indices = call.value(1)
    if call.get("has_scalar_index"):
        require(indices.elements == 1, f"has {indices.elements:,} indices in place of a scalar")
        indices = Value("", (), indices.type)
    lowered = as_onnx("Gather", call, [call.value(0), indices])
    require(0 < len(lowered.shapes[0]) <= MOST_AXES, f"gives {len(lowered.shapes[0])} axes")
    return lowered


@rule("Compare")
def compare(call: Call) -> Lowered:
    return as_onnx(call.get("test"), call, _per_channel(call))


@rule("Concat")
def concatenate(call: Call) -> Lowered:
    axis = call.get("axis")
    require(axis in (-1, len(call.shape()) - 1), f"names axis {axis:g}, but SADL joins the last axis only")
    return as_onnx("Concat", call, call.inputs, axis=-1)


@rule("Reshape", DATA, SHAPE)
def reshape(call: Call) -> Lowered:
    sizes = _setting(call)
    if sizes.count(-1) > 1:  # To older releases of SADL, -1 keeps the size as ONNX's 0 does.
        sizes = [0 if size == -1 else size for size in sizes]
    return as_onnx("Reshape", call, [call.value(0), _sizes(sizes)])


@rule("Flatten")
def flatten(call: Call) -> Lowered:
    """Unlike ONNX's Flatten, it keeps each axis before the given one."""
    return as_onnx("Reshape", call, [call.value(0), _sizes([0] * call.get("axis") + [-1])])


@rule("Transpose", DATA, SHAPE)
def transpose(call: Call) -> Lowered:
    order = tuple(place if axis == -1 else int(axis) for place, axis in enumerate(_setting(call)))
    return as_onnx("Transpose", call, call.inputs[:1], perm=order)


@rule("Slice")
def slice_(call: Call) -> Lowered:
    starts, ends = call.get("starts"), call.get("ends")
    if len(call.shape()) == 4:
        return as_onnx("Slice", call, call.inputs, axes=(1, 2, 3))
    if any(starts[:2]) or min(ends[:2]) < LARGEST_INT:
        raise UnresolvedError("cuts the height or width of a tensor that is not N×H×W×C")
    return as_onnx("Slice", call, call.inputs, axes=(-1,), starts=starts[2:], ends=ends[2:])


@rule("Pad", DATA, Role.LITERAL)
def pad(call: Call) -> Lowered:
    fill = call.known(1) if call.has(1) else np.zeros(1)
    return as_onnx("Pad", call, call.inputs[:1], value=fill is None or fill.any())


@rule("Resize", DATA, SHAPE)
def resize(call: Call) -> Lowered:
    numbers = permuted(_setting(call), TO_NHWC)
    if call.get("operand") == "scales":
        return as_onnx("Resize", call, call.inputs[:1], scales=numbers)
    return as_onnx("Resize", call, [call.value(0), None, None, _sizes(numbers)])


@rule("GridSample")
def grid_sample(call: Call) -> Lowered:
    return _in_nhwc(
        as_onnx("GridSample", call, [_seen_as(call, 0, TO_NCHW), _seen_as(call, 1, GRID_TO_ONNX)])
    )
