"""What the recorder reads from a loop."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.optim import lr_scheduler
from torch.utils._python_dispatch import TorchDispatchMode

from nncomplexity.support import machine
from nncomplexity.support.errors import InputError
from nncomplexity.training import Recorder
from nncomplexity.training import recorder as recorder_module


def points(training, curve=0):
    return {line.name: list(zip(line.x, line.y, strict=True)) for line in training.curves[curve].lines}


def test_an_ordinary_loop_fills_the_table(path, described):
    model = torch.nn.Conv2d(3, 3, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, betas=(0.8, 0.99))
    scheduler = lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.5)
    losses = []
    with Recorder(path, optimizer, scheduler, loss="L1", sequences=["BVI-DVC", "TVD"]) as recorder:
        for epoch in range(3):
            for batch in torch.rand(10, 3, 8, 12).split(4):
                loss = (model(batch) - batch).abs().mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                recorder.step(loss, {"qp": torch.zeros(len(batch)), "pictures": [batch, batch]})
                losses.append(loss.item())
            scheduler.step()
            recorder.validation(torch.tensor(epoch + 1.0))
            recorder.epoch()
    training = described()
    assert training.fields.pop("training_time").endswith(" s")
    assert training.fields == {
        "gpu_type": "None: trained on the CPU",
        "gpu_count": "0",
        "cpu_type": machine.cpu_name(),
        "framework": f"PyTorch {torch.__version__}",
        "epochs": "3",
        "batch_size": "4",
        "loss": "L1",
        "sequences": "BVI-DVC, TVD",
        "iterations_per_epoch": "3 per epoch, 9 in all",
        "patch_size": "12×8 (tensor 3×8×12)",
        "learning_rate": "0.01 to 0.005 to 0.0025, by StepLR (step_size 1; gamma 0.5)",
        "optimizer": "Adam (betas 0.8, 0.99; eps 1e-08)",
    }
    means = [(end, pytest.approx(sum(losses[end - 3 : end]) / 3)) for end in (3, 6, 9)]
    assert points(training) == {"Training": means, "Validation": [(3, 1), (6, 2), (9, 3)]}
    assert not training.notes


def test_time_is_wall_time_with_validation_and_without_what_follows(path, described, monkeypatch):
    clock = SimpleNamespace(now=50.0)
    monkeypatch.setattr(recorder_module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    with Recorder(path, every=4) as recorder:
        for _ in range(10):
            clock.now += 900
            recorder.step(1.0)
        clock.now += 1800
        recorder.validation(1.0)
        clock.now += 7200
    assert described().fields["training_time"] == "3.0 h"


def test_stages_stand_side_by_side_where_they_differ(path, described, optimizer):
    with Recorder(path, sequences="DIV2K") as recorder:
        for name, loss, rate, steps in (("Coarse", "L1", 0.5, 4), ("Fine", "MSE", 0.1, 2)):
            optimizer.param_groups[0]["lr"] = rate
            recorder.stage(name, optimizer, loss=loss)
            for _ in range(steps):
                optimizer.step()
                recorder.step(rate)
            recorder.epoch()
    training = described()
    assert training.fields["loss"] == "Coarse: L1\nFine: MSE"
    assert training.fields["learning_rate"] == "Coarse: 0.5\nFine: 0.1"
    assert training.fields["sequences"] == "DIV2K"
    assert training.fields["iterations_per_epoch"] == "2 to 4 per epoch, 6 in all"
    assert [(s.name, s.epochs, s.iterations) for s in training.stages] == [("Coarse", 1, 4), ("Fine", 1, 2)]
    assert [points(training, index)["Training"] for index in range(2)] == [[(4, 0.5)], [(6, 0.1)]]


class Reads(TorchDispatchMode):
    """Counts the operator behind item() and float(), which waits for the device."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func is torch.ops.aten._local_scalar_dense.default
        return func(*args, **(kwargs or {}))


def test_the_loss_is_fetched_once_in_a_hundred_steps(path):
    with Recorder(path) as recorder, Reads() as reads:
        for _ in range(250):
            recorder.step(torch.ones(()), torch.ones(2, 1, 4, 4))
        assert reads.count == 2


def test_a_step_needs_no_value_from_the_device(path, optimizer):
    """A tensor on the meta device has no values, so any way of fetching one raises."""
    optimizer.param_groups[0]["lr"] = torch.empty((), device="meta")
    recorder = Recorder(path, optimizer)
    for _ in range(99):
        optimizer.step()
        recorder.step(torch.empty(4, device="meta"), torch.empty(4, 3, 8, 8, device="meta"))
    with pytest.raises(RuntimeError, match="meta"):
        recorder.step(torch.empty(4, device="meta"))
    recorder.close("RuntimeError")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_is_named_and_not_synchronised(path, described):
    loss = torch.ones((), device="cuda")
    with Recorder(path) as recorder:
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(99):
                recorder.step(loss)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert described().fields["gpu_type"] == torch.cuda.get_device_name()


