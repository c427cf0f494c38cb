"""Fused attention. Masked positions are charged, as in the two plain products."""

from math import prod

from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, UnresolvedError, require, rule
from nncomplexity.frontends.onnx.values import FLOAT
from nncomplexity.graph import Role, Shape
from nncomplexity.graph import operations as op

DATA, MASK, QUANTISER = Role.DATA, Role.MASK, Role.QUANTISER
OPEN_CACHE = "attends to a cache whose length depends on the input's values"


def _by_head(shape: Shape, heads: int | None) -> Shape:
    """Batch, heads, length and width."""
    if len(shape) == 4:
        return shape
    batch, length, hidden = shape
    require(heads and hidden % heads == 0, f"cannot share {hidden} features among {heads} heads")
    assert heads
    return batch, heads, length, hidden // heads


def _attend(call: Call, query: Shape, key: Shape, value: Shape, past: int) -> Lowered:
    """The outputs are the result, the keys and values so far, and the scores."""
    batch, heads, queries, width = query
    require(key[3] == width and key[2] == value[2], "has queries, keys and values that do not fit")
    keys = key[2] + past
    records = (
        op.Attention(batch * heads, queries, keys, width, value[3]),
        op.Reduction(batch * heads * queries * keys, (3,)),
    )
    result = (
        (batch, heads, queries, value[3]) if len(call.shape()) == 4 else (batch, queries, heads * value[3])
    )
    caches = [(batch, key[1], keys, width), (batch, value[1], keys, value[3])]
    return Lowered(records, [result, *caches, (batch, heads, queries, keys)])


@rule("Attention", "matrix", DATA, DATA, DATA, MASK, DATA, DATA, Role.SHAPE)
def attention(call: Call) -> Lowered:
    query = _by_head(call.shape(0), call.get("q_num_heads"))
    key, value = (_by_head(call.shape(position), call.get("kv_num_heads")) for position in (1, 2))
    return _attend(call, query, key, value, call.shape(4, 4)[2] if call.has(4) else 0)


@rule("MultiHeadAttention", "matrix", DATA, DATA, DATA, Role.BIAS, MASK, DATA, domain=MICROSOFT)
def multi_head_attention(call: Call) -> Lowered:
    def operand(position: int) -> Shape:
        if call.has(position) and len(call.shape(position)) < 5:
            return _by_head(call.shape(position), call.get("num_heads"))
        batch, length, heads, _, width = call.shape(1 if position and call.has(1) else 0)  # Packed together.
        return batch, heads, length, width

    if call.has(8):
        raise UnresolvedError(OPEN_CACHE)
    return _attend(call, operand(0), operand(1), operand(2), call.shape(6)[2] if call.has(6) else 0)


def _self_attention(call: Call, past: int) -> Lowered:
    """Projects the input to queries, keys and values with one weight, then attends."""
    batch, length, width = call.shape()
    expected, projected = call.shape(1)
    require(width == expected, f"takes {expected} features, but gets {width}")
    if call.get("past_present_share_buffer"):
        raise UnresolvedError(OPEN_CACHE)
    sizes = call.get("qkv_hidden_sizes") or (projected // 3,) * 3
    query, key, value = (_by_head((batch, length, size), call.get("num_heads")) for size in sizes)
    lowered = _attend(call, query, key, value, call.shape(past)[3] if call.has(past) else 0)
    projection = op.Contraction(batch, length, width, projected)
    return Lowered((projection, *lowered.operations), [lowered.shapes[0], (2, *lowered.shapes[1])])


@rule("Attention", "matrix", DATA, Role.WEIGHT, Role.BIAS, MASK, DATA, domain=MICROSOFT)
def projected_attention(call: Call) -> Lowered:
    return _self_attention(call, past=4)


@rule(
    "QAttention",
    "matrix",
    *(DATA, Role.WEIGHT, Role.BIAS, QUANTISER, QUANTISER, MASK, QUANTISER, QUANTISER, DATA),
    domain=MICROSOFT,
)
def quantised_attention(call: Call) -> Lowered:
    lowered = _self_attention(call, past=8)
    return Lowered((*lowered.operations, op.ZeroPoint(1, 7, -1)), lowered.shapes, [FLOAT, FLOAT])


@rule("RotaryEmbedding", "multiply", DATA, Role.LITERAL, Role.LITERAL, Role.INDEX)
@rule("RotaryEmbedding", "multiply", DATA, Role.INDEX, Role.LITERAL, Role.LITERAL, domain=MICROSOFT)
def rotary_embedding(call: Call) -> Lowered:
    """Each rotated element takes one product with a cosine and one with a sine."""
    shape, rotated = call.shape(0, 3), 2 * call.shape(2, 1)[-1]
    width = shape[3] if len(shape) == 4 else shape[2] // (call.get("num_heads") or shape[2] // rotated)
    elements = prod(shape) // width * rotated
    return Lowered(op.products_and_sums(2 * elements, elements), [shape])
