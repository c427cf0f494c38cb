"""The inputs and outputs that have a width and a height, and what their other axes hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import prod

from nncomplexity.geometry.ratios import ONE, Ratios, square_root
from nncomplexity.geometry.runs import Run
from nncomplexity.geometry.shapes import Template
from nncomplexity.graph import Graph, Node, Shape, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import looks_channels_last
from nncomplexity.positions.axes import Sides, plain_layout
from nncomplexity.positions.operands import Layout, Place
from nncomplexity.support.sizes import Size

PLANE_CHANNELS = (3, 1, 2, 6)
"""The channels that a picture or a part of one can have, the likeliest first."""


@dataclass(frozen=True, eq=False)
class Map:
    position: int
    """Among the inputs, or among the outputs."""
    tensor: Tensor
    layout: Layout
    channels: int
    count: int
    """Frames times batch: what the remaining axes hold."""
    layer: Node | None
    """The nearest layer that works on these positions."""
    slope: Ratios = ONE
    """Positions for each unit of W and H."""
    holds_indices: bool = False

    @property
    def is_flat(self) -> bool:
        """Whether both sides lie on one axis, as in a list of tokens."""
        return self.layout[0].axis == self.layout[1].axis

    @property
    def size(self) -> Size:
        if self.is_flat:
            return Size(*(place.length for place in self.layout))
        return Size(*((self.tensor.shape or ())[place.axis] for place in self.layout))

    @property
    def leading(self) -> int:
        """The length of the first axis, if that can be the batch."""
        first = (self.tensor.shape or ())[0]
        return first if self.count % first == 0 and all(place.axis for place in self.layout) else 1


def input_maps(run: Run, templates: Sequence[Template]) -> list[Map]:
    """Those that follow the picture."""
    maps = []
    for position, (template, tensor) in enumerate(zip(templates, run.graph.inputs, strict=True)):
        if not (template.axes and template.slope and tensor.shape and run.size):
            continue
        sides: Sides | None = None
        if template.axes[0] == template.axes[1]:
            size = template.slope.times(run.size).size
            layout = _flat_layout(template.axes[0], size)
        else:
            # Only a tensor with several further axes needs the graph to tell channels from frames.
            is_held_otherwise = tensor.shape != run.shapes[template.name]
            if len(tensor.shape) > 4 or is_held_otherwise:
                sides = run.axes.of_input(tensor, template.axes)
            layout = sides.layout if sides else plain_layout(tensor.shape, template.axes)
        layer = sides and sides.layer
        widths = _taken(layer, tensor.elements // prod(place.length for place in layout) // tensor.shape[0])
        maps.append(_map(position, tensor, layout, layer, widths, run.graph, template.slope))
    return maps


def output_maps(run: Run, inputs: Sequence[Map]) -> list[Map]:
    """Their slopes are still to be measured."""
    layouts = {each.tensor: each.layout for each in inputs}
    states = [tensor.shape for tensor in run.graph.inputs[1:] if tensor not in layouts]
    maps = []
    for position, tensor in enumerate(run.graph.outputs):
        if not tensor.shape or tensor.elements < 2:
            continue
        sides = run.axes.of_output(tensor, layouts)
        if sides and len(tensor.shape) > 3 and not all(place.axis for place in sides.layout):
            sides = None  # A reshape to a size that is baked in has moved positions into the batch.
        if sides is None and tensor.shape not in states and (layout := _by_sizes(run, tensor)):
            sides = Sides(layout, None)
        if sides and max(place.length for place in sides.layout) > 1:
            found = _map(position, tensor, sides.layout, sides.layer, _widths(sides), run.graph)
            # Indices describe an input, so integers that are finer than every input are samples.
            is_finer = inputs and all(found.size.area > each.size.area for each in inputs)
            maps.append(replace(found, holds_indices=False) if is_finer else found)
    return maps


def _flat_layout(axis: int, size: Size) -> Layout:
    return Place(axis, size.width), Place(axis, size.height, size.width)


def _by_sizes(run: Run, tensor: Tensor) -> Layout | None:
    """For an output that no positions can be followed to. A run at a second size puts this to the test."""
    shape, producer = tensor.shape or (), run.axes.producer.get(tensor)
    if producer and isinstance(producer.operations[0], op.Recurrence | op.Attention):
        return None  # Their axes are a sequence's.
    last = len(shape) - 1
    for axis in range(last, 0, -1):
        if run.size is None:
            break
        ratio = Ratios.of(Size(shape[axis], shape[axis - 1])).over(run.size)
        if ratio.is_plain and ratio.across >= 1:
            return plain_layout(shape, (axis, axis - 1))
    if len(shape) >= 4:
        is_last = (
            looks_channels_last(shape[-4:]) if run.graph.channels_last is None else run.graph.channels_last
        )
        return plain_layout(shape, (last - is_last, last - is_last - 1))
    for axis, length in enumerate(shape if run.size else ()):
        if (
            run.size
            and length % run.size.area == 0
            and (root := square_root(Fraction(length, run.size.area)))
        ):
            return _flat_layout(axis, Ratios.of(root).times(run.size).size)
    return None


def _taken(layer: Node | None, planes: int) -> list[int]:
    """The channels that the first layer takes. They show nothing if it takes all frames as its channels."""
    record = layer.operations[0] if layer else None
    if not isinstance(record, op.Convolution) or (len(record.in_size) == 2 and record.in_channels == planes):
        return []
    return [record.in_channels]


def _widths(sides: Sides) -> list[int]:
    """The channels that the last layer makes: as they are, and shuffled into the output's positions."""
    layer = sides.layer.operations[0] if sides.layer else None
    if not isinstance(layer, op.Convolution):
        return []
    area = prod(place.length for place in sides.layout)
    return [layer.out_channels * prod(layer.out_size[-2:]) // area, layer.out_channels]


def _map(
    position: int,
    tensor: Tensor,
    layout: Layout,
    layer: Node | None,
    widths: Sequence[int],
    graph: Graph,
    slope: Ratios = ONE,
) -> Map:
    shape, axes = tensor.shape or (), {place.axis for place in layout}
    folded = shape[layout[0].axis] // prod(place.length for place in layout) if len(axes) == 1 else 1
    others = [size for axis, size in enumerate(shape) if axis not in axes]
    channels = folded if folded > 1 and max(axes) == len(shape) - 1 and min(axes) else 0
    channels = channels or _channels(shape, axes, widths)
    count = max(prod(others) * folded // channels, 1)
    return Map(position, tensor, layout, channels, count, layer, slope, _holds_indices(tensor, graph))


def _channels(shape: Shape, sides: set[int], widths: Sequence[int]) -> int:
    if max(sides) < len(shape) - 1:
        return shape[-1]
    others = [size for axis, size in enumerate(shape) if axis not in sides]
    # The first axis is the batch, unless it is the only one. The axis next to the sides is the likeliest.
    sizes = others[:0:-1] or others or [1]
    if len(others) == 1 and sizes[0] not in (*widths, 3):
        return 1 if not widths or 1 in widths else sizes[0]
    is_picture = [size for size in sizes if size in PLANE_CHANNELS[:2]]
    if 1 in is_picture and max(sizes) > 1 and sizes[0] != 1 and sizes[0] not in PLANE_CHANNELS:
        is_picture = []  # One frame of features.
    return next(iter([*(width for width in widths if width in sizes), *is_picture, *sizes]))


def _holds_indices(tensor: Tensor, graph: Graph) -> bool:
    """Samples have at most 16 bits, unless the whole model works in wider integers."""
    kind = tensor.type
    if kind is None or kind.is_float or (kind.bits <= 16 and kind.name != "bool"):
        return False
    return kind.bits != 32 or any(each.type and each.type.is_float for each in (*graph.inputs, *graph.stored))
