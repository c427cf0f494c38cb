"""The options that say how a model is loaded, placed and counted."""

import functools
from collections.abc import Callable
from typing import Any

import click

OPTIONS = {
    "--input WxH": "The picture, in luma samples: 3840x2160, 4K or 1080p.",
    "--output-size WxH": "The output picture, in place of --input.",
    "--shape [NAME=]DIMS": "One input's shape, such as x=1x16x12x10 or dpb.ref=1x64xH/4xW/4. Repeatable.",
    "--block WxH": "One call covers a block of this size.",
    "--extension N": "One call reads N more luma samples on each side.",
    "--pack N": "One position of the input stands for N×N luma samples.",
    "--chroma 400|420|422|444": "The chroma format.  [default: from the planes]",
    "--pad-to N": "Pad to a multiple of N.  [default: the first of 1, 2, 4, … 256 that runs]",
    "--batch N": "Pictures or blocks in one call.",
    "--frames N": "Frames that one call produces.",
    "--fps N": "Add MACs and traffic per second, at N frames a second.",
    "--per input|output": "Divide the MACs by the input's or the output's pixels.  [default: from the model]",
    "--convention nnvc|core|fvcore": "What counts as a MAC.  [default: nnvc]",
    "--sparse": "Charge only non-zero weights.",
    "--precision P": 'The deployed precision of a float model, such as "16 (I)".',
    "--scope MODULE": "Count only this module, such as g_s. Commas separate several.",
    "--rules FILE.py": "Run a file that registers rules for your own operators. Repeatable.",
    "--arg NAME=VALUE": "A keyword for the constructor of a PyTorch model. Repeatable.",
    "--arg-file FILE[:KEY]": "A JSON or TOML table of keywords for the constructor.",
    "--call-arg NAME=VALUE": "A number, text or None for the call, such as qp=32 or dpb.index=2. Repeatable.",
    "--weights FILE": "A state dict or safetensors file for a PyTorch model.",
    "--key NAME": "Which network to take from a checkpoint that has several.",
    "--method NAME": "The method of a PyTorch model to call.  [default: forward]",
    "--trust": "Load files that can hold code: .pt2, TorchScript, pickled modules.",
}
REPEATABLE = ("--shape", "--rules", "--arg", "--call-arg")


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Hands the command one argument, `given`: the options that the user typed, by their Python names."""

    @functools.wraps(command)
    def with_given(**arguments: Any) -> Any:
        from nncomplexity.frontends.custom import rules_from
        from nncomplexity.frontends.keywords import parse_keywords

        names = (usage.split()[0].removeprefix("--").replace("-", "_") for usage in OPTIONS)
        given = {name: value for name in names if (value := arguments.pop(name)) not in (None, False, ())}
        for name, setting in (("arg", "arguments"), ("call_arg", "call_arguments")):
            if name in given:
                given[setting] = parse_keywords(given.pop(name), f"--{name.replace('_', '-')}")
        with rules_from(given.pop("rules", ())):
            return command(given=given, **arguments)

    decorated: Callable[..., Any] = with_given
    for usage, help in reversed(OPTIONS.items()):
        flag, _, metavar = usage.partition(" ")
        kind: dict[str, Any] = (
            {"metavar": metavar, "multiple": flag in REPEATABLE} if metavar else {"is_flag": True}
        )
        if metavar.startswith("FILE"):
            kind["type"] = click.Path()  # Shells then complete file names.
        decorated = click.option(flag, help=help, **kind)(decorated)
    return decorated
