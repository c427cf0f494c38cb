"""Each rule of traffic and line buffers alone. A picture has 4 channels of 8×24 floats, or 768 values."""

import numpy as np
import pytest

from nncomplexity import profile
from nncomplexity.counters.timing import RowTiming
from nncomplexity.counters.traffic import Traffic, layer_outputs
from nncomplexity.graph import Body, Branch, ElementType, Loop, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.positions.spans import Pattern, Spans
from tests.counters.graphs import FLOAT, HALF, INT32, Sketch
from tests.onnx_frontend.test_selections import branch
from tests.onnx_models import floats, ints, model

DATA = Role.DATA


@pytest.fixture
def s():
    return Sketch()


def read(s, *tensors, **more):
    """A node that reads them and writes one value."""
    return s.node(op.Reduction(1, ()), *tensors, shape=(), **more)


def padded(s, x, before, after):
    shape = tuple(map(sum, zip(x.shape, before, after, strict=True)))
    return s.node(op.Padding(before, after, "zeros"), x, shape=shape)


def cut(s, x, rows):
    return s.node(op.Slicing((0, 0), (1, 1)), x, shape=(rows, x.shape[1]))


def joined(s, *parts):
    return s.node(
        op.Concatenation(0), *parts, shape=(sum(each.shape[0] for each in parts), parts[0].shape[1])
    )


def wrapped(s, x):
    return joined(s, cut(s, cut(s, x, 2), 1), x)


def expanded(s, x, *times):
    for each in times:
        x = s.node(op.Broadcast(), x, shape=(each, *x.shape))
    return x


def noise(s, varying):
    return s.node(op.Generation(varying), shape=(5,), kind=FLOAT)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (lambda s, x: read(s, x, x), 12 + 1),
        (lambda s, x: read(s, x, s.input(2), roles=[DATA, Role.UNREAD]), 12 + 1),
        (lambda s, x: read(s, x, s.input(4, 3, kind=HALF)), 12 + 6 + 1),
        (lambda s, x: read(s, s.stored((5,))) and read(s, x), 12 + 1),
        (lambda s, x: read(s, noise(s, True)), 5 + 1),
        (lambda s, x: read(s, noise(s, False), x), 12 + 1),
        (lambda s, x: read(s, s.matmul(s.stored((2, 3)), s.stored((3, 4)))), 8 + 8 + 1),
        (lambda s, x: s.use(s.matmul(s.stored((2, 3)), s.stored((3, 4)))), 4 + 4),
        (lambda s, x: s.node(op.Normalisation("batch", 12, ()), x), 0),
        (lambda s, x: s.node(op.Normalisation("layer", 12, (1,)), x), 24),
        (lambda s, x: s.each("product", x, s.copies(s.each("activation", x))), 0),
        (lambda s, x: s.each("product", x, s.node(op.Transposition((0, 1)), x)), 36),
        (lambda s, x: s.each("product", x, s.copies(x, shape=(1, 4, 3))), 36),
        (lambda s, x: s.each("activation", x, shape=(2, 3)), 12 + 6),
        (lambda s, x: s.each("product", x, s.stored((1, 1, 1))), 0),
        (lambda s, x: s.each("product", x, s.each("product", x, s.stored((2, 1, 1)))), 12 + 24 + 24),
        (lambda s, x: read(s, padded(s, x, (1, 2), (3, 4))), 12 + 1),
        (lambda s, x: read(s, padded(s, x, (-1, 2), (1, -1))), 6 + 1),
        (lambda s, x: read(s, padded(s, padded(s, x, (1, 1), (1, 1)), (1, 1), (1, 1))), 12 + 1),
        (lambda s, x: read(s, x, s.copies(padded(s, x, (1, 1), (1, 1)), kind=HALF)), 12 + 6 + 1),
        (lambda s, x: read(s, x, cut(s, padded(s, x, (1, 1), (1, 1)), 1)), 12 + 5 + 1),
        (lambda s, x: read(s, wrapped(s, x)), 12 + 1),
        (lambda s, x: read(s, wrapped(s, padded(s, x, (0, 1), (0, 1)))), 12 + 1),
        (lambda s, x: read(s, joined(s, cut(s, x, 3), cut(s, x, 2))), 15 + 1),
        (lambda s, x: read(s, joined(s, x, x)), 24 + 1),
        (lambda s, x: read(s, joined(s, x, s.input(4, 3))), 24 + 1),
        (lambda s, x: read(s, expanded(s, x, 2)), 24 + 1),
        (lambda s, x: s.each("addition", expanded(s, x, 2, 3), s.input(3)), 12 + 3 + 72),
        (lambda s, x: read(s, s.pick(s.stored((9, 5)), s.input(2, kind=INT32))), 0),
        (lambda s, x: read(s, s.pick(s.stored((9, 5)), s.input(3, kind=INT32))), 15 + 1),
        (lambda s, x: read(s, s.copies(s.input(2))), 2 + 1),
        (lambda s, x: s.node((op.Attention(2, 3, 5, 1, 1), op.Copy()), x), 24 + 4 * 30),
        (
            lambda s, x: s.node((op.Contraction(2, 3, 1, 5), op.Contraction(1, 7, 1, 7), op.Copy()), x),
            24 + 60,
        ),
    ],
)
@pytest.mark.parametrize("declared", [None, ElementType(32, False)])
def test_traffic(s, build, values, declared):
    """`x` has 4×3 values, and the batch is 2. A declared precision changes only the halves."""
    build(s, s.input(4, 3))
    has_halves = any(tensor.type is HALF for node in s.nodes for tensor in node.inputs)
    assert Traffic(s.flow(), declared, 2).bytes == 4 * (values + 6 * bool(declared and has_halves))


