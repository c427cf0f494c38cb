"""MACs against loops that do the multiplications one by one."""

import itertools
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from nncomplexity import profile
from tests.onnx_models import floats, ints, model, run_for_real

small = st.integers(1, 3)


def dims(shape):
    return ",".join(map(str, shape))


def macs(proto, **options):
    report = profile(proto, **options)
    assert report.complete, report.gaps
    return report.models[0].macs


@given(
    st.lists(
        st.tuples(st.integers(5, 8), small, small, st.integers(1, 2), st.integers(0, 2)),
        min_size=1,
        max_size=3,
    ),
    small,
    small,
    small,
)
def test_convolution(axes, groups, per_group, filters):
    size, kernel, strides, dilations, pads = zip(*axes, strict=True)
    attributes = (
        f"group={groups}, strides={list(strides)}, dilations={list(dilations)}, pads={list(pads * 2)}"
    )
    signature = f"(float[2,{groups * per_group},{dims(size)}] x) => (float[] y)"
    proto = model(signature, f"y = Conv <{attributes}> (x, w)", w=(groups * filters, per_group, *kernel))
    corners = [
        [at for at in range(-pad, length + pad, stride) if at + (taps - 1) * dilation < length + pad]
        for length, taps, stride, dilation, pad in axes
    ]
    loops = [range(2), range(groups), range(filters), range(per_group), *corners, *map(range, kernel)]
    assert macs(proto) == sum(1 for _ in itertools.product(*loops))


@given(small, small, small, small, small)
def test_transposed_convolution(kernel, stride, groups, per_group, filters):
    """With ones everywhere and nothing cropped, the sum of the output is the number of products."""
    shape = (1, groups * per_group, 4, 5)
    proto = model(
        f"(float[{dims(shape)}] x) => (float[] y)",
        f"ones = Pow (x, zero)  y = ConvTranspose <strides=[{stride},{stride}], group={groups}> (ones, w)",
        w=np.ones((groups * per_group, filters, kernel, kernel), np.float32),
        zero=floats(0),
    )
    assert macs(proto) == run_for_real(proto, {"x": shape})["y"].sum()


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (4, 3, 5)), ((2, 1, 4, 3), (5, 3, 6)), ((4, 3), (2, 3, 2))],
)
def test_matmul_broadcasts(left, right):
    proto = model(f"(float[{dims(left)}] a, float[{dims(right)}] b) => (float[] y)", "y = MatMul (a, b)")
    assert macs(proto) == (np.ones(left) @ np.ones(right)).sum()


@pytest.mark.parametrize(
    "equation", ["ij,jk->ik", "bij,bjk", "i,j->ij", "bhid,bhjd->bhij", "ij,ij->", "ik,k->i"]
)
def test_einsum_of_two(equation):
    sizes = dict(zip("bhijkd", (2, 3, 4, 5, 6, 7), strict=True))
    left, right = ([sizes[letter] for letter in term] for term in equation.split("->")[0].split(","))
    signature = f"(float[{dims(left)}] a, float[{dims(right)}] b) => (float[] y)"
    proto = model(signature, f'y = Einsum <equation="{equation}"> (a, b)')
    assert macs(proto) == np.einsum(equation, np.ones(left), np.ones(right)).sum()


def test_einsum_of_three_goes_pair_by_pair():
    signature = "(float[2,3] a, float[3,4] b, float[4,5] c) => (float[] y)"
    assert macs(model(signature, 'y = Einsum <equation="ij,jk,kl->il"> (a, b, c)')) == 2 * 3 * 4 + 2 * 4 * 5


@pytest.mark.parametrize(("cell", "gates", "products"), [("RNN", 1, 0), ("GRU", 3, 3), ("LSTM", 4, 3)])
def test_recurrent_layers(cell, gates, products):
    text = f'y = {cell} <hidden_size=6, direction="bidirectional"> (x, w, r)'
    proto = model("(float[7,2,5] x) => (float[] y)", text, w=(2, gates * 6, 5), r=(2, gates * 6, 6))
    assert macs(proto, convention="core") == 7 * 2 * 2 * gates * 6 * (5 + 6)
    assert macs(proto) - macs(proto, convention="core") == 7 * 2 * 2 * 6 * products


