"""The calls of a module that keeps a state. `a`, `b` and `c` cost 1, 10 and 100."""

import collections
import math
import types

import pytest
import torch
from torch import nn

from nncomplexity import profile
from nncomplexity.frontends.torch import calls
from tests.torch_frontend.conftest import Net
from tests.worst_case.modules import X, counted, ends

pytestmark = pytest.mark.filterwarnings("ignore")


def stepping(update, is_costly):
    def run(m, x):
        update(m, x)
        return (m.b if is_costly(m.held) else m.a)(x)

    return run


def add(step):
    def update(m, x):
        m.held = m.held + step

    return update


def bump(m, x):
    m.held["inner"].n += 1


def turn(m, x):
    m.held = m.held.roll(1)


def accumulate(m, x):
    m.held += 1


def flip(m, x):
    m.held = "odd" if m.held == "even" else "even"


def double(m, x):
    m.held = min(2 * m.held, 64)


def count_inside(m, x):
    m.held = {"frames": m.held["frames"] + 1, "last": types.SimpleNamespace(picture=x)}


def shift(m, x):
    m.held = [*m.held[1:], "seen"]


def in_a_pair(m, x):
    m.held = (min(m.held[0] + 1, 9), x)


def grow(m, x):
    m.held = torch.cat([m.held, x])[-4:]


