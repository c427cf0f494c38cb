"""The layers that a reader would name, from the nodes of a graph.

Reshapes, casts and work on constants disappear. Operators that spell out one function become one layer, and
an activation joins the layer before it. No MAC is lost on the way.
"""

from collections.abc import Sequence
from itertools import accumulate

from nncomplexity.counting import Count
from nncomplexity.diagram.labels import SPLITS, Label, label_of, run_label
from nncomplexity.diagram.schema import Kind
from nncomplexity.graph import Node, Role, Tensor, shape_text
from nncomplexity.graph import operations as op

UNSEEN = {op.Copy, op.Quantisation, op.Transposition, op.Padding, op.Broadcast, op.Indexing}
SEEN_ON_CONSTANTS = {op.Convolution, op.Contraction, op.Attention, op.Recurrence, op.Resampling, op.Declared}
LONGEST_RUN = 24
LONGEST_SUFFIX = 22


class _Layer:
    __slots__ = ("index", "into", "label", "last_reader", "macs", "readers", "scope", "sources")

    def __init__(
        self, label: Label, sources: list["_Layer"], macs: int = 0, scope: tuple[str, ...] = ()
    ) -> None:
        self.label, self.sources, self.macs, self.scope = label, sources, macs, scope
        self.index = self.last_reader = -1
        self.readers = 0
        self.into = self
        """The layer that this one has become a part of."""


class Layers:
    """The inputs, then the layers with each branch kept together, then the outputs."""

    def __init__(self, count: Count) -> None:
        inputs, inner, outputs = _read(count)
        ordered = [
            *inputs,
            *_depth_first([s for output in outputs for s in output.sources], inner, inputs),
            *outputs,
        ]
        for index, layer in enumerate(ordered):
            layer.index = index
            for source in layer.sources:
                source.last_reader = index
                source.readers += 1
        kept = _fused(ordered)
        self.inner = range(len(inputs), len(kept) - len(outputs))
        self.labels = [layer.label for layer in kept]
        self.scopes = [layer.scope for layer in kept]
        self.macs_before = [0, *accumulate(layer.macs for layer in kept)]
        self.sources: list[int] = []
        self.readers: list[int] = []
        """Together, the connections, in the order of their readers."""
        self.first_connection = [0]
        """For each layer, and for the end."""
        self.last_reader = list(range(len(kept)))
        for index, layer in enumerate(kept):
            layer.index, layer.into = index, layer
            sources = [source.into.index for source in layer.sources]
            if len(sources) > 1:
                sources.sort()
            for source in sources:
                self.sources.append(source)
                self.readers.append(index)
                self.last_reader[source] = index
            self.first_connection.append(len(self.sources))
        changes = [1] * (len(kept) + 1)
        changes[0] = 0
        for last in self.last_reader:
            changes[last + 1] -= 1
        self.crossings = list(accumulate(changes))
        """For each layer, how many results from before it are still to be read. Few means a block starts."""
        for layer in ordered:
            del layer.into  # It would be a cycle, which only the collector frees.

    def connections(self, start: int, end: int) -> slice:
        return slice(self.first_connection[start], self.first_connection[end])


def _terminal(kind: Kind, tensor: Tensor, sources: list[_Layer]) -> _Layer:
    return _Layer(Label(kind, tensor.name, family=shape_text(tensor.shape)), sources)


