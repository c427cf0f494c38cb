"""Layers of codec networks whose MACs have a closed formula, as each counter sees them."""

import contextlib
import io
import logging
import tempfile
import warnings
from pathlib import Path

import torch
from tabulate import tabulate
from torch import nn
from torch.nn import functional
from torchvision.ops import DeformConv2d

import nncomplexity

SHAPE = (1, 64, 16, 16)
POSITIONS, WIDTH = 256, 64
TOLERANCE = 0.05
"""Some counters add bias or gating by convention, which is no error."""


class PartialError(Exception):
    """The counter says that it has missed something."""


class Calls(nn.Module):
    def __init__(self, layer, forward):
        super().__init__()
        self.layer, self.call = layer, forward

    def forward(self, x):
        return self.call(self.layer, x)


def tokens(x):
    return x.flatten(2).transpose(1, 2)


def layers():
    """Each module, and its multiplications in convolutions and matrix products."""
    pointwise = POSITIONS * WIDTH * WIDTH

    def conv(kernel=1, **options):
        return nn.Conv2d(WIDTH, WIDTH, kernel, padding=kernel // 2, bias=False, **options)

    def deform(layer, x):
        return layer(x, x[:, :18])

    def attend(layer, x):
        return layer(*[tokens(x)] * 3, need_weights=False)[0]

    return {
        "3×3 convolution": (conv(3), 9 * pointwise),
        "Depthwise convolution": (conv(3, groups=WIDTH), 9 * POSITIONS * WIDTH),
        "Transposed convolution": (nn.ConvTranspose2d(WIDTH, WIDTH, 4, 2, 1, bias=False), 16 * pointwise),
        "Functional convolution, as in GDN": (
            Calls(conv(), lambda layer, x: functional.conv2d(x, layer.weight.abs())),
            pointwise,
        ),
        "Deformable convolution": (
            Calls(DeformConv2d(WIDTH, WIDTH, 3, padding=1, bias=False), deform),
            9 * pointwise,
        ),
        "Linear layer": (
            Calls(nn.Linear(WIDTH, WIDTH, bias=False), lambda layer, x: layer(tokens(x))),
            pointwise,
        ),
        "Einsum": (
            Calls(conv(), lambda layer, x: torch.einsum("bchw,oc->bohw", x, layer.weight[:, :, 0, 0])),
            pointwise,
        ),
        "Cost volume with `@`": (Calls(None, lambda _, x: tokens(x) @ x.flatten(2)), POSITIONS**2 * WIDTH),
        "Multi-head attention": (
            Calls(nn.MultiheadAttention(WIDTH, 1, batch_first=True), attend),
            4 * pointwise + 2 * POSITIONS**2 * WIDTH,
        ),
        "LSTM": (
            Calls(nn.LSTM(WIDTH, WIDTH, batch_first=True), lambda layer, x: layer(tokens(x))[0]),
            8 * pointwise,
        ),
    }


class HoldsLastFrame(nn.Module):
    def __init__(self, intra, inter):
        super().__init__()
        self.intra, self.inter, self.last = intra, inter, None

    def forward(self, x):
        self.last = self.intra(x) if self.last is None else self.inter(x + self.last)
        return self.last


def programs():
    """Modules whose worst case is not the one call that an example input of zeros shows."""
    pointwise = POSITIONS * WIDTH * WIDTH

    def conv(kernel):
        return nn.Conv2d(WIDTH, WIDTH, kernel, padding=kernel // 2, bias=False)

    def skips_flat_blocks(layers, x):
        return layers[1](layers[0](x)) if x.abs().max() > 0.1 else layers[0](x)

    return {
        "A branch that skips flat blocks": (
            Calls(nn.ModuleList([conv(1), conv(3)]), skips_flat_blocks),
            10 * pointwise,
        ),
        "A codec that holds its last frame": (HoldsLastFrame(conv(1), conv(3)), 9 * pointwise),
    }


def per_pixel_row():
    """No peer gives a figure per pixel: their users must find the divisor themselves."""
    module = nn.Sequential(*(nn.Conv2d(a, b, 3, bias=False) for a, b in ((1, 8), (8, 1))))
    expected = 9 * 8 * (14**2 + 12**2) / 12**2
    with torch.no_grad(), exported(module, (1, 1, 16, 16)) as path:
        sources = {ours: module, ours_on_export: path}
        reports = {c: nncomplexity.profile(s, input="16x16", convention="core") for c, s in sources.items()}
    found = {counter: f"{1000 * report.kmac_per_pixel / expected:.2f}" for counter, report in reports.items()}
    return ["MACs per pixel of a filter that crops", *(found.get(c, "none") for c in COUNTERS.values())]


def ours(module):
    return nncomplexity.profile(module, torch.zeros(SHAPE), convention="core").models[0].macs


def flop_counter_mode(module):
    from torch.utils.flop_counter import FlopCounterMode

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        module(torch.zeros(SHAPE))
    return counter.get_total_flops() / 2


def fvcore(module):
    from fvcore.nn import FlopCountAnalysis

    return FlopCountAnalysis(module, torch.zeros(SHAPE)).total()


def ptflops(module):
    from ptflops import get_model_complexity_info

    options = {"print_per_layer_stat": False, "as_strings": False}
    return get_model_complexity_info(
        module, SHAPE[1:], input_constructor=lambda _: torch.zeros(SHAPE), **options
    )[0]


def thop(module):
    from thop import profile

    return profile(module, (torch.zeros(SHAPE),), verbose=False)[0]


def torchprofile(module):
    from torchprofile import profile_macs

    return profile_macs(module, torch.zeros(SHAPE))


def torchscan(module):
    from torchscan import crawl_module

    macs = crawl_module(module, args=(torch.zeros(SHAPE),))["totals"]["macs"]
    if macs["status"] != "complete":
        raise PartialError
    return macs["value"]


@contextlib.contextmanager
def exported(module, shape=SHAPE):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "layer.onnx"
        is_deformable = isinstance(getattr(module, "layer", None), DeformConv2d)  # Only dynamo exports it.
        torch.onnx.export(module, (torch.zeros(shape),), path, dynamo=is_deformable, verbose=False)
        yield path


def ours_on_export(module):
    with exported(module) as path:
        return nncomplexity.profile(path, convention="core").models[0].macs


def onnx_tool(module):
    from onnx_tool import Model

    with exported(module) as path:
        graph = Model(str(path)).graph
    graph.shape_infer(None)
    graph.profile()
    # It charges every operator, so only those that the formula covers are added up.
    products = ("Conv", "ConvTranspose", "DeformConv", "MatMul", "Gemm", "Einsum", "LSTM")
    return sum(node.macs[0] for node in graph.nodemap.values() if node.op_type in products)


COUNTERS = {
    "nncomplexity": ours,
    "FlopCounterMode": flop_counter_mode,
    "fvcore": fvcore,
    "ptflops": ptflops,
    "ultralytics-thop": thop,
    "torchprofile": torchprofile,
    "torchscan": torchscan,
    "nncomplexity, ONNX": ours_on_export,
    "onnx-tool": onnx_tool,
}


def ratio(counter, module, macs):
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return counter(module.eval()) / macs
    except PartialError:
        return "partial"
    except ImportError:
        return "not installed"
    except Exception:  # Whatever else a peer raises is its result.
        return "fails"


def ratios_of(modules):
    """Each counter gets a new module."""
    return {name: [ratio(counter, *modules()[name]) for counter in COUNTERS.values()] for name in modules()}


def rows_of(ratios):
    return [[name, *(r if isinstance(r, str) else f"{r:.2f}" for r in row)] for name, row in ratios.items()]


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    ratios = ratios_of(layers)
    rows = rows_of(ratios)
    columns = zip(*ratios.values(), strict=True)
    right = [
        sum(not isinstance(each, str) and abs(each - 1) <= TOLERANCE for each in column) for column in columns
    ]
    rows.append([f"Within {TOLERANCE:.0%}", *(f"{count} of {len(ratios)}" for count in right)])
    rows += [*rows_of(ratios_of(programs)), per_pixel_row()]
    table = tabulate(rows, ["Layer", *COUNTERS], "github", disable_numparse=True)
    print(f"## Counted MACs ÷ the formula\n\n{table}\n")


if __name__ == "__main__":
    main()
