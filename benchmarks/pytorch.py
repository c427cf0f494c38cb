"""Counting PyTorch modules, beside fvcore, ptflops and FlopCounterMode on meta tensors."""

import copy
import sys
import warnings
from itertools import pairwise

from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, run, seconds, show

FULL_HD = (1, 3, 1080, 1920)
SMALL = "benchmarks.pytorch:super_resolution"
META_SCRIPT = """
import torch
from torch.utils.flop_counter import FlopCounterMode
from benchmarks.pytorch import super_resolution
with torch.no_grad(), FlopCounterMode(display=False):
    super_resolution().to("meta")(torch.empty(1, 3, 1080, 1920, device="meta"))
"""


def super_resolution():
    """0.6 M parameters: 16 plain layers of 64 channels, then 4× by a pixel shuffle."""
    from torch import nn

    widths = [3, *[64] * 17]
    layers = [(nn.Conv2d(a, b, 3, padding=1), nn.PReLU(b)) for a, b in pairwise(widths)]
    return nn.Sequential(
        *(part for pair in layers for part in pair), nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4)
    )


def loop_filter(blocks):
    from torch import nn

    from fixtures.models.networks import Residual, conv, separable

    body = [Residual(conv(32, 96), nn.PReLU(), conv(96, 32), *separable(32)) for _ in range(blocks)]
    return nn.Sequential(conv(3, 32, 3), *body, conv(32, 3, 3))


def _macs(module, size):
    import nncomplexity

    return nncomplexity.profile(module, input=size, convention="core").models[0].macs


def _real_runs():
    import torch

    module = super_resolution().eval()
    ours = seconds(lambda: _macs(module, "1080p"))

    def fvcore():
        from fvcore.nn import FlopCountAnalysis

        FlopCountAnalysis(module, torch.zeros(FULL_HD)).unsupported_ops_warnings(False).total()

    def ptflops():
        from ptflops import get_model_complexity_info

        get_model_complexity_info(module, FULL_HD[1:], print_per_layer_stat=False)

    for peer in (fvcore, ptflops):
        what, name = "0.6 M-parameter super-resolution, 1080p", peer.__name__
        if not installed(name):
            yield Row(what, f"{ours:.3f} s", f"{name} is not installed")
            continue
        with torch.no_grad():
            theirs = seconds(peer, repeats=1)
        yield Row(what, f"{ours:.3f} s", f"{name} {theirs:.1f} s", "20× as fast", theirs >= 20 * ours)


def _beside_meta(what, module):
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    on_meta = copy.deepcopy(module).eval().to("meta")

    def peer():
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            on_meta(torch.empty(FULL_HD, device="meta"))
        return counter.get_total_flops() // 2

    assert _macs(module, "1080p") == peer(), what
    ours, theirs = seconds(lambda: _macs(module, "1080p")), seconds(peer)
    peer_text = f"FlopCounterMode on meta tensors {theirs:.3f} s"
    return Row(f"{what}, 1080p", f"{ours:.3f} s", peer_text, "2× as fast", theirs >= 2 * ours)


def _deep_networks():
    yield _beside_meta("Loop filter of 50 blocks", loop_filter(50))
    yield _beside_meta("Loop filter of 500 blocks", loop_filter(500))
    if installed("torchvision"):
        from torchvision import models

        yield _beside_meta("ResNet-152", models.resnet152())
        yield _beside_meta("Swin-S", models.swin_s())


def _published_networks():
    def compressai():
        from compressai import zoo

        return {"Hyperprior": zoo.bmshj2018_hyperprior(3), "Joint autoregressive codec": zoo.mbt2018(3)}

    def spandrel():
        from spandrel.architectures.SPAN import SPAN
        from spandrel.architectures.SwinIR import SwinIR

        light = {"embed_dim": 60, "depths": [6] * 4, "num_heads": [6] * 4, "window_size": 8, "mlp_ratio": 2.0}
        swin = SwinIR(**light, upscale=2, upsampler="pixelshuffledirect")
        return {"SwinIR-light": swin, "SPAN": SPAN(num_in_ch=3, num_out_ch=3)}

    def torchvision():
        from torchvision.models.optical_flow import raft_small

        return {"RAFT-small": raft_small()}

    for package in (compressai, spandrel, torchvision):
        if not installed(package.__name__):
            yield Row(f"Networks of {package.__name__}", "not installed")
            continue
        for name, module in package().items():
            ours = seconds(lambda module=module: _macs(module, "4K"), repeats=1)
            yield Row(f"{name}, 4K", f"{ours:.2f} s", goal="at most 2 s", holds=ours <= 2)


def _command_line():
    def command(size):
        return (*NNCOMPLEXITY, "report", SMALL, "--input", size)

    ours = seconds(lambda: run(*command("1080p")))
    theirs = seconds(lambda: run(sys.executable, "-c", META_SCRIPT))
    imports = seconds(lambda: run(sys.executable, "-c", "import torch"))
    peer = f"a FlopCounterMode script {theirs:.1f} s; `import torch` alone {imports:.1f} s"
    yield Row("`report`, with start-up", f"{ours:.1f} s", peer)
    small, large = (peak_megabytes(*command(size)) for size in ("64x64", "12288x6912"))
    memory = f"{small:.0f} MB and {large:.0f} MB"
    yield Row("Memory at 64×64 and at ten times 4K", memory, goal="the same", holds=large <= 1.02 * small)


def main():
    if not installed("torch"):
        print("Skipped PyTorch models: torch is not installed.\n")
        return
    warnings.simplefilter("ignore")
    show("PyTorch models", [*_published_networks(), *_deep_networks(), *_command_line(), *_real_runs()])


if __name__ == "__main__":
    main()
