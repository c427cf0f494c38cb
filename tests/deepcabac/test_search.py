"""The searches keep the quality, and leave little size on the table."""

import numpy as np
import pytest

from nncomplexity.api.compress import compress, decompress
from nncomplexity.support.errors import InputError

RANDOM = np.random.default_rng(0)
WEIGHTS = {"w": RANDOM.laplace(0, 1, (48, 64)), "bias": RANDOM.normal(size=48)}
SENSITIVITY = RANDOM.lognormal(0, 2, (48, 64))


def fidelity(tensors):
    return -np.mean((tensors["w"] - WEIGHTS["w"]) ** 2)


def weighted_fidelity(tensors):
    return -np.average((tensors["w"] - WEIGHTS["w"]) ** 2, weights=SENSITIVITY)


@pytest.mark.parametrize("mse", [1e-9, 1e-3, 0.2])
def test_no_plain_step_beats_the_search(mse):
    found = compress(WEIGHTS, metric=fidelity, tolerance=mse)
    quality = found.summary.quality
    assert quality.value == fidelity(decompress(found)) >= -mse
    assert len(found.content) == min(trial.coded_bytes for trial in quality.trials if trial.holds)
    assert any(trial.rate_weight for trial in quality.trials)
    for step in np.sqrt(12 * mse) * 2 ** np.linspace(-0.5, 0.5, 9):
        plain = compress(WEIGHTS, step, metric=fidelity)
        assert plain.summary.quality.value < -mse or len(plain.content) > len(found.content) - 3072 / 8 / 8


def test_the_settings_found_make_the_same_stream():
    found = compress(WEIGHTS, metric=fidelity, at_least=-0.2)
    assert (
        found.content == compress(WEIGHTS, found.summary.step, rate_weight=found.summary.rate_weight).content
    )


@pytest.mark.parametrize(
    "guide", [{"importance": {"w": SENSITIVITY}}, {"deviations": {"w": 30 / SENSITIVITY**0.5}}]
)
def test_knowing_which_weights_matter_gives_a_smaller_stream(guide):
    blind = compress(WEIGHTS, metric=weighted_fidelity, tolerance=0.05)
    guided = compress(WEIGHTS, metric=weighted_fidelity, tolerance=0.05, **guide)
    assert weighted_fidelity(decompress(guided)) >= -0.05
    assert len(guided.content) < 0.9 * len(blind.content)
    assert (guided.summary.fineness is None) == ("importance" in guide)


def test_deviations_that_are_too_wide_are_made_up_for_by_fineness():
    found = compress(WEIGHTS, metric=fidelity, tolerance=1e-4, deviations={"w": 1.0})
    assert found.summary.fineness > 256
    assert -1e-4 <= fidelity(decompress(found)) < -0.7e-4


def test_a_metric_that_nothing_hurts_ends_with_no_weights():
    assert not decompress(compress(WEIGHTS, metric=lambda _: 1, tolerance=0))["w"].any()


def test_a_quality_of_nan_does_not_hold():
    def fragile(tensors):
        return 1 if fidelity(tensors) > -0.01 else np.nan

    assert fidelity(decompress(compress(WEIGHTS, metric=fragile, at_least=1))) > -0.01


def test_a_quality_out_of_reach_names_the_best():
    with pytest.raises(InputError, match=r"No stream reaches a quality of -?0; the best was -\d.*e-1\d"):
        compress(WEIGHTS, metric=fidelity, tolerance=0)


def test_a_metric_may_overwrite_the_source():
    live = {name: array.copy() for name, array in WEIGHTS.items()}

    def load_and_judge(tensors):
        live["w"][...] = tensors["w"]
        return fidelity(live)

    found = compress(live, metric=load_and_judge, tolerance=0.01)
    assert found.content == compress(WEIGHTS, metric=fidelity, tolerance=0.01).content


def test_the_plot_and_the_tables_of_a_search(tmp_path):
    found = compress(WEIGHTS, metric=fidelity, tolerance=0.01)
    found.save(tmp_path / "search.svg")
    assert "Coded size (kB)" in (tmp_path / "search.svg").read_text(encoding="utf-8")
    (chosen,) = (line for line in str(found).splitlines() if line.endswith("chosen"))
    assert chosen.split()[0] == f"{len(found.content):,}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say how finely"),
        ({"step": 0}, "--step must be a positive number"),
        ({"step": np.nan}, "--step must be a positive number"),
        ({"step": 1, "rate_weight": -1}, "--lambda must be"),
        ({"step": 1, "contexts": "publish"}, "Did you mean 'published'"),
        ({"step": 1, "min_psnr": 40}, "A search chooses the step"),
        ({"step": 1, "importance": {"w": 1}}, "Rounding ignores"),
        ({"step": 1, "exact": "wait"}, "matches no tensor"),
        ({"fineness": 3}, "Give --deviations too"),
        ({"deviations": {"w": 0}}, "finite and positive"),
        ({"tolerance": 1}, "need a metric"),
        ({"min_psnr": 40}, "cannot be run"),
        ({"metric": fidelity, "at_least": 1}, "original weights reach only"),
        ({"step": 1, "trelis": True}, "'trelis' is not a known option"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compress(WEIGHTS, **options)
