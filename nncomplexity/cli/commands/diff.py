"""`nncomplexity diff`."""

from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, finish, output_options


@click.command("diff", short_help="What changed between two models, proposals or reports.")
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
    from nncomplexity.api.evaluation import Extras, report_of
    from nncomplexity.frontends.sources import TORCH_OPTIONS, is_torch
    from nncomplexity.proposal.changes import difference
    from nncomplexity.views.verdicts import difference_document

    output, extras = Output(format, outputs), Extras(figures_only=True, protect=outputs)

    def options_for(source: str, other: str) -> dict[str, Any]:
        if source.lower().endswith(".json") and not other.lower().endswith(".json"):
            return {}
        is_export = is_torch(other) and not is_torch(source)
        return {name: value for name, value in given.items() if not (is_export and name in TORCH_OPTIONS)}

    old, new = (report_of([a], options_for(a, b), extras) for a, b in ((before, after), (after, before)))
    found = difference(old, new, (before, after))
    output.write(found, lambda name: difference_document(found, layers or name in ("html", "xlsx", "csv")))
    finish(found.gaps)
