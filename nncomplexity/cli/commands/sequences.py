from pathlib import Path

import click

from nncomplexity.cli.output import Output, output_options


@click.command("sequences")
@click.argument("chosen", nargs=-1, metavar="[CLASS|SEQUENCE]...")
@click.option("--configuration", default="RA", show_default=True, metavar="AI|RA|LB|LP")
@output_options
def command(
    chosen: tuple[str, ...], configuration: str, format: str | None, outputs: tuple[Path, ...]
) -> None:
    """Each test sequence's encoder parameters for a configuration."""
    from nncomplexity.ctc.names import choose_sequences, configuration_named
    from nncomplexity.ctc.sequences import CLASSES, CLIPS, QPS, encoder_parameters
    from nncomplexity.report.results import SCHEMA
    from nncomplexity.views.results import parameters_document

    output = Output(format, outputs)
    name = configuration_named(configuration, f"'{configuration}'")
    sequences = choose_sequences(chosen, CLASSES) or CLIPS
    parameters = {sequence: encoder_parameters(CLIPS[sequence], name) for sequence in sequences}
    data = {"schema": SCHEMA, "configuration": name, "qps": QPS, "sequences": parameters}
    output.write(data, lambda _: parameters_document(name, parameters))
