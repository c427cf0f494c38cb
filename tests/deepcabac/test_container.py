"""A stream opens in every later release, and a damaged one never gives weights."""

import contextlib
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nncomplexity.api.compress import compress, decompress
from nncomplexity.deepcabac import container
from nncomplexity.support import machine
from nncomplexity.support.errors import InputError

GOLDEN = Path(__file__).with_name("golden")


def noise(seed, *shape):
    """Bell-shaped integers from −510 to 510, by a formula that no library release changes."""
    sums = [
        sum(zlib.crc32(b"%d" % (number * number + seed)).to_bytes(4, "big"))
        for number in range(np.prod(shape))
    ]
    return np.array(sums, np.int64).reshape(shape) - 510


def path(levels):
    state, values = 0, []
    for level in levels.ravel().tolist():
        values.append(2 * level - np.sign(level) * (state % 2))
        state = [(0, 2), (7, 5), (1, 3), (6, 4), (2, 0), (5, 7), (3, 1), (4, 6)][state][level % 2]
    return np.array(values, np.float32).reshape(levels.shape) / 8


def golden_tensors():
    """One for each path of the decoder. The floats lie on the trellis's path from state 0."""
    kernels = (noise(1, 12, 16, 9).cumsum(-1) * np.arange(1, 13).reshape(-1, 1, 1) >> 8).reshape(12, 16, 3, 3)
    matrix = noise(2, 8, 150) >> 4
    return {
        "kernels": kernels.astype(np.int16),
        "kernels first": kernels[:, :, :2].transpose(2, 3, 1, 0).astype(np.int16) >> 2,
        "depthwise": kernels[:, :1].astype(np.int16),
        "large kernels": (noise(4, 1, 2, 9, 9).cumsum(-1) >> 5).astype(np.int8),
        "pruned": np.where(abs(matrix) > 13, matrix, 0).astype(np.int8),
        "mostly zero": (noise(5, 2, 1500) + 300 >> 9).astype(np.int8),
        "unsigned": (matrix[:2] + 128).astype(np.uint8),
        "wide": (noise(6, 60) ** 3 * 7).astype(np.int32),
        "beyond 32 bits": noise(7, 3) << 40,
        "zeros": np.zeros((2, 2), np.float32),
        "trellis": path(noise(3, 20, 20) >> 6),
        "trellis, pruned": path(np.where(abs(matrix[:4]) > 13, matrix[:4], 0)),
        "patchy": (noise(9, 12, 14, 3, 3) * (noise(10, 12, 14, 1, 1) > -60)).astype(np.int16),
        "pruned kernels": np.where(abs(kernels) > 16, kernels, 0).astype(np.int16),
        "bias": (noise(8, 16) / 512).astype(np.float16),
    }


def same(decoded, tensors):
    return list(decoded) == list(tensors) and all(
        decoded[name].dtype == array.dtype and np.array_equal(decoded[name], array)
        for name, array in tensors.items()
    )


@pytest.mark.parametrize("contexts", ["predictive", "published"])
def test_streams_of_version_1_decode(contexts):
    """The files are `compress(golden_tensors(), 1 / 8, trellis=True, contexts=…)`. Never write them anew."""
    assert same(decompress(GOLDEN / f"{contexts}-v1.dcb"), golden_tensors())


@pytest.fixture(scope="module")
def content():
    return (GOLDEN / "predictive-v1.dcb").read_bytes()


def with_checksum(content):
    return bytes(content[:-4]) + struct.pack("<I", zlib.crc32(content[:-4]))


def test_every_cut_is_refused(content):
    for length in range(1, len(content)):
        with pytest.raises(InputError, match="cut off"):
            decompress(content[:length])


def test_every_changed_byte_is_refused(content):
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(
            InputError, match="is damaged" if position >= 4 else "does not hold coded weights"
        ):
            decompress(damaged)


def test_appended_bytes_are_refused(content):
    with pytest.raises(InputError, match="too long"):
        decompress(content + b"\n")


def test_a_newer_version_is_refused_by_name(content):
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        decompress(with_checksum(content[:4] + b"\2" + content[5:]))


@settings(max_examples=300)
@given(st.data())
def test_damage_that_the_file_checksum_misses_gives_no_wrong_weights(content, data):
    damaged = bytearray(content)
    first_block = 21 + struct.unpack_from("<I", content, 13)[0]
    position = data.draw(st.integers(first_block, len(content) - 13))
    damaged[position : position + 8] = data.draw(st.binary(min_size=8, max_size=8) | st.just(b"\xff" * 8))
    with contextlib.suppress(InputError):
        assert same(decompress(with_checksum(damaged)), golden_tensors())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (1 << 25, 1 << 25)}, "more than the free memory"),
        ({"shape": (1 << 62, 0)}, "no valid type and shape"),
        ({"shape": (-1,)}, "index cannot be read"),
        ({"shape": (1 << 23,)}, "wrong number of blocks"),
        ({"shape": (9, 9)}, "do not match their checksum"),
        ({"type": "object"}, "no valid type and shape"),
        ({"step": 0.5}, "no valid step"),
        ({"step": None}, "do not match their checksum"),
        ({"lengths": [1 << 40]}, "do not add up"),
    ],
)
def test_an_index_that_lies_is_refused(change, message):
    stream = container.unpack(compress({"w": noise(0, 8, 8).astype(np.int16)}).content, "")
    for field, value in change.items():
        setattr(stream.index.entries[0], field, value)
    with pytest.raises(InputError, match=message):
        decompress(container.pack(stream.index, b"", [bytes(stream.payloads[0][0])]))


def test_a_stream_beyond_a_containers_memory_limit_is_refused(tmp_path, monkeypatch):
    for name, content in {"list": "0::/", "memory.max": 200_000_000, "memory.current": 0}.items():
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUP_LIST", tmp_path / "list")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    stream = container.unpack(compress({"w": np.zeros((8, 8), np.int16)}).content, "")
    stream.index.entries[0].shape = (150_000_000,)
    with pytest.raises(InputError, match="300 MB, more than the free memory"):
        decompress(container.pack(stream.index, b"", []))


def test_bytes_that_inflate_beyond_their_tensor_are_not_inflated():
    stream = container.unpack(compress({"w": np.array([1 << 40])}).content, "")
    payload = container.deflate(bytes(30_000_000))
    stream.index.entries[0].lengths = [len(payload)]
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="damaged"):
            decompress(container.pack(stream.index, b"", [payload]))
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
