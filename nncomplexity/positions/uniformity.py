"""Whether a map that does not come from the picture, such as a QP plane, is the same at every position."""

from nncomplexity.graph import Role, Shape, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.positions.steps import extends_along

FILLS = ("constantofshape", "zero", "ones", "full", "fill")
DEEPEST = 32


class Uniformity:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._known: dict[tuple[Tensor, Shape], bool] = {}

    def holds(self, tensor: Tensor, axes: Shape, depth: int = 0) -> bool:
        """True only if the graph shows it. Axes are counted from the end."""
        if not extends_along(tensor.shape, axes):
            return True
        if (tensor, axes) not in self._known:
            self._known[tensor, axes] = depth < DEEPEST and self._by_producer(tensor, axes, depth)
        return self._known[tensor, axes]

    def _by_producer(self, tensor: Tensor, axes: Shape, depth: int) -> bool:
        node = self._flow.producer.get(tensor)
        if node is None or tensor.shape is None:
            return False
        sources = [t for t, role in zip(node.inputs, node.roles, strict=True) if t and role is Role.DATA]
        rank = len(tensor.shape)
        match node.operations[0]:
            case op.Generation(varying):
                return not varying and any(word in node.operator.lower() for word in FILLS)
            case op.Elementwise() | op.Broadcast():
                sources += [
                    t for t, role in zip(node.inputs, node.roles, strict=True) if t and role is Role.MASK
                ]
            case op.Copy() | op.Quantisation() if sources and sources[0].shape:
                kept = min(axes)
                if sources[0].shape[kept:] != tensor.shape[kept:]:
                    return False
            case op.Concatenation(axis) if axis - rank not in axes:
                pass
            case op.Transposition(order):
                axes = tuple(order[axis] - rank for axis in axes if axis >= -rank)
            case op.Convolution(window=window, transposed=False, deformable=False):
                spatial = range(-len(window.kernel) - window.channels_last, -window.channels_last)
                if any(window.pads_before + window.pads_after) or not set(axes) <= set(spatial):
                    return False
            case _:
                return False
        return all(self.holds(source, axes, depth + 1) for source in sources)
