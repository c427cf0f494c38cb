"""What a watched call costs. Pictures are 32×16, so a cost for each pixel is multiplied by 512."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import nncomplexity
from nncomplexity.frontends.torch.watch.replay import Replay

PIXELS = 32 * 16


class Wrapped(nn.Module):
    def __init__(self, work, **modules):
        super().__init__()
        self.work = work
        for name, module in modules.items():
            setattr(self, name, module)

    def compress(self, x):
        return self.work(x) if isinstance(self.work, nn.Module) else self.work(self, x)


def watched(codec, frames=1, **options):
    with nncomplexity.watch(input="32x16", frames=frames, **options) as watch, torch.no_grad():
        for picture in torch.rand(frames, 1, 3, 16, 32):
            codec.compress(picture)
    return watch.report


def random_network(seed):
    choice, layers, channels = random.Random(seed).choice, [], 3
    for _ in range(4):
        width, kernel = choice([4, 8]), choice([1, 3, 5])
        kind = choice([nn.Conv2d, nn.Conv2d, nn.ConvTranspose2d])
        layers.append(kind(channels, width, kernel, choice([1, 2]), kernel // 2, bias=choice([True, False])))
        others = [nn.ReLU(inplace=True), nn.PReLU(width), nn.GELU(), nn.BatchNorm2d(width), nn.LeakyReLU()]
        layers.append(choice([*others, nn.Upsample(scale_factor=2, mode="bilinear")]))
        channels = width
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize("seed", range(6))
def test_random_networks_cost_what_pytorchs_counter_and_a_report_say(seed):
    network, picture = random_network(seed), torch.rand(1, 3, 16, 32)
    with FlopCounterMode(display=False) as counter:
        network(picture)
    (core,) = watched(Wrapped(network), convention="core").models
    assert core.macs == counter.get_total_flops() // 2
    assert core.parameters == sum(each.numel() for each in network.parameters())

    (seen,), (reported,) = watched(Wrapped(network)).models, nncomplexity.profile(network, picture).models
    for figure in ("macs_by_kind", "conv_layers", "precision", "parameter_bits", "traffic_bytes"):
        assert getattr(seen, figure) == getattr(reported, figure)


def test_a_spelt_out_activation_and_a_hook_that_prepares_weights_are_free():
    def work(codec, x):
        y = codec.conv(x)
        return y * torch.sigmoid(y)

    with pytest.warns(FutureWarning):
        conv = nn.utils.weight_norm(nn.Conv2d(3, 5, 1))
    report = watched(Wrapped(work, conv=conv), frames=2)
    assert [kind.macs_by_module for kind in report.watched.encoder.kinds] == [{"Wrapped.conv": 15 * PIXELS}]
    assert report.parameters == 15 + 5 + 5


def test_memory_holds_the_input_and_what_the_call_keeps():
    def work(codec, x):
        codec.state = codec.first(x)
        return codec.third(codec.second(codec.state))

    layers = {"first": nn.Conv2d(3, 4, 1), "second": nn.Conv2d(4, 8, 1), "third": nn.Conv2d(8, 16, 1)}
    assert watched(Wrapped(work, **layers)).watched.encoder.memory_bytes == 4 * PIXELS * (4 + 8 + 16)


def selected_pixels(codec, x):
    mask = torch.arange(PIXELS) % 4 == 0
    return codec.linear(x.flatten(2)[0].T[mask])


def sized_by_a_tensor(codec, x):
    rows = torch.tensor([4, 8])[0]
    return codec.conv(functional.interpolate(x[:, :, :rows], size=(rows * 2, 32)))


def written_in_place(codec, x):
    result = torch.zeros(1, 5, 16, 32)
    for row in range(16):
        result[:, :, row : row + 1] = codec.conv(x[:, :, row : row + 1].clone().clamp_(0, 1))
    return result


def masked_weights(codec, x):
    codec.conv.weight.data *= torch.ones_like(codec.conv.weight)
    return codec.conv(copy.deepcopy(x))


def with_numpy_operands(codec, x):
    return codec.conv(x[:, np.array([2, 1, 0])].add(np.float32(1)))


def with_distributions(codec, x):
    return torch.distributions.Normal(codec.conv(x), 1.0).cdf(torch.tensor(0.5)).unique()


def with_inference_mode(codec, x):
    with torch.inference_mode():
        return codec.conv(x).numpy()


def with_a_subclass(codec, x):
    return codec.conv(x.as_subclass(type("Picture", (torch.Tensor,), {})))


def with_positions(codec, x):
    return codec.conv(x)[torch.where(x[:, :1] > 0.5)].repeat_interleave(torch.tensor(2))


def with_another_counter(codec, x):
    with FlopCounterMode(display=False) as counter:
        codec.conv(x)
    assert counter.get_total_flops() == 2 * 15 * PIXELS


@pytest.mark.parametrize(
    ("work", "macs"),
    [
        (selected_pixels, 15 * PIXELS // 4),
        (sized_by_a_tensor, 15 * PIXELS // 2),
        (written_in_place, 15 * PIXELS),
        (masked_weights, 15 * PIXELS),
        (with_numpy_operands, 15 * PIXELS),
        (with_distributions, 15 * PIXELS),
        (with_inference_mode, 15 * PIXELS),
        (with_a_subclass, 15 * PIXELS),
        (with_positions, 15 * PIXELS),
        (with_another_counter, 15 * PIXELS),
    ],
)
def test_habits_of_research_code(work, macs):
    report = watched(Wrapped(work, conv=nn.Conv2d(3, 5, 1), linear=nn.Linear(3, 5)), convention="core")
    assert (report.gaps, report.models[0].macs, report.parameters) == ([], macs, 20)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_is_seen_into():
    report = watched(Wrapped(torch.jit.script(nn.Sequential(nn.Conv2d(3, 5, 1), nn.ReLU()))), frames=4)
    (kind,) = report.watched.encoder.kinds
    assert (report.gaps, kind.calls, kind.macs, kind.parameters) == ([], 4, 15 * PIXELS, 20)


@pytest.mark.filterwarnings("ignore")
def test_quantised_layers_are_counted_as_integers():
    from torch.ao.nn import quantized

    layers = (quantized.Quantize(0.01, 0, torch.quint8), quantized.Conv2d(3, 5, 1), quantized.DeQuantize())
    report = watched(Wrapped(nn.Sequential(*layers)))
    assert (report.gaps, report.precision, report.models[0].macs) == ([], "8 (I)", 15 * PIXELS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_script_may_trace_its_model_while_it_is_watched():
    picture = torch.rand(1, 3, 16, 32)
    with nncomplexity.watch(input="32x16", frames=1) as watch:
        Wrapped(torch.jit.trace(nn.Conv2d(3, 5, 1), picture)).compress(picture)
    assert (watch.report.gaps, watch.report.models[0].macs) == ([], 15 * PIXELS)


def test_autocast_gives_the_precision():
    with torch.autocast("cpu", torch.bfloat16):
        report = watched(Wrapped(nn.Conv2d(3, 5, 1)))
    assert (report.precision, report.models[0].macs) == ("16 (F)", 15 * PIXELS)


@pytest.mark.parametrize("norm_first", [False, True])
def test_a_transformer_keeps_its_fused_kernel_and_is_counted(norm_first):
    layer = nn.TransformerEncoderLayer(32, 2, 8, batch_first=True, norm_first=norm_first).eval()
    attention = nn.MultiheadAttention(32, 2, batch_first=True).eval()
    tokens, results = torch.rand(1, 48, 32), []

    def work(codec, _):
        encoded = codec.layer(tokens)
        results.append(codec.attention(encoded, encoded, encoded)[0])

    codec = Wrapped(work, layer=layer, attention=attention)
    report = watched(codec, convention="core")
    with torch.no_grad():
        codec.compress(None)
    assert torch.equal(*results)
    assert report.gaps == []
    assert report.models[0].macs == 2 * (4 * 48 * 32 * 32 + 2 * 48 * 48 * 32) + 2 * 48 * 32 * 8


def test_a_plain_tensor_is_a_parameter_only_as_a_layers_weight():
    kernel, reference = torch.rand(5, 3, 1, 1), torch.rand(1, 3, 16, 32)
    report = watched(Wrapped(lambda _, x: functional.conv2d(x + reference, kernel)))
    assert (report.parameters, report.conv_layers) == (15, 1)


def test_a_plain_matrix_is_a_weight_only_if_a_module_holds_it():
    codec, picture = Wrapped(lambda codec, x: codec.basis @ x), torch.rand(16, 32)
    codec.basis = torch.rand(16, 16)
    with nncomplexity.watch(input="32x16", frames=1) as watch:
        codec.compress(picture)
    assert (watch.report.parameters, watch.report.models[0].macs) == (16 * 16, 16 * PIXELS)


def test_weights_that_the_first_call_prepares_count_once():
    def work(codec, x):
        if not hasattr(codec, "fused"):
            codec.fused = 2 * codec.conv.weight
        return functional.conv2d(x, codec.fused)

    report = watched(Wrapped(work, conv=nn.Conv2d(3, 5, 1, bias=False)), frames=3)
    assert (report.parameters, report.conv_layers) == (15, 1)
    assert [(kind.calls, kind.macs, kind.parameters) for kind in report.watched.encoder.kinds] == [
        (3, 15 * PIXELS, 15)
    ]


def test_networks_that_are_in_use_together_add_and_successive_copies_do_not():
    def parameters(make_codecs):
        with nncomplexity.watch(input="32x16", frames=2) as watch:
            codecs = make_codecs(Wrapped(nn.Conv2d(3, 5, 1)) for _ in range(2))
            for codec in codecs:
                codec.compress(torch.rand(1, 3, 16, 32))
        return watch.report.parameters

    assert (parameters(list), parameters(iter)) == (40, 20)


def test_modules_made_on_the_way_belong_to_the_one_around_them_and_equal_calls_are_lowered_once(monkeypatch):
    lowered, lower = [], Replay.graph
    monkeypatch.setattr(Replay, "graph", lambda *arguments: lowered.append(1) or lower(*arguments))
    report = watched(
        Wrapped(lambda codec, x: nn.LeakyReLU()(codec.conv(x)), conv=nn.Conv2d(3, 5, 1)), frames=5
    )
    (kind,) = report.watched.encoder.kinds
    assert kind.macs_by_module == {"Wrapped.conv": 15 * PIXELS, "Wrapped": 5 * PIXELS}
    assert len(lowered) == 2  # The other is the work outside.


def test_calls_that_differ_only_in_a_value_are_one_kind():
    steps = iter(np.linspace(1, 2, 100))
    report = watched(
        Wrapped(lambda codec, x: codec.conv(x / next(steps)), conv=nn.Conv2d(3, 5, 1)), frames=100
    )
    assert [kind.calls for kind in report.watched.encoder.kinds] == [100]


def test_the_stated_precision_and_sparse_weights_hold():
    conv = nn.Conv2d(3, 5, 1, bias=False)
    conv.weight.data[:2] = 0
    report = watched(Wrapped(conv), sparse=True, precision="int16")
    assert (report.models[0].macs, report.precision, report.watched.parameter_bytes) == (
        9 * PIXELS,
        "16 (I)",
        30,
    )
