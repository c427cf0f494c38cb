"""Rules for the nodes that only move values."""

from nncomplexity.graph import Role, Shape
from nncomplexity.graph import operations as op
from nncomplexity.positions.layer_rules import WARPS, elementwise
from nncomplexity.positions.operands import SCRAMBLED, SIDES, Operand, Place
from nncomplexity.positions.spans import LostError, Move
from nncomplexity.positions.steps import NodeResult

MAIN_SHARE = 0.7
"""A piece with this much of a joined side is the picture, and the other pieces are its padding."""


def copy(call: NodeResult, _: op.Copy) -> None:
    operand = call.only()
    if call.node.outputs[call.output].elements != (call.node.inputs[0] or call.node.outputs[0]).elements:
        raise LostError(SCRAMBLED)
    operand.reshape(call.shape)


def transposition(call: NodeResult, record: op.Transposition) -> None:
    call.only().carry(call.shape, record.order.index)


def broadcast(call: NodeResult, _: op.Broadcast) -> None:
    for operand in call.operands:
        operand.carry(call.shape)


def slicing(call: NodeResult, record: op.Slicing) -> None:
    operand = call.only()
    for axis, (start, step) in enumerate(zip(record.starts, record.steps, strict=True)):
        _cut(call, operand, axis, start, step)


def splitting(call: NodeResult, record: op.Splitting) -> None:
    start = sum(piece.shape[record.axis] for piece in call.node.outputs[: call.output] if piece.shape)
    _cut(call, call.only(), record.axis, start, 1)


def padding(call: NodeResult, record: op.Padding) -> None:
    operand = call.only()
    for axis, (before, after) in enumerate(zip(record.before, record.after, strict=True)):
        if max(before, after) > 0 and operand.sides_on([axis]):
            call.pads = record.mode
        _cut(call, operand, axis, -before, 1)


def _cut(call: NodeResult, operand: Operand, axis: int, start: int, step: int) -> None:
    if (start, step, call.shape[axis]) == (0, 1, operand.shape[axis]):
        return
    sides = operand.sides_on([axis])
    if sides and step < 0:
        raise LostError("mirrors the picture")
    operand.picks_channels |= not sides
    for side in sides:
        end = operand.shape[axis] - start - call.shape[axis]
        call.is_lopsided |= step == 1 and max(start, 0) != max(end, 0)
        operand.move(side, Move(step, 1, start, start, call.shape[axis]))


def concatenation(call: NodeResult, record: op.Concatenation) -> None:
    axis = record.axis
    main = max(call.operands, key=lambda operand: operand.shape[axis])
    if not (sides := main.sides_on([axis])):
        if any(operand.sides_on([axis]) for operand in call.operands):
            raise LostError(SCRAMBLED)
        call.is_stacked = True
        elementwise(call, record)
        return
    if main.shape[axis] < MAIN_SHARE * call.shape[axis]:
        raise LostError("puts maps side by side")
    earlier = [t for t in call.node.inputs[: main.position] if t and t.shape and len(t.shape) > axis]
    start = -sum(piece.shape[axis] for piece in earlier if piece.shape)
    main.move(sides[0], Move(1, 1, start, start, call.shape[axis]))
    if main.shape[axis] < call.shape[axis]:
        call.pads = "copied" if len(call.operands) > 1 else "constant"
    # The pieces may be the very samples that lay there before.
    call.is_bound = len(call.operands) > 1
    call.operands = [main]


def pixel_shuffle(call: NodeResult, record: op.PixelShuffle) -> None:
    operand, factor = call.only(), record.factor
    end = len(operand.shape) - record.channels_last
    if len(operand.sides_on([end - 2, end - 1])) < 2:
        raise LostError(SCRAMBLED)
    for side in SIDES:
        length = call.shape[operand.places[side].axis]
        operand.move(
            side, Move(factor, 1, 0, factor - 1, length) if record.inverse else Move(1, factor, 0, 0, length)
        )
    operand.packs, operand.picks_channels = record.inverse, operand.picks_channels or not record.inverse


def indexing(call: NodeResult, record: op.Indexing) -> None:
    if record.axes is None:
        _stack(call)
        return
    first = call.operands[0]
    if first.position:
        _look_up(call, record.axes)
        return
    rank = len(first.shape)
    axes = record.axes or (rank - 2, rank - 1)
    if record.shifts is not None:
        _roll(call, first, dict(zip(axes, record.shifts, strict=True)))
        return
    if first.sides_on(axes):
        raise LostError(WARPS if Role.INDEX in call.node.roles else SCRAMBLED)
    grown = len(call.shape) - rank
    if grown and call.node.operator in ("unfold", "repeat", "index"):
        # These put their new axes elsewhere than a gather does.
        raise LostError(SCRAMBLED)
    first.picks_channels = True
    first.carry(call.shape, lambda axis: axis + grown * (axis > axes[0]))
    for operand in call.operands[1:]:
        if grown or len(operand.shape) != rank:
            raise LostError(SCRAMBLED)
        operand.carry(call.shape)
    call.is_stacked = True


def _roll(call: NodeResult, operand: Operand, shifts: dict[int, int]) -> None:
    for axis, shift in shifts.items():
        size = operand.shape[axis]
        shift = (shift + size // 2) % size - size // 2
        if shift and operand.sides_on([axis]):
            if abs(shift) > (1 - MAIN_SHARE) * size:
                raise LostError("swaps parts of the picture")
            call.pads = "wrap"
        _cut(call, operand, axis, -shift, 1)


def _look_up(call: NodeResult, axes: Shape) -> None:
    """The picture gives indices into a table."""
    operand, table = call.operands[0], call.node.inputs[0]
    if len(call.operands) > 1 or call.node.roles[operand.position] is not Role.INDEX or len(axes) != 1:
        raise LostError(SCRAMBLED)
    (axis,), shape = axes, table.shape if table and table.shape else ()
    if call.shape != (*shape[:axis], *operand.shape, *shape[axis + 1 :]):
        raise LostError(SCRAMBLED)
    operand.carry(call.shape, lambda old: old + axis)


def _stack(call: NodeResult) -> None:
    shape, count = call.operands[0].shape, len(call.node.inputs)
    new_axes = [a for a in range(len(shape) + 1) if call.shape == (*shape[:a], count, *shape[a:])]
    if call.node.operator != "stack" or len(new_axes) != 1:
        raise LostError(SCRAMBLED)
    for operand in call.operands:
        operand.places = [Place(a + (a >= new_axes[0]), *rest) for a, *rest in operand.places]
    call.is_stacked = True
    if len(call.operands) < count:
        raise LostError("stacks the picture with maps that do not come from it")
