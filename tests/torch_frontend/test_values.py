"""Code that asks for values, and writes to memory that other tensors share."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from nncomplexity.api.counting import count_model
from nncomplexity.frontends.torch import recorder
from nncomplexity.options import make_options
from nncomplexity.support.errors import InputError
from tests.versions import needs

pytestmark = pytest.mark.filterwarnings("ignore")


def test_work_in_numpy_is_not_passed_as_zero(net, count):
    report = count(net(lambda m, x: torch.from_numpy(x.numpy() @ np.eye(4, dtype="f"))), torch.ones(4, 4))
    assert not report.complete and "NumPy" in report.gaps[0]


def test_work_that_only_an_entropy_coder_reads_is_charged(net, count):
    def decode(m):
        scales = m.hyper(torch.tensor([[[[1.0, 2.0]]]])).flatten().tolist()
        return m.synthesis(torch.tensor(scales).view(1, 3, 1, 2))

    model = net(decode, hyper=nn.Conv2d(1, 3, 1), synthesis=nn.Conv2d(3, 3, 1))
    assert count(model, kwargs={}).macs == 2 * (3 + 9)


@needs("torch", 2, 5)
def test_gradients_and_functions_as_operands_give_a_lower_bound(net, count):
    from torch.nn.attention.flex_attention import flex_attention

    for last in (lambda x: torch.autograd.grad(x.sum(), x), lambda x: flex_attention(x, x, x)):
        report = count(
            net(lambda m, x, last=last: last(m.c(x)), c=nn.Conv2d(2, 2, 1)), torch.ones(1, 2, 16, 16)
        )
        assert (report.macs, report.complete) == (256 * 4, False)


def test_the_callers_autocast_keeps_no_traced_weights(count):
    layer = nn.Conv2d(3, 3, 1)
    with torch.autocast("cpu"):
        layer(torch.ones(1, 3, 2, 2))
        assert count(layer, input="8x8").parameters == 12
        assert layer(torch.ones(1, 3, 2, 2)).requires_grad


def test_native_code_gets_no_null_pointer(net, count):
    with pytest.raises(InputError, match="native code"):
        count(net(lambda m, x: x.data_ptr()), torch.ones(4))


def test_too_many_operators_are_refused(net, count, monkeypatch):
    def forever(m, x):
        while True:
            try:
                x = x + 1
            except Exception:
                continue

    monkeypatch.setattr(recorder, "MOST_NODES", 500)
    with pytest.raises(InputError, match="more than 500 operators"):
        count(net(forever), torch.ones(4))


def test_a_write_through_a_view_makes_the_whole_buffer_depend_on_the_input(net, count):
    def run(m, x):
        kernel = torch.ones(2, 2, 1, 1)
        kernel[0] = x.mean()
        return F.conv2d(x, kernel * 2)

    assert count(net(run), torch.ones(1, 2, 4, 4), convention="nnvc").macs_by_kind["multiply"] == 4


def test_relu_in_place_needs_the_same_memory(count):
    def peak(inplace):
        layers = nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(inplace), nn.Flatten(2), nn.Conv1d(8, 1, 1))
        return count(layers, torch.ones(1, 3, 10, 10)).memory.bytes

    assert peak(True) == peak(False) == 2 * 8 * 100 * 4


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a.t(),
    lambda a, b: a.add_(1),
    lambda a, b: a[1:3].mul_(2) is None or a,
    lambda a, b: a[:, 2].copy_(b[0].clone()) is None or b,
    lambda a, b: a[::2].zero_() is None or a,
    lambda a, b: a.reshape(2, 8).flip(0).view(4, 4),
    lambda a, b: a.t().reshape(16).view(4, 4),
    lambda a, b: a.sort(0).values,
    lambda a, b: a.t_(),
    lambda a, b: a[:1].expand(4, 4) * 1,
    lambda a, b: a.masked_fill_(b > 20, 3),
    lambda a, b: a * int(b[3, 1] % 3),
    lambda a, b: torch.cat(a.chunk(2)[::-1]),
    lambda a, b: a.as_strided((4, 4), (1, 4), 0),
    lambda a, b: torch.full_like(a, 2) @ b % 7,
]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)), max_size=14))
def test_values_on_demand_equal_a_real_run(program):
    class Program(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("held", torch.arange(16.0).view(4, 4))

        def forward(self):
            tensors = [torch.arange(16.0, 32).view(4, 4), self.held]
            for step, first, second in program:
                tensors.append(step(tensors[first % len(tensors)], tensors[second % len(tensors)]))
            seen([tensor.tolist() for tensor in reversed(tensors)])

    results = []
    seen = results.append
    model = Program()
    count_model(model, make_options({}), kwargs={})
    model()
    assert results[0] == results[-1]
