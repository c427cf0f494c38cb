"""SADL files through each command that counts."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import nncomplexity
from tests.sadl.networks import loop_filter
from tests.sadl.writer import Writer

FIXTURES = Path(__file__).parents[2] / "fixtures" / "sadl"
FILTER, TWIN, INTRA = FIXTURES / "filter.sadl", FIXTURES / "filter.onnx", FIXTURES / "intra_4x4.sadl"
BLOCKS = ("--input", "3840x2160", "--block", "128x128", "--extension", "8")
FILTER_MACS = 72 * 72 * (9 * 7 * 16 + 2 * 16 * 32 + 9 * 16 + 9 * 16 * 6 + 16 + 32)
INTRA_MACS = 3 * 16 * 128 + 2 * 128


def test_report(cli):
    result = cli("report", FILTER, *BLOCKS, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["precision"], report["models"][0]["macs"]) == (0, "16 (I)", FILTER_MACS)


def test_profile_takes_any_letter_case(tmp_path):
    (path := tmp_path / "INTRA.SADL").write_bytes(INTRA.read_bytes())
    assert nncomplexity.profile(path, block="4x4", sparse=True).kmac_per_pixel == INTRA_MACS / 16_000


def test_a_predictor_without_a_block_has_no_figure_per_pixel(cli):
    result = cli("report", INTRA, "--input", "1080p", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["kmac_per_pixel"]) == (3, None)
    assert "--block" in result.stderr


def test_a_proposal_adds_a_filter_and_a_sparse_predictor(cli, tmp_path):
    proposal = tmp_path / "proposal.toml"
    proposal.write_text(
        f"input = '3840x2160'\n[models.filter]\npath = '{FILTER}'\nblock = '128x128'\nextension = 8\n"
        f"[models.intra]\npath = '{INTRA}'\nblock = '4x4'\nsparse = true\n",
        encoding="utf-8",
    )
    report = json.loads(cli("report", proposal, "--format", "json").stdout)
    assert report["kmac_per_pixel"] == pytest.approx((FILTER_MACS / 128**2 + INTRA_MACS / 16) / 1000)


def test_diff_finds_the_twins_equal(cli):
    result = cli("diff", TWIN, FILTER, *BLOCKS)
    assert result.exit_code == 0 and "same MACs and parameters" in result.stdout


def test_diff_names_the_layers_of_another_model(cli, saved):
    text = cli("diff", TWIN, saved(loop_filter(version=2).sadl), *BLOCKS).stdout
    assert "/body/3/Conv" in text and "/head/0/Conv" not in text


@pytest.mark.parametrize(("limit", "code"), [("0.41", 0), ("0.39", 1)])
def test_check(cli, limit, code):
    limits = ("--max", f"kmac_per_pixel={limit}", "--max", "precision=16 (I)")
    assert cli("check", INTRA, "--block", "4x4", "--sparse", *limits).exit_code == code


def test_probe_is_incomplete_and_says_why(cli):
    result = cli("report", FILTER, "--probe")
    assert result.exit_code == 3 and "SADL's own run time cannot be measured" in result.stderr


def test_a_cut_file_exits_with_2(cli, saved):
    result = cli("report", saved(FILTER.read_bytes()[:1000]))
    assert result.exit_code == 2 and "ends at byte 1000" in result.stderr


def test_compress_keeps_the_stored_integers(cli, saved, tmp_path):
    matrix = np.random.default_rng(0).integers(-32768, 32768, (16, 4)) * [1, 0, 1, 1]
    file = Writer()
    file.layer("MatMul", [file.input(16), file.const(matrix, "fc.weight", quantizer=9, pack=8)], 0)
    coded, restored = tmp_path / "weights.dcb", tmp_path / "weights.safetensors"
    assert cli("compress", saved(file), "-o", coded).exit_code == 0
    assert cli("decompress", coded, "-o", restored).exit_code == 0
    values = load_file(restored)["fc.weight"]
    assert values.dtype == np.int16 and np.array_equal(values, matrix.astype(np.int16))
