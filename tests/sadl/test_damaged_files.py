import random
import struct
from collections import Counter

import numpy as np
import pytest

from nncomplexity.frontends.sadl.reader import read_network
from nncomplexity.options import make_options
from nncomplexity.support.errors import InputError
from tests.sadl import fuzz
from tests.sadl.writer import END, Writer, encode

SMALL = fuzz.every_layer(5, "int16")


def with_layer(op, inputs, *fields):
    """A file whose last layer is the given one, and that layer's offset."""
    file = Writer()
    file.input(1, 4, 4, 2)
    file.layer(op, inputs, *fields, name="last")
    return file.bytes(), len(file.bytes()) - len(file.layers[-1])


def test_every_cut_is_named_with_its_offset():
    for size in range(len(SMALL)):
        with pytest.raises(InputError, match=f"truncated or damaged: it ends at byte {size},"):
            read_network(SMALL[:size], "cut.sadl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"SADL0001" + SMALL[8:], "version 1 at byte 4.*SADL itself no longer reads it"),
        (b"SADL0006" + SMALL[8:], "version 6 at byte 4.*Upgrade"),
        (b"SADL00x5" + SMALL[8:], "at byte 4: the version"),
        (b"SADL0004" + encode(3), "at byte 8: the model type"),
        (b"SADL0004" + encode(1, 8193), "at byte 12: the layer count"),
        (b"SADL0004" + encode(1, 1, END), "at byte 16: the input ids"),
        (SMALL + b"\r\n", f"at byte {len(SMALL)}: 2 more bytes"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"\x08\x08\x3a\x00", r"ending \.onnx"),
        (b"\xef\xbb\xbf" + SMALL, "damaged, or is not a SADL model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header(count, content, message):
    with pytest.raises(InputError, match=message):
        count(content)


FIELDS = 24
"""Bytes before the fields of a layer that is named `last` and has one input."""


@pytest.mark.parametrize(
    ("layer", "place", "message"),
    [
        ((41, [0]), 4, "fork"),
        ((0, [0]), 4, "op code"),
        (("Relu", [0, 0]), 16, "inputs of Relu layer 'last' are 2 in number"),
        (("Relu", [1]), 0, "no earlier layer"),
        (("Relu", [7]), 0, "no earlier layer"),
        (("Concat", [0, 0]), 0, "no axis"),
        (("MaxPool", [0], [1, 0, 1, 1]), FIELDS, "strides"),
        (("MaxPool", [0], [2, 1, 1, 1]), FIELDS, "for the batch"),
        (("Pad", [0], 3), FIELDS, "mode"),
        (("Const", [], [1] * 7), FIELDS - 4, "sizes"),
        (("Placeholder", [], [1, 16, END, 3], 0), FIELDS - 4, "of an image"),
        (("Const", [], [-4]), FIELDS - 4, "sizes"),
        (("Const", [], [4], b"\1"), FIELDS + 4, "not a matrix"),
    ],
)
def test_a_bad_layer(count, layer, place, message):
    content, offset = with_layer(*layer)
    with pytest.raises(InputError, match=f"at byte {offset + place}\\b.*{message}"):
        count(content)


def sparse_matrix(dims, stored, pack, counts, rows):
    indices = np.array([*counts, *rows], "<u2").tobytes()
    return list(dims), struct.pack("<BihB", 1, stored, pack, 1), 2, 0, indices, b"\1\0" * min(stored, 8)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (sparse_matrix((8, 2), 4, 2, [2, 4], [0, 2]), "do not add up"),
        (sparse_matrix((8, 2), 4, 2, [1, 3], [0, 2]), "do not add up"),
        (sparse_matrix((8, 2), 4, 2, [2, 2], [0, 8]), "has 8 rows"),
        (sparse_matrix((8, 2), 4, 0, [2, 2], [0, 2]), "pack size"),
    ],
)
def test_a_bad_sparse_matrix(count, matrix, message):
    with pytest.raises(InputError, match=message):
        count(with_layer("Const", [], *matrix)[0])


def test_ids_must_agree(count):
    file = Writer()
    file.layer("Relu", [file.input(4)])
    with pytest.raises(InputError, match="output id 2 belongs to no layer"):
        count(file.bytes([2]))
    file.inputs = [1]
    with pytest.raises(InputError, match="not those of the Placeholder layers"):
        count(file)
    file.layers[1] = file.layers[0]
    with pytest.raises(InputError, match="two layers have the id 0"):
        count(file)


@pytest.mark.parametrize(
    "fields",
    [([END] * 6, b"\0\0", 1), ([1 << 28], b"\0\0", 2, 0), sparse_matrix((8, END), END, 1, [], [])],
    ids=["dense", "vector", "sparse"],
)
def test_a_huge_count_takes_no_memory(fields):
    assert fuzz.bounded_outcome(with_layer("Const", [], *fields)[0], make_options({})) == "refused"


@pytest.mark.parametrize("op", ["Tile", "Expand", "sparse"])
def test_a_huge_matrix_in_a_small_file_is_never_made(op):
    file = Writer()
    if op == "sparse":
        weight = file.layer("Const", [], *sparse_matrix((30000, 1000), 8, 8, [8] + [0] * 999, [0]))
    else:
        weight = file.layer(op, [file.ones(1, 1), file.sizes(30000, 1000)])
    file.layer("MatMul", [file.input(30000), weight], 0)
    assert fuzz.bounded_outcome(file.bytes(), make_options({"sparse": True})) == "counted"


def test_mutants_are_counted_or_refused():
    rng, seeds, tally = random.Random(0), fuzz.seeds(), Counter()
    for number in range(3000):
        judge = fuzz.outcome if number % 10 else fuzz.bounded_outcome
        tally[judge(fuzz.mutated(rng.choice(seeds), rng), rng.choice(fuzz.OPTIONS))] += 1
    assert min(tally["counted"], tally["refused"]) > 100
