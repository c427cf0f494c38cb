"""`nncomplexity report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nncomplexity.cli.commands.compress import step
from nncomplexity.cli.help import GroupedCommand
from nncomplexity.cli.model_options import model_options
from nncomplexity.cli.output import Output, finish, output_options
from nncomplexity.cli.probe_options import probe_options
from nncomplexity.cli.streams import tell

if TYPE_CHECKING:
    from nncomplexity.report.measured import ProbeOptions


@click.command("report", cls=GroupedCommand, short_help="MACs, parameters, precision, layers and memory.")
@click.argument("sources", type=click.Path(), metavar="MODEL...", nargs=-1, required=True)
@model_options
@click.option("--layers", is_flag=True, help="List each layer, and what is live at the peak of memory.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="List the cost by module, N levels deep.")
@click.option("--per-class", is_flag=True, help="Add the cost in each class of the test conditions.")
@click.option("--h274", is_flag=True, help="Add the H.274 complexity fields as VTM configuration lines.")
@click.option(
    "--view",
    type=click.Choice(["summary", "contribution", "full"], case_sensitive=False),
    help="The contribution is ready to paste. The full view adds every layer, sequence and plot.  "
    "[default: summary as text; full in HTML, Excel and CSV; else contribution]",
)
@click.option("--cross-check", is_flag=True, help="Set fvcore's count of a PyTorch model beside ours.")
@click.option("--coded-size", is_flag=True, help="Add the size of the weights under DeepCABAC.")
@click.option(
    "--step", "coding_step", type=step, metavar="S", help="The step for --coded-size.  [default: 2^-8]"
)
@probe_options
@output_options
def command(
    sources: tuple[str, ...],
    given: dict[str, Any],
    cross_check: bool,
    per_class: bool,
    coded_size: bool,
    coding_step: float | None,
    probe: "ProbeOptions | None",
    format: str | None,
    outputs: tuple[Path, ...],
    **layout: Any,
) -> None:
    """Count a model, or the worst case of several.

    MODEL is an .onnx or .sadl file, file.py:name or package.module:name, a proposal (.toml), or a saved
    report (.json).

    \b
    nncomplexity report model.onnx --input 3840x2160
    nncomplexity report proposal.toml -o contribution.docx
    """
    from nncomplexity.api.evaluation import Extras, report_of
    from nncomplexity.report.coded import DEFAULT_STEP
    from nncomplexity.views.report import Layout, report_document, unseen_notes

    output = Output(format, outputs)
    coding_step = coding_step or (DEFAULT_STEP if coded_size else None)
    report = report_of(sources, given, Extras(probe, coding_step, cross_check, per_class, protect=outputs))
    output.write(report, lambda name: report_document(report, name, Layout(**layout)))
    formats = filter(None, [output.printed, *output.files.values()])
    for note in unseen_notes(report, formats, Layout(**layout)):
        tell(f"Note: {note}")
    finish(report.gaps)
