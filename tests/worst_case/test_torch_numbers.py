"""What is known about a number that a module reads from its data. `x` has 3×4 values."""

import copy
import math
import re
from concurrent.futures import ThreadPoolExecutor
from math import log10

import numpy as np
import pytest
import torch
from torch.nn import functional

from nncomplexity import profile
from tests.torch_frontend.conftest import Net

INF = math.inf
TO_FLOAT, TO_INT = (float,), (int,)
"""Out of sight of the tracer, which replaces the names."""
TABLE = torch.tensor([[2.0, 5.0, 3.0, 4.0]] * 3)
pytestmark = pytest.mark.filterwarnings("ignore")


class Seen:
    """Not a list, because the run puts a model's lists back."""

    __slots__ = ("values",)


def traced(function):
    """What the function returns in each run, and the report's gaps."""
    seen = Seen()
    seen.values = ()

    def forward(_, x):
        seen.values += (function(x),)
        return x + 1

    report = profile(Net(forward), (torch.zeros(3, 4),))
    return set(seen.values), report.gaps


def bounds(number):
    if isinstance(number, torch.Tensor):
        number = number.flatten().tolist()[0] if number.ndim else number.item()
    return number.nn_run.knowledge.span(number.nn_term)


def unit(x):
    return x.sigmoid()


def first(x, count=2):
    return x.flatten().topk(count).indices


def mask(x, count=2):
    return torch.zeros(12, dtype=torch.bool).scatter(0, first(x, count), True)


def put(x):
    marks = mask(x)
    marks[first(x, 3)] = True
    return marks


def copied(x):
    return torch.ones(12, dtype=torch.bool).copy_(mask(x))


