"""The sizes and errors of a stream, from what its decoder gives."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nncomplexity.deepcabac.codec import byte_planes, decode, run_jobs, scale
from nncomplexity.deepcabac.container import Entry, Stream
from nncomplexity.deepcabac.elements import stored_bytes
from nncomplexity.deepcabac.weights import Use, Weight
from nncomplexity.graph.weights import Array
from nncomplexity.report.coded import TensorSize
from nncomplexity.support.errors import require_extra

CHUNK = 1 << 16
"""Values that are worked on at once: they stay in the cache."""
WIDEST_HISTOGRAM = 1 << 16
ZSTD_LEVEL = 1
"""Weights do not repeat, so the levels that search harder for repeats do no better."""


def tensor_sizes(stream: Stream, weights: Sequence[Weight]) -> list[TensorSize]:
    require_extra("coding", "Comparing with a general-purpose compressor", "zstandard")
    decoded = decode(stream, multiples=True)
    pairs = zip(weights, stream.index.entries, strict=True)
    return run_jobs(
        [(w.values.size, partial(_size, w, entry, decoded[w.name])) for w, entry in pairs], "Measuring"
    )


def _size(weight: Weight, entry: Entry, decoded: Array) -> TensorSize:
    elements = weight.values.size
    entropy = zstd = None
    if entry.step is not None:
        integers = decoded.reshape(-1).astype(np.int32, copy=False)
        entropy, zstd = _baselines(integers) if elements else (0.0, 0)
    return TensorSize(
        entry.name,
        entry.shape,
        entry.type,
        weight.use is not Use.OTHER,
        entry.step or None,
        elements,
        stored_bytes(entry.type, elements),
        sum(entry.lengths),
        entropy,
        zstd,
        _mse(weight, decoded.reshape(-1), entry.step) if entry.step and elements else 0.0,
    )


def _mse(weight: Weight, multiples: Array, step: float) -> float:
    original, total = weight.values.reshape(-1), 0.0
    for start in range(0, len(original), CHUNK):
        part = original[start : start + CHUNK]
        restored = np.empty_like(part)
        scale(multiples[start : start + CHUNK], step, weight.type, restored)
        error = restored.astype(np.float64) - part.astype(np.float64)
        total += float(np.einsum("i,i->", error, error))
    return total / len(original)


def _baselines(integers: Array) -> tuple[float, int]:
    """The first-order entropy, and zstd's size for the integers in the form that suits it."""
    import zstandard

    low, high = int(integers.min()), int(integers.max())
    if high - low < WIDEST_HISTOGRAM:
        starts = range(0, len(integers), CHUNK)
        counts = sum(np.bincount(integers[at : at + CHUNK] - low, minlength=high - low + 1) for at in starts)
        counts = np.extract(counts, counts)
    else:
        counts = np.unique(integers, return_counts=True)[1]
    entropy = float((counts * np.log2(len(integers) / counts)).sum()) / 8
    if high - low < 256:
        narrow = integers.astype(np.uint8)
    else:  # With the sign in the lowest bit, the upper bytes are mostly zero.
        narrow = (integers << 1 ^ integers >> 31).astype(
            np.uint16 if max(-low, high) < 1 << 15 else np.uint32
        )
    return entropy, len(zstandard.compress(byte_planes(narrow), ZSTD_LEVEL))
