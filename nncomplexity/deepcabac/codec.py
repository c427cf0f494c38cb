"""Whole streams: tensors are cut into blocks, and several threads code them."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from nncomplexity.deepcabac import blocks
from nncomplexity.deepcabac.blocks import Mode
from nncomplexity.deepcabac.container import DamagedError, Entry, Index, Stream, deflate, inflate, pack
from nncomplexity.deepcabac.elements import INTEGERS, LARGEST, QUANTISED
from nncomplexity.deepcabac.layout import blocks_of
from nncomplexity.deepcabac.weights import Contents, Settings, Use, Weight
from nncomplexity.frontends.arrays import dtype_of
from nncomplexity.graph.weights import Array
from nncomplexity.support.machine import usable_cores
from nncomplexity.support.progress import track

LARGEST_MULTIPLE = 1 << 30
FEWEST_FOR_THREADS = 1 << 18

Result = TypeVar("Result")
Job = tuple[int, Callable[[], Result]]
"""How many values it covers, and the work."""


def run_jobs(jobs: Sequence[Job[Result]], what: str) -> list[Result]:
    if len(jobs) < 2 or sum(size for size, _ in jobs) < FEWEST_FOR_THREADS:
        return [work() for _, work in jobs]
    pool = ThreadPoolExecutor(usable_cores())
    try:
        largest_first = sorted(range(len(jobs)), key=lambda number: -jobs[number][0])
        futures = {number: pool.submit(jobs[number][1]) for number in largest_first}
        for future in track(futures.values(), what, "block"):
            future.result()
        return [futures[number].result() for number in range(len(jobs))]
    finally:
        pool.shutdown(cancel_futures=True)


def encode(contents: Contents, settings: Settings) -> bytes:
    published = settings.contexts == "published"
    steps = settings.steps(contents.weights)
    entries = [_entry(weight, steps.get(weight.name), settings) for weight in contents.weights]
    jobs = [
        (entry, job)
        for weight, entry in zip(contents.weights, entries, strict=True)
        for job in _encoding_jobs(weight, entry, Mode(published, entry.dependent), settings.rate_weight)
    ]
    results = run_jobs([job for _, job in jobs], "Encoding")
    for (entry, _), (payload, _) in zip(jobs, results, strict=True):
        entry.lengths.append(len(payload))
    index = Index(
        published, _combined([check for _, check in results]), entries, contents.aliases, contents.metadata
    )
    return pack(index, contents.packed_graph, [payload for payload, _ in results])


def decode(stream: Stream, *, multiples: bool = False) -> dict[str, Array]:
    """The tensors. With `multiples`, those that are quantised come as int32 multiples of their step."""
    tensors: dict[str, Array] = {}
    jobs: list[Job[int | None]] = []
    for entry, payloads in zip(stream.index.entries, stream.payloads, strict=True):
        if entry.step is not None and entry.type not in (QUANTISED if entry.step else INTEGERS):
            raise DamagedError(stream.name, f"tensor '{entry.name}' has no valid step")
        step = 0.0 if multiples and entry.step else entry.step
        tensor = tensors[entry.name] = np.empty(
            entry.shape, dtype_of(entry.type if step == entry.step else "int32")
        )
        parts = [tensor] if step is None else blocks_of(tensor, stream.index.published)
        if len(parts) != len(payloads):
            raise DamagedError(stream.name, f"tensor '{entry.name}' has the wrong number of blocks")
        mode = Mode(stream.index.published, entry.dependent)
        work = _decode_bytes if step is None else partial(_decode_block, mode, step, entry.type)
        jobs += [
            (part.size, partial(work, payload, part)) for part, payload in zip(parts, payloads, strict=True)
        ]
    checks = run_jobs(jobs, "Decoding")
    if None in checks or _combined(checks) != stream.index.check:
        raise DamagedError(stream.name, "the decoded weights do not match their checksum")
    return tensors | {alias: tensors[name] for alias, name in stream.index.aliases.items()}


def scale(multiples: Array, step: float, type_name: str, target: Array) -> None:
    """One multiplication in float64, rounded to the tensor's type, and never beyond its range."""
    largest = LARGEST[type_name]
    if step * 2.0**31 <= largest:
        np.multiply(multiples, step, out=target, casting="unsafe")
    else:
        with np.errstate(over="ignore"):
            target[...] = np.clip(multiples * step, -largest, largest)


def _entry(weight: Weight, step: float | None, settings: Settings) -> Entry:
    if weight.type in INTEGERS:
        step = 0.0 if weight.low >= -(2**31) and weight.high < 2**31 else None
    elif not step or weight.reach >= step * LARGEST_MULTIPLE:
        step = None  # So fine a grid saves nothing.
    dependent = settings.trellis and bool(step) and weight.use is Use.WEIGHT
    return Entry(weight.name, weight.values.shape, weight.type, step, dependent, [])


def _encoding_jobs(
    weight: Weight, entry: Entry, mode: Mode, rate_weight: float
) -> list[Job[tuple[bytes, int]]]:
    step = entry.step
    if step is None:
        return [(weight.values.size, partial(_encode_bytes, weight.values))]

    def work(block: Array, guide: Array | None) -> tuple[bytes, int]:
        if not step:
            values = block.astype(np.int32, order="C")
        else:
            importance = 1.0 if guide is None else guide if weight.deviations is None else (step / guide) ** 2
            values = blocks.quantise(block, step, mode, rate_weight * (weight.use is Use.WEIGHT), importance)
        return blocks.encode(values, mode), _check(values)

    parts = blocks_of(weight.values, mode.published)
    guide = weight.importance if weight.deviations is None else weight.deviations
    guides = [None] * len(parts) if guide is None else blocks_of(guide, mode.published)
    return [(part.size, partial(work, part, guide)) for part, guide in zip(parts, guides, strict=True)]


def _decode_block(mode: Mode, step: float, type_name: str, payload: memoryview, target: Array) -> int | None:
    values = blocks.decode(payload, target.shape, mode)
    if step:
        scale(values, step, type_name, target)
    else:
        target[...] = values
    return _check(values)


def byte_planes(values: Array) -> bytes:
    """All lowest bytes, then the next, and so on: alike bytes pack better side by side."""
    return values.reshape(-1).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _encode_bytes(values: Array) -> tuple[bytes, int]:
    planes = byte_planes(values)
    return deflate(planes), zlib.crc32(planes)


def _decode_bytes(payload: memoryview, target: Array) -> int | None:
    planes = inflate(payload, target.nbytes)
    if planes is None or len(planes) != target.nbytes:
        return None
    by_element = target.reshape(-1).view(np.uint8).reshape(-1, target.itemsize)
    by_element[...] = np.frombuffer(planes, np.uint8).reshape(target.itemsize, -1).T
    return zlib.crc32(planes)


def _check(values: Array) -> int:
    return zlib.crc32(values.astype("<i4", copy=False).data)


def _combined(checks: Sequence[int | None]) -> int:
    return zlib.crc32(np.array(checks, "<u4").tobytes())
