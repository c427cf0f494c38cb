"""Which operand is a weight or a bias, and what prepares it, on graphs written by hand."""

import pytest

from nncomplexity.graph import Role, storing
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import MOST_BETWEEN
from tests.counters.graphs import FLOAT, INT32, Sketch, constant, exp, layer, picked


@pytest.fixture
def s():
    return Sketch()


DATA, WEIGHT, BIAS = Role.DATA, Role.WEIGHT, Role.BIAS


def roles(sketch, result):
    return list(sketch.flow(result).roles[sketch.maker(result)])


def noise(s, varying):
    return s.node(op.Generation(varying), shape=(2, 3), kind=FLOAT)


@pytest.mark.parametrize(
    ("make", "is_weight"),
    [
        (lambda s: s.stored((2, 3)), True),
        (lambda s: s.input(2, 3), False),
        (lambda s: noise(s, False), True),
        (lambda s: noise(s, True), False),
        (lambda s: s.node(op.Generation(), s.input(2, 3), roles=[Role.UNREAD]), True),
        (lambda s: picked(s, 2, 3), True),
        (lambda s: picked(s, 2, 2), True),
        (lambda s: picked(s, 2, 1), False),
        (lambda s: picked(s, 2, 3, choices=(7,)), True),
        (lambda s: picked(s, 3, choices=(2,)), False),
        (lambda s: s.copies(picked(s, 2, 3), MOST_BETWEEN - 1), True),
        (lambda s: s.copies(picked(s, 2, 3), MOST_BETWEEN), False),
        (lambda s: s.node(op.Reduction(6, ()), picked(s, 2, 3)), False),
        (lambda s: s.pick(noise(s, False), s.input(kind=INT32), (2, 3)), False),
        (lambda s: s.each("product", s.input(1, 3), s.stored((2, 3))), True),
        (lambda s: s.each("product", s.stored((2, 3)), s.input(2, 3)), False),
        (lambda s: s.each("product", s.input(2, 1), s.stored((1, 3))), False),
        (lambda s: s.each("addition", s.input(1, 1), s.stored((2, 3))), False),
    ],
)
def test_the_factor_that_is_a_weight(s, make, is_weight):
    assert roles(s, s.matmul(s.input(4, 2), make(s))) == [DATA, WEIGHT if is_weight else DATA]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("weight", "data"),
    [
        (lambda s, t: s.copies(t, 3), lambda s, t: s.each("arithmetic", t)),
        (lambda s, t: s.each("arithmetic", t), lambda s, t: s.each("arithmetic", s.each("arithmetic", t))),
        (lambda s, t: s.each("arithmetic", s.each("arithmetic", t)), lambda s, t: s.matmul(t, t)),
        (lambda s, t: s.matmul(t, t), lambda s, t: s.node(op.Generation(), shape=(2, 2), kind=FLOAT)),
    ],
)
def test_of_two_constant_factors_the_more_processed_is_the_data(s, weight, data, order):
    factors = [make(s, s.stored((2, 2))) for make in (weight, data)]
    assert roles(s, s.matmul(*factors[::order])) == [WEIGHT, DATA][::order]


