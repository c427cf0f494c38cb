"""A sweep against one `report` command, and the other commands of the design loop at two sizes."""

import tempfile
from functools import partial
from pathlib import Path

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, peak_megabytes, run, seconds, show

FILTER = '''
from torch import nn


class Filter(nn.Module):
    """Twenty layers. The unused argument makes a sweep longer without making the filter larger."""

    def __init__(self, width=32, copy=0):
        super().__init__()
        sizes = [1, *[width] * 19, 1]
        layers = [nn.Conv2d(a, b, 3, padding=1) for a, b in zip(sizes, sizes[1:])]
        self.body = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))

    def forward(self, x):
        return x + self.body(x)
'''
LOOP_FILTER = Path(__file__).parent.parent / "fixtures" / "models" / "loop_filter.onnx"
ON_BLOCKS = ("--input", "4K", "--block", "128x128", "--extension", "8")


def sweep_rows(source):
    report = (*NNCOMPLEXITY, "report", source, "--input", "4K")
    sweep = (*NNCOMPLEXITY, "compare", source, "--input", "4K", "--sweep")
    one, hundred = seconds(partial(run, *report)), seconds(partial(run, *sweep, "width=1..100"))
    yield Row("100 widths", f"{hundred:.2f} s", f"one report: {one:.2f} s", "at most 2×", hundred <= 2 * one)
    few, many = (peak_megabytes(*sweep, f"copy=1..{count}") for count in (100, 1000))
    yield Row(
        "Memory, 1,000 variants", f"{many:.0f} MB", f"100: {few:.0f} MB", "within 5%", many <= 1.05 * few
    )
    nncomplexity.compare(source, input="4K")
    for count in (100, 1000):
        spent = seconds(partial(nncomplexity.compare, source, sweep={"copy": range(count)}, input="4K"), 1)
        yield Row(f"{count:,} variants in Python", f"{spent:.2f} s")


def file_rows():
    for count in (5, 50):
        spent = seconds(partial(run, *NNCOMPLEXITY, "compare", *[LOOP_FILTER] * count, *ON_BLOCKS))
        yield Row(f"{count} LOP3 files", f"{spent:.2f} s")
    claim = (*NNCOMPLEXITY, "check", LOOP_FILTER, *ON_BLOCKS, "--claim", "kmac_per_pixel=16.9")
    yield Row("A claim on LOP3", f"{seconds(partial(run, *claim)):.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.py"
        path.write_text(FILTER, encoding="utf-8")
        show("Comparing variants", [*sweep_rows(f"{path}:Filter"), *file_rows()])


if __name__ == "__main__":
    main()
