"""`python -m examples.ddflow`: train, evaluate, export, and write the contribution."""

import math
import multiprocessing
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import click

from nncomplexity import InputError, profile, writers

from .files import write_atomically

BAD_INPUT = 2
NEEDED = ("torch", "skimage", "matplotlib", "pygraphviz", "onnxruntime", "numba")
POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/ddflow",
    help="The folder for everything that is written. A run that it holds is continued.",
)
@click.option(
    "--frames",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Train on these frames, one sequence to a folder, instead of generated motion.",
)
@click.option("--network", type=click.Choice(["small", "full"]), default="small", help="With its schedule.")
@click.option("--seeds", type=POSITIVE, default=3, help="Runs to train. The contribution describes seed 0.")
@click.option("--epoch-steps", type=POSITIVE, help="Steps in an epoch.  [default: 200 small, 5000 full]")
@click.option("--smoothness", type=click.FloatRange(min=0), default=0.0, help="Weight of that loss.")
@click.option("--pairs", type=POSITIVE, default=512, help="Held-out pairs to evaluate on.")
@click.option("--device", default="cpu", help="The PyTorch device to train on, such as cuda.")
@click.option("--input", "size", help="The picture size of the report.  [default: that of proposal.toml]")
def main(**options: object) -> None:
    """Train DDFlow's teacher and student, evaluate them, and write a contribution document."""
    try:
        sys.exit(_run(**options))
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)


def _run(
    out: Path,
    frames: Path | None,
    network: str,
    seeds: int,
    epoch_steps: int | None,
    smoothness: float,
    pairs: int,
    device: str,
    size: str | None,
) -> int:
    # What would stop the last step is refused before the first.
    if missing := [name for name in NEEDED if not find_spec(name)]:
        raise InputError(f'This example needs {", ".join(missing)}. Run: pip install -e ".[dev]"')
    if not math.isfinite(smoothness):
        raise InputError(f"--smoothness is {smoothness}. Give a weight such as 0.1.")

    import torch

    from . import contribution, data, evaluation, pictures, training

    if size:
        profile(training.NETWORKS[network](), input=size)
    training.check_device(device)
    recipe = training.RECIPES[network]
    recipe = replace(recipe, epoch_steps=epoch_steps or recipe.epoch_steps, smoothness=smoothness)
    sources = data.training_and_validation(frames, recipe.patch)
    trainers = [
        training.Trainer(recipe, *sources, seed, out / f"seed-{seed}", device) for seed in range(seeds)
    ]
    if network == "small" and device == "cpu":  # It gains little from a second thread, so cores go to seeds.
        workers = min(seeds, torch.get_num_threads())
        if workers == 1:
            list(map(training.train_on_one_thread, trainers))
        else:
            with multiprocessing.get_context("spawn").Pool(workers) as pool:
                list(pool.imap_unordered(training.train_on_one_thread, trainers))
    runs = [trainer.run() for trainer in trainers]  # What is trained already is only loaded.

    generated, real = evaluation.held_out(pairs), data.motorcycle()
    scores = [evaluation.score(networks, generated, real) for networks in runs]
    tables = evaluation.document(scores, pairs)
    writers.save(out / "evaluation.md", None, lambda _: tables)
    click.echo(writers.render(tables, "text").decode(), nl=False)
    shown = {name: runs[0][name] for name in ("control", "student")}
    write_atomically(out / "flow.png", pictures.flow_picture(shown, [generated.first(4), real]))
    return contribution.write_contribution(runs[0]["student"].cpu(), out, size)


if __name__ == "__main__":
    main()
