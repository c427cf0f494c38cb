"""Rules for the nodes that compute."""

from math import ceil, gcd

from nncomplexity.graph import Shape
from nncomplexity.graph import operations as op
from nncomplexity.positions.operands import SCRAMBLED, SIDES, Operand
from nncomplexity.positions.spans import LostError, Move
from nncomplexity.positions.steps import PER_POSITION, NodeResult

WARPS = "samples at positions that a tensor gives"
LARGEST_LOCAL_WINDOW = 4
"""A larger window that covers all of its input is how exporters write a global one for a fixed size."""
LARGEST_RATIO_TERM = 8
"""A resize by 3:2 is meant as such. One by 135:68 aims at a size, and has another ratio on a block."""


def elementwise(call: NodeResult, _: op.Operation) -> None:
    for operand in call.operands:
        operand.carry(call.shape)
    call.reads_others()


def quantisation(call: NodeResult, _: op.Quantisation) -> None:
    call.only().carry(call.shape)


def convolution(call: NodeResult, conv: op.Convolution) -> None:
    if conv.deformable:
        raise LostError(WARPS)
    for operand in call.operands:
        if operand.position > conv.weight and len(operand.shape) == len(call.shape):
            operand.carry(call.shape)  # A residual that onnxruntime has merged into the layer.
            continue
        if operand.position:
            raise LostError(PER_POSITION)
        rank = len(operand.shape)
        if operand.sides_on([rank - 1 if conv.window.channels_last else rank - len(conv.in_size) - 1]):
            raise LostError("mixes all positions along a side", whole=conv.groups == 1)
        _slide(call, operand, conv.window, conv.transposed, "zeros")
    if conv.groups == 1 and len(call.operands) == 1:
        call.mixed_channels = conv.out_channels


def pooling(call: NodeResult, pool: op.Pooling) -> None:
    operand = call.only()
    if pool.window:
        _slide(call, operand, pool.window, False, "pooling")
        return
    axes = _window_axes(operand, pool.spatial_axes, pool.channels_last)
    if len(call.shape) != len(operand.shape) or call.shape[0] != operand.shape[0]:
        raise LostError(WARPS)
    if any(call.shape[operand.places[side].axis] == 1 for side in operand.sides_on(axes)):
        raise LostError("pools over all positions", whole=True)
    if operand.sides_on(axes):
        raise LostError("pools to a given size, with windows that may grow with the picture")
    operand.picks_channels = True


def _window_axes(operand: Operand, count: int, channels_last: bool) -> range:
    end = len(operand.shape) - channels_last
    return range(end - count, end)


def _slide(call: NodeResult, operand: Operand, window: op.Window, transposed: bool, mode: str) -> None:
    for index, axis in enumerate(_window_axes(operand, len(window.kernel), window.channels_last)):
        stride, before, length = window.strides[index], window.pads_before[index], call.shape[axis]
        span = (window.kernel[index] - 1) * window.dilations[index] + 1
        if (span, stride, before, length) == (1, 1, 0, operand.shape[axis]):
            continue
        sides = operand.sides_on([axis])
        operand.picks_channels |= not sides
        for side in sides:
            if transposed:
                # Where the kernel leaves holes, a result reads fewer positions than this says.
                call.is_bound |= span < stride or (stride > 1 and window.dilations[index] > 1)
                move = Move(1, stride, min(before + stride - span, before), before, length)
            elif length == 1 and span >= operand.shape[axis] > LARGEST_LOCAL_WINDOW and not before:
                raise LostError("has a window as large as its input", whole=True)
            else:
                move = Move(stride, 1, -before, span - 1 - before, length)
            if move.low < 0 or ((length - 1) * move.step + move.high) // move.parts >= operand.shape[axis]:
                call.pads = mode
            operand.move(side, move)


def resampling(call: NodeResult, resize: op.Resampling) -> None:
    if resize.on_grid or resize.coordinates == "tf_crop_and_resize":
        raise LostError(WARPS)
    operand = call.only()
    for axis, (old, new) in enumerate(zip(operand.shape, call.shape, strict=True)):
        if old != new:
            sides = operand.sides_on([axis])
            operand.picks_channels |= not sides
            for side in sides:
                operand.move(side, _resizing(call, resize, old, new))


def _resizing(call: NodeResult, resize: op.Resampling, old: int, new: int) -> Move:
    """Result `i` lies at (i × step + offset) ÷ parts of the operand."""
    down, up = old // gcd(old, new), new // gcd(old, new)
    if min(down, up) > LARGEST_RATIO_TERM:
        raise LostError(f"resizes {old} positions to {new}, a ratio that changes with the picture's size")
    step, parts = 2 * down, 2 * up
    offset = {"asymmetric": 0, "tf_half_pixel_for_nn": down}.get(resize.coordinates, down - up)
    if resize.mode == "nearest":
        rounding = {"floor": 0, "round_prefer_floor": up - 1, "round_prefer_ceil": up, "ceil": parts - 1}
        low = high = offset + rounding[resize.rounding]
    else:
        support = (2 if resize.mode == "cubic" else 1) * (max(step, parts) if resize.antialias else parts)
        low, high = offset - support + parts, offset + support - 1
        # A cubic kernel has weights of zero when a result falls on a position.
        call.is_bound |= resize.mode == "cubic" and offset % gcd(step, parts) == 0
    if resize.coordinates == "align_corners":
        call.sized, call.is_bound = "aligns corners, so it samples a block and a picture differently", True
        drift = ceil(abs(step - parts) / 2)
        low, high = low - drift, high + drift
    return Move(step, parts, low, high, new)