@pytest.mark.parametrize(
    ("update", "is_costly", "held", "call", "steady"),
    [
        (add(1), lambda n: n == 5, lambda: 0, 5, 1),
        (add(0.5), lambda n: n > 3, lambda: 0.0, 7, 10),
        (add(1), lambda n: n // 3 % 2, lambda: 0, 3, 10),
        (add(1), lambda n: (0, 0, 0, 0, 1)[n % 5], lambda: 0, 4, 10),
        (add(1), lambda n: f"{n % 5}" == "4", lambda: 0, 4, 10),
        (add(1), lambda n: f"{n}" and n == 6, lambda: 0, 6, 1),
        (add(1), lambda n: n == 6, lambda: torch.zeros(1), 6, 1),
        (accumulate, lambda n: n.item() >= 6, lambda: torch.zeros(1, 1), 6, 10),
        (bump, lambda held: held["inner"].n == 6, lambda: {"inner": types.SimpleNamespace(n=0)}, 6, 1),
        (count_inside, lambda held: held["frames"] % 7 == 0, lambda: {"frames": 0}, 7, 10),
        (shift, lambda held: held[0] == "seen", lambda: ["new"] * 4, 4, 10),
        (in_a_pair, lambda held: held[0] == 7, lambda: (0, None), 7, 1),
        (flip, lambda word: word == "even", lambda: "even", 2, 10),
        (double, lambda n: n == 32, lambda: 1, 5, 1),
        (grow, lambda held: len(held) == 3, lambda: torch.zeros(0, 1), 3, 1),
        (lambda m, x: m.held.append(x), lambda held: len(held) == 5, list, 5, 1),
        (lambda m, x: m.held.append(1), lambda held: len(held) % 6 == 0, list, 6, 10),
        (
            lambda m, x: m.held.append(x),
            lambda held: len(held) == 5,
            lambda: collections.deque(maxlen=5),
            5,
            10,
        ),
        (lambda m, x: m.held.add(min(len(m.held), 3)), lambda held: len(held) == 3, set, 3, 1),
    ],
)
def test_the_first_costly_call_and_the_steady_one(update, is_costly, held, call, steady):
    report = counted(stepping(update, is_costly), held=held())
    paths = report.paths
    assert (report.macs, report.gaps) == (10, [])
    assert (paths.worst.call, paths.first_call_macs, paths.steady_call_macs) == (call, 1, steady)


def test_a_tensor_of_several_values_that_keeps_changing_may_hold_any():
    report = counted(stepping(turn, lambda held: held[0] == 9), held=torch.arange(40.0))
    assert (report.macs, report.gaps) == (10, [])


def test_a_first_call_that_costs_most_is_shown():
    paths = counted(stepping(add(1), lambda n: n == 1), held=0).paths
    assert (paths.first_call_macs, paths.steady_call_macs, paths.cheapest.call) == (10, 1, 2)


def test_a_held_tensor_takes_memory_for_the_whole_call():
    def run(m, x):
        y = m.c(x).sum()
        y = y if m.held is None else y + m.held.sum()
        m.held = m.b(x)
        return y

    assert counted(run, held=None).memory.bytes == 4 * (1 + 100 + 1 + 10)


def test_what_a_call_leaves_stays_in_memory_to_its_end():
    def run(m, x):
        m.held = m.b(x)
        return m.c(x)

    assert counted(run, held=None).memory.bytes == 4 * (1 + 10 + 100)


@pytest.mark.parametrize(("limit", "value"), [("MOST_STATES", 4), ("MOST_TRACED", 6)])
def test_the_gap_of_a_long_state_tells_the_calls_and_the_remedy(monkeypatch, limit, value):
    monkeypatch.setattr(calls, limit, value)
    (gap,) = counted(stepping(add(1), lambda n: n == 50), held=0).gaps
    assert gap.startswith("The ") and gap.endswith("--method.") and (value == 6 or "after 4 calls" in gap)


def test_two_lists_are_two_states():
    def run(m, x):
        m.short.append(x)
        m.long.extend([x, x])
        return (m.b if len(m.short) == 9 and len(m.long) == 18 else m.a)(x)

    assert counted(run, short=[], long=[]).paths.worst.call == 9


def test_an_attribute_that_is_cleared_is_a_state():
    def run(m, x):
        y, m.held = (m.a if m.held else m.b)(x), None
        return y

    assert counted(run, held="first").paths.steady_call_macs == 10


def test_a_buffer_that_calls_replace_is_no_weight():
    def run(m, x):
        m.held = m.a(x + m.held.sum())
        return m.held

    module = Net(run, a=nn.Linear(1, 1, bias=False))
    module.register_buffer("held", torch.ones(5, 7))
    (report,) = profile(module, (X,), convention="core").models
    assert (report.macs, report.parameters, report.gaps) == (1, 1, [])


def test_a_counter_is_part_of_the_state_in_a_joined_search(either_search):
    def run(m, x):
        m.held += 1
        step = m.held + (1 if x.sum() > 0 else 0)
        if x.exp().sum() > 3:
            m.a(x)
        return (m.c if step == 4 else m.b)(x)

    report = counted(run, held=0)
    assert (ends(report), report.paths.worst.call) == ((10, 101, []), 3)


def test_a_joined_search_tells_the_steady_call_too(either_search):
    def run(m, x):
        for step in range(4):
            (m.b if (x + step).sum() > 0 else m.a)(x)
        y, m.held = (m.c if m.held else m.a)(x), False
        return y

    paths = counted(run, held=True).paths
    assert (paths.first_call_macs, paths.steady_call_macs, paths.cheapest.macs) == (140, 41, 5)


@pytest.mark.parametrize("size", [1, 2, 64])
def test_a_small_tensor_that_is_written_with_its_own_values_is_no_state(size):
    runs = []
    note = runs.append

    def run(m, x):
        note(m.held.fill_(3))
        m.other = torch.full((size,), 2.0)
        return m.a(x)

    counted(run, held=torch.full((size,), 3.0), other=torch.full((size,), 2.0))
    assert len(runs) == 1


def test_a_tensor_that_was_only_moved_is_described_as_it_was():
    def run(m, x):
        m.held = (m.held[1], m.held[0])
        return (m.b if len(m.held[0]) == 2 else m.a)(x)

    paths = counted(run, held=(torch.zeros(2), torch.zeros(3))).paths
    assert (paths.worst.call, paths.steady_call_macs) == (2, 10)


def test_a_list_is_known_by_the_kinds_of_its_items():
    def run(m, x):
        m.held.append({"I": "P", "P": "B", "B": "b", "b": "c", "c": "d", "d": "I"}[m.held[-1]])
        return (m.b if m.held[-1] == "I" else m.a)(x)

    assert counted(run, held=["I"]).paths.worst.call == 6


def test_a_held_feature_is_resized_and_a_constant_beside_it_is_not():
    def run(m, x):
        m.held = m.conv(x + m.held)
        return nn.functional.conv2d(m.held, m.kernel, padding=1)

    module = Net(run, conv=nn.Conv2d(3, 3, 1), held=torch.zeros(1, 3, 8, 8), kernel=torch.rand(3, 3, 3, 3))
    report = profile(module, (torch.zeros(1, 3, 8, 8),), input="32x16", convention="core")
    assert (report.macs_per_pixel, report.complete) == ("90", True)


def test_a_hook_that_each_call_registers_anew_is_one_state():
    def run(m, x):
        if m.held:
            m.held.remove()
        m.held = types.SimpleNamespace(remove=m.a._forward_hooks.clear)
        m.a.register_forward_hook(print_nothing)
        return m.a(x)

    def print_nothing(*_):
        return None

    assert ends(counted(run, held=None)) == (1, 1, [])


def test_a_held_tensor_that_a_call_leaves_alone_stays_as_it_was_left():
    def run(m, x):
        m.frames += 1
        if m.frames % 4 == 1:
            m.held = m.b(x)
        return (m.c if m.frames % 4 == 0 and m.held.sum() > 0 else m.a)(x)

    assert ends(counted(run, held=None, frames=0)) == (1, 100, [])


def test_a_function_of_a_counter_is_computed():
    report = counted(stepping(double, lambda n: math.log2(n) == 9), held=1)
    assert (report.macs, report.gaps) == (1, [])


def test_a_joined_search_keeps_apart_the_paths_that_leave_other_states(either_search):
    def run(m, x):
        y = (m.c if m.held else m.a)(x)
        m.held = bool(x.sum() > 0)
        return m.b(x) if x.exp().sum() > 3 else y

    assert ends(counted(run, held=False)) == (1, 110, [])


def test_a_counter_in_a_tuple_is_known_by_its_value():
    def run(m, x):
        m.frames = (m.frames + 1) % 5
        y, m.held = (m.b if m.held[0] == 4 else m.a)(x), (m.frames,)
        return y

    assert counted(run, frames=0, held=(0,)).paths.worst.call == 5
