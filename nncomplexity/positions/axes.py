"""Which axes of an input or an output are a picture's sides: those that a convolution slides along.

The rules are those of the trace, but only the nodes between one end and the nearest convolution are visited.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from nncomplexity.graph import Graph, Node, Role, Shape, Tensor, every_node
from nncomplexity.graph import operations as op
from nncomplexity.positions.operands import Layout, Place
from nncomplexity.positions.planning import RULES, plan
from nncomplexity.positions.spans import LostError

JOINING = (op.Elementwise, op.Concatenation, op.Indexing, op.Resampling)


class Sides(NamedTuple):
    layout: Layout
    layer: Node | None
    """The layer that shows them, if any."""


def plain_layout(shape: Shape, axes: Iterable[int]) -> Layout:
    """Width and height each fill an axis."""
    return tuple(Place(axis, shape[axis]) for axis in axes)


class Axes:
    """Questions about one graph."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = list(every_node(graph.nodes))
        self._inputs = graph.inputs
        self.producer = {tensor: node for node in self._nodes for tensor in node.outputs}

    @cached_property
    def _readers(self) -> dict[Tensor | None, list[Node]]:
        readers = defaultdict(list)
        for node in self._nodes:
            for tensor in node.inputs:
                readers[tensor].append(node)
        return readers

    @cached_property
    def sources(self) -> dict[Tensor | None, int]:
        """The inputs that each tensor is made from, with one bit for each."""
        sources: dict[Tensor | None, int] = {tensor: 1 << i for i, tensor in enumerate(self._inputs)}
        for node in self._nodes:
            bits = 0
            for tensor, role in zip(node.inputs, node.roles, strict=True):
                bits |= 0 if role is Role.UNREAD else sources.get(tensor, 0)
            if bits:
                sources.update(dict.fromkeys(node.outputs, bits))
        return sources

    def of_input(self, tensor: Tensor, likely: tuple[int, int] | None) -> Sides | None:
        """`likely` axes are tried first, and stand unless the first layer sums along them."""
        shape = tensor.shape or ()
        pairs = [
            (axis, axis - 1) for axis in range(len(shape) - 1, 0, -1) if min(shape[axis - 1 : axis + 1]) > 1
        ]
        for axes in dict.fromkeys([likely, *pairs] if likely else pairs):
            start = plain_layout(shape, axes)
            for node, current, layout in self._spread(tensor, start, stop=op.Convolution):
                sides = _window_axes(node) if node.inputs[0] is current else None
                if sides and {place.axis for place in layout} == set(sides):
                    return Sides(start, node)
        if likely is None:
            return None
        start = plain_layout(shape, likely)
        steps = self._spread(tensor, start, stop=op.Contraction)
        kept = [_moved(*step, 0) for step in steps if type(step[0].operations[0]) is op.Contraction]
        return Sides(start, None) if any(kept) or not kept else None

    def meets(self, tensor: Tensor, layout: Layout, other: Tensor) -> bool:
        """Whether one input is ever joined, position by position, with something that `other` leads to."""
        bit = self.sources[other]
        for node, current, now in self._spread(tensor, layout):
            if isinstance(node.operations[0], JOINING):
                lengths = {(current.shape or ())[place.axis] for place in now}
                partners = (each for each in node.inputs if each and each is not current)
                if any(self.sources.get(t, 0) & bit and lengths <= set(t.shape or ()) for t in partners):
                    return True
        return False

    def _spread(
        self, tensor: Tensor, layout: Layout, stop: type | None = None
    ) -> Iterator[tuple[Node, Tensor, Layout]]:
        """Each node that reads these positions, nearest first, with its operand and that one's layout."""
        pending, seen = deque([(tensor, layout)]), {tensor}
        while pending:
            current, layout = pending.popleft()
            for node in self._readers.get(current, ()):
                if node.roles[node.inputs.index(current)] is Role.UNREAD:
                    continue
                yield node, current, layout
                for index, output in enumerate(() if type(node.operations[0]) is stop else node.outputs):
                    if output not in seen and (moved := _moved(node, current, layout, index)):
                        seen.add(output)
                        pending.append((output, moved))

    def of_output(self, tensor: Tensor, inputs: dict[Tensor, Layout]) -> Sides | None:
        """From the nearest convolution, or from one of the `inputs`, whose positions reach the output."""
        readers: dict[Tensor, Node] = {}
        results: dict[Tensor, Tensor] = {}
        from_input = None
        tried: set[tuple[Tensor, Layout, bool]] = set()  # Ways join, and none is worth a second walk.
        for start, layout in self._starts(tensor, inputs, readers, results):
            current, layer = start, self.producer.get(start)
            moved: Layout | None = layout
            while moved and current is not tensor:
                if (step := (current, moved, start in inputs)) in tried:
                    moved = None
                    break
                tried.add(step)
                node = readers[current]
                moved = _moved(node, current, moved, node.outputs.index(results[current]))
                layer = node if type(node.operations[0]) is op.Contraction else layer
                current = results[current]
            if moved and start not in inputs:
                return Sides(moved, layer)
            if moved and (from_input is None or from_input.layer is None):
                from_input = Sides(moved, layer)
        return from_input

    def _starts(
        self,
        tensor: Tensor,
        inputs: dict[Tensor, Layout],
        readers: dict[Tensor, Node],
        results: dict[Tensor, Tensor],
    ) -> Iterator[tuple[Tensor, Layout]]:
        """Searches backwards. `readers` and `results` are filled with the way from each tensor found."""
        pending = deque([tensor])
        while pending:
            current = pending.popleft()
            node = self.producer.get(current)
            if current in inputs:
                yield current, inputs[current]
            elif node and (sides := _window_axes(node)):
                if current.shape and max(current.shape[axis] for axis in sides) > 1:
                    yield current, plain_layout(current.shape, sides)
            elif node:
                for operand, role in zip(node.inputs, node.roles, strict=True):
                    if operand and operand not in readers and role in (Role.DATA, Role.FACTOR):
                        readers[operand], results[operand] = node, current
                        pending.append(operand)


