"""The operators that need more than a rule, because they read or steer the walk."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx import control, selections, sequences
from nncomplexity.frontends.onnx.program import Step
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.frontends.onnx.values import Value, known_value
from nncomplexity.frontends.onnx.walk import Handler, Walk
from nncomplexity.graph import Role


def _shape(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    shape, get = inputs[0].shape, step.operator.attributes.get
    if shape is None:
        return walk.unknown(step, inputs, "")
    sizes = inputs[0].elements if step.operator.name == "Size" else shape[get("start") : get("end")]
    return [known_value(step.outputs[0], np.array(sizes, np.int64))]


def _identity(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    return walk.apply(step, inputs, RULES["Identity"]) if isinstance(inputs[0], Value) else inputs


def _quantise_dynamically(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    outputs = walk.apply(step, inputs, RULES["DynamicQuantizeLinear"])
    walk.dynamic_scales.update(outputs[1:2])
    return outputs


def _multiply(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    """A stored tensor that multiplies the scale of a dynamic quantiser is the scale of a weight."""
    outputs = walk.apply(step, inputs, RULES["Mul"])
    if walk.dynamic_scales and not walk.dynamic_scales.isdisjoint(inputs):
        walk.nodes[-1].roles = (Role.QUANTISER,) * 2
    return outputs


HANDLERS: dict[str, Handler] = {
    "Constant": lambda walk, step, inputs: [walk.functions.constant(step.operator)],
    "DynamicQuantizeLinear": _quantise_dynamically,
    "Identity": _identity,
    "Mul": _multiply,
    "Shape": _shape,
    "Size": _shape,
    **control.HANDLERS,
    **selections.HANDLERS,
    **sequences.HANDLERS,
}
