"""Decisions, selections and state. One call of `a`, `b` or `c` costs 1, 10 or 100 units."""

import collections
import io
import itertools
import logging
import math
import struct
import zlib

import numpy as np
import pytest
import torch
from torch import nn

from nncomplexity import InputError, profile
from nncomplexity.frontends import search
from nncomplexity.frontends.torch import calls, decisions, values

pytestmark = pytest.mark.filterwarnings("ignore")
PIXELS = 8 * 8
UNIT = 2 * 3 * PIXELS
REFERENCES = {}
FRAMES = 0


class Sequence:
    frames = 0


CURRENT = Sequence()


def layer(width):
    return nn.Sequential(nn.Conv2d(3, width, 1), nn.Conv2d(width, 3, 1))


def rows(width):
    return nn.Sequential(nn.Linear(3, width), nn.Linear(width, 3))


@pytest.fixture
def counted(net, count):
    def run(function, *, size="8x8", **attributes):
        parts = {"a": layer(1), "b": layer(10), "c": layer(100), "few": rows(1), "many": rows(10)}
        model = net(function, **parts, **attributes)
        model.experts = nn.ModuleList([model.a, model.c, model.b])
        return count(model, torch.zeros(1, 3, 8, 8), input=size)

    return run


def pixels(x):
    return x.flatten(2)[0].T


def opposite_conditions(m, x):
    if x.mean() > 0.5:
        m.c(x)
    if x.mean().item() <= 0.5:
        m.b(x)
    return m.a(x)


def early_break(m, x):
    for _ in range(5):
        x = m.a(x)
        if float(x.abs().max()) < 0.1:
            break
    return x


def caught(m, x):
    try:
        assert x.min() >= 0
    except AssertionError:
        return m.b(x)
    return m.a(x)


def checked(m, x):
    trips = int(x.sum())
    if trips > 3:
        raise ValueError("too many")
    for _ in range(trips):
        x = m.b(x)
    return x


def logged(m, x):
    error = (m.b(x) - x).square().mean()
    psnr = -10 * math.log10(error.item()) + np.log10(float(error))
    logging.getLogger("quiet").debug("%f", psnr)
    print(f"{psnr:.2f} %.1f" % np.mean([psnr, psnr]), int(x.argmax()))
    return x, {"psnr": round(psnr, 2), "loss": error.numpy()}


def split_by_mask(m, x):
    x = pixels(x).clone()
    busy = x.mean(-1) > 0.5
    x[busy] = m.many(x[busy])
    x[~busy] = m.few(x[~busy])
    return x


def split_by_class(m, x):
    x = pixels(x)
    classes = x.argmax(-1)
    return [part(x[classes == index]) for index, part in enumerate([m.few, m.many, m.few])]


def split_by_one_hot(m, x):
    chosen = nn.functional.one_hot(pixels(x).argmax(-1), 3).T
    return [m.many(pixels(x)[chosen[index].nonzero()[:, 0]]) for index in range(3)]