def test_the_inside_of_a_fused_node_has_the_declared_precision_and_bytes_round_up(s):
    s.node((op.Attention(1, 1, 3, 1, 1), op.Copy()), s.input(1))
    assert Traffic(s.flow(), ElementType(3, False), 1).bytes == 6  # 14 values of 3 bits


@pytest.mark.parametrize(("used", "values"), [("", 2), ("a", 2), ("b", 5), ("ab", 7)])
@pytest.mark.parametrize("is_returned", [True, False])
def test_results_that_nothing_reads_are_not_written(s, used, values, is_returned):
    s.node(op.Reduction(3, ()), x := s.input(3))
    s.nodes[0].outputs = results = [Tensor("a", (2,), FLOAT), Tensor("b", (5,), FLOAT)]
    later = [each if is_returned else s.copies(each) for each in results if each.name in used]
    assert Traffic(s.flow(x, *later), None, 1).bytes == 4 * (3 + values)


def test_loops_multiply_and_branches_take_their_costliest_arm(s):
    x = s.input(2, 4, 3)
    results = [s.matmul(x, s.stored((3, width))) for width in (1, 5, 2)]
    arms = tuple(Body([s.nodes.pop(0)], [result]) for result in results)
    result = s.node(Branch(arms), *results)
    for trips in (2, 7):
        result = s.node(Loop(Body([s.nodes.pop()], [result]), trips), result)
    s.use(s.matmul(s.stored((2, 3)), s.stored((3, 4))))
    s.matmul(x, s.input(3, 1))
    s.matmul(s.input(1, 1), s.stored((1, 9)))
    flow = s.flow()
    assert Traffic(flow, None, 1).bytes == 4 * (14 * (24 + 40) + 8 + (24 + 3 + 8) + 10)
    assert layer_outputs(flow, flow.graph.nodes) == 14 * 40 + 9


def pattern(period, *ticks):
    return Pattern(period, ticks, ticks)


@pytest.mark.parametrize(
    ("arrivals", "uses"),
    [
        (pattern(2, 0), pattern(2, 0)),
        (pattern(4, 0, 0), pattern(2, 0)),
        (pattern(2, 0), pattern(4, 0, 0)),
        (pattern(4, 0, 3), pattern(6, 0, 0, 5)),
        (pattern(6, 0, 1, 1), pattern(4, 0, 0)),
    ],
)
def test_a_buffer_holds_the_rows_that_arrive_until_a_row_is_used(arrivals, uses):
    def ticks(each, start):
        return [start + cycle * each.period + tick for cycle in range(40) for tick in each.lows]

    timing = RowTiming(Spans())
    for lag in range(-3, 9):
        come, used = ticks(arrivals, 20), ticks(uses, 20 + lag)
        expected = max(0, *(sum(tick < used[row] for tick in come) - row for row in range(8, 24)))
        assert timing.rows_between((arrivals, 20, 20, 0, 0), (uses, 20 + lag, 20 + lag, 0, 0)) == expected