BOUNDS = [
    (lambda x: x.sum(), (-INF, INF)),
    (lambda x: x.tanh().mean(), (-1, 1)),
    (lambda x: x.relu().amax(1), (0, INF)),
    (lambda x: (unit(x) + 1).sum(1), (4, 8)),
    (lambda x: (unit(x) + 1).sum(), (12, 24)),
    (lambda x: unit(x)[:0].sum(), (0, 0)),
    (lambda x: 3 - 2 * unit(x), (1, 3)),
    (lambda x: torch.rsub(unit(x), 3, alpha=2), (-INF, INF)),
    (lambda x: torch.add(unit(x), 1, alpha=2), (-INF, INF)),
    (lambda x: torch.div(unit(x), 0.3, rounding_mode="floor"), (-INF, INF)),
    (lambda x: (unit(x) * 0.75).round(decimals=1), (-INF, INF)),
    (lambda x: (unit(x) / 0.25).neg(), (-4, 0)),
    (lambda x: (unit(x) * 2.5).long(), (0, 2)),
    (lambda x: (unit(x) * 2.5).double(), (0, 2.5)),
    (lambda x: (unit(x) * TABLE)[1], (0, 5)),
    (lambda x: unit(x) + torch.tensor(2.0), (2, 3)),
    (lambda x: x.clamp(-2, 5), (-2, 5)),
    (lambda x: x.clip(max=5), (-INF, 5)),
    (lambda x: x.clamp_min(2), (2, INF)),
    (lambda x: x.clamp_max(2), (-INF, 2)),
    (lambda x: torch.minimum(x, unit(x)), (-INF, 1)),
    (lambda x: x.argmax(1), (0, 3)),
    (lambda x: x.argmin(), (0, 11)),
    (lambda x: x.argsort(0), (0, 2)),
    (lambda x: unit(x).max(1).indices, (0, 3)),
    (lambda x: unit(x).max(1).values, (0, 1)),
    (lambda x: torch.multinomial(unit(x), 1), (0, 3)),
    (lambda x: torch.randint(2, 7, (1,)), (2, 6)),
    (lambda x: torch.randint(7, (1,)), (0, 6)),
    (lambda x: torch.bucketize(x, torch.arange(5.0)), (0, 5)),
    (lambda x: torch.cat([x.tanh(), unit(x) + 2]), (-1, 3)),
    (lambda x: torch.stack([x.tanh(), unit(x) + 2]), (-1, 3)),
    (lambda x: TABLE[x.argmax(0)], (2, 5)),
    (lambda x: TABLE.gather(0, x.argmax(0, True)), (2, 5)),
    (lambda x: TABLE.index_select(0, x.argmax(0)), (2, 5)),
    (lambda x: unit(x).flip(0).T.contiguous(), (0, 1)),
    (lambda x: unit(x).cumsum(0), (-INF, INF)),
    (lambda x: x.byte().flip(0), (0, 255)),
    (lambda x: x.isnan().long(), (0, 1)),
    (lambda x: ((x > 0) + (x > 1)).long(), (0, 1)),
    (lambda x: (x > 0).sum(), (0, 12)),
    (lambda x: (x > 0).any().long(), (0, 1)),
    (lambda x: (x > 0).all().long(), (0, 1)),
    (lambda x: mask(x).all().long(), (0, 1)),
    (lambda x: x.argmax().int().double(), (0, 11)),
    (lambda x: torch.multinomial(unit(x)[0], 1), (0, 3)),
    (lambda x: (x > 0).sum(0), (0, 3)),
    (lambda x: mask(x).count_nonzero(), (0, 2)),
    (lambda x: mask(x)[:5].sum(), (0, 5)),
    (lambda x: mask(x).expand(3, 12).sum(), (0, 6)),
    (lambda x: mask(x).view(3, 4).T.contiguous().sum(), (0, 2)),
    (lambda x: (mask(x, 5) & mask(x, 3)).sum(), (0, 3)),
    (lambda x: (mask(x) & (x.new_ones(3, 12) > x.sum())).sum(), (0, 6)),
    (lambda x: ((TABLE > 4) & (x > 0)).sum(), (0, 3)),
    (lambda x: (mask(x) | (x.flatten() > 0)).sum(), (0, 12)),
    (lambda x: put(x).sum(), (0, 5)),
    (lambda x: copied(x).sum(), (0, 2)),
    (lambda x: 5 - unit(x).max().item(), (4, 5)),
    (lambda x: unit(x).max().item() * np.int64(3) + np.True_, (1, 4)),
    (lambda x: divmod(x.argmax().item(), 4)[0], (0, 2)),
    (lambda x: divmod(x.argmax().item(), 4)[1], (0, 3)),
    (lambda x: round(unit(x).max().item() * 2.75), (0, 3)),
    (lambda x: math.ceil(unit(x).max() * 2.25), (0, 3)),
    (lambda x: math.floor(unit(x).max() * 2.75), (0, 2)),
    (lambda x: int(unit(x).max() * 99.5), (0, 99)),
    (lambda x: float(unit(x).max() * 2.5), (0, 2.5)),
    (lambda x: copy.deepcopy(+unit(x).max().item()), (0, 1)),
    (lambda x: unit(x).max().numpy(), (0, 1)),
]


@pytest.mark.parametrize(("function", "expected"), BOUNDS)
def test_bounds(function, expected):
    assert traced(lambda x: bounds(function(x))) == ({expected}, [])


def one_hot(x):
    return functional.one_hot(x.argmax(), 12)


