"""Where the picture's width and height lie among a tensor's axes, and how rules move them."""

from collections.abc import Callable, Collection
from math import prod
from typing import NamedTuple

from nncomplexity.graph import Shape
from nncomplexity.positions.spans import LostError, Move

SIDES = (0, 1)
"""Width and height."""
SCRAMBLED = "rearranges positions in a way that cannot be followed"


class Place(NamedTuple):
    """A side has `length` positions on `axis`, and each takes up `below` neighbouring indices of it."""

    axis: int
    length: int
    below: int = 1


Layout = tuple[Place, ...]
"""One place for each side. Everything else in the tensor counts as its channels."""


class Operand:
    """An operand that depends on the picture. A rule changes it until it is laid out like the result."""

    def __init__(self, position: int, shape: Shape, layout: Layout) -> None:
        self.position, self.shape = position, shape
        self.places = list(layout)
        self.moves: tuple[list[Move], list[Move]] = ([], [])
        self.picks_channels = False
        """Some results read only some channels, which may read less than all channels together."""
        self.packs = False
        """Neighbouring positions have become channels."""

    def sides_on(self, axes: Collection[int]) -> list[int]:
        return [side for side in SIDES if self.places[side].axis in axes]

    def move(self, side: int, move: Move) -> None:
        """Moves along an axis that holds this side alone."""
        axis, length, below = self.places[side]
        if self.places[1 - side].axis == axis or length * below != self.shape[axis]:
            raise LostError("works along an axis that holds more than one side of the picture")
        self.unpack(side, below)
        if move != Move(1, 1, 0, 0, length * below):
            self.moves[side].append(move)
        self.places[side] = Place(axis, move.length)

    def unpack(self, side: int, factor: int) -> None:
        """Channels that lie below a side become its positions, as in a pixel shuffle."""
        if factor > 1:
            axis, length, below = self.places[side]
            self.moves[side].append(Move(1, factor, 0, 0, length * factor))
            self.places[side] = Place(axis, length * factor, below // factor)
            self.picks_channels = True

    def reshape(self, shape: Shape) -> None:
        """A side that is cut into several axes stays on the first. The others become channels."""
        if shape == self.shape:
            return
        for side, (axis, length, below) in enumerate(self.places):
            if length == 1:
                raise LostError("reshapes a map that has shrunk to one position")
            stride = below * prod(self.shape[axis + 1 :])
            top, inner, axis = stride * length, 1, len(shape) - 1
            while inner * shape[axis] < top:
                inner, axis = inner * shape[axis], axis - 1
            if inner * shape[axis] % top or top % inner or max(inner, stride) % min(inner, stride):
                raise LostError(SCRAMBLED)
            if inner > stride:
                factor = inner // stride
                length, self.packs = length // factor, True
                self.moves[side].append(Move(factor, 1, 0, factor - 1, length))
            self.places[side] = Place(axis, length, max(stride // inner, 1))
        self.shape = shape

    def carry(self, shape: Shape, new_axis: Callable[[int], int] | None = None) -> None:
        """Keeps both sides as they are. By default axes are matched from the last, as in broadcasting."""
        for side, place in enumerate(self.places):
            size = self.shape[place.axis]
            axis = new_axis(place.axis) if new_axis else place.axis + len(shape) - len(self.shape)
            if not 0 <= axis < len(shape) or shape[axis] != size:
                raise LostError("spreads one position over the picture" if size == 1 else SCRAMBLED)
            self.places[side] = place._replace(axis=axis)
        self.shape = shape


def align(operands: list[Operand]) -> Layout:
    """The layout of a result that reads each operand at the same index: that of the finest."""
    layout = []
    for side in SIDES:
        finest = max((operand.places[side] for operand in operands), key=lambda place: place.length)
        for operand in operands:
            axis, length, below = operand.places[side]
            if (
                axis != finest.axis
                or length * below != finest.length * finest.below
                or finest.length % length
            ):
                raise LostError("combines maps that are laid out differently")
            operand.unpack(side, finest.length // length)
        layout.append(finest)
    return tuple(layout)
