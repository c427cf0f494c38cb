"""The weight coder beside nncodec 2.1.3, the reference coder of ISO/IEC 15938-17, on real weights.

nncodec is optional: `pip install --no-deps nncodec`. The weights come from Hugging Face. Our sizes are whole
files, and nncodec's are its payload alone. It runs with its default search for context parameters.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, seconds, show
from nncomplexity.api.compress import compress, decompress
from nncomplexity.deepcabac.codec import encode
from nncomplexity.deepcabac.tensor_files import contents_by_name
from nncomplexity.deepcabac.weights import Settings
from nncomplexity.support.machine import usable_cores

Weights = dict[str, np.ndarray]
UNARY_BINS, STEPS_PER_OCTAVE = 11, 4
NO_PEER = "nncodec is not installed"


class PeerRun(NamedTuple):
    size: int
    encoding: float
    decoding: float
    mse: float


def pretrained(repository: str) -> Weights:
    """The floating-point tensors with two or more dimensions."""
    tensors = load_file(hf_hub_download(repository, "model.safetensors"))
    return {name: array for name, array in tensors.items() if array.ndim > 1 and array.dtype.kind == "f"}


def small_filter(resnet: Weights) -> Weights:
    """22 convolutions of 16 channels, cut from ResNet-18's trained kernels: 50,688 weights."""
    kernels = [array for array in resnet.values() if array.shape[2:] == (3, 3)]
    cuts = [array[start : start + 16, start : start + 16].copy() for start in (0, 16) for array in kernels]
    return {f"body.{number}.weight": cut for number, cut in enumerate(cuts[:22])}


def pruned(weights: Weights) -> Weights:
    return {
        name: np.where(abs(array) > np.quantile(abs(array), 0.9), array, 0) for name, array in weights.items()
    }


def rounded(weights: Weights, step: float) -> Weights:
    return {
        name: np.trunc(w / np.float64(step) + np.copysign(0.5, w)).astype(np.int32)
        for name, w in weights.items()
    }


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Quick work is repeated, and its median counts."""
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    return result, elapsed if elapsed > 0.2 else seconds(work, 5)


def run_nncodec(weights: Weights, octave: int, dependent: bool = False) -> PeerRun | None:
    """Without `dependent` it is handed our integers, so its time leaves out the rounding."""
    if not installed("nncodec"):
        return None
    from nncodec.extensions import deepCABAC

    off = (deepCABAC.HdspMode.AlwaysOff, np.zeros(2, np.int8), 0, 0)
    step = 2.0**octave
    integers = rounded(weights, step)

    def encode_one(name: str) -> np.ndarray:
        values, encoder = integers[name], deepCABAC.Encoder()
        if dependent:
            encoder.initCtxModels(UNARY_BINS - 1, 0)
            qp = STEPS_PER_OCTAVE * octave
            assert encoder.quantLayer(weights[name], values, 1, 2, qp, 0.0, UNARY_BINS - 1, 0, 0) == qp
            encoder = deepCABAC.Encoder()
        encoder.initCtxModels(UNARY_BINS, 1)
        encoder.encodeLayer(values, int(dependent), 0, 0, 0, 0, np.zeros(len(values), np.int32), *off)
        return encoder.finish()

    def decode_one(name: str) -> np.ndarray:
        values, decoder = np.zeros_like(integers[name]), deepCABAC.Decoder()
        decoder.setStream(streams[name])
        decoder.initCtxModels(UNARY_BINS)
        decoder.decodeLayer(values, int(dependent), 0, 0, 0, *off)
        decoder.finish()
        return values

    streams, encoding = timed(lambda: {name: encode_one(name) for name in weights})
    decoded, decoding = timed(lambda: {name: decode_one(name) for name in weights})
    assert all(np.array_equal(decoded[name], integers[name]) for name in weights)
    error = sum(float(((decoded[name] * step - array) ** 2).sum()) for name, array in weights.items())
    return PeerRun(sum(map(len, streams.values())), encoding, decoding, error / count(weights))


def count(weights: Weights) -> int:
    return sum(array.size for array in weights.values())


def size_row(what: str, size: int, peer: PeerRun | None, percent: float | None) -> Row:
    goal = "" if percent is None else f"{percent}% smaller" if percent else "no larger"
    if peer is None:
        return Row(f"{what}: bytes", f"{size:,}", NO_PEER, goal)
    saving = 100 * (1 - size / peer.size)
    holds = None if percent is None else saving >= percent
    return Row(f"{what}: bytes", f"{size:,} ({-saving:+.2f}%)", f"{peer.size:,}", goal, holds)


def time_row(what: str, ours: float, peer: float | None) -> Row:
    if peer is None:
        return Row(what, f"{ours:.3g} s", NO_PEER, "2× as fast")
    return Row(what, f"{ours:.3g} s ({peer / ours:.1f}×)", f"{peer:.3g} s", "2× as fast", peer >= 2 * ours)


def coded(
    what: str, weights: Weights, settings: Settings, peer: PeerRun | None, percent: float | None
) -> list[Row]:
    """Our times run from floating-point weights to the file's bytes, and back."""
    content, encoding = timed(lambda: encode(contents_by_name(weights, (), {}), settings))
    decoded, decoding = timed(lambda: decompress(content))
    if not settings.trellis:
        integers = rounded(weights, settings.step)
        assert all(np.array_equal(decoded[name] / settings.step, integers[name]) for name in weights)
    return [
        size_row(what, len(content), peer, percent),
        time_row(f"{what}: encode", encoding, peer and peer.encoding),
        time_row(f"{what}: decode", decoding, peer and peer.decoding),
    ]


