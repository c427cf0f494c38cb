"""From a trained network to the contribution: an ONNX file, a proposal file and `nncomplexity report`."""

import io
import subprocess
import sys
import warnings
from pathlib import Path

import torch

from .files import write_atomically
from .model import DDFlow

PROPOSAL = """\
schema = 1
title = "DDFlow: optical flow learned without labels"
input = "3840x2160"
patch_size = "3840×2160×2"
other_information = "One call reads two frames, and gives the flow in one direction."

[models.ddflow]
path = "ddflow.onnx"

[training]
record = "seed-0/training.jsonl"
"""


def export(model: DDFlow, path: Path) -> None:
    """An ONNX file that takes two frames of any size."""
    frames = tuple(torch.zeros(1, 3, 128, 192) for _ in range(2))
    inputs = ["first", "second"]
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the choice of exporter, and its folding.
        torch.onnx.export(
            model.eval(),
            frames,
            content,
            input_names=inputs,
            output_names=["flow"],
            dynamic_axes={name: {2: "height", 3: "width"} for name in (*inputs, "flow")},
            opset_version=17,
            dynamo=False,  # With free sizes, torch.export is very slow over the cost volumes' slices.
        )
    write_atomically(path, content.getvalue())


def write_contribution(model: DDFlow, folder: Path, size: str | None) -> int:
    """Returns the exit code of the report. A proposal file that is there stays: its author may add to it."""
    export(model, folder / "ddflow.onnx")
    proposal = folder / "proposal.toml"
    if not proposal.exists():
        write_atomically(proposal, PROPOSAL.encode())
    command = [sys.executable, "-m", "nncomplexity", "report", proposal, "--probe", "--coded-size"]
    command += ["--input", size] if size else []
    for ending in ("docx", "html", "json"):
        command += ["-o", folder / f"contribution.{ending}"]
    return subprocess.run(command, check=False).returncode
