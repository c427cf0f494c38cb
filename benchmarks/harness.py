"""Timing and reporting that all benchmarks share."""

import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import psutil
from tabulate import tabulate

NNCOMPLEXITY = (sys.executable, "-m", "nncomplexity")


@dataclass(frozen=True)
class Row:
    """One measurement. `holds` is None where there is no goal, or no peer to judge it by."""

    what: str
    ours: str
    peer: str = ""
    goal: str = ""
    holds: bool | None = None


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(*command: object) -> str:
    """Run a command that must succeed, and return what it printed."""
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, encoding="utf-8").stdout


def peak_megabytes(*command: object, exit_code: int = 0) -> float:
    """The largest resident size of a command that must end with `exit_code`, sampled every 2 ms."""
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(0.002)
    if process.wait() != exit_code:
        raise subprocess.CalledProcessError(process.returncode, str(command))
    return peak / 1e6


def show(title: str, rows: Sequence[Row]) -> None:
    verdict = {True: "yes", False: "**no**", None: ""}
    cells = [(row.what, row.ours, row.peer, row.goal, verdict[row.holds]) for row in rows]
    header = ("Measurement", "nncomplexity", "Peer", "Goal", "Holds")
    print(f"## {title}\n\n{tabulate(cells, header, 'github', disable_numparse=True)}\n", flush=True)
