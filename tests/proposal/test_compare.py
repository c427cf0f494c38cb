"""`compare`: variants side by side."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nncomplexity
from nncomplexity.api.sweep import combinations
from nncomplexity.views.trade_offs import TradeOff, best_trade_offs

NETWORK = """
from torch import nn

def network(width=4, kernel=1):
    if width == 13:
        raise ValueError("an unlucky width")
    layers = (nn.Conv2d(a, b, kernel, padding="same", bias=False) for a, b in ((1, width), (width, 1)))
    return nn.Sequential(*layers)
"""
SWEEP = ("compare", "net.py:network", "--input", "1080p", "--format", "json")


@pytest.fixture(autouse=True)
def network(write):
    Path("net.py").write_text(NETWORK)


def test_a_sweep_marks_what_fits_and_names_the_largest(cli):
    result = cli(*SWEEP, "--sweep", "width=2..6:2", "--sweep", "kernel=1,3", "--max", "kmac_per_pixel=0.1")
    found, pairs = json.loads(result.stdout), [(w, k) for w in (2, 4, 6) for k in (1, 3)]
    assert result.exit_code == 0
    assert [tuple(row["arguments"].values()) for row in found["rows"]] == pairs
    assert [row["kmac_per_pixel"] for row in found["rows"]] == [2 * w * k * k / 1000 for w, k in pairs]
    assert [row["change"]["parameters"] for row in found["rows"]] == [50 * w * k * k - 100 for w, k in pairs]
    assert [row["fits"] for row in found["rows"]] == [True] * 5 + [False]
    assert found["largest_fit"] == "width=4 kernel=3"


def test_a_variant_that_fails_is_a_marked_row(cli):
    result = cli(*SWEEP, "--sweep", "width=12..14", "--max", "parameters=1k")
    rows = json.loads(result.stdout)["rows"]
    assert [(row["failed"], row["parameters"], row["fits"]) for row in rows] == [
        (False, 24, True),
        (True, None, None),
        (False, 28, True),
    ]
    assert (result.exit_code, "unlucky" in result.stderr) == (3, True)
    assert cli(*SWEEP, "--sweep", "width=13").exit_code == 2


def test_a_long_sweep_gives_the_same_rows_from_several_processes():
    command = [sys.executable, "-m", "nncomplexity", *SWEEP, "--sweep", "width=1..20"]
    done = subprocess.run(command, capture_output=True, check=False)
    parameters = [row["parameters"] for row in json.loads(done.stdout)["rows"]]
    assert (done.returncode, parameters) == (
        3,
        [None if width == 13 else 2 * width for width in range(1, 21)],
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("8, 16,", [8, 16]),
        ("8..20:8,64", [8, 16, 64]),
        ("0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        ("(1, 3),[3, 1],relu,true", [(1, 3), [3, 1], "relu", True]),
    ],
)
def test_the_values_of_a_sweep(text, values):
    assert [each["a"] for each in combinations({"a": text})] == values


@pytest.mark.parametrize("sweep", ["width", "width=", "width=8..4", "width=1..9:0", "width=1..99999999999"])
def test_a_bad_sweep_is_refused(cli, sweep):
    assert cli(*SWEEP, "--sweep", sweep).exit_code == 2


def test_an_anchor_stands_beside_a_sweep_in_python():
    anchor = nncomplexity.profile("large.onnx", input="1080p")
    models = {"anchor": anchor, "small": Path("small.onnx"), "new": "net.py:network"}
    found = nncomplexity.compare(
        models, sweep={"width": range(5, 7)}, limits={"parameters": 10}, input="1080p"
    )
    assert [(row.name, row.change["kmac_per_pixel"], row.fits) for row in found.rows] == [
        ("anchor", 0, False),
        ("small", -60, True),
        ("new width=5", -50, True),
        ("new width=6", -40, False),
    ]
    assert "is new width=5." in str(found)


@pytest.mark.parametrize(
    ("options", "word"), [("--input 720p", "--input"), ("--input 4K --convention core", "convention")]
)
def test_variants_that_were_counted_in_another_way_are_refused(cli, options, word):
    cli("report", "small.onnx", *options.split(), "-o", "small.json")
    result = cli("compare", "small.json", "large.onnx", "--input", "4K")
    assert (result.exit_code, word in result.stderr) == (2, True)


def proposal_with_results(name, saving, anchor_rate=1000):
    for side, rate in (("anchor", anchor_rate), ("test", anchor_rate * (1 - saving))):
        rows = (f"BQMall,{42 - 5 * i},{rate * 2**i},{30 + 3 * i}" for i in range(5))
        Path(f"{name}_{side}.csv").write_text("\n".join(["sequence,qp,kbps,y_psnr", *rows]))
    results = f'anchor = "{name}_anchor.csv"\ntest = "{name}_test.csv"\nconfiguration = "RA"'
    Path(f"{name}.toml").write_text(f'input = "4K"\n[models.m]\npath = "{name}.onnx"\n[results]\n{results}')
    return f"{name}.toml"


def test_results_give_bd_rates_and_every_format_works(cli):
    sources = proposal_with_results("small", 0.04), proposal_with_results("large", 0.07)
    endings = ("json", "md", "tex", "csv", "html", "docx", "xlsx", "png", "svg")
    assert cli("compare", *sources, *(f"--output=out.{ending}" for ending in endings)).exit_code == 0
    rows = json.loads(Path("out.json").read_text())["rows"]
    assert [row["bd_rate"]["RA"]["y"] for row in rows] == pytest.approx([-4, -7])
    assert all(Path(f"out.{ending}").stat().st_size > 200 for ending in endings)


def test_bd_rates_against_other_anchors_are_not_plotted_together(cli):
    sources = proposal_with_results("small", 0.04), proposal_with_results("large", 0.07, anchor_rate=900)
    assert "different anchors" in cli("compare", *sources).stdout
    assert cli("compare", *sources, "-o", "plot.png").exit_code == 2


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(-6, 0)), min_size=1, unique=True))
def test_the_best_trade_offs_are_those_that_nothing_beats(pairs):
    unbeaten = [p for p in pairs if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in pairs)]
    assert [each[1:] for each in best_trade_offs([TradeOff("", *pair) for pair in pairs])] == sorted(unbeaten)
