"""Each rule that tells a parameter from another stored tensor, from both sides."""

from dataclasses import replace

import numpy as np
import pytest

from nncomplexity.counters import contents
from nncomplexity.counters.parameters import find_parameters
from nncomplexity.graph import ElementType, Role, Tensor
from nncomplexity.graph import operations as op
from tests.counters.graphs import FLOAT, HALF, INT8, INT32, Sketch, constant

GRID = np.add.outer(np.arange(5.0), np.arange(5.0)) + 10


@pytest.mark.parametrize(
    ("values", "uniform", "plain"),
    [
        ([0], True, True),
        ([0, 0], True, True),
        ([1, 1], True, True),
        ([2, 2], True, False),
        ([0, 1], False, False),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_uniform_values(values, uniform, plain, dtype):
    tensor = constant(values, dtype=dtype)
    assert (contents.is_uniform(tensor), contents.is_zeros_or_ones(tensor)) == (uniform, plain)


def test_values_that_are_not_at_hand_show_nothing(monkeypatch):
    monkeypatch.setattr(contents, "MOST_INSPECTED", 3)
    assert contents.is_uniform(constant([1, 1, 1])) and contents.is_uniform(constant([1], dtype=bool))
    absent = replace(constant([1, 1]), source=None)
    for tensor in (constant([1] * 4), constant([]), constant([1, 1], dtype=np.complex64), absent):
        assert not contents.is_uniform(tensor) and not contents.is_zeros_or_ones(tensor)


def test_fixed_point_values_are_read_in_real_units():
    assert contents.is_zeros_or_ones(constant([256, 256], dtype=np.int16, step=1 / 256))
    assert not contents.is_zeros_or_ones(constant([1, 1], dtype=np.int16, step=1 / 256))


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (constant([0, 1, 1]), True),
        (constant([0, 1], learned=True), False),
        (constant([1, 1], dtype=bool, learned=True), True),
        (constant([0, 0.5, 1]), False),
        (constant([0, 2]), False),
        (constant([1, 2]), False),
        (constant([0, -100]), True),
        (constant([0, -np.inf]), True),
        (constant([0, -99]), False),
        (constant([1, -100]), False),
        (constant([0, -50, -100], "mask"), False),
        (constant([0, 0], "a.mask"), True),
        (constant([1, 1], "a.mask"), True),
        (constant([2, 2], "a.mask"), False),
        (constant([1, 1], "mask.scale"), False),
        (Tensor("mask", (2,), FLOAT), True),
        (Tensor("scale", (2,), None), False),
    ],
)
def test_masks(tensor, expected):
    assert contents.is_mask(tensor) is expected


def bent(by):
    """The grid spans 8, so a second difference may be 8e-5. This one has `by`."""
    return GRID + np.eye(1, 25, 4).reshape(5, 5) * by


@pytest.mark.parametrize(
    ("values", "step", "expected"),
    [
        (GRID, None, True),
        (GRID[None], None, True),
        (GRID[:4], None, False),
        (GRID * 0, None, False),
        (GRID * 1e-3, None, True),
        (bent(7e-5), None, True),
        (bent(9e-5), None, False),
        (np.where(GRID == 18, np.inf, GRID), None, False),
        (GRID * 3 + bent(2) - GRID, 0.25, True),
        (GRID * 3 + bent(3) - GRID, 0.25, False),
        (GRID * 2, 0.25, False),
        (GRID * 2.125, 0.25, True),
    ],
)
def test_grids(values, step, expected):
    assert contents.is_grid(constant(values, dtype=np.float64, step=step)) is expected


def test_integers_are_no_grid():
    assert not contents.is_grid(constant(GRID, dtype=np.int16))


def verdict(sketch, tensor, *outputs):
    found = find_parameters(sketch.flow(*outputs))
    if tensor in found.tensors:
        return "unused" if tensor in found.unused else found.tensors[tensor]
    return next(name for name, elements in found.others.items() if elements == tensor.elements)


DATA, WEIGHT, BIAS, SCALE = Role.DATA, Role.WEIGHT, Role.BIAS, Role.SCALE


