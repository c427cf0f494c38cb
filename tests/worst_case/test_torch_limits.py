"""Loops, coders and paths that fail. `a`, `b` and `c` cost 1, 10 and 100."""

import io
import itertools
import re
import struct
import zlib

import numpy as np
import pytest
import torch
from torch import nn

from nncomplexity import InputError, profile
from nncomplexity.frontends.torch import decisions, questions
from tests.torch_frontend.conftest import Net
from tests.worst_case.modules import X, counted, ends

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("bound", "is_complete"), [(5, True), (6, False)])
def test_a_while_loop_may_take_the_limit_of_trips(monkeypatch, bound, is_complete):
    def run(m, x):
        trips = 0
        while True:
            if trips == bound or x.sum() > 0:
                return x
            x, trips = m.a(x), trips + 1

    monkeypatch.setattr(decisions, "MOST_TRIPS", 5)
    report = counted(run)
    assert (report.macs == 5 and not report.gaps) if is_complete else ", a loop waits" in report.gaps[0]


def test_a_for_loop_may_take_more(monkeypatch):
    def run(m, x):
        for _ in range(8):
            x = m.a(x)
            if x.sum() > 0 and x.sum() > 0:
                break
        return x

    monkeypatch.setattr(decisions, "MOST_TRIPS", 5)
    assert ends(counted(run)) == (1, 8, [])


@pytest.mark.parametrize(("cases", "is_complete"), [(3, True), (64, False)])
def test_an_index_without_a_bound_is_tried_until_it_fails(cases, is_complete):
    report = counted(lambda m, x: [*[m.a] * (cases - 1), m.b][x.sum().long().item()](x))
    assert (report.macs, report.exact) == (10, is_complete)


def test_at_most_three_gaps_of_one_run_are_listed():
    def run(m, x):
        x.numpy()
        (x + 1).numpy()
        (x + 2).numpy()
        (x + 3).numpy()
        return x

    assert len(counted(run).gaps) == 3


class RangeCoder:
    def put(self, symbols):
        stream = bytearray()
        for each in symbols:
            stream.append(1 if each > 0 else 0)
        return bytes(stream)


def through_a_coder(m, x):
    stream = RangeCoder().put(m.c(x).int().numpy().ravel())
    return m.a(torch.from_numpy(np.frombuffer(stream, np.uint8).astype(np.float32)).view(-1, 1))


def packs_each(m, x):
    return [struct.pack("i", each) for each in m.c(x).int().numpy().ravel().tolist()]


def by_length(convert, costly=lambda stream: len(stream) > 900):
    def run(m, x):
        stream = convert(zlib.compress(m.a(x).int().numpy().tobytes()))
        assert f"{len(stream)}".isdigit()
        return m.b(x) if costly(stream) else x

    return run


@pytest.mark.parametrize(
    ("function", "cheapest", "worst"),
    [
        (through_a_coder, 200, 200),
        (packs_each, 100, 100),
        (by_length(bytes), 1, 11),
        (by_length(bytes, lambda stream: 1 < len(stream) < 2), 1, 1),
        (by_length(bytearray), 1, 11),
        (by_length(lambda stream: np.frombuffer(stream, np.uint8)), 1, 11),
        (by_length(lambda stream: np.frombuffer(stream, np.int8)), 1, 1),
        (by_length(lambda stream: np.frombuffer(stream, np.uint8)[None]), 1, 1),
        (by_length(bytes, lambda stream: len(stream) < 0), 1, 1),
        (by_length(bytes, lambda stream: len(stream) == 0), 1, 11),
        (by_length(bytes, lambda stream: len(stream) > 9 and len(stream) < 5), 1, 1),
    ],
)
def test_symbols_and_streams(function, cheapest, worst):
    assert ends(counted(function)) == (cheapest, worst, [])


def test_work_on_a_number_that_python_has_read_depends_on_the_data():
    def run(m, x):
        kernel = torch.full((7, 1), x.sum().item()) @ m.a.weight
        return nn.functional.linear(x, kernel), nn.functional.linear(
            x, torch.tensor([[x.sum().item()]]) @ m.a.weight
        )

    assert counted(run).macs == 7 + 7 + 1 + 1


@pytest.mark.parametrize("limit", [0, 1 << 24])
def test_a_costly_constant_is_computed_when_it_decides(monkeypatch, limit):
    monkeypatch.setattr(questions, "QUICKLY_COMPUTED", limit)

    def run(m, x):
        total, count = (torch.ones(4) * 0.5).sum().item(), (torch.ones(4).long() * 2).sum().item()
        assert (f"{total}", f"{count}", np.sqrt(total * 2)) == ("2.0", "8", 2)
        return [(m.b if total == 2 else m.c)(x) for _ in range(count)]

    assert ends(counted(run)) == (80, 80, [])


