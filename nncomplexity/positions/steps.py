"""What a rule is given, and the step that it makes. Nodes that are alike share one step."""

from dataclasses import dataclass
from math import prod

from nncomplexity.graph import Node, Role, Shape
from nncomplexity.positions.operands import Layout, Operand, align
from nncomplexity.positions.spans import LostError, Move

PER_POSITION = "has weights or settings that differ from position to position"
VALUES = (Role.DATA, Role.FACTOR, Role.MASK)


@dataclass(slots=True)
class Transfer:
    layout: Layout
    sources: list[tuple[int, list[Move], list[Move]]]
    """The position of each operand that depends on the picture, and its moves along each side."""
    is_uneven: bool | None
    """Whether some channels of the result may read less than others. None if the operands decide."""
    is_stacked: bool
    """Each channel comes from one operand only."""
    picking: list[int]
    """Operands of which the result reads only some channels."""
    fixed: list[tuple[int, Shape]]
    """Other operands, with the axes, counted from the end, along which the picture lies."""
    is_bound: bool
    is_lopsided: bool
    """It crops more from one end of a side than from the other."""
    sized: str
    """Why the result depends on the size of the input."""
    pads: str


class NodeResult:
    """One result of a node."""

    def __init__(self, node: Node, output: int, shape: Shape, operands: list[Operand], batch: int) -> None:
        self.node, self.output, self.shape, self.operands = node, output, shape, operands
        self.is_stacked = self.is_bound = self.is_lopsided = False
        self.sized = self.pads = ""
        self.mixed_channels = 0
        """Each of this many channels of the result reads all channels of the operand."""
        self._batch, self._ignored_axes = batch, 0
        self._fixed: list[int] = []

    def only(self) -> Operand:
        """The first operand, of a node whose other operands are settings."""
        if [operand.position for operand in self.operands] != [0]:
            raise LostError(PER_POSITION)
        return self.operands[0]

    def reads_others(self, ignored_axes: int = 0) -> None:
        """The operands without a picture are read at the result's index, but for their last few axes."""
        self._ignored_axes = ignored_axes
        placed = {operand.position for operand in self.operands}
        self._fixed = [i for i, role in enumerate(self.node.roles) if role in VALUES and i not in placed]

    def step(self) -> Transfer:
        layout, is_uneven = align(self.operands), None
        if prod(self.shape) == self._batch * self.mixed_channels * layout[0].length * layout[1].length:
            is_uneven = False
        elif any(operand.packs for operand in self.operands):
            is_uneven = True
        axes = tuple(place.axis - len(self.shape) for place in layout)
        axes = tuple(axis for axis in axes if axis < -self._ignored_axes)
        return Transfer(
            layout,
            [(operand.position, *operand.moves) for operand in self.operands],
            is_uneven,
            self.is_stacked,
            [operand.position for operand in self.operands if operand.picks_channels],
            [(i, axes) for i in self._fixed if (t := self.node.inputs[i]) and extends_along(t.shape, axes)],
            self.is_bound,
            self.is_lopsided,
            self.sized,
            self.pads,
        )


def extends_along(shape: Shape | None, axes: Shape) -> bool:
    return shape is None or any(len(shape) >= -axis and shape[axis] > 1 for axis in axes)
