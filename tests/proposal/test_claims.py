"""`check --claim`, and how a broken budget is explained."""

import json
from pathlib import Path

import pytest

from tests.onnx_models import FIXTURES, model, saved

# 9 × (16 + 256 + 16) = 2,592 MACs for each pixel of a 136×136 patch, which yields 128×128.
BLOCKS = (FIXTURES / "luma_filter.onnx", "--input", "4K", "--block", "128x128", "--extension", "4")
ON_BLOCKS = 2.592 * 136**2 / 128**2


def text_of(result):
    return " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("claim", "code"),
    [
        *((f"parameters={text}", 0) for text in ("32", "0.03k", "0.032k", "3e1", "0.0000M")),
        *((f"parameters={text}", 1) for text in ("31", "33", "30", "0.030k", "0.04k")),
        *((f"kmac_per_pixel={text}", 0) for text in ("0.029", "0.03", "0.02900")),
        *((f"kmac_per_pixel={text}", 1) for text in ("0.030", "0.028", "1")),
        ("large.parameters=20", 0),
        ("large.parameters=32", 1),
        ("precision=fp32", 0),
        ("precision=64 (F)", 1),
        ("precision=int32", 1),
        ("parameters", 2),
        ("parameters=many", 2),
    ],
)
def test_a_claim_holds_if_the_count_rounds_to_it(write, cli, claim, code):
    assert cli("check", write("[budget]\nparameters = 1"), "--claim", claim).exit_code == code


def test_a_lower_bound_refutes_only_a_smaller_claim(write, cli):
    text = "a = Conv (x, w) y = example.Mystery (a)"
    saved(model("(float[1,1,8,8] x) => (float[] y)", text, w=(1, 1, 1, 1)), "unknown.onnx")
    codes = [cli("check", "unknown.onnx", "--claim", f"macs={macs}").exit_code for macs in (63, 64, 65)]
    assert codes == [1, 3, 3]


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ("kmac_per_pixel=2.592", "on the frame basis"),
        (f"kmac_per_pixel={2 * ON_BLOCKS:.3f}", "in FLOPs"),
        (f"kmac_per_1000_samples={1000 * ON_BLOCKS / 1.5:.1f}", "chroma format 4:2:0"),
        ("kmac_per_1000_samples=864.0", "on the frame basis and per sample of the chroma format 4:4:4"),
        (f"kmac_per_pixel={ON_BLOCKS * 17 * 128 / 2160:.4f}", "whole blocks"),
    ],
)
def test_a_wrong_claim_is_explained(cli, claim, words):
    result = cli("check", *BLOCKS, "--chroma", "400", "--claim", claim)
    assert (result.exit_code, words in text_of(result)) == (1, True)


def test_another_convention_is_tried_and_nothing_is_made_up(write, cli):
    saved(
        model("(float[1,1,8,8] x) => (float[] y)", "a = Conv (x, w) y = Mul (a, a)", w=(1, 1, 1, 1)), "m.onnx"
    )
    assert "under the core convention" in text_of(cli("check", "m.onnx", "--claim", "macs=64"))
    assert "would hold" not in text_of(cli("check", "m.onnx", "--claim", "macs=100"))


def blocks_model(name, widths):
    """A head, a chain of 1×1 layers in the modules body.0, body.1 and so on, and a tail."""
    sizes = [1, *widths, 1]
    scopes = ["head", *(f"body/body.{index}" for index in range(len(widths) - 1)), "tail"]
    text = " ".join(f'["/{scope}/Conv"] t{i + 1} = Conv (t{i}, w{i})' for i, scope in enumerate(scopes))
    weights = {f"w{i}": (sizes[i + 1], sizes[i], 1, 1) for i in range(len(scopes))}
    return saved(model(f"(float[1,1,H,W] t0) => (float[] t{len(scopes)})", text, **weights), name)


def test_a_broken_budget_answers_in_its_unit_and_by_module(write, cli):
    result = cli("check", blocks_model("m.onnx", [10] * 11), "--input", "4K", "--max", "kmac_per_pixel=0.9")
    assert "by 0.120 kMAC/pixel" in text_of(result)
    assert "the 10 blocks body.* take 1.000 kMAC/pixel" in text_of(result)


@pytest.mark.parametrize(("width", "named"), [(4, "body"), (5, "body.0")])
def test_a_module_is_opened_only_above_two_thirds(write, cli, width, named):
    """The body takes width² of width² + 2 × width."""
    path = blocks_model("m.onnx", [width] * 2)
    result = cli("check", path, "--input", "4K", "--max", "parameters=1", "--format", "json")
    assert json.loads(result.stdout)["verdicts"][0]["culprits"][0]["name"] == named


def test_a_baseline_guards_each_model(write, cli):
    models = 'input = "4K"\n[models.big]\npath = "big.onnx"\n[models.tiny]\npath = "tiny.onnx"'
    blocks_model("big.onnx", [100, 100])
    blocks_model("tiny.onnx", [3, 3])
    check = ("check", write(models=models), "--baseline", "base.json")
    assert "parameters 10,215" in cli(*check, "--update-baseline").stderr
    before = Path("base.json").read_bytes()
    blocks_model("tiny.onnx", [3, 4])
    result = cli(*check, "--tolerance", "2%")
    assert result.exit_code == 1
    assert "tiny.parameters (baseline) is 19" in text_of(result)
    assert "big." not in text_of(result)
    found = json.loads(cli("diff", "base.json", "p.toml", "--format", "json").stdout)["models"]
    assert (list(found), found["tiny"]["parameters"]) == (["tiny"], {"before": 15, "after": 19})
    assert Path("base.json").read_bytes() == before
    assert "parameters 10,219 (was 10,215)" in cli(*check, "--update-baseline").stderr
