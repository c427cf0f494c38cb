"""What each watched process has seen. It is written at once, because a worker may be ended at any time."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.watched import OutsideWork


class JournalLine(msgspec.Struct, tag=True, frozen=True):
    pass


class Share(msgspec.Struct, array_like=True, frozen=True):
    """What one stored tensor or one layer adds to a side, however many kinds of call use it."""

    parameters: int = 0
    parameter_bits: int = 0
    conv_layers: int = 0
    fc_layers: int = 0
    weights_by_precision: dict[str, int] = {}


class Counted(JournalLine, frozen=True):
    """A kind of call, when a process first meets it."""

    kind: str
    """Equal in all processes."""
    side: str
    function: str
    model: ModelReport
    shares: dict[str, Share]
    networks: list[str]
    """The classes of the outermost modules that it belongs to."""
    largest_tensor: int
    """In elements."""


class Called(JournalLine, frozen=True):
    kind: str


class Beside(JournalLine, frozen=True):
    """A stretch of the work outside both sides."""

    work: list[OutsideWork]
    gaps: list[str]


class Remark(JournalLine, frozen=True):
    level: Literal["note", "gap", "refusal", "fault"]
    text: str


class Pending(JournalLine, frozen=True):
    """Whether the process has done work that is not in its journal yet."""

    has_work: bool


AnyLine = Counted | Called | Beside | Remark | Pending


class WatchJournal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{time.time_ns()}-{os.getpid()}.jsonl"

    def write(self, line: JournalLine) -> None:
        """The file is not kept open, since a script may close every descriptor that it does not know."""
        if self._path.parent.exists():  # A worker may outlive the watch.
            with self._path.open("ab") as file:
                file.write(msgspec.json.encode(line) + b"\n")


def journals_in(folder: Path) -> Iterator[Iterator[AnyLine]]:
    """The lines of each process. One that was cut off while it wrote has work pending."""
    decoder = msgspec.json.Decoder(AnyLine)

    def lines_of(path: Path) -> Iterator[AnyLine]:
        with path.open("rb") as file:
            for line in file:
                yield decoder.decode(line) if line.endswith(b"\n") else Pending(True)

    return map(lines_of, sorted(folder.glob("*.jsonl")))
