"""The gate, and `diff`."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.onnx_models import FIXTURES, convolution, model, saved

MEMORY = 3840 * 2160 * 4 * 17


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("kmac_per_pixel = 0.029", 0),
        ("kmac_per_pixel = 0.0289999999999999999999", 1),
        ("kmac_per_1000_samples = 19.3333333333333333334", 0),
        ("kmac_per_1000_samples = 19.3333333333333333333", 1),
        (f"memory = {MEMORY}", 0),
        (f"memory_bytes.total = {MEMORY - 1}", 1),
        ('memory_bytes.largest_model = "365 MB"', 0),
        ("fc_layers = 0", 0),
        ("conv_layers = 4", 1),
        ('precision = "32(f)"', 0),
        ('precision = "32 (I)"', 1),
        ('precision = "16 (F)"', 1),
        ("large.parameters = 20", 0),
        ("[models.large.budget]\nparameters = 19", 1),
        ("", 2),
    ],
)
def test_limits_compare_exactly(write, cli, limit, code):
    assert cli("check", write(f"[budget]\n{limit}")).exit_code == code


def test_a_failure_says_by_how_much_and_where(write, cli):
    text = " ".join(cli("check", write(), "--max", "parameters=25").stdout.split())
    assert "limit of 25 by 7 parameters (28.0%). The largest parts: expand of large takes" in text


def test_the_command_line_wins_over_the_file_and_that_over_the_project(write, cli):
    Path("pyproject.toml").write_text(
        '[tool.nncomplexity]\npath = "p.toml"\nparameters = 1\nbudget.conv_layers = 5'
    )
    write()
    assert cli("check").exit_code == 1
    write("[budget]\nparameters = 32")
    assert cli("check").exit_code == 0
    assert cli("check", "--max", "conv_layers=4").exit_code == 1


def test_the_project_gives_a_bare_model_its_geometry(write, cli):
    Path("pyproject.toml").write_text('[tool.nncomplexity]\ninput = "4K"\nkmac_per_pixel = 0.008')
    assert [cli("check", name).exit_code for name in ("small.onnx", "large.onnx")] == [0, 1]


def test_what_is_not_known_never_passes(write, cli):
    text = "a = Conv (x, w) y = example.Mystery (a)"
    saved(model("(float[1,1,8,8] x) => (float[] y)", text, w=(1, 1, 1, 1)), "unknown.onnx")
    assert cli("check", "unknown.onnx", "--max", "parameters=1M").exit_code == 3
    assert cli("check", "unknown.onnx", "--max", "macs=63").exit_code == 1
    assert cli("check", "chroma.onnx", "--shape", "1x2x8x8", "--max", "kmac_per_pixel=9").exit_code == 3
    assert cli("check", "unknown.onnx", "--baseline", "b.json", "--update-baseline").exit_code == 3
    assert not Path("b.json").exists()


def test_growth_against_a_baseline(write, cli):
    check = ("check", "model.onnx", "--input", "4K", "--baseline", "base.json")
    shutil.copy("small.onnx", "model.onnx")
    assert "--update-baseline" in cli(*check).stderr
    assert [cli(*check, "--update-baseline").exit_code, cli(*check).exit_code] == [0, 0]
    shutil.copy("large.onnx", "model.onnx")
    grown = cli(*check)
    assert grown.exit_code == 1
    assert "Most of the growth: expand grew by 6 parameters" in " ".join(grown.stdout.split())
    assert [cli(*check, "--tolerance", percent).exit_code for percent in ("150%", "149.99 %", "1.5")] == [
        0,
        1,
        2,
    ]
    assert [cli(*check, "--update-baseline").exit_code, cli(*check).exit_code] == [0, 0]


@pytest.mark.parametrize(
    "change",
    [
        "--convention core",
        "--input 1080p",
        "--block 64x64",
        "--extension 1",
        "--sparse",
        "--batch 2",
        "--chroma 420",
        "--pad-to 64",
        "--precision int8",
    ],
)
def test_a_baseline_of_another_kind_is_refused(write, cli, change):
    cli("report", "small.onnx", "--input", "4K", "-o", "base.json")
    picture = () if "--input" in change else ("--input", "4K")
    result = cli("check", "small.onnx", *picture, *change.split(), "--baseline", "base.json")
    assert (result.exit_code, "baseline" in result.stderr) == (2, True)


def test_an_update_replaces_only_a_report(write, cli):
    Path("notes.json").write_text('{"mine": 1}')
    assert cli("check", write(), "--baseline", "notes.json", "--update-baseline").exit_code == 2
    assert Path("notes.json").read_text() == '{"mine": 1}'


def test_a_limit_on_time_runs_the_probe(write, cli):
    arguments = ("check", "small.onnx", "--input", "64x64", "--time-budget", "0.05", "--format", "json")
    result = cli(*arguments, "--max", "cpu_call_ms=0")
    assert (result.exit_code, json.loads(result.stdout)["verdicts"][0]["value"] > 0) == (1, True)


def test_junit_and_github(write, cli, monkeypatch):
    Path("summary.md").write_text("earlier\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = cli("check", write("[budget]\nparameters = 16\nconv_layers = 5"), "--junit", "out.xml")
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("3", "1", "0")
    assert "by 16" in suite.find("testcase[@name='parameters']/failure").get("message")
    assert (
        "::error file=p.toml,title=Over budget::parameters is 32, over the limit of 16 by 16 "
        "parameters (100%25)" in result.stderr
    )
    assert Path("summary.md").read_text().startswith("earlier\n# Over budget")


def test_diff_shows_totals_then_layers(write, cli):
    cli("report", "small.onnx", "--input", "10x10", "-o", "small.json")
    found = json.loads(cli("diff", "small.json", "large.onnx", "--input", "10x10", "--format", "json").stdout)
    assert (found["identical"], found["totals"]["macs"]) == (False, {"before": 800, "after": 2000})
    assert [
        (each["after"]["name"], each["after"]["macs"] - each["before"]["macs"]) for each in found["layers"]
    ] == [("expand", 600), ("reduce", 600)]
    assert (
        "another picture (10×10, then 20×20)"
        in cli("diff", "small.json", "small.onnx", "--input", "20x20").stdout
    )


def test_diff_finds_an_inserted_layer_when_names_are_only_numbers(write, cli):
    def chain(name, widths):
        steps = range(len(widths) - 1)
        weights = {f"w{i}": (widths[i + 1], widths[i], 1, 1) for i in steps}
        text = " ".join(f"t{i + 1} = Conv (t{i}, w{i})" for i in steps)
        return saved(model(f"(float[1,1,1,2] t0) => (float[] t{len(steps)})", text, **weights), name)

    result = cli("diff", chain("a.onnx", [1, 2, 3, 5]), chain("b.onnx", [1, 2, 2, 3, 5]), "--format", "json")
    assert [(each["before"], each["after"]["macs"]) for each in json.loads(result.stdout)["layers"]] == [
        (None, 8)
    ]


def test_diff_of_proposals_names_a_removed_model(write, cli):
    cli("report", write(), "-o", "before.json")
    saved(convolution(1, 1), "chroma.onnx")
    write(models='input = "4K"\nchroma = "420"\n[models.small]\npath = "small.onnx"')
    layers = json.loads(cli("diff", "before.json", "p.toml", "--format", "json").stdout)["layers"]
    assert {(each["model"], each["after"]) for each in layers} == {("large", None), ("chroma", None)}


def test_a_module_and_its_export_do_not_differ(cli):
    sources = (f"{FIXTURES / 'networks.py'}:codec_decoder", FIXTURES / "codec_decoder.onnx")
    assert json.loads(cli("diff", *sources, "--input", "1080p", "--format", "json").stdout)["identical"]


@pytest.mark.parametrize(
    ("edit", "code"), [({"parameters": 7}, 1), ({"kmac_per_pixel": 0.007}, 1), ({"complete": False}, 2)]
)
def test_an_edited_baseline_holds_as_it_reads(write, cli, edit, code):
    cli("report", "small.onnx", "--input", "4K", "-o", "base.json")
    Path("base.json").write_text(json.dumps(json.loads(Path("base.json").read_text()) | edit))
    assert cli("check", "small.onnx", "--input", "4K", "--baseline", "base.json").exit_code == code
