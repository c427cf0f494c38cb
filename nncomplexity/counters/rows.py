"""The costs of one call, layer by layer."""

from nncomplexity.counters.macs import Charge
from nncomplexity.counters.parameters import Parameters
from nncomplexity.counters.streaming import LineBuffers
from nncomplexity.counters.traffic import Traffic
from nncomplexity.counters.weights import Weights
from nncomplexity.graph import Node, Role, Tensor
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.operations import Elementwise
from nncomplexity.report.complexity import Layer

NO_BUFFER = (0, 0)


def layer_rows(
    charges: list[Charge],
    flow: Flow,
    weights: Weights,
    parameters: Parameters,
    traffic: Traffic,
    kept: LineBuffers,
) -> list[Layer]:
    """One row for each node that has MACs, parameters, traffic or line buffers."""
    moved, buffers = traffic.by_node, dict[Node, tuple[int, int]]()
    for buffer in kept.buffers:
        size, depth = buffers.get(buffer.reader, NO_BUFFER)
        buffers[buffer.reader] = (size + buffer.bytes, max(depth, buffer.rows))
    layers, unclaimed = [], set(parameters.tensors)
    modules: dict[tuple[str, ...], str] = {}
    rows: dict[Tensor | None, Layer] = {}
    for node, calls, macs in charges:
        held = 0
        for tensor in node.inputs:
            if tensor is not None and tensor not in flow.varying:
                for origin in weights.origins(tensor) & unclaimed:
                    unclaimed.remove(origin)
                    held += weights.size(origin)
        if not macs and Role.BIAS in flow.roles[node] and (row := _row_before(node, rows)):
            row.parameters += held  # So that a layer reads the same whether or not its bias has its own node.
        elif macs or held or node in moved or node in buffers:
            module = modules.get(node.scope) or modules.setdefault(node.scope, ".".join(node.scope))
            shape = node.outputs[0].shape if node.outputs else None
            in_hardware = (moved.get(node, 0), *buffers.get(node, NO_BUFFER))
            layers.append(Layer(node.name, node.operator, macs, held, shape, module, calls, *in_hardware))
            if macs and node.outputs:
                rows[node.outputs[0]] = layers[-1]
    return layers


def _row_before(node: Node, rows: dict[Tensor | None, Layer]) -> Layer | None:
    is_addition = type(first := node.operations[0]) is Elementwise and first.kind == "addition"
    return next((rows[tensor] for tensor in node.inputs if tensor in rows), None) if is_addition else None
