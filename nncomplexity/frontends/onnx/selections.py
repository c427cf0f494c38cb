"""Operators whose output size the input's values decide. Each gives the most that it can."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx.program import Step
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.frontends.onnx.rules.base import Call, Lowered, axis_of, replaced, require
from nncomplexity.frontends.onnx.values import INT64, Value, known_value
from nncomplexity.frontends.onnx.walk import Handler, Walk
from nncomplexity.frontends.unknowns import Term, linear_form
from nncomplexity.graph import operations as op

TO_THE_END = 1 << 62
Largest = Callable[[Walk, str, Call], Lowered]


def _non_zero(walk: Walk, name: str, call: Call) -> Lowered:
    mask = call.value(0)
    count = mask.elements * walk.choices.takes_all(name, mask)
    record = op.Reduction(mask.elements, tuple(range(len(call.shape()))))
    return Lowered((record,), [(max(len(call.shape()), 1), count)], [INT64])


def _compress(walk: Walk, name: str, call: Call) -> Lowered:
    mask, axis = call.value(1), call.get("axis")
    shape = (call.value(0).elements,) if axis is None else call.shape()
    axis = axis_of(axis or 0, len(shape))
    count = min(mask.elements, shape[axis]) * walk.choices.takes_all(name, mask)
    return Lowered((op.Indexing(),), [replaced(shape, axis, count)])


def _suppress(walk: Walk, name: str, call: Call) -> Lowered:
    require(len(call.shape(1)) == 3, "needs scores with a batch, classes and boxes")
    (batch, classes, boxes), choices = call.shape(1), walk.choices
    limit = choices.knowledge.span(choices.term(call.value(2)))[1] if call.has(2) else 0
    kept = int(min(boxes, max(limit, 0))) * choices.most(name, call.value(1))
    return Lowered((op.Reduction(batch * classes * boxes, (2,)),), [(batch * classes * kept, 3)], [INT64])


def _unique(walk: Walk, name: str, call: Call) -> Lowered:
    source, axis, choices = call.value(0), call.get("axis"), walk.choices
    shape = (source.elements,) if axis is None else call.shape()
    length = shape[axis_of(axis or 0, len(shape))]
    count = length if choices.most(name, source) else min(length, 1)
    if axis is None:
        count = int(min(count, choices.knowledge.count(choices.term(source))))
    shapes = [replaced(shape, axis_of(axis or 0, len(shape)), count), (count,), (length,), (count,)]
    return Lowered(
        (op.Reduction(source.elements, tuple(range(len(call.shape())))),), shapes, [None, *[INT64] * 3]
    )


def _selection(largest: Largest, deciding: int, walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    rule = RULES[step.operator.name]
    if inputs[deciding].foldable:
        return walk.apply(step, inputs, rule)

    def lower(call: Call) -> Lowered:
        call.read_values = True
        return largest(walk, step.name, call)

    outputs = walk.apply(step, inputs, rule._replace(lower=lower))
    walk.choices.selections += outputs
    return outputs


def _is_open(value: Value | None) -> bool:
    return bool(
        value and not value.foldable and value.shape is not None and value.type and not value.type.is_float
    )


def _sizes(walk: Walk, step: Step, value: Value, most: float = math.inf) -> Value:
    """The largest that a list of sizes can be, or else the list itself."""
    sizes = [walk.choices.size(step.name, value, each, most) for each in walk.choices.elements(value) or ()]
    return (
        value
        if not sizes or None in sizes
        else known_value(value.name, np.array(sizes).reshape(value.shape or ()))
    )


def _sized(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    """For an operator whose sizes may be computed from the data, as from the number of busy pixels."""
    name = step.operator.name
    position = int(name != "ConstantOfShape")
    if inputs[position:] and _is_open(inputs[position]) and inputs[0].shape is not None:
        most = inputs[0].shape[step.operator.attributes.get("axis", -1)] if name == "TopK" else math.inf
        inputs = [*inputs[:position], _sizes(walk, step, inputs[position], most), *inputs[position + 1 :]]
    return walk.apply(step, inputs, RULES[name])


def _slice(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    if any(map(_is_open, inputs[1:3])) and all(each and each.shape is not None for each in inputs):
        starts, ends = map(walk.choices.elements, inputs[1:3])
        steps = walk.choices.elements(inputs[4]) if inputs[4:] else [1]
        if starts and ends and steps and all(type(each) is int and each > 0 for each in steps):
            pairs = [_window(walk, step.name, inputs[2], *pair) for pair in zip(starts, ends, strict=False)]
            if None not in pairs:
                inputs = [
                    inputs[0],
                    *(known_value(step.name, each) for each in np.array(pairs).T),
                    *inputs[3:],
                ]
    return walk.apply(step, inputs, RULES["Slice"])


def _window(walk: Walk, name: str, value: Value, start: Any, end: Any) -> tuple[int, int | None] | None:
    """The start and the end of the longest slice. None if two unrelated values give them."""
    if not isinstance(start, Term):
        return start, walk.choices.size(name, value, end, TO_THE_END)
    if not isinstance(end, Term):
        return int(max(walk.choices.knowledge.span(start)[0], 0)), end
    (*first, before), (*second, after) = linear_form(start), linear_form(end)
    return (0, int(after - before)) if first == second else None


HANDLERS: dict[str, Handler] = {
    "Compress": partial(_selection, _compress, 1),
    "NonMaxSuppression": partial(_selection, _suppress, 1),
    "NonZero": partial(_selection, _non_zero, 0),
    "Unique": partial(_selection, _unique, 0),
    "Slice": _slice,
    **dict.fromkeys(["ConstantOfShape", "Expand", "Range", "Reshape", "Tile", "TopK"], _sized),
}
