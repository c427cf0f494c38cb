"""The MACs and the other operations of one operation record."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from nncomplexity.graph import operations as op
from nncomplexity.options import Convention

TAPS_PER_AXIS = {"nearest": 0, "linear": 2, "cubic": 4}
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
GATING_PRODUCTS = {"rnn": 0, "gru": 3, "lstm": 3}
OTHER_NAMES = {"addition": "additions", "activation": "activations", "arithmetic": "other arithmetic"}


class MacTerm(NamedTuple):
    """MACs of one kind, and the operands whose zeros `--sparse` may skip."""

    kind: str
    macs: int
    factors: tuple[int | None, ...] = ()


def terms(operation: op.Operation, convention: Convention) -> list[MacTerm]:
    """What `convention` charges for the operation."""
    charged = list(_core(operation))
    if convention == "nnvc":
        charged += _products_and_interpolation(operation)
    elif convention == "fvcore":
        charged += _fvcore_extras(operation)
    return [term for term in charged if term.macs]


def _core(operation: op.Operation) -> Iterator[MacTerm]:
    match operation:
        case op.Convolution() as conv:
            # A transposed convolution spreads each input over a kernel; a plain one gathers each output.
            positions = conv.batch * prod(conv.in_size if conv.transposed else conv.out_size)
            yield MacTerm("convolution", positions * conv.weight_elements, (conv.weight,))
        case op.Contraction(batch, rows, inner, columns, left, right):
            yield MacTerm("matrix", batch * rows * inner * columns, (left, right))
        case op.Attention(heads, queries, keys, key_width, value_width):
            yield MacTerm("matrix", heads * queries * keys * (key_width + value_width))
        case op.Recurrence() as layer:
            gate_values = layer.steps * GATES[layer.cell] * layer.hidden_width
            yield MacTerm("matrix", gate_values * layer.input_width, (layer.input_weight,))
            yield MacTerm("matrix", gate_values * layer.hidden_width, (layer.hidden_weight,))
        case op.Declared(convolution, matrix):
            yield MacTerm("convolution", convolution)
            yield MacTerm("matrix", matrix)


def _products_and_interpolation(operation: op.Operation) -> Iterator[MacTerm]:
    match operation:
        case op.Elementwise("product", elements):
            yield MacTerm("multiply", elements)
        case op.Resampling(mode, spatial_axes, elements):
            yield MacTerm("interpolation", elements * TAPS_PER_AXIS[mode] ** max(spatial_axes, 1))
        case op.Recurrence() as layer:
            products = GATING_PRODUCTS[layer.cell] + 3 * layer.peepholes
            yield MacTerm("multiply", layer.steps * layer.hidden_width * products)
        case op.Declared(_, _, multiply, interpolation):
            yield MacTerm("multiply", multiply)
            yield MacTerm("interpolation", interpolation)


def _fvcore_extras(operation: op.Operation) -> Iterator[MacTerm]:
    """fvcore has rules for these cases only, and charges nothing for the others."""
    match operation:
        case op.Normalisation(kind, elements, axes, affine, is_spelt_out=False) if kind != "other":
            yield MacTerm("normalisation", elements * ((4 if axes else 1) + affine))
        case op.Resampling(_, _, elements, True) | op.Resampling("linear", 2, elements, antialias=False):
            yield MacTerm("interpolation", 4 * elements)
        case op.Resampling("nearest", 2, elements):
            yield MacTerm("interpolation", elements)
        case op.Pooling("average", elements, 2, None):
            yield MacTerm("pooling", elements)


def other_operations(operation: op.Operation) -> tuple[str, int] | None:
    """Work that is no MAC, as a name and the number of elements that it handles."""
    match operation:
        case op.Elementwise(kind, elements) if kind != "product":
            return OTHER_NAMES[kind], elements
        case op.Normalisation(_, elements):
            return "normalisation", elements
        case op.Pooling(_, elements):
            return "pooling", elements
        case op.Reduction(elements):
            return "reductions", elements
    return None
