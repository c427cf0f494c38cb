from pathlib import Path

import click


@click.command("decompress", short_help="Decode coded weights to safetensors or ONNX.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="WEIGHTS.safetensors|MODEL.onnx",
    help="The file to write.",
)
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="ORIGINAL.onnx",
    help="The graph to put the weights in, for a stream that holds none.",
)
def command(file: Path, output: Path, model: Path | None) -> None:
    """Decode coded weights to safetensors, or to a runnable ONNX model."""
    from nncomplexity.api.compress import decompress

    decompress(file, output, model=model)
    click.echo(f"Wrote {output}", err=True)
