"""Each expected figure is a closed formula."""

import warnings

import pytest
import torch
import torch.nn.functional as F
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from nncomplexity.api.counting import count_model
from nncomplexity.frontends import custom
from nncomplexity.options import make_options
from nncomplexity.support.errors import InputError
from tests.versions import needs

R = torch.randn
pytestmark = pytest.mark.filterwarnings("ignore")

FUNCTIONS = {
    "matrix × vector": (torch.mv, [(5, 7), (7,)], 35),
    "vector × matrix": (torch.matmul, [(5,), (3, 5, 7)], 105),
    "dot": (torch.dot, [(7,), (7,)], 7),
    "inner": (torch.inner, [(2, 7), (3, 7)], 42),
    "broadcast": (torch.matmul, [(2, 1, 3, 4), (5, 4, 6)], 10 * 72),
    "addmm": (torch.addmm, [(6,), (3, 4), (4, 6)], 72),
    "addmv": (torch.addmv, [(3,), (3, 4), (4,)], 12),
    "addbmm": (torch.addbmm, [(3, 6), (2, 3, 4), (2, 4, 6)], 144),
    "baddbmm": (torch.baddbmm, [(1, 3, 6), (2, 3, 4), (2, 4, 6)], 144),
    "tensordot": (torch.tensordot, [(2, 3, 4), (3, 4, 5)], 120),
    "multi_dot": (lambda *m: torch.linalg.multi_dot(m), [(2, 3), (3, 4), (4, 5)], 24 + 40),
    "bilinear": (F.bilinear, [(2, 3), (2, 4), (5, 3, 4)], 2 * 60 + 2 * 20),
    "cdist": (torch.cdist, [(2, 5, 3), (2, 7, 3)], 210),
    "einsum": (lambda *t: torch.einsum("bij,bjk,bkl", *t), [(2, 3, 4), (2, 4, 5), (2, 5, 6)], 120 + 180),
    "ellipsis": (lambda *t: torch.einsum("...j,kj->...k", *t), [(2, 3, 4), (5, 4)], 120),
    "out=": (lambda a, b: torch.mm(a, b, out=torch.empty(0)) @ b.T, [(3, 4), (4, 6)], 144),
    "attention": (F.scaled_dot_product_attention, [(2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 4)], 6 * 35 * 12),
    "grouped queries": (
        lambda *t: F.scaled_dot_product_attention(*t, enable_gqa=True),
        [(1, 4, 5, 8), (1, 2, 7, 8), (1, 2, 7, 8)],
        4 * 35 * 16,
    ),
    "same padding": (lambda x, w: F.conv2d(x, w, padding="same"), [(1, 2, 5, 6), (3, 2, 2, 4)], 30 * 48),
    "transposed 1-D": (
        lambda x, w: F.conv_transpose1d(x, w, stride=2, groups=2),
        [(1, 4, 9), (4, 3, 5)],
        540,
    ),
    "deformable": (torchvision.ops.deform_conv2d, [(1, 4, 7, 7), (1, 18, 5, 5), (6, 4, 3, 3)], 25 * 216),
    "unfolded": (lambda x, w: w @ F.unfold(x, 3), [(1, 2, 6, 6), (5, 18)], 16 * 90),
    "split at a tensor": (lambda x: torch.dot(*x.tensor_split(torch.tensor([3]))), [(6,)], 3),
    "vmap": (torch.vmap(torch.mv), [(3, 5, 7), (3, 7)], 105),
    "experts": (
        lambda x, w: torch._grouped_mm(x, w, torch.tensor([3, 8], dtype=torch.int32)),
        [(8, 16), (2, 16, 32)],
        8 * 16 * 32,
    ),
}


NEWER = {"grouped queries": needs("torch", 2, 5), "experts": needs("torch", 2, 10)}


@pytest.mark.parametrize("name", [pytest.param(name, marks=NEWER.get(name, ())) for name in FUNCTIONS])
def test_core_macs_of_functions(name, net, count):
    function, shapes, macs = FUNCTIONS[name]
    report = count(net(lambda _, *x: function(*x)), *map(R, shapes))
    assert (report.macs, report.complete) == (macs, True)


def _resize(mode, **options):
    return lambda x: F.interpolate(x, scale_factor=2, mode=mode, **options)


