"""`watch`: the complexity of a codec's encoder and decoder, from a run of its own test script."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from nncomplexity.api.profile import Report
from nncomplexity.support.errors import InputError, require_extra
from nncomplexity.watching.order import make_order
from nncomplexity.watching.seen import raise_what_went_wrong
from nncomplexity.watching.summing import report_of_journals

STANDARD_ERROR = 2


class Watch:
    """What `with watch(...)` gives. Its `report` is there once the block has ended."""

    _report: Report | None = None

    @property
    def report(self) -> Report:
        if self._report is None:
            raise InputError(
                "There is no report yet. Read it after the `with` block has ended without an error."
            )
        return self._report


@contextmanager
def watch(**options: Any) -> Iterator[Watch]:
    """Count what the block runs, with its new threads and processes, as `nncomplexity watch` does.

    `input` and `frames` say how large and how many the coded pictures are. `encoder` and `decoder` are
    functions or their names, one or a list. The other `options` are those of the command line.
    """
    order, result = make_order(options), Watch()
    require_extra("torch", "Watching", "torch")
    from nncomplexity.watching.session import Session

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with ExitStack() as undo:
            for name, value in order.post(Path(folder)).items():
                undo.callback(_set_variable, name, os.environ.get(name))
                os.environ[name] = value
            undo.callback(Session(Path(folder)).close)
            yield result
        result._report = Report(**asdict(report_of_journals(Path(folder), order)))


def _set_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    os.environ.update({} if value is None else {name: value})


def watch_command(command: Sequence[str], options: Mapping[str, Any]) -> Report:
    """Runs the command, with its output on standard error."""
    order = make_order(options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {**os.environ, **order.post(Path(folder))}
        try:
            code = subprocess.run(command, env=environment, stdout=STANDARD_ERROR, check=False).returncode
        except OSError as error:
            raise InputError(
                f"Cannot run {command[0]}: {error.strerror}. Give the whole command after --, "
                "as in: -- python test_video.py"
            ) from error
        if code:
            raise_what_went_wrong(Path(folder))
            how = f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            raise InputError(f"The script {how}, so there are no figures. Its own output above says why.")
        return Report(**asdict(report_of_journals(Path(folder), order)))
