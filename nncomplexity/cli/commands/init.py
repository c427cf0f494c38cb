"""`nncomplexity init`."""

from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import finish
from nncomplexity.support.errors import InputError


@click.command(
    "init",
    cls=GroupedCommand,
    short_help="Write a proposal file, with budgets a little above today's figures.",
)
@click.argument("sources", type=click.Path(), metavar="MODEL...", nargs=-1, required=True)
@model_options
@click.option(
    "-o",
    "--output",
    "path",
    default="proposal.toml",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. It must not exist yet.",
)
def command(sources: tuple[str, ...], given: dict[str, Any], path: Path) -> None:
    """Write a commented proposal for these models. The picture is 3840x2160 unless --input says otherwise."""
    from nncomplexity.api.evaluation import Extras, evaluate, open_sources
    from nncomplexity.proposal.file import Proposal
    from nncomplexity.proposal.template import proposal_text
    from nncomplexity.support.files import write_atomically

    if path.exists():
        raise InputError(f"{path} exists already. Remove it, or choose another name with -o.")
    if path.suffix.lower() != ".toml":
        raise InputError(f"A proposal is a TOML file. Give {path} the ending .toml.")
    proposal = open_sources(sources, {"input": "3840x2160", **given})
    if not isinstance(proposal, Proposal) or proposal.path:
        raise InputError(f"{sources[0]} is not a model. Give the models that the proposal should hold.")
    report = evaluate(proposal, Extras(figures_only=True))
    write_atomically(path, proposal_text(proposal, report, path.parent).encode())
    click.echo(f"Wrote {path}", err=True)
    finish(report.gaps)