EXTRAS = {
    "product": (lambda x: x * x[:, :1], {"multiply": 96}),
    "in place": (lambda x: x.clone().mul_(2), {"multiply": 96}),
    "leaky": (F.leaky_relu, {"multiply": 96}),
    "prelu": (lambda x: F.prelu(x, torch.ones(4)), {"multiply": 96}),
    "scaled sum": (lambda x: torch.add(x, x, alpha=0.2), {"multiply": 96}),
    "glu": (lambda x: F.glu(x, 1), {"multiply": 48}),
    "nearest": (_resize("nearest"), {}),
    "bilinear": (_resize("bilinear"), {"interpolation": 4 * 384}),
    "bicubic": (_resize("bicubic", antialias=True), {"interpolation": 16 * 384}),
    "linear": (lambda x: _resize("linear")(x[0]), {"interpolation": 2 * 192}),
    "trilinear": (lambda x: _resize("trilinear")(x[None]), {"interpolation": 8 * 768}),
    "warp": (lambda x: F.grid_sample(x, torch.zeros(1, 3, 5, 2)), {"interpolation": 4 * 60}),
    "affine grid": (lambda x: F.affine_grid(x[:, 0, :2, :3], [1, 1, 5, 7]), {"multiply": 35 * 6}),
    "no MACs": (lambda x: F.avg_pool2d(F.instance_norm(F.gelu(x) / 2).softmax(1) ** 2, 2), {}),
}


@pytest.mark.parametrize("name", EXTRAS)
def test_products_and_interpolation(name, net, count):
    function, by_kind = EXTRAS[name]
    report = count(net(lambda _, x: function(x)), R(1, 4, 4, 6), convention="nnvc")
    assert (report.macs_by_kind, report.complete) == (by_kind, True)


LAYERS = {
    "lstm": (lambda: nn.LSTM(8, 6, 2, bidirectional=True), 10 * 2 * 24 * (14 + 18)),
    "projected lstm": (lambda: nn.LSTM(8, 6, proj_size=3), 10 * (24 * 11 + 18)),
    "gru": (lambda: nn.GRU(8, 6, bias=False, batch_first=True), 10 * 18 * 14),
    "rnn": (lambda: nn.RNN(8, 6), 10 * 6 * 14),
    "encoder layer": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        10 * (4 * 64 + 2 * 128) + 5 * 2 * 4 * 8,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_that_are_one_kernel(name, count):
    build, macs = LAYERS[name]
    layer = build()
    report = count(layer, R(5, 2, 8))
    assert (report.macs, report.complete) == (macs, True)
    assert report.parameters == sum(each.numel() for each in layer.parameters())


def test_cells_and_packed_sequences(net, count):
    assert count(nn.LSTMCell(8, 6), R(3, 8)).macs == 3 * 24 * 14
    assert count(nn.GRUCell(8, 6), R(3, 8)).macs == 3 * 18 * 14
    packed = net(lambda m, x: m.r(nn.utils.rnn.pack_padded_sequence(x, [5, 2]))[1], r=nn.GRU(8, 6))
    report = count(packed, R(5, 2, 8))
    assert (report.macs, report.complete, report.fc_layers) == (7 * 18 * 14, True, 2)


def test_quantised_layers(net, count):
    from torch.ao.nn import quantized as q
    from torch.ao.nn.intrinsic.quantized import ConvReLU2d

    def run(m, x):
        x = m.first(m.quantise(x))
        x = F.max_pool2d(m.sum.add(x, x), 2)
        return m.last(m.line(m.up(x).flatten(2)).flatten(1)).dequantize()

    layers = {"first": ConvReLU2d(3, 4, 3), "up": q.ConvTranspose2d(4, 2, 2, 2), "line": q.Conv1d(2, 1, 5)}
    model = net(
        run, quantise=q.Quantize(0.1, 0, torch.quint8), sum=q.QFunctional(), last=q.Linear(32, 5), **layers
    )
    report = count(model, R(1, 3, 8, 8))
    assert (report.macs, report.complete) == (36 * 108 + 9 * 32 + 32 * 10 + 160, True)
    assert (report.precision, report.parameters) == ("8 (I)", 112 + 34 + 11 + 165)


def test_dynamic_quantisation_keeps_the_count(net, count):
    parts = {"r": nn.LSTM(8, 6), "cell": nn.GRUCell(6, 4), "out": nn.Linear(4, 3)}
    model = net(lambda m, x: m.out(m.cell(m.r(x)[0][-1])), **parts)
    report = count(torch.ao.quantization.quantize_dynamic(model), R(5, 2, 8))
    assert (report.macs, report.precision) == (10 * 24 * 14 + 2 * 12 * 10 + 24, "8 (I)")
    assert report.parameters == sum(each.numel() for each in model.parameters())


@pytest.mark.parametrize(
    "convert", [torch.jit.script, lambda m: torch.jit.trace(m, R(1, 4, 8, 8)), torch.compile]
)
def test_scripted_and_compiled_parts(convert, count):
    part = convert(nn.Sequential(nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2)))
    model = nn.Sequential(nn.Conv2d(3, 4, 1), part)
    report = count(model, R(1, 3, 8, 8))
    assert (report.macs, report.parameters, report.complete) == (64 * 12 + 36 * 72, 16 + 74 + 4, True)
    assert all(module.training for module in model.modules())