@pytest.mark.parametrize(
    ("questions", "answers"),
    [
        (lambda x: (x.sum() > 0, x.sum() > 0), "00 11"),
        (lambda x: (x[0, 0] > 0, x[0, 1] > 0), "00 01 10 11"),
        (lambda x: (x[0].sum() > 0, x[1].sum() > 0), "00 01 10 11"),
        (lambda x: (x[:, :2].sum() > 0, x[:2].sum() > 0), "00 01 10 11"),
        (lambda x: (torch.rand(()) > 0.5, torch.rand(()) > 0.5), "00 01 10 11"),
        (lambda x: ((x * torch.ones(4)).sum() > 0, (x * torch.ones(4)).sum() > 0), "00 11"),
        (lambda x: ((x * torch.tensor([1.0])).sum() > 0, (x * torch.tensor([1.0])).sum() > 0), "00 11"),
        (lambda x: ((x * torch.tensor([1.0])).sum() > 0, (x * torch.tensor([2.0])).sum() > 0), "00 01 10 11"),
        (lambda x: (x.sum().bool(), x.sum() == 0), "01 10"),
        (lambda x: (x.sum().double() > 0.25, x.sum() > 0.5), "00 10 11"),
        (lambda x: (x.sum().long() > 0, x.sum() > 0.5), "00 01 10 11"),
        (lambda x: ((x > 0).any() > 1, (x > 0).any() == 0), "00 01"),
        (lambda x: ((x + 1).flatten().tolist()[1] > 0, (x + 1).tolist()[0][1] > 0), "00 11"),
        (lambda x: ((x + 1).T.tolist()[0][1] > 0, (x + 1).tolist()[0][1] > 0), "00 01 10 11"),
        (lambda x: (x.argmax(0)[0].item() in {1}, x.sum().item() in {1.5}), "00 10"),
        (lambda x: (np.asarray(x.argmax(0)[0].item()) == 2,), "0 1"),
        (lambda x: (int(x.sum()) is None, int("11", base=2) == 3), "01"),
        (lambda x: (x.sum() > 0, ~(x.sum() > 0)), "01 10"),
        (lambda x: ((x.sum() > 0) & (x.std() > 1), x.sum() > 0), "00 01 11"),
        (lambda x: ((x > 0).any(), (x > 0).all()), "00 10 11"),
        (lambda x: ((x > 0).any(), (x > 0).sum() == 1), "00 10 11"),
        (lambda x: ((x > 0).all(), (x > 0).sum() == 12), "00 11"),
        (lambda x: (one_hot(x)[1], one_hot(x)[2]), "00 01 10"),
        (lambda x: (one_hot(x)[1], x.argmax() == 1), "00 11"),
        (lambda x: (x.sum().tolist() > 0, x.sum().item() > 0), "00 11"),
        (lambda x: [each > 0 for each in x[0, :2].tolist()], "00 01 10 11"),
        (lambda x: [x[0].tolist()[1] > 0 for _ in "ab"], "00 11"),
        (lambda x: (x[0, :1].tolist()[0] > 0, x[0, 0].item() > 0), "00 11"),
        (lambda x: (math.log(x.sum().item()) > 0, np.isnan(x.sum().item())), "00 01 10 11"),
        (lambda x: (round(x.sum().item(), 1) > 0.25, np.maximum(x.sum().item(), 0.25) < 0.5), "00 01 10 11"),
        (lambda x: (isinstance(x.sum().item(), float), isinstance(x.argmax().item(), float)), "10"),
        (lambda x: (isinstance(int(x.sum()), int), isinstance(1.5, int), int("11", 2) == 3), "101"),
        (lambda x: (int(x.sum()) is None, int in {int}, int in [float]), "010"),
        (lambda x: (float(x.sum()) is None, np.zeros(1, float).dtype == np.float64), "01"),
        (lambda x: (TABLE.sum() == 42, TABLE[0].tolist() == [2, 5, 3, 4], TABLE.numpy()[0, 1] == 5), "111"),
        (lambda x: (math.sqrt(x.std().item()) is None, math.sqrt(4) == 2, math.pi > 3), "011"),
    ],
)
def test_the_answers_that_can_come_together(questions, answers):
    found, gaps = traced(lambda x: "".join("01"[bool(each)] for each in questions(x)))
    assert (sorted(found), gaps) == (answers.split(), [])


def shape(tensors):
    return tuple(map(shape, tensors)) if isinstance(tensors, tuple) else tuple(tensors.shape)


def count(x):
    return (x > 0).sum().item()


