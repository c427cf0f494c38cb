"""The published model, against a plain transcription of the method."""

import math
from collections import defaultdict

import numpy as np
import pytest

from nncomplexity.api.compress import compress, decompress


def bins(value, previous, unary=10):
    """Each bin with its context, or with None if it bypasses the models."""
    neighbour = np.sign(previous)
    yield ("non-zero", neighbour), int(value != 0)
    if not value:
        return
    yield ("sign", neighbour), int(value < 0)
    for limit in range(1, min(abs(value), unary) + 1):
        yield ("greater", limit, value < 0), int(abs(value) > limit)
    if abs(value) > unary:
        tail = bin(abs(value) - unary)[3:]
        yield from ((("prefix", place), int(place < len(tail))) for place in range(len(tail) + 1))
        yield from ((None, int(bit)) for bit in tail)


class Contexts:
    def __init__(self):
        self.estimates = defaultdict(lambda: (0.5, 0.5))
        self.previous = 0

    def bits(self, value):
        chances = [
            (sum(self.estimates[at]) / 2 if at else 0.5, bit) for at, bit in bins(value, self.previous)
        ]
        return -sum(math.log2(chance if bit else 1 - chance) for chance, bit in chances)

    def code(self, value):
        bits = self.bits(value)
        for at, bit in bins(value, self.previous):
            fast, slow = self.estimates[at]
            self.estimates[at] = fast + (bit - fast) / 64, slow + (bit - slow) / 512
        self.previous = value
        return bits


def test_the_transcription_gives_the_published_example():
    assert "".join(str(bit) for _, bit in bins(-7, 0, unary=2)) == "1 1 11 110 01".replace(" ", "")


@pytest.mark.parametrize("scale", [0.5, 4, 300])
def test_the_size_is_the_information_under_the_published_contexts(scale):
    noise = np.random.default_rng(0).laplace(0.1 * scale, scale, 4001)
    values = np.rint(noise[1:] + noise[:-1]).astype(np.int32).reshape(20, 8, 5, 5)
    contexts = Contexts()
    expected = sum(contexts.code(value) for value in values.ravel().tolist()) / 8
    (tensor,) = compress({"w": values}, contexts="published").summary.tensors
    assert tensor.coded_bytes == pytest.approx(expected, abs=2)


def test_each_value_has_the_least_cost_under_the_present_contexts():
    random = np.random.default_rng(1)
    weights, importance = random.laplace(0, 0.3, (20, 30)), random.lognormal(0, 1, (20, 30))
    step, rate_weight = 0.125, 0.4
    compressed = compress(
        {"w": weights}, step, rate_weight=rate_weight, importance={"w": importance}, contexts="published"
    )
    chosen = (decompress(compressed)["w"] / step).astype(int)
    assert np.mean(chosen != np.rint(weights / step)) > 0.1
    contexts = Contexts()
    for weight, factor, value in zip(
        weights.flat, (importance / importance.mean()).flat, chosen.flat, strict=True
    ):
        costs = {
            q: factor * (weight / step - q) ** 2 + rate_weight * contexts.bits(q) for q in range(-25, 26)
        }
        assert costs[value] <= min(costs.values()) + 0.01
        contexts.code(int(value))
