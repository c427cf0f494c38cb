"""The child's life and death. A few lines of Python stand in for the model's run."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import onnx
import psutil
import pytest

from nncomplexity.analyses.probe import process, resident
from nncomplexity.analyses.probe.job import Cause, Job
from nncomplexity.frontends.tasks import OnnxTask
from tests.probe.models import fan_out

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
PRELUDE = """\
import os, signal, subprocess, sys, time
def step(text):
    with open(os.path.join(sys.argv[2], "steps"), "a") as steps:
        print(text, file=steps)
step("working")
"""


@pytest.fixture
def run(monkeypatch, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run_code(code, timeout=60, room=1 << 40):
        monkeypatch.setattr(process, "BOOTSTRAP", PRELUDE + code)
        outcome = process.run_job(Job(OnnxTask(b"", None, {}), "cpu", 1, 1), "model", timeout, room)
        assert list(scratch.iterdir()) == []
        return outcome.error

    return run_code


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def is_gone(process_id):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    return True


@posix
@pytest.mark.parametrize(
    ("name", "says", "cause"),
    [
        ("SIGKILL", "killed (SIGKILL) while working", Cause.MEMORY),
        ("SIGTERM", "killed (SIGTERM) while working", Cause.CRASH),
        ("SIGUSR1", "crashed (SIGUSR1) while working", Cause.CRASH),
    ],
)
def test_a_signal_is_named(run, name, says, cause):
    error = run(f"os.kill(os.getpid(), signal.{name})")
    assert says in str(error) and error.cause is cause


def test_leaving_without_figures_is_a_failure_even_with_exit_code_0(run):
    assert "exit code 0 while working" in str(run("pass"))


@pytest.mark.parametrize(
    ("ending", "says"),
    [("time.sleep(600)", "timed out after 2 s while working"), pytest.param("", "exit code", marks=posix)],
)
def test_nothing_that_the_model_started_is_left(run, tmp_path, ending, says):
    record = tmp_path / "ids"
    error = run(
        "helper = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
        f"print(os.getpid(), helper.pid, file=open({str(record)!r}, 'w'), flush=True)\n{ending}",
        timeout=2,
    )
    assert says in str(error)
    own, helper = map(int, record.read_text().split())
    assert is_gone(own) and eventually(lambda: is_gone(helper))


def test_the_time_limit_is_for_one_step_and_long_work_shows_progress(run, capsys):
    error = run("for _ in range(25): time.sleep(0.1); step('timing calls')", timeout=2)
    assert "timed out" not in str(error)
    assert capsys.readouterr().err == "Measuring model on the CPU: timing calls\n"


def test_a_run_that_outgrows_the_free_memory_is_stopped(run):
    error = run("held = b'x' * 60_000_000; time.sleep(600)", room=40_000_000)
    assert error.cause is Cause.MEMORY and "40.0 MB" in str(error)


@posix
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_the_child_ends_with_the_command(tmp_path, monkeypatch, name, code):
    onnx.save(fan_out(), tmp_path / "fan.onnx")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    arguments = [
        "report",
        tmp_path / "fan.onnx",
        "--input",
        "1080p",
        "--threads",
        "1",
        "--time-budget",
        "600",
    ]
    with psutil.Popen(
        [sys.executable, "-m", "nncomplexity", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as command:
        eventually(lambda: any(b"first call" in steps.read_bytes() for steps in scratch.glob("*/steps")))
        (child,) = command.children()
        command.send_signal(getattr(signal, name))
        assert "Traceback" not in command.communicate()[1]
    assert command.returncode == code
    assert eventually(lambda: is_gone(child.pid))
    assert list(scratch.glob("nncomplexity-*")) == []


@pytest.mark.parametrize("has_proc", [True, False])
def test_resident_size_sees_memory_that_a_call_frees_again(monkeypatch, tmp_path, has_proc):
    def call():
        held = np.ones(80_000_000, np.uint8)
        time.sleep(0.2)
        return int(held[0])

    if not has_proc:
        monkeypatch.setattr(resident, "STATUS", tmp_path / "absent")
    np.ones(200_000_000, np.uint8)  # An earlier, higher peak must not show.
    found = resident.resident_rise(call)
    assert found.bytes == pytest.approx(80_000_000, rel=0.1)
    assert has_proc or "sampled" in found.method
