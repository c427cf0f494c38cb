"""The process that runs the model. It reads a job from a folder, and leaves its steps and outcome there."""

import os
import pickle
import re
import shutil
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from nncomplexity.analyses.probe import timing
from nncomplexity.analyses.probe.guard import require_room
from nncomplexity.analyses.probe.job import (
    JOB_FILE,
    OUTCOME_FILE,
    STEPS_FILE,
    Cause,
    Job,
    Outcome,
    ProbeError,
    Runner,
)
from nncomplexity.analyses.probe.resident import resident_rise
from nncomplexity.frontends.tasks import OnnxTask
from nncomplexity.report.measured import Figures
from nncomplexity.support.errors import InputError
from nncomplexity.support.machine import logical_cores

BEAT_SECONDS = 0.1
PARENT_CHECK_SECONDS = 0.5
LAYER_CALLS = 15
COPIES = 7
BUSY_SHARE = 0.2
OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|MemoryError|bad.alloc|ALLOC_FAILED|(failed to|can't|cannot|unable to) allocate",
    re.IGNORECASE,
)


class Steps:
    """One line for each sign of life. The parent gives up when no more come."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.current = "starting"
        self._next_beat = 0.0

    def begin(self, step: str) -> None:
        self.current, self._next_beat = step, 0.0
        self.beat()

    def beat(self) -> None:
        if (now := time.monotonic()) >= self._next_beat:
            self._write(f"{self.current}\n".encode())
            self._next_beat = now + BEAT_SECONDS


def main(folder_name: str, parent_id: str) -> None:
    folder = Path(folder_name)
    threading.Thread(target=_end_with, args=(int(parent_id), folder), daemon=True).start()
    with suppress(OSError):  # If memory runs out, Linux shall kill this process and no other.
        Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    if sys.platform != "win32":
        import resource

        # A crash would leave gigabytes in the user's folder.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with (folder / STEPS_FILE).open("ab", buffering=0) as stream:
        outcome = perform(pickle.loads((folder / JOB_FILE).read_bytes()), folder, Steps(stream.write))
    (folder / OUTCOME_FILE).write_bytes(pickle.dumps(outcome))
    os._exit(0)  # Threads that the model started must not keep the process alive.


def _end_with(parent_id: int, folder: Path) -> None:
    """A parent that is killed cannot end its child, so the child watches it."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_CHECK_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def perform(job: Job, folder: Path, steps: Steps) -> Outcome:
    outcome = Outcome()
    try:
        _fill(outcome, job, folder, steps)
    except ProbeError as error:
        outcome.error = error
    except (Exception, SystemExit) as error:
        text = _failure_text(job, error)
        is_memory = OUT_OF_MEMORY.search(f"{type(error).__name__} {error}")
        what = "ran out of memory" if is_memory else "failed"
        outcome.error = ProbeError(
            f"The run {what} while {steps.current}: {text.rstrip('. ')}.",
            Cause.MEMORY if is_memory else Cause.OTHER,
        )
    return outcome


def _failure_text(job: Job, error: BaseException) -> str:
    if isinstance(job.task, OnnxTask) or isinstance(error, InputError | ImportError):
        return " ".join(str(error).split())[:600] or type(error).__name__
    from nncomplexity.frontends.torch.source_lines import failure_text

    return failure_text(error)


def _fill(outcome: Outcome, job: Job, folder: Path, steps: Steps) -> None:
    rise = resident_rise
    if job.device == "gpu":
        from nncomplexity.analyses.probe.gpu import CudaDevice

        steps.begin("looking for a GPU")
        device = CudaDevice()
        rise = device.rise
    steps.begin("importing the framework")
    if isinstance(job.task, OnnxTask):
        from nncomplexity.analyses.probe import onnx_runner as framework
    else:
        from nncomplexity.analyses.probe import torch_runner as framework  # type: ignore[no-redef]
    outcome.version = framework.VERSION
    if job.device == "gpu":
        framework.require_cuda()
        outcome.gpu = device.gpu
        require_room(job.needed_bytes, device.free_bytes(), "on the GPU")
    steps.begin("loading the model")
    runner: Runner = framework.start(job, folder)
    if job.only_layers:
        steps.begin("timing layers")
        outcome.layers = runner.layers(_layer_calls(job, runner.timed_call()), steps.beat)
        return
    steps.begin("making the first call")
    runner.settle()
    steps.beat()
    seconds: list[float] = []
    process = rise(lambda: seconds.append(runner.timed_call()))
    # onnxruntime plans its memory anew in the second call, and PyTorch has made two calls by now.
    if isinstance(job.task, OnnxTask) or seconds[0] < timing.WARM_UP_SHARE * job.time_budget:
        steps.begin("warming up")
        timing.warm_up(runner.timed_call, job.time_budget, steps.beat)
    figures = _timed(runner, job, steps)
    figures.process_bytes = None if process.bytes is None else process.bytes + runner.input_bytes
    figures.process_method = process.method
    steps.begin("measuring memory")
    figures.peak_bytes, figures.peak_method = runner.peak()
    if job.time_layers:
        steps.begin("timing layers")
        figures.layers = runner.layers(_layer_calls(job, figures.call_ms / 1000), steps.beat)
    figures.notes += runner.notes
    outcome.figures = figures


def _timed(runner: Runner, job: Job, steps: Steps) -> Figures:
    steps.begin("timing calls")
    others, start = _others_cpu_seconds(), time.perf_counter()
    found = timing.repeat(runner.timed_call, job.time_budget, steps.beat)
    others, spent = _others_cpu_seconds() - others, time.perf_counter() - start
    low, high = found.quartiles
    figures = Figures(
        call_ms=1000 * found.median,
        quartiles_ms=(1000 * low, 1000 * high),
        calls=found.calls,
        steady=found.steady,
    )
    share = others / spent / (logical_cores() or 1)
    if job.device == "cpu" and share > BUSY_SHARE and spent > timing.FEWEST_SECONDS / 2:
        figures.notes.append(
            f"Other processes kept {min(share, 1):.0%} of the CPU busy, so the time may be too long."
        )
    if job.device == "gpu":
        steps.begin("timing copies")
        figures.copy_ms = 1000 * statistics.median(runner.timed_copies() for _ in range(COPIES))
    return figures


def _others_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system + getattr(times, "nice", 0) - time.process_time())


def _layer_calls(job: Job, call_seconds: float) -> int:
    return max(min(int(job.time_budget / call_seconds), LAYER_CALLS), 1)
