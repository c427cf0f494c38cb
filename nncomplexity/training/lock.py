"""Keeps a second process from a record. The system frees the lock of a process that is killed."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path


class RecordLock:
    """On a file beside the record, because closing any handle of a file would end a POSIX lock on it."""

    def __init__(self, record: Path) -> None:
        self._path = record.with_name(f".{record.name}.lock")
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """False if another process holds it. Some cluster file systems have no locks, and then it is True."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            return True  # Writing the record will fail too, and name the cause.
        try:
            _lock(self._descriptor)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                os.close(self._descriptor)
                self._descriptor = None
                return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            with suppress(OSError):
                self._path.unlink()


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        os.lockf(descriptor, os.F_TLOCK, 0)  # Unlike flock, it does not pass to a data loader's workers.