def wide(x):
    return (unit(x).max() * 98 + 2).long().item()


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: x.nonzero(), {(12, 2), (0, 2)}),
        (lambda x: TABLE.nonzero(), {(12, 2)}),
        (lambda x: mask(x).nonzero(), {(2, 1), (0, 1)}),
        (lambda x: (unit(x) > 2).nonzero(), {(0, 2)}),
        (lambda x: x.unique(), {(12,), (1,)}),
        (lambda x: TABLE.unique(), {(4,)}),
        (lambda x: (x > 0).unique(), {(2,), (1,)}),
        (lambda x: (x > 0).unique_consecutive(), {(12,), (1,)}),
        (lambda x: x.unique(True, True, True), {((12,), (3, 4), (12,)), ((1,), (3, 4), (1,))}),
        (lambda x: x.unique(True, True, True, -1), {((3, 4), (4,), (4,)), ((3, 1), (4,), (1,))}),
        (lambda x: x.argmax(1).bincount(), {(4,), (1,)}),
        (lambda x: x.argmax(1).bincount(minlength=3), {(4,), (3,)}),
        (lambda x: x.argmax(1).bincount(minlength=4), {(4,)}),
        (lambda x: x.repeat_interleave(x.argmax(0), 1), {(3, 8), (3, 0)}),
        (lambda x: torch.zeros(x.argmax(1)[0].item()), {(0,), (1,), (2,), (3,)}),
        (lambda x: torch.zeros(wide(x)), {(100,), (2,)}),
        (lambda x: torch.full((wide(x), 2), 1), {(100, 2), (2, 2)}),
        (lambda x: torch.full((2,), wide(x)), {(2,)}),
        (lambda x: x.roll(count(x), 0), {(3, 4)}),
        (lambda x: x[x.argmax(0)[0].item()], {(4,)}),
        (lambda x: x[:, : int(x.sum())], {(3, 4), (3, 0)}),
        (lambda x: x[:, : wide(x)], {(3, 4), (3, 2)}),
        (lambda x: x[wide(x) :], {(1, 4)}),
        (lambda x: x[int(x.sum()) :], {(3, 4)}),
        (lambda x: x[x.argmax(0)[0].item() :], {(3, 4), (2, 4), (1, 4)}),
        (lambda x: x[:, (n := wide(x)) + 1 : n + 3], {(3, 2)}),
        (lambda x: torch.tensor([count(x), 1]), {(2,)}),
    ],
)
def test_the_shapes_that_are_tried(function, shapes):
    assert traced(lambda x: shape(function(x))) == (shapes, [])


def test_suppression_keeps_all_boxes_or_one():
    nms = pytest.importorskip("torchvision.ops").nms
    assert traced(lambda x: shape(nms(x, x[:, 0], 0.5))) == ({(3,), (1,)}, [])


@pytest.mark.parametrize(("most", "texts"), [(15, {f"{each:02}" for each in range(16)}), (16, {"nan"})])
def test_a_name_is_built_from_each_of_a_few_values(most, texts):
    assert traced(lambda x: f"{x.sum().long().clamp(0, most).item():02}") == (texts, [])


def test_a_float_is_printed_as_not_a_number():
    assert traced(lambda x: f"{x.sum().item():5.1f} {x.sum().item()!r}") == ({"  nan nan"}, [])


def test_what_python_refuses_of_a_float_is_refused():
    def refused(x):
        for attempt in (lambda: range(x.sum().item()), lambda: x.sum().item() + "a"):
            with pytest.raises(TypeError):
                attempt()
        for attempt in (x.item, x.__bool__):
            with pytest.raises(RuntimeError, match=r"^(a Tensor with 12|Boolean value)"):
                attempt()
        return True

    assert traced(refused) == ({True}, [])


def encode(array):
    return array.shape, array.dtype.name, np.asarray(array).sum().item()


