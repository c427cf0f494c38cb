"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")
QUIET_SECONDS = 2.0


def track(items: Iterable[Item], what: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a bar once they have taken a while. Quick work does not even import tqdm."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    remaining = iter(items)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline and done != total:
            from tqdm import tqdm

            is_log = not sys.stderr.isatty()  # A log keeps every redraw, and cannot erase the last.
            interval = 10.0 if is_log else 0.2
            yield from tqdm(remaining, what, total, is_log, initial=done, unit=unit, mininterval=interval)
            return
