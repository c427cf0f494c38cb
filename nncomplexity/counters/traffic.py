"""Memory traffic: each operation reads its activation operands once, and writes its result once."""

from collections.abc import Sequence
from math import prod
from typing import Any

from nncomplexity.counters.memory import element_bits, size_in_bits
from nncomplexity.graph import Branch, ElementType, Loop, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.structure import values_read

LAYERS = (op.Convolution, op.Contraction, op.Attention, op.Recurrence, op.Declared)
"""Their result is an activation even if it comes from stored tensors alone, as in a decoder of latents."""
UNREAD = Role.UNREAD
SAME_VALUES = (op.Copy, op.Transposition)
BROADCASTING = (op.Elementwise, op.Contraction)
"""They would expand an operand themselves, so expanding it beforehand changes nothing."""
SCORE_PASSES = 4
"""Attention writes its scores, the softmax reads and writes them, and the second product reads them."""


class Traffic:
    """`by_node` has the bytes of each node that moves any, over all its calls on the costliest path."""

    def __init__(self, flow: Flow, declared: ElementType | None, batch: int) -> None:
        self._flow, self._declared, self._batch = flow, declared, batch
        self._origin: dict[Tensor | None, Tensor] = {tensor: tensor for tensor in flow.graph.inputs}
        """Each activation, and the one that it is a pointwise function of, such as x for sigmoid(x)."""
        self._values: dict[Tensor, int] = {}
        """For padded tensors: the values that are really there."""
        self._expanded: dict[Tensor, Tensor] = {}
        self._cut_from: dict[Tensor, Tensor] = {}
        self._read: set[Tensor | None] = set()
        self.by_node = self._run(flow.graph.nodes, 1)
        self.bytes = sum(self.by_node.values())

    def _run(self, nodes: Sequence[Node], calls: int) -> dict[Node, int]:
        moved: dict[Node, int] = {}
        origin, varying, preparation = self._origin, self._flow.varying, self._flow.preparation
        for node in nodes:
            if node in preparation or not node.outputs:
                continue
            first, result = node.operations[0], node.outputs[0]
            operands: list[Any] = []
            for tensor in values_read(node) if UNREAD in node.roles else node.inputs:
                if tensor in origin and tensor not in operands:
                    operands.append(tensor)
            if type(first) is Loop:
                moved |= self._run(first.body.nodes, calls * first.trips)
            elif type(first) is Branch:
                arms = [self._run(arm.nodes, calls) for arm in first.arms]
                moved |= max(arms, key=lambda arm: sum(arm.values()))
            elif type(first) is op.Generation:
                if result not in varying:
                    continue
            elif not operands and type(first) not in LAYERS:
                continue
            elif isinstance(first, op.Movement):
                self._move(node, first, operands)
                continue
            elif (
                type(first) is op.Elementwise or (type(first) is op.Normalisation and not first.axes)
            ) and self._fuses(operands, result):
                continue
            else:
                moved[node] = calls * self._bytes(node, operands)
            for tensor in node.outputs:
                origin[tensor] = tensor
        return moved

    def _fuses(self, operands: list[Tensor], result: Tensor) -> bool:
        """Whether the node has one activation operand. Then x·sigmoid(x) is as free as SiLU."""
        origin, main = self._origin, operands[0]
        for other in operands:
            if origin[other] is not origin[main]:
                return False
        if main.shape == result.shape:
            origin[result] = origin[main]
        elif main.elements > result.elements:  # It combines parts of its operand, as GLU does.
            return False
        else:
            origin[result] = result
        return True

    def _move(self, node: Node, movement: op.Movement, operands: list[Tensor]) -> None:
        source, result = operands[0], node.outputs[0]
        if node.roles[node.inputs.index(source)] is Role.INDEX and source.elements <= self._batch:
            return  # A weight that the QP picks from a stored table is still a weight.
        for tensor in node.outputs:
            self._origin[tensor] = tensor
        if type(movement) is op.Padding and source.shape:
            widths = zip(source.shape, movement.before, movement.after, strict=False)
            kept = prod(size + min(before, 0) + min(after, 0) for size, before, after in widths)
            self._values[result] = min(kept, self._values.get(source, kept))
        elif type(movement) is op.Broadcast:
            self._expanded[result] = self._expanded.get(source, source)
        elif type(movement) is op.Slicing:
            self._cut_from[result] = self._cut_from.get(source, source)
        elif type(movement) is op.Concatenation:
            # Exporters spell circular padding as a tensor that is joined with slices of itself.
            whole, *others = {self._cut_from.get(piece, piece) for piece in operands}
            if not others and len(operands) > 1 and any(piece.shape == whole.shape for piece in operands):
                self._values[result] = self._values.get(whole, whole.elements)
        elif type(movement) in SAME_VALUES and source in self._values:
            self._values[result] = self._values[source]
        if type(movement) is op.Copy and source.shape == result.shape:
            self._origin[result] = self._origin[source]

    def _bytes(self, node: Node, operands: list[Tensor]) -> int:
        results = node.outputs if len(node.outputs) == 1 else self._used(node.outputs)
        if self._expanded and type(node.operations[0]) in BROADCASTING:
            operands = [self._expanded.get(tensor, tensor) for tensor in operands]
        bits, last, size = 0, None, 0
        for tensor in (*operands, *results):
            if tensor in self._values:
                bits += self._values[tensor] * element_bits(tensor.type, self._declared)
                continue
            if last is None or tensor.shape != last.shape or tensor.type is not last.type:  # Most are alike.
                last, size = tensor, size_in_bits(tensor, self._declared)
            bits += size
        if len(node.operations) > 1:
            bits += _values_inside(node.operations) * element_bits(results[0].type, self._declared)
        return -(-bits // 8)

    def _used(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        """Without those that nothing reads, such as the indices that PyTorch's pooling also gives."""
        if not self._read:
            self._read.update(self._flow.graph.outputs, *(node.inputs for node in self._flow.nodes))
        return [tensor for tensor in results if tensor in self._read] or results[:1]


def layer_outputs(flow: Flow, nodes: Sequence[Node]) -> int:
    """NTIRE's "activations": the values that convolution and linear layers write, on the costliest path."""
    values = 0
    for node in nodes:
        first = node.operations[0]
        if type(first) is Loop:
            values += first.trips * layer_outputs(flow, first.body.nodes)
        elif type(first) is Branch:
            values += max(layer_outputs(flow, arm.nodes) for arm in first.arms)
        elif node in flow.preparation:
            continue
        elif type(first) is op.Convolution:
            values += first.batch * first.out_channels * prod(first.out_size)
        elif type(first) is op.Contraction and Role.WEIGHT in flow.roles[node]:
            values += first.batch * first.rows * first.columns
    return values


def _values_inside(operations: Sequence[op.Operation]) -> int:
    """What a fused node passes between its products, so that it costs as much as the separate nodes."""
    products = [each for each in operations if type(each) in (op.Contraction, op.Attention)]
    values = 0
    for each in products:
        if type(each) is op.Attention:
            values += SCORE_PASSES * each.heads * each.queries * each.keys
        elif type(each) is op.Contraction and each is not products[-1]:
            values += 2 * each.batch * each.rows * each.columns
    return values
