"""The training record: JSON Lines that are only ever appended to, so a killed run leaves them readable."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nncomplexity.support.errors import InputError, refuse_newer

FORMAT = "nncomplexity training record"
VERSION = 1
Count = Annotated[int, msgspec.Meta(gt=0)]


class Header(Struct):
    format: str
    version: int


class _Event(Struct, frozen=True, kw_only=True, tag_field="event", tag=str.lower, omit_defaults=True):
    seconds: float = 0.0
    """Wall time since the event before."""


class Stage(_Event, frozen=True):
    """Starts a stage, or continues the last one if it has the same name or none."""

    name: str
    stated: dict[str, str]
    observed: dict[str, str]
    schedule: str = ""
    processes: int = 1


class Steps(_Event, frozen=True):
    """A run of iterations."""

    count: Count
    loss: float | None
    """The mean, or None if that is not finite."""
    rates: list[list[tuple[float, float, float] | None]] = []
    """By optimiser and parameter group: the first, highest and last learning rate that an update used."""
    spacings: dict[int, int] = {}
    """Each number of batches between two updates, and how often it came."""
    batches: list[tuple[Annotated[list[int], msgspec.Meta(min_length=1)], Count]] = []
    """Each shape of batch, and how often it came."""


class Validation(_Event, frozen=True):
    loss: float | None


class Epoch(_Event, frozen=True):
    """The end of an epoch."""


class Resume(_Event, frozen=True):
    """Training goes on from a checkpoint. What was recorded after that point no longer counts."""

    step: Annotated[int, msgspec.Meta(ge=0)]


class End(_Event, frozen=True):
    """The recorder was closed, so nothing is missing."""

    error: str = ""


class Gap(_Event, frozen=True):
    """Iterations that a checkpoint holds but the killed run had not yet written."""

    count: Count


Event = Stage | Steps | Validation | Epoch | Resume | End | Gap


def encode(*lines: Header | Event) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def decode(content: bytes, path: Path) -> list[Event]:
    """The events that led to the final weights: without those that a resumed run repeated."""
    lines = content.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    _check_header(path, lines[0])
    decoder = msgspec.json.Decoder(Event)
    events: list[Event] = []
    for number, line in enumerate(lines[1:], 2):
        if not line.strip():
            continue
        try:
            event = decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if number == len(lines):  # It has no line end: the run was killed as it wrote.
                break
            raise InputError(f"{path}, line {number} is damaged ({error}). Restore the file.") from error
        if isinstance(event, Resume):
            events = _up_to(events, event.step)
        events.append(event)
    return events


def without_torn_line(content: bytes) -> bytes:
    """A record that can be appended to. A last line that lacks only its line end stays."""
    whole, _, last = content.rpartition(b"\n")
    try:
        msgspec.json.decode(last)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return whole + b"\n"
    return content + b"\n"


def _check_header(path: Path, line: bytes) -> None:
    try:
        header = msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        header = None
    if header is None or header.format != FORMAT:
        raise InputError(
            f"{path} is not a training record. Name a file that nncomplexity's Recorder wrote; "
            "a table of losses belongs under the key 'curve'."
        )
    refuse_newer(header.version, VERSION, f"{path} is a training record of version")


def iterations(event: Event) -> int:
    return event.count if isinstance(event, Steps | Gap) else 0


def epoch_ends(events: Iterable[Event]) -> list[int]:
    """0, then the steps up to each epoch's end. An end that a resumed run repeats counts once."""
    steps, ends = 0, [0]
    for event in events:
        steps += iterations(event)
        if isinstance(event, Epoch) and steps > ends[-1]:
            ends.append(steps)
    return ends


def _up_to(events: list[Event], step: int) -> list[Event]:
    kept: list[Event] = []
    left = step
    for event in events:
        if not left and (not step or isinstance(event, Stage | Steps | Gap)):
            break
        if isinstance(event, Steps | Gap) and event.count > left:
            event = replace(event, count=left, seconds=event.seconds * left / event.count)
        left -= iterations(event)
        kept.append(event)
    return [*kept, Gap(left)] if left else kept
