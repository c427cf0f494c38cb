"""`nncomplexity check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, output_options
from nncomplexity.cli.probe_options import probe_options
from nncomplexity.cli.streams import tell

if TYPE_CHECKING:
    from nncomplexity.report.measured import ProbeOptions

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "check",
    cls=GroupedCommand,
    short_help="Fail if a budget is broken, a figure has grown or a claim is wrong.",
)
@click.argument("sources", type=click.Path(), metavar="[MODEL...]", nargs=-1)
@click.option(
    "--max",
    "maxima",
    multiple=True,
    metavar="[MODEL.]METRIC=LIMIT",
    help='A limit, such as kmac_per_pixel=17, parameters=250k or luma.memory="64 MB". Repeatable.',
)
@click.option(
    "--claim",
    "claims",
    multiple=True,
    metavar="[MODEL.]METRIC=VALUE",
    help="A stated figure, such as kmac_per_pixel=16.9. The count must round to it. Repeatable.",
)
@click.option("--baseline", type=FILE, help="A saved report that no figure may exceed.")
@click.option("--tolerance", metavar="N%", help="Growth that the baseline allows.  [default: 0%]")
@click.option("--update-baseline", is_flag=True, help="Write the baseline anew, if the budget holds.")
@click.option("--junit", type=FILE, help="Write the result as JUnit XML.")
@model_options
@probe_options
@output_options
def command(
    sources: tuple[str, ...],
    maxima: tuple[str, ...],
    claims: tuple[str, ...],
    baseline: Path | None,
    tolerance: str | None,
    update_baseline: bool,
    junit: Path | None,
    given: dict[str, Any],
    probe: "ProbeOptions | None",
    format: str | None,
    outputs: tuple[Path, ...],
) -> None:
    """Check a model or a proposal against its limits, or against what somebody claims.

    Limits come from --max, from the proposal's [budget] and from [tool.nncomplexity] in pyproject.toml, which
    can also name the model. Exits with 0 if all hold, 1 if one does not, and 3 if the count is incomplete.
    """
    from nncomplexity.api.check import GateRequest, run_check
    from nncomplexity.cli import ci
    from nncomplexity.support.files import write_atomically
    from nncomplexity.views.verdicts import baseline_text, check_document, failures

    output, written = Output(format, outputs), [*outputs, *filter(None, [junit])]
    request = GateRequest(
        sources, given, maxima, claims, baseline, tolerance, update_baseline, probe, written
    )
    check, source, updated, replaced = run_check(request)
    if junit:
        write_atomically(junit, ci.junit(check, source))
    ci.tell_github(check, source)
    output.write(check, lambda _: check_document(check))
    if updated:
        tell(f"Wrote {updated}: {baseline_text(check.report, replaced)}")
    elif update_baseline:
        tell("The baseline was left as it is, because the check did not pass.")
    if output.printed != "text":
        for message in [*failures(check), *(f"Incomplete: {gap}" for gap in check.gaps)]:
            tell(message)
    raise click.exceptions.Exit(check.exit_code)