@pytest.mark.parametrize(
    ("values", "said", "role", "expected"),
    [
        ([0, 0], {"learned": True}, Role.INDEX, DATA),
        ([0, 0], {"learned": True}, Role.UNREAD, "unused"),
        ([0, 0], {"learned": False, "anonymous": True}, WEIGHT, WEIGHT),
        ((3,), {"category": "tables"}, None, "tables"),
        ((3,), {"category": "tables", "name": "running_mean"}, None, "tables"),
        ((3,), {"category": "tables"}, Role.UNREAD, "tables"),
        ((3,), {"category": "tables"}, Role.INDEX, "indices"),
        ((3,), {"category": "tables"}, DATA, DATA),
        ((3,), {"name": "bn.running_var"}, SCALE, "running statistics"),
        ((3,), {"learned": False}, BIAS, BIAS),
        ((1,), {"learned": False}, BIAS, BIAS),
        ((3,), {"anonymous": True}, SCALE, SCALE),
        ([1, 1], {"anonymous": True}, SCALE, "literals"),
        ([1, 1], {}, SCALE, SCALE),
        ((3,), {}, Role.SHAPE, "shapes and axes"),
        ((3,), {}, Role.UNREAD, "unused"),
        ((3,), {}, None, "unused"),
        ([1], {"dtype": bool}, DATA, "masks"),
        ([0, 1], {"dtype": bool}, None, "masks"),
        ([0, 1], {}, DATA, "masks"),
        ([0, 1], {}, None, "unused"),
        ([0, 1], {"learned": False}, None, "masks"),
        ([1], {"name": "mask"}, DATA, "literals"),
        ((2,), {"learned": False}, DATA, "buffers"),
        ((2,), {"learned": False, "anonymous": True}, DATA, "literals"),
        ((1,), {"learned": False, "named": True}, DATA, "literals"),
        ((1,), {"named": True}, DATA, DATA),
        ((1,), {"named": True}, None, "literals"),
        ((1,), {"named": True, "dtype": np.int16}, DATA, DATA),
        ((1,), {"named": True, "dtype": np.int32}, DATA, "literals"),
        ((1,), {"name": "block.gamma"}, DATA, DATA),
        ((1,), {}, DATA, "literals"),
        ((2,), {}, DATA, DATA),
        ((2,), {"dtype": np.int16}, DATA, DATA),
        ((2,), {"dtype": np.int32}, DATA, "indices"),
        ((2,), {"dtype": np.int32, "step": 0.5}, DATA, DATA),
        ([3, 3], {"anonymous": True}, DATA, "literals"),
        ([3, 3], {"anonymous": True}, None, "unused"),
        ([3, 3], {}, DATA, DATA),
        ([3, 4], {"anonymous": True}, DATA, DATA),
        (GRID, {}, DATA, "coordinate grids"),
        (GRID, {}, None, "unused"),
    ],
)
def test_what_a_stored_tensor_is(values, said, role, expected):
    sketch = Sketch()
    tensor = sketch.stored(values, **said)
    sketch.use(tensor if role else sketch.input(2), role or DATA)
    assert verdict(sketch, tensor) == expected


@pytest.mark.parametrize(
    ("formula", "shape", "expected"),
    [("max", (1,), "literals"), ("max", (2,), DATA), ("pow", (1,), DATA), (None, (1,), DATA)],
)
def test_a_single_bound_is_a_literal(formula, shape, expected):
    sketch = Sketch()
    tensor = sketch.stored(shape, named=True)
    sketch.each("arithmetic", sketch.input(2), tensor, formula=formula)
    assert verdict(sketch, tensor) == expected


@pytest.mark.parametrize(
    ("values", "role", "expected"), [([0, 0], DATA, "literals"), ([2, 3], DATA, DATA), ([0, 0], BIAS, BIAS)]
)
def test_the_zero_state_of_a_recurrence_is_a_literal(values, role, expected):
    sketch = Sketch()
    tensor = sketch.stored(values)
    sketch.node(op.Recurrence("gru", 1, 2, 2), sketch.input(2), tensor, roles=[DATA, role])
    assert verdict(sketch, tensor) == expected


@pytest.mark.parametrize("steps", ["move", "compute", "move compute", "compute move", "compute compute"])
@pytest.mark.parametrize(("role", "expected"), [(Role.SHAPE, "shapes and axes"), (DATA, DATA), (BIAS, BIAS)])
def test_a_use_reaches_back_through_work_on_constants(steps, role, expected):
    sketch = Sketch()
    later = tensor = sketch.stored((3,))
    for step in steps.split():
        later = sketch.copies(later) if step == "move" else sketch.each("arithmetic", later)
    sketch.use(later, role)
    assert verdict(sketch, tensor) == expected


