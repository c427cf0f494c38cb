"""Operators that give the same values another shape, order or type."""

from math import prod

from nncomplexity.frontends.onnx.rules.base import (
    FREE,
    MICROSOFT,
    Call,
    Lowered,
    MismatchError,
    axis_of,
    broadcast,
    inferred,
    require,
    rule,
)
from nncomplexity.frontends.onnx.values import BOOL, TYPES
from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph import operations as op

COPY = (op.Copy(),)
SHAPED = (Role.DATA, Role.SHAPE)


def _view(shape: Shape) -> Lowered:
    return Lowered(COPY, [shape], (), True)


@rule("Identity Dropout", FREE, Role.DATA, Role.LITERAL)
@rule("MemcpyFromHost MemcpyToHost", FREE)
def identity(call: Call) -> Lowered:
    return Lowered(COPY, [call.shape()] * 2, (None, BOOL), True)


@rule("Reshape", FREE, *SHAPED)
def reshape(call: Call) -> Lowered:
    shape, target = call.shape(), call.ints(1)
    sizes = list(target)
    if 0 in sizes and not call.get("allowzero"):
        sizes = [size or shape[axis] for axis, size in enumerate(target)]
    elements = prod(shape)
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = elements // -prod(sizes)
    if prod(sizes) != elements or min(sizes, default=0) < 0:
        raise MismatchError(f"cannot reshape {shape_text(shape)} to {shape_text(target)}")
    return _view(tuple(sizes))


@rule("Flatten", FREE)
def flatten(call: Call) -> Lowered:
    shape, axis = call.shape(), call.get("axis", 1)
    return _view((prod(shape[:axis]), prod(shape[axis:])))


@rule("Squeeze", FREE, *SHAPED)
def squeeze(call: Call) -> Lowered:
    shape, listed = call.shape(), call.setting("axes", 1)
    axes = {axis_of(a, len(shape)) for a in listed} if listed else {a for a, n in enumerate(shape) if n == 1}
    require(all(shape[axis] == 1 for axis in axes), "removes an axis that is longer than 1")
    return _view(tuple(size for axis, size in enumerate(shape) if axis not in axes))


@rule("Unsqueeze", FREE, *SHAPED)
@rule("ExpandDims", FREE, *SHAPED, domain=MICROSOFT)
def unsqueeze(call: Call) -> Lowered:
    sizes, listed = list(call.shape()), call.setting("axes", 1) or ()
    rank = len(sizes) + len(listed)
    for axis in sorted([axis_of(axis, rank) for axis in listed]):
        sizes.insert(axis, 1)
    return _view(tuple(sizes))


@rule("Cast BitCast", FREE)
@rule("CastLike", FREE, Role.DATA, Role.UNREAD)
def cast(call: Call) -> Lowered:
    element = call.type(1) if call.has(1) else TYPES[call.get("to")]
    return Lowered(COPY, [call.shape()], [element], is_view=element == call.type())


@rule("Transpose", FREE)
def transpose(call: Call) -> Lowered:
    shape = call.shape()
    order = call.get("perm") or tuple(reversed(range(len(shape))))
    require(sorted(order) == list(range(len(shape))), f"has the order {list(order)} for {len(shape)} axes")
    return Lowered((op.Transposition(order),), [tuple(shape[axis] for axis in order)])


@rule("Expand", FREE, *SHAPED)
def expand(call: Call) -> Lowered:
    return Lowered((op.Broadcast(),), [broadcast([call.shape(), tuple(call.ints(1))])])


@rule("Tile", FREE, *SHAPED)
def tile(call: Call) -> Lowered:
    shape, repeats = call.shape(), call.ints(1)
    require(len(call.shape(1)) == 1, "needs its repeats as a list")
    result = tuple(size * count for size, count in zip(shape, repeats, strict=True))
    axes = tuple(axis for axis, count in enumerate(repeats) if count != 1 and shape[axis] != 1)
    return Lowered((op.Indexing(axes) if axes else op.Broadcast(),), [result])


@rule("DepthToSpace", FREE)
def depth_to_space(call: Call) -> Lowered:
    (batch, channels, height, width), factor = call.shape(), call.get("blocksize")
    require(factor > 0 and channels % factor**2 == 0, f"needs a multiple of {factor**2} channels")
    result = (batch, channels // factor**2, height * factor, width * factor)
    return Lowered((op.PixelShuffle(factor),), [result])


@rule("SpaceToDepth", FREE)
def space_to_depth(call: Call) -> Lowered:
    (batch, channels, height, width), factor = call.shape(), call.get("blocksize")
    require(factor > 0 and height % factor == width % factor == 0, f"needs multiples of {factor} as sizes")
    result = (batch, channels * factor**2, height // factor, width // factor)
    return Lowered((op.PixelShuffle(factor, inverse=True),), [result])


@rule("Col2Im", "addition", *SHAPED)
def fold_columns(call: Call) -> Lowered:
    shape = call.shape()
    return inferred(call, op.Indexing(), op.Elementwise("addition", prod(shape)), reads=(1, 2))
