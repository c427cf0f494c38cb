"""The nodes that a reader would name. Reshapes, casts and work on constants disappear, but no MAC does."""

import re
from collections.abc import Iterator, Sequence

from nncomplexity.analyses.diagram.entries import with_planes_joined
from nncomplexity.analyses.diagram.labels import DrawnLayer, Label, label_of
from nncomplexity.counters.count import Count
from nncomplexity.graph import Node, Role, Tensor, shape_text
from nncomplexity.graph import operations as op
from nncomplexity.graph.structure import values_read
from nncomplexity.report.diagram import Kind

MADE_UP = re.compile(r"^(\d+(_[A-Z_]+)?|input\.\d+|)$|^/|::|:\d+$")
UNSEEN = {op.Copy, op.Quantisation, op.Transposition, op.Padding, op.Broadcast, op.Indexing}
SEEN_ON_CONSTANTS = {op.Convolution, op.Contraction, op.Attention, op.Recurrence, op.Resampling, op.Declared}


def read_layers(count: Count) -> list[DrawnLayer]:
    """The inputs, then the layers with each branch kept together, then the outputs."""
    graph = count.flow.graph
    origin: dict[Tensor | None, DrawnLayer] = {
        tensor: _terminal("input", name, tensor, []) for name, tensor in _named("input", graph.inputs, True)
    }
    inputs = list(origin.values())
    inner = _inner_layers(count, origin)
    outputs = [
        _terminal("output", name, tensor, [origin[tensor]] if tensor in origin else [])
        for name, tensor in _named("output", graph.outputs, count.model.framework != "PyTorch")
    ]
    inputs, inner = with_planes_joined(inputs, inner, outputs)
    results = [source for output in outputs for source in output.sources]
    layers = [*inputs, *_depth_first(results, inner, inputs), *outputs]
    for index, layer in enumerate(layers):
        layer.index = index
        for source in layer.sources:
            source.last_reader = index
    return layers


def _terminal(kind: Kind, name: str, tensor: Tensor, sources: list[DrawnLayer]) -> DrawnLayer:
    return DrawnLayer(Label(kind, name, family=shape_text(tensor.shape)), sources, 0, (), -1)


def _named(kind: Kind, tensors: Sequence[Tensor], have_names: bool) -> Iterator[tuple[str, Tensor]]:
    """A module's outputs have no names of their own, and an exporter often names a tensor after its node."""
    for number, tensor in enumerate(tensors, 1):
        if have_names and not MADE_UP.search(tensor.name):
            yield tensor.name, tensor
        else:
            yield f"{kind} {number}" if len(tensors) > 1 else kind, tensor


def _inner_layers(count: Count, origin: dict[Tensor | None, DrawnLayer]) -> list[DrawnLayer]:
    roles, layers, labels = count.flow.roles, list[DrawnLayer](), dict[object, Label]()
    owed = 0  # MACs of nodes that are not shown go to the next one that is.
    for node, _, macs in count.counter.charges:
        kind, sources = type(node.operations[0]), [origin[each] for each in node.inputs if each in origin]
        if kind is op.Generation or not (sources or (macs and kind in SEEN_ON_CONSTANTS)):
            owed += macs
            # A loop's body reads stand-ins for the values that the loop is given.
            if not node.inputs and node.outputs and node.outputs[0].buffer in origin:
                origin[node.outputs[0]] = origin[node.outputs[0].buffer]
            continue
        if len(sources) > 1:
            sources = list(dict.fromkeys(origin[each] for each in values_read(node) if each in origin))
        if kind is op.Elementwise:
            key: object = node.operator
            is_unseen = roles[node] is not node.roles and Role.BIAS in roles[node]
        else:
            key = id(node.operations), node.operator, kind is op.Contraction and Role.WEIGHT in roles[node]
            is_unseen = kind in UNSEEN or (kind in (op.Slicing, op.Concatenation) and _keeps_shape(node))
        if is_unseen and len(sources) == 1:
            layer, owed = sources[0], owed + macs
        else:
            label = labels.get(key) or labels.setdefault(key, label_of(node, roles[node]))
            layer, owed = DrawnLayer(label, sources, macs + owed, node.scope, len(layers)), 0
            layers.append(layer)
        for tensor in node.outputs:
            origin[tensor] = layer
    if owed and not layers:
        layers.append(DrawnLayer(Label("pointwise", "Elementwise"), [], 0, (), 0))
    if owed:
        layers[-1].macs += owed
    return layers


def _keeps_shape(node: Node) -> bool:
    return bool(node.outputs and node.inputs[0] and node.inputs[0].shape == node.outputs[0].shape)


def _depth_first(
    results: list[DrawnLayer], layers: list[DrawnLayer], inputs: list[DrawnLayer]
) -> list[DrawnLayer]:
    """Some exporters interleave parallel branches, which would hide their repeats."""
    placed, ordered = set(inputs), list[DrawnLayer]()
    # A layer that no output needs is still shown if it costs something.
    stack = [layer for layer in reversed(layers) if layer.macs or layer.label.kind == "unknown"]
    stack += _latest_first(results)
    while stack and len(ordered) < len(layers):
        layer = stack[-1]
        if layer in placed:
            stack.pop()
        elif placed.issuperset(layer.sources):
            placed.add(layer)
            ordered.append(stack.pop())
        else:
            stack += _latest_first(layer.sources)
    return ordered


def _latest_first(layers: list[DrawnLayer]) -> list[DrawnLayer]:
    return sorted(layers, key=lambda layer: layer.index, reverse=True)
