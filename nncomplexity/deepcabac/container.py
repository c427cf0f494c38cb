"""The file around the coded blocks. docs/coded-size.md describes the format."""

import lzma
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Annotated

import msgspec

from nncomplexity.deepcabac.elements import TYPES
from nncomplexity.frontends.arrays import dtype_of
from nncomplexity.support.errors import InputError, refuse_newer
from nncomplexity.support.machine import available_memory

MAGIC = b"\x89DCB"
VERSION = 1
LARGEST_INDEX = 1 << 27
LARGEST_GRAPH = (1 << 31) - 1
"""Protobuf's own limit."""

# Every version starts and ends like this, so that damage is never mistaken for a newer version.
_START = struct.Struct("<4sBQ")
_CHECKSUM = struct.Struct("<I")
_SECTIONS = struct.Struct("<II")
_RAW_DEFLATE = -15

Count = Annotated[int, msgspec.Meta(ge=0)]


class Entry(msgspec.Struct, array_like=True):
    name: str
    shape: Annotated[tuple[Count, ...], msgspec.Meta(max_length=32)]
    type: str
    step: Annotated[float, msgspec.Meta(ge=0, le=1e300)] | None
    """0 for integers. None if the tensor's bytes are deflated as they are."""
    dependent: bool
    lengths: list[Count]
    """Of its blocks."""


class Index(msgspec.Struct, array_like=True):
    published: bool
    check: int
    """Of what the blocks decode to."""
    entries: list[Entry]
    aliases: dict[str, str]
    """Further names of tensors, such as tied weights."""
    metadata: dict[str, str]


class DamagedError(InputError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} is damaged: {cause}. Copy it again, or compress the weights anew.")


@dataclass(frozen=True)
class Stream:
    name: str
    index: Index
    packed_graph: memoryview
    payloads: list[list[memoryview]]
    """For each entry."""

    def graph(self) -> bytes:
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=1 << 27)
        try:
            graph = unpacker.decompress(self.packed_graph, LARGEST_GRAPH)
        except lzma.LZMAError as error:
            raise DamagedError(self.name, "its graph cannot be read") from error
        if not unpacker.eof:
            raise DamagedError(self.name, "its graph does not end")
        return graph


def deflate(content: bytes) -> bytes:
    packer = zlib.compressobj(wbits=_RAW_DEFLATE)
    return packer.compress(content) + packer.flush()


def inflate(packed: bytes | memoryview, most: int) -> bytes | None:
    """None unless `packed` is whole and holds at most `most` bytes."""
    unpacker = zlib.decompressobj(_RAW_DEFLATE)
    try:
        content = unpacker.decompress(packed, most + 1)
    except zlib.error:
        return None
    return content if unpacker.eof and len(content) <= most else None


def pack_graph(graph: bytes) -> bytes:
    return lzma.compress(graph, lzma.FORMAT_ALONE, preset=6 if len(graph) < 1 << 18 else 1)


def pack(index: Index, packed_graph: bytes, payloads: Sequence[bytes]) -> bytes:
    packed_index = deflate(msgspec.msgpack.encode(index))
    parts = [_SECTIONS.pack(len(packed_index), len(packed_graph)), packed_index, packed_graph, *payloads]
    parts.insert(0, _START.pack(MAGIC, VERSION, _START.size + sum(map(len, parts)) + _CHECKSUM.size))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def unpack(content: bytes, name: str) -> Stream:
    body = _checked_body(content, name)
    if len(body) < _SECTIONS.size:
        raise DamagedError(name, "it has no index")
    index_length, graph_length = _SECTIONS.unpack_from(body)
    graph_start = _SECTIONS.size + index_length
    try:
        index = msgspec.msgpack.decode(
            inflate(body[_SECTIONS.size : graph_start], LARGEST_INDEX) or b"", type=Index
        )
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(name, "its index cannot be read") from error
    _check_index(index, name)
    position = graph_start + graph_length
    payloads = []
    for entry in index.entries:
        payloads.append([body[position : (position := position + length)] for length in entry.lengths])
    if position != len(body):
        raise DamagedError(name, "its blocks do not add up to its length")
    return Stream(name, index, body[graph_start : graph_start + graph_length], payloads)


def _checked_body(content: bytes, name: str) -> memoryview:
    if not content or not MAGIC.startswith(content[: len(MAGIC)]):
        raise InputError(
            f"{name} does not hold coded weights. Give a file that `nncomplexity compress` wrote."
        )
    if len(content) < _START.size + _CHECKSUM.size:
        raise DamagedError(name, f"it is cut off after {len(content)} bytes")
    _, version, length = _START.unpack_from(content)
    if len(content) != length:
        fault = "it is cut off" if len(content) < length else "it is too long"
        raise DamagedError(name, f"{fault}, with {len(content):,} bytes instead of {length:,}")
    end = length - _CHECKSUM.size
    if (zlib.crc32(memoryview(content)[:end]),) != _CHECKSUM.unpack_from(content, end):
        raise DamagedError(name, "its checksum does not match")
    refuse_newer(version, VERSION, f"{name} has format version")
    if not version:
        raise DamagedError(name, "it has no format version")
    return memoryview(content)[_START.size : end]


def _check_index(index: Index, name: str) -> None:
    names = {entry.name for entry in index.entries}
    aliases_fit = names.issuperset(index.aliases.values()) and names.isdisjoint(index.aliases)
    if len(names) < len(index.entries) or not aliases_fit:
        raise DamagedError(name, "its tensors' names do not fit together")
    needed = 0
    for entry in index.entries:
        if entry.type not in TYPES or prod(size or 1 for size in entry.shape) >> 56:
            raise DamagedError(name, f"tensor '{entry.name}' has no valid type and shape")
        needed += prod(entry.shape) * dtype_of(entry.type).itemsize
    if needed > 1 << 28 and needed > available_memory().bytes:
        raise InputError(
            f"{name} decodes to {needed / 1e6:,.0f} MB, more than the free memory. Use a machine with more."
        )
