"""PSNR and MS-SSIM, on average and frame by frame."""

from collections.abc import Iterator

from nncomplexity.ctc.quality import FrameQuality, Quality
from nncomplexity.document import Block, Cell, Document, Missing, Number, Table
from nncomplexity.report.results import LOSSLESS_PSNR
from nncomplexity.views.plots import Series, line_plot


def quality_document(quality: Quality, per_frame: bool = True) -> Document:
    planes = [plane.upper() for plane in quality.psnr]
    titles = [*(f"{plane}-PSNR (dB)" for plane in planes), *(f"{plane}-MS-SSIM" for plane in planes)]
    depth = max(quality.bit_depth, quality.original_bit_depth)
    notes = [
        f"{quality.width}×{quality.height}, {':'.join(quality.chroma)}. The original has "
        f"{quality.original_bit_depth} bits and the decoded file {quality.bit_depth}. They are compared at "
        f"{depth} bits with VTM's peaks: {255 << (depth - 8)} for PSNR, {2**depth - 1} for MS-SSIM.",
        *quality.gaps,
    ]
    lossless = sum(max(frame.psnr.values()) >= LOSSLESS_PSNR for frame in quality.per_frame)
    if lossless:
        notes.append(f"A lossless plane counts as 999.99 dB, as in VTM. Frames with one: {lossless:,}.")
    blocks: list[Block] = []
    if per_frame and quality.frames > 1:
        rows: list[list[Cell]] = [[Number(frame.frame), *_cells(frame)] for frame in quality.per_frame]
        blocks.append(Table("By frame of the original", ["Frame", *titles], rows, sortable=True))
    blocks.append(Table("Mean", ["Frames", *titles], [[Number(quality.frames), *_cells(quality)]], notes))
    if per_frame and quality.frames > 1 and not lossless:
        numbers = [frame.frame for frame in quality.per_frame]
        series = [
            Series(p.upper(), numbers, [frame.psnr[p] for frame in quality.per_frame]) for p in quality.psnr
        ]
        blocks.append(line_plot("PSNR by frame", "Frame", "PSNR (dB)", series))
    return Document(f"Quality of {quality.decoded} against {quality.original}", blocks)


def _cells(scores: Quality | FrameQuality) -> Iterator[Cell]:
    yield from (Number(value, 4) for value in scores.psnr.values())
    yield from (
        Missing("undefined") if value is None else Number(value, 7) for value in scores.ms_ssim.values()
    )
