"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")
QUIET_SECONDS = 2.0
LOG_SECONDS = 10.0


class Ticker:
    """Writes a plain line now and then, for a log or for work that is not a loop of ours."""

    def __init__(self, what: str, unit: str, total: int | None = None) -> None:
        self._what, self._unit, self._total = what, unit, total
        self._due = time.monotonic() + QUIET_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def tick(self, done: int) -> None:
        if self.is_due():
            self._due = time.monotonic() + LOG_SECONDS
            of_total = f" of {self._total:,}" if self._total else ""
            print(f"{self._what}: {done:,}{of_total} {self._unit}s", file=sys.stderr)


def track(items: Iterable[Item], what: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`. Once they have taken a while, a terminal gets a bar and a log gets lines."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    remaining, ticker = iter(items), Ticker(what, unit, total)
    for done, item in enumerate(remaining, 1):
        yield item
        if ticker.is_due() and done != total:
            if sys.stderr.isatty():
                from tqdm import tqdm

                yield from tqdm(remaining, what, total, False, initial=done, unit=unit, mininterval=0.2)
                return
            ticker.tick(done)
