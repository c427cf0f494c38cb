from itertools import accumulate

import bjontegaard
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from nncomplexity.ctc.bd_rate import CurveError, bd_rate

steps = st.lists(st.tuples(st.floats(10, 5000), st.floats(0.1, 6)), min_size=2, max_size=7)


def curve(increments):
    rates, qualities = zip(*increments, strict=True)
    return list(accumulate(rates)), [30 + quality for quality in accumulate(qualities)]


@given(steps, steps)
def test_agrees_with_the_bjontegaard_package(first, second):
    anchor, test = curve(first), curve(second)
    assume(max(anchor[1][0], test[1][0]) + 0.01 < min(anchor[1][-1], test[1][-1]))
    expected = bjontegaard.bd_rate(*anchor, *test, "pchip", require_matching_points=False, min_overlap=0)
    found = bd_rate(list(zip(*anchor, strict=True))[::-1], list(zip(*test, strict=True)))
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@given(steps, st.floats(0.2, 5))
def test_a_common_factor_on_the_rates_is_the_bd_rate(increments, factor):
    anchor = list(zip(*curve(increments), strict=True))
    test = [(rate * factor, quality) for rate, quality in anchor]
    assert bd_rate(anchor, test) == pytest.approx(100 * (factor - 1), abs=1e-9)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ([(1, 40), (2, 41)], "do not overlap"),
        ([(1, 32), (2, 41)], "do not overlap"),
        ([(1, 31)], "fewer than two"),
        ([(1, 31), (2, 30.5), (3, 33)], "does not rise"),
        ([(1, 31), (1, 32)], "does not rise"),
        ([(0, 31), (1, 32)], "not positive"),
    ],
)
def test_curves_without_a_bd_rate(test, words):
    with pytest.raises(CurveError, match=words):
        bd_rate([(1, 30), (2, 32)], test)
