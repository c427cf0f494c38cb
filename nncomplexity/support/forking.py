"""Independent jobs on several cores, in processes that need not import anything again."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from nncomplexity.support import machine
from nncomplexity.support.errors import InputError

Result = TypeVar("Result")
MOST_WORKERS = 4
"""Each holds a model of its own."""
_inherited: list[Callable[[int], Any]] = []
"""In a worker: its work, which so need not be pickled."""


def forked_map(work: Callable[[int], Result], count: int) -> Iterator[Result]:
    """`map(work, range(count))`. Only Linux can fork safely; elsewhere this process does the work."""
    workers = min(machine.usable_cores() or 1, MOST_WORKERS)
    if workers == 1 or sys.platform != "linux":
        yield from map(work, range(count))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherited.append, (work,))
    try:
        yield from pool.map(_run, range(count))
    except BrokenProcessPool:
        raise InputError(
            "A model ended its process, or ran out of memory. Try fewer or smaller ones."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _run(index: int) -> Any:
    return _inherited[0](index)
