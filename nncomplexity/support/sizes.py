"""Picture sizes as people write them."""

import re
from typing import NamedTuple

from nncomplexity.support.errors import InputError

LARGEST_SIDE = 1 << 20


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"

    @property
    def area(self) -> int:
        return self.width * self.height


NAMED_SIZES = {
    "8k": Size(7680, 4320),
    "4320p": Size(7680, 4320),
    "4k": Size(3840, 2160),
    "uhd": Size(3840, 2160),
    "2160p": Size(3840, 2160),
    "1440p": Size(2560, 1440),
    "1080p": Size(1920, 1080),
    "fhd": Size(1920, 1080),
    "720p": Size(1280, 720),
}


def parse_size(text: str, option: str) -> Size:
    """`3840x2160`, `3840×2160`, `4K` or `1080p`. `option` is named in the error."""
    spelling = text.strip().lower()
    if spelling in NAMED_SIZES:
        return NAMED_SIZES[spelling]
    if match := re.fullmatch(r"([0-9]{1,9})\s*[x×*]\s*([0-9]{1,9})", spelling):
        size = Size(int(match[1]), int(match[2]))
        if min(size) > 0 and max(size) <= LARGEST_SIDE:
            return size
    raise InputError(
        f"{option} '{text}' is not a size. Give width x height, each from 1 to {LARGEST_SIDE:,}, "
        "such as 3840x2160 or 128x128, or a name such as 4K or 1080p."
    )
