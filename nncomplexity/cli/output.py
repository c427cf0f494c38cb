"""`--format` and `-o`, which every command that prints a table takes."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from nncomplexity import writers
from nncomplexity.document import Document
from nncomplexity.errors import Exit, InputError
from nncomplexity.files import refuse_overwriting, write_atomically

Command = TypeVar("Command", bound=Callable[..., Any])


def output_options(command: Command) -> Command:
    """Adds the arguments `format` and `outputs`."""
    command = click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write to this file, in the format that its ending names. Repeatable.",
    )(command)
    return click.option(
        "--format",
        type=click.Choice(writers.FORMATS, case_sensitive=False),
        help="The format on standard output.  [default: text]",
    )(command)


class Output:
    """Where a result goes. Make it before the work starts, so that a wrong name fails at once."""

    def __init__(self, format: str | None, outputs: Sequence[Path], inputs: Iterable[Path] = ()) -> None:
        refuse_overwriting(outputs, inputs)
        self.files = {path: writers.format_of(path) for path in outputs}
        self.printed = format if outputs else format or "text"
        if format in self.files.values():
            self.printed = None
        if self.printed in writers.BINARY_FORMATS and sys.stdout.isatty():
            raise InputError(f"A terminal cannot show {format}. Write a file with -o NAME.{format}.")

    def write(self, data: object, document_for: Callable[[str], Document]) -> None:
        """Write `data` as JSON, and `document_for(format)` in every other format."""

        def content(format: str) -> bytes:
            if format == "json":
                return msgspec.json.format(msgspec.json.encode(data), indent=2) + b"\n"
            return writers.render(document_for(format), format)

        for path, format in self.files.items():
            write_atomically(path, content(format))
            click.echo(f"Wrote {path}", err=True)
        if self.printed == "text":
            click.echo(content("text").decode(), nl=False)
        elif self.printed:
            click.echo(content(self.printed), nl=False)


def finish(gaps: Iterable[str]) -> NoReturn:
    """Exit with 0, or name each reason why the result is incomplete and exit with 3."""
    reasons = list(dict.fromkeys(gaps))
    for reason in reasons:
        click.echo(f"Incomplete: {reason}", err=True)
    raise click.exceptions.Exit(Exit.INCOMPLETE if reasons else Exit.DONE)