@pytest.mark.parametrize(
    ("kinds", "expected"), [("xss", "dww"), ("sxx", "wdd"), ("sss", "ddd"), ("xpp", "ddd")]
)
def test_the_weights_of_fused_attention(s, kinds, expected):
    make = {"x": lambda: s.input(2, 2), "s": lambda: s.stored((2, 2)), "p": lambda: picked(s, 2, 2)}
    result = s.node(op.Attention(1, 2, 2, 2, 2), *(make[each]() for each in kinds), s.stored((2, 2)))
    assert roles(s, result) == [*({"d": DATA, "w": WEIGHT}[each] for each in expected), DATA]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("result", "added", "is_bias"),
    [
        (layer, (3,), True),
        (layer, (1, 3), True),
        (layer, (4, 3), False),
        (layer, (1,), False),
        (layer, lambda s: s.input(3), False),
        (lambda s: layer(s, 1), (), True),
        (lambda s: s.copies(layer(s, 1)), (), False),
        (lambda s: s.copies(layer(s, 1)), (1,), True),
        (lambda s: s.copies(layer(s, 4), shape=(4, 2, 2)), (2, 2), False),
        (lambda s: s.copies(layer(s), MOST_BETWEEN), (3,), True),
        (lambda s: s.copies(layer(s), MOST_BETWEEN + 1), (3,), False),
        (lambda s: s.input(4, 3), (3,), False),
        (lambda s: s.matmul(s.input(4, 2), s.input(2, 3)), (3,), False),
        (lambda s: s.matmul(s.input(4, 2), s.stored((2, 3)), s.stored((3,))), (3,), False),
        (lambda s: s.each("activation", layer(s)), (3,), False),
        (lambda s: s.each("arithmetic", layer(s), s.stored(())), (3,), True),
        (lambda s: s.each("product", layer(s), s.input(1)), (3,), True),
        (lambda s: s.each("product", layer(s, 2), s.input(2)), (2,), False),
        (lambda s: s.each("product", layer(s), s.stored((4, 3))), (3,), False),
        (lambda s: s.each("product", s.stored((3,)), layer(s)), lambda s: exp(s, s.stored((3,))), True),
        (lambda s: s.each("product", layer(s), s.stored((3,))), lambda s: exp(s, s.stored((3,)), 2), False),
        (layer, lambda s: s.matmul(s.stored((1, 2)), s.stored((2, 3))), False),
        (layer, lambda s: s.copies(s.matmul(s.stored((1, 2)), s.stored((2, 3))), shape=(3,)), True),
        (layer, lambda s: picked(s, 3), False),
        (lambda s: s.matmul(s.input(4, 2), picked(s, 2, 3)), lambda s: picked(s, 3), True),
        (lambda s: s.matmul(s.input(4, 2), picked(s, 2, 3)), lambda s: picked(s, 1, 3), True),
        (lambda s: s.matmul(s.input(4, 2), picked(s, 2, 3)), lambda s: s.input(3), False),
        (lambda s: s.matmul(s.input(4, 2), picked(s, 2, 3)) and layer(s), lambda s: picked(s, 3), False),
    ],
)
def test_the_sum_that_adds_a_bias(s, result, added, is_bias, order):
    operands = [result(s), added(s) if callable(added) else s.stored(added)]
    assert roles(s, s.each("addition", *operands[::order])) == [DATA, BIAS if is_bias else DATA][::order]


def test_a_product_is_no_bias(s):
    assert roles(s, s.each("product", layer(s), s.stored((3,)))) == [DATA, DATA]


def test_a_bias_that_came_out_of_a_layer_is_data_and_the_other_roles_stay(s):
    state = s.matmul(s.stored((1, 2)), s.stored((2, 3)))
    result = s.node(op.Declared(), s.input(3), state, s.stored((3,)), roles=[DATA, BIAS, Role.SCALE])
    assert roles(s, result) == [DATA, DATA, Role.SCALE]


def is_free(sketch, tensor):
    return sketch.maker(tensor) in sketch.flow().preparation


@pytest.mark.parametrize(
    ("uses", "expected"), [([WEIGHT], True), ([Role.SHAPE], True), ([WEIGHT, DATA], False), ([], False)]
)
def test_preparation_feeds_only_settings(s, uses, expected):
    first = exp(s, s.stored((2, 2)))
    second = exp(s, first)
    for role in uses:
        s.use(second, role)
    layer(s)
    assert (is_free(s, first), is_free(s, second)) == (expected, expected)


def test_a_result_of_the_model_is_no_preparation(s):
    weight = exp(s, s.stored((2, 2)))
    assert s.flow(s.use(weight), weight).preparation == set()


def product(s, rows=4, rank=2, columns=4, **said):
    return s.matmul(s.stored((rows, rank), **said), s.stored((rank, columns), learned=True))


@pytest.mark.parametrize(
    ("said", "expected"),
    [({}, True), ({"learned": True}, True), ({"learned": False}, False), ({"anonymous": True}, False)],
)
def test_only_learned_sources_make_room(s, said, expected):
    s.use(weight := product(s, **said))
    assert is_free(s, weight) is expected


def test_constants_make_room_where_nothing_is_learned(s):
    s.use(weight := s.matmul(s.stored((4, 2), learned=False), s.stored((2, 4), learned=False)))
    assert is_free(s, weight)


@pytest.mark.parametrize(("role", "expected"), [(DATA, True), (Role.QUANTISER, False), (Role.UNREAD, False)])
def test_bookkeeping_makes_no_room(s, role, expected):
    weight = product(s, rank=1)
    s.use(s.each("product", weight, s.stored((4, 4)), roles=[DATA, role]))
    assert is_free(s, weight) is expected


def test_a_source_of_which_only_the_shape_is_read_is_dropped(s):
    weight = product(s)
    s.use(s.held[0], Role.UNREAD)
    s.use(weight)
    assert is_free(s, weight)