def normalisation(call: NodeResult, norm: op.Normalisation) -> None:
    for operand in call.operands:
        if operand.sides_on(norm.axes):
            raise LostError("takes statistics over all positions", whole=True)
        operand.carry(call.shape)


def reduction(call: NodeResult, record: op.Reduction) -> None:
    operand, axes = call.only(), record.axes
    keeps_axes = len(call.shape) == len(operand.shape)
    if not keeps_axes and len(call.shape) != len(operand.shape) - len(axes):
        raise LostError(SCRAMBLED)
    if operand.sides_on(axes):
        raise LostError("reads all positions along a side", whole=True)
    operand.carry(call.shape, lambda axis: axis if keeps_axes else axis - sum(gone < axis for gone in axes))
    call.mixed_channels = 1


def attention(call: NodeResult, _: op.Attention) -> None:
    for operand in call.operands:
        tokens = len(operand.shape) - 2
        # Queries alone may come from the picture. Each then only reads the other operands.
        is_query = operand.position == 0 and type(call.node.operations[0]) is op.Attention
        is_query = is_query and len(call.operands) == 1 and any(call.node.inputs[1:2])
        if operand.sides_on([tokens + 1] if is_query else [tokens, tokens + 1]):
            raise LostError("attends to all positions along a side", whole=True)
        if len(operand.shape) != len(call.shape):
            raise LostError(SCRAMBLED)
        operand.carry(call.shape)
    call.reads_others(ignored_axes=2)


def contraction(call: NodeResult, product: op.Contraction) -> None:
    is_chain = any(type(each) is op.Contraction for each in call.node.operations[1:2])
    for operand in call.operands:
        is_factor = operand.position in (product.left, product.right)
        if product.result_axes:
            _by_labels(call, operand, product.result_axes[operand.position])
        elif not is_factor and not is_chain:
            operand.carry(call.shape)
        elif not is_factor or product.summed_axes is None:
            _by_sizes(call, operand)
        else:
            _by_axes(call, operand, product.summed_axes[operand.position != product.left], product)
    first, last = call.operands[0], call.operands[-1]
    if any(first.places[side].axis != last.places[side].axis for side in SIDES):
        raise LostError("pairs each position with all others", whole=True)
    if len(call.operands) == 1:
        call.mixed_channels = product.columns if first.position == product.left else product.rows
        if product.batch > 1:
            call.reads_others(ignored_axes=2)


def _by_axes(call: NodeResult, operand: Operand, summed: Shape, product: op.Contraction) -> None:
    if operand.sides_on(summed):
        raise LostError("sums over all positions along a side", whole=True)
    other = call.node.inputs[(product.right if operand.position == product.left else product.left) or 0]
    rank, shift = len(operand.shape), len(call.shape) - len(operand.shape)
    if other and other.shape and len(other.shape) == 1:  # The result has no axis for a vector.
        operand.carry(call.shape, lambda axis: axis - (axis > summed[0]))
    elif operand.position == product.left:
        operand.carry(call.shape)
    else:
        operand.carry(call.shape, lambda axis: (rank - 1 if axis >= rank - 2 else axis) + shift)


def _by_labels(call: NodeResult, operand: Operand, targets: tuple[int | None, ...]) -> None:
    if operand.sides_on([axis for axis, target in enumerate(targets) if target is None]):
        raise LostError("sums over all positions along a side", whole=True)
    operand.carry(call.shape, lambda axis: targets[axis] or 0)


def _by_sizes(call: NodeResult, operand: Operand) -> None:
    """For a product whose record names no axes. Sizes tell them unless two are equal by chance."""
    summed = [each.inner for each in call.node.operations if type(each) is op.Contraction]
    targets = {}
    for axis, _, _ in operand.places:
        size = operand.shape[axis]
        was = [index for index, each in enumerate(operand.shape) if each == size]
        now = [index for index, each in enumerate(call.shape) if each == size]
        may_be_summed = size > 1 and any(inner % size == 0 for inner in summed)
        if may_be_summed and not now:
            raise LostError("sums over all positions along a side", whole=True)
        if may_be_summed or len(was) != len(now):
            raise LostError(SCRAMBLED)
        targets[axis] = now[was.index(axis)]
    operand.carry(call.shape, targets.__getitem__)
