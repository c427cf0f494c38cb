"""`nncomplexity compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, finish, output_options
from nncomplexity.cli.probe_options import probe_options

if TYPE_CHECKING:
    from nncomplexity.report.measured import ProbeOptions


@click.command(
    "compare", cls=GroupedCommand, short_help="Set variants side by side, and find the largest that fits."
)
@click.argument("sources", type=click.Path(), metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="NAME=VALUES",
    help="Values of a constructor argument, such as width=8,16,24 or width=8..32:4. Repeatable.",
)
@click.option(
    "--max",
    "maxima",
    multiple=True,
    metavar="METRIC=LIMIT",
    help="Mark the variants that keep this limit, such as kmac_per_pixel=17. Repeatable.",
)
@model_options
@probe_options
@output_options
def command(
    sources: tuple[str, ...],
    sweeps: tuple[str, ...],
    maxima: tuple[str, ...],
    given: dict[str, Any],
    probe: "ProbeOptions | None",
    format: str | None,
    outputs: tuple[Path, ...],
) -> None:
    """Show one row for each model, proposal or saved report, with its change against the first.

    \b
    nncomplexity compare model.py:Filter --input 4K --sweep width=8..32:4 --max kmac_per_pixel=17
    nncomplexity compare anchor.toml test1.toml test2.toml -o trade-off.png
    """
    from nncomplexity.api.compare import run_comparison
    from nncomplexity.api.evaluation import Extras
    from nncomplexity.api.sweep import read_sweeps
    from nncomplexity.proposal.limits import typed_limits

    output, extras = Output(format, outputs), Extras(probe, protect=outputs)
    limits = typed_limits(maxima, [])
    comparison = run_comparison(sources, read_sweeps(sweeps), limits, given, extras, may_fork=True)
    output.write(comparison, comparison._document)
    finish(comparison.gaps)
