"""Traffic, line buffers and rates in proposals, budgets, baselines and tables."""

import json

import pytest
from torch import nn

from nncomplexity import profile
from nncomplexity.views.layers import layers_table, modules_block
from nncomplexity.views.speeds import speeds
from tests.hardware.modules import conv
from tests.onnx_models import model, saved

PIXELS = 1920 * 1080
PROPOSAL = """input = "1080p"
[models.wide]
path = "wide.onnx"
[models.deep]
path = "deep.onnx"
[cases]
either = [["wide", "deep"]]
"""


def two_layers(width, kernel, ending="y = Identity (b)"):
    """It moves 2 + 2 × width values for each pixel, and keeps kernel − 1 rows of 1 + width channels."""
    pads = f"<pads = {[kernel // 2] * 4}>"
    text = f"a = Conv {pads} (x, up)  r = Relu (a)  b = Conv {pads} (r, down)  {ending}"
    weights = {"up": (width, 1, kernel, kernel), "down": (1, width, kernel, kernel)}
    return model("(float[1,1,H,W] x) => (float[] y)", text, **weights)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(two_layers(15, 1), "wide.onnx")
    saved(two_layers(3, 5), "deep.onnx")
    saved(two_layers(3, 5, "y = Add (x, b)"), "skip.onnx")
    saved(two_layers(3, 5, "m = GlobalAveragePool (b)  y = Add (b, m)"), "mean.onnx")
    (tmp_path / "p.toml").write_text(PROPOSAL, encoding="utf-8")


def test_each_figure_has_its_own_worst_case():
    report = profile("p.toml", fps=50)
    traffic, kept = report.worst["traffic"], report.worst["line_buffer"]
    assert (traffic.value, traffic.models) == (32 * 4 * PIXELS, ["wide"])
    assert (kept.value, kept.models) == (4 * 4 * 4 * 1920, ["deep"])
    assert report.macs_per_second == 50 * 150 * PIXELS
    assert report.traffic_bytes_per_second == 50 * 32 * 4 * PIXELS


def test_a_picture_pays_for_all_its_blocks_and_keeps_the_rows_of_one():
    report = profile("deep.onnx", input="1080p", block="128x128", extension=4)
    assert report.worst["traffic"].value == 15 * 9 * 136 * 136 * 8 * 4
    assert report.worst["line_buffer"].value == 136 * 16 * 4


@pytest.mark.parametrize(("key", "value"), [("traffic", 8 * 4 * PIXELS), ("line_buffer", 16 * 4 * 1920)])
def test_budgets(cli, key, value):
    codes = [
        cli("check", "deep.onnx", "--input", "1080p", "--max", f"{key}={limit}").exit_code
        for limit in (value, value - 1)
    ]
    assert codes == [0, 1]


def test_a_budget_on_a_model_that_cannot_stream_is_not_passed(cli):
    result = cli("check", "mean.onnx", "--input", "1080p", "--max", "line_buffer=1GB")
    assert result.exit_code == 3 and "pools over all positions" in result.output
    assert "pools over all positions" in cli("report", "mean.onnx", "--input", "1080p").stdout


def test_a_skip_adds_no_macs_but_breaks_the_baseline(cli):
    options = ("--input", "1080p", "--baseline", "base.json")
    assert cli("check", "deep.onnx", *options, "--update-baseline").exit_code == 0
    result = cli("check", "skip.onnx", *options, "--format", "json")
    over = {
        each["metric"]: each for each in json.loads(result.stdout)["verdicts"] if each["status"] == "over"
    }
    assert result.exit_code == 1 and over["traffic"]["excess"] == 3 * 4 * PIXELS
    assert [(each["name"], each["amount"]) for each in over["traffic"]["culprits"]] == [("y", 3 * 4 * PIXELS)]
    found = json.loads(cli("diff", "deep.onnx", "skip.onnx", "--input", "1080p", "--format", "json").stdout)
    assert found["totals"]["traffic"] == {"before": 8 * 4 * PIXELS, "after": 11 * 4 * PIXELS}


