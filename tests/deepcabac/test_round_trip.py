"""Whatever goes in comes out, rounded as promised."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, integer_dtypes, unsigned_integer_dtypes

from nncomplexity.api.compress import compress, decompress
from nncomplexity.deepcabac import layout
from nncomplexity.support.errors import InputError

SHAPES = array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=6)
CONTEXTS = st.sampled_from(["predictive", "published"])


def nearest(weights, step):
    return np.sign(weights) * np.floor(np.abs(weights.astype(float)) / step + 0.5) * step


def round_trip(array, *arguments, **options):
    decoded = decompress(compress({"w": array}, *arguments, **options))["w"]
    assert (decoded.shape, decoded.dtype) == (array.shape, array.dtype.newbyteorder("="))
    return decoded


@settings(max_examples=150)
@given(arrays(integer_dtypes() | unsigned_integer_dtypes() | st.just(np.dtype(bool)), SHAPES), CONTEXTS)
def test_integers_of_any_type_shape_and_range_are_lossless(array, contexts):
    assert np.array_equal(round_trip(array, contexts=contexts), array)


@settings(max_examples=100)
@given(
    st.sampled_from(
        [(3000,), (40, 50), (20, 9, 3, 3), (3, 3, 14, 20), (30, 1, 7, 7), (4, 2, 16, 16), (2, 3, 99)]
    ),
    st.integers(-4, 33),
    st.sampled_from([0, 0.5, 0.99]),
    st.sampled_from([0, 128, -(2**31)]),
    CONTEXTS,
)
def test_heavy_tailed_pruned_and_shifted_integers_are_lossless(shape, octave, pruned, centre, contexts):
    random = np.random.default_rng(octave + 4)
    values = centre + random.standard_cauchy(shape).cumsum(-1) * 2.0**octave
    array = (values.clip(-(2**31), 2**31 - 1) * (random.random(shape) >= pruned)).astype(np.int32)
    assert np.array_equal(round_trip(array, contexts=contexts), array)


@settings(max_examples=100)
@given(
    st.sampled_from([16, 32, 64]).flatmap(
        lambda bits: arrays(f"float{bits}", SHAPES, elements=st.floats(-(2.0**15), 2.0**15, width=bits))
    ),
    st.integers(-14, 14),
    CONTEXTS,
)
def test_a_step_alone_rounds_to_the_nearest_multiple(array, octave, contexts):
    step = 2.0**octave
    decoded = round_trip(array, step, fine_step=step, contexts=contexts)
    if array.size == 1 and array.ndim < 2:
        assert decoded == array
        return
    for weight, value in zip(array.flat, decoded.flat, strict=True):
        multiple = int(abs(Fraction(float(weight))) / Fraction(step) + Fraction(1, 2))
        assert value == array.dtype.type(np.sign(float(weight)) * multiple * step)


def test_ties_go_away_from_zero():
    assert round_trip(np.array([[0.5, -0.5, 1.5, -2.5, 0.49999999999999994]]), 1).tolist() == [
        [1, -1, 2, -3, 0]
    ]


@pytest.mark.parametrize("options", [{}, {"trellis": True}, {"rate_weight": 0.2}])
@pytest.mark.parametrize("shape", [(0,), (0, 3), (4, 0, 3, 3), (1, 1), (300, 300)])
def test_empty_and_all_zero_tensors(shape, options):
    compressed = compress({"w": np.zeros(shape, np.float32)}, 0.1, **options)
    assert np.array_equal(decompress(compressed)["w"], np.zeros(shape))
    assert compressed.summary.tensors[0].coded_bytes == compressed.summary.mse == 0


@pytest.mark.parametrize("contexts", ["predictive", "published"])
@pytest.mark.parametrize("shape", [(2000,), (50, 30), (2, 900), (9, 70, 3, 3), (3, 3, 20, 30)])
def test_a_tensor_of_several_blocks(shape, contexts, monkeypatch):
    monkeypatch.setattr(layout, "LARGEST_BLOCK", 256)
    monkeypatch.setattr("nncomplexity.deepcabac.codec.FEWEST_FOR_THREADS", 0)
    array = np.random.default_rng(0).integers(-99, 99, shape, np.int16)
    assert max(block.size for block in layout.blocks_of(array, contexts == "published")) <= 256
    assert np.array_equal(round_trip(array, contexts=contexts), array)


def test_an_array_that_is_not_contiguous():
    array = np.random.default_rng(0).normal(size=(20, 30)).T[::2]
    assert np.array_equal(round_trip(array, 0.25), nearest(array, 0.25))


def test_the_mse_is_that_of_the_narrow_type():
    array = np.random.default_rng(0).normal(size=(40, 40)).astype(ml_dtypes.bfloat16)
    compressed = compress({"w": array}, 0.01)
    decoded = decompress(compressed)["w"]
    assert np.array_equal(decoded, nearest(array.astype(float), 0.01).astype(ml_dtypes.bfloat16))
    assert compressed.summary.mse == pytest.approx(
        np.mean((decoded.astype(float) - array.astype(float)) ** 2)
    )


def test_rounding_up_never_makes_infinity():
    assert round_trip(np.array([[65504, -65504]], np.float16), 4096).tolist() == [[65504, -65504]]


@pytest.mark.parametrize("name", ["int4", "uint4", "float8_e4m3fn", "complex64"])
def test_other_types_are_lossless(name):
    array = np.arange(8).reshape(2, 4).astype(getattr(ml_dtypes, name, name))
    assert round_trip(array, 3).tobytes() == array.tobytes()


def test_weights_far_beyond_the_step_are_kept_and_named():
    array = np.array([[3e38, 0.123]], np.float32)
    compressed = compress({"huge": array}, 0.01)
    assert np.array_equal(decompress(compressed)["huge"], array)
    assert "huge" in compressed.summary.notes[0]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["conv.weight", "norm.running_var"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_nan_and_infinity_are_refused_by_name(bad, name, dtype):
    weights = {"good": np.ones((2, 2), dtype), name: np.array([[1, bad, 2]], dtype)}
    with pytest.raises(InputError, match=f"'{name}' holds NaN or infinity in 1 of its 3"):
        compress(weights, 0.1)
    assert decompress(compress(weights, 0.1, exact=name))[name].tobytes() == weights[name].tobytes()


def test_biases_and_scales_get_a_finer_step_and_statistics_none():
    random = np.random.default_rng(0)
    shapes = {"c.weight": (1, 8, 1, 1), "c.bias": (8,), "n.weight": (8,), "gamma": (1, 8, 1, 1)}
    weights = {name: random.normal(size=shape) for name, shape in (shapes | {"n.running_var": (8,)}).items()}
    compressed = compress(weights, 0.5)
    decoded = decompress(compressed)
    for name in shapes:
        assert np.array_equal(decoded[name], nearest(weights[name], 0.5 if name == "c.weight" else 0.5 / 64))
    assert np.array_equal(decoded["n.running_var"], weights["n.running_var"])
    assert compressed.summary.parameters == 32


def test_no_tensor_in_a_nested_mapping_is_lost():
    weights = {"a": np.ones((2, 2)), "inner": {"b": np.ones((3, 3)), "c": [np.ones(4)]}, "epoch": 7}
    assert list(decompress(compress(weights, 1))) == ["a", "inner.b", "inner.c.0"]
