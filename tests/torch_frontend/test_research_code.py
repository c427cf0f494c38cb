"""What real research code does in `forward`, and what must be as before afterwards."""

import copy
import functools
import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from nncomplexity.analysis import count_model
from nncomplexity.errors import InputError
from nncomplexity.frontends.torch import trace, values
from nncomplexity.options import make_options

pytestmark = pytest.mark.filterwarnings("ignore")
GRIDS = {}
LAST_GRID = None


@functools.lru_cache
def memoised_grid(height):
    return torch.arange(height) * 2.0


def global_grid(x):
    global LAST_GRID
    if str(x.shape) not in GRIDS:
        GRIDS[str(x.shape)] = torch.linspace(-1, 1, x.shape[-1], device=x.device) * 2
    if LAST_GRID is None:
        LAST_GRID = torch.ones(3, 1, 1) * 2
    return x + GRIDS[str(x.shape)] + memoised_grid(x.shape[-2])[:, None] + LAST_GRID


def assign_weights(m, x):
    m.c.weight.data = m.c.weight.data * 0.5
    m.c.weight.data *= 0.5
    m.c.bias.data = torch.zeros(3)
    m.c.weight.requires_grad = False
    return x


def replace_weights(m, x):
    m.c.weight = nn.Parameter(m.c.weight.detach().flip(0))
    m.register_buffer("new", torch.ones(1))
    m.c.register_forward_hook(lambda *_: None)
    return x


def reshape_weights(m, x):
    m.spare.data = torch.ones(3, 1, 1)
    assert m.spare.shape == (3, 1, 1)
    return x + m.spare


def keep_state(m, x):
    m.history.append(x)
    m.cache["last"] = m.last = x
    m.steps += 1
    return x


def fill_in_place(m, x):
    y = torch.zeros(x.shape)
    y[:, :2] = x[:, :2]
    y[y > 0.5] = 0
    y.squeeze_(0).transpose_(1, 2).transpose_(1, 2).unsqueeze_(0)
    return y


def validate(m, x):
    torch._assert(~torch.isnan(x).any(), "a plain assert, which pytest has not rewritten")
    if x.min() < 0 or (x > 2).any():
        raise ValueError("out of range")
    return torch.distributions.Normal(x, x.exp()).cdf(x)


def use_autocast(m, x):
    with torch.autocast("cuda"), torch.autocast("cpu", enabled=False), torch.profiler.record_function("part"):
        return x + 1


def sizes_as_tensors(m, x):
    size = torch.tensor(x.shape[2:]) // 2
    half = F.interpolate(x, size=size.tolist())
    return F.interpolate(half, size=(int(size[0]) * 2, (torch.tensor([size[0], size[1]]) * 2)[1]))


def in_a_thread(m, x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x + 1))
    thread.start()
    thread.join()
    return results[0]


HABITS = {
    "global caches": lambda m, x: global_grid(x),
    "weight.data": assign_weights,
    "new parameters": replace_weights,
    "weights of a new shape": reshape_weights,
    "state": keep_state,
    "in place": fill_in_place,
    "checks": validate,
    "autocast": use_autocast,
    "sizes as tensors": sizes_as_tensors,
    "thread": in_a_thread,
    "tensor as permutation": lambda m, x: x.permute(*torch.tensor([0, 1, 2, 3])),
    "constant mask": lambda m, x: x[:, torch.arange(3) >= 0],
    "branch on a weight": lambda m, x: x if m.c.weight.abs().sum() > 0 else None,
    "numpy constants": lambda m, x: x + torch.from_numpy(np.float32(torch.ones(1).numpy() + 1)),
    "legacy": lambda m, x: (
        torch.autograd.Variable(x) + torch.Tensor(1).zero_() + torch.FloatTensor([1]) + x.new(1).zero_()
    ),
    "noise": lambda m, x: x + 0 * random.random() * np.random.rand() + (torch.rand_like(x) > 2),
    "deep copy": lambda m, x: copy.deepcopy(x) + copy.deepcopy(m.c).bias.sum(),
    "print": lambda m, x: print(x, m.c.weight, f"{x.mean():.2f}") or x,
    "checkpoint": lambda m, x: torch.utils.checkpoint.checkpoint(torch.relu, x, use_reentrant=False),
    "inference mode": lambda m, x: torch.inference_mode()(F.pad)(x, (0, 0)),
    "conversion": lambda m, x: m.double().float() and x,
    "training inside": lambda m, x: m.norm.train()(x),
}


def model_with(net, habit):
    torch.manual_seed(0)
    parts = {
        "c": nn.Conv2d(3, 3, 3, padding=1),
        "norm": nn.BatchNorm2d(3),
        "spare": nn.Parameter(torch.ones(1)),
    }
    model = net(lambda m, x: m.c(habit(m, x)), history=[], cache={}, **parts)
    model.register_buffer("steps", torch.zeros(()))
    return model


def state_of(model):
    """Identities and values of all that the model holds."""
    tensors = [
        (name, id(t), t.tolist(), t.requires_grad, t._version)
        for name, t in model.state_dict(keep_vars=True).items()
    ]
    attributes = [
        (name, id(value), len(value) if isinstance(value, dict | list) else None)
        for module in model.modules()
        for name, value in vars(module).items()
    ]
    caches = (len(GRIDS), LAST_GRID is None, memoised_grid.cache_info().currsize)
    return (
        tensors,
        attributes,
        caches,
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )


