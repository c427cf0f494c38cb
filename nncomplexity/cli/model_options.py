"""The options that say how a model is loaded, placed and counted."""

import ast
import functools
from collections.abc import Callable
from typing import Any

import click

from nncomplexity.support.errors import InputError

OPTIONS = {
    "--input WxH": "The picture, in luma samples: 3840x2160, 4K or 1080p.",
    "--shape [NAME=]DIMS": "One input's shape, such as x=1x16x12x10 or ref=1x64xH/4xW/4. Repeatable.",
    "--block WxH": "One call covers a block of this size.",
    "--extension N": "One call reads N more luma samples on each side.",
    "--pack N": "One position of the input stands for N×N luma samples.",
    "--chroma 400|420|422|444": "The chroma format.  [default: from the channels]",
    "--pad-to N": "Pad to a multiple of N.  [default: the first of 1, 2, 4, … 256 that runs]",
    "--batch N": "Pictures or blocks in one call.",
    "--frames N": "Frames that one call produces.",
    "--fps N": "Add MACs and traffic per second, at N frames a second.",
    "--per input|output": "Which picture divides.  [default: the output, if it is a picture]",
    "--convention nnvc|core|fvcore": "What counts as a MAC.  [default: nnvc]",
    "--sparse": "Charge only non-zero weights.",
    "--precision P": 'The deployed precision of a float model, such as "16 (I)".',
    "--scope MODULE": "Count only this module, such as g_s. Commas separate several.",
    "--rules FILE.py": "Run a file that registers rules for your own operators. Repeatable.",
    "--arg NAME=VALUE": "A keyword for the constructor of a PyTorch model. Repeatable.",
    "--weights FILE": "A state dict or safetensors file for a PyTorch model.",
    "--method NAME": "The method of a PyTorch model to call.  [default: forward]",
    "--trust": "Load files that can hold code: .pt2, TorchScript, pickled modules.",
}
REPEATABLE = ("--shape", "--rules", "--arg")


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Hands the command one argument, `given`: the options that the user typed, by their Python names."""

    @functools.wraps(command)
    def with_given(**arguments: Any) -> Any:
        from nncomplexity.frontends.custom import rules_from

        names = (usage.split()[0].removeprefix("--").replace("-", "_") for usage in OPTIONS)
        given = {name: value for name in names if (value := arguments.pop(name)) not in (None, False, ())}
        if "arg" in given:
            given["arguments"] = dict(map(_keyword, given.pop("arg")))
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


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not name.isidentifier():
        raise InputError(f"--arg '{text}' is not a keyword. Write it as --arg channels=64.")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value
