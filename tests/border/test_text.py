import json
from pathlib import Path

import pytest

from nncomplexity.report.border import Border
from nncomplexity.report.geometry import Geometry
from nncomplexity.views.border import border_text

LOCAL = {"reach": "local", "receptive_field": (21, 13), "margin": 10, "alignment": (4, 4), "extension": 12}
WARP = "GridSample 'warp' samples at positions that a tensor gives"


@pytest.mark.parametrize(
    ("border", "block", "phrases"),
    [
        (
            LOCAL,
            None,
            ["21×13 luma samples.", "an extension of 12 and a block size that is a multiple of 4."],
        ),
        (LOCAL | {"blocks": "equal"}, (64, 64), ["of 8 give the whole-picture output, away from"]),
        (LOCAL | {"blocks": "short"}, (64, 64), ["of 8 do not give", "; an extension of 12 would."]),
        (LOCAL | {"blocks": "misaligned"}, (62, 64), ["62×64", "sampling grid", "multiple of 4 would."]),
        (LOCAL | {"blocks": "unknown", "exact": False}, (64, 64), ["at most 21×13", "cannot be told"]),
        (LOCAL | {"in_luma": False}, None, ["21×13 input positions"]),
        (LOCAL | {"extension": None, "cause": "it is so"}, None, ["may not give", "because it is so."]),
        ({"reach": "unknown", "cause": WARP, "blocks": "unknown"}, (64, 64), [f"unknown, because {WARP}."]),
        ({"reach": "whole picture", "cause": "x", "blocks": "different"}, (64, 64), ["whole picture", "not"]),
    ],
)
def test_the_row_states_the_figures_and_the_verdict(border, block, phrases):
    geometry = Geometry(input_shapes={}, output_shapes=[None], block=block, extension=8)
    text = border_text(Border(padding={"zeros": 5, "reflect": 1}, **border), geometry)
    assert ": zeros (5 layers), reflection (1 layer). Receptive field: " in text
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert "None" not in text


def test_a_saved_report_gives_the_same_row(cli, tmp_path):
    model, saved = Path(__file__).parents[2] / "fixtures/models/luma_filter.onnx", tmp_path / "report.json"
    cli("report", model, "--input", "4K", "--block", "128x128", "--extension", "3", "-o", saved)
    assert json.loads(saved.read_text("utf-8"))["models"][0]["border"]["blocks"] == "equal"
    assert "7×7 luma samples" in cli("report", saved, "--format", "markdown").stdout