def uniform(
    what: str, weights: Weights, octave: int, percent: float | None
) -> tuple[list[Row], PeerRun | None]:
    peer = run_nncodec(weights, octave)
    return coded(f"{what}, 2^{octave}", weights, Settings(2.0**octave), peer, percent), peer


def trellis(what: str, weights: Weights, octave: int) -> list[Row]:
    """Our step shrinks from the peer's until our MSE is no larger."""
    peer = run_nncodec(weights, octave, dependent=True)
    step = 2.0**octave
    while (mse := compress(weights, step, trellis=True).summary.mse) > (peer.mse if peer else mse):
        step *= 0.999 * (peer.mse / mse) ** 0.5
    rows = coded(f"{what}, trellis", weights, Settings(step, trellis=True), peer, 0)
    return [*rows, Row(f"{what}, trellis: MSE", f"{mse:.4e}", f"{peer.mse:.4e}" if peer else NO_PEER)]


def whole_commands(weights: Weights, peer: PeerRun | None) -> Iterator[Row]:
    """`compress` also decodes its stream, and works out the MSE, the entropy and zstd's size."""
    what = "ResNet-18, 2^-6"
    yield time_row(
        f"{what}: `compress()` with its table",
        seconds(lambda: compress(weights, 2**-6), 1),
        peer and peer.encoding,
    )
    tenfold = {f"{copy}.{name}": array for copy in range(10) for name, array in weights.items()}
    with tempfile.TemporaryDirectory() as folder:
        source, stream, restored = (
            Path(folder, name) for name in ("in.safetensors", "w.dcb", "out.safetensors")
        )
        packing = (*NNCOMPLEXITY, "compress", source, "--step", "2^-6", "-o", stream)
        unpacking = (*NNCOMPLEXITY, "decompress", stream, "-o", restored)
        usual = {}
        for tensors in (weights, tenfold):
            save_file(tensors, source)
            for name, command in (("compress", packing), ("decompress", unpacking)):
                megabytes, elapsed = timed(partial(peak_megabytes, *command))
                text = f"{elapsed:.2f} s, {megabytes:,.0f} MB"
                if tensors is weights:
                    usual[name] = elapsed, megabytes
                    yield Row(f"{what}: `{name}` command", text)
                else:
                    holds = elapsed <= 10 * usual[name][0] and megabytes <= 10 * usual[name][1]
                    yield Row(f"Ten times ResNet-18: `{name}` command", text, "", "at most 10× each", holds)


def main() -> None:
    resnet = pretrained("timm/resnet18.a1_in1k")
    small = small_filter(resnet)
    compress(small, 2**-6), compress(small, 2**-6, trellis=True)  # Compiles the loops, or loads them.
    rows, peers = [], {}
    for octave, percent in ((-8, 6), (-6, 7), (-4, 9)):
        found, peers[octave] = uniform("ResNet-18", resnet, octave, percent)
        rows += found
    rows += uniform("ResNet-50", pretrained("timm/resnet50.a1_in1k"), -6, 5)[0]
    rows += uniform("MiniLM-L6", pretrained("sentence-transformers/all-MiniLM-L6-v2"), -6, 0)[0]
    rows += uniform("ResNet-18, 90% pruned", pruned(resnet), -6, 0)[0]
    rows += uniform("50,688-weight filter", small, -6, 0)[0]
    rows += trellis("ResNet-18", resnet, -5)
    rows += whole_commands(resnet, peers[-6])
    show(f"Coded size (nncomplexity on {usable_cores()} threads; nncodec has one)", rows)


if __name__ == "__main__":
    main()
