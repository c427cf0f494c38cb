"""Models that mix ordinary habits. `benchmarks/geometry.py` runs many more."""

from collections import Counter

import pytest

pytest.importorskip("torch")

from tests.geometry.judging import judge


def test_none_is_wrong_and_the_message_settles_the_rest():
    verdicts = {seed: judge(seed) for seed in range(100)}
    assert {seed: each for seed, each in verdicts.items() if each not in ("right", "withheld")} == {}
    assert Counter(verdicts.values())["right"] >= 85
