"""Reads one log of VTM, NNVC or VVenC, of an encoder or a decoder."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import sub
from pathlib import Path

from nncomplexity.ctc.bitstreams import logged_size, shows_payload
from nncomplexity.ctc.log_text import as_printed, without_prefixes
from nncomplexity.report.results import MS_SSIM, PLANES, PSNR
from nncomplexity.support.files import read_bytes, unreadable
from nncomplexity.support.sizes import Size

HEAD_BYTES = 1 << 16
"""A file is a log if it shows a banner, a picture or a summary this early. Videos are never read whole."""
DECIMAL = rb"-?[0-9]{1,15}\.[0-9]{1,20}"
HEXADECIMAL = rb"[0-9a-fA-F]{16}"
VALUE = re.compile(rb"(?<![\w.])(?:%b|%b)(?![\w.])" % (HEXADECIMAL, DECIMAL))
BANNER = re.compile(rb"oftware: ([^\r\n\0]{0,40}?)(En|De)coder Version (?=[^%\s])([^\r\n\0]{1,200})")
VVENC_BANNER = re.compile(rb"(VVenC)[^\r\n\0]{0,60}? (En)coder,? [vV]ersion( [^\r\n\0]{1,200})")
PICTURE = re.compile(
    rb"POC +(-?\d{1,9}) [^(\n]*\([^-)\n]*(\w)-SLICE, [^)\n]*?QP +(-?\d{1,3})[^)\n]*\)(?: +(\d{1,15}) bits)?"
)
GROUP = re.compile(rb"(?:[\w-]{1,12}2: ?)?\[[^\[\]\n]{0,200}\]")
SUMMARY = re.compile(rb"Total Frames *\|([^\n]*)\n\s*[^\n]{0,200}?(?<![\w.])(\d{1,9})[ \t]+a[ \t]([^\n]*)")
UPSCALED_SUMMARY = re.compile(rb"PSNR2 +Y-PSNR[^\n]*\n([^\n]*)")
TOTAL_TIME = re.compile(
    rb"Total Time\)?: *(%b)(?: *\([^)\n]*\))? *sec\.(?:[^\[\n]*\[(?:user|cpu)\] *(%b)[^\[\n]*\[)?"
    % (DECIMAL, DECIMAL)
)
SETTINGS = {
    "input": re.compile(rb"\nInput +File *: *([^\r\n]*)"),
    "bitstream": re.compile(rb"\nBitstream +File *: *([^\r\n]*)"),
    "size": re.compile(rb"\nReal +Format *: *([1-9]\d{0,5}x[1-9]\d{0,5})"),
    "fps": re.compile(rb"\nReal +Format *:[^\r\n]* ([1-9]\d{0,3}(?:\.\d{1,6})?) ?Hz"),
    # In VVenC's line of that name, the number is a count.
    "start": re.compile(rb"\n(?:Frame index *: *(?!\d+ frames)|Frames +:[^\r\n]* skip )(\d{1,9})"),
    "qp": re.compile(rb"\n(?:QP *: *|Rate control *: *QP +)(-?\d{1,3}(?:\.\d{1,6})?)"),
    "depth": re.compile(rb"\nInternal bit depth *: *\(Y: *(\d{1,2})"),
}
DECODER_FAILURES = {
    b"***ERROR***": "reports a decoding mismatch",
    b"ERROR: In function": "reports an error of the decoder",
    b"Memory allocation failed": "reports that the decoder ran out of memory",
}


@dataclass(frozen=True)
class Structure:
    """How pictures are predicted and ordered."""

    slice_types: frozenset[str]
    delay: int
    """The most frames by which a picture is coded after a later one."""
    intra_distances: frozenset[int]
    longest_interval: int
    """The most pictures from one intra picture up to the next, or up to the end."""

    @property
    def configuration(self) -> str:
        if self.slice_types == {"I"}:
            return "AI"
        return "RA" if self.delay else "LB" if "B" in self.slice_types else "LP"


@dataclass
class Log:
    """Means and end pictures only, so that thousands of logs fit in little memory."""

    name: str
    decoder: bool = False
    software: str = ""
    fault: str = ""
    """Why the log cannot be used, if it cannot."""
    seconds: dict[str, float] = field(default_factory=dict)
    """By clock. vvencapp has only the elapsed time."""
    input_file: str = ""
    bitstream_file: str = ""
    fps: float | None = None
    shows_payload: bool = False
    """An SEI message carries data, which the logged rate leaves out."""
    written_bytes: int | None = None
    """The bitstream's size without the pictures' hashes, if the log tells it."""
    size: Size | None = None
    qp: float | None = None
    start: int | None = None
    bit_depth: int | None = None
    frames: int = 0
    rate: float = 0.0
    means: dict[str, float] = field(default_factory=dict)
    upscaled: bool = False
    lossless: bool = False
    first_qp: int | None = None
    structure: Structure | None = None
    # The rest is set only if the log lists every picture.
    bits: int = 0
    first_bits: int = 0
    first: dict[str, float] = field(default_factory=dict)
    last: dict[str, float] = field(default_factory=dict)
    """The last picture in output order, if it is intra."""


def is_log(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = as_printed(file.read(HEAD_BYTES))
    except OSError as error:
        raise unreadable(path, error) from error
    return any(pattern.search(head) for pattern in (BANNER, VVENC_BANNER, PICTURE, SUMMARY))


def read_logs(path: Path, name: str) -> list[Log]:
    """One Log for each run in the file: a job often writes its encoder and its decoder to the same one."""
    text = as_printed(read_bytes(path))
    starts = sorted(banner.start() for banner in _banners(text))[1:]
    return [
        _parse(without_prefixes(text[start:end]), name) for start, end in pairwise([0, *starts, len(text)])
    ]


def _banners(text: bytes) -> Iterator[re.Match[bytes]]:
    for word, pattern in ((b"oftware: ", BANNER), (b"VVenC", VVENC_BANNER)):
        position = -1
        while (position := text.find(word, position + 1)) >= 0:  # Several times as fast as the pattern.
            if banner := pattern.match(text, position):
                yield banner


def _parse(text: bytes, name: str) -> Log:
    log = Log(name)
    pictures = PICTURE.findall(text)
    first = PICTURE.search(text)
    head = text[: first.start()] if first else text
    tail = text[max(text.rfind(b"-SLICE, "), 0) :]
    _read_settings(log, head)
    log.shows_payload = shows_payload(text)
    if banner := BANNER.search(head) or VVENC_BANNER.search(head):
        log.decoder = banner[2] == b"De"
        log.software = " ".join((banner[1] + banner[3]).decode(errors="replace").split())
    else:
        log.decoder = bool(pictures) and not pictures[0][3]
    order = [int(picture[0]) for picture in pictures]
    if pictures:
        log.first_qp = int(pictures[0][2])
        if not log.start and min(order) > 0:
            log.start = min(order)
        if len(pictures) > 1:
            log.structure = _structure(order, b"".join([picture[1] for picture in pictures]).upper())
    if times := TOTAL_TIME.findall(tail):
        log.seconds = {"user": float(times[-1][0]), "elapsed": float(times[-1][1] or times[-1][0])}
        if b"Fps(avg)" in tail:
            del log.seconds["user"]
    if not times:
        log.fault = f"is unfinished: it has no 'Total Time' after {len(pictures)} pictures"
    elif log.decoder:
        log.frames = len(pictures)
        # VTM's decoder catches its own errors, and still prints a time.
        log.fault = next((fault for words, fault in DECODER_FAILURES.items() if words in text), "")
    else:
        precise = _read_summary(log, tail)
        if first and not log.fault and len(pictures) == log.frames:
            _read_pictures(log, text, pictures, order, precise)
        if not log.fault and not all(_plausible(*mean) for mean in log.means.items()):
            log.fault = "has a PSNR or an MS-SSIM that cannot be one"
    return log


def _read_settings(log: Log, head: bytes) -> None:
    found = {key: match[1] for key, pattern in SETTINGS.items() if (match := pattern.search(b"\n" + head))}
    log.input_file = found.get("input", b"").decode(errors="replace").strip()
    log.bitstream_file = found.get("bitstream", b"").decode(errors="replace").strip()
    log.fps = float(found["fps"]) if "fps" in found else None
    log.size = Size(*map(int, found["size"].split(b"x"))) if "size" in found else None
    log.start = int(found["start"]) if "start" in found else None
    log.qp = float(found["qp"]) if "qp" in found else None
    log.bit_depth = int(found["depth"]) if "depth" in found else None


def _structure(order: list[int], types: bytes) -> Structure:
    intra = sorted([order[match.start()] for match in re.finditer(b"I", types)])
    distances = frozenset(map(sub, intra[1:], intra))
    return Structure(
        frozenset(map(chr, set(types))),
        max(map(sub, accumulate(order, max), order)),
        distances,
        max([*distances, max(order) + 1 - (intra[-1] if intra else min(order))]),
    )


def _read_summary(log: Log, tail: bytes) -> set[str]:
    """Fills in frames, rate and means, and returns the measures that were given in hexadecimal."""
    summaries = SUMMARY.findall(tail)
    if len(summaries) != 1:
        log.fault = "has a summary for each of several layers" if summaries else "has no summary"
        return set()
    header, frames, row = summaries[0]
    titles = header.decode("latin-1").replace("PSNRx", "PSNR x").replace("_", "-").upper().split()
    cells = dict(zip(titles, row.split(), strict=False))
    if older := UPSCALED_SUMMARY.search(tail):
        cells.update(zip(("Y-PSNR2", "U-PSNR2", "V-PSNR2"), older[1].split(), strict=False))
    log.frames, log.rate = int(frames), _value(cells.get("BITRATE", b""))
    if not (log.frames and log.rate > 0 and "Y-PSNR" in cells and len(cells) >= len(set(titles))):
        log.fault = "has no frames, bit rate or Y-PSNR in its summary"
        return set()
    # With resampling, the plain columns compare at the coded size. The 2 columns compare with the original.
    log.upscaled = _value(cells.get("Y-PSNR2", b"")) > 0
    precise = set()
    for measure in (*PSNR, *MS_SSIM):
        title = f"{measure[-1].upper()}-{'PSNR' if measure in PSNR else 'MS-SSIM'}{'2' * log.upscaled}"
        if cell := cells.get(f"X{title}") or cells.get(title):
            log.means[measure] = _value(cell)
            if f"X{title}" in cells:
                precise.add(measure)
    return precise


def _read_pictures(
    log: Log, text: bytes, pictures: list[tuple[bytes, ...]], order: list[int], precise: set[str]
) -> None:
    if not all(picture[3] for picture in pictures):
        return
    log.bits, log.first_bits = sum([int(picture[3]) for picture in pictures]), int(pictures[0][3])
    log.written_bytes = logged_size(text)
    log.lossless = b" 999.99" in text and b" 999.9900 dB" in text
    groups = GROUP.findall(_picture_text(text, order[0]))
    planes = [plane for plane in PLANES if plane in log.means]
    for measures, index in _best_groups(groups, log.upscaled).items():
        wanted = [measure for measure in measures if measure[-1] in planes]
        log.first.update(zip(wanted, map(_value, VALUE.findall(groups[index])), strict=False))
        exact = re.search(HEXADECIMAL, groups[index])
        if (exact and measures[0] not in precise) or measures[0] not in log.means:
            log.means.update(zip(wanted, _column_means(text, groups, index, log.frames), strict=False))
    last = max(order)
    if pictures[order.index(last)][1] in b"Ii":
        groups = GROUP.findall(_picture_text(text, last))
        if (index_of_psnr := _best_groups(groups, log.upscaled).get(PSNR)) is not None:
            log.last = dict(zip(planes, map(_value, VALUE.findall(groups[index_of_psnr])), strict=False))


def _picture_text(text: bytes, poc: int) -> bytes:
    """A picture's line, and the line of upscaled values that older versions print below it."""
    start = text.find(b"POC %4d " % poc)
    match = re.compile(rb"POC +%d [^\n]*-SLICE[^\n]*(?:\nPSNR2[^\n]*)?" % poc).search(text, max(start, 0))
    return match[0] if match else b""


