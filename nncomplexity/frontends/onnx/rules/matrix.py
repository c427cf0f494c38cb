"""Matrix products, einsum and recurrent layers."""

from math import prod
from typing import Any

from nncomplexity.frontends import contractions
from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, broadcast, require, rule
from nncomplexity.frontends.onnx.rules.elementwise import fused_activation
from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph import operations as op

FACTOR = Role.FACTOR


def multiply(left: Shape, right: Shape, positions: tuple[int, int] = (0, 1), plain: bool = True) -> Lowered:
    """NumPy's matmul. `plain` says that neither operand's axes were rearranged first."""
    summed = (len(left) - 1, max(len(right) - 2, 0))
    require(
        left and right and left[-1] == right[summed[1]],
        f"cannot multiply {shape_text(left)} by {shape_text(right)}",
    )
    batch = broadcast([left[:-2], right[:-2]])
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    axes = ((summed[0],), (summed[1],)) if plain else None
    record = op.Contraction(prod(batch), prod(rows), left[-1], prod(columns), *positions, axes)
    return Lowered((record,), [(*batch, *rows, *columns)])


@rule("MatMul", "matrix", FACTOR)
def matmul(call: Call) -> Lowered:
    return multiply(call.shape(0), call.shape(1))


def _oriented(call: Call, position: int, side: str) -> Shape:
    shape = call.shape(position)
    if call.get(f"transBatch{side}") and len(shape) > 2:
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], shape[-1], shape[-2]) if call.get(f"trans{side}") and len(shape) > 1 else shape


def general_product(call: Call, right: int) -> Lowered:
    plain = not any(map(call.get, ("transA", "transB", "transBatchA", "transBatchB")))
    return multiply(_oriented(call, 0, "A"), _oriented(call, right, "B"), (0, right), plain)


@rule("Gemm", "matrix", FACTOR, FACTOR, Role.BIAS)
@rule(
    "FusedGemm FusedMatMul TransposeMatMul GemmFastGelu",
    "matrix",
    FACTOR,
    FACTOR,
    Role.BIAS,
    domain=MICROSOFT,
)
def gemm(call: Call) -> Lowered:
    lowered = general_product(call, 1)
    result = lowered.shapes[0]
    require(not call.has(2) or broadcast([result, call.shape(2)]) == result, "has a bias of the wrong size")
    return lowered._replace(operations=lowered.operations + fused_activation(call, prod(result)))


@rule("GroupedMatMul", "matrix", FACTOR, FACTOR, Role.INDEX, Role.BIAS)
def grouped_matmul(call: Call) -> Lowered:
    """Each token meets one matrix of the bank for each of its choices."""
    (tokens, width), (_, expected, columns) = call.shape(0), _oriented(call, 1, "B")
    require(width == expected, f"takes {expected} features, but gets {width}")
    require(call.shape(2)[:-1] == (tokens,), f"needs choices for {tokens} tokens")
    choices = call.shape(2)[1]
    return Lowered((op.Contraction(1, tokens * choices, width, columns),), [(tokens, choices, columns)])


@rule("Einsum", "matrix", FACTOR)
def einsum(call: Call) -> Lowered:
    records, shape = contractions.einsum(call.get("equation"), call.shapes())
    return Lowered(records, [shape])


@rule("AffineGrid", "multiply", Role.DATA, Role.SHAPE)
def affine_grid(call: Call) -> Lowered:
    """Exporters also spell this as a product and a sum, and `core` must not depend on which they chose."""
    batch, _, *size = call.ints(1)
    shape = (batch, *size, len(size))
    terms = prod(shape) * (len(size) + 1)
    return Lowered(op.products_and_sums(terms, terms), [shape])


RECURRENT = (Role.DATA, Role.WEIGHT, Role.WEIGHT, Role.BIAS, Role.SHAPE, Role.DATA, Role.DATA, Role.SCALE)


@rule("RNN GRU LSTM", "matrix, multiply", *RECURRENT)
@rule("DynamicQuantizeLSTM", "matrix, multiply", *RECURRENT, Role.QUANTISER, domain=MICROSOFT)
def recurrent(call: Call) -> Lowered:
    batch_first, is_quantised = call.get("layout", 0), "Quantize" in call.operator.name
    length, batch, width = call.shape()
    if batch_first:
        length, batch = batch, length
    axis = 1 if is_quantised else 2  # The quantised weights are stored transposed.
    directions, expected, hidden = call.shape(1, 3)[0], call.shape(1)[axis], call.shape(2, 3)[axis]
    require(width == expected, f"takes {expected} features, but gets {width}")
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    require(not call.has(5) or call.shape(5) == state, f"needs an initial state of {shape_text(state)}")
    cell: Any = "lstm" if is_quantised else call.operator.name.lower()
    record = op.Recurrence(cell, length * batch * directions, width, hidden, peepholes=call.has(7))
    sequence = (batch, length, directions, hidden) if batch_first else (length, directions, batch, hidden)
    return Lowered((record,), [sequence, state, state])
