"""Operators that cut, join, pad, pick or scatter."""

from collections.abc import Sequence

import numpy as np

from nncomplexity.frontends.onnx.rules.base import (
    FREE,
    MICROSOFT,
    Call,
    Lowered,
    MismatchError,
    UnresolvedError,
    axis_of,
    inferred,
    replaced,
    require,
    rule,
)
from nncomplexity.frontends.onnx.values import INT64
from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph import operations as op

DATA, INDEX, SHAPE = Role.DATA, Role.INDEX, Role.SHAPE


def join(shapes: Sequence[Shape], axis: int) -> Lowered:
    axis = axis_of(axis, len(shapes[0]))
    filled = [shape for shape in shapes if 0 not in shape] or shapes
    if len({replaced(shape, axis, 0) for shape in filled}) != 1:
        raise MismatchError(f"cannot join {' with '.join(map(shape_text, shapes[:6]))} along axis {axis}")
    return Lowered((op.Concatenation(axis),), [replaced(filled[0], axis, sum(s[axis] for s in filled))])


@rule("Concat", FREE)
def concat(call: Call) -> Lowered:
    return join(call.shapes(), call.get("axis"))


@rule("Split", FREE, DATA, SHAPE)
def split(call: Call) -> Lowered:
    shape, parts = call.shape(), call.output_count
    axis, sizes = axis_of(call.get("axis", 0), len(shape)), call.setting("split", 1)
    if not sizes:
        each = -(-shape[axis] // parts)
        sizes = [each] * (parts - 1) + [shape[axis] - each * (parts - 1) if call.get("num_outputs") else each]
    require(
        sum(sizes) == shape[axis] and len(sizes) == parts, f"cannot split {shape[axis]} into {list(sizes)}"
    )
    return Lowered((op.Splitting(axis),), [replaced(shape, axis, size) for size in sizes])


@rule("Slice", FREE, DATA, SHAPE)
def slice_(call: Call) -> Lowered:
    sizes = list(call.shape())
    starts, ends = call.setting("starts", 1) or (), call.setting("ends", 2) or ()
    axes, steps = call.setting("axes", 3) or range(len(starts)), call.setting("steps", 4) or [1] * len(starts)
    firsts, strides = [0] * len(sizes), [1] * len(sizes)
    for listed, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = axis_of(listed, len(sizes))
        # Unlike Python, ONNX moves a start before the axis to its first element when stepping backwards.
        picked = range(sizes[axis])[max(start, -sizes[axis]) : end : step]
        sizes[axis], firsts[axis], strides[axis] = len(picked), max(picked.start, 0), step
    return Lowered((op.Slicing(tuple(firsts), tuple(strides)),), [tuple(sizes)])


@rule("Pad", FREE, DATA, SHAPE, Role.LITERAL, SHAPE)
@rule("Pad", FREE, DATA, SHAPE, Role.LITERAL, domain=MICROSOFT)
def pad(call: Call) -> Lowered:
    shape, widths = call.shape(), call.setting("pads", 1) or ()
    axes = call.ints(3) if call.has(3) else range(len(shape))
    require(len(widths) == 2 * len(axes), f"has {len(widths)} pads for {len(axes)} axes")
    before, after = [0] * len(shape), [0] * len(shape)
    for position, axis in enumerate(axes):
        before[axis], after[axis] = widths[position], widths[position + len(axes)]
    mode: op.PaddingMode = call.get("mode", "constant")
    require(mode in ("constant", "reflect", "edge", "wrap"), f"has the unknown mode '{mode}'")
    if mode == "constant":
        fill = call.known(2) if call.has(2) else np.array(call.get("value", 0))
        if fill is not None and not fill.any():
            mode = "zeros"
    result = tuple(map(sum, zip(before, shape, after, strict=True)))
    return Lowered((op.Padding(tuple(before), tuple(after), mode),), [result])


@rule("Gather", FREE, DATA, INDEX)
def gather(call: Call) -> Lowered:
    shape = call.shape()
    axis = axis_of(call.get("axis", 0), len(shape))
    return Lowered((op.Indexing((axis,)),), [(*shape[:axis], *call.shape(1), *shape[axis + 1 :])])


@rule("GatherElements", FREE, DATA, INDEX)
def gather_elements(call: Call) -> Lowered:
    return Lowered((op.Indexing((axis_of(call.get("axis", 0), len(call.shape())),)),), [call.shape(1)])


@rule("GatherND", FREE, DATA, INDEX)
@rule("GatherND", FREE, DATA, INDEX, domain=MICROSOFT)
def gather_nd(call: Call) -> Lowered:
    indices = call.shape(1)
    return Lowered((op.Indexing(),), [indices[:-1] + call.shape()[call.get("batch_dims", 0) + indices[-1] :]])


@rule("Scatter ScatterElements ScatterND", FREE, DATA, INDEX, DATA)
@rule("TensorScatter", FREE, DATA, DATA, INDEX)
@rule("ReverseSequence", FREE, DATA, SHAPE)
def rearrange(call: Call) -> Lowered:
    if call.get("reduction") == "mul":
        return Lowered((op.Indexing(), op.Elementwise("product", call.value(2).elements)), [call.shape()])
    return Lowered((op.Indexing(),), [call.shape()])


@rule("Trilu", FREE, DATA, SHAPE)
@rule("Trilu", FREE, DATA, SHAPE, domain=MICROSOFT)
def triangle(call: Call) -> Lowered:
    return Lowered((op.Indexing(()),), [call.shape()])


@rule("MaxUnpool", FREE, DATA, INDEX, SHAPE)
def max_unpool(call: Call) -> Lowered:
    return Lowered((op.Indexing(),), [tuple(call.ints(2))]) if call.has(2) else inferred(call, op.Indexing())


@rule("OneHot", FREE, INDEX, SHAPE, Role.LITERAL)
def one_hot(call: Call) -> Lowered:
    return inferred(call, op.Indexing(), reads=(1,))


BY_VALUE = "free, with the largest output that values allow"


@rule("NonZero", BY_VALUE, Role.MASK)
def non_zero(call: Call) -> Lowered:
    return Lowered((op.Indexing(),), [(max(len(call.shape()), 1), int((call.array(0) != 0).sum()))], [INT64])


@rule("Compress", BY_VALUE, DATA, Role.MASK)
def compress(call: Call) -> Lowered:
    count, axis = int(call.array(1).sum()), call.get("axis")
    shape = (count,) if axis is None else replaced(call.shape(), axis_of(axis, len(call.shape())), count)
    return Lowered((op.Indexing(),), [shape])


@rule("NonMaxSuppression Unique", BY_VALUE, DATA, DATA, Role.LITERAL)
@rule("ImageDecoder StringNormalizer StringSplit", "unknown", DATA, DATA, Role.LITERAL)
def sized_by_values(call: Call) -> Lowered:
    raise UnresolvedError("has an output size that depends on the input's values")
