"""Prediction, rate-distortion quantisation and the trellis do what they are for."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity.api.compress import compress, decompress
from nncomplexity.support.errors import InputError

NEXT_STATE = [(0, 2), (7, 5), (1, 3), (6, 4), (2, 0), (5, 7), (3, 1), (4, 6)]
CORRELATION = 0.8


def gaussian_bits(deviation):
    return np.log2(deviation * np.sqrt(2 * np.pi * np.e))


def kernels(shape=(64, 64, 3, 3)):
    """Each tap is 0.8 of the one before plus noise, and has the deviation 1."""
    taps = np.random.default_rng(0).normal(size=(9, *shape[:2]))
    for tap in range(1, 9):
        taps[tap] = CORRELATION * taps[tap - 1] + np.sqrt(1 - CORRELATION**2) * taps[tap]
    return taps.transpose(1, 2, 0).reshape(shape)


def bits(array, *arguments, **options):
    return 8 * compress({"w": array}, *arguments, **options).summary.tensors[0].coded_bytes / array.size


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (2, 3, 1, 0)], ids=["PyTorch", "SADL"])
def test_prediction_comes_near_the_entropy_of_correlated_kernels(axes):
    entropy = gaussian_bits(16) + 8 / 9 * np.log2(np.sqrt(1 - CORRELATION**2))
    assert entropy < bits(kernels().transpose(axes), 1 / 16) < entropy + 0.06


def test_unsigned_weights_pay_nothing_for_their_zero_point():
    weights = np.rint(np.random.default_rng(0).normal(128, 8, (64, 256))).astype(np.uint8)
    assert bits(weights) == pytest.approx(gaussian_bits(8), abs=0.06)


def test_pruned_weights_cost_little_more_than_their_entropy():
    weights = np.rint(np.random.default_rng(0).normal(0, 20, (200, 200))).astype(np.int8)
    weights[np.abs(weights) < 33] = 0
    entropy = -sum(n * np.log2(n / weights.size) for n in Counter(weights.flat).values()) / 8
    (tensor,) = compress({"w": weights}).summary.tensors
    assert tensor.entropy_bytes == pytest.approx(entropy)
    assert tensor.coded_bytes < 1.03 * entropy < 1.03 * tensor.zstd_bytes


@given(st.lists(st.floats(-9, 9).filter(bool), min_size=1, max_size=7))
def test_the_trellis_finds_the_nearest_of_all_paths(targets):
    def error(parities):
        state = total = 0
        for target, parity in zip(targets, parities, strict=True):
            total += min((target - 2 * m + np.sign(m) * (state % 2)) ** 2 for m in range(parity - 8, 9, 2))
            state = NEXT_STATE[state][parity]
        return total

    least = min(map(error, itertools.product((0, 1), repeat=len(targets))))
    compressed = compress({"w": np.array([targets])}, 1, trellis=True)
    assert ((decompress(compressed)["w"] - targets) ** 2).sum() == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize("contexts", ["predictive", "published"])
def test_the_trellis_is_smaller_at_equal_error(contexts):
    weights = {"w": kernels()}
    trellis = compress(weights, 1 / 8, trellis=True, contexts=contexts).summary
    uniform = compress(weights, np.sqrt(12 * trellis.mse), contexts=contexts).summary
    assert uniform.mse == pytest.approx(trellis.mse, rel=0.02)
    assert trellis.coded_bytes < 0.98 * uniform.coded_bytes


@pytest.mark.parametrize("trellis", [False, True])
@pytest.mark.parametrize("contexts", ["predictive", "published"])
def test_lambda_lowers_the_sum_that_it_weights(contexts, trellis):
    def cost(rate_weight):
        result = compress(
            {"w": kernels()}, 0.5, rate_weight=rate_weight, trellis=trellis, contexts=contexts
        ).summary
        return result.mse / 0.25 + 0.3 * result.bits_per_parameter

    assert cost(0.3) < cost(0)


@pytest.mark.parametrize("trellis", [False, True])
@pytest.mark.parametrize("rate_weight", [0, 0.5, 1e6])
@pytest.mark.parametrize("threshold", [0.1, 1.6])
def test_pruned_weights_stay_zero(trellis, rate_weight, threshold):
    weights = kernels((32, 32, 3, 3))
    weights[np.abs(weights) < threshold] = 0
    decoded = decompress(compress({"w": weights}, 0.1, trellis=trellis, rate_weight=rate_weight))["w"]
    assert not decoded[weights == 0].any()
    assert rate_weight > 1 or np.abs(decoded - weights).max() < 0.5


@pytest.mark.parametrize("trellis", [False, True])
def test_important_weights_get_the_smaller_error(trellis):
    weights = kernels()
    importance = np.where(np.arange(64) % 2, 100, 1).reshape(64, 1, 1)
    compressed = compress(
        {"w": weights}, 0.25, rate_weight=0.2, trellis=trellis, importance={"w": importance}
    )
    errors = (decompress(compressed)["w"] - weights) ** 2
    assert errors[:, 1::2].mean() < errors[:, ::2].mean() / 4


def test_deviations_give_each_tensor_the_published_step():
    weights = {"a": np.array([[-2.0, 1.0]]), "b": np.array([[0.5, 0.25]]), "bias": np.zeros(2)}
    deviations = {"a": np.array([[0.5, 0.1]]), "b": 0.25}
    tensors = compress(weights, deviations=deviations, fineness=10).summary.tensors
    assert [tensor.step for tensor in tensors] == pytest.approx([4 / 50, 1 / 14, 1 / 14 / 64])


@pytest.mark.parametrize(
    ("importance", "message"),
    [
        ({"v": 1}, "'v' in the importance is not a tensor"),
        ({}, "No importance for w"),
        ({"w": np.ones(2)}, "shape, 2×3, or broadcast to it. It has 2"),
        ({"w": -1}, "finite and not negative"),
        ({"w": np.nan}, "finite and not negative"),
        ({"w": 0}, "zero everywhere"),
    ],
)
def test_importance_that_does_not_fit_is_refused(importance, message):
    with pytest.raises(InputError, match=message):
        compress({"w": np.ones((2, 3))}, 0.1, rate_weight=0.1, importance=importance)
