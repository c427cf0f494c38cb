"""`--format` and `-o`, which every command that prints a table takes."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from nncomplexity import writers
from nncomplexity.cli.streams import tell
from nncomplexity.document import Document
from nncomplexity.support.errors import Exit, InputError
from nncomplexity.support.files import refuse_overwriting

Command = TypeVar("Command", bound=Callable[..., Any])


def output_options(command: Command) -> Command:
    """Adds the arguments `format` and `outputs`."""
    command = click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help=f"Write to this file. Its ending names the format: {' '.join(writers.FORMAT_OF_ENDING)}. "
        "Repeatable.",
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
        with writers.Drawings() as drawings:
            # Pictures come last, so that one that cannot be drawn costs no table.
            pictures = [path for path, format in self.files.items() if format in writers.IMAGE_FORMATS]
            for path in self.files:
                if path not in pictures:
                    _announce(writers.save(path, data, document_for, drawings))
            if self.printed:
                content = writers.content(self.printed, data, document_for, drawings)
                click.echo(content.decode() if self.printed == "text" else content, nl=False)
            for path in pictures:
                _announce(writers.save(path, data, document_for, drawings))


def _announce(written: Sequence[Path]) -> None:
    path, *figures = written
    tell(f"Wrote {path}" + (f", with figures in {figures[0].parent}" if figures else ""))


def finish(gaps: Iterable[str]) -> NoReturn:
    """Exit with 0, or name each reason why the result is incomplete and exit with 3."""
    reasons = list(dict.fromkeys(gaps))
    for reason in reasons:
        tell(f"Incomplete: {reason}")
    raise click.exceptions.Exit(Exit.INCOMPLETE if reasons else Exit.DONE)
