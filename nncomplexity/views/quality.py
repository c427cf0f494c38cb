"""PSNR and MS-SSIM, on average and frame by frame."""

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
    blocks: list[Block] = [Table("Mean", ["Frames", *titles], [_row(quality.frames, quality)], notes)]
    if per_frame and quality.frames > 1:
        frames = quality.per_frame
        rows = [_row(frame.frame, frame) for frame in frames]
        blocks.insert(0, Table("By frame of the original", ["Frame", *titles], rows, sortable=True))
        if not lossless:
            numbers = [frame.frame for frame in frames]
            series = [Series(p.upper(), numbers, [frame.psnr[p] for frame in frames]) for p in quality.psnr]
            blocks.append(line_plot("PSNR by frame", "Frame", "PSNR (dB)", series))
    return Document(f"Quality of {quality.decoded} against {quality.original}", blocks)


def _row(number: int, scores: Quality | FrameQuality) -> list[Cell]:
    ms_ssim = [Missing("undefined") if each is None else Number(each, 7) for each in scores.ms_ssim.values()]
    return [Number(number), *(Number(each, 4) for each in scores.psnr.values()), *ms_ssim]
