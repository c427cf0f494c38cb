import json

import onnx
import pytest

import nncomplexity
from nncomplexity.analyses.probe import gpu
from nncomplexity.report.measured import ProbeOptions, make_probe_options
from nncomplexity.support import machine
from nncomplexity.support.errors import InputError
from tests.probe.models import fan_out, fan_out_bytes
from tests.versions import needs

QUICK = ("--time-budget", 0.02, "--threads", 1)
without_gpu = pytest.mark.skipif(bool(machine.gpus()), reason="this machine has a GPU")


@pytest.fixture
def model(tmp_path):
    onnx.save(fan_out(), tmp_path / "fan.onnx")
    return tmp_path / "fan.onnx"


@without_gpu
@needs("onnxruntime", 1, 28)
def test_a_saved_report_shows_its_measurements_again_without_the_model(cli, model, tmp_path):
    saved = tmp_path / "report.json"
    first = cli(
        "report", model, "--input", "500x500", *QUICK, "--time-layers", "-o", saved, "--format", "text"
    )
    measured = json.loads(saved.read_text(encoding="utf-8"))["models"][0]["measured"]
    assert first.exit_code == 0 and measured["gpu"] is None
    assert measured["cpu"]["peak_bytes"] == pytest.approx(fan_out_bytes(500, 500), rel=0.001)
    assert ["CPU", "17.00", "18.00"] in [line.split()[:3] for line in first.stdout.splitlines()]
    assert f"GPU not measured: {gpu.NO_GPU}" in first.stdout and "Time by layer, CPU" in first.stdout
    model.unlink()
    assert cli("report", saved).stdout == first.stdout


@without_gpu
@pytest.mark.parametrize(("device", "has_cpu"), [("gpu", False), ("all", True)])
def test_asking_for_a_gpu_that_is_not_there_is_incomplete(cli, model, device, has_cpu):
    result = cli("report", model, "--input", "32x32", *QUICK, "--device", device, "--format", "json")
    measured = json.loads(result.stdout)["models"][0]["measured"]
    assert result.exit_code == 3 and "GPU" in result.stderr
    assert measured["gpu"] is None and (measured["cpu"] is not None) == has_cpu


@needs("onnxruntime", 1, 28)
def test_what_cannot_fit_gets_its_static_report_and_a_block_that_runs(cli, model, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: machine.Room(200_000_000, "here"))
    refused = cli("report", model, "--input", "4K", "--probe")
    assert refused.exit_code == 3 and "kMAC" in refused.stdout and "not measured" in refused.stdout
    block = refused.stderr.split("--block ")[1].split(",")[0]
    assert cli("report", model, "--input", "4K", "--block", block, *QUICK, "--device", "cpu").exit_code == 0


@needs("onnxruntime", 1, 28)
def test_each_model_of_a_proposal_has_its_rows(cli, model, tmp_path):
    proposal = tmp_path / "proposal.toml"
    proposal.write_text(
        'input = "64x64"\n[models.whole]\npath = "fan.onnx"\n'
        '[models.tiled]\npath = "fan.onnx"\nblock = "16x16"\n'
    )
    result = cli("report", proposal, *QUICK, "--device", "cpu")
    assert result.exit_code == 0
    assert "tiled: ms/picture is ms/call × 16 calls for 16 blocks." in result.stdout
    assert "whole: 64×64, batch 1" in result.stdout and "tiled: 16×16, batch 1" in result.stdout


def test_nothing_is_measured_unless_asked():
    report = nncomplexity.profile(fan_out(), input="32x32")
    assert report.models[0].measured is None and "Measured" not in str(report)


def test_options_as_people_type_them():
    typed = {"device": " CUDA ", "threads": "4", "time_budget": 2, "timeout": None}
    assert make_probe_options(typed) == ProbeOptions(device="gpu", threads=4, time_budget=2.0)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        ({"threads": 0}, "--threads 0"),
        ({"threads": 1.5}, "whole number"),
        ({"time_budget": float("nan")}, "--time-budget"),
        ({"timeout": float("inf")}, "--timeout"),
        ({"thread": 2}, "Did you mean 'threads'"),
    ],
)
def test_bad_options_are_refused_by_name(options, says):
    with pytest.raises(InputError, match=says):
        make_probe_options(options)
