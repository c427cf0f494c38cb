"""Normalisation layers."""

from math import prod

from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, axis_of, broadcast, require, rule
from nncomplexity.frontends.onnx.values import FLOAT, INT32
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

AFFINE = (Role.DATA, Role.SCALE, Role.BIAS)
COST = "normalisation"


@rule("BatchNormalization", COST, *AFFINE, Role.STATISTIC)
def batch_norm(call: Call) -> Lowered:
    shape, channels = call.shape(), call.shape(1)
    require(len(shape) < 2 or shape[1] == channels[0], f"takes {channels[0]} channels")
    axes = (0, *range(2, len(shape))) if call.get("training_mode") else ()
    return Lowered((op.Normalisation("batch", prod(shape), axes),), [shape, *[channels] * 4])


@rule("InstanceNormalization", COST, *AFFINE)
def instance_norm(call: Call) -> Lowered:
    shape = call.shape()
    require(shape[1:2] == call.shape(1), f"takes {call.shape(1)[0]} channels")
    return Lowered((op.Normalisation("instance", prod(shape), tuple(range(2, len(shape)))),), [shape])


@rule("GroupNormalization", COST, *AFFINE)
@rule("GroupNorm", COST, *AFFINE, domain=MICROSOFT)
def group_norm(call: Call) -> Lowered:
    shape = call.shape()
    return Lowered((op.Normalisation("group", prod(shape), tuple(range(1, len(shape)))),), [shape])


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization", COST, *AFFINE)
def layer_norm(call: Call) -> Lowered:
    shape = call.shape()
    axis = axis_of(call.get("axis", -1), len(shape))
    require(broadcast(call.shapes()) == shape, "has a scale or bias that is larger than its input")
    kind: op.NormalisationKind = "layer" if call.operator.name == "LayerNormalization" else "other"
    record = op.Normalisation(kind, prod(shape), tuple(range(axis, len(shape))))
    statistics = shape[:axis] + (1,) * (len(shape) - axis)
    return Lowered((record,), [shape, statistics, statistics], (None, FLOAT, FLOAT))


@rule("SkipLayerNormalization SkipSimplifiedLayerNormalization", COST, Role.DATA, *AFFINE, domain=MICROSOFT)
def skip_layer_norm(call: Call) -> Lowered:
    shape = broadcast(call.shapes())
    kind: op.NormalisationKind = "other" if "Simplified" in call.operator.name else "layer"
    record = op.Normalisation(kind, prod(shape), (len(shape) - 1,))
    statistics = (*shape[:-1], 1)
    return Lowered((record, op.Elementwise("addition", prod(shape))), [shape, statistics, statistics, shape])


EMBEDDING = (Role.INDEX, Role.INDEX, Role.DATA, Role.DATA, *AFFINE, Role.MASK)


@rule("EmbedLayerNormalization", COST, *EMBEDDING, Role.INDEX, domain=MICROSOFT)
@rule("QEmbedLayerNormalization", COST, *EMBEDDING, Role.QUANTISER, domain=MICROSOFT)
def embed_layer_norm(call: Call) -> Lowered:
    shape = (*call.shape(), call.shape(2)[1])
    element = FLOAT if "QEmbed" in call.operator.name else call.type(2)
    record = op.Normalisation("layer", prod(shape), (2,))
    return Lowered((record,), [shape, shape[:1], shape], (element, INT32, element))


@rule("LRN LpNormalization MeanVarianceNormalization", COST)
def other_norm(call: Call) -> Lowered:
    shape = call.shape()
    listed = {"LRN": (1,), "LpNormalization": (call.get("axis", -1),)}.get(call.operator.name)
    axes = tuple(axis_of(axis, len(shape)) for axis in listed or call.get("axes", (0, 2, 3)))
    return Lowered((op.Normalisation("other", prod(shape), axes, affine=False),), [shape])
