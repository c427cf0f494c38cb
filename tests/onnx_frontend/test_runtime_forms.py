"""A network costs the same after onnxruntime has optimised or quantised it."""

import logging

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat

from nncomplexity import profile
from tests.onnx_models import floats, ints, model, saved

SHAPE = (1, 3, 16, 12)
BODY = """
    a = Conv <pads=[1,1,1,1]> (x, w1, b1)  b = LeakyRelu <alpha=0.1> (a)
    c = Conv <pads=[1,1,1,1], group=20> (b, w2)  d = Relu (c)  e = Add (d, b)
    f = MaxPool <kernel_shape=[2,2], strides=[2,2]> (e)  g = Conv (f, w3)  s = Sigmoid (g)  h = Mul (g, s)
    i = Concat <axis=1> (h, g)  j = Reshape (i, tokens)  k = Transpose <perm=[0,2,1]> (j)
    l = MatMul (k, w4)  m = MatMul (l, j)  n = Mul (m, scale)  o = Softmax (n)  p = MatMul (o, k)
    q = ReduceMean <axes=[1], keepdims=0> (p)  r = Gemm <transB=1> (q, w5, b5)  y = Relu (r)
"""
WEIGHTS = {"w1": (20, 3, 3, 3), "w2": (20, 1, 3, 3), "w3": (12, 20, 1, 1), "w4": (24, 24), "w5": (7, 24)}
MACS = 192 * (20 * 27 + 20 * 9) + 48 * (12 * 20 + 24 * 24) + 2 * 48 * 48 * 24 + 7 * 24
PARAMETERS = sum(np.prod(shape) for shape in WEIGHTS.values()) + 20 + 7


@pytest.fixture
def original(tmp_path):
    logging.getLogger().setLevel(logging.ERROR)
    signature = "(float[1,3,16,12] x) => (float[1,7] y)"
    proto = model(
        signature, BODY, 17, **WEIGHTS, b1=(20,), b5=(7,), tokens=ints(1, 24, 48), scale=floats(0.2)[0]
    )
    del proto.opset_import[1:]
    return saved(proto, tmp_path / "original.onnx")


def optimised(path, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(path.with_name(f"{level}.onnx")), 4
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return options.optimized_model_filepath


def quantised(path, form):
    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": np.random.default_rng(0).random(SHAPE, np.float32)}])

        def get_next(self):
            return next(self.batches, None)

    target = path.with_name("quantised.onnx")
    if form == "dynamic":
        quantization.quantize_dynamic(
            path, target, per_channel=True, weight_type=quantization.QuantType.QUInt8
        )
    else:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path, target, Calibration(), form, per_channel=True, activation_type=unsigned
        )
    return target


def figures(path):
    report = profile(path, convention="core")
    assert report.complete, report.gaps
    return report.models[0].macs, report.conv_layers, report.fc_layers, report.precision


@pytest.mark.parametrize("level", ["BASIC", "EXTENDED", "ALL"])
def test_optimised(original, level):
    assert figures(optimised(original, level)) == (MACS, 3, 2, "32 (F)")


@pytest.mark.parametrize("form", ["dynamic", QuantFormat.QDQ, QuantFormat.QOperator])
def test_quantised(original, form):
    path = quantised(original, form)
    assert figures(path) == (MACS, 3, 2, "8 (I)")
    assert profile(path).parameters == PARAMETERS
    assert figures(optimised(path, "ALL")) == (MACS, 3, 2, "8 (I)")


def test_a_fused_leaky_relu_is_still_a_product():
    text = 'y = com.microsoft.FusedConv <activation="LeakyRelu", activation_params=[0.1]> (x, w)'
    (counted,) = profile(model("(float[1,2,5,5] x) => (float[] y)", text, w=(4, 2, 1, 1))).models
    assert counted.macs_by_kind == {"convolution": 25 * 8, "multiply": 25 * 4}


def test_fused_attention_costs_its_projection_and_both_products():
    text = "y = com.microsoft.Attention <num_heads=4> (x, w, b)"
    report = profile(model("(float[2,10,32] x) => (float[] y)", text, w=(32, 96), b=(96,)))
    assert (report.models[0].macs, report.fc_layers) == (2 * 10 * 32 * 96 + 2 * 2 * 10 * 10 * 32, 1)


def test_weights_packed_two_to_a_byte_count_one_by_one():
    text = "y = com.microsoft.MatMulNBits <K=32, N=6, bits=4, block_size=32> (x, w, s)"
    report = profile(model("(float[5,32] x) => (float[] y)", text, w=np.zeros((6, 1, 16), np.uint8), s=(6,)))
    assert (report.models[0].macs, report.parameters, report.precision) == (5 * 32 * 6, 32 * 6, "4 (I)")


def test_scalings_that_the_optimiser_spells_as_convolutions_are_none(tmp_path):
    text = """a = Conv (x, w)  b = Relu (a)  c = BatchNormalization (b, g, g, g, variance)  d = Relu (c)
              e = Mul (d, gain)  f = Relu (e)  y = Conv <group=16> (f, depthwise)"""
    stored = {"w": (16, 16, 1, 1), "g": (16,), "gain": (16, 1, 1), "depthwise": (16, 1, 1, 1)}
    proto = model("(float[1,16,8,8] x) => (float[] y)", text, 17, variance=np.ones(16, np.float32), **stored)
    path = optimised(saved(proto, tmp_path / "m.onnx"), "ALL")
    assert figures(path) == (64 * (256 + 16), 2, 0, "32 (F)")
    assert profile(path).models[0].macs_by_kind["multiply"] == 64 * 16


def test_sparse_counting_takes_no_padding_for_pruning():
    """Three filters of 8 weights, padded to a vector of 8 filters. One weight is pruned."""
    blocked = np.zeros((1, 8, 8), np.float32)
    blocked[0, :, :3] = 1
    blocked[0, 0, 0] = 0
    proto = model(
        "(float[1,8,5,5] x) => (float[] y)",
        "y = com.microsoft.nchwc.Conv (x, w)",
        w=blocked.reshape(8, 8, 1, 1),
    )
    assert [profile(proto, sparse=sparse).models[0].macs for sparse in (False, True)] == [24 * 25, 23 * 25]
