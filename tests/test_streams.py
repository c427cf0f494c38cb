"""Repeated options, closed pipes, full disks and odd names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nncomplexity.counters import count
from nncomplexity.support import progress
from tests.onnx_models import FIXTURES, model, saved

FILTER = (str(FIXTURES / "luma_filter.onnx"), "--input", "64x64")
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def run(*arguments, **streams):
    command = [sys.executable, "-m", "nncomplexity", *map(str, arguments)]
    return subprocess.run(command, **{"stderr": subprocess.PIPE, **streams}, check=False)


@pytest.mark.parametrize("twice", ["--input 8x8", "--format json --format=csv", "-o a.md -o ./a.md"])
def test_what_is_given_twice_is_refused(cli, tmp_path, monkeypatch, twice):
    monkeypatch.chdir(tmp_path)
    assert cli("report", *FILTER, *twice.split()).exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_a_junit_file_is_an_output_too(cli, tmp_path):
    path = tmp_path / "a.json"
    assert cli("check", *FILTER, "--max", "macs=1T", "--junit", path, "-o", path).exit_code == 2


@pytest.mark.parametrize(("limit", "code"), [("1T", 0), ("1", 1)])
def test_a_closed_pipe_changes_no_verdict(tmp_path, limit, code):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(
        "check", *FILTER, f"--max=macs={limit}", "--junit", tmp_path / "j.xml", stdout=writer, stderr=writer
    )
    os.close(writer)
    assert (done.returncode, (tmp_path / "j.xml").exists()) == (code, True)


@needs_full_device
@pytest.mark.parametrize(
    "arguments", [("report", *FILTER), ("report", *FILTER, "--format", "json"), ("--help",)]
)
def test_a_full_disk_is_named(arguments):
    with Path("/dev/full").open("wb") as full:
        done = run(*arguments, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n"), b"Free some space" in done.stderr) == (2, 1, True)


def test_a_memory_limit_is_no_fault_of_ours(cli, monkeypatch):
    monkeypatch.setattr(count, "find_parameters", lambda *_: bytearray(1 << 62))
    result = cli("report", *FILTER)
    assert (result.exit_code, "memory has run out" in result.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("format", ["text", "json", "html", "docx", "xlsx"])
def test_a_file_name_that_is_not_utf_8(cli, tmp_path, format):
    path = shutil.copy(FILTER[0], tmp_path / os.fsdecode(b"caf\xe9.onnx"))
    assert cli("report", path, *FILTER[1:], "--format", format).exit_code == 0


@pytest.mark.parametrize("operator", ["Conv", "example.Mystery"])
def test_a_name_cannot_start_a_line_of_a_log(cli, tmp_path, operator):
    proto = model("(float[1,1,8,8] x) => (float[] y)", f"y = {operator} (x, w)", w=(1, 1, 1, 1))
    proto.graph.node[0].name = "a\n::error::b\r##[error]c"
    path = saved(proto, tmp_path / "m.onnx")
    for result in (
        cli("report", path, "--layers"),
        cli("check", path, "--max", "macs=1", "--format", "json"),
    ):
        lines = (result.stdout + result.stderr).splitlines()
        assert any("::error" in line for line in lines)
        assert not any(line.lstrip().startswith(("::", "##[")) for line in lines)


def test_a_log_gets_lines_and_no_bar(capsys, monkeypatch):
    assert list(progress.track(range(3), "Counting", "model")) == [0, 1, 2]
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    assert list(progress.track(range(3), "Counting", "model")) == [0, 1, 2]
    assert capsys.readouterr().err == "Counting: 1 of 3 models\n"
