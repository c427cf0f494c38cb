"""The weights that layers use: which are distinct, in what precision, and how many are zero."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nncomplexity.counters.flow import LEARNED_ROLES, Flow
from nncomplexity.counters.parameters import Parameters
from nncomplexity.graph import Branch, ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op

NO_PRECISION = "none"
PASSES_ON = (op.Movement, op.Elementwise, Branch)
MOST_FOLLOWED = 50
"""Tensors between a stored kernel and its use. Beyond that lies the network, not the choice of a kernel."""
CARRYING_ROLES = LEARNED_ROLES | {Role.DATA}


@dataclass
class LayerCount:
    distinct: int = 0
    calls: int = 0


class Weights:
    def __init__(self, flow: Flow, parameters: Parameters) -> None:
        self._flow = flow
        self._parameters = parameters.tensors
        self._origins: dict[Tensor, frozenset[Tensor]] = {}
        self._densities: dict[Tensor, Fraction | None] = {}
        self._seen: set[tuple[bool, object]] = set()
        self.conv = LayerCount()
        self.fc = LayerCount()
        self.by_precision: Counter[str] = Counter()
        """Elements of distinct conv and FC weights, by the type that they are used in."""

    def tally(self, node: Node, calls: int) -> None:
        """Count the layers in a node that is charged, and that runs `calls` times."""
        first = node.operations[0]
        is_conv = isinstance(first, op.Convolution) or (
            type(first) is op.Unknown and "conv" in node.operator.lower()
        )
        count = self.conv if is_conv else self.fc
        for weight, role in zip(node.inputs, self._flow.roles[node], strict=True):
            if role is not Role.WEIGHT or weight is None:
                continue
            is_varying = weight in self._flow.varying
            origins = self.chosen_from(weight) if is_varying else self.origins(weight)
            if not origins and (is_varying or not is_conv):
                continue
            count.calls += calls
            identity = (is_conv, origins or weight)
            if identity not in self._seen:
                self._seen.add(identity)
                count.distinct += 1
                if used := self._used_type(weight):
                    self.by_precision[str(used)] += max(
                        (t.elements for t in origins), default=weight.elements
                    )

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

    def _used_type(self, weight: Tensor) -> ElementType | None:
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
            if not isinstance(
                node.operations[0], op.Copy | op.Transposition | op.Quantisation | op.Broadcast
            ):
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


def _zero_of(layer: Node, position: int) -> Any:
    """The stored value that stands for zero in an operand, shaped to broadcast over it."""
    for record in layer.operations:
        if isinstance(record, op.ZeroPoint) and record.operand == position:
            weight, point = layer.inputs[position], next(iter(layer.inputs[record.zero :]), None)
            if weight and weight.shape and point:
                values = point.values()
                if values is None or values.ndim != 1:
                    return values
                return values.reshape(-1, *[1] * (~record.axis % len(weight.shape)))
    return 0


def precision_text(by_precision: Iterable[dict[str, int]]) -> str:
    """`16 (I), 32 (F)`: the most common type first."""
    total: Counter[str] = Counter()
    for counts in by_precision:
        total.update(counts)
    return ", ".join(sorted(total, key=lambda name: (-total[name], name))) or NO_PRECISION