STORED = {
    **{
        "w1": (4, 4, 1, 1),
        "w3": (4, 4, 3, 3),
        "w5": (4, 4, 5, 5),
        "across": (4, 4, 1, 3),
        "down": (4, 4, 2, 1),
    },
    **{"bias": (4, 1, 1), "table": (1, 4, 6, 6), "row": (1, 4, 1, 6), "twice": floats(1, 1, 2, 2)},
    **{"top": ints(0, 0, 1, 0, 0, 0, 0, 0), "left": ints(0, 0, 0, 1, 0, 0, 0, 0), "zero": np.float32(0)},
    **{
        "crop": ints(0, -3, 0, 0, 0, 0, 0, 0),
        "turned": ints(3, 2, 1, 0),
        "one": (1, 1, 3, 3),
        "pair": (1, 1, 2, 1),
    },
    **{"cells": ints(1, 1, 2, 2, 24, 8), "doubled": ints(1, 1, 48, 16)},
    **{"i0": ints(0), "i1": ints(1), "i2": ints(2), "last": ints(-1), "end": ints(99)},
}
ROW = 4 * 8 * 4


def counted(text, outputs="y", **options):
    results = ", ".join(f"float[] {name}" for name in outputs)
    stored = {name: value for name, value in STORED.items() if f"{name})" in text or f"{name}," in text}
    proto = model(f"(float[1,4,24,8] x, float qp) => ({results})", text, opset=19, **stored)
    return profile(proto, **options).models[0]


def rows(report):
    return [
        (
            each.operator,
            each.macs,
            each.parameters,
            each.traffic_bytes,
            each.line_buffer_bytes,
            each.kept_rows,
        )
        for each in report.layers
    ]


def test_a_row_has_the_costs_of_its_node():
    text = (
        "a = Conv <pads=[1,1,1,1]> (x, w3)  b = Add (a, bias)  c = Relu (b)  d = Conv (c, w1)  y = Add (d, x)"
    )
    report = counted(text)
    assert rows(report) == [
        ("Conv", 192 * 144, 148, 2 * 3072, 2 * ROW, 2),
        ("Conv", 192 * 16, 16, 2 * 3072, 0, 0),
        ("Add", 0, 0, 3 * 3072, 0, 0),
    ]
    assert {(each.output, each.module, each.calls) for each in report.layers} == {((1, 4, 24, 8), "", 1)}
    assert len({each.name for each in report.layers} - {None}) == 3


def test_a_shared_weight_stands_with_its_first_use_and_a_late_bias_alone():
    report = counted("a = Conv (x, w1)  b = Conv (a, w1)  c = Identity (b)  y = Add (c, bias)")
    assert [(each.operator, each.parameters) for each in report.layers] == [
        ("Conv", 16),
        ("Conv", 0),
        ("Add", 4),
    ]


def test_the_buffers_of_one_reader_add_up():
    text = "a = Conv <pads=[1,1,1,1]> (x, w3)  b = Relu (a)  c = Conv <pads=[2,2,2,2]> (a, w5)"
    text += " y = Sum (x, b, c)"
    assert rows(counted(text))[-1][-2:] == ((3 + 2) * ROW, 3)


def test_bytes_of_a_buffer_round_up():
    proto = model("(float[1,1,24,5] x) => (float[] y)", "y = Conv (x, w)", w=(1, 1, 3, 1))
    assert profile(proto, precision="int5").models[0].line_buffer_bytes == 7


def assert_remark(report, cause):
    assert cause in report.line_buffer_remark and report.line_buffer_remark.split()[-1].islower()


@pytest.mark.parametrize(
    ("beside", "slides"),
    [
        ("Conv (table, down)", True),
        ("Conv (table, across)", False),
        ("Conv <pads=[1,1,1,1]> (row, w3)", False),
        ("MaxPool <kernel_shape=[2,1]> (table)", True),
        ("MaxPool <kernel_shape=[1,2]> (table)", False),
        ("GlobalMaxPool (table)", False),
    ],
)
def test_a_window_down_a_map_beside_the_picture_withholds_the_figure(beside, slides):
    report = counted(f"a = {beside}  b = ReduceMax (a)  y = Mul (x, b)")
    assert report.line_buffer_bytes == (None if slides else 0)
    if slides:
        assert_remark(report, "slides over a map")


