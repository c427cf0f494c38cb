"""Runs that are killed, resumed or distributed, and records that are damaged."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity.support.errors import InputError
from nncomplexity.training import Recorder, TrainingSpec, describe_training

EPOCH = 5


def train(path, start, stop, **options):
    """The loss is the step's number. Stage B begins after two epochs."""
    with Recorder(path, every=1, loss="L1", **options) as recorder:
        for step in range(start + 1, stop + 1):
            if step in (start + 1, 2 * EPOCH + 1):
                recorder.stage("A" if step <= 2 * EPOCH else "B")
            recorder.step(step)
            if step % EPOCH == 0:
                recorder.validation(-step)
                recorder.epoch()


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 20)), max_size=4))
def test_any_series_of_resumes_gives_the_unbroken_run(tmp_path_factory, breaks):
    path = tmp_path_factory.mktemp("run") / "record.jsonl"
    start = 0
    for stop, checkpoint in breaks:
        train(path, start, max(start, stop), resume_step=start)
        start = min(checkpoint, max(start, stop))
    train(path, start, 25, resume_step=start)
    training = describe_training(TrainingSpec(record=path.name), path.parent)
    assert [(s.name, s.epochs, s.iterations) for s in training.stages] == [("A", 2, 10), ("B", 3, 15)]
    steps, validation = training.curves[0].lines
    assert steps.x == steps.y == list(range(1, 26))
    assert validation.y == [-5, -10, -15, -20, -25]


def test_resuming_by_epoch(path, described):
    train(path, 0, 13)
    train(path, 10, 20, resume_epoch=2)
    assert described().fields["iterations_per_epoch"] == "5 per epoch, 20 in all"
    assert described().notes == [
        "The run was resumed at iteration 10. Work that had to be repeated counts once."
    ]


def test_steps_that_only_the_checkpoint_holds_make_the_time_a_lower_bound(path, described):
    train(path, 0, 2)
    train(path, 4, 5, resume_step=4)
    assert described().fields["iterations_per_epoch"] == "5 per epoch, 5 in all"
    assert described().fields["training_time"].startswith("≥ ")
    assert described().fields["epochs"] == "1"


def test_a_record_that_is_an_epoch_behind_the_checkpoint_makes_the_epochs_a_lower_bound(path, described):
    train(path, 0, 5)
    train(path, 10, 15, resume_step=10)
    assert described().fields["epochs"] == "≥ 2, and 5 further iterations"


@pytest.mark.parametrize(
    ("options", "message"), [({}, "already holds 7 steps"), ({"resume_epoch": 2}, "holds 1 finished")]
)
def test_an_earlier_run_is_never_replaced_by_mistake(path, options, message):
    train(path, 0, 7)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        train(path, 0, 1, **options)
    assert path.read_bytes() == before


def test_resuming_needs_the_earlier_record(path):
    with pytest.raises(InputError, match="no earlier run"):
        train(path, 5, 6, resume_step=5)


def test_another_file_is_left_alone(tmp_path):
    other = tmp_path / "losses.csv"
    other.write_text("epoch,loss\n1,2\n")
    with pytest.raises(InputError, match="not a training record"):
        train(other, 0, 1)
    assert other.read_text() == "epoch,loss\n1,2\n"


def test_a_record_cut_at_any_byte_is_a_lower_bound_and_can_be_resumed(path, described):
    train(path, 0, 3)
    content = path.read_bytes()
    first_step = content.index(b"\n", content.index(b'"steps"'))
    for cut in range(first_step, len(content) - 1):
        path.write_bytes(content[:cut])
        whole = sum(b'"steps"' in line for line in content[: cut + 1].split(b"\n")[:-1])
        assert described().fields["iterations_per_epoch"] == f"≥ {whole} in all"
        if cut % 20 == 0:
            train(path, 1, 4, resume_step=1)
            assert described().curves[0].lines[0].y == [1, 2, 3, 4]


LOOP = """
import os, sys
from nncomplexity.training import Recorder
recorder = Recorder(sys.argv[1], every=10)
for step in range(25):
    recorder.step(1.0)
"""


