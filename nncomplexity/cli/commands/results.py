from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nncomplexity.cli.output import Output, finish, output_options
from nncomplexity.support.errors import InputError


@click.command("results", short_help="BD-rates and run times from logs or tables of rate points.")
@click.argument("saved", required=False, type=click.Path(path_type=Path), metavar="[SAVED.json]")
@click.option(
    "--anchor", type=click.Path(), metavar="DIR|TABLE", help="The anchor's logs, or its rate points."
)
@click.option("--test", type=click.Path(), metavar="DIR|TABLE", help="The test's logs, or its rate points.")
@click.option(
    "--configuration",
    metavar="AI|RA|LB|LP",
    help="The configuration of a table. Where there are several, use only this one.",
)
@click.option(
    "--columns",
    multiple=True,
    metavar="FIELD=COLUMN,...",
    help="A table's columns, such as sequence=seq_name,rate=rate_bpp,y=psnr_db.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="COLUMN,...",
    help="Also compute a BD-rate in these columns. Lower may be better.",
)
@click.option("--yuv-weights", metavar="6:1:1", help="Add a combined YUV-PSNR with these weights.")
@click.option(
    "--anchor-bitstreams", metavar="DIR", help="Take the anchor's rates from these bitstreams, SEI included."
)
@click.option(
    "--test-bitstreams", metavar="DIR", help="Take the test's rates from these bitstreams, SEI included."
)
@click.option(
    "--pattern",
    multiple=True,
    help="How paths name a log, such as '{configuration}/{sequence}_q{qp}_{segment}.log'. Repeatable.",
)
@click.option("--sequences", multiple=True, metavar="NAME,...", help="Use only these sequences or classes.")
@click.option("--qps", metavar="QP,...", default="", help="Use only these QPs.")
@click.option(
    "--class", "classes", multiple=True, metavar="NAME=SEQUENCE,...", help="Define a class. Repeatable."
)
@click.option("--overall", multiple=True, metavar="CLASS,...", help="The classes of the overall mean.")
@click.option(
    "--clock",
    type=click.Choice(["user", "elapsed"], case_sensitive=False),
    default="user",
    show_default=True,
    help="Which of an encoder log's two times counts.",
)
@click.option(
    "--ms-ssim-scale",
    type=click.Choice(["db", "linear"], case_sensitive=False),
    default="db",
    show_default=True,
    help="How MS-SSIM enters the BD-rate.",
)
@click.option("--gpu-time", metavar="TEXT", help="The test's GPU time, to stand beside the table.")
@click.option("--environment", metavar="TEXT", help="Where anchor and test were timed.")
@click.option("--anchor-environment", metavar="TEXT", help="Where the anchor was timed, if elsewhere.")
@click.option(
    "--parallel-coding/--no-parallel-coding", default=None, help="Whether the test was coded in parallel."
)
@click.option("--points", is_flag=True, help="List every rate point too.")
@click.option(
    "--plots/--no-plots", default=True, help="Rate-distortion plots, where the format holds pictures."
)
@output_options
def command(
    saved: Path | None,
    points: bool,
    plots: bool,
    format: str | None,
    outputs: tuple[Path, ...],
    **options: Any,
) -> None:
    """BD-rates and run times from VTM logs, or from rate points in CSV, Excel or JSON.

    Give --anchor and --test, or lay out results again that were saved as JSON.
    """
    from nncomplexity.ctc.logs import is_log
    from nncomplexity.ctc.results import describe_results
    from nncomplexity.ctc.schema import ResultsSpec, as_fields, load_results
    from nncomplexity.options import convert
    from nncomplexity.views.results import results_document

    context = click.get_current_context()
    given = {name for name in options if context.get_parameter_source(name) != ParameterSource.DEFAULT}
    if saved and given:
        raise InputError(
            f"'{saved}' is taken as saved results, which no option can change. Leave out either, "
            "and put quotation marks around a value with spaces."
        )
    if not saved and not {"anchor", "test"} <= given:
        raise InputError("Give both --anchor and --test, each a folder of logs or a table of rate points.")
    logs = [path for path in outputs if path.is_file() and is_log(path)]
    if saved:
        output = Output(format, outputs, [saved, *logs])
        results = load_results(saved)
    else:
        spec = convert(as_fields(options), ResultsSpec, "")
        output = Output(format, outputs, [*spec.files(Path()), *logs])
        results = describe_results(spec, Path())
    output.write(results, lambda _: results_document(results, plots, points))
    finish(results.gaps)
