"""Preparation is free only if its result can be stored in place of what it is made from."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from nncomplexity import profile
from tests.onnx_models import model
from tests.torch_frontend.conftest import Net

pytestmark = pytest.mark.filterwarnings("ignore")


def learned(*shape):
    return nn.Parameter(torch.randn(shape))


def counted(module, *example):
    """What is charged and what is not must add up to PyTorch's own count."""
    (found,) = profile(module, example, convention="core").models
    with FlopCounterMode(display=False) as counter:
        module.eval()(*example)
    assert found.macs + found.preparation_macs == counter.get_total_flops() // 2
    return found


@given(st.integers(2, 9), st.integers(1, 6), st.integers(2, 9))
def test_a_product_of_factors_is_free_if_it_is_no_larger_than_they_are(rows, rank, columns):
    text = "w = MatMul (a, b)  y = MatMul (x, w)"
    proto = model(f"(float[5,{rows}] x) => (float[] y)", text, a=(rows, rank), b=(rank, columns))
    (found,) = profile(proto).models
    product = rows * rank * columns
    free = product if rows * columns <= rank * (rows + columns) else 0
    assert (found.preparation_macs, found.macs) == (free, 5 * rows * columns + product - free)
    assert found.parameters == rank * (rows + columns)


def test_a_coordinate_network_is_charged_and_its_result_is_no_layer():
    def run(net, coefficients):
        grid = torch.cartesian_prod(torch.linspace(-1, 1, 12), torch.linspace(-1, 1, 10))
        return net.second(net.first(grid).sin()) @ coefficients.T

    found = counted(Net(run, first=nn.Linear(2, 8), second=nn.Linear(8, 8)), torch.zeros(3, 8))
    assert (found.macs, found.fc_layers) == (120 * (16 + 64 + 24), 2)


@pytest.mark.parametrize("calls", [1, 3])
def test_a_low_rank_update_is_free_however_often_its_layer_runs(calls):
    def run(net, x):
        for _ in range(calls):
            x = F.linear(x, net.weight + 0.5 * (net.up @ net.down))
        return x

    found = counted(
        Net(run, weight=learned(16, 16), up=learned(16, 2), down=learned(2, 16)), torch.zeros(4, 16)
    )
    assert (found.macs, found.preparation_macs, found.fc_layers) == (calls * 4 * 256, calls * 512, 1)


@pytest.mark.parametrize(("kernels", "is_free"), [(3, True), (9, False)])
def test_different_kernels_from_one_hypernetwork_add_up(kernels, is_free):
    def run(net, x):
        for index in range(kernels):
            x = F.conv2d(x, (net.codes[index : index + 1] @ net.basis).view(4, 4, 3, 3), padding=1)
        return x

    found = counted(Net(run, codes=learned(kernels, 4), basis=learned(4, 144)), torch.zeros(1, 4, 5, 5))
    assert found.preparation_macs == is_free * kernels * 4 * 144


def test_a_source_that_is_still_needed_makes_no_room():
    def run(net, x):
        return x @ net.weight @ (net.weight @ net.turn)

    found = counted(Net(run, weight=learned(16, 16), turn=learned(16, 8)), torch.zeros(4, 16))
    assert found.preparation_macs == 16 * 16 * 8
    found = counted(
        Net(lambda n, x: x @ n.a @ (n.b @ n.a), a=learned(4, 16), b=learned(16, 4)), torch.zeros(4, 4)
    )
    assert found.preparation_macs == 0


def test_what_one_layer_saves_does_not_pay_for_another():
    def run(net, x):
        return x @ (net.wide @ net.tall) @ (net.up @ net.down)

    parts = {"wide": learned(16, 99), "tall": learned(99, 16), "up": learned(16, 1), "down": learned(1, 16)}
    assert counted(Net(run, **parts), torch.zeros(4, 16)).preparation_macs == 16 * 99 * 16


def test_the_part_that_can_be_stored_is_free():
    def run(net, x):
        return x @ (net.up @ (net.mix @ net.down))

    parts = {"up": learned(32, 2), "mix": learned(2, 3), "down": learned(3, 32)}
    assert counted(Net(run, **parts), torch.zeros(4, 32)).preparation_macs == 2 * 3 * 32


@pytest.mark.parametrize("is_fused", [False, True])
def test_keys_and_values_of_a_dictionary_can_be_stored(is_fused):
    def run(net, queries):
        keys, values = (each(net.words).view(1, 12, 2, 4).transpose(1, 2) for each in (net.key, net.value))
        if is_fused:
            return F.scaled_dot_product_attention(queries, keys, values)
        return (queries @ keys.mT).softmax(-1) @ values

    module = Net(run, words=learned(12, 16), key=nn.Linear(16, 8), value=nn.Linear(16, 8))
    (found,) = profile(module, torch.zeros(1, 2, 30, 4), convention="core").models
    assert (found.macs, found.preparation_macs, found.fc_layers) == (2 * 2 * 30 * 12 * 4, 2 * 12 * 16 * 8, 2)


@pytest.mark.parametrize(
    "wrap", [nn.utils.parametrizations.spectral_norm, nn.utils.parametrizations.weight_norm]
)
def test_reparametrised_layers_cost_what_plain_ones_do(wrap):
    report = profile(wrap(nn.Conv2d(3, 4, 3)), torch.zeros(1, 3, 6, 6))
    assert report.models[0].macs == 16 * 108


def test_the_summary_shows_what_was_not_charged():
    proto = model("(float[5,4] x) => (float[] y)", "w = MatMul (a, b)  y = MatMul (x, w)", a=(4, 4), b=(4, 4))
    assert "not charged: 64 MACs" in str(profile(proto))