@pytest.mark.parametrize(
    ("ending", "iterations", "note"),
    [("os.kill(os.getpid(), 9)", "≥ 20 in all", "killed"), ("1 / 0", "25 in all", "ZeroDivisionError")],
)
def test_a_process_that_dies(path, described, ending, iterations, note):
    subprocess.run([sys.executable, "-c", LOOP + ending, path], check=False, capture_output=True)
    assert described().fields["iterations_per_epoch"] == iterations
    assert note in described().notes[0]
    assert "framework" not in described().fields  # This loop never loaded PyTorch.


def test_an_interrupted_block_keeps_every_step(path, described):
    with pytest.raises(KeyboardInterrupt), Recorder(path) as recorder:
        recorder.step(1.0)
        raise KeyboardInterrupt
    assert described().fields["iterations_per_epoch"] == "1 in all"
    assert described().notes == ["The run was stopped by KeyboardInterrupt."]


def test_training_outlives_a_full_disk(path, described, monkeypatch):
    def write_a_part(self, *_):
        with os.fdopen(os.open(self, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(b'{"eve')
        raise OSError(28, "No space left on device")

    with Recorder(path, every=1) as recorder:
        recorder.step(1.0)
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space") as warned:
            patch.setattr(Path, "open", write_a_part)
            recorder.step(2.0)
            recorder.step(3.0)
        recorder.step(4.0)
    assert len(warned) == 1
    assert described().curves[0].lines[0].y == [1, 2, 3, 4]


DISTRIBUTED = """
import pathlib, sys, torch
from nncomplexity.training import Recorder
path, rank = pathlib.Path(sys.argv[1]), int(sys.argv[2])
with Recorder(path, every=2) as recorder:
    torch.distributed.init_process_group("gloo", sys.argv[3], rank=rank, world_size=2)
    for step in range(4):
        recorder.step(rank + 1, torch.empty(3, 1, 8, 8))
    recorder.epoch()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_two_processes_write_one_record(path, described, tmp_path):
    store = (tmp_path / "store").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", DISTRIBUTED, path, rank, store]) for rank in "01"]
    try:
        assert [process.wait(timeout=200) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
    training = described()
    assert training.fields["batch_size"] == "6 (3 in each of 2 processes)"
    assert training.fields["iterations_per_epoch"] == "4 per epoch, 4 in all"
    assert training.curves[0].lines[0].y == [1, 1]


def test_a_launcher_s_other_ranks_write_nothing(path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    train(path, 0, 6)
    assert not path.exists()


VERSION_1 = """\
{"format":"nncomplexity training record","version":1}
{"event":"stage","name":"","stated":{"loss":"L1"},"observed":{"optimizer":"Adam"},"schedule":"StepLR"}
{"event":"steps","count":100,"loss":0.5,"rates":[[[0.1,0.1,0.01]]],"spacings":{"1":100},\
"batches":[[[16,1,32,64],100]],"seconds":170}
{"event":"validation","loss":0.25,"seconds":10}
{"event":"epoch"}
{"event":"end"}
"""


@pytest.mark.parametrize("text", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n")])
def test_version_1_stays_readable(path, described, text):
    path.parent.mkdir()
    path.write_bytes(text.encode())
    assert described().fields == {
        "epochs": "1",
        "batch_size": "16",
        "training_time": "3.0 min",
        "loss": "L1",
        "iterations_per_epoch": "100 per epoch, 100 in all",
        "patch_size": "64×32 (tensor 1×32×64)",
        "learning_rate": "0.1 to 0.01, by StepLR",
        "optimizer": "Adam",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1.replace('"version":1', '"version":2'), "version 2.*Upgrade"),
        (VERSION_1.replace('"count":100', '"count":-1'), "line 3 is damaged"),
        (VERSION_1.splitlines()[0], "no training step"),
        ("", "not a training record"),
    ],
)
def test_unreadable_records_are_named(path, described, text, message):
    path.parent.mkdir()
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        described()