def _window_axes(node: Node) -> tuple[int, int] | None:
    """The axes of width and height, if this is a convolution over at least two."""
    layer, shape = node.operations[0], node.outputs[0].shape if node.outputs else None
    if type(layer) is not op.Convolution or len(layer.in_size) < 2 or not shape:
        return None
    last = len(shape) - 1 - layer.window.channels_last
    return last, last - 1


def _moved(node: Node, operand: Tensor, layout: Layout, output: int) -> Layout | None:
    """Where the sides of an operand lie in one result. None if they are gone."""
    record, old, new = node.operations[0], operand.shape, node.outputs[output].shape
    if not old or not new:
        return None
    if type(record) is op.Elementwise and old == new:
        return layout
    if type(record) is op.Resampling and record.on_grid and operand is not node.inputs[0]:
        # A grid has its coordinates last, and its sides one axis earlier than a result with channels first.
        is_grid = all(0 < place.axis < len(old) - 1 for place in layout) and len(old) == len(new)
        later = int(new[2:] == old[1:-1])
        return tuple(place._replace(axis=place.axis + later) for place in layout) if is_grid else None
    if type(record) in RULES:
        step = plan(node, output, [layout if each and each.shape == old else None for each in node.inputs], 1)
        if not isinstance(step, LostError):
            return step.layout
    # What a position reads may be lost, as in a warp or a normalisation, while the sides stay where they are.
    shift = len(new) - len(old)
    if isinstance(record, op.Contraction | op.Transposition) or any(p.axis + shift < 0 for p in layout):
        return None
    if all(old[place.axis] == new[place.axis + shift] for place in layout):
        return tuple(place._replace(axis=place.axis + shift) for place in layout)
    if type(record) is op.Resampling and not shift and min(new[place.axis] for place in layout) > 1:
        return plain_layout(new, (place.axis for place in layout))
    return None
