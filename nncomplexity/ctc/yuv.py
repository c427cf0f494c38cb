"""Raw planar YUV files, and what their names and samples say about their format."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nncomplexity.ctc import names
from nncomplexity.ctc.sequences import CLIPS, CODING_BIT_DEPTH, Clip
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import unreadable
from nncomplexity.support.sizes import NAMED_SIZES, Size

CHROMA_DIVISORS = {"400": None, "420": (2, 2), "422": (2, 1), "444": (1, 1)}
DEPTH = re.compile(
    r"(?:(?<![0-9])(8|9|1[0-6])[-_]?b(?:its?|pp)?(?![a-z])|(?:4[024][024]p|gray)(9|1[0-6])(?![0-9]))"
)
CHROMA = re.compile(r"(?<![0-9x×])(4[024][024])(?![0-9a-oq-z×])")
LINES = re.compile(r"(?<![0-9x×])(?:720|1080|1440|2160|4320)p")
SAMPLED_BYTES = 1 << 16
Fact = TypeVar("Fact")


@dataclass(frozen=True)
class YuvFile:
    path: Path
    size: Size
    chroma: str
    bit_depth: int
    depth_option: str
    """The option that a message should name."""

    @property
    def planes(self) -> list[Size]:
        divisors = CHROMA_DIVISORS[self.chroma]
        if divisors is None:
            return [self.size]
        return [self.size, *[Size(self.size.width // divisors[0], self.size.height // divisors[1])] * 2]

    @property
    def sample_bytes(self) -> int:
        return 1 if self.bit_depth == 8 else 2

    @property
    def frame_bytes(self) -> int:
        return sum(plane.area for plane in self.planes) * self.sample_bytes

    def count_frames(self) -> int:
        frames, rest = divmod(length := self.path.stat().st_size, self.frame_bytes)
        if rest:
            raise InputError(
                f"{self.path} has {length:,} bytes, which is {length / self.frame_bytes:.3f} frames of "
                f"{self.size}, {':'.join(self.chroma)}, {self.bit_depth} bits. Check --size, --chroma and "
                f"{self.depth_option}, and that the file is whole."
            )
        return frames

    def read_plane(self, frame: int, plane: int, bit_depth: int) -> NDArray[np.uint16]:
        """One plane, shifted left to `bit_depth`."""
        size = self.planes[plane]
        offset = (
            frame * self.frame_bytes + sum(before.area for before in self.planes[:plane]) * self.sample_bytes
        )
        stored = np.fromfile(self.path, f"<u{self.sample_bytes}", size.area, offset=offset)
        if stored.size < size.area:
            raise InputError(f"{self.path} became shorter while it was read. Wait until it is written.")
        if self.bit_depth % 8 and (largest := int(stored.max())) >> self.bit_depth:
            raise InputError(
                f"{self.path} has the value {largest} in frame {frame}, which does not fit in "
                f"{self.bit_depth} bits. Give its depth with {self.depth_option}."
            )
        samples = stored.astype(np.uint16, copy=False).reshape(size.height, size.width)
        if bit_depth > self.bit_depth:
            samples <<= bit_depth - self.bit_depth
        return samples


def open_pair(
    paths: tuple[Path, Path], size: Size | None, chroma: str | None, depths: tuple[int | None, int | None]
) -> tuple[YuvFile, YuvFile]:
    """The original and the decoded file. What is None comes from the names, and the samples must agree."""
    words = [_sampled_words(path) for path in paths]
    clip = _clip(paths[0])
    # A sequence's name is no size: a scaled copy keeps the name, and its bytes still divide into frames.
    size = size or _agreed([_size_in(path.name) for path in paths], "size", "--size")
    if not size:
        raise InputError("Neither file's name holds the picture size. Give it like --size 1920x1080.")
    chroma = (
        chroma or _agreed([_chroma_in(path.name) for path in paths], "chroma format", "--chroma") or "420"
    )
    chroma = chroma.replace(":", "")
    if chroma not in CHROMA_DIVISORS:
        raise InputError(f"--chroma '{chroma}' is not a chroma format. Use 400, 420, 422 or 444.")
    if any(side % divisor for side, divisor in zip(size, CHROMA_DIVISORS[chroma] or (1, 1), strict=True)):
        raise InputError(f"A size of {size} cannot be {':'.join(chroma)}. Check --size and --chroma.")
    for depth in depths:
        if depth is not None and not 8 <= depth <= 16:
            raise InputError(f"A bit depth of {depth} is not supported. Give 8 to 16.")
    original_depth, decoded_depth = (
        depth or _depth_in(path.name) for depth, path in zip(depths, paths, strict=True)
    )
    ten_bit = [_looks_like_ten_bits(sample) for sample in words]
    if not depths[1] and decoded_depth in (None, 8) and ten_bit[1]:
        decoded_depth = CODING_BIT_DEPTH  # Output is often named after its 8-bit input.
    decoded_depth = decoded_depth or original_depth or (clip.bit_depth if clip else None)
    if not decoded_depth:
        raise InputError("Neither file's name holds the bit depth. Give it like --bit-depth 10.")
    decoded = YuvFile(paths[1], size, chroma, decoded_depth, "--bit-depth")
    original = replace(
        decoded, path=paths[0], bit_depth=original_depth or decoded_depth, depth_option="--original-bit-depth"
    )
    if not original_depth and words[0].size and int(words[0].max()) >> decoded_depth:
        half = 2 * paths[0].stat().st_size == paths[1].stat().st_size
        if half or (clip and clip.bit_depth == 8):
            original = replace(original, bit_depth=8)
    for file, suspect in zip((original, decoded), ten_bit, strict=True):
        if file.bit_depth == 8 and suspect:
            raise InputError(
                f"{file.path} is taken as 8 bits, but every second byte is below 4, as in a 10-bit file. "
                f"Give {file.depth_option} 10."
            )
    return original, decoded


def _sampled_words(path: Path) -> NDArray[np.uint16]:
    """16-bit words from several places in the file, so that a black start does not hide the depth."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Name a raw YUV file.")
        length = path.stat().st_size
        with path.open("rb") as file:
            pieces = []
            for seventh in range(7):
                file.seek(length * seventh // 14 * 2)
                piece = file.read(SAMPLED_BYTES)
                pieces.append(piece[: len(piece) // 2 * 2])
    except OSError as error:
        raise unreadable(path, error) from error
    if not length:
        raise InputError(f"{path} is empty: it holds no frame. Check the run that wrote it.")
    if pieces[0].startswith(b"YUV4MPEG2"):
        raise InputError(f"{path} is a Y4M file. Convert it: ffmpeg -i FILE -f rawvideo FILE.yuv.")
    return np.frombuffer(b"".join(pieces), "<u2")


def _looks_like_ten_bits(words: NDArray[np.uint16]) -> bool:
    """As 8-bit samples, every second column would be black while the others are not."""
    return bool(words.size and words.max() < 1024 and np.mean((words & 255) > 15) > 0.5)


def _clip(path: Path) -> Clip | None:
    found = names.sequences_in(path.name)
    return CLIPS[names.sequence_named(path.name, str(path))] if len(found) == 1 else None


def _size_in(name: str) -> Size | None:
    lines = set(LINES.findall(name.lower()))
    return names.size_in(name) or (NAMED_SIZES[lines.pop()] if len(lines) == 1 else None)


def _depth_in(name: str) -> int | None:
    depths = {int(digits or pixel_format) for digits, pixel_format in DEPTH.findall(name.lower())}
    return depths.pop() if len(depths) == 1 else None


def _chroma_in(name: str) -> str | None:
    found = set(CHROMA.findall(name.lower())) & CHROMA_DIVISORS.keys()
    return found.pop() if len(found) == 1 else None


def _agreed(found: list[Fact | None], what: str, option: str) -> Fact | None:
    if found[0] and found[1] and found[0] != found[1]:
        raise InputError(f"The files' names differ in {what}: {found[0]} and {found[1]}. Give {option}.")
    return found[0] or found[1]