@pytest.mark.parametrize(
    ("mode", "rank", "taps"),
    [("nearest", 4, 0), ("linear", 3, 2), ("linear", 4, 4), ("linear", 5, 8), ("cubic", 4, 16)],
)
def test_interpolation(mode, rank, taps):
    shape, scales = (1, 2, *[3] * (rank - 2)), floats(1, 1, *[2] * (rank - 2))
    proto = model(
        f"(float[{dims(shape)}] x) => (float[] y)", f'y = Resize <mode="{mode}"> (x, "", s)', s=scales
    )
    assert macs(proto) == taps * prod(shape) * 2 ** (rank - 2)
    assert macs(proto, convention="core") == 0


def test_conventions():
    text = """a = Conv (x, w)  b = BatchNormalization (a, g, g, g, g)  c = PRelu (b, slope)
              d = InstanceNormalization (c, g, g)  e = Mul (d, d)  y = Add (e, a)"""
    proto = model("(float[1,2,5,5] x) => (float[] y)", text, w=(4, 2, 1, 1), g=(4,), slope=(1,))
    convolution, elements = 25 * 8, 25 * 4
    assert macs(proto, convention="core") == convolution
    assert macs(proto, convention="nnvc") == convolution + 2 * elements
    assert macs(proto, convention="fvcore") == convolution + (2 + 5) * elements


def test_weight_preparation_is_free_but_other_constant_work_is_not():
    signature = "(float[1,2,5,5] x) => (float[] y)"
    prepared = model(signature, "v = Mul (w, g)  y = Conv (x, v)", w=(2, 2, 1, 1), g=(2, 1, 1, 1))
    assert macs(prepared) == 100
    text = "s = Shape (x)  z = ConstantOfShape (s)  f = Conv (z, w)  y = Add (x, f)"
    assert macs(model(signature, text, w=(2, 2, 1, 1))) == 100


def test_arithmetic_on_sizes_is_no_work():
    text = "s = Shape (x)  t = Mul (s, two)  y = Expand (one, t)"
    assert macs(model("(float[3,3] x) => (float[] y)", text, two=ints(2, 2), one=floats(1))) == 0


@pytest.fixture
def pruned():
    weights = np.random.default_rng(1).normal(size=(6, 4, 3, 3)).astype(np.float32)
    return weights * (np.abs(weights) > 1)


def test_sparse_charges_only_non_zero_weights(pruned):
    proto = model("(float[1,4,7,7] x) => (float[] y)", "y = Conv (x, w)", w=pruned)
    assert macs(proto, sparse=True) == 25 * sum(1 for weight in pruned.flat if weight)
    assert macs(proto) == 25 * pruned.size


def test_sparse_sees_through_a_mask(pruned):
    mask = (pruned != 0).astype(np.float32)
    proto = model(
        "(float[1,4,7,7] x) => (float[] y)", "v = Mul (w, m)  y = Conv (x, v)", w=pruned.shape, m=mask
    )
    assert (macs(proto, sparse=True), profile(proto).parameters) == (25 * mask.sum(), pruned.size)


@pytest.mark.parametrize(
    "text",
    [
        "y = ConvInteger (x, w, zero, points)",
        "y = QLinearConv (x, one, zero, w, scales, points, one, zero)",
        "f = Cast <to=1> (x)  v = DequantizeLinear <axis=0> (w, scales, points)  y = Conv (f, v)",
    ],
)
def test_in_an_integer_weight_the_zero_point_is_zero(pruned, text):
    points = np.arange(120, 126, dtype=np.uint8)
    weights = (np.round(pruned * 10) + points[:, None, None, None]).astype(np.uint8)
    stored = {"w": weights, "points": points, "scales": (6,), "one": floats(1)[0], "zero": np.uint8(0)}
    proto = model("(uint8[1,4,7,7] x) => (float[] y)", text, **stored)
    assert macs(proto, sparse=True) == 25 * np.count_nonzero(pruned)


def test_a_tensor_stored_sparse_is_charged_its_stored_values():
    proto = model("(float[5,8] x) => (float[] y)", "y = MatMul (x, w)")
    values, places = numpy_helper.from_array(floats(1, 0, 2), "w"), numpy_helper.from_array(ints(0, 7, 20))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [8, 4]))
    assert (macs(proto), macs(proto, sparse=True), profile(proto).parameters) == (5 * 32, 5 * 3, 32)
