"""Sequences and optionals. They only name tensors, so most of their operators make no node."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx.program import Step
from nncomplexity.frontends.onnx.rules.base import (
    FREE,
    Call,
    Lowered,
    Rule,
    UnresolvedError,
    axis_of,
    replaced,
    require,
)
from nncomplexity.frontends.onnx.rules.indexing import join
from nncomplexity.frontends.onnx.values import known_value
from nncomplexity.frontends.onnx.walk import Handler, Walk
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.support.errors import InputError


def _position(step: Step, inputs: list[Any], operand: int, default: int, spare: int = 0) -> int:
    call, length = Call(step.operator, inputs, 1), len(inputs[0])
    position = call.integer(operand) if call.has(operand) else default
    require(-length <= position < length + spare, f"asks for position {position} of {length} tensors")
    return position


def _at(walk: Walk, step: Step, inputs: list[Any]) -> Any:
    return inputs[0][_position(step, inputs, 1, 0)]


def _insert(walk: Walk, step: Step, inputs: list[Any]) -> Any:
    position = _position(step, inputs, 2, len(inputs[0]), spare=1)
    return (*inputs[0][:position], inputs[1], *inputs[0][position:])


def _erase(walk: Walk, step: Step, inputs: list[Any]) -> Any:
    items = list(inputs[0])
    del items[_position(step, inputs, 1, -1)]
    return tuple(items)


def _length(walk: Walk, step: Step, inputs: list[Any]) -> Any:
    return known_value(step.outputs[0], np.array(len(inputs[0]), np.int64))


def _stack(call: Call) -> Lowered:
    axis, shapes = call.get("axis"), call.shapes()
    if not call.get("new_axis"):
        return join(shapes, axis)
    require(len(set(shapes)) == 1, "stacks tensors of different shapes")
    axis = axis_of(axis, len(shapes[0]) + 1)
    return Lowered((op.Indexing(),), [(*shapes[0][:axis], len(shapes), *shapes[0][axis:])])


def _concatenate(walk: Walk, step: Step, inputs: list[Any]) -> Any:
    return walk.apply(step, list(inputs[0]), Rule(_stack, (Role.DATA,), FREE))[0]


def _on_sequence(work: Callable[[Walk, Step, list[Any]], Any]) -> Handler:
    def handler(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
        if not isinstance(inputs[0], tuple):
            return walk.unknown(step, inputs, "" if inputs[0].shape is None else "reads no sequence")
        try:
            return [work(walk, step, inputs)]
        except UnresolvedError as error:
            return walk.unknown(step, inputs, str(error))

    return handler


def _pieces(sizes: list[int], call: Call) -> Lowered:
    shape = call.shape()
    axis = axis_of(call.get("axis", 0), len(shape))
    call.read_values = True
    if call.has(1) or call.get("keepdims", 1):
        return Lowered((op.Splitting(axis),), [replaced(shape, axis, size) for size in sizes])
    return Lowered((op.Indexing(),), [shape[:axis] + shape[axis + 1 :]] * len(sizes))


def _split(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    if any(value and value.shape is None for value in inputs):
        return walk.unknown(step, inputs, "")
    call = Call(step.operator, inputs, 1)
    length = call.shape()[call.get("axis", 0)]
    try:
        sizes = call.ints(1) if call.has(1) else [1]
    except UnresolvedError as error:
        return walk.unknown(step, inputs, str(error))
    if not call.has(1) or not call.shape(1):
        if length // sizes[0] > MOST_NODES:
            raise InputError(
                f"Node '{step.name}' makes more than {MOST_NODES:,} tensors, which is the limit."
            )
        sizes = [min(sizes[0], length - start) for start in range(0, length, sizes[0])]
    require(sum(sizes) == length, f"cannot split {length} into {sizes}")
    named = step._replace(outputs=[f"{step.outputs[0]}[{index}]" for index in range(len(sizes))])
    return [tuple(walk.apply(named, inputs, Rule(partial(_pieces, sizes), (Role.DATA, Role.SHAPE), FREE)))]


def _map(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    if not isinstance(inputs[0], tuple):
        return walk.unknown(step, inputs, "")
    results = [
        walk.run(step.operator.attributes["body"], [v[index] if isinstance(v, tuple) else v for v in inputs])
        for index in range(len(inputs[0]))
    ]
    return [tuple(result[position] for result in results) for position in range(len(step.outputs))]


def _has_element(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    return [known_value(step.outputs[0], np.array(bool(inputs) and inputs[0] is not None))]


HANDLERS: dict[str, Handler] = {
    "ConcatFromSequence": _on_sequence(_concatenate),
    "Optional": lambda walk, step, inputs: inputs or [None],
    "OptionalGetElement": lambda walk, step, inputs: inputs,
    "OptionalHasElement": _has_element,
    "SequenceAt": _on_sequence(_at),
    "SequenceConstruct": lambda walk, step, inputs: [tuple(inputs)],
    "SequenceEmpty": lambda walk, step, inputs: [()],
    "SequenceErase": _on_sequence(_erase),
    "SequenceInsert": _on_sequence(_insert),
    "SequenceLength": _on_sequence(_length),
    "SequenceMap": _map,
    "SplitToSequence": _split,
}
