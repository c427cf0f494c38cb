"""Which stored tensors carry a weight's values, and which only scale, shift or mask them."""

import numpy as np
import pytest

from nncomplexity.counters.carriers import MOST_STEPS, Carriers
from nncomplexity.counters.parameters import find_parameters
from nncomplexity.graph import ElementType, Stored, Tensor
from nncomplexity.graph import operations as op
from tests.counters.graphs import BOOL, FLOAT, HALF, INT8, INT16, Sketch


def carriers(sketch, tensor):
    sketch.use(tensor)
    finder = Carriers(sketch.flow())
    return {each.name for each in finder.of(tensor)}, {each.name for each in finder.quantisers}


CODES, EYE = {"dtype": np.int8}, np.eye(2)


@pytest.mark.parametrize(
    ("first", "second", "main", "quantisers"),
    [
        (((2, 2), {}), ((2,), {}), "a", ""),
        (((2, 2), {}), ((2, 2), {}), "ab", ""),
        (((2, 2), {}), (EYE, {}), "a", ""),
        ((EYE, {}), (EYE, {}), "ab", ""),
        (((2, 2), CODES), ((2,), {}), "a", "b"),
        (((2, 2), CODES), ((2, 2), {}), "a", "b"),
        (((2, 2), {"dtype": np.int32}), ((2, 2), {}), "a", "b"),
        (((2,), CODES), ((2, 2), {}), "b", ""),
        (((2, 2), {"learned": False}), ((2, 2), {}), "b", ""),
        (((2, 2), {"learned": False}), ((2, 2), {"learned": False}), "ab", ""),
    ],
)
def test_the_operand_that_carries_a_weight(first, second, main, quantisers):
    sketch = Sketch()
    a, b = (
        sketch.stored(values, name, **said)
        for name, (values, said) in zip("ab", (first, second), strict=True)
    )
    assert carriers(sketch, sketch.each("product", a, b, kind=FLOAT)) == (set(main), set(quantisers))


@pytest.mark.parametrize(("bits", "expected"), [(8, ({"a"}, {"b"})), (9, ({"a", "b"}, set()))])
def test_floats_of_up_to_8_bits_are_codes(bits, expected):
    sketch = Sketch()
    a, b = sketch.stored((2, 2), "a"), sketch.stored((2, 2), "b")
    a.type = ElementType(bits, True)
    assert carriers(sketch, sketch.each("product", a, b)) == expected


def test_both_factors_carry_a_weight_and_are_never_quantisers():
    sketch = Sketch()
    update = sketch.copies(sketch.matmul(sketch.stored((6, 1), "a", **CODES), sketch.stored((1, 5), "b")))
    assert carriers(sketch, update) == ({"a", "b"}, set())
    assert carriers(sketch, sketch.each("addition", sketch.stored((6, 5), "c", **CODES), update)) == (
        {"c"},
        set(),
    )


@pytest.mark.parametrize(
    ("values", "said", "names"),
    [
        ([0, 0], {"learned": False}, "a"),
        ([1, 1], {"anonymous": True}, "a"),
        ([0, 0], {}, "ab"),
        ([2, 2], {"learned": False}, "ab"),
    ],
)
def test_zeros_that_fill_a_gap_carry_nothing(values, said, names):
    sketch = Sketch()
    joined = sketch.node(op.Concatenation(0), sketch.stored((3,), "a"), sketch.stored(values, "b", **said))
    assert carriers(sketch, joined) == (set(names), set())


@pytest.mark.parametrize(
    ("dtype", "places", "shape", "expected"),
    [
        (np.int16, (2,), (2,), ({"codes"}, {"book"})),
        (np.int32, (2,), (2,), ({"book"}, set())),
        (np.float16, (2,), (2,), ({"book"}, set())),
        (np.int8, (2,), (2, 3), ({"book"}, set())),
        (np.int8, (1,), (1,), ({"book"}, set())),
    ],
)
def test_narrow_integers_that_each_pick_one_value_are_the_weights(dtype, places, shape, expected):
    sketch = Sketch()
    picked = sketch.pick(sketch.stored((9,), "book"), sketch.stored(places, "codes", dtype), shape)
    assert carriers(sketch, picked) == expected


@pytest.mark.parametrize(("steps", "names"), [(MOST_STEPS, {"t"}), (MOST_STEPS + 1, set())])
def test_a_weight_is_followed_over_a_limited_number_of_nodes(steps, names):
    sketch = Sketch()
    assert carriers(sketch, sketch.copies(sketch.stored((2, 2)), steps))[0] == names


def test_a_kernel_that_the_network_computes_has_no_carrier():
    sketch = Sketch()
    assert carriers(sketch, sketch.matmul(sketch.input(2, 2), sketch.stored((2, 2))))[0] == set()


@pytest.mark.parametrize(("kind", "expected"), [(INT8, INT8), (BOOL, INT16), (HALF, INT16), (FLOAT, INT16)])
def test_only_a_narrower_number_lowers_the_precision(kind, expected):
    sketch = Sketch()
    weight = sketch.stored((2, 2), dtype=np.int16)
    sketch.use(later := sketch.copies(weight, kind=kind))
    assert Carriers(sketch.flow()).of(later)[weight].precision == expected


def test_a_tensor_without_a_type_has_no_precision():
    sketch = Sketch()
    sketch.held.append(Tensor("t", (2, 2), None, stored=Stored(True)))
    sketch.use(sketch.copies(sketch.held[0], kind=FLOAT))
    found = find_parameters(sketch.flow())
    assert (found.count, found.precisions) == (4, {})