def mask_from_top_k(m, x):
    x = pixels(x)
    mask = torch.zeros(PIXELS, dtype=torch.bool).scatter(0, x[:, 0].topk(PIXELS // 2).indices, True)
    return m.many(x[mask].view(PIXELS // 2, 3))


def coded(m, x):
    symbols = m.b(x).round().int()
    packed = struct.pack(f"{symbols.numel()}i", *symbols.flatten().tolist())
    return packed, np.clip(symbols.numpy() + 128, 0, 255).astype(np.uint8).tobytes()


def rate_control(m, x):
    for _ in range(4):
        stream = zlib.compress(m.b(x).int().numpy().tobytes())
        if len(stream) * 8 < 5000:
            break
    return struct.pack(f">I{len(stream)}s", len(stream), stream)


def measured_otherwise(m, x):
    file = io.BytesIO()
    file.write(zlib.compress(m.a(x).int().numpy().tobytes()))
    return m.b(x) if file.tell() > 5000 else x


def shifted_window(m, x):
    start = int(x.mean().clamp(0, 4))
    m.b(x[:, :, start : start + 4])
    return x


WORST = {
    "if": (lambda m, x: m.a(x) if x.std() < 1 else m.b(x), 10),
    "item": (lambda m, x: m.a(x) if 2 * x.std().item() + 1 < 2 else m.b(x), 10),
    "float": (lambda m, x: m.a(x) if math.sqrt(float(x.std())) < 2 else m.b(x), 10),
    "argmax": (lambda m, x: m.experts[x.mean((2, 3)).argmax()](x), 100),
    "an index with no bound": (lambda m, x: m.experts[int(x.sum())](x), 100),
    "a clamped index": (lambda m, x: m.experts[::2][int(x.sum().clamp(0, 1))](x), 10),
    "a key": (lambda m, x: {0: m.a, 1: m.b, 2: m.a}[x.mean((2, 3)).argmax().item()](x), 10),
    "a name": (lambda m, x: m.experts.get_submodule(f"{x.mean((2, 3)).argmax().item()}")(x), 100),
    "a list of modes": (lambda m, x: [m.experts[i](x) for i in x[0, :, 0, :2].argmax(0).tolist()], 200),
    "a condition that cannot hold": (lambda m, x: m.c(x) if x.sigmoid().mean() > 2 else m.a(x), 1),
    "opposite conditions": (opposite_conditions, 101),
    "equal": (lambda m, x: m.b(x) if torch.equal(x, x.flip(3)) else x, 10),
    "break": (early_break, 5),
    "caught": (caught, 10),
    "a check bounds a loop": (checked, 30),
    "a path that cannot run": (lambda m, x: m.c(x[:, :2]) if x.mean() > 0 else m.a(x), 1),
    "logged": (logged, 10),
    "scaled by its peak": (lambda m, x: m.b(x / float(x.max())).clamp(max=x.max().item()), 10),
    "a mask": (lambda m, x: m.many(pixels(x)[pixels(x)[:, 0] > 0]), 10),
    "masked_select": (lambda m, x: m.many(x.masked_select(x > 0).view(-1, 3)), 10),
    "a fallback for no selection": (lambda m, x: m.a(x) if len(x[x > 0]) else m.b(x), 10),
    "a mask and its opposite": (split_by_mask, 10),
    "classes": (split_by_class, 10),
    "one-hot classes": (split_by_one_hot, 10),
    "a mask from top-k": (mask_from_top_k, 5),
    "top-k of a count": (lambda m, x: m.many(pixels(x).topk(int((x[:, 0] > 0).sum()), 0).values), 10),
    "a slice to a count": (lambda m, x: m.many(pixels(x)[: x.sum().long()]), 10),
    "a window": (shifted_window, 5),
    "unique": (lambda m, x: m.many(pixels(x).unique(dim=0)), 10),
    "coded": (coded, 10),
    "rate control": (rate_control, 40),
}


@pytest.mark.parametrize("name", WORST)
def test_the_worst_path_is_charged_without_a_real_run(name, counted, monkeypatch):
    monkeypatch.setattr(values.Plan, "run", only_constants(values.Plan.run))
    function, units = WORST[name]
    report = counted(function)
    assert (report.macs, report.gaps) == (units * UNIT, [])
    assert "float" not in globals() and math.__name__ == "math"


def only_constants(run):
    def checked_run(plan, operands, seed):
        assert "conv" not in plan.name
        return run(plan, operands, seed)

    return checked_run


def until_steady(m, x):
    while True:
        x = m.a(x)
        if x.max() < 1:
            return x


def waits(m, x):
    while not x.sum() > 0:
        pass


def rivals_meet(m, x):
    busy = pixels(x)[:, 0] > 0
    return pixels(x)[busy] @ pixels(x)[~busy].T


def loop_on_a_count(m, x):
    return [m.a(x) for _ in range(int(x.sum()))]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (until_steady, "no bound"),
        (waits, "no bound"),
        (loop_on_a_count, "no bound"),
        (rivals_meet, "mixture"),
        (measured_otherwise, "size of its stream"),
        (lambda m, x: m.b(x).no_such_method() if x.mean() > 0 else x, "no_such_method"),
        (lambda m, x: m.many(pixels(x)[x[0, 0].flatten() > 0].view(5, 3)), "largest sizes"),
        (lambda m, x: nn.functional.interpolate(x, scale_factor=x.mean().item()), "cannot be followed"),
        (lambda m, x: x.int().numpy() @ np.ones((8, 8), int), "NumPy"),
        (lambda m, x: m.b(x) if x.int().numpy().max() > 0 else x, "many values"),
    ],
)
def test_what_cannot_be_bounded_is_incomplete(function, cause, counted, monkeypatch):
    monkeypatch.setattr(decisions, "MOST_TRIPS", 20)
    assert cause in " ".join(counted(function).gaps)


def test_a_fault_on_every_path_is_bad_input(counted):
    with pytest.raises(InputError, match="no_such_method"):
        counted(lambda m, x: (m.a(x) if x.mean() > 0 else x).no_such_method())


def test_the_report_shows_both_ends_with_their_lines(counted):
    paths = counted(opposite_conditions).paths
    assert (paths.worst.macs, paths.cheapest.macs) == (101 * UNIT, 11 * UNIT)
    (worst,), (cheapest,) = paths.worst.decisions, paths.cheapest.decisions
    assert (worst.answer, cheapest.answer) == ("true", "false")
    assert worst.place.startswith("test_paths.py, line") and "`if x.mean() > 0.5:`" in worst.place


def test_each_figure_takes_its_own_path(net, count):
    wide, deep = layer(20), nn.Conv2d(3, 3, 9, padding=4)
    x = torch.zeros(1, 3, 8, 8)
    report = count(net(lambda m, x: m.wide(x) if x.mean() > 0 else m.deep(x), wide=wide, deep=deep), x)
    assert (report.macs, report.memory.bytes) == (PIXELS * 9 * 81, PIXELS * 23 * 4)
    assert report.traffic_bytes == 4 * (3 * PIXELS + 1 + 2 * 23 * PIXELS)
    assert (report.conv_layers, report.unused_parameters, report.idle_modules) == (3, 0, [])
    assert sum(row.parameters for row in report.layers) == report.parameters == 80 + 63 + 732


class Gated(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.body = nn.Conv2d(3, 1, 1), layer(width)

    def forward(self, x):
        return x if self.gate(x).mean() > 0 else x + self.body(x)


def test_a_decision_inside_another_is_joined_too(counted):
    def run(m, x):
        for index in range(16):
            mode = x[0, :, index // 8, index % 8].argmax().item()
            (m.a if mode == 0 else m.c if mode == 1 else m.b)(x)
        return x

    report = counted(run)
    assert (report.macs, report.paths.cheapest.macs, report.gaps) == (1600 * UNIT, 16 * UNIT, [])


def test_independent_decisions_do_not_multiply(count):
    model, runs = nn.Sequential(*(Gated(1 + index % 3) for index in range(24))), []
    note = runs.append  # A list that the model's code names would be put back.
    model.register_forward_pre_hook(lambda *_: note(1))
    report = count(model, shape="1x3x8x8")
    assert (report.macs, report.gaps) == (48 * UNIT + 24 * 3 * PIXELS, [])
    assert report.paths.cheapest.macs == 24 * 3 * PIXELS
    assert 2 < len(runs) < 100


@pytest.mark.parametrize(("most_runs", "is_complete"), [(128, True), (100, False)])
def test_decisions_that_cannot_be_joined_stop_at_the_limit(counted, monkeypatch, most_runs, is_complete):
    def run(m, x):
        flags = [bool(x[0, 0, 0, index] > 0) for index in range(7)]
        return m.c(x) if flags == [True, False, False, True, True, False, True] else x

    monkeypatch.setattr(search, "MOST_RUNS", most_runs)
    report = counted(run)
    assert (report.macs == 100 * UNIT and not report.gaps) if is_complete else "limit" in report.gaps[0]


def intra_then_inter(m, x):
    y = m.a(x) if m.held is None else m.b(x + m.held)
    m.held = y
    return y


def every(period):
    def run(m, x):
        m.held += 1
        return m.c(x) if m.held % period == 0 else m.a(x)

    return run


def after_twenty(m, x):
    m.held += 1
    return m.b(x) if m.held > 20 else m.a(x)


def counts_down(m, x):
    m.held -= 1
    return m.b(x) if m.held == 0 else m.a(x)


def in_a_cycle(m, x):
    m.held = (m.held + 1) % 7
    return m.b(x) if m.held == 6 else m.a(x)


def last_three(m, x):
    m.held.append(x)
    return [m.b(each) for each in list(m.held)[-3:]]


def long_history(m, x):
    m.held.append(x)
    return m.b(x) if len(m.held) >= 30 else m.a(x)


def log_of_rates(m, x):
    m.held.append(m.a(x).mean().item())
    return x


def scene_cut(m, x):
    y = m.c(x) if m.held else m.a(x)
    m.held = bool(x.mean() > 0)
    return y


def in_a_global(m, x):
    y = m.b(REFERENCES["last"]) if REFERENCES else m.a(x)
    REFERENCES["last"] = y
    return y


def counts_in_a_global(m, x):
    global FRAMES
    FRAMES += 1
    return m.b(x) if FRAMES % 8 == 0 else m.a(x)


def counts_in_a_class(m, x):
    Sequence.frames += 1
    return m.b(x) if Sequence.frames % 8 == 0 else m.a(x)


def counts_in_an_object(m, x):
    CURRENT.frames += 1
    return m.b(x) if CURRENT.frames % 8 == 0 else m.a(x)


STATES = {
    "a global counter": (counts_in_a_global, lambda: None, (1, 10, 10)),
    "a counter of a class": (counts_in_a_class, lambda: None, (1, 10, 10)),
    "a counter in a global object": (counts_in_an_object, lambda: None, (1, 10, 10)),
    "a reference": (intra_then_inter, lambda: None, (1, 10, 10)),
    "an intra period": (every(32), lambda: 0, (1, 100, 100)),
    "a period in a tensor": (every(6), lambda: torch.zeros((), dtype=torch.long), (1, 100, 100)),
    "a warm-up": (after_twenty, lambda: 0, (1, 10, 10)),
    "a count-down": (counts_down, lambda: 12, (1, 1, 10)),
    "a cycle": (in_a_cycle, lambda: 0, (1, 10, 10)),
    "a list that grows": (last_three, list, (10, 30, 30)),
    "a bounded list": (last_three, lambda: collections.deque(maxlen=2), (10, 20, 20)),
    "the length of a list": (long_history, list, (1, 10, 10)),
    "an earlier decision": (scene_cut, lambda: False, (1, 100, 100)),
    "a global": (in_a_global, lambda: None, (1, 10, 10)),
}


@pytest.mark.parametrize("name", STATES)
def test_the_costliest_call_is_charged(name, counted):
    function, held, units = STATES[name]
    report = counted(function, held=held())
    assert (report.gaps, REFERENCES, FRAMES, Sequence.frames, CURRENT.frames) == ([], {}, 0, 0, 0)
    figures = (report.paths.first_call_macs, report.paths.steady_call_macs, report.macs)
    assert figures == tuple(each * UNIT for each in units)


def test_a_state_that_cannot_be_read_is_incomplete(counted):
    report = counted(lambda m, x: m.b(x) if next(m.held) == 99 else x, held=itertools.count())
    assert "itertools.count" in report.gaps[0]


def test_a_log_is_no_state(counted):
    log = []
    report = counted(log_of_rates, held=log)
    assert (report.macs, report.gaps, report.paths, log) == (UNIT, [], None, [])


@pytest.mark.parametrize(("period", "is_complete"), [(16, True), (24, False)])
def test_a_state_must_repeat_within_the_limit(counted, monkeypatch, period, is_complete):
    monkeypatch.setattr(calls, "MOST_STATES", 20)
    assert counted(every(period), held=0).exact is is_complete


def test_a_cost_that_grows_for_ever_is_incomplete(counted, monkeypatch):
    monkeypatch.setattr(calls, "MOST_STATES", 20)
    report = counted(lambda m, x: m.held.append(x) or m.a(torch.cat(m.held)), held=[])
    assert "has not repeated" in report.gaps[0]


@pytest.mark.parametrize("scale", [1, 4])
def test_a_module_that_has_run_is_counted_at_the_size_asked_for(net, scale):
    def run(m, x):
        feature = m.a(x)[:, :, ::scale, ::scale]
        m.held = feature if m.held is None else m.b(feature + m.held)
        return x

    model, x = net(run, a=layer(1), b=layer(16), held=None), torch.zeros(1, 3, 8, 8)
    with torch.no_grad():
        model(x)
    held = model.held
    report = profile(model, (x,), input="64x32", convention="core")
    assert (report.macs_per_pixel, report.complete) == (str(6 + 96 // scale**2), True)
    assert model.held is held and held.shape[-1] == 8 // scale
