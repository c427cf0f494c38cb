"""Which layer and module of a report each measured time belongs to."""

import re
from collections import Counter, defaultdict

from nncomplexity.counters.count import Count
from nncomplexity.graph import Node, every_node
from nncomplexity.graph import operations as op
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.measured import WHOLE_MODEL, LayerTime

RUNTIME_AFFIXES = re.compile(r"^fused |(_nchwc|_token_\d+|/\w+Fusion/?)+$")
"""What onnxruntime adds to the name of a node, or of its result, when it rewrites the node."""
PRODUCTS = re.compile("Conv|Gemm|MatMul")


def place_times(count: Count, model: ModelReport) -> None:
    devices = (model.measured.cpu, model.measured.gpu) if model.measured else ()
    times = [time for figures in devices if figures for time in figures.layers]
    if not times:
        return
    places = _Places(count, model)
    for time in times:
        time.module, time.layer = places.of(time)


class _Places:
    def __init__(self, count: Count, model: ModelReport) -> None:
        self._flow, self._counted = count.flow, set(count.flow.nodes)
        nodes = list(every_node(count.placement.graph.nodes))
        self._nodes = {tensor.name: node for node in nodes for tensor in node.outputs}
        self._nodes |= {node.name: node for node in nodes}
        scopes = {node.scope for node in nodes}
        self._modules = {".".join(scope[:length]) for scope in scopes for length in range(1, len(scope) + 1)}
        uses = Counter(layer.name for layer in model.layers)
        self._rows = {layer.name: row for row, layer in enumerate(model.layers) if uses[layer.name] == 1}
        self._rows_in: dict[str, list[int]] = defaultdict(list)
        for row, layer in enumerate(model.layers):
            self._rows_in[layer.module].append(row)

    def of(self, time: LayerTime) -> tuple[str | None, int | None]:
        """The module and the index of the layer. A module's time is not shared out among several layers."""
        if time.name in self._modules or time.name == WHOLE_MODEL:
            module = time.name if time.name in self._modules else ""
            rows = self._rows_in[module]
            return module, rows[0] if len(rows) == 1 else None
        node = self._nodes.get(time.name) or self._nodes.get(RUNTIME_AFFIXES.sub("", time.name))
        if node and PRODUCTS.search(time.operator):
            node = self._product_before(node)
        elif node and node.operator != time.operator:  # It only took its name from that node.
            return ".".join(node.scope), None
        if node is None:
            return None, None
        return ".".join(node.scope), self._rows.get(node.name) if node in self._counted else None

    def _product_before(self, node: Node | None) -> Node | None:
        """A fused layer is named after the last of its parts, such as its activation."""
        while node and not isinstance(node.operations[0], op.Convolution | op.Contraction):
            sources = [tensor for tensor in node.inputs if tensor and tensor in self._flow.varying]
            node = self._flow.producer.get(sources[0]) if len(sources) == 1 else None
        return node
