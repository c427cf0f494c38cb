"""The sizes of bitstream files. They include SEI messages, which VTM's logged rate leaves out."""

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