def _read(count: Count) -> tuple[list[_Layer], list[_Layer], list[_Layer]]:
    graph, roles = count.flow.graph, count.flow.roles
    origin: dict[Tensor | None, _Layer] = {tensor: _terminal("input", tensor, []) for tensor in graph.inputs}
    inputs, inner = list(origin.values()), list[_Layer]()
    labels: dict[tuple[object, ...], Label] = {}
    unrelated, owed = origin.keys().isdisjoint, 0
    for node, _, macs in count.counter.charges:
        kind, operands = type(node.operations[0]), node.inputs
        if kind is op.Generation or (kind not in SEEN_ON_CONSTANTS and unrelated(operands)):
            owed += macs
            # A loop's body reads stand-ins for the values that the loop is given.
            if not operands and node.outputs and node.outputs[0].buffer in origin:
                origin[node.outputs[0]] = origin[node.outputs[0].buffer]
            continue
        sources = [origin[tensor] for tensor in operands if tensor in origin]
        if len(sources) > 1:
            sources = list(
                dict.fromkeys(sources if Role.UNREAD not in node.roles else _read_only(node, origin))
            )
        if len(sources) == 1 and (kind in UNSEEN or (kind is op.Elementwise and _is_bias(node, roles[node]))):
            layer, owed = sources[0], owed + macs
        elif not sources and not macs:
            continue
        else:
            has_weight = kind is op.Contraction and Role.WEIGHT in roles[node]
            key = (
                (node.operator,)
                if kind is op.Elementwise
                else (id(node.operations), node.operator, has_weight)
            )
            label = labels.get(key) or labels.setdefault(key, label_of(node, has_weight))
            layer = _Layer(label, sources, macs + owed, node.scope)
            inner.append(layer)
            owed = 0
        for tensor in node.outputs:
            origin[tensor] = layer
    if owed and not inner:
        inner.append(_Layer(Label("pointwise", "Elementwise"), []))
    if owed:
        inner[-1].macs += owed
    return inputs, inner, [_terminal("output", t, [origin[t]] if t in origin else []) for t in graph.outputs]


def _is_bias(node: Node, roles: Sequence[Role]) -> bool:
    return roles is not node.roles and Role.BIAS in roles


def _read_only(node: Node, origin: dict[Tensor | None, _Layer]) -> list[_Layer]:
    pairs = zip(node.inputs, node.roles, strict=True)
    return [origin[tensor] for tensor, role in pairs if tensor in origin and role is not Role.UNREAD]


def _depth_first(results: list[_Layer], layers: list[_Layer], inputs: list[_Layer]) -> list[_Layer]:
    """Some exporters interleave parallel branches, which would hide their repeats."""
    for position, layer in enumerate(layers):
        layer.last_reader = position  # Until the real ones are known, it keeps the running order.
    placed, ordered = set(inputs), []
    stack = [*reversed(layers), *sorted(results, key=lambda layer: -layer.last_reader)]
    while stack:
        layer = stack[-1]
        if layer not in placed:
            waiting = [source for source in layer.sources if source not in placed]
            if waiting:
                stack += sorted(waiting, key=lambda each: -each.last_reader) if waiting[1:] else waiting
                continue
            placed.add(layer)
            ordered.append(layer)
        stack.pop()
    for layer in layers:
        layer.last_reader = -1
    return ordered


def _fused(layers: list[_Layer]) -> list[_Layer]:
    kept: list[_Layer] = []
    labels: dict[tuple[object, ...], Label] = {}
    for layer in layers:
        if layer.into is not layer:
            continue
        if layer.label.kind != "pointwise":
            kept.append(layer)
            continue
        if len(layer.sources) != 1:
            key: tuple[object, ...] = (layer.label,)
            layer.label = labels.get(key) or labels.setdefault(key, layer.label._replace(kind="join"))
            kept.append(layer)
            continue
        run, source = _run_from(layers, layer), layer.sources[0]
        if len(run) > 1:
            names = tuple([member.label.text for member in run])
            layer.label = labels.get(names) or labels.setdefault(names, run_label(names))
        host, text = source.into, layer.label.text
        is_suffix = source.last_reader <= run[-1].index and source.readers <= len(run) and host is kept[-1]
        is_suffix = is_suffix and host.label.kind in ("convolution", "matrix") and host is source
        if is_suffix and len(text) <= LONGEST_SUFFIX and not text.startswith((*SPLITS, "Rearrange")):
            key = (host.label, text)
            if key not in labels:
                labels[key] = host.label._replace(text=f"{host.label.text} + {text}")
            host.label = labels[key]
        else:
            host, run = layer, run[1:]
            kept.append(layer)
        for member in run:
            member.into = host
            host.macs += member.macs
    return kept


def _run_from(layers: list[_Layer], first: _Layer) -> list[_Layer]:
    """The longest run of pointwise layers that reads one result, and of which only the last is read later."""
    start, source = first.index, first.sources[0]
    end, reach = start + 1, first.last_reader
    for index in range(start + 1, min(start + LONGEST_RUN, len(layers))):
        layer = layers[index]
        if layer.label.kind != "pointwise" or not layer.sources:
            break
        for each in layer.sources:
            if each.index < start and each is not source:
                return layers[start:end]
        if reach <= index:
            end = index + 1
        if layer.last_reader > reach:
            reach = layer.last_reader
    return layers[start:end]
