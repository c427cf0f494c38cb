"""What `watch` adds to a script: time on many small operators and on a codec at 1080p, and memory."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, run, show

SCRIPT = """
import random, psutil, torch

class Codec(torch.nn.Sequential):
    def compress(self, x):
        return self(x / random.random())  # So that no two calls are the same.

codec = Codec(*(torch.nn.Conv2d(3, 3, 3, padding=1) for _ in range(10))).requires_grad_(False)
with open("{result}", "w") as result:
    for frame in range(1, {frames} + 1):
        (codec.compress(torch.rand(1, 3, 32, 32)) * 255).mean().item()
        if frame in ({few}, {frames}):
            print(psutil.Process().memory_info().rss, file=result)
"""


class SmallOperators(nn.Module):
    """50 blocks of four operators on 8×8 pictures."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU()) for _ in range(50))

    def compress(self, x: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            x = x + 0.1 * block(x)
        return x


class Autoencoder(nn.Module):
    """Four strided 5×5 layers on each side, as in the first learned image codecs, at half their width."""

    def __init__(self) -> None:
        super().__init__()
        pairs = [(3, 64), (64, 64), (64, 64), (64, 96)]
        down = [(nn.Conv2d(a, b, 5, 2, 2), nn.LeakyReLU()) for a, b in pairs]
        up = [(nn.ConvTranspose2d(b, a, 5, 2, 2, 1), nn.LeakyReLU()) for a, b in reversed(pairs)]
        self.analysis, self.synthesis = (nn.Sequential(*sum(layers, ())[:-1]) for layers in (down, up))

    def compress(self, x: torch.Tensor) -> bytes:
        return self.analysis(x).round().to(torch.int16).numpy().tobytes()

    def decompress(self, stream: bytes) -> torch.Tensor:
        return self.synthesis(
            torch.frombuffer(bytearray(stream), dtype=torch.int16).view(1, 96, 68, 120).float()
        )


def _times(
    work: Callable[[], object], *observers: Callable[[], AbstractContextManager[object]]
) -> list[float]:
    """The least processor time under each observer, from its start to its report. They take turns."""
    rounds = []
    for _ in range(3):
        rounds.append([])
        for observer in observers:
            start = time.process_time()
            with observer(), torch.no_grad():
                work()
            rounds[-1].append(time.process_time() - start)
    return [min(column) for column in zip(*rounds, strict=True)]


def small_operators(frames: int = 250) -> Row:
    codec, picture = SmallOperators(), torch.rand(1, 4, 8, 8)
    plain, ours, peer = _times(
        lambda: [codec.compress(picture) for _ in range(frames)],
        nullcontext,
        lambda: nncomplexity.watch(input="8x8", frames=frames),
        lambda: FlopCounterMode(display=False),
    )
    added = [f"{1e6 * (each - plain) / (200 * frames):.1f} µs" for each in (ours, peer)]
    what = f"Added to each of {200 * frames:,} small operators"
    return Row(what, added[0], f"FlopCounterMode {added[1]}", "half", 2 * (ours - plain) <= peer - plain)


def full_size(frames: int = 8) -> Row:
    codec, picture = Autoencoder(), torch.rand(1, 3, 1088, 1920)
    plain, ours = _times(
        lambda: [codec.decompress(codec.compress(picture)).mean() for _ in range(frames)],
        nullcontext,
        lambda: nncomplexity.watch(input="1080p", frames=frames),
    )
    what = f"Added to {frames} frames at 1080p, which take {plain:.1f} s"
    return Row(what, f"{100 * (ours / plain - 1):.1f}%", "", "under 10%", ours < 1.1 * plain)


def memory(few: int = 500, frames: int = 3000) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "sizes.txt")
        script = SCRIPT.format(result=result.as_posix(), few=few, frames=frames)
        run(
            *NNCOMPLEXITY, "watch", "--input", "32x32", "--frames", frames, "--", sys.executable, "-c", script
        )
        early, late = (int(size) / 1e6 for size in result.read_text().split())
    what = f"The script's memory after {few:,} and {frames:,} frames"
    return Row(what, f"{early:.1f} and {late:.1f} MB", "", "no growth, to 1%", late < 1.01 * early)


def main() -> None:
    torch.set_num_threads(1)
    show("Watching a script", [small_operators(), full_size(), memory()])


if __name__ == "__main__":
    main()