def test_frozen_script(count):
    layers = nn.Sequential(nn.Conv2d(3, 4, 1), nn.PReLU(4), nn.Conv2d(4, 2, 3)).eval()
    report = count(torch.jit.freeze(torch.jit.script(layers)), input="8x8")
    assert (report.macs, report.parameters, report.conv_layers) == (64 * 12 + 36 * 72, 16 + 4 + 74, 2)


@pytest.mark.parametrize(
    "wrap", [nn.utils.weight_norm, nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm]
)
def test_weight_preparation_is_free(wrap, count):
    report = count(wrap(nn.Conv2d(3, 4, 3)), R(1, 3, 8, 8), convention="nnvc")
    assert (report.macs, report.conv_layers, report.unused_parameters) == (36 * 108, 1, 0)


def test_other_constant_work_is_charged(net, count):
    model = net(lambda m, x: x + m.c(torch.zeros_like(x)), c=nn.Conv2d(2, 2, 1))
    assert count(model, R(1, 2, 4, 4)).macs == 16 * 4


def test_sparse_follows_masks_and_sparse_tensors(net, count):
    mask = (torch.arange(9) < 4).view(3, 3)
    masked = net(lambda m, x: F.conv2d(x, m.w * mask), w=nn.Parameter(torch.ones(2, 3, 3, 3)))
    assert count(masked, R(1, 3, 8, 8), sparse=True).macs == 36 * 6 * 4
    stored = net(lambda m, x: torch.sparse.mm(m.w, x), w=nn.Parameter(torch.eye(5).to_sparse()))
    assert [count(stored, R(5, 3), sparse=sparse).macs for sparse in (False, True)] == [75, 15]


def test_cond_costs_its_worse_branch(net, count):
    def run(m, x):
        return torch.cond(x.sum() > 0, lambda y: m.c(y), lambda y: m.c(m.c(y)), (x,))

    report = count(net(run, c=nn.Conv2d(2, 2, 1)), torch.ones(1, 2, 4, 4))
    assert (report.macs, report.complete) == (2 * 64, True)


@torch.library.custom_op("tests::blur", mutates_args=())
def blur(x: torch.Tensor, taps: int) -> torch.Tensor:
    return x[..., ::2].clone()


def test_unknown_operator_is_never_zero(net, count, monkeypatch):
    model = net(lambda m, x: m.c(blur(x, 5)), c=nn.Conv2d(2, 2, 1))
    report = count(model, R(1, 2, 4, 4))
    assert (report.macs, report.complete) == (8 * 4, False)
    assert "tests::blur" in report.gaps[0]
    assert not count(net(lambda m, x: torch.fft.rfft2(x).abs()), R(1, 2, 4, 4)).complete

    def rule(shapes, attributes):
        return custom.Cost(outputs=[(1, 2, 4, 2)], convolution=16 * attributes["taps"])

    monkeypatch.setitem(custom._RULES, "tests::blur", rule)
    report = count(model, R(1, 2, 4, 4))
    assert (report.macs, report.complete, report.notes) == (8 * 4 + 80, True, [])


@given(st.data())
def test_convolutions_agree_with_a_real_run(data):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    axes, groups, transposed = draw(1, 3), draw(1, 3), draw(0, 1)
    kernel, stride, dilation, padding = ([draw(low, 3) for _ in range(axes)] for low in (1, 1, 1, 0))
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{axes}d")
    layer = kind(
        groups * draw(1, 2), groups * draw(1, 2), kernel, stride, padding, groups=groups, dilation=dilation
    )
    x = R(draw(1, 2), layer.in_channels, *(draw(1, 9) for _ in range(axes)))
    options = make_options({"convention": "core"})
    try:
        with warnings.catch_warnings(), FlopCounterMode(display=False) as real:
            warnings.simplefilter("ignore")
            shape = tuple(layer(x).shape)
    except RuntimeError:
        shape = (0,)
    if 0 in shape:
        with pytest.raises(InputError, match="too small"):
            count_model(layer, options, (x,))
    else:
        found = count_model(layer, options, (x,))
        assert (found.macs, found.flow.graph.outputs[0].shape) == (real.get_total_flops() // 2, shape)
