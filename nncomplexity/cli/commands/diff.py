"""`nncomplexity diff`."""

from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, finish, output_options


@click.command(
    "diff", cls=GroupedCommand, short_help="What changed between two models, proposals or reports."
)
@click.argument("before", type=click.Path(), metavar="A")
@click.argument("after", type=click.Path(), metavar="B")
@model_options
@click.option("--layers", is_flag=True, help="List every layer that changed, not only the largest changes.")
@output_options
def command(
    before: str,
    after: str,
    given: dict[str, Any],
    layers: bool,
    format: str | None,
    outputs: tuple[Path, ...],
) -> None:
    """Compare the totals of A and B, then their layers.

    Each is a model, a proposal (.toml) or a saved report (.json). The options apply to what is counted now.
    """
    from nncomplexity.api.compare import run_difference
    from nncomplexity.api.evaluation import Extras
    from nncomplexity.views.difference import difference_document

    output = Output(format, outputs)
    found = run_difference(before, after, given, Extras(figures_only=True, protect=outputs))
    output.write(found, lambda name: difference_document(found, layers or name in ("html", "xlsx", "csv")))
    finish(found.gaps)
