"""What the recorder adds to a training step, and how long reading a run back takes."""

import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.harness import NNCOMPLEXITY, Row, installed, run, seconds, show
from examples.ddflow import data, training
from examples.ddflow.model import ddflow_small
from nncomplexity.training import Recorder, TrainingSpec, describe_training

STEPS = 200
"""Two of the recorder's default intervals, so that its writes count."""
Loop = tuple[nn.Module, torch.Tensor, Callable[[], torch.Tensor]]


def loop_filter(layers: int, channels: int, batch: int, patch: int) -> Loop:
    widths = [1, *[channels] * (layers - 1), 1]
    convolutions = [nn.Conv2d(a, b, 3, padding=1) for a, b in itertools.pairwise(widths)]
    model = nn.Sequential(*(layer for convolution in convolutions for layer in (nn.PReLU(), convolution)))
    pictures = torch.rand(batch, 1, patch, patch)
    return model, pictures, lambda: (model(pictures) - pictures).abs().mean()


def ddflow_teacher() -> Loop:
    model, random = ddflow_small(), np.random.default_rng(0)
    frames = data.GeneratedMotion(["astronaut"], 64).pairs(4, random).transpose(0, 1).flatten(0, 1)
    objective = partial(training.teacher_objective, census=True, masked=True, smoothness=0)
    return model, frames, lambda: objective(model, frames, random)


class Stopwatch:
    """Adds up the time between `start` and `stop`, which also serve as an optimiser's hooks."""

    total = 0.0

    def start(self, *_: object) -> None:
        self.total -= time.perf_counter()

    def stop(self, *_: object) -> None:
        self.total += time.perf_counter()


def overhead(name: str, loop: Loop, path: Path) -> Row:
    """Timed inside a real loop, with cold caches. The difference of two runs would drown in their noise."""
    model, batch, loss_of = loop
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    ours, theirs, step = Stopwatch(), Stopwatch(), Stopwatch()
    writer = None
    if installed("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

        writer = SummaryWriter(path.with_suffix(""))
    # Hooks run in the order of their registration, so these two enclose the recorder's.
    optimizer.register_step_post_hook(ours.start)
    with Recorder(path, optimizer) as recorder:
        optimizer.register_step_post_hook(ours.stop)
        recorder.validation(loss_of())  # Opens the file and names the machine, which a run does once.
        for index in range(STEPS):
            step.start()
            loss = loss_of()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step.stop()
            ours.start()
            recorder.step(loss, batch)
            ours.stop()
            if writer:
                theirs.start()
                writer.add_scalar("loss", loss.item(), index)
                theirs.stop()
    peer = "TensorBoard is not installed"
    if writer:
        writer.close()
        peer = f"TensorBoard, the loss alone: {1e6 * theirs.total / STEPS:.0f} µs"
    share = ours.total / step.total
    return Row(
        f"Recorder in a {1e3 * step.total / STEPS:.1f} ms step: {name}",
        f"{1e6 * ours.total / STEPS:.0f} µs, {share:.2%}",
        peer,
        "under 1%",
        share < 0.01,
    )


def write_run(folder: Path, steps: int) -> None:
    """A record and a table of as many steps. The record repeats the line of one real interval."""
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.1)
    with Recorder(folder / "one.jsonl", optimizer, resume_step=0) as recorder:
        for _ in range(100):
            optimizer.step()
            recorder.step(0.5, torch.empty(16, 1, 64, 64))
    header, *_, stage, interval, end = (folder / "one.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "run.jsonl").write_bytes(header + stage + interval * (steps // 100) + end)
    rows = (f"{step // 1000},{step},{1 / step:.6g}\n" for step in range(100, steps + 1, 100))
    (folder / "run.csv").write_text("epoch,step,train_loss\n" + "".join(rows), encoding="utf-8")


def reading(folder: Path) -> list[Row]:
    model = Path(__file__).parents[1] / "fixtures" / "models" / "super_resolution.onnx"
    rows = []
    for key, file in (("record", "run.jsonl"), ("curve", "run.csv")):
        times = []
        for steps in (10_000, 1_000_000, 10_000_000):
            write_run(folder, steps)
            times.append(seconds(partial(describe_training, TrainingSpec(**{key: file}), folder)))
            linear = times[-1] < 15 * times[-2] if steps > 1_000_000 else None
            goal = "" if linear is None else "grows with the run"
            rows.append(
                Row(f"Read the {key} of {steps:,} steps", f"{1e3 * times[-1]:.1f} ms", "", goal, linear)
            )
        proposal = folder / "proposal.toml"
        proposal.write_text(f"[models.a]\npath = '{model}'\n[training]\n{key} = '{file}'\n", encoding="utf-8")
        command = seconds(
            partial(run, *NNCOMPLEXITY, "report", proposal, "--input", "1080p", "--format", "markdown"),
            repeats=1,
        )
        rows.append(Row(f"`report` with that {key}", f"{command:.2f} s"))
    return rows


def main() -> None:
    torch.set_num_threads(1)
    loops = {
        "4 layers of 16 channels on 4 patches of 32×32": loop_filter(4, 16, 4, 32),
        "DDFlow's small teacher": ddflow_teacher(),
        "8 layers of 32 channels on 4 patches of 64×64": loop_filter(8, 32, 4, 64),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [overhead(*loop, folder / f"{index}.jsonl") for index, loop in enumerate(loops.items())]
        show("Training records", rows + reading(folder))


if __name__ == "__main__":
    main()
