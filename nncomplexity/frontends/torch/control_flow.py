"""`torch.cond`, which costs its worse branch as ONNX's If does."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.frontends.torch.values import UnavailableError, tensors_in
from nncomplexity.graph import Body, Branch, Tensor


def _unavailable() -> torch.Tensor:
    raise UnavailableError("the values come out of torch.cond")


def _cond(tracer: Tracer, mode: TorchFunctionMode, condition: Any, *parts: Any) -> Any:
    *arms, operands = parts
    if not isinstance(condition, torch.Tensor) or not tracer.value_of(condition).view.contents.varying:
        with mode:
            return arms[0 if condition else 1](*operands)
    for operand in tensors_in(operands):
        tracer.value_of(operand)  # Any node that this adds belongs outside the arms.
    outer, bodies = tracer.nodes, []
    try:
        for arm in arms:
            tracer.nodes = []
            with mode:
                returned = arm(*operands)
            values = [tracer.value_of(tensor) for tensor in tensors_in(returned)]
            bodies.append(Body(tracer.nodes, [value.tensor for value in values]))
    finally:
        tracer.nodes = outer
    outputs = [Tensor("cond", value.tensor.shape, value.tensor.type) for value in values]
    inputs = [tracer.value_of(condition).tensor, *(tensor for body in bodies for tensor in body.outputs)]
    tracer.add_node("cond", Branch(tuple(bodies)), inputs, outputs)
    shadows: Sequence[torch.Tensor] = [
        tracer.shadow_of(tracer.leaf(value.view.layout, output, _unavailable, varying=True))
        for value, output in zip(values, outputs, strict=True)
    ]
    return shadows[0] if isinstance(returned, torch.Tensor) else tuple(shadows)


HIGHER_ORDER: dict[Any, Callable[..., Any]] = {private.COND: _cond}
