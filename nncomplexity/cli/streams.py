"""Standard output and error, which may be closed or full, and which a CI system reads line by line."""

import io
import sys
from typing import Any

import click

from nncomplexity.document import printable


class _Stream(io.FileIO):
    """A reader that has left does not change the result. After any failure, nothing more is written."""

    has_failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.has_failed else super().write(data)
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError) or self.fileno() != 1:
                return len(data)
            raise OSError(error.errno, error.strerror, "standard output") from None


def guard_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream is getattr(sys, f"__{name}__") and not stream.isatty():
            raw = io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False))
            stream = io.TextIOWrapper(raw, stream.encoding, line_buffering=True)
            setattr(sys, name, stream)
        stream.reconfigure(errors="replace")  # Not every console can show × and ≥.


def tell(message: str) -> None:
    """One line on standard error. A line break in a user's name must not start a command of a CI system."""
    click.echo(printable(message), err=True)