@pytest.mark.parametrize(
    ("text", "fps"), [("60", 60), ("59.94", 59.94), ("60000/1001", 60000 / 1001), ("50 Hz", 50)]
)
def test_frame_rates_also_for_a_saved_report(cli, text, fps):
    cli("report", "deep.onnx", "--input", "1080p", "-o", "saved.json")
    found = json.loads(cli("report", "saved.json", "--fps", text, "--format", "json").stdout)
    assert found["macs_per_second"] == pytest.approx(150 * PIXELS * fps)


@pytest.mark.parametrize("text", ["0", "-1", "nan", "inf", "59,94", "1/0", "fast"])
def test_what_is_no_frame_rate(cli, text):
    result = cli("report", "deep.onnx", "--input", "1080p", f"--fps={text}")
    assert result.exit_code == 2 and "is not a frame rate" in result.stderr


def test_a_rate_needs_a_picture():
    report = profile(model("(float[1,8] x) => (float[] y)", "y = MatMul (x, w)", w=(8, 4)), fps=60)
    assert report.macs_per_second is None and "--input" in report.gaps[0]


def test_classes_pay_for_whole_blocks():
    rows = profile("p.toml", block="128x128", per_class=True).per_class
    assert [row.name for row in rows] == ["A1", "A2", "B", "C", "D", "E", "F", "H2"]
    small = rows[4]
    assert (tuple(small.picture), small.fps) == ((416, 240), 60)
    assert small.kmac_per_pixel == pytest.approx(0.150 * 512 * 256 / (416 * 240))
    assert small.traffic_bytes_per_second == 60 * 32 * 4 * 512 * 256


@pytest.mark.parametrize("size", [{"input": "960x540"}, {"output_size": "1280x720"}])
def test_a_class_is_the_picture_that_an_upscaler_gives(size):
    upscaler = nn.Sequential(conv(3, 12), nn.PixelShuffle(2))
    rows = profile(upscaler, per_class=True, **size).per_class
    assert {row.kmac_per_pixel for row in rows} == {9 * 36 / 4 / 1000}
    assert rows[0].line_buffer_bytes == 2 * 3 * 4 * 1920


def column(table, title):
    index = table.header.index(title)
    return [getattr(row[index], "value", None) for row in table.rows]


def test_the_tables_of_layers_and_modules():
    module = nn.Sequential(nn.Sequential(conv(1, 8), nn.ReLU(), conv(8, 8, 5)), conv(8, 1, 1))
    (found,) = profile(module, input="1000x1000").models
    layers, modules = layers_table(found), modules_block(found, 1)
    assert column(layers, "kMAC/pixel") == pytest.approx([0.072, 1.6, 0.008, 1.68])
    assert column(layers, "Traffic, MB") == pytest.approx([36, 64, 36, 136])
    assert column(layers, "MACs/byte") == pytest.approx([2, 25, 8 / 36, 1680 / 136])
    assert column(layers, "Kept rows") == [2, 4, 0, 6]
    assert column(modules, "Traffic, MB") == pytest.approx([100, 36, 136])
    assert column(modules, "Kept, kB") == pytest.approx([8 + 128, 0, 136])


@pytest.mark.parametrize("source", ["deep.onnx", nn.Sequential(conv(1, 3, 5), nn.ReLU(), conv(3, 1, 5))])
def test_times_stand_beside_their_layers(source):
    report = profile(source, input="64x64", time_layers=True, device="cpu", threads=1, time_budget=0.05)
    (found,) = report.models
    times = [time for time in found.measured.cpu.layers if "Conv" in time.operator]
    assert sorted(time.layer for time in times) == [0, 1]
    expected = [time.ms for time in sorted(times, key=lambda time: time.layer)]
    assert column(layers_table(found), "CPU ms")[:2] == expected
    points = sorted(speeds(found, found.measured.cpu.layers), key=lambda point: point.name)
    assert [point.gmac_per_second for point in points] == pytest.approx(
        [75 * 4096 / ms / 1e6 for ms in expected]
    )
    assert "Speed of each layer" in report.render("html")
