"""Operators that make values from sizes alone, and the few that have no MAC count."""

from math import ceil

from nncomplexity.frontends.onnx.rules.base import FREE, MICROSOFT, Call, Lowered, inferred, rule
from nncomplexity.frontends.onnx.values import FLOAT, INT64, TYPES
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

FIXED, RANDOM = op.Generation(), op.Generation(varying=True)


@rule("ConstantOfShape", FREE, Role.SHAPE)
def constant_of_shape(call: Call) -> Lowered:
    fill = call.get("value")
    return Lowered((FIXED,), [tuple(call.ints(0))], [FLOAT if fill is None else TYPES[fill.data_type]])


@rule("Range", FREE, Role.SHAPE)
@rule("Range", FREE, Role.SHAPE, domain=MICROSOFT)
def range_(call: Call) -> Lowered:
    start, limit = call.array(0).item(), call.array(1).item()
    step = call.array(2).item() if call.has(2) else 1
    count = -((start - limit) // step) if call.type() == INT64 else ceil((limit - start) / step)
    return Lowered((FIXED,), [(max(count, 0),)])


@rule("EyeLike", FREE, Role.UNREAD)
def eye_like(call: Call) -> Lowered:
    return Lowered((FIXED,), [call.shape()], [TYPES.get(call.get("dtype"))])


@rule("RandomNormal RandomUniform RandomNormalLike RandomUniformLike", FREE, Role.UNREAD)
@rule("Bernoulli Multinomial", FREE)
def random(call: Call) -> Lowered:
    return inferred(call, RANDOM)


@rule("BlackmanWindow HammingWindow HannWindow MelWeightMatrix", FREE, Role.SHAPE)
def table(call: Call) -> Lowered:
    return inferred(call, FIXED, reads=range(len(call.inputs)))


@rule("RegexFullMatch StringConcat TfIdfVectorizer", FREE)
def text(call: Call) -> Lowered:
    return inferred(call, op.Indexing())


@rule("DequantizePacked", "unknown")
def packed_weights(call: Call) -> Lowered:
    reason = "holds weights in a packed format, whose parameters cannot be counted"
    return inferred(call, op.Unknown(reason, hides_parameters=True))


@rule("DFT Det", "unknown", Role.DATA, Role.SHAPE)
@rule("STFT", "unknown", Role.DATA, Role.SHAPE, Role.LITERAL, Role.SHAPE)
def by_algorithm(call: Call) -> Lowered:
    """The shapes are known, so the rest of the graph is still counted."""
    return inferred(call, op.BY_ALGORITHM, reads=(1, 3) if call.operator.name == "STFT" else (1, 2))
