"""The `nncomplexity` command, and the only place where an exception becomes a message."""

import atexit
import gc
import importlib
import pkgutil
import re
import sys
from collections import Counter
from typing import Any

import click

from nncomplexity.cli import commands
from nncomplexity.cli.streams import guard_streams, tell
from nncomplexity.support.errors import Exit, InputError
from nncomplexity.support.files import NO_SPACE

INTERRUPTED = 130
OUT_OF_MEMORY = re.compile(
    "(cannot|can't) allocate memory|failed to map segment|can't start new thread", re.I
)
"""How libraries and the loader say it."""
OUR_FAULT = "This is a fault in nncomplexity: please report it with the output of --debug."


def _remember_debug(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        context.meta["debug"] = True


DEBUG = click.Option(
    ["--debug"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_remember_debug,
    help="Show the traceback of a failure.",
)


class Commands(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        if DEBUG not in command.params:
            command.params.append(DEBUG)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(
                click.Context(command, ctx, resilient_parsing=True, **command.context_settings), arguments
            )
        return name, command, arguments

    def main(self, *args: Any, **kwargs: Any) -> Any:
        guard_streams()
        try:
            return super().main(*args, **kwargs)
        except OSError as error:  # From printing the help. Python would exit with 1, which means over budget.
            sys.exit(_report(error))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except KeyboardInterrupt:
            tell("Interrupted.")
            ctx.exit(INTERRUPTED)  # click would exit with 1.
        except Exception as error:
            if ctx.meta.get("debug"):
                sys.excepthook(type(error), error, error.__traceback__)
            ctx.exit(_report(error))


def _refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """click would keep the last value and drop the others."""
    *_, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise InputError(f"{option.opts[-1]} takes one value, and is given {times} times. Keep one.")


def _report(error: Exception) -> Exit:
    cause = _outer_cause(error)
    tell(f"Error: {cause or f'unexpected {type(error).__name__}: {error}. {OUR_FAULT}'}")
    return Exit.BAD_INPUT if cause else Exit.FAULT


def _outer_cause(error: Exception) -> str | None:
    """What is wrong with the input or the machine. None for a fault of our own."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return "The memory has run out. Raise the limit of this process, or count a smaller model or picture."
    if isinstance(error, OSError) and error.strerror:
        remedy = "Free some space." if error.errno in NO_SPACE else "Check the path and the system's limits."
        return f"{error.filename or 'The system says'}: {error.strerror}. {remedy}"
    if isinstance(error, UnicodeEncodeError) and "surrogates" in error.reason:
        return f"{error.object[:200]!a} holds a name that is not valid UTF-8. Rename the file."
    return None


@click.group(cls=Commands, params=[DEBUG], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nncomplexity")
def main() -> None:
    """Exact complexity figures of neural networks for video and image coding.

    \b
    Exit codes: 0 done and exact, 1 over budget or a wrong claim, 2 bad input,
    3 incomplete, 4 a fault in nncomplexity.
    """
    atexit.register(gc.freeze)  # Else Python's last collection walks every graph, only to exit.
