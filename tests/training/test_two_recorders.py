"""Two runs that name one record are never added together."""

import subprocess
import sys

import pytest

from nncomplexity import InputError, Recorder
from nncomplexity.training import lock

HOLDER = """
import sys
from nncomplexity import Recorder
recorder = Recorder(sys.argv[1])
recorder.step(1.0)
print(flush=True)
sys.stdin.read()
"""


def epochs(recorder, count):
    for _ in range(count):
        recorder.step(1.0)
        recorder.epoch()


@pytest.mark.parametrize("options", [{}, {"resume_step": 0}])
def test_the_second_recorder_is_refused_and_the_first_goes_on(path, described, options):
    with Recorder(path) as first, Recorder(path, **options) as second:
        first.step(1.0)
        with pytest.raises(InputError, match="Another recorder"):
            second.step(1.0)
        epochs(first, 10)
    assert described().fields["epochs"] == "10"
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_another_process_holds_the_record_until_it_is_killed(path, described):
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        before = path.read_bytes()
        with pytest.raises(InputError, match="Another recorder"), Recorder(path, resume_step=0) as second:
            second.step(1.0)
        assert path.read_bytes() == before
        holder.kill()
    with Recorder(path) as third:
        epochs(third, 3)
    assert described().fields["epochs"] == "3"


def test_a_notebook_may_resume_without_closing(path, described):
    interrupted = Recorder(path)
    epochs(interrupted, 2)
    interrupted.step(1.0)
    with Recorder(path, resume_epoch=2) as resumed:
        epochs(resumed, 1)
        interrupted.close()
        epochs(resumed, 1)
    assert described().fields["iterations_per_epoch"] == "1 per epoch, 4 in all"


def test_without_locks_a_recorder_stops_when_another_has_written(path, described, monkeypatch):
    def unsupported(_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(lock, "_lock", unsupported)
    with Recorder(path) as first:
        first.step(1.0)
        subprocess.run([sys.executable, "-c", f"{HOLDER}recorder.epoch()", path], input=b"", check=True)
        with pytest.warns(UserWarning, match="no longer recorded"):
            epochs(first, 10)
    assert described().fields["epochs"] == "1"
