"""The probe's time beside a plain loop, and its memory beside known answers."""

import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, installed, run, show

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
BLOCKS = {"input": "3840x2160", "block": "128x128", "extension": 8}
ROUNDS = 3
CHANNELS = 16


def by_command(model, budget=1, **options):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    probe = ("--device", "cpu", "--threads", 1, "--time-budget", budget)
    return json.loads(run(*NNCOMPLEXITY, "report", model, *flags, *probe, "--format", "json"))["models"][0]


def by_api(model, args=None, budget=1, **options):
    report = nncomplexity.profile(
        model, args, probe=True, device="cpu", threads=1, time_budget=budget, **options
    )
    if report.gaps:
        raise RuntimeError(report.gaps)
    return report.to_dict()["models"][0]


def fixture(framework, name):
    return FIXTURES / f"{name}.onnx" if framework == "ONNX" else f"{FIXTURES / 'networks.py'}:{name}"


def plain_loop(framework, name, shapes):
    """The median in ms, as anyone would measure it."""
    if framework == "ONNX":
        import numpy as np
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(fixture(framework, name), options)
        feeds = {name: np.random.default_rng(1).random(shape, np.float32) for name, shape in shapes.items()}
        call = partial(session.run, None, feeds)
    else:
        import torch

        from fixtures.models import networks

        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        call = partial(getattr(networks, name)()[0].eval(), *map(torch.rand, shapes.values()))
    for _ in range(3):
        call()
    times, end = [], time.perf_counter() + 1
    while time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_row(framework, name, what, measure, **options):
    """Ours and the loop take turns, each in a fresh process, so that both meet the same machine."""
    ours, plain = [], []
    for _ in range(ROUNDS):
        model = measure(fixture(framework, name), **options)
        ours.append(model["measured"]["cpu"]["call_ms"])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            plain.append(pool.submit(plain_loop, framework, name, model["geometry"]["input_shapes"]).result())
    ratio = statistics.median(mine / theirs for mine, theirs in zip(ours, plain, strict=True))
    return Row(
        f"Time: {framework}, {name}, {what}",
        f"{statistics.median(ours):.4g} ms ({ratio - 1:+.1%})",
        f"plain loop: {statistics.median(plain):.4g} ms",
        "within 5%",
        abs(ratio - 1) <= 0.05,
    )


def fan_out(framework, folder):
    """One plane × 16 gains, then the largest of the 16: input, product and output are live together."""
    if framework == "ONNX":
        import onnx

        text = f"""<ir_version: 9, opset_import: ["" : 17]>
            fan (float[1, 1, H, W] x) => (float[1, 1, H, W] y)
            <float[1, {CHANNELS}, 1, 1] gains = {{{", ".join(map(str, range(CHANNELS)))}}}> {{
                wide = Mul (x, gains)
                y = ReduceMax <axes = [1]> (wide)
            }}"""
        onnx.save(onnx.parser.parse_model(text), folder / "fan.onnx")
        return partial(by_command, folder / "fan.onnx")
    import torch

    class FanOut(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = torch.nn.Parameter(torch.rand(1, CHANNELS, 1, 1))

        def forward(self, x):
            return (x * self.gains).amax(1, keepdim=True)

    return partial(by_api, FanOut(), (torch.rand(1, 1, 8, 8),))


def memory_text(model):
    cpu = model["measured"]["cpu"]
    return f"{cpu['peak_bytes'] / 1e6:,.2f} MB (resident {cpu['process_bytes'] / 1e6:,.2f})"


def memory_rows(framework, folder):
    measure = fan_out(framework, folder)
    for width, height in ((128, 128), (3840, 2160)):
        model = measure(budget=0.01, input=f"{width}x{height}")
        known = 4 * width * height * (1 + CHANNELS + 1)
        yield Row(
            f"Peak: {framework}, fan-out, {width}×{height}",
            memory_text(model),
            f"known: {known / 1e6:,.2f} MB",
            "within 5%",
            abs(model["measured"]["cpu"]["peak_bytes"] / known - 1) <= 0.05,
        )
    for what, options in (("128×128 blocks", BLOCKS), ("3840×2160", {"input": "3840x2160"})):
        model = by_api(fixture(framework, "luma_filter"), budget=0.01, **options)
        computed = f"computed: {model['memory']['bytes'] / 1e6:,.2f} MB"
        yield Row(f"Peak: {framework}, luma_filter, {what}", memory_text(model), computed)


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    rows = []
    for framework, package in (("ONNX", "onnxruntime"), ("PyTorch", "torch")):
        if not installed(package):
            rows.append(Row(framework, f"skipped: {package} is not installed"))
            continue
        if framework == "ONNX":
            rows += [
                time_row(framework, "intra_predictor", "one block (Python)", by_api),
                time_row(framework, "luma_filter", "1920×1080 (Python)", by_api, input="1920x1080"),
            ]
        rows.append(
            time_row(framework, "loop_filter", "128×128 block (command)", by_command, **BLOCKS, pack=2)
        )
        with tempfile.TemporaryDirectory() as folder:
            rows += memory_rows(framework, Path(folder))
    show("The runtime probe, on one CPU thread", rows)


if __name__ == "__main__":
    main()