@pytest.mark.parametrize(("computes", "is_output"), [(True, False), (False, True), (False, False)])
def test_work_on_a_tensor_or_returning_it_is_a_use(computes, is_output):
    sketch = Sketch()
    tensor = sketch.stored((3,))
    later = sketch.each("arithmetic", tensor) if computes else sketch.copies(tensor)
    expected = DATA if computes or is_output else "unused"
    assert verdict(sketch, tensor, later if is_output else sketch.input(2)) == expected


@pytest.mark.parametrize(
    ("steps", "said", "expected"),
    [("move", {}, SCALE), ("move", {"learned": False}, "literals"), ("compute move", {}, "literals")],
)
def test_one_number_that_is_spread_over_a_slope_counts_only_as_it_is(steps, said, expected):
    sketch = Sketch()
    tensor = sketch.stored((1,), **said)
    later = sketch.each("arithmetic", tensor) if "compute" in steps else tensor
    sketch.use(sketch.node(op.Broadcast(), later, shape=(4,)), SCALE)
    assert verdict(sketch, tensor) == expected


def test_totals_add_up_by_use_and_by_precision():
    sketch = Sketch()
    for size, role, dtype in [(2, WEIGHT, "f2"), (3, WEIGHT, "f4"), (5, BIAS, "f4"), (7, SCALE, "c8")]:
        sketch.use(sketch.stored((size,), dtype=dtype), role)
    for size in (2, 3):
        sketch.use(sketch.stored((size,)), Role.SHAPE)
    sketch.stored((11,))
    found = find_parameters(sketch.flow())
    assert found.by_use() == {"scales and slopes": 14, "weights": 5, "biases": 5}
    assert found.by_precision() == {"32 (F)": 22, "16 (F)": 2}
    assert (found.count, found.others) == (35, {"shapes and axes": 5})


@pytest.mark.parametrize(
    ("kinds", "expected"), [([HALF], HALF), ([HALF, INT8], HALF), ([FLOAT, HALF], FLOAT)]
)
def test_a_weight_has_the_widest_precision_in_which_it_is_used(kinds, expected):
    sketch = Sketch()
    weight = sketch.stored((2, 2))
    for kind in kinds:
        sketch.use(sketch.copies(sketch.copies(weight, kind=kind), kind=FLOAT))
    assert find_parameters(sketch.flow()).precisions == {weight: expected}


@pytest.mark.parametrize(
    ("dtype", "operator", "weights", "size", "bits"),
    [
        (np.uint8, "BitShift", 8, 8, 4),
        (np.uint8, "bitwise_and", 16, 16, 2),
        (np.uint8, "BitShift", 4, 4, 8),
        (np.uint8, "BitShift", 12, 4, 8),
        (np.uint8, "BitShift", 9, 4, 8),
        (np.uint8, "Sub", 8, 4, 8),
        (np.float16, "Mod", 8, 4, 16),
    ],
)
def test_packed_weights_fill_their_integers_evenly(dtype, operator, weights, size, bits):
    sketch = Sketch()
    codes = sketch.stored((4,), dtype=dtype)
    cut = sketch.each("arithmetic", codes, operator=operator)
    sketch.use(sketch.node(op.Indexing(), cut, shape=(weights,), kind=FLOAT))
    found = find_parameters(sketch.flow())
    assert (found.sizes, found.precisions) == ({codes: size}, {codes: ElementType(bits, dtype is np.float16)})


@pytest.mark.parametrize(
    ("shape", "role", "expected"),
    [((3, 2), WEIGHT, WEIGHT), ((3, 1), WEIGHT, "buffers"), ((3, 2), BIAS, "buffers")],
)
def test_what_the_input_picks_is_a_weight_if_it_is_a_matrix(shape, role, expected):
    sketch = Sketch()
    table = sketch.stored(shape, learned=False)
    sketch.use(sketch.pick(table, sketch.input(1, kind=INT32)), role)
    assert verdict(sketch, table) == expected


def test_a_bias_that_is_picked_along_with_its_weight_is_one():
    sketch = Sketch()
    weights, biases = sketch.stored((5, 2, 3), learned=False), sketch.stored((5, 3), learned=False)
    qp = sketch.input(kind=INT32)
    sketch.matmul(sketch.input(4, 2), sketch.pick(weights, qp), sketch.pick(biases, qp))
    assert find_parameters(sketch.flow()).tensors == {weights: WEIGHT, biases: BIAS}