def failing(error):
    def run(m, x):
        if x.sum() > 0:
            m.c(x)
            error(m, x)
        return m.a(x)

    return run


def raising(kind):
    def error(m, x):
        raise kind("no")

    return error


@pytest.mark.parametrize(
    ("error", "gap"),
    [
        (raising(ValueError), ""),
        (raising(AssertionError), ""),
        (raising(type("EinopsError", (Exception,), {})), ""),
        (lambda m, x: m.a(m.b(x)), ""),
        (raising(OSError), "On one of its paths, "),
        (lambda m, x: int("no"), "On one of its paths, "),
        (lambda m, x: m.a(x.expand(2, 1)[x.expand(2, 1) > 1]), "With the largest sizes "),
    ],
)
def test_a_path_that_does_not_fit_is_none_and_another_failure_is_a_gap(error, gap):
    report = counted(failing(error))
    assert report.gaps[0].startswith(gap) if gap else (report.macs, report.gaps) == (1, [])


def test_a_check_that_no_value_passes_is_bad_input():
    def run(m, x):
        assert x.sigmoid().sum() > 2, "never"

    with pytest.raises(InputError, match="never"):
        counted(run)


class Merges(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Parameter(torch.ones(1, 9)), nn.Parameter(torch.ones(9, 1))

    def train(self, mode=True):
        self.unused = torch.ones(50, 50) @ torch.ones(50, 50)
        self.offset = (self.left @ self.right).exp()
        return super().train(mode)

    def forward(self, x):
        return x + self.offset


def test_what_eval_computes_belongs_to_the_call_only_if_it_is_read():
    assert profile(Merges(), (X,), convention="core").models[0].macs == 9


def test_keywords_reach_every_run():
    module = Net(lambda m, x, *, gate: m.a(x) if gate.sum() > 0 else x, a=nn.Linear(1, 9))
    assert profile(module, (X,), {"gate": X}, convention="core").models[0].macs == 9


def test_a_loop_that_asks_what_is_settled_may_go_on_while_it_has_news(monkeypatch):
    def run(m, x):
        steps = 0
        while steps < 4:
            for _ in range(3):
                bool(x.sum() > 0)
            x, steps = m.a(x), steps + 1
        return x

    monkeypatch.setattr(decisions, "MOST_TRIPS", 5)
    assert ends(counted(run)) == (4, 4, [])


@pytest.mark.parametrize(
    ("error", "start"),
    [
        (lambda m, x: x[x > 0].no_such_method(), "With the largest"),
        (lambda m, x: x.no_such_method(), "On one of"),
    ],
)
def test_a_failure_after_a_selection_may_come_from_its_size(error, start):
    (gap,) = counted(failing(error)).gaps
    assert gap.startswith(start) and "no_such_method" in gap


def test_a_loop_that_no_answer_ends_is_stopped(monkeypatch):
    def run(m, x):
        while True:
            x = m.a(x)
            bool(x.sum() > 0)

    monkeypatch.setattr(decisions, "MOST_TRIPS", 5)
    first, second = counted(run).gaps
    assert ", a loop waits" in first and ". Give it" in first and "the loop does not end" in second


def test_a_gap_is_made_of_sentences():
    def measures(m, x):
        file = io.BytesIO(zlib.compress(x.int().numpy().tobytes()))
        return m.b(x) if file.tell() > 5 else x

    for report in (counted(measures), counted(lambda m, x: x + next(m.held), held=itertools.count())):
        (gap,) = report.gaps
        assert all(re.match("[A-Z][a-z]", sentence) for sentence in gap.split(". ")) and "None" not in gap
        assert gap.endswith(".") and not re.search(r"\b[A-Z]{2}", gap)


def test_a_key_that_is_missing_does_not_rule_out_later_ones():
    report = counted(lambda m, x: {0: m.a, 2: m.c}[x.sum().long().clamp(0, 70).item()](x))
    assert report.macs == 100


def test_an_index_that_works_does_not_rule_out_later_ones_when_its_path_fails():
    def run(m, x):
        part = (m.a, m.b, m.c)[x.sum().long().item()]
        return m.a(part(x)) if part is m.b else part(x)

    assert counted(run).macs == 100


@pytest.mark.parametrize(("most", "is_gap"), [(9, False), (99, True)])
def test_a_path_that_fails_at_a_size_that_we_chose_is_a_gap(most, is_gap):
    def run(m, x):
        return m.b(torch.zeros(x.repeat(1, most).argmax().item() + 1) + x)

    assert bool(counted(run).gaps) is is_gap
