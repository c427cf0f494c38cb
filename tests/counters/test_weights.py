"""The parameters that a weight is made from, and its share of zeros."""

from fractions import Fraction

import numpy as np
import pytest

from nncomplexity.counters.parameters import find_parameters
from nncomplexity.counters.weights import MOST_FOLLOWED, Weights
from nncomplexity.graph import Role, Tensor
from nncomplexity.graph import operations as op
from tests.counters.graphs import FLOAT, HALF, INT8, Sketch, constant, exp, layer, picked

DATA, WEIGHT = Role.DATA, Role.WEIGHT


@pytest.fixture
def s():
    return Sketch()


def weights_of(sketch):
    flow = sketch.flow()
    return Weights(flow, find_parameters(flow))


def test_a_weight_has_the_precision_of_its_largest_source(s):
    codes, scales = s.stored((2, 4), dtype=np.int8), s.stored((4,), learned=True)
    s.use(inner := s.each("product", codes, scales, kind=FLOAT))
    s.use(outer := s.copies(inner))
    weights = weights_of(s)
    assert weights.origins(inner) == weights.origins(outer) == {codes, scales}
    assert (weights.precision(outer), weights.precision(s.input(2, kind=HALF))) == (INT8, HALF)
    assert weights.size(constant((3,), dtype=np.complex64)) == 6


def test_a_weight_that_depends_on_the_input_comes_from_matrices_that_pass_on(s):
    matrix, vector, places = s.stored((2, 3)), s.stored((3,)), s.stored((2, 3), learned=True)
    s.use(weight := s.each("product", s.each("product", matrix, vector), s.pick(layer(s), places, (2, 3))))
    assert weights_of(s).origins(weight) == {matrix}


@pytest.mark.parametrize(
    ("varying", "steps", "is_found"),
    [(True, MOST_FOLLOWED - 1, True), (True, MOST_FOLLOWED, False), (False, 80, True)],
)
def test_a_choice_is_followed_over_a_limited_number_of_nodes(s, varying, steps, is_found):
    s.use(weight := s.copies(picked(s, 2, 3) if varying else s.stored((2, 3)), steps))
    assert weights_of(s).origins(weight) == ({s.held[0]} if is_found else set())


def density(s, weight, *records, zero=None):
    inputs, used = [s.input(2), weight, *[zero] * bool(zero)], [DATA, WEIGHT, *[Role.QUANTISER] * bool(zero)]
    result = s.node(records or op.Declared(), *inputs, roles=used)
    return weights_of(s).density(weight, s.maker(result), 1)


VALUES = [[0, 1, 1], [2, 2, 2], [0, 3, 2]]


@pytest.mark.parametrize(
    ("operand", "axis", "zero", "count"),
    [
        (1, 0, None, 7),
        (0, 0, 2, 7),
        (1, 0, 2, 5),
        (1, 0, [1, 2, 3], 3),
        (1, -2, [1, 2, 3], 3),
        (1, 1, [1, 2, 3], 8),
        (1, -1, [1, 2, 3], 8),
        (1, 0, VALUES, 0),
    ],
)
def test_the_zero_point_stands_for_zero(s, operand, axis, zero, count):
    point = None if zero is None else s.stored(zero)
    assert density(
        s, s.stored(VALUES), op.Declared(), op.ZeroPoint(operand, 2, axis), zero=point
    ) == Fraction(count, 9)


def test_a_density_needs_values(s):
    assert density(s, s.stored(VALUES), op.ZeroPoint(1, 2, 0), zero=s.input(1)) is None
    assert density(s, s.input(2, 2)) is None
    assert density(s, Tensor("empty", (0, 2), FLOAT)) == 0


def test_a_sparse_tensor_keeps_its_share_through_movement_only(s):
    sparse = s.stored(VALUES, sparse_values=2)
    assert density(s, s.node(op.Broadcast(), s.copies(sparse), shape=(2, 3, 3))) == Fraction(2, 9)
    assert density(s, s.copies(exp(s, sparse))) is None


def test_the_padding_of_a_blocked_kernel_is_not_charged(s):
    record = op.Convolution(1, 2, 4, 1, (5,), (5,), op.Window((1,), (1,), (1,), (0,), (0,)))
    assert density(s, s.stored(VALUES), record) == Fraction(7, 8)
