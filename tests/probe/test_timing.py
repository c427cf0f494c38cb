import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity.analyses.probe import timing
from nncomplexity.analyses.probe.measure import calls_per_picture
from nncomplexity.report.geometry import Geometry


class Calls:
    """Calls that take the given times, on a clock of their own."""

    def __init__(self, durations):
        self.durations, self.made, self.now = iter(durations), [], 0.0

    def call(self):
        self.made.append(next(self.durations))
        self.now += self.made[-1]
        return self.made[-1]

    def run(self, function, budget):
        return function(self.call, budget, lambda: None, lambda: self.now)


def test_steady_calls_stop_long_before_the_budget():
    noise = random.Random(0)
    calls = Calls(noise.gauss(0.01, 0.0002) for _ in itertools.count())
    found = calls.run(timing.repeat, 60)
    assert found.steady and calls.now < 2
    assert found.median == pytest.approx(0.01, rel=0.01)


def test_rare_stalls_neither_move_the_median_nor_prolong_the_run():
    calls = Calls(itertools.cycle([0.01] * 19 + [0.2]))
    found = calls.run(timing.repeat, 60)
    assert (found.median, found.steady) == (0.01, True) and calls.now < 2


def test_a_machine_that_slows_down_is_never_steady():
    calls = Calls(0.001 * 1.001**n for n in itertools.count())
    assert not calls.run(timing.repeat, 5).steady
    assert calls.now - calls.made[-1] < 5 <= calls.now


def test_a_call_longer_than_the_budget_is_timed_once():
    assert Calls([30.0]).run(timing.repeat, 5) == (30.0, (30.0, 30.0), 1, False)


@pytest.mark.parametrize(("seconds", "count"), [(1 / 64, 16), (0.25, 3), (0.75, 2), (30, 1)])
def test_warm_up_takes_little_of_the_budget(seconds, count):
    calls = Calls(itertools.repeat(seconds))
    calls.run(timing.warm_up, 5)
    assert len(calls.made) == count


@given(st.lists(st.floats(0.001, 0.5), min_size=1, max_size=40), st.floats(0.01, 3))
def test_the_figures_are_numpys_of_the_calls_made(durations, budget):
    calls = Calls(itertools.cycle(durations))
    found = calls.run(timing.repeat, budget)
    assert found.calls == len(calls.made)
    assert [found.median, *found.quartiles] == pytest.approx(np.percentile(calls.made, [50, 25, 75]))


def test_steady_means_close_to_the_true_median():
    noise = np.random.default_rng(0)
    series = [noise.lognormal(0, 0.05, 60).tolist() for _ in range(400)]
    errors = [abs(np.median(each) - 1) for each in series if timing.is_steady(each)]
    assert len(errors) > 50
    assert np.mean(np.array(errors) <= timing.TOLERANCE) >= 0.95


@pytest.mark.parametrize(
    ("block", "blocks", "batch", "frames", "calls"),
    [
        ((128, 128), 510, 1, 1, 510),
        ((128, 128), 510, 4, 1, 128),
        ((128, 128), 510, 4, 2, 64),
        (None, 1, 1, 1, 1),
        (None, 1, 4, 2, 1 / 8),
        ((128, 128), None, 1, 1, None),
    ],
)
def test_calls_for_a_picture(block, blocks, batch, frames, calls):
    geometry = Geometry(
        input_shapes={}, output_shapes=[], block=block, blocks_per_picture=blocks, batch=batch, frames=frames
    )
    assert calls_per_picture(geometry) == calls
