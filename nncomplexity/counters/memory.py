"""Temporary memory: nodes run in order, and each buffer is freed after its last reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from nncomplexity.graph import ElementType, Loop, Node, Role, Tensor, every_node
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.structure import bodies_of, values_read


@dataclass
class Peak:
    bytes: int = 0
    node: Node | None = None
    live: list[Tensor] = field(default_factory=list)
    curve: list[int] = field(default_factory=list)
    """Live bytes while each node runs."""


def size_in_bits(tensor: Tensor, declared: ElementType | None) -> int:
    """Floats are counted at the `declared` precision, if there is one."""
    if tensor.shape is None or tensor.type is None:
        return 0
    bits = tensor.type.bits
    if declared and tensor.type.is_float:
        bits = 2 * declared.bits if tensor.type.name.startswith("complex") else declared.bits
    return prod(tensor.shape) * bits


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
        preparation = self._flow.preparation
        steps = [node for node in nodes if node not in preparation]
        born = dict.fromkeys((tensor.buffer or tensor for tensor in inputs), 0)
        last_read: dict[Tensor, int] = {}
        inner_peaks: dict[int, Peak] = {}
        for step, node in enumerate(steps):
            reads: Iterable[Tensor | None] = node.inputs
            if bodies := bodies_of(node):
                inner_peaks[step] = self._inside(node)
                inner_nodes = (inner for body in bodies for inner in every_node(body.nodes))
                reads = [*reads, *(tensor for inner in inner_nodes for tensor in values_read(inner))]
            elif Role.UNREAD in node.roles:
                reads = values_read(node)
            for tensor in reads:
                if tensor is not None:
                    last_read[tensor.buffer or tensor] = step
            for tensor in node.outputs:
                if tensor.buffer is None:
                    born[tensor] = step
        end = max(len(steps), 1)
        last_read.update(dict.fromkeys((tensor.buffer or tensor for tensor in outputs), end - 1))

        changes = [0] * (end + 1)
        for buffer, first in born.items():
            size = size_in_bytes(buffer, self._declared)
            changes[first] += size
            changes[max(last_read.get(buffer, 0), first) + 1] -= size
        peak, level, worst_step = Peak(), 0, 0
        for step in range(end):
            level += changes[step]
            during = level
            if step in inner_peaks:
                # A body's results are the node's own outputs, and are not held twice.
                shared = self._shared_with_body(steps[step])
                during += max(inner_peaks[step].bytes - shared, 0)
            peak.curve.append(during)
            if during > peak.bytes:
                peak.bytes, worst_step = during, step

        peak.node = steps[worst_step] if steps else None
        peak.live = [b for b, first in born.items() if first <= worst_step <= max(last_read.get(b, 0), first)]
        inside = inner_peaks.get(worst_step)
        if inside and inside.bytes > self._shared_with_body(steps[worst_step]):
            replaced = set(self._body_results(steps[worst_step]))
            peak.live = [buffer for buffer in peak.live if buffer not in replaced] + inside.live
            peak.node = inside.node
        return peak

    def _inside(self, node: Node) -> Peak:
        return max(
            (self._run(body.nodes, (), body.outputs) for body in bodies_of(node)), key=lambda p: p.bytes
        )

    def _body_results(self, node: Node) -> Sequence[Tensor]:
        """The outputs that the last run of a body makes. The others collect a slice from every trip."""
        operation = node.operations[0]
        if isinstance(operation, Loop):
            pairs = zip(node.outputs, operation.body.outputs, strict=False)
            return [output for output, result in pairs if output.shape == result.shape]
        return node.outputs

    def _shared_with_body(self, node: Node) -> int:
        return sum(size_in_bytes(tensor, self._declared) for tensor in self._body_results(node))
