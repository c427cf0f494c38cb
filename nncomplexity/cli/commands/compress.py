import re
from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, output_options
from nncomplexity.support.errors import InputError

COUNTING_ONLY = ("convention", "sparse", "precision", "extension", "chroma", "frames", "per", "fps")
FILE = click.Path(dir_okay=False, path_type=Path)


def step(value: str) -> float:
    try:
        match re.split(r"(\^|\*\*|/)", value.replace("−", "-")):
            case [numerator, "/", denominator]:
                return float(numerator) / float(denominator)
            case [base, _, exponent]:
                return float(float(base) ** float(exponent.strip("() ")))
            case _:
                return float(value)
    except (ArithmeticError, TypeError, ValueError):
        raise click.BadParameter(f"'{value}' is not a step. Write it as 0.004, 2^-8 or 1/256.") from None


@click.command("compress", cls=GroupedCommand)
@click.argument("source", type=click.Path(), metavar="MODEL|WEIGHTS")
@click.option("--step", type=step, metavar="S", help="The weights' step, such as 0.004, 2^-8 or 1/256.")
@click.option("--fine-step", type=step, metavar="S", help="For biases and normalisation.  [default: step/64]")
@click.option(
    "--min-psnr",
    type=float,
    metavar="DB",
    help="Search for the smallest stream whose output keeps this PSNR.",
)
@click.option(
    "--sample",
    "samples",
    type=FILE,
    multiple=True,
    help="Inputs of one call, for the PSNR: .npy, .npz or .safetensors. Repeatable.  [default: generated]",
)
@click.option("--peak", type=float, help="The PSNR's peak.  [default: the original output's range]")
@click.option(
    "--lambda",
    "rate_weight",
    type=float,
    metavar="L",
    help="The squared error, in steps, that one bit is worth. Try 0.1.  [default: 0]",
)
@click.option("--trellis", is_flag=True, help="Dependent quantisation. Halve the step for a like error.")
@click.option("--importance", type=FILE, help="Arrays by tensor name that weight each squared error.")
@click.option("--deviations", type=FILE, help="Arrays by tensor name of each weight's deviation, for DC-v1.")
@click.option(
    "--fineness", type=float, metavar="S", help="DC-v1's S: higher gives finer steps.  [default: 0]"
)
@click.option(
    "--contexts",
    type=click.Choice(["predictive", "published"], case_sensitive=False),
    default="predictive",
    show_default=True,
    help="The context model.",
)
@click.option(
    "--exact", multiple=True, metavar="NAME", help="Do not quantise this tensor; * is a wildcard. Repeatable."
)
@click.option(
    "--parameters-only", is_flag=True, help="Leave out the graph, running statistics and other buffers."
)
@model_options
@output_options
def command(
    source: str,
    given: dict[str, Any],
    samples: tuple[Path, ...],
    format: str | None,
    outputs: tuple[Path, ...],
    **options: Any,
) -> None:
    """Code a model's weights with DeepCABAC, and show their size.

    -o FILE.dcb writes the stream. An ending such as .md, .json or .svg writes the tables or the plot.
    """
    from nncomplexity.api.compress import compress, names_a_stream
    from nncomplexity.support.files import refuse_overwriting
    from nncomplexity.writers import FORMAT_OF_ENDING, IMAGE_FORMATS

    streams = [path for path in outputs if names_a_stream(path)]
    tables = [path for path in outputs if path not in streams]
    if options["min_psnr"] is None and any(
        FORMAT_OF_ENDING[path.suffix.lower()] in IMAGE_FORMATS for path in tables
    ):
        raise InputError("Only a search has a plot. Give --min-psnr in place of --step.")
    refuse_overwriting(outputs, [Path(source), *samples])
    output = Output(format, tables)
    compressed = compress(source, samples=list(samples) or None, **given, **options)
    refuse_overwriting(outputs, compressed.sources)
    for path in streams:
        compressed.save(path)
        click.echo(f"Wrote {path}", err=True)
    output.write(compressed.summary, compressed._document)


for option in command.params:
    if isinstance(option, click.Option) and option.name in COUNTING_ONLY:
        option.hidden = True
