"""Parameters, precision and layers."""

import numpy as np
import onnx
import pytest

from nncomplexity import InputError, profile
from tests.onnx_models import FIXTURES, floats, ints, model

X = "(float[1,4,6,6] x) => (float[] y)"
W = (4, 4, 1, 1)


def test_what_is_stored_but_no_parameter_is_listed_apart():
    text = """a = Conv (x, w)  b = BatchNormalization (a, scale, shift, mean, variance)  c = Add (b, epsilon)
              d = PRelu (c, slope)  e = Where (keep, d, c)  y = Reshape (e, target)"""
    stored = dict.fromkeys(("scale", "shift", "mean", "variance"), (4,))
    others = {"epsilon": floats(1e-5), "keep": np.eye(6, dtype=bool), "target": ints(1, -1)}
    (counted,) = profile(model(X, text, w=W, slope=(1,), spare=(3, 3), **stored, **others)).models
    assert (counted.parameters, counted.unused_parameters) == (16 + 8 + 1 + 9, 9)
    assert counted.not_parameters == {
        "literals": 1,
        "masks": 36,
        "running statistics": 8,
        "shapes and axes": 2,
    }


def test_a_shared_weight_is_one_layer_with_two_calls():
    (counted,) = profile(model(X, "v = Identity (w)  a = Conv (x, w)  y = Conv (a, v)", w=W)).models
    assert (counted.parameters, counted.conv_layers, counted.conv_calls) == (16, 1, 2)


def test_a_product_of_two_activations_is_no_fc_layer():
    report = profile(model(X, "a = MatMul (x, w)  b = MatMul (v, a)  y = MatMul (a, b)", w=(6, 6), v=(6, 6)))
    assert (report.fc_layers, report.conv_layers) == (2, 0)


def test_weights_that_the_export_left_out_are_parameters():
    proto = model("(float[1,4,H,W] x, float[3,4,1,1] w, float[3] b) => (float[] y)", "y = Conv (x, w, b)")
    report = profile(proto, input="8x8")
    assert (report.parameters, report.conv_layers, report.models[0].memory.bytes) == (15, 1, 64 * 7 * 4)


def test_precisions_stand_in_the_order_of_their_share():
    text = """v = DequantizeLinear (q, s)  a = Conv (x, v)  h = Cast <to=10> (a)  y = Conv (h, w)"""
    stored = {
        "q": np.ones((8, 4, 1, 1), np.int8),
        "s": floats(0.1)[0],
        "w": np.ones((2, 8, 1, 1), np.float16),
    }
    report = profile(model(X, text, **stored))
    assert (report.precision, report.models[0].parameter_bits) == ("8 (I), 16 (F)", 32 * 8 + 16 * 16)


