"""What real research code does in `forward`, and what must be as before afterwards."""

import copy
import functools
import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nncomplexity.frontends.torch import values
from nncomplexity.frontends.torch.load import load_torch
from nncomplexity.options import Options
from nncomplexity.support.errors import InputError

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


def test_changes_between_two_runs_are_the_users_and_stay(net):
    module = model_with(net, keep_state)
    model = load_torch(module, None, None, Options())
    module.cache["mine"] = module.threshold = 1
    model.lower({"input": (1, 3, 8, 8)})
    assert (module.cache, module.threshold) == ({"mine": 1}, 1)
