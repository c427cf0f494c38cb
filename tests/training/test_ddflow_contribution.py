"""DDFlow's complexity, its export, and the one command from training to the contribution."""

import json
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import docx
import numpy as np
import onnxruntime
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import nncomplexity
from examples.ddflow import contribution, model
from examples.ddflow.__main__ import main

PYRAMID = {1: 16, 2: 32, 3: 64, 4: 96, 5: 128, 6: 192}


def area(level):
    return Fraction(1, 4**level)


def chain(*channels):
    return sum(9 * inputs * outputs for inputs, outputs in pairwise(channels))


def macs_per_pixel():
    """From the architecture alone. The pyramid runs on both frames."""
    channels = {0: 3, **PYRAMID}
    estimated, warped = range(2, 7), range(2, 6)
    convolution = sum(2 * area(i) * chain(channels[i - 1], channels[i], channels[i]) for i in PYRAMID)
    convolution += sum(area(i) * chain(81 + channels[i] + 2, 128, 128, 96, 64, 32, 2) for i in estimated)
    convolution += area(2) * chain(34, 128, 128, 128, 96, 64, 32, 2)
    cost_volumes = sum(81 * channels[i] * area(i) for i in estimated)
    leaky = sum(4 * channels[i] * area(i) for i in PYRAMID) + 448 * sum(map(area, estimated)) + 576 * area(2)
    rescaled_flow = 2 * sum(map(area, estimated))
    warps = sum(4 * channels[i] * area(i) for i in warped)
    enlarged_flow = 4 * 2 * (sum(map(area, warped)) + 1)
    assert (round(convolution), round(cost_volumes)) == (78_829, 287)
    return {
        "convolution": convolution,
        "multiply": cost_volumes + leaky + rescaled_flow,
        "interpolation": warps + enlarged_flow,
    }


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    torch.manual_seed(0)
    network = model.ddflow()
    for name, parameter in network.named_parameters():
        if name.endswith("flow.weight"):
            torch.nn.init.normal_(parameter, std=0.03)  # Flows of pixels, so that the warps matter.
    path = tmp_path_factory.mktemp("export") / "ddflow.onnx"
    contribution.export(network, path)
    return network, path


@pytest.mark.parametrize("form", ["module", "export"])
def test_the_full_network_costs_what_its_architecture_says(full, form):
    source = f"{model.__file__}:ddflow" if form == "module" else full[1]
    report = nncomplexity.profile(source, input="1024x448").to_dict()
    assert report["complete"]
    assert report["parameters"] == 4_273_628
    expected = {kind: macs * 1024 * 448 for kind, macs in macs_per_pixel().items()}
    assert report["models"][0]["macs_by_kind"] == expected


def test_the_export_gives_the_module_s_flow_at_another_size(full):
    network, path = full
    first, second = np.random.default_rng(0).random((2, 1, 3, 70, 93), np.float32)
    expected = network(torch.from_numpy(first), torch.from_numpy(second)).detach().numpy()
    (flow,) = onnxruntime.InferenceSession(path).run(None, {"first": first, "second": second})
    assert np.abs(expected).mean() > 0.5
    np.testing.assert_allclose(flow, expected, atol=1e-3)


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.mark.filterwarnings("ignore:.*every pixel counts as occluded")  # So few steps learn nothing.
def test_one_command_goes_from_training_to_the_contribution(tmp_path):
    out = tmp_path / "my run"
    result = run("--out", out, "--seeds", 1, "--epoch-steps", 1, "--pairs", 4, "--input", "128x64")
    assert result.exit_code == 0, result.output
    assert all(name in result.stdout for name in ("Zero flow", "Teacher", "Control", "Student", "Motorcycle"))
    assert Image.open(out / "flow.png").width > 1000

    report = json.loads((out / "contribution.json").read_bytes())
    assert report["parameters"] == sum(each.numel() for each in model.ddflow_small().parameters())
    assert report["models"][0]["measured"]["cpu"]["call_ms"] > 0
    assert 0 < report["coded_size"]["bytes"] < 4 * report["parameters"]

    document = docx.Document(out / "contribution.docx")
    rows = [[cell.text for cell in row.cells] for table in document.tables for row in table.rows]
    text = "\n".join([*(paragraph.text for paragraph in document.paragraphs), *map(" | ".join, rows)])
    for expected in ("in Inference Stage", "in Training Stage", "Epoch | 21", "Batch size | 4", "Coded size"):
        assert expected in text
    assert "MISSING" not in text
    assert len(document.inline_shapes) == 2  # The diagram, and one figure with every stage's curve.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--input", "large"), "is not a size"),
        (("--device", "abacus"), "cannot use the device 'abacus'"),
        (("--smoothness", "nan"), "Give a weight"),
        (("--frames", Path(__file__).parent), "too few frames"),
    ],
)
def test_bad_options_are_refused_before_training(tmp_path, arguments, message):
    result = run("--out", tmp_path / "out", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()
