"""PSNR and MS-SSIM of a decoded file against its original, frame by frame, on all cores."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

import msgspec

from nncomplexity.ctc.yuv import YuvFile, open_pair
from nncomplexity.report.base import WithGaps
from nncomplexity.report.results import PLANES, SCHEMA
from nncomplexity.support.errors import InputError, listing, require_extra
from nncomplexity.support.machine import usable_cores
from nncomplexity.support.progress import track
from nncomplexity.support.sizes import Size, parse_size

Scores = tuple[float, float | None]
"""One plane's PSNR and MS-SSIM."""


class FrameQuality(msgspec.Struct):
    frame: int
    """Its number in the original, from 0."""
    psnr: dict[str, float]
    ms_ssim: dict[str, float | None]


class Quality(WithGaps, kw_only=True):
    """Means over frames, by plane. A lossless frame has a PSNR of 999.99, as in VTM."""

    schema: int = SCHEMA
    psnr: dict[str, float]
    ms_ssim: dict[str, float | None]
    original: str
    decoded: str
    width: int
    height: int
    chroma: str
    original_bit_depth: int
    bit_depth: int
    frames: int
    per_frame: list[FrameQuality]


def measure_quality(
    original: str | os.PathLike[str],
    decoded: str | os.PathLike[str],
    *,
    size: str | tuple[int, int] | None = None,
    bit_depth: int | None = None,
    original_bit_depth: int | None = None,
    chroma: str | int | None = None,
    skip: int = 0,
    skip_decoded: int = 0,
    frames: int | None = None,
    subsample: int = 1,
    threads: int | None = None,
) -> Quality:
    """Compare two raw YUV files. `skip` and `subsample` pick the original's frames, as the encoder did."""
    require_extra("coding", "Measuring PSNR and MS-SSIM", "numba")
    for option, count in {"frames": frames, "subsample": subsample, "threads": threads}.items():
        if count is not None and count < 1:
            raise InputError(f"--{option} must be at least 1.")
    if min(skip, skip_decoded) < 0:
        raise InputError(f"--{'skip' if skip < 0 else 'skip-decoded'} must be at least 0.")
    picture = (
        None if size is None else parse_size(size if isinstance(size, str) else str(Size(*size)), "--size")
    )
    paths = Path(original), Path(decoded)
    files = open_pair(
        paths, picture, None if chroma is None else str(chroma), (original_bit_depth, bit_depth)
    )
    numbers = _frame_numbers(files, skip, skip_decoded, subsample, frames)
    scores = _score(files, numbers, threads or usable_cores() or 1)
    per_frame = list(track(scores, "Comparing", "frame", len(numbers[0])))
    planes = PLANES[: len(files[0].planes)]
    ms_ssim, gaps = dict.fromkeys(planes), []
    for plane, plane_size in zip(planes, files[0].planes, strict=True):
        known = [value for frame in per_frame if (value := frame.ms_ssim[plane]) is not None]
        if len(known) == len(per_frame):
            ms_ssim[plane] = fmean(known)
        elif min(plane_size) < 11:
            gaps.append(f"{plane.upper()} has no MS-SSIM: {plane_size} is smaller than the 11×11 window.")
        else:
            undefined = listing(str(frame.frame) for frame in per_frame if frame.ms_ssim[plane] is None)
            gaps.append(
                f"{plane.upper()} has no MS-SSIM in frame {undefined}: the pictures correlate negatively."
            )
    return Quality(
        gaps=gaps,
        psnr={plane: fmean(frame.psnr[plane] for frame in per_frame) for plane in planes},
        ms_ssim=ms_ssim,
        original=str(paths[0]),
        decoded=str(paths[1]),
        width=files[0].size.width,
        height=files[0].size.height,
        chroma=files[0].chroma,
        original_bit_depth=files[0].bit_depth,
        bit_depth=files[1].bit_depth,
        frames=len(per_frame),
        per_frame=per_frame,
    )


def _frame_numbers(
    files: tuple[YuvFile, YuvFile], skip: int, skip_decoded: int, subsample: int, frames: int | None
) -> tuple[range, range]:
    original, decoded = (
        range(skip, files[0].count_frames(), subsample),
        range(skip_decoded, files[1].count_frames()),
    )
    counts = f"{files[0].path} gives {len(original):,} frames and {files[1].path} gives {len(decoded):,}"
    shared = min(len(original), len(decoded))
    if not shared:
        raise InputError(f"{counts}. Skip fewer.")
    if frames is None and len(original) != len(decoded):
        every_eighth = len(original[::8]) == len(decoded) > 1
        raise InputError(
            f"{counts}. To compare the first {shared:,}, give --frames {shared}."
            + " If every eighth frame was coded, as in all intra, give --subsample 8." * every_eighth
        )
    if frames is not None and frames > shared:
        raise InputError(f"--frames asks for {frames:,}, but {counts}. Ask for fewer.")
    return original[:frames], decoded[:frames]


def _score(
    files: tuple[YuvFile, YuvFile], numbers: tuple[range, range], threads: int
) -> Iterator[FrameQuality]:
    from nncomplexity.ctc import metrics

    depth = max(file.bit_depth for file in files)
    planes = PLANES[: len(files[0].planes)]

    def score(job: tuple[tuple[int, int], int]) -> Scores:
        pair, plane = job
        original, decoded = (
            file.read_plane(frame, plane, depth) for file, frame in zip(files, pair, strict=True)
        )
        return metrics.psnr(original, decoded, depth), metrics.ms_ssim(original, decoded, depth)

    # Each thread reads its own plane, so only as many planes as threads are ever in memory.
    pool = ThreadPoolExecutor(threads)
    try:
        scores = pool.map(score, product(zip(*numbers, strict=True), range(len(planes))))
        for frame in numbers[0]:
            found = FrameQuality(frame, {}, {})
            for plane in planes:
                found.psnr[plane], found.ms_ssim[plane] = next(scores)
            yield found
    finally:
        pool.shutdown(cancel_futures=True)
