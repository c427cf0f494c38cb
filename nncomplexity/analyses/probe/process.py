"""Starting the child process, watching it, and leaving nothing of it behind."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from nncomplexity.analyses.probe.guard import size_text
from nncomplexity.analyses.probe.job import (
    JOB_FILE,
    LOG_FILE,
    OUTCOME_FILE,
    STEPS_FILE,
    Cause,
    Job,
    Outcome,
    ProbeError,
)
from nncomplexity.support.progress import QUIET_SECONDS

POLL_SECONDS = 0.05
LOG_TAIL = 2000
# The child runs the very package that the parent runs, installed or not.
BOOTSTRAP = """\
import sys
sys.path[:] = filter(None, sys.path)  # A file in the user's folder must not stand in for a library.
root, *arguments = sys.argv[1:]
if root not in sys.path:
    sys.path.insert(0, root)
from nncomplexity.analyses.probe.child import main
main(*arguments)
"""


def run_job(job: Job, name: str, timeout: float, room: int) -> Outcome:
    """The child is ended once a step takes `timeout` seconds, or once it holds `room` bytes."""
    with tempfile.TemporaryDirectory(prefix="nncomplexity-", ignore_cleanup_errors=True) as folder_name:
        folder = Path(folder_name)
        with (folder / JOB_FILE).open("wb") as stream:
            pickle.dump(job, stream)
        (folder / STEPS_FILE).touch()
        with (folder / LOG_FILE).open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-c", BOOTSTRAP, Path(__file__).parents[3], folder, str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(job),
                start_new_session=True,
            )
        try:
            step = _watch(child, folder, f"Measuring {name} on the {job.device.upper()}", timeout, room)
        except ProbeError as error:
            return Outcome(error=error)
        finally:
            _end(child)
        if child.returncode == 0 and (folder / OUTCOME_FILE).exists():
            outcome: Outcome = pickle.loads((folder / OUTCOME_FILE).read_bytes())
            return outcome
        return Outcome(error=_death(child.returncode, step, folder / LOG_FILE))


def _environment(job: Job) -> Mapping[str, str]:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(job.threads))
    # With launches that block, the time that a profiler sees on the host is the kernel's.
    blocking = {"CUDA_LAUNCH_BLOCKING": "1"} if job.only_layers else {}
    # A model that moves itself to a GPU must not be timed as the CPU. Windows would drop an empty value.
    hidden = {"CUDA_VISIBLE_DEVICES": "-1"} if job.device == "cpu" else {}
    return {
        **os.environ,
        **threads,
        **blocking,
        **hidden,
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONIOENCODING": "utf-8",
    }


def _watch(child: subprocess.Popen[bytes], folder: Path, title: str, timeout: float, room: int) -> str:
    """Waits until the child has ended, and returns its last step."""
    start = last_sign = time.monotonic()
    step, shown = "starting", ""
    with (folder / STEPS_FILE).open("rb", buffering=0) as steps:
        while True:
            has_ended, now = child.poll() is not None, time.monotonic()
            if lines := steps.read().decode().splitlines():
                step, last_sign = lines[-1], now
            if has_ended:
                return step
            if now - last_sign > timeout:
                raise ProbeError(
                    f"The run timed out after {timeout:g} s while {step}. Raise --timeout.", Cause.TIME
                )
            if _private_bytes(child.pid) > room:
                raise ProbeError(
                    f"The run was stopped while {step}, as it took all {size_text(room)} of free memory.",
                    Cause.MEMORY,
                )
            if step != shown and now - start > QUIET_SECONDS:
                print(f"{title}: {step}", file=sys.stderr, flush=True)
                shown = step
            time.sleep(POLL_SECONDS)


def _private_bytes(process_id: int) -> int:
    with suppress(psutil.Error):
        process = psutil.Process(process_id)
        # On Windows a virtual environment's python.exe only launches the real one.
        family = [process, *process.children()] if sys.platform == "win32" else [process]
        sizes = [member.memory_info() for member in family]
        return sum(size.rss - getattr(size, "shared", 0) for size in sizes)
    return 0


def _end(child: subprocess.Popen[bytes]) -> None:
    """Ends the child and whatever the model's code has started."""
    descendants: list[psutil.Process] = []
    if child.poll() is None:
        with suppress(psutil.Error):
            descendants = psutil.Process(child.pid).children(recursive=True)
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    child.wait()


def _death(code: int, step: str, log: Path) -> ProbeError:
    with log.open("rb") as stream:
        stream.seek(max(log.stat().st_size - LOG_TAIL, 0))
        lines = stream.read().decode(errors="replace").strip().splitlines()
    last_words = f" Its last output: {lines[-1].strip()[:300].rstrip('.')}." if lines else ""
    if code >= 0:
        shown = f"{code:#x}" if code > 255 else code  # Windows gives a crash as a status, such as 0xc0000005.
        return ProbeError(f"The run ended with exit code {shown} while {step}.{last_words}", Cause.CRASH)
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    if name == "SIGKILL":
        return ProbeError(
            f"The run was killed (SIGKILL) while {step}. The system does this when memory runs out.",
            Cause.MEMORY,
        )
    what = "was killed" if name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGXCPU") else "crashed"
    return ProbeError(f"The run {what} ({name}) while {step}.{last_words}", Cause.CRASH)
