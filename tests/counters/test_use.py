"""Parameters and precision follow from what a tensor is used for, not from its name, type or container."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from nncomplexity import profile
from nncomplexity.frontends.onnx.program import NEWEST_OPSET
from nncomplexity.views.h274 import complexity_fields
from tests.onnx_models import floats, ints, model
from tests.torch_frontend.conftest import Net
from tests.versions import DYNAMO

pytestmark = pytest.mark.filterwarnings("ignore")
X = "(float[1,4,6,6] x) => (float[] y)"
KERNEL = (5, 4, 3, 3)
PICTURE = torch.zeros(1, 4, 6, 6)


def with_buffers(function, **buffers):
    module = Net(function)
    for name, tensor in buffers.items():
        module.register_buffer(name, tensor)
    return module


def codes(shape, dtype):
    return torch.randint(2, 100, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [
        (torch.int8, "8 (I)"),
        (torch.int16, "16 (I)"),
        (torch.float8_e4m3fn, "8 (F)"),
        (torch.float16, "16 (F)"),
    ],
)
@pytest.mark.parametrize(
    "run",
    [
        lambda n, x: F.conv2d(x, n.w.float() / 2**11, n.b.float() / 2**11),
        lambda n, x: F.conv2d(x, n.w.float() * 2.0**-n.shift, n.b.float() * 2.0**-n.shift),
        lambda n, x: F.conv2d(x, n.w.float() * n.step.view(5, 1, 1, 1).expand(KERNEL), n.b * n.step),
        lambda n, x: (F.conv2d(x, n.w.float()) / 2**n.shift).floor() + n.b.view(5, 1, 1),
    ],
)
def test_buffers_that_are_the_only_source_of_a_layer_are_parameters(run, dtype, precision):
    stored = {"w": codes(KERNEL, dtype), "b": torch.zeros(5, dtype=torch.int32)}
    module = with_buffers(run, **stored, shift=torch.tensor(11), step=torch.rand(5))
    (found,) = profile(module, PICTURE).models
    assert (found.parameters_by_use, found.precision) == ({"weights": 180, "biases": 5}, precision)
    assert found.parameters_by_precision == {precision: 180, "32 (I)": 5}


def test_weights_that_share_a_byte_are_counted_one_by_one():
    def run(net, x):
        return F.linear(x, (torch.stack([net.pairs & 15, net.pairs >> 4], -1).view(6, 8) - 8.0) * net.step)

    module = with_buffers(run, pairs=codes((6, 4), torch.uint8), step=torch.rand(6, 1))
    (found,) = profile(module, torch.zeros(2, 8)).models
    assert (found.parameters, found.precision, found.parameter_bits) == (48, "4 (I)", 48 * 4)


@pytest.mark.parametrize(
    "weight", [lambda n: n.w * n.keep, lambda n: n.w + n.fixed, lambda n: n.w * n.fixed[:, :1, :1, :1]]
)
def test_a_buffer_beside_a_learned_weight_is_none(weight):
    module = with_buffers(
        lambda n, x: F.conv2d(x, weight(n)), keep=(torch.rand(KERNEL) > 0.5).byte(), fixed=torch.rand(KERNEL)
    )
    module.w = nn.Parameter(torch.rand(KERNEL))
    report = profile(module, PICTURE)
    assert (report.parameters, report.precision) == (180, "32 (F)")


def test_a_low_rank_update_of_integer_weights_is_counted():
    text = "f = Cast <to=1> (q)  s = Mul (f, step)  u = MatMul (a, b)  w = Add (s, u)  y = MatMul (x, w)"
    stored = {"q": np.arange(36, dtype=np.int8).reshape(6, 6), "step": (6,), "a": (6, 2), "b": (2, 6)}
    assert profile(model(X, text, **stored)).models[0].parameters_by_precision == {"8 (I)": 36, "32 (F)": 24}


@pytest.mark.parametrize("name", ["soft_mask", "gain"])
def test_a_mask_is_known_by_its_values(name):
    text = f"y = Mul (x, {name})"
    assert profile(model(X, text, **{name: (6, 6)})).parameters == 36
    assert profile(model(X, text, **{name: np.eye(6, dtype=np.float32)})).parameters == 0


@pytest.mark.parametrize("dynamo", DYNAMO)
def test_an_export_keeps_learned_numbers_and_literals_apart(dynamo, tmp_path):
    pytest.importorskip("onnxscript")

    def run(net, x):
        return torch.max(x * net.keep + 0.3 * net.conv(x) * net.mul, net.floor) / 7

    module = with_buffers(run, floor=torch.tensor([0.11]))
    module.conv = nn.Conv2d(4, 4, 1)
    module.keep, module.mul = nn.Parameter(torch.tensor(0.9)), nn.Parameter(torch.tensor([0.2]))
    torch.onnx.export(module.eval(), (PICTURE,), tmp_path / "m.onnx", dynamo=dynamo, verbose=False)
    assert profile(tmp_path / "m.onnx").parameters == 22


def test_latents_stand_apart_from_weights():
    parts = {
        "latents": nn.Parameter(torch.rand(1, 4, 20, 30)),
        "conv": nn.Conv2d(4, 3, 1),
        "act": nn.PReLU(3),
    }
    report = profile(Net(lambda n: n.act(n.conv(n.latents.round())), **parts, spare=nn.Linear(2, 2)), ())
    uses = {"latents and other": 2400, "weights": 12, "biases": 3, "scales and slopes": 3}
    assert report.models[0].parameters_by_use == uses
    assert "2,400 latents and other, 12 weights" in str(report)


@pytest.mark.parametrize(
    ("signature", "text", "layers"),
    [
        ("int64 mode", "w = Gather (bank, mode)  y = MatMul (x, w)", 1),
        ("int64[1] mode", "r = Gather (rows, mode)  w = Reshape (r, sides)  y = MatMul (x, w)", 1),
        ("bool mode", "w = Where (mode, one, other)  y = MatMul (x, w)", 1),
        ("float[4] style", "w = Mul (one, style)  y = MatMul (x, w)", 1),
        ("int64[6] words", "w = Gather (one, words)  y = MatMul (x, w)", 0),
        ("float[6,4] z", "w = Mul (one, z)  y = MatMul (x, w)", 0),
    ],
)
def test_a_matrix_that_the_input_picks_is_a_layer_but_rows_that_it_looks_up_are_not(signature, text, layers):
    stored = {"bank": (3, 6, 4), "rows": (3, 24), "sides": ints(6, 4), "one": (6, 4), "other": (6, 4)}
    report = profile(model(f"(float[2,6] x, {signature}) => (float[] y)", text, **stored))
    assert (report.fc_layers, report.precision) == (layers, "32 (F)" if layers else "none")


def test_a_kernel_that_is_built_for_each_use_is_one_layer():
    def run(net, x):
        for side in (3, 3, 3, 1):
            x = F.conv2d(x, torch.ones(4, 4, side, side) / 9, padding="same")
        return x

    (found,) = profile(Net(run), PICTURE).models
    assert (found.conv_layers, found.conv_calls, found.parameters) == (2, 4, 0)


@pytest.mark.parametrize(("between", "parameters"), [("Transpose <perm=[0,2,3,1]>", 5), ("Relu", 4)])
def test_the_bias_of_one_channel_may_come_after_a_change_of_layout(between, parameters):
    text = f"c = Conv (x, w)  t = {between} (c)  y = Add (t, b)"
    assert profile(model(X, text, w=(1, 4, 1, 1), b=floats(0.3))).parameters == parameters


@pytest.mark.parametrize(
    ("tail", "kind", "length"),
    [
        ("y = Conv (x, w)", 0, 0),
        ("y = Conv (x, w, b)", 0, 2),
        ("c = Conv (x, w)  y = PRelu (c, slope)", 1, 2),
    ],
)
def test_the_h274_type_and_length_cover_biases_and_slopes(tail, kind, length):
    text = f"w = DequantizeLinear (wq, step)  {tail}"
    stored = {"wq": np.full((1, 1, 1, 1), 3, np.int8), "step": floats(0.1)[0]}
    if "b)" in tail:
        text, stored["bq"] = f"b = DequantizeLinear (bq, step)  {text}", np.full(1, 70_000, np.int32)
    proto = model("(float[1,1,H,W] x) => (float[] y)", text, **stored, slope=(1, 1, 1))
    fields = complexity_fields(profile(proto, input="64x64").models[0])
    assert (fields["ParameterTypeIdc"], fields["Log2ParameterBitLengthMinus3"]) == (kind, length)


@pytest.mark.parametrize(
    ("run", "macs"),
    [
        (lambda n, z: n.fc(z), 4 * 2 * 15),
        (lambda n, z: z * z.conj(), 4 * 6),
        (lambda n, z: z * z.real, 2 * 6),
        (lambda n, z: z * 0.5, 2 * 6),
        (lambda n, z: z * (1 + 2j), 4 * 6),
        (lambda n, z: z.real * z.imag, 6),
        (lambda n, z: torch.einsum("bi,oi->bo", z, n.fc.weight), 4 * 2 * 15),
    ],
)
def test_a_complex_product_is_four_real_ones(run, macs):
    module = Net(run, fc=nn.Linear(3, 5, dtype=torch.cfloat))
    (found,) = profile(module, torch.zeros(2, 3, dtype=torch.cfloat)).models
    assert (found.macs, found.parameters, found.parameter_bits) == (macs, 2 * 20, 2 * 20 * 32)
    assert found.precision == ("32 (F)" if found.fc_layers else "none")


@pytest.mark.skipif(not onnx.defs.has("CausalConvWithState"), reason="The installed onnx lacks the operator.")
@pytest.mark.parametrize("dilation", [1, 3])
def test_a_causal_convolution_costs_its_outputs(dilation):
    signature = f"(float[2,8,10] x, float[2,8,{3 * dilation}] past) => (float[] y, float[] present)"
    text = f'y, present = CausalConvWithState <dilation={dilation}, activation="silu"> (x, w, b, past)'
    (found,) = profile(model(signature, text, opset=29, w=(8, 1, 4), b=(8,))).models
    assert (found.macs, found.parameters, found.conv_layers) == (160 * 4, 40, 1)
    assert found.geometry.output_shapes == [(2, 8, 10), (2, 8, 3 * dilation)]


@pytest.mark.parametrize(("opset", "is_said"), [(NEWEST_OPSET, False), (NEWEST_OPSET + 1, True)])
def test_a_newer_opset_is_said(opset, is_said):
    assert (f"opset {opset}" in str(profile(model(X, "y = Relu (x)", opset=opset)))) == is_said


def test_zeros_between_learned_biases_are_no_parameters():
    module = with_buffers(lambda n, x: F.conv2d(x, n.w, torch.cat([n.b, n.gap])), gap=torch.zeros(2))
    module.w, module.b = nn.Parameter(torch.rand(KERNEL)), nn.Parameter(torch.zeros(3))
    assert profile(module, PICTURE).parameters == 180 + 3


def test_the_codes_of_a_codebook_are_the_weights():
    def run(net, x):
        return F.conv2d(x, net.table[net.places.long()])

    report = profile(with_buffers(run, table=torch.rand(100), places=codes(KERNEL, torch.uint8)), PICTURE)
    assert (report.parameters, report.precision) == (180, "8 (I)")
    report = profile(with_buffers(run, table=torch.rand(100), places=codes(KERNEL, torch.int64)), PICTURE)
    assert (report.parameters, report.precision) == (100, "32 (F)")


@pytest.mark.parametrize(
    "run",
    [
        lambda n, x, mode: F.linear(x, n.w[mode][0].float() / 64, n.b[mode][0].float() / 64),
        lambda n, x, mode: x[:, None] @ n.w[mode].mT.float() + n.b[mode][:, None],
        lambda n, x, mode: F.linear(x, n.w[0].float()) * n.step + n.b[0],
    ],
)
def test_a_stored_bias_is_found_behind_a_mode_or_a_scale(run):
    stored = {"w": codes((3, 5, 8), torch.int16), "b": codes((3, 5), torch.int16), "step": torch.rand(5)}
    (found,) = profile(with_buffers(run, **stored), (torch.zeros(1, 8), torch.tensor([2]))).models
    assert found.parameters_by_use == {"weights": 120, "biases": 15}


@pytest.mark.parametrize(
    ("holder", "weight", "precision"),
    [
        (lambda array: array, lambda held: torch.from_numpy(held).float(), "16 (I)"),
        (
            lambda array: {"layers": [array]},
            lambda held: torch.tensor(held["layers"][0], dtype=torch.float32),
            "16 (I)",
        ),
        (lambda array: array.tolist(), lambda held: torch.FloatTensor(held), "32 (F)"),
    ],
)
def test_weights_that_the_module_keeps_outside_tensors_are_parameters(holder, weight, precision):
    def run(net, x):
        return F.conv2d(x, weight(net.held) / 8) + F.conv2d(x.flip(1), weight(net.held) / 8)

    report = profile(Net(run, held=holder(codes(KERNEL, torch.int16).numpy()), sizes=[1, [2]]), PICTURE)
    assert (report.parameters, report.precision, report.conv_layers) == (180, precision, 1)
