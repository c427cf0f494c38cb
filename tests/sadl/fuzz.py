"""Mutates valid files, and checks that each is counted or refused cleanly.

The tests run a short seeded pass. For a long one: python -m tests.sadl.fuzz SECONDS [FILE.sadl]...
"""

import faulthandler
import random
import re
import struct
import sys
import time
import tracemalloc
import warnings
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from nncomplexity.counters.count import Count
from nncomplexity.frontends.sadl.model import SadlModel
from nncomplexity.frontends.sadl.reader import read_network
from nncomplexity.geometry.placement import place
from nncomplexity.options import make_options
from nncomplexity.support.errors import InputError
from tests.sadl.writer import END, Writer

NUMBERS = [
    *range(-2, 43),
    255,
    2046,
    8192,
    32767,
    65535,
    1 << 20,
    1 << 28,
    END,
    -END - 1,
    0x7FC00000,
    0x7F7FFFFF,
]
OPTIONS = [
    make_options(values)
    for values in ({}, {"sparse": True}, {"input": "1080p"}, {"block": "16x16", "sparse": True}, {"pack": 2})
]
HANG_SECONDS = 60
OVERHEAD = 400_000
"""Bytes for Python's own objects: the records of each layer, and a graph for each size that is tried."""


def every_layer(version, element):
    """A small file that holds each kind of layer."""
    file = Writer(version, element, b"every layer")
    layer, ones, sizes = file.layer, file.ones, file.sizes
    x, grid = file.input(1, 4, 6, 2), file.input(1, 6, 2, 4)
    x = layer("BiasAdd", [file.conv(x, ones(1, 1, 2, 2)), ones(2)])
    x = layer("GridSample", [layer("PReLU", [x, ones(2, 1, 1)]), grid], 1, 1, 0)
    x = layer("Conv2DTranspose", [x, ones(2, 2, 1, 2)], [2, 2], [0, 0, 0, 0], [0, 0], 0)
    x = layer("Resize", [layer("Pad", [x, ones(1)], 0, 2, 0, 2, 0), sizes(1, 1, 2, 2)], 2, 0, 0, 0)
    for pool in ("MaxPool", "AveragePool"):
        x = layer(pool, [x], [1, 2, 2, 1], [1, 2, 2, 1], [0, 0, 0, 0])
    x = layer("Concat", [x, layer("Tile", [layer("Relu", [x]), sizes(1, 1, 1, 3)]), sizes(3)])
    x = layer("Slice", [x], *[0, END, 0, END, 1, 3][-6 if version >= 4 else -2 :])
    x = layer(
        "Where", [layer("Compare", [x, ones(1)], 1), x, layer("Expand", [ones(1), layer("Shape", [x])])]
    )
    for op in ("Add", "Maximum", "Minimum", "LeakyRelu"):
        x = layer(op, [x, ones(1)])
    mean = layer("ReduceMean", [layer("Mul", [x, ones(2)], 0)], [1, 2], b"\1")
    image = layer("ScatterND", [x, mean, file.const(np.zeros((1, 1, 2, 4)), element="int32")])
    x = layer("Reshape", [layer("Transpose", [mean, sizes(0, 3, 1, 2)]), sizes(1, 2, -1)])
    weight = file.const([[1, 0, 3], [2, 0, 4]], pack=2 if version >= 5 else None)
    x = layer("Identity", [layer("MatMul", [layer("Flatten", [x], 1), weight], 0)])
    x = layer("FusedMatMulAdaptQuant", [x, ones(3, 2)], 0, b"\0", 1, bytes(2), 0, 2, bytes(4))
    newer = layer("Depth2Space", [layer("Gather", [image, sizes(0, 1, 1, 0)], 3, b"\0")], 2)
    newer = layer("Clip", [layer("Abs", [layer("Floor", [newer])]), ones(1), ones(1)])
    newer = layer("GlobalAveragePool", [layer("BitShift", [layer("Sub", [newer, ones(1)]), ones(1)], 1)])
    return file.bytes([image, x, layer("GatherElements", [newer, file.const(np.zeros((1, 1, 1, 2)))], 3)])


def seeds():
    kinds = [(2, "float32"), (3, "int32"), (4, "int16"), (5, "int16"), (5, "float32")]
    return [every_layer(version, element) for version, element in kinds]


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        place, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        match rng.randrange(10):
            case 0:
                del data[place : place + rng.choice((1, 4, 64, len(data)))]
            case 1:
                data[place:place] = data[other : other + rng.choice((1, 4, 64))]
            case 2:
                data[place : place + 1] = rng.randbytes(1)
            case _:
                # Fields are not aligned, but most of them are small numbers.
                field = re.compile(rb"[\x01-\x40]\0\0\0|\0\0\0\0(?!\0)").search(data, place)
                place = field.start() if field else place
                data[place : place + 4] = struct.pack("<i", rng.choice(NUMBERS))
    return bytes(data)


def outcome(content, options):
    """`counted` or `refused`. Anything else, a warning included, raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            model = SadlModel(read_network(content, "mutant.sadl"), "mutant")
        except InputError as error:
            assert re.search(r"byte \d+", str(error)) and str(error).isprintable(), error
            return "refused"
        try:
            count = Count(model, place(model, options), options)
            report = count.report()
        except InputError:
            return "refused"
        assert msgspec.json.decode(msgspec.json.encode(report))["macs"] >= 0
        for tensor in count.parameters.tensors:
            if tensor.stored.sparse_values is None or tensor.elements <= len(content):
                assert tensor.values().shape == tensor.shape
        return "counted"


def bounded_outcome(content, options):
    tracemalloc.start()
    try:
        result = outcome(content, options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < OVERHEAD + 200 * min(len(content), 30_000) + 8 * len(content), f"{peak:,} bytes were taken"
    return result


def main(seconds, *paths):
    contents, tally = seeds() * (1 + len(paths) // 5) + [Path(path).read_bytes() for path in paths], Counter()
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        rng = random.Random(seed := tally.total())
        content, options = mutated(rng.choice(contents), rng), rng.choice(OPTIONS)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            tally[(outcome if seed % 4 else bounded_outcome)(content, options)] += 1
        except Exception as error:
            tally["failed"] += 1
            print(f"Seed {seed}: {error!r}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(dict(tally))
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
