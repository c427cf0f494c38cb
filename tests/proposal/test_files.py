"""Proposal files as people save and type them, and `init`."""

import json
import random
from fractions import Fraction
from pathlib import Path

import pytest
import tomli

from nncomplexity import InputError, profile
from nncomplexity.proposal.limits import parse_limit


def test_a_file_from_notepad(write):
    Path("new").mkdir()
    Path("small.onnx").rename("new/tiny.onnx")
    text = 'Input = "3840 X 2160"\nChroma = 420\n[Models.Luma]\n'
    text += 'Path = ".\\new\\tiny.onnx"\nPlanes = "Luma"\npad-to = "8"\n'
    Path("p.TOML").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    report = profile("p.TOML")
    assert (report.macs_per_pixel, report.chroma, report.models[0].name) == ("8", "420", "Luma")


@pytest.mark.parametrize(
    ("metric", "text", "value"),
    [
        *(
            ("parameters", text, 250_000)
            for text in ("250k", "250 K", "0.25M", "250,000", "250_000", "2.5e5", 250000)
        ),
        ("memory", "64 MB", 64 * 10**6),
        ("memory", "64MiB", 64 * 2**20),
        ("memory", "1.5 gb", 15 * 10**8),
        ("kmac_per_pixel", "16.9", Fraction(169, 10)),
        ("cpu_picture_ms", "1.5 s", 1500),
    ],
)
def test_limits(metric, text, value):
    assert parse_limit(metric, text, "") == value


@pytest.mark.parametrize(
    ("metric", "text"),
    [
        ("kmac_per_pixel", "16,897"),
        ("parameters", "1,250k"),
        ("parameters", "-1"),
        ("parameters", "nan"),
        ("parameters", "1 MB"),
        ("memory", True),
    ],
)
def test_a_limit_that_could_be_misread_is_refused_with_an_example(metric, text):
    with pytest.raises(InputError, match=f"as in {metric} = "):
        parse_limit(metric, text, "")


@pytest.mark.parametrize(
    ("head", "tail", "message"),
    [
        ("imput = 1", "", "Did you mean 'input'"),
        ("", "extention = 8", r"\[models.chroma\] 'extention'.*Did you mean 'extension'"),
        ("", 'block = "big"', r"\[models.chroma\] block 'big'.*128x128"),
        ("", "extension = -1", "Example: extension = 8"),
        ("", 'convention = "core"', "only one"),
        ("", "[models.more]", "has no path"),
        ("", '[models.more]\npath = "absent.onnx"', r"\[models.more\].*absent.onnx"),
        ("", '[cases]\na = ["small", "large"]', "no case runs chroma"),
        ("", '[cases]\na = ["smal", "large", "chroma"]', "Did you mean 'small'"),
        ("", '[cases]\na = [[], "small", "large", "chroma"]', "empty list"),
        ("", "[budget]\nkmac_per_pixle = 1", "Did you mean 'kmac_per_pixel'"),
        ("", "[budget]\nparameters = 250k", "parameters = 250k.*quotes"),
        ("", "[budget.lage]\nparameters = 1", "Did you mean 'large'"),
        ("schema = 2", "", "schema 2"),
    ],
)
def test_a_fault_is_named(write, head, tail, message):
    with pytest.raises(InputError, match=message):
        profile(write(tail, head))


def test_mutated_files_never_end_in_a_traceback(write, cli):
    tail = '[cases]\na = [["small", "large"], "chroma"]\n[budget]\nmemory = "500 MB"\nsmall.parameters = 8'
    lines = Path(write(tail, 'title = "t"')).read_text().splitlines()
    values = [
        "0",
        "-1",
        "1e999",
        "true",
        '""',
        "[]",
        "[[1]]",
        "{}",
        "{ a = 1 }",
        "2020-01-01",
        '"\\u0000"',
        "9" * 30,
    ]
    keys = [
        "shape",
        "block",
        "batch",
        "models",
        "budget",
        "cases",
        "training",
        "results",
        "arguments",
        "scope",
    ]
    codes = set()
    for seed in range(400):
        chance, changed = random.Random(seed), list(lines)
        at = chance.randrange(len(changed))
        key = chance.choice([changed[at].partition("=")[0], chance.choice(keys)])
        changed[at] = chance.choice(
            [f"{key} = {chance.choice(values)}", changed[at][1:], "", chance.choice(lines)]
        )
        Path("p.toml").write_text("\n".join(changed))
        codes.add(cli("check", "p.toml").exit_code)
    assert {0, 1, 2} <= codes <= {0, 1, 2, 3}


def test_init_writes_a_proposal_that_passes_with_little_room(write, cli):
    assert cli("init", "small.onnx", "large.onnx", "--block", "64x64", "-o", "sub/p.toml").exit_code == 0
    written = tomli.loads(Path("sub/p.toml").read_text())
    assert written["models"]["small"] == {"path": "../small.onnx", "block": "64x64"}
    assert 0.028 < written["budget"]["kmac_per_pixel"] < 0.028 * 1.1
    result = cli("check", "sub/p.toml", "--format", "json")
    assert (result.exit_code, len(json.loads(result.stdout)["verdicts"])) == (0, 4)
    assert "exists already" in cli("init", "small.onnx", "-o", "sub/p.toml").stderr