@pytest.mark.parametrize(
    ("text", "wraps"),
    [
        ('a = Pad <mode="wrap"> (x, top)', True),
        ('a = Pad <mode="wrap"> (x, left)', False),
        ('a = Pad <mode="edge"> (x, top)', False),
        ("p = Slice (x, last, end, i2)  a = Concat <axis=2> (p, x)", True),
        ("p = Slice (x, i0, i1, i2)  a = Concat <axis=2> (p, x)", False),
        ("p = Slice (x, i0, i1, i2)  a = Concat <axis=2> (x, p)", False),
        ("p = Slice (x, last, end, i2)  q = Slice (x, i0, last, i2)  a = Concat <axis=2> (p, q)", False),
    ],
)
def test_the_last_rows_cannot_pad_the_top(text, wraps):
    report = counted(f"{text}  y = Conv (a, w1)")
    assert (report.line_buffer_bytes is None) is wraps
    if wraps:
        assert_remark(report, "last rows")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('Resize <mode="linear", coordinate_transformation_mode="align_corners"> (x, "", twice)', "corners"),
        ('Resize <mode="cubic", coordinate_transformation_mode="asymmetric"> (x, "", twice)', "zero"),
        ("ConvTranspose <strides=[2,2], dilations=[2,2]> (x, w3)", "dilated"),
        ("ConvTranspose <strides=[2,2]> (x, w3)", ""),
        ("ConvTranspose <dilations=[2,2]> (x, w3)", ""),
    ],
)
def test_an_upper_bound_names_its_first_cause(text, cause):
    report = counted(f"a = {text}  y = Conv (a, w3)")
    assert report.line_buffer_bytes >= 2 * ROW and bool(report.line_buffer_remark) is bool(cause)
    if cause:
        assert_remark(report, cause)
        assert text.split()[0] in report.line_buffer_remark


def test_a_model_without_a_picture_has_no_figure():
    report = profile(model("(float[1,8] x) => (float[] y)", "y = Relu (x)")).models[0]
    assert report.line_buffer_bytes is None
    assert_remark(report, "no picture")


def test_one_arm_that_cannot_stream_withholds_the_figure():
    text = (
        f"c = Greater (qp, zero)  y = {branch('c', 'Conv <pads=[1,1,1,1]> (x, w3)', 'Softmax <axis=2> (x)')}"
    )
    assert counted(text).line_buffer_bytes is None


def test_a_choice_by_the_picture_is_named():
    text = f"m = ReduceMax <keepdims=0> (x)  c = Greater (m, zero)  y = {branch('c', 'Relu (x)', 'Neg (x)')}"
    assert_remark(counted(text), "If")


@pytest.mark.parametrize(("to", "size"), [(1, 2 * ROW), (10, ROW)])
def test_rows_are_kept_in_the_type_in_which_they_are_read(to, size):
    assert counted(f"a = Cast <to={to}> (x)  y = MaxPool <kernel_shape=[3,3]> (a)").line_buffer_bytes == size


SHUFFLE = "p = Reshape (x, cells)  q = Transpose <perm=[0,1,4,2,5,3]> (p)  a = Reshape (q, doubled)"


@pytest.mark.parametrize(
    ("text", "outputs", "planes"),
    [
        ("a = Pad (x, crop)  y = Conv (a, one)", "y", 2),
        ("a = Gather <axis=1> (x, i0)  y = Conv (a, one)", "y", 2),
        ("a = Gather <axis=1> (x, turned)  y = Conv (a, w3)  z = Conv (x, w3)", "yz", 2 * 4),
        ("a = Pad (x, top)  y = Conv (a, w3)  z = Conv (x, w3)", "yz", 2 * 4),
        (f"{SHUFFLE}  y = Conv (a, pair)", "y", 2),
        (f"{SHUFFLE}  y = Conv (a, one)", "y", 2 * 2),
        ("a = DepthToSpace <blocksize=2> (x)  y = Conv (a, pair)", "y", 2),
    ],
)
def test_a_part_keeps_only_its_own_rows_and_a_rearrangement_shares_them(text, outputs, planes):
    """`planes` are rows of one channel. A row of the doubled picture is as large as two of them."""
    assert counted(text, outputs).line_buffer_bytes == planes * ROW // 4


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_buffer_stands_with_the_reader_that_needs_it_longest(order):
    readers = ["y = Conv (x, w5)", "z = MaxPool <kernel_shape=[3,3]> (x)"][::order]
    kept = {each.operator: each.kept_rows for each in counted(" ".join(readers), "yz").layers}
    assert kept == {"Conv": 4, "MaxPool": 0}
