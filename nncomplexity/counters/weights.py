"""The weights that layers use: which parameters they are made from, their type, and how many are zero."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.counters.carriers import CARRYING_ROLES
from nncomplexity.counters.parameters import Parameters
from nncomplexity.graph import ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import PASSES_ON, Flow

KEEPS_ZEROS = (op.Copy, op.Transposition, op.Quantisation, op.Broadcast)
WITH_CODES = CARRYING_ROLES | {Role.INDEX}
MOST_FOLLOWED = 50
"""Tensors between a stored kernel and its use. Beyond that lies the network, not the choice of a kernel."""


class Weights:
    def __init__(self, flow: Flow, parameters: Parameters) -> None:
        self._flow = flow
        self._parameters = parameters
        self._origins: dict[Tensor, frozenset[Tensor]] = {}
        self._densities: dict[Tensor, Fraction | None] = {}

    def origins(self, tensor: Tensor) -> frozenset[Tensor]:
        """The parameters that a tensor is made from.

        For one that depends on the input: the stored kernels that it is picked or modulated from, as by a QP.
        """
        if tensor not in self._origins:
            is_varying = tensor in self._flow.varying
            self._origins[tensor] = frozenset(
                each
                for each in self._sources(tensor)
                if each in self._parameters.tensors and (not is_varying or each.long_axes > 1)
            )
        return self._origins[tensor]

    def _sources(self, tensor: Tensor) -> set[Tensor]:
        varying, seen, pending = self._flow.varying, {tensor}, [tensor]
        steps_left = MOST_FOLLOWED
        while pending and steps_left:
            current = pending.pop()
            node = self._flow.producer.get(current)
            if current not in varying and current in self._origins:
                seen |= self._origins[current]
            elif node and (current not in varying or isinstance(node.operations[0], PASSES_ON)):
                steps_left -= current in varying
                roles = CARRYING_ROLES if current in varying else WITH_CODES
                sources = set(self._flow.operands(node, roles)) - seen
                seen |= sources
                pending += sources
        return seen

    def precision(self, weight: Tensor) -> ElementType | None:
        """That of the largest parameter that it is made from."""
        precisions = self._parameters.precisions
        ranked = [(self.size(each), precisions[each]) for each in self.origins(weight) if each in precisions]
        return max(ranked)[1] if ranked else weight.type and weight.type.part

    def size(self, tensor: Tensor) -> int:
        return self._parameters.sizes.get(tensor, tensor.numbers)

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
