"""The weights that layers use: which parameters they are made from, their type, and how many are zero."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.counters.parameters import Parameters
from nncomplexity.graph import Branch, ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import LEARNED_ROLES, Flow

PASSES_ON = (op.Movement, op.Elementwise, Branch)
KEEPS_ZEROS = (op.Copy, op.Transposition, op.Quantisation, op.Broadcast)
MOST_FOLLOWED = 50
"""Tensors between a stored kernel and its use. Beyond that lies the network, not the choice of a kernel."""
CARRYING_ROLES = LEARNED_ROLES | {Role.DATA}


class Weights:
    def __init__(self, flow: Flow, parameters: Parameters) -> None:
        self._flow = flow
        self._parameters = parameters.tensors
        self._origins: dict[Tensor, frozenset[Tensor]] = {}
        self._densities: dict[Tensor, Fraction | None] = {}

    def chosen_from(self, weight: Tensor) -> frozenset[Tensor]:
        """The stored kernels that a weight is picked or modulated from at run time, as by a QP."""
        seen, pending, found = {weight}, [weight], set()
        while pending and len(seen) < MOST_FOLLOWED:
            current = pending.pop()
            if current not in self._flow.varying:
                found |= {
                    each for each in self.origins(current) if sum(size > 1 for size in each.shape or ()) > 1
                }
            elif (node := self._flow.producer.get(current)) and isinstance(node.operations[0], PASSES_ON):
                sources = set(self._carried(node)) - seen
                seen |= sources
                pending += sources
        return frozenset(found)

    def origins(self, tensor: Tensor) -> frozenset[Tensor]:
        """The parameters that an input-independent tensor is made from."""
        if tensor.stored:
            return frozenset((tensor,) if tensor in self._parameters else ())
        if tensor not in self._origins:
            seen, pending = {tensor}, [tensor]
            found: set[Tensor] = set()
            while pending:
                current = pending.pop()
                if current in self._parameters:
                    found.add(current)
                elif current in self._origins:
                    found |= self._origins[current]
                elif node := self._flow.producer.get(current):
                    sources = set(self._carried(node)) - seen
                    seen |= sources
                    pending += sources
            self._origins[tensor] = frozenset(found)
        return self._origins[tensor]

    def _carried(self, node: Node) -> list[Tensor]:
        pairs = zip(node.inputs, self._flow.roles[node], strict=True)
        return [tensor for tensor, role in pairs if tensor and role in CARRYING_ROLES]

    def used_type(self, weight: Tensor) -> ElementType | None:
        """The weight's type or, if it was dequantised on its way, the type before that."""
        current = weight
        while (node := self._flow.producer.get(current)) and (sources := self._carried(node)):
            operation, source = node.operations[0], max(sources, key=self._likeness_to_a_weight)
            if not isinstance(operation, op.Movement | op.Elementwise) or source.type is None:
                break
            if operation == op.Quantisation(inverse=True):
                return source.type
            if not source.type.is_float and source.type.bits <= 16 and self.origins(source):
                return source.type
            current = source
        return weight.type

    def _likeness_to_a_weight(self, tensor: Tensor) -> tuple[int, bool]:
        return tensor.elements, tensor not in self._flow.varying and bool(self.origins(tensor))

    def density(self, weight: Tensor, node: Node, position: int) -> Fraction | None:
        """The share of a weight that `--sparse` charges, or None if its values are not at hand."""
        if weight not in self._densities:
            self._densities[weight] = self._measure_density(weight, node, position)
        return self._densities[weight]

    def _measure_density(self, weight: Tensor, layer: Node, position: int) -> Fraction | None:
        if not weight.elements:
            return Fraction(0)
        source = weight
        while (node := self._flow.producer.get(source)) and node.inputs and node.inputs[0]:
            if not isinstance(node.operations[0], KEEPS_ZEROS):
                break
            source = node.inputs[0]
        if source.stored and source.stored.sparse_values is not None:
            return Fraction(source.stored.sparse_values, source.elements)
        values, zero = weight.values(), _zero_of(layer, position)
        if values is None or zero is None:
            return None
        first = layer.operations[0]
        # A blocked layout pads a kernel with zeros, which were never charged.
        charged = first.weight_elements if isinstance(first, op.Convolution) else weight.elements
        return Fraction(int(np.count_nonzero(values != zero)), charged or 1)


def _zero_of(layer: Node, position: int) -> NDArray[Any] | int | None:
    """The stored value that stands for zero in an operand, shaped to broadcast over it."""
    for record in layer.operations:
        if isinstance(record, op.ZeroPoint) and record.operand == position:
            weight = layer.inputs[position]
            point = layer.inputs[record.zero] if record.zero < len(layer.inputs) else None
            if weight and weight.shape and point:
                values = point.values()
                if values is None or values.ndim != 1:
                    return values
                later_axes = len(weight.shape) - 1 - record.axis % len(weight.shape)
                return values.reshape(-1, *[1] * later_axes)
    return 0
