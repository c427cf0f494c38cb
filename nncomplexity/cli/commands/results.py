from pathlib import Path
from typing import Any

import click

from nncomplexity.cli.output import Output, finish, output_options
from nncomplexity.errors import InputError


@click.command("results")
@click.option("--anchor", required=True, metavar="DIR|TABLE", help="The anchor's logs, or its rate points.")
@click.option("--test", required=True, metavar="DIR|TABLE", help="The test's logs, or its rate points.")
@click.option(
    "--configuration", metavar="AI|RA|LB|LP", help="What a table holds. Of several, use only this one."
)
@click.option(
    "--columns",
    multiple=True,
    metavar="FIELD=COLUMN,...",
    help="A table's columns, such as sequence=seq_name,rate=rate_bpp,y=psnr_db.",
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
    qps: str,
    classes: tuple[str, ...],
    columns: tuple[str, ...],
    points: bool,
    plots: bool,
    format: str | None,
    outputs: tuple[Path, ...],
    **options: Any,
) -> None:
    """BD-rates and run times from VTM logs or tables of rate points."""
    from nncomplexity.ctc.logs import is_log
    from nncomplexity.ctc.names import listed
    from nncomplexity.ctc.results import compare_results
    from nncomplexity.views.results import results_document

    logs = [path for path in outputs if path.is_file() and is_log(path)]
    output = Output(format, outputs, [Path(options["anchor"]), Path(options["test"]), *logs])
    try:
        chosen_qps = [int(qp) for qp in listed(qps.replace(" ", ","))]
    except ValueError:
        raise InputError(f"--qps '{qps}' is not a list of QPs. Write it like 22,27,32,37.") from None
    members = {name.strip(): listed(text) for name, _, text in (given.partition("=") for given in classes)}
    if not all(members) or not all(members.values()):
        raise InputError("--class needs a name and its sequences. Write it like --class UVG=Beauty,Jockey.")
    results = compare_results(**options, qps=chosen_qps, classes=members, columns=",".join(columns))
    output.write(results, lambda _: results_document(results, plots, points))
    finish(results.gaps)
