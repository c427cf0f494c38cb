"""Temporary memory: nodes run in order, and each buffer is freed after its last reader."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from nncomplexity.graph import ElementType, Loop, Node, Role, Tensor, every_node
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.structure import bodies_of, values_read


class Peak(NamedTuple):
    bytes: int
    node: Node | None
    live: list[Tensor]
    curve: list[int]
    """Live bytes while each node runs."""


def element_bits(element: ElementType | None, declared: ElementType | None) -> int:
    """Floats are counted at the `declared` precision, if there is one."""
    if element is None:
        return 0
    if declared and element.is_float:
        return 2 * declared.bits if element.name.startswith("complex") else declared.bits
    return element.bits


def size_in_bits(tensor: Tensor, declared: ElementType | None) -> int:
    return tensor.elements * element_bits(tensor.type, declared)


def size_in_bytes(tensor: Tensor, declared: ElementType | None) -> int:
    return -(-size_in_bits(tensor, declared) // 8)


class MemoryCounter:
    def __init__(self, flow: Flow, declared: ElementType | None) -> None:
        self._flow = flow
        self._declared = declared

    def peak(self) -> Peak:
        graph = self._flow.graph
        return self._run(graph.nodes, graph.inputs, graph.outputs)

    def _run(self, nodes: Sequence[Node], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Peak:
        steps = [node for node in nodes if node not in self._flow.preparation]
        end = max(len(steps), 1)
        born = dict.fromkeys((tensor.buffer or tensor for tensor in inputs), 0)
        last_read: dict[Tensor, int] = {}
        inner_peaks: dict[int, Peak] = {}
        for step, node in enumerate(steps):
            if bodies := bodies_of(node):
                peaks = [self._run(body.nodes, (), body.outputs) for body in bodies]
                inner_peaks[step] = max(peaks, key=lambda peak: peak.bytes)
            for reader in every_node([node]) if bodies else [node]:
                for tensor in values_read(reader) if Role.UNREAD in reader.roles else reader.inputs:
                    if tensor is not None:
                        last_read[tensor.buffer or tensor] = step
            for tensor in node.outputs:
                if tensor.buffer is None:
                    born[tensor] = step
        last_read.update(dict.fromkeys((tensor.buffer or tensor for tensor in outputs), end - 1))

        changes = [0] * (end + 1)
        for buffer, first in born.items():
            size = size_in_bytes(buffer, self._declared)
            changes[first] += size
            changes[max(last_read.get(buffer, 0), first) + 1] -= size
        between_steps = list(accumulate(changes[:end]))
        curve = between_steps.copy()
        for step, inner in inner_peaks.items():
            # A body's results are the node's own outputs, and are not held twice.
            shared = sum(size_in_bytes(tensor, self._declared) for tensor in _body_results(steps[step]))
            curve[step] += max(inner.bytes - shared, 0)

        worst = curve.index(max(curve))
        live = [b for b, first in born.items() if first <= worst <= max(last_read.get(b, 0), first)]
        if curve[worst] == between_steps[worst]:
            return Peak(curve[worst], steps[worst] if steps else None, live, curve)
        inner, replaced = inner_peaks[worst], set(_body_results(steps[worst]))
        return Peak(curve[worst], inner.node, [b for b in live if b not in replaced] + inner.live, curve)


def _body_results(node: Node) -> Sequence[Tensor]:
    """The outputs that the last run of a body makes. The others collect a slice from every trip."""
    operation = node.operations[0]
    if isinstance(operation, Loop):
        pairs = zip(node.outputs, operation.body.outputs, strict=False)
        return [output for output, result in pairs if output.shape == result.shape]
    return node.outputs