@pytest.mark.parametrize("spelling", ["16 (I)", "16(i)", "int16", "I16"])
def test_a_declared_precision_is_marked_and_memory_follows_it(spelling):
    plain = profile(FIXTURES / "luma_filter.onnx", input="64x64")
    declared = profile(FIXTURES / "luma_filter.onnx", input="64x64", precision=spelling)
    assert (declared.precision, declared.memory_bytes.total) == ("16 (I)", plain.memory_bytes.total // 2)
    assert "16 (I), declared" in str(declared)


def test_a_scope_has_only_its_own_figures():
    options = {"input": "4K", "block": "128x128", "extension": 8, "convention": "core"}
    parts = [
        profile(FIXTURES / "loop_filter.onnx", scope=scope, **options)
        for scope in ("heads,fuse", "luma", "chroma")
    ]
    assert sum(part.models[0].macs for part in parts) == 273_072_384
    assert [part.conv_layers for part in parts] == [10, 1 + 14 * 4 + 5, 1 + 4 * 4 + 5]
    assert sum(part.parameters for part in parts) == 205_108
    with pytest.raises(InputError, match="Did you mean 'luma'"):
        profile(FIXTURES / "loop_filter.onnx", scope="lumma", **options)


def test_a_constant_that_pytorch_wrote_beside_its_parameters_is_none():
    text = "mean = Constant <value=float[4,1,1] {0.1, 0.2, 0.3, 0.4}> ()  a = Sub (x, mean)  y = Conv (a, w)"
    proto = model(X, text, w=W)
    assert profile(proto).parameters == 20
    proto.producer_name = "pytorch"
    assert profile(proto).parameters == 16


@pytest.mark.parametrize(
    ("text", "precision"),
    [
        ("f = Cast <to=1> (q)  c = Sub (f, each)  v = Mul (c, each2)", "8 (I)"),
        ("f = Cast <to=1> (keep)  v = Mul (f, w)", "32 (F)"),
    ],
)
def test_scales_and_masks_spelt_as_arithmetic_are_no_parameters(text, precision):
    integers = {"q": np.arange(16, dtype=np.int8).reshape(W), "keep": np.eye(4, dtype=np.uint8).reshape(W)}
    stored = {**integers, "w": W, "each": (4, 1, 1, 1), "each2": (4, 1, 1, 1)}
    used = {name: value for name, value in stored.items() if f"{name})" in text}
    report = profile(model(X, f"{text}  y = Conv (x, v)", **used))
    assert (report.parameters, report.precision, report.conv_layers) == (16, precision, 1)


@pytest.mark.parametrize("choice", ["v = Gather (bank, qp)", "f = Cast <to=1> (qp)  v = Mul (w, f)"])
def test_a_kernel_that_is_chosen_at_run_time_is_a_layer(choice):
    signature = "(float[1,4,6,6] x, int64 qp) => (float[] y)"
    proto = model(signature, f"{choice}  y = Conv (x, v)", bank=(3, *W), w=W)
    assert (profile(proto).conv_layers, profile(proto).precision) == (1, "32 (F)")
    assert not profile(proto, sparse=True).complete


def test_a_product_with_a_zero_state_is_charged_though_it_arrives_as_a_bias():
    proto = model(
        "(float[1,3] x) => (float[] y)",
        "c = Gemm (h, r)  y = Gemm (x, w, c)",
        h=np.zeros((1, 5), np.float32),
        r=(5, 5),
        w=(3, 5),
    )
    report = profile(proto)
    assert (report.models[0].macs, report.fc_layers) == (25 + 15, 2)


def test_a_convolution_after_an_unknown_operator_is_still_one():
    report = profile(model(X, "a = example.Mystery (x)  y = Conv (a, w)", w=W))
    assert (report.conv_layers, report.fc_layers) == (1, 0)


def test_an_input_that_is_added_to_a_stored_layer_is_no_parameter():
    proto = model("(float[1,4] x, float[1,3] state) => (float[] y)", "y = Gemm (x, w, state)", w=(4, 3))
    (counted,) = profile(proto).models
    assert (counted.parameters, counted.memory.bytes) == (12, (4 + 3 + 3) * 4)


@pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="The installed onnx lacks the operator.")
def test_packed_weights_are_not_counted_as_their_bytes():
    text = 'w = DequantizePacked <format="gguf:q4_0", shape=[1,32], output_dtype=1> (p)  y = MatMul (x, w)'
    report = profile(model("(float[5,1] x) => (float[] y)", text, opset=29, p=np.arange(18, dtype=np.uint8)))
    assert (report.complete, report.models[0].macs) == (False, 5 * 32)
    assert "packed format" in report.gaps[0]


def test_a_complex_parameter_is_two_numbers_of_the_declared_precision():
    proto = model(
        "(complex64[3] x) => (complex64[] y)", "y = Add (x, w)", w=np.array([1j, 2, 3], np.complex64)
    )
    assert profile(proto, precision="fp16").models[0].parameter_bits == 3 * 2 * 16


def test_integer_weights_keep_their_precision_whatever_is_declared():
    report = profile(FIXTURES / "luma_filter_int8.onnx", input="64x64", precision="4 (I)")
    assert (report.precision, report.models[0].precision_declared) == ("8 (I)", False)
