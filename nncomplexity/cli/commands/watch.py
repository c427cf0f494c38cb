"""`nncomplexity watch`."""

from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.output import Output, finish, output_options

SIDE_HELP = "A function or method that {} one frame, such as Codec.{}. Repeatable.  [default: a module's {}]"


@click.command(
    "watch",
    cls=GroupedCommand,
    short_help="Count a codec's encoder and decoder while its test script runs.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("script", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--input", metavar="WxH", help="The size of the coded pictures, before any padding.")
@click.option("--frames", metavar="N", help="The frames that are coded, over all sequences and rates.")
@click.option(
    "--encoder",
    multiple=True,
    metavar="NAME",
    help=SIDE_HELP.format("encodes", "encode_inter", "compress and encode"),
)
@click.option(
    "--decoder",
    multiple=True,
    metavar="NAME",
    help=SIDE_HELP.format("decodes", "decode_inter", "decompress and decode"),
)
@click.option("--chroma", metavar="400|420|422|444", help="For the figure per sample.  [default: 420]")
@click.option("--convention", metavar="nnvc|core|fvcore", help="What counts as a MAC.  [default: nnvc]")
@click.option("--sparse", is_flag=True, help="Charge only non-zero weights.")
@click.option("--precision", metavar="P", help='The deployed precision of a float model, such as "16 (I)".')
@click.option("--rules", multiple=True, type=click.Path(), help="A file with rules for your own operators.")
@click.option("--layers", is_flag=True, help="List each layer of each side's costliest call.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="List the cost by module, N levels deep.")
@output_options
def command(
    script: tuple[str, ...],
    layers: bool,
    depth: int | None,
    format: str | None,
    outputs: tuple[Path, ...],
    **options: Any,
) -> None:
    """Run a PyTorch codec's own test script, unchanged, and count each call of its encoder and decoder.

    The script's output goes to standard error. Save the report with -o report.json, and `report`, `diff` and
    `check` can read it.

    \b
    nncomplexity watch --input 1920x1080 --frames 96 -- python test_video.py --config uvg.json
    """
    from nncomplexity.api.watch import watch_command
    from nncomplexity.views.report import Layout, report_document

    output = Output(format, outputs, map(Path, filter(lambda word: len(word) < 250, script)))
    report = watch_command(script, options)
    output.write(report, lambda name: report_document(report, name, Layout(layers=layers, depth=depth)))
    finish(report.gaps)
