"""How far one call raises the memory of the process, as the system sees it."""

import ctypes
import gc
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from nncomplexity.analyses.probe.job import Peak

STATUS, CLEAR_REFS = Path("/proc/self/status"), Path("/proc/self/clear_refs")
SAMPLE_SECONDS = 0.001


def resident_rise(call: Callable[[], object]) -> Peak:
    gc.collect()
    _return_free_memory()
    try:
        before = _status()
        CLEAR_REFS.write_bytes(b"5")  # Resets VmHWM.
    except (OSError, KeyError):
        process = psutil.Process()
        rise = sampled_rise(lambda: process.memory_info().rss, call)
        return Peak(
            rise, "the inputs, plus the rise in resident size over one call, sampled each millisecond."
        )
    call()
    after = _status()
    # Pages of files are library code and mapped weights, which the first call brings in.
    rise = after["VmHWM"] - before["VmRSS"] - (after["RssFile"] - before["RssFile"])
    return Peak(max(rise, 0), "the inputs, plus the rise in peak resident size (VmHWM) over one call.")


def _status() -> dict[str, int]:
    sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", STATUS.read_text(encoding="ascii", errors="replace")))
    return {name: 1024 * int(sizes[name]) for name in ("VmHWM", "VmRSS", "RssFile")}


def _return_free_memory() -> None:
    """A call could otherwise fill what loading left behind, and the resident size would not rise."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).malloc_trim(0)


def sampled_rise(read: Callable[[], int], call: Callable[[], object]) -> int:
    """The most by which `read()` exceeds its first value, during `call()` and just after."""
    before = highest = read()
    done = threading.Event()

    def sample() -> None:
        nonlocal highest
        while not done.wait(SAMPLE_SECONDS):
            highest = max(highest, read())

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        call()
    finally:
        done.set()
        sampler.join()
    return max(highest, read()) - before
