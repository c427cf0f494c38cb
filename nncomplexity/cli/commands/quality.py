from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.output import Output, finish, output_options


@click.command("quality")
@click.argument("original", type=click.Path(path_type=Path))
@click.argument("decoded", type=click.Path(path_type=Path))
@click.option("--size", metavar="WxH", help="The luma size.  [default: from the file names]")
@click.option(
    "--bit-depth", type=int, metavar="N", help="The decoded file's depth.  [default: from the file names]"
)
@click.option("--original-bit-depth", type=int, metavar="N", help="The original's depth, if it differs.")
@click.option("--chroma", metavar="400|420|422|444", help="[default: from the file names, or 420]")
@click.option("--skip", default=0, metavar="N", help="Frames to skip in the original, as VTM's FrameSkip.")
@click.option("--skip-decoded", default=0, metavar="N", help="Frames to skip in the decoded file.")
@click.option("--frames", type=int, metavar="N", help="Frames to compare.  [default: all]")
@click.option(
    "--subsample", default=1, metavar="N", help="Take every Nth frame of the original; 8 for all intra."
)
@click.option("--threads", type=int, metavar="N", help="[default: all cores]")
@click.option("--per-frame/--no-per-frame", default=True, help="List each frame as well as the mean.")
@output_options
def command(
    original: Path,
    decoded: Path,
    per_frame: bool,
    format: str | None,
    outputs: tuple[Path, ...],
    **options: Any,
) -> None:
    """PSNR and MS-SSIM of raw YUV files, as VTM computes them."""
    from nncomplexity.ctc.quality import measure_quality
    from nncomplexity.views.quality import quality_document

    output = Output(format, outputs, [original, decoded])
    quality = measure_quality(original, decoded, **options)
    output.write(quality, lambda _: quality_document(quality, per_frame))
    finish(quality.gaps)
