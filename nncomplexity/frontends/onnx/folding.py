"""The values of tensors that depend on no input. They are computed only when a rule or a counter asks."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Operator
from nncomplexity.frontends.onnx.values import Array, Value, numpy_type, read_tensor
from nncomplexity.graph import operations as op

MOST_FOLDED = 1 << 24
"""Elements that are computed, in all, to find one operand that decides a shape."""
MOST_KEPT = 4096


class Recipe(NamedTuple):
    operator: Operator
    operation: op.Operation
    inputs: Sequence[Value | None]
    position: int
    output_count: int


def values_of(wanted: Value, budget: int = MOST_FOLDED) -> Array | None:
    """None if they depend on an input, on an absent weights file, or on more than `budget` elements."""
    if wanted.array is not None or not wanted.foldable:
        return wanted.array
    large: dict[Value, Array] = {}
    pending = [wanted]
    while pending:  # No recursion: a chain can be as long as the graph.
        value = pending[-1]
        if value.array is not None or value in large:
            pending.pop()
            continue
        recipe: Recipe | None = value.recipe
        if recipe is not None:
            needed = [v for v in recipe.inputs if v is not None and v.array is None and v not in large]
            if needed:
                pending += needed
                continue
        budget -= value.elements
        if budget < 0:
            return None
        if recipe is None:
            array = value.source() if value.source else None
        else:
            operands = [v if v is None else large[v] if v.array is None else v.array for v in recipe.inputs]
            array = _evaluate(recipe, operands, value)
        if array is None or array.shape != value.shape:
            return None
        if value.elements <= MOST_KEPT:
            value.array = array
        else:
            large[value] = array
    return large.get(wanted, wanted.array)


def _divide(left: Array, right: Array) -> Any:
    if left.dtype.kind not in "iu":
        return left / right
    if not right.all():
        raise ZeroDivisionError
    return (left - np.fmod(left, right)) // right  # ONNX rounds towards zero.


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": _divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}


def _evaluate(recipe: Recipe, operands: list[Any], result: Value) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            values = _compute(recipe, operands, result)
            return None if values is None else np.asarray(values, numpy_type(result.type))
    except Exception:  # The reference evaluator raises anything. The caller reports the value as unknown.
        return None


def _compute(recipe: Recipe, operands: list[Any], result: Value) -> Any:
    name, attributes, shape = recipe.operator.name, recipe.operator.attributes, result.shape
    assert shape is not None
    if name in FUNCTIONS:
        return FUNCTIONS[name](*operands)
    match recipe.operation:
        case op.Copy() if name != "BitCast" and recipe.position == 0:
            return operands[0].reshape(shape)
        case op.Concatenation(axis):
            return np.concatenate(operands, axis)
        case op.Transposition(order):
            return operands[0].transpose(order)
        case op.Broadcast():
            return np.broadcast_to(operands[0], shape)
        case op.Slicing(starts, steps):
            ahead = operands[0][tuple(map(slice, starts, [None] * len(starts), steps))]
            return ahead[tuple(map(slice, shape))]
        case op.Reduction(_, axes) if name == "ReduceProd":
            return operands[0].prod(axes).reshape(shape)
    match name:
        case "Gather":
            return operands[0].take(operands[1], attributes.get("axis", 0))
        case "Mod":
            return (np.fmod if attributes.get("fmod") else np.mod)(*operands)
        case "ConstantOfShape":
            fill = read_tensor(attributes["value"]) if "value" in attributes else np.zeros(1)
            return None if fill is None else np.full(shape, fill.item())
        case "Range":
            return operands[0] + np.arange(shape[0], dtype=operands[0].dtype) * operands[2]
    return _by_reference(recipe, operands)


def _by_reference(recipe: Recipe, operands: list[Any]) -> Any:
    from onnx.reference import ReferenceEvaluator

    node = node_of(recipe.operator, recipe.inputs, recipe.output_count)
    version = recipe.operator.version
    if node.op_type.endswith("uantizeLinear"):  # The evaluator has only their later, compatible versions.
        node.domain, version = "", max(version, 21)
    feeds = {name: array for name, array in zip(node.input, operands, strict=True) if name}
    results: Any = ReferenceEvaluator(node, opsets={node.domain: version}).run(None, feeds)
    return results[recipe.position]


def node_of(operator: Operator, inputs: Sequence[Value | None], output_count: int) -> pb.NodeProto:
    """A lone node, with operands named by their position, for onnx's own functions."""
    names = ["" if value is None else f"x{position}" for position, value in enumerate(inputs)]
    outputs = [f"y{position}" for position in range(output_count)]
    node = pb.NodeProto(op_type=operator.proto.op_type, input=names, output=outputs)
    node.domain = operator.name.rpartition("::")[0]
    node.attribute.extend(operator.proto.attribute)
    return node