@pytest.mark.parametrize(("used", "processes", "count"), [({1}, 1, "1"), ({0, 2}, 1, "2"), ({0}, 8, "8")])
def test_only_gpus_in_use_count(path, described, monkeypatch, used, processes, count):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda index: index in used)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "A100")
    with Recorder(path) as recorder:
        recorder.step(1.0)
    assert (described().fields["gpu_type"], described().fields["gpu_count"]) == ("A100", count)


def test_what_cannot_be_seen_is_absent(path, described):
    with Recorder(path) as recorder:
        recorder.step(1.0)
    assert not {"gpu_type", "gpu_count", "batch_size", "epochs", "learning_rate"} & set(described().fields)


def test_half_precision_and_a_reused_tensor_give_the_true_mean(path, described):
    loss = torch.zeros((), dtype=torch.bfloat16)
    with Recorder(path, every=1000) as recorder:
        for step in range(1000):
            recorder.step(loss.fill_(step % 4))
    assert points(described())["Training"] == [(1000, 1.5)]


def test_a_loss_that_is_not_finite_leaves_a_gap(path, described):
    with Recorder(path, every=1) as recorder:
        for loss in (2.0, float("nan"), float("inf"), 1.0):
            recorder.step(loss)
    assert points(described())["Training"] == [(1, 2), (2, None), (3, None), (4, 1)]
    assert "not finite" in described().notes[0]


@pytest.mark.parametrize("rate", [1.0, torch.tensor(1.0)])
def test_the_rates_are_those_that_updates_used(path, described, rate):
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=rate)
    scheduler = lr_scheduler.LambdaLR(optimizer, [0.1, 0.8, 0.4, 0.2, 0.01].__getitem__)
    with Recorder(path, optimizer, "warm-up and decay") as recorder:
        for _ in range(4):
            optimizer.step()
            scheduler.step()
            recorder.step(1.0)
    assert described().fields["learning_rate"] == "0.1 to 0.8 to 0.2, by warm-up and decay"
    assert not optimizer._optimizer_step_post_hooks


def test_two_optimisers_as_in_a_learned_codec(path, described, optimizer):
    auxiliary = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.001, momentum=0.9)
    with Recorder(path, [optimizer, auxiliary]) as recorder:
        optimizer.step()
        auxiliary.step()
        recorder.step(1.0)
    assert described().fields["optimizer"] == "SGD and SGD (momentum 0.9)"
    assert described().fields["learning_rate"] == "0.5 / 0.001"


def test_accumulated_gradients_show_in_the_batch_size(path, described, optimizer):
    with Recorder(path, optimizer) as recorder:
        for step in range(1, 13):
            if step % 4 == 0:
                optimizer.step()
            recorder.step(1.0, torch.empty(2, 1, 8, 8))
    assert described().fields["batch_size"] == "2, with 4 batches for each update"


@pytest.mark.parametrize(
    ("shape", "text"),
    [
        ((10, 144, 144), "144×144 (tensor 10×144×144)"),
        ((144, 144, 10), "144×144 (tensor 144×144×10)"),
        ((96, 128, 3), "128×96 (tensor 96×128×3)"),
        ((7, 3, 96, 128), "128×96 (tensor 7×3×96×128)"),
        ((10, 4, 4), "4×4 (tensor 10×4×4)"),
        ((64, 32, 16), "Tensor 64×32×16"),
        ((65,), "Tensor 65"),
    ],
)
def test_patch_size_is_width_by_height_where_that_is_clear(path, described, shape, text):
    with Recorder(path) as recorder:
        recorder.step(1.0, torch.empty(2, *shape, device="meta"))
    assert described().fields["patch_size"] == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sequence": "TVD"}, "Did you mean 'sequences'"),
        ({"loss": torch.nn.L1Loss()}, "Describe it in text"),
        ({"batch_size": -1}, "positive number"),
        ({"optimizer": torch.nn.Linear(1, 1)}, "must be a PyTorch optimiser"),
        ({"every": 0}, "every is 0"),
        ({"resume_step": 1, "resume_epoch": 1}, "either"),
    ],
)
def test_bad_arguments_are_refused_before_training(path, arguments, message):
    with pytest.raises(InputError, match=message):
        Recorder(path, **arguments)


def test_a_closed_recorder_says_so(path):
    with Recorder(path) as recorder:
        recorder.step(1.0)
    with pytest.raises(InputError, match="is closed"):
        recorder.step(1.0)


def test_reading_a_record_loads_no_torch():
    code = "import sys, nncomplexity.training, nncomplexity.views.training; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
