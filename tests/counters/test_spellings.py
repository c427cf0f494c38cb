"""A standard activation or normalisation costs the same however it is spelt."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from nncomplexity import profile
from nncomplexity.graph.spellings import MOST_STEPS
from tests.onnx_models import floats, model

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = (1, 8, 6, 10)
ELEMENTS = math.prod(SHAPE)
CONVOLUTION = 8 * ELEMENTS


class AfterConv(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(8, 8, 1), function
        self.gain, self.shift = nn.Parameter(torch.rand(8, 1, 1)), nn.Parameter(torch.rand(8, 1, 1))
        self.beta = nn.Parameter(torch.ones(1))

    def forward(self, x):
        y = self.conv(x)
        return self.function(y) if isinstance(self.function, nn.Module) else self.function(y, self)


def counted(function, **options):
    return profile(AfterConv(function), torch.zeros(SHAPE), **options).models[0]


def centred(x):
    return x - x.mean(1, keepdim=True)


def by_var_mean(x, net):
    variance, mean = torch.var_mean(x, 1, keepdim=True)
    return torch.addcmul(net.shift, (x - mean) * torch.rsqrt(variance + 1e-5), net.gain)


def as_keras_does(x, net):
    mean = x.mean(1, keepdim=True)
    inverse = torch.rsqrt(((x - mean) * (x - mean)).mean(1, keepdim=True) + 1e-3) * net.gain
    return x * inverse + (net.shift - mean * inverse)


def in_groups(x, net):
    groups = x.view(1, 2, -1)
    groups = (groups - groups.mean(-1, keepdim=True)) / (groups.std(-1, keepdim=True) + 1e-5)
    return groups.view(SHAPE) * net.gain + net.shift


ACTIVATIONS = {
    "erf": lambda x, _: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))),
    "erf, multiplied out": lambda x, _: 0.5 * x + 0.5 * x * torch.erf(x * 0.70710678),
    "tanh": lambda x, _: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "quick": lambda x, _: x * torch.sigmoid(1.702 * x),
    "silu": lambda x, _: x * x.sigmoid(),
    "silu in place": lambda x, _: x.mul_(x.sigmoid()),
    "silu by exp": lambda x, _: x * (1 / (1 + torch.exp(-x))),
    "mish": lambda x, _: x * F.softplus(x).tanh(),
    "mish by log": lambda x, _: x * torch.tanh(torch.log(1 + torch.exp(x))),
    "hardswish": lambda x, _: x * F.relu6(x + 3) / 6,
    "hardswish by clamp": lambda x, _: x * (x * (1 / 6) + 0.5).clamp(0, 1),
    "hardswish by hardsigmoid": lambda x, _: F.hardsigmoid(x) * x,
}
NORMS = {
    "layer": lambda x, n: (
        centred(x) / (centred(x).pow(2).mean(1, keepdim=True) + 1e-6).sqrt() * n.gain + n.shift
    ),
    "var_mean": by_var_mean,
    "keras": as_keras_does,
    "group": in_groups,
    "rms": lambda x, n: x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6) * (1 + n.gain),
    "rms by length": lambda x, n: F.normalize(x, dim=1) * math.sqrt(8) * n.gain,
    "unsqueezed": lambda x, n: (x - x.mean(1).unsqueeze(1)) * x.var(1).unsqueeze(1).rsqrt(),
    "scale of its own": lambda x, n: F.group_norm(x, 2) * n.gain + n.shift,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_spelt_out_activation_is_one_activation(name):
    found = counted(ACTIVATIONS[name])
    assert (found.macs, found.other_operations) == (CONVOLUTION, {"bias": ELEMENTS, "activations": ELEMENTS})


@pytest.mark.parametrize("name", NORMS)
def test_a_spelt_out_normalisation_is_one_normalisation(name):
    found = counted(NORMS[name])
    assert (found.macs, found.other_operations["normalisation"]) == (CONVOLUTION, ELEMENTS)
    assert not {"reductions", "additions"} & set(found.other_operations)


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda x, n: x * torch.sigmoid(1.3 * x), 2),
        (lambda x, n: x * torch.sigmoid(n.beta * x), 2),
        (lambda x, n: x * torch.sigmoid(x.flip(1)), 1),
        (lambda x, n: x * x.tanh(), 1),
        (lambda x, n: x * (1 + torch.erf(x / math.sqrt(2))), 1),
        (lambda x, n: x * x.sigmoid() * n.gain, 1),
        (lambda x, n: torch.maximum(x, 0.1 * x), 1),
        (lambda x, n: x * x.mean((2, 3), keepdim=True).sigmoid(), 1),
        (lambda x, n: centred(x) * x.var(2, keepdim=True).rsqrt(), 1),
        (lambda x, n: F.group_norm(x, 2) * n.gain * n.shift, 1),
        (lambda x, n: F.group_norm(x, 2, n.gain.flatten()) * n.shift, 1),
        (lambda x, n: F.group_norm(x, 2) * x.flip(1), 1),
    ],
)
def test_what_only_looks_like_one_keeps_its_products(function, products):
    assert counted(function).macs == CONVOLUTION + products * ELEMENTS


def test_a_step_that_is_read_again_stays():
    def gated(x, _):
        gate = x.sigmoid()
        return x * gate, gate

    found = counted(gated)
    assert (found.macs, found.other_operations["activations"]) == (CONVOLUTION, 2 * ELEMENTS)


def test_fvcore_charges_nothing_for_a_normalisation_that_is_spelt_out():
    assert counted(NORMS["layer"], convention="fvcore").macs == CONVOLUTION


@pytest.mark.parametrize(
    "layer",
    [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.LayerNorm(10), nn.GroupNorm(2, 8)],
    ids=str,
)
def test_a_module_and_its_old_export_agree(layer, tmp_path):
    module = AfterConv(layer).eval()
    del module.gain, module.shift, module.beta
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    torch.onnx.export(module, (torch.zeros(SHAPE),), tmp_path / "m.onnx", dynamo=False, opset_version=12)
    ours, exported = profile(module, torch.zeros(SHAPE)).models[0], profile(tmp_path / "m.onnx").models[0]
    assert exported.macs == ours.macs == CONVOLUTION
    assert (exported.other_operations, exported.memory.bytes) == (ours.other_operations, ours.memory.bytes)
    assert exported.parameters == sum(parameter.numel() for parameter in module.parameters())


@given(st.permutations(["x", "half", "gate"]), st.booleans())
def test_the_order_of_the_factors_does_not_matter(factors, in_a_loop):
    text = "a = Div (x, root)  e = Erf (a)  gate = Add (one, e)  p = Mul ({}, {})  y = Mul ({}, p)".format(
        *factors
    )
    if in_a_loop:
        body = f"body (int64 i, bool go) => (bool on, float[5] y) {{ on = Identity (go)  {text} }}"
        text = f'y = Loop (trips, "") <body = {body}>'.replace("y = Loop", "z = Loop") + "  y = Identity (z)"
    numbers = {"root": floats(2**0.5), "one": floats(1), "half": floats(0.5), "trips": np.int64(3)}
    (found,) = profile(model("(float[5] x) => (float[] y)", text, **numbers)).models
    assert (found.macs, found.parameters) == (0, 0)
    assert found.other_operations == {"activations": 15 if in_a_loop else 5}


def test_the_scale_of_fused_attention_is_free_in_its_export_too(tmp_path):
    def attend(x, _):
        return F.scaled_dot_product_attention(x, x.flip(1), x)

    module = AfterConv(attend).eval()
    torch.onnx.export(module, (torch.zeros(SHAPE),), tmp_path / "m.onnx", dynamo=False, opset_version=17)
    products = 2 * 8 * 6 * 6 * 10
    assert profile(tmp_path / "m.onnx").models[0].macs == counted(attend).macs == CONVOLUTION + products
    unequal = model(
        "(float[4,4] x) => (float[] y)", "q = Mul (x, a)  k = Mul (x, b)  y = MatMul (q, k)", a=(), b=()
    )
    assert profile(unequal).models[0].macs == 64 + 2 * 16


@pytest.mark.parametrize("text", ["a = Sigmoid (x, x)  y = Mul (a, x)", "a = Sigmoid (x)  y = Mul (a, x, x)"])
def test_a_node_with_too_many_operands_is_no_part_of_a_function(text):
    assert profile(model("(float[5] x) => (float[] y)", text)).models[0].macs == 5


def test_a_mish_and_a_hardswish_in_onnx():
    text = """s = Softplus (x)  t = Tanh (s)  m = Mul (x, t)
              a = Add (m, three)  c = Clip (a, zero, six)  p = Mul (m, c)  y = Div (p, six)"""
    numbers = {"three": floats(3)[0], "zero": floats(0)[0], "six": floats(6)[0]}
    (found,) = profile(model("(float[5] x) => (float[] y)", text, **numbers)).models
    assert (found.macs, found.other_operations) == (0, {"activations": 10})


@pytest.mark.parametrize(("copies", "macs"), [(MOST_STEPS - 2, 0), (MOST_STEPS - 1, 5)])
def test_a_spelling_has_a_longest_length(copies, macs):
    chain = " ".join(f"s{index + 1} = Identity (s{index})" for index in range(copies))
    proto = model("(float[5] x) => (float[] y)", f"s0 = Sigmoid (x)  {chain}  y = Mul (x, s{copies})")
    assert profile(proto).models[0].macs == macs
