"""The sizes of bitstreams, from files or logs. They include SEI, which VTM's logged rate leaves out."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nncomplexity.support.files import read_bytes

ENDINGS = (".bin", ".bit", ".bs", ".str", ".266", ".h266", ".vvc", ".265", ".h265", ".hevc")
PICTURE_HASH = re.compile(
    rb"\0\0\x01(?:[\0-\x3f][\xc1-\xc7]|\x50[\x01-\x07])\x84.{4,60}?\x80(?=\0\0[\0\x01]|\Z)", re.DOTALL
)
"""A suffix SEI unit of VVC or HEVC that holds only a decoded picture hash."""
WRITTEN = re.compile(rb"Bytes written to file: *(\d{1,15})")
DIGEST = re.compile(rb"\[(?:MD5|CRC|Checksum): *([0-9a-f,]+)")
HASH_FRAMING = 10
"""Bytes around the digests of a picture's hash: start code, NAL header, SEI header and trailing bits."""
PAYLOAD_SIGNS = {
    b"PayloadFilename": re.compile(rb"PayloadFilename\d*[ \t]*[=:][ \t]*[\"']?[\w./\\~$]"),
    b"nnpfc_payload_byte": re.compile(rb"nnpfc_payload_byte"),
    b"numBytesInNALunit": re.compile(rb"SEI numBytesInNALunit: \d{3}"),
}
"""An encoder's option, a decoder's list of SEI messages, and an SEI unit that is larger than a hash."""


class Bitstream(NamedTuple):
    name: str
    bits: int
    """Without the pictures' hashes. They only serve to check a decoder, so no test condition counts them."""


def measure_bitstreams(paths: Sequence[Path]) -> list[Bitstream]:
    found = []
    for path in paths:
        content = read_bytes(path)
        found.append(Bitstream(path.name, 8 * (len(content) - sum(map(len, PICTURE_HASH.findall(content))))))
    return found


def logged_size(log: bytes) -> int | None:
    """In bytes, without the pictures' hashes. The log must list every picture."""
    if not (written := WRITTEN.search(log, log.rfind(b"-SLICE, "))):
        return None
    digests = (digest.replace(b",", b"") for digest in DIGEST.findall(log))
    return int(written[1]) - sum(HASH_FRAMING + len(digest) // 2 for digest in digests)


def shows_payload(log: bytes) -> bool:
    return any(word in log and sign.search(log) for word, sign in PAYLOAD_SIGNS.items())