def _best_groups(groups: list[bytes], upscaled: bool) -> dict[tuple[str, ...], int]:
    """The index of the most precise group for PSNR, and for MS-SSIM."""
    best: dict[tuple[str, ...], int] = {}
    for index, group in enumerate(groups):
        values = VALUE.findall(group)
        label = VALUE.sub(b"", group).lower()
        if not values or bool(re.search(rb"(y|psnr|ssim)2", label)) != upscaled:
            continue
        exact = b"." not in values[0]
        bare = re.search(rb"\[x?y2? +(db|xu|\])", label)
        # The label of NNVC's hexadecimal MS-SSIM is not fixed, but its values are at most 1.
        if b"ssim" in label or (bare and exact and _value(values[0]) <= 1):
            measures: tuple[str, ...] = MS_SSIM
        elif bare:
            measures = PSNR
        else:
            continue
        if exact or measures not in best:
            best[measures] = index
    return best


def _column_means(text: bytes, groups: list[bytes], index: int, frames: int) -> list[float]:
    """The means of one group's values over all pictures; none unless every picture has the group."""
    shapes = [[b" ".join(label.split()) for label in VALUE.split(group)] for group in groups]
    exact = bool(re.search(HEXADECIMAL, groups[index]))
    alike = [
        i
        for i, shape in enumerate(shapes)
        if shape == shapes[index] and bool(re.search(HEXADECIMAL, groups[i])) == exact
    ]
    labels = [b" +".join(map(re.escape, label.split())) for label in shapes[index]]
    rows = re.findall((rb" *(%b) *" % (HEXADECIMAL if exact else DECIMAL)).join(labels), text)
    if len(rows) != frames * len(alike):
        return []
    rows = rows[alike.index(index) :: len(alike)]
    columns = zip(*rows, strict=True) if len(labels) > 2 else [rows]
    # Added in coding order, as VTM adds them.
    return [sum(_doubles(b"".join(cells)) if exact else map(float, cells)) / frames for cells in columns]


def _doubles(digits: bytes) -> tuple[float, ...]:
    return struct.unpack(f">{len(digits) // 16}d", bytes.fromhex(digits.decode()))


def _value(cell: bytes) -> float:
    if re.fullmatch(HEXADECIMAL, cell):
        return _doubles(cell)[0]
    return float(cell) if re.fullmatch(DECIMAL, cell) else math.nan


def _plausible(measure: str, value: float) -> bool:
    return 0 < value < 1000 if measure in PSNR else 0 <= value <= 1
