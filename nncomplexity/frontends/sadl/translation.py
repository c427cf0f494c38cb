"""From the layers of a file to a Program for the ONNX walk."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import INVENTED_NAME, Operator, Program, Step
from nncomplexity.frontends.onnx.scopes import Scopes
from nncomplexity.frontends.onnx.values import NUMPY_TYPES, Array, Value
from nncomplexity.frontends.sadl.constants import Constant
from nncomplexity.frontends.sadl.kinds import PRODUCTS
from nncomplexity.frontends.sadl.reader import Network, SadlLayer
from nncomplexity.frontends.sadl.rules import OPSET, RULES
from nncomplexity.graph import ElementType, Role, Stored

WITH_BIAS = ("Conv2D", "Conv2DTranspose", *PRODUCTS)
SETTINGS = {Role.SHAPE, Role.INDEX}


def element_type(element: np.dtype[Any]) -> ElementType:
    return next(known for known, dtype in NUMPY_TYPES.items() if dtype == element.newbyteorder("="))


class Translation:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.names = _unique_names(network)
        """Of each layer, and of the tensor that it makes."""
        self.readers: dict[int, list[tuple[SadlLayer, int]]] = defaultdict(list)
        """The layers that read each layer, and at which of their inputs."""
        for layer in network.layers.values():
            for position, number in enumerate(layer.inputs):
                self.readers[number].append((layer, position))
        self._outputs = set(network.outputs)
        self._operators: dict[tuple[object, ...], Operator] = {}
        self._scopes = Scopes(from_pytorch=False)

    def program(self) -> Program:
        network, names = self._network, self.names
        constants, steps, merged = {}, [], set()
        for layer in network.layers.values():
            if layer.kind == "Const":
                constants[names[layer.id]] = self._stored(layer)
            elif layer.inputs and layer.id not in merged:
                last = self._bias_after(layer) or layer
                merged.add(last.id)
                steps.append(self._step(layer, last))
        inputs, outputs = ([names[number] for number in ids] for ids in (network.inputs, network.outputs))
        return Program(inputs, steps, outputs, constants, set())

    def _bias_after(self, layer: SadlLayer) -> SadlLayer | None:
        """The converter splits the bias off a layer, and SADL adds it in place. They count as one again."""
        readers = self.readers[layer.id]
        if layer.kind not in WITH_BIAS or len(readers) != 1 or layer.id in self._outputs:
            return None
        reader = readers[0][0]
        is_bias = reader.kind == "BiasAdd" and self._network.layers[reader.inputs[1]].kind == "Const"
        return reader if is_bias else None

    def _step(self, layer: SadlLayer, last: SadlLayer) -> Step:
        inputs, fields = layer.inputs, layer.fields
        if last is not layer:
            inputs += last.inputs[1:]
        elif layer.kind == "Concat":
            axis = _real_values(self._network.layers[inputs[-1]].fields["value"])
            inputs, fields = inputs[:-1], {"axis": axis.flat[0].item()}
        key = (layer.kind, *fields.values())
        if key not in self._operators:  # Equal layers share an operator, and so the work on their shapes.
            self._operators[key] = Operator(layer.kind, OPSET, fields, pb.NodeProto(op_type=layer.kind))
        operator, names = self._operators[key], self.names
        scope = self._scopes.of(operator.proto, layer.name) or self._scope_of_weight(layer)
        return Step(names[layer.id], operator, [names[number] for number in inputs], [names[last.id]], scope)

    def _scope_of_weight(self, layer: SadlLayer) -> tuple[str, ...]:
        """A layer is named after its output, and the name of a model's own output holds no module."""
        source = self._network.layers[layer.inputs[-1]]
        module, _, ending = source.name.rpartition(".")
        return tuple(module.split(".")) if module and source.kind == "Const" and ending == "weight" else ()

    def _stored(self, layer: SadlLayer) -> Value:
        constant: Constant = layer.fields["value"]
        uses = {_role(reader, position) for reader, position in self.readers[layer.id]}
        stored = Stored(sparse_values=constant.stored.size if constant.packs else None)
        element = self._network.element
        source: Callable[[], Array | None] = partial(_values_in, element, constant)
        if uses and uses <= SETTINGS:
            element, source = constant.stored.dtype, partial(_real_values, constant)
            stored.category = min(role.value for role in uses)
        elif Role.BIAS in uses:
            stored.learned = True
        elif uses <= {Role.DATA}:
            stored.anonymous = INVENTED_NAME.match(layer.name) is not None
        if element.kind == "i" and not stored.category:
            stored.step = constant.step
        return Value(
            self.names[layer.id], constant.dims, element_type(element), None, stored, source, foldable=True
        )


def _unique_names(network: Network) -> dict[int, str]:
    """SADL links layers by their ids, so names may repeat."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for layer in sorted(network.layers.values(), key=lambda layer: layer.kind == "Const"):
        name = layer.name
        while name in taken:
            name = f"{name}#{layer.id}"
        taken.add(name)
        names[layer.id] = name
    return names


def _role(layer: SadlLayer, position: int) -> Role:
    if layer.kind == "Concat" and position == len(layer.inputs) - 1:
        return Role.SHAPE
    if layer.kind == "BiasAdd" and position == 1:
        return Role.BIAS
    return RULES[layer.kind].role_at(position) if layer.kind in RULES else Role.UNREAD


def _values_in(element: np.dtype[Any], constant: Constant) -> Array | None:
    """SADL converts each tensor to the model's type as it loads it. Integers keep their stored values."""
    values = constant.values()
    with np.errstate(invalid="ignore"):
        return None if values is None else values.astype(element, copy=False)


def _real_values(constant: Constant) -> Array:
    """The numbers that a shape, an axis or a scale stands for."""
    values = constant.values()
    assert values is not None  # Only a sparse matrix can lack them, and only a MatMul reads one.
    return values if constant.step == 1 else values * constant.step
