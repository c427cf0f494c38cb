"""Appends to a record: a new one, or that of the run which is being resumed."""

import os
import warnings
from pathlib import Path
from weakref import WeakValueDictionary

from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes, write_atomically
from nncomplexity.training import record
from nncomplexity.training.lock import RecordLock
from nncomplexity.training.record import Event, Resume, Stage

_OPEN: "WeakValueDictionary[Path, Journal]" = WeakValueDictionary()
"""By real path. The system's lock does not tell two recorders of one process apart."""


class Journal:
    def __init__(self, path: Path, resume_step: int | None, resume_epoch: int | None) -> None:
        self._path, self._real_path = path, path.resolve()
        self._lock = RecordLock(self._real_path)
        self._unwritten = b""
        self._is_replaced = False
        if (resume_step or resume_epoch) and (interrupted := _OPEN.get(self._real_path)):
            interrupted.close()  # A notebook resumes without having closed its earlier recorder.
            interrupted._is_replaced = True
        if self._real_path in _OPEN or not self._lock.acquire():
            raise InputError(
                f"Another recorder is writing to {path}. Give each run a file of its own, or close that "
                "recorder first. In a distributed run, set RANK so that only one process records."
            )
        try:
            earlier = read_bytes(path) if path.exists() else b""
            events = record.decode(earlier, path) if earlier else []
            resume = Resume(_resumed_step(path, events, resume_step, resume_epoch))
            header = record.encode(record.Header(record.FORMAT, record.VERSION))
            start = record.without_torn_line(earlier) + record.encode(resume) if earlier else header
            write_atomically(path, start)
        except InputError:
            self._lock.release()
            raise
        self._size = len(start)
        _OPEN[self._real_path] = self

    def close(self) -> None:
        if _OPEN.get(self._real_path) is self:
            del _OPEN[self._real_path]
        self._lock.release()

    def append(self, event: Event, *, last: bool = False) -> None:
        """A full disk must not end days of training, so what fails is tried again with the next event."""
        if self._is_replaced:
            return
        failed_before = bool(self._unwritten)
        self._unwritten += record.encode(event)
        try:
            if failed_before and self._path.stat().st_size > self._size:
                os.truncate(self._path, self._size)  # The failed write got part of the way.
            with self._path.open("r+b") as file:
                if file.seek(0, os.SEEK_END) != self._size:  # Where locks do not work.
                    self._is_replaced = True
                    warnings.warn(
                        f"Another program wrote to {self._path}, so this run is no longer recorded.",
                        stacklevel=2,
                    )
                    return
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