@pytest.mark.parametrize("name", HABITS)
def test_habit_is_counted_at_4k_and_does_no_damage(name, net, count, capsys, monkeypatch):
    monkeypatch.setattr(values, "free_bytes", lambda: 0)  # So that no real run can help.
    model, twin = model_with(net, HABITS[name]), model_with(net, HABITS[name])
    before = state_of(model)
    first = count(model, input="4K", convention="nnvc")
    assert (first.macs_by_kind["convolution"], first.complete, first.notes) == (3840 * 2160 * 81, True, [])
    assert state_of(model) == before
    assert count(model, input="4K", convention="nnvc") == first
    assert capsys.readouterr().out == ""
    x = torch.rand(1, 3, 8, 8)
    with torch.no_grad():
        assert torch.equal(model.eval()(x), twin.eval()(x))


def test_code_for_a_gpu_needs_none(net, count):
    def run(m, x):
        ones = torch.ones(1, device="cuda:1").cuda().to("cuda").type("torch.cuda.FloatTensor")
        return m.c(x.cuda() + ones.to(0))

    assert count(net(run, c=nn.Conv2d(3, 3, 1)), input="64x64").macs == 4096 * 9


def test_a_failure_shows_its_line_and_does_no_damage(net, count):
    def fail(m, x):
        keep_state(m, reshape_weights(m, assign_weights(m, replace_weights(m, x))))
        return x.no_such_method()

    model = model_with(net, fail)
    before = state_of(model)
    with pytest.raises(
        InputError, match=r"test_research_code.py, line \d+ \(`return x.no_such_method\(\)`\)"
    ):
        count(model, input="64x64")
    assert state_of(model) == before


class Refused(nn.Module):
    """Two branches in training, and one kernel that `eval()` makes of them."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.fused = (nn.Conv2d(3, 3, 1, bias=False) for _ in range(3))

    def train(self, mode=True):
        if not mode:
            self.fused.weight.data.copy_(self.a.weight + self.b.weight)
            self.unused = self.a.weight.flatten(1) @ self.b.weight.flatten(1)
        return super().train(mode)

    def forward(self, x):
        return self.a(x) + self.b(x) if self.training else self.fused(x)


def test_counts_in_evaluation_mode_and_gives_the_mode_back(count):
    model = nn.Sequential(Refused(), nn.Dropout().eval())
    before = state_of(model)
    assert count(model, input="8x8").macs == 64 * 9
    assert state_of(model) == before
    assert [module.training for module in model] == [True, False]


def test_a_tensor_left_in_a_hidden_cache_acts_as_the_real_one(net, count):
    hidden = threading.local()

    def run(m, x):
        if not hasattr(hidden, "ramp"):
            hidden.ramp = torch.arange(4.0) * 2
        return x + hidden.ramp

    model = net(run)
    count(model, torch.zeros(4))
    assert model(torch.ones(4)).tolist() == [1, 3, 5, 7]
    assert count(model, torch.zeros(4)).complete


def gated(m, x):
    y = m.c(x)
    return m.c(y) if x.mean() + 0 * y.mean() > 0.25 else y


def test_a_branch_on_values_runs_for_real(net, count):
    model = net(gated, c=nn.Conv2d(3, 3, 1))
    for level, calls in ((0.0, 1), (1.0, 2)):
        report = count(model, torch.full((1, 3, 8, 8), level), input="16x16")
        assert (report.macs, report.complete) == (calls * 256 * 9, True)
        assert "one path" in report.notes[0] and "x.mean()" in report.notes[0]


def test_a_branch_that_does_not_fit_is_incomplete(net, count, monkeypatch):
    monkeypatch.setattr(values, "free_bytes", lambda: 10**8)
    report = count(net(gated, c=nn.Conv2d(3, 3, 1)), input="4K")
    assert (report.macs, report.complete) == (3840 * 2160 * 9, False)
    assert "does not fit in memory" in report.gaps[0] and "x.mean()" in report.gaps[0]


def test_a_loop_that_waits_for_a_value_ends(net, count, monkeypatch):
    def wait(m, x):
        while not x.sum() > 0:
            pass

    monkeypatch.setattr(values, "free_bytes", lambda: 0)
    assert not count(net(wait), shape="1x3x1024x1024").complete


def test_shapes_that_depend_on_values(net, count):
    report = count(
        net(lambda m, x: m.f(x[x[:, 0] > 0]), f=nn.Linear(2, 5)), torch.tensor([[1.0, 0], [-1, 0], [2, 0]])
    )
    assert (report.macs, report.complete, len(report.notes)) == (2 * 10, True, 1)


def test_work_in_numpy_is_not_passed_as_zero(net, count):
    report = count(net(lambda m, x: torch.from_numpy(x.numpy() @ np.eye(4, dtype="f"))), torch.ones(4, 4))
    assert not report.complete and "NumPy" in report.gaps[0]


def test_work_that_only_an_entropy_coder_reads_is_charged(net, count):
    def decode(m):
        scales = m.hyper(torch.tensor([[[[1.0, 2.0]]]])).flatten().tolist()
        return m.synthesis(torch.tensor(scales).view(1, 3, 1, 2))

    model = net(decode, hyper=nn.Conv2d(1, 3, 1), synthesis=nn.Conv2d(3, 3, 1))
    assert count(model, kwargs={}).macs == 2 * (3 + 9)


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

    monkeypatch.setattr(trace, "MOST_NODES", 500)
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

        def forward(self, x):
            tensors = [x, self.held]
            for step, first, second in program:
                tensors.append(step(tensors[first % len(tensors)], tensors[second % len(tensors)]))
            seen([tensor.tolist() for tensor in reversed(tensors)])

    results = []
    seen = results.append
    model, x = Program(), torch.arange(16.0, 32).view(4, 4)
    count_model(model, make_options({}), (x,))
    model(x)
    assert results[0] == results[1]
