"""Appends to a record: a new one, or that of the run which is being resumed."""

import os
import warnings
from pathlib import Path

from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes, write_atomically
from nncomplexity.training import record
from nncomplexity.training.record import Event, Resume, Stage


class Journal:
    def __init__(self, path: Path, resume_step: int | None, resume_epoch: int | None) -> None:
        earlier = read_bytes(path) if path.exists() else b""
        step = _resumed_step(path, record.decode(earlier, path) if earlier else [], resume_step, resume_epoch)
        header = record.encode(record.Header(record.FORMAT, record.VERSION))
        start = record.without_torn_line(earlier) + record.encode(Resume(step)) if earlier else header
        write_atomically(path, start)
        self._path = path
        self._size = len(start)
        self._unwritten = b""

    def append(self, event: Event, *, last: bool = False) -> None:
        """A full disk must not end days of training, so what fails is tried again with the next event."""
        failed_before = bool(self._unwritten)
        self._unwritten += record.encode(event)
        try:
            if failed_before and self._path.stat().st_size > self._size:
                os.truncate(self._path, self._size)  # The failed write got part of the way.
            with self._path.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(self._unwritten)
        except OSError as error:
            problem = f"Cannot write {self._path}: {error.strerror}."
            if last:
                raise InputError(f"{problem} The record lacks its last lines. Check the disk.") from error
            if not failed_before:
                warnings.warn(f"{problem} Training goes on, and the recorder keeps trying.", stacklevel=2)
        else:
            self._size += len(self._unwritten)
            self._unwritten = b""


def _resumed_step(path: Path, events: list[Event], step: int | None, epoch: int | None) -> int:
    if epoch is not None:
        ends = record.epoch_ends(events)
        if epoch >= len(ends):
            raise InputError(
                f"resume_epoch is {epoch}, but {path} holds {len(ends) - 1} finished epochs. "
                "Check the path, give the number of finished epochs, and call epoch() before saving."
            )
        return ends[epoch]
    if step is None and (steps := sum(map(record.iterations, events))):
        raise InputError(
            f"{path} already holds {steps:,} steps. To continue that run, pass resume_step or "
            "resume_epoch; for a new run, choose another file."
        )
    if step and not any(isinstance(event, Stage) for event in events):
        raise InputError(
            f"resume_step is {step:,}, but {path} holds no earlier run. Check the "
            "path. If there is no record, leave resume_step out and state the totals in the proposal."
        )
    return int(step or 0)