@pytest.mark.parametrize(("size", "expected"), [(15, False), (2, True)])
def test_a_result_is_stored_before_it_is_tiled_but_after_it_is_cut(s, size, expected):
    """The factors hold 8 values, and their product 16."""
    weight = product(s, rank=1)
    cut = s.copies(s.node(op.Slicing((0,), (1,)), weight, shape=(size,)))
    s.use(s.node(op.Broadcast(), cut, s.stored((2,)), roles=[DATA, Role.SHAPE], shape=(9, size)))
    assert is_free(s, weight) is expected


def test_a_product_stays_free_if_later_work_enlarges_its_result(s):
    weight = product(s)
    s.use(larger := s.each("product", weight, s.stored((3, 1, 1))))
    assert is_free(s, weight) and is_free(s, larger)


@pytest.mark.parametrize(("shared", "expected"), [((), False), ((2, 1, 1), True)])
def test_a_shared_number_does_not_make_one_piece_of_two(s, shared, expected):
    scale, factors = s.stored(shared), [product(s, rank=1), product(s, rank=9)]
    for each in factors:
        s.use(s.each("product", each, scale))
    assert [is_free(s, each) for each in factors] == [expected, True]


@pytest.mark.parametrize(
    ("size", "said", "values", "expected"),
    [
        (16, {"anonymous": True}, (2, 2), True),
        (16, {"anonymous": True}, (2, 3), False),
        (17, {"anonymous": True}, (2, 2), False),
        (16, {"learned": False}, (2, 2), False),
    ],
)
def test_equal_results_are_stored_once(s, size, said, values, expected):
    """Two calls build a kernel from the same sources, and from small literals with these values."""
    left, right, shared = s.stored((4, 2)), s.stored((2, 4)), (op.Contraction(1, 4, 2, 4),)
    for value in values:
        literal = s.stored([value] * size, **said)
        inputs = (s.node(op.Transposition((0, 1)), left), right, literal, None)
        s.use(weight := s.node(shared, *inputs, roles=[Role.FACTOR] * 2 + [Role.LITERAL] * 2, shape=(4, 4)))
    assert is_free(s, weight) is expected


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ((op.Slicing((0,), (1,)), op.Slicing((0,), (1,))), True),
        ((op.Slicing((0,), (1,)), op.Slicing((1,), (1,))), False),
        ((op.Indexing(), op.Indexing()), False),
        ((op.Elementwise("arithmetic", 8), op.Elementwise("arithmetic", 8)), False),
    ],
)
def test_equal_records_mean_equal_results_only_where_they_hold_all_arguments(s, records, expected):
    left, right, shared = s.stored((4, 2)), s.stored((2, 4)), (op.Contraction(1, 4, 2, 4),)
    for record in records:
        s.use(weight := s.node(shared, s.node(record, left), right, roles=[Role.FACTOR] * 2, shape=(4, 4)))
    assert is_free(s, weight) is expected


@pytest.mark.parametrize(
    ("size", "values", "expected"), [(16, (2, 2), True), (16, (2, 3), False), (17, (2, 2), True)]
)
def test_small_generated_tensors_are_told_apart_by_their_values(s, size, values, expected):
    left, right, shared = s.stored((4, 2)), s.stored((2, 4)), (op.Contraction(1, 4, 2, 4),)
    generation = (op.Generation(),)
    for value in values:
        literal = s.node(generation, shape=(size,), kind=FLOAT)
        literal.source = constant([value] * size).source if size <= storing.MOST_COMPARED else None
        s.use(
            weight := s.node(
                shared, left, right, literal, roles=[Role.FACTOR] * 2 + [Role.LITERAL], shape=(4, 4)
            )
        )
    assert is_free(s, weight) is expected


def test_the_products_that_fit_stay_free_when_the_last_does_not(s):
    left, right = product(s, 20, 3, 1), product(s, 1, 3, 100)
    s.use(large := s.matmul(left, right))
    assert [is_free(s, each) for each in (left, right, large)] == [True, True, False]


def test_what_a_product_needs_is_stored_with_it(s):
    """The product has 16 values. It replaces 16 only together with the step before it."""
    weight = s.matmul(exp(s, s.stored((4, 2))), s.stored((2, 4)))
    s.use(s.each("product", weight, s.stored((3, 1, 1))))
    assert is_free(s, weight)


def test_results_that_differ_add_up(s):
    left = s.stored((4, 2))
    for _ in range(2):
        s.use(weight := s.matmul(left, s.stored((2, 4))))
    assert not is_free(s, weight)


def test_a_matrix_that_no_stored_tensor_makes_may_be_a_bias(s):
    result = s.matmul(s.input(2, 2), s.stored((2, 3)), noise(s, False))
    assert roles(s, result) == [DATA, WEIGHT, BIAS]