def test_an_array_keeps_its_shape_and_type():
    assert traced(lambda x: encode(x.short().numpy())) == ({((3, 4), "int16", 0)}, [])
    assert traced(lambda x: encode(x.double().numpy())) == ({((3, 4), "float64", 12)}, [])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.numpy().shape, "NumPy"),
        (lambda x: torch.from_numpy(x.repeat(9, 1).int().numpy()).shape, "NumPy"),
        (lambda x: x[wide(x) : count(x) * 9].shape, "both ends"),
        (lambda x: torch.zeros(int(x.sum())).shape, "no bound"),
        (lambda x: [0][: int(x.sum())].count(0), "more than 64"),
        (lambda x: bool(x.new_ones(4097).mul(x.sum()).tolist()[0]), "many values"),
    ],
)
def test_a_gap_is_a_sentence_with_its_place_and_its_cause(function, cause):
    (gap,) = traced(function)[1]
    assert cause in gap and "At test_torch_numbers.py, line" in gap and "None" not in gap
    assert re.search(r"[`)], (a|values|one) [a-z].*[a-z`]\.$", gap), gap
    assert not any(word[:2].isupper() for word in gap.split("`")[-1].split())


def test_the_numbers_of_a_list_of_4096_are_told_apart():
    assert traced(lambda x: bool(x.new_ones(4096).mul(x.sum()).tolist()[0])) == ({False, True}, [])


def test_a_number_that_outlives_its_run_is_not_a_number():
    ((number,), _), x = traced(lambda x: x.sum().item()), torch.ones(2)
    assert torch.add(x, number, alpha=2).isnan().tolist() == [True, True]


def test_numpy_takes_the_stand_in_for_float_as_a_type():
    def function(x):
        return float(x.sum()) is None, torch.zeros(1).numpy().astype(float).dtype.name, float in {float}

    assert traced(function) == ({(False, "float64", True)}, [])


@pytest.mark.parametrize(("size", "is_gap"), [(64, False), (65, True)])
def test_a_large_tensor_that_may_come_back_from_numpy_is_a_gap(size, is_gap):
    _, gaps = traced(lambda x: x.int().numpy() is None or torch.from_numpy(np.zeros(size)).shape)
    assert ["NumPy" in gap for gap in gaps] == [True] * is_gap


def test_native_code_that_wants_an_integer_gets_each_that_a_float_can_give():
    assert traced(lambda x: TO_INT[0](unit(x).max().item() * 2.5)) == ({0, 1, 2}, [])


def test_a_float_that_native_code_takes_is_a_gap_and_gets_a_value_within_its_bounds():
    values, (gap,) = traced(lambda x: TO_FLOAT[0](unit(x).max().item() + 4))
    assert values == {4.0} and "cannot be followed" in gap


def test_constants_select_what_their_values_say():
    def selected(x):
        places = torch.tensor([0, 5, 5])
        return shape((places.bincount(), torch.repeat_interleave(places), places.unique_consecutive()))

    assert traced(selected) == ({((6,), (10,), (2,))}, [])


def test_a_thread_of_the_model_may_use_a_number():
    def function(x):
        with ThreadPoolExecutor(1) as pool:
            return shape(pool.submit(torch.add, x.sum().item(), TABLE, alpha=2).result())

    assert traced(function) == ({(3, 4)}, [])


def test_a_check_on_a_tensor_settles_its_answer():
    def function(x):
        assert x.sum() > 1
        return bool(x.sum() > 0), bool(x.sum() > 2)

    assert traced(function) == ({(True, False), (True, True)}, [])


def test_a_number_keeps_its_kind_in_a_tensor():
    def kinds(x):
        whole = torch.ones(2, dtype=torch.int32)
        return (whole * x.sum().item()).dtype, (whole * x.argmax().item()).dtype

    assert traced(kinds) == ({(torch.float32, torch.int32)}, [])


def test_a_function_that_was_imported_from_math_hands_a_number_on():
    assert traced(lambda x: bool(log10(x.sum().item()) > 1)) == ({True, False}, [])


def test_a_number_that_only_gives_values_needs_no_bound():
    assert traced(lambda x: shape(x.roll(int(x.sum()), 0))) == ({(3, 4)}, [])


def test_no_whole_number_lies_between_two_neighbours():
    assert traced(lambda x: bool(1 < x.sum().long().item() < 2)) == ({False}, [])
