"""The fixtures against their derivations, and the report in each of its forms."""

import json
import subprocess
import sys

import onnx
import pytest

import nncomplexity
from fixtures.models.expected import EXPECTED
from tests.onnx_models import FIXTURES

LOOP_FILTER = (FIXTURES / "loop_filter.onnx", "--input", "4K", "--block", "128x128", "--extension", "8")


@pytest.mark.parametrize("name", EXPECTED)
def test_figures(name):
    expected = EXPECTED[name]
    report = nncomplexity.profile(FIXTURES / f"{name}.onnx", **expected.options)
    core = nncomplexity.profile(FIXTURES / f"{name}.onnx", convention="core", **expected.options)
    (model,), macs = report.models, expected.core_macs + expected.other_macs
    assert report.complete
    assert (core.models[0].macs, model.macs) == (expected.core_macs, macs)
    assert report.kmac_per_pixel == pytest.approx(macs / expected.pixels / 1000, rel=1e-12)
    assert report.kmac_per_1000_samples == pytest.approx(macs / expected.pixels / expected.samples_per_pixel)
    assert (report.parameters, report.precision) == (expected.parameters, expected.precision)
    assert (report.conv_layers, report.fc_layers) == (expected.conv_layers, expected.fc_layers)
    assert report.memory_bytes.total == expected.memory
    assert sum(layer.macs for layer in model.layers) == sum(model.macs_by_kind.values()) == macs
    assert sum(layer.parameters for layer in model.layers) == expected.parameters


def test_the_derivation_of_the_loop_filter_gives_the_published_figures():
    lop3 = EXPECTED["loop_filter"]
    assert (lop3.core_macs + lop3.other_macs, lop3.parameters, lop3.conv_layers) == (276_846_336, 205_108, 94)


def test_the_text_fits_one_screen_and_shows_its_division(cli):
    lines = cli("report", *LOOP_FILTER).stdout.splitlines()
    assert len(lines) <= 26
    assert max(map(len, lines)) <= 100
    assert lines[2].split() == ["kMAC", "per", "1000", "samples", "11,264.9"]
    assert any("276,846,336 MACs ÷ 128×128 pixels = 16,897.4" in line for line in lines)


def test_depth_and_layers_show_where_the_cost_is(cli):
    text = cli("report", *LOOP_FILTER, "--depth", "1", "--layers", "--convention", "core").stdout
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}
    heads = 6 * 16 * 9 + 6 * 8 * 9 + 6 * 4 + 2 + 2 + 8
    assert rows["heads"][:2] == [f"{heads + 34:,}", f"{heads * 72 * 72:,}"]
    assert "heads.0" not in rows
    assert rows["/heads.0/Conv"][:4] == ["Conv", "1×16×72×72", "880", f"{6 * 16 * 9 * 72 * 72:,}"]


def test_python_and_the_command_line_agree(cli):
    path, options = FIXTURES / "super_resolution.onnx", {"input": "1080p", "convention": "core"}
    printed = cli("report", path, "--input", "1080p", "--convention", "core", "--format", "json").stdout
    report = nncomplexity.profile(path, **options)
    assert report.to_dict() == json.loads(printed)
    assert nncomplexity.profile(onnx.load(path), **options).kmac_per_pixel == report.kmac_per_pixel
    assert "<table" in report._repr_html_()


@pytest.mark.parametrize("format", ["text", "json", "markdown", "latex", "csv", "html"])
def test_a_saved_report_renders_as_the_model_did(cli, tmp_path, format):
    first = cli("report", *LOOP_FILTER, "--format", format).stdout
    cli("report", *LOOP_FILTER, "-o", tmp_path / "saved.json")
    assert cli("report", tmp_path / "saved.json", "--format", format).stdout == first


def test_a_saved_report_takes_no_options_and_a_newer_one_is_refused(cli, tmp_path):
    path = tmp_path / "saved.json"
    cli("report", *LOOP_FILTER, "-o", path)
    assert "--input cannot change" in cli("report", path, "--input", "1080p").stderr
    path.write_text(path.read_text().replace('"schema": 1', '"schema": 2', 1))
    assert "schema 2" in cli("report", path).stderr


def test_no_output_replaces_an_input(cli, tmp_path):
    path = tmp_path / "model.txt"
    path.write_bytes((FIXTURES / "luma_filter.onnx").read_bytes())
    assert cli("report", path, "--input", "4K", "-o", path).exit_code == 2
    assert path.read_bytes() == (FIXTURES / "luma_filter.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"onnx", "onnxruntime", "torch", "numpy"}),
        (["report", "--help"], {"onnx", "onnxruntime", "torch", "numpy"}),
        (["report", *LOOP_FILTER], {"onnx", "onnxruntime", "torch", "numba", "matplotlib"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "nncomplexity", *arguments]
    log = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    assert unwanted.isdisjoint(line.split("|")[-1].strip() for line in log.splitlines())


def test_every_public_name_exists():
    assert all(callable(getattr(nncomplexity, name)) for name in nncomplexity.__all__)


def test_onnx_works_when_it_is_imported_after_a_count():
    script = (
        "import sys, nncomplexity; first = nncomplexity.profile(sys.argv[1]); import onnx;"
        "model = onnx.load(sys.argv[1]); onnx.checker.check_model(model);"
        "from nncomplexity.frontends.onnx.messages import pb; assert pb is not onnx;"
        "assert pb.ModelProto is onnx.onnx_ml_pb2.ModelProto and pb.NodeProto is onnx.NodeProto;"
        "assert nncomplexity.profile(model).parameters == first.parameters"
    )
    subprocess.run([sys.executable, "-c", script, FIXTURES / "intra_predictor.onnx"], check=True)
