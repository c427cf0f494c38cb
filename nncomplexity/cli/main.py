"""The `nncomplexity` command, and the only place where an exception becomes a message."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from nncomplexity.cli import commands
from nncomplexity.support.errors import Exit, InputError

INTERRUPTED = 130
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

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)  # click would exit with 1, which means "over budget".
        except Exception as error:
            if ctx.meta.get("debug"):
                sys.excepthook(type(error), error, error.__traceback__)
            if isinstance(error, InputError):
                click.echo(f"Error: {error}", err=True)
                ctx.exit(Exit.BAD_INPUT)
            click.echo(f"Error: unexpected {type(error).__name__}: {error}. {OUR_FAULT}", err=True)
            ctx.exit(Exit.FAULT)


@click.group(cls=Commands, params=[DEBUG], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nncomplexity")
def main() -> None:
    """Exact complexity figures of neural networks for video and image coding.

    \b
    Exit codes: 0 done and exact, 1 over budget, 2 bad input, 3 incomplete, 4 a fault in nncomplexity.
    """
    atexit.register(gc.freeze)  # Else Python's last collection walks every graph, only to exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every console can show × and ≥.
