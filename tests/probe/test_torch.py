import os
import time

import pytest
import torch
from torch import nn

from nncomplexity.analyses.probe import child
from nncomplexity.analyses.probe.job import Cause, Job
from tests.probe.models import counted, probed


@pytest.fixture
def perform(tmp_path):
    """Does the child's work in this process, which saves importing torch again."""

    def run(module, *args, time_layers=False):
        count = counted(module, args)
        task = count.model.task(count.placement.shapes, True)
        job = Job(task, "cpu", torch.get_num_threads(), 0.02, time_layers)
        with torch.enable_grad():
            return child.perform(job, tmp_path, child.Steps(len))

    return run


def test_a_live_module_is_measured_in_evaluation_mode_and_keeps_its_own():
    class FanOut(nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = nn.Parameter(torch.rand(1, 16, 1, 1))
            self.ballast = nn.Parameter(torch.rand(1 << 22))

        def forward(self, x):
            assert not self.training and not torch.is_grad_enabled()
            print("This must not disturb the report.")
            return (x * self.gains).amax(1, keepdim=True)

    module = FanOut().train()
    measured = probed(module, (torch.rand(1, 1, 8, 8),), input="1024x512")
    known = 4 * 1024 * 512 * (1 + 16 + 1)
    assert measured.gaps == [] and module.training
    assert measured.cpu.peak_bytes == known
    assert measured.cpu.process_bytes == pytest.approx(known, rel=0.2)
    assert measured.environment.framework_version == torch.__version__


def test_a_crash_in_the_models_file_gives_its_cause(tmp_path):
    (tmp_path / "fragile net.py").write_text(
        "import os, torch\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        f"        if os.getpid() != {os.getpid()}:\n"
        "            os.write(2, b'bad pointer')\n"
        "            os._exit(7)\n"
        "        return x * x\n"
    )
    measured = probed(f"{tmp_path / 'fragile net.py'}:Net", shape="1x1x64x64")
    assert measured.cpu is None
    assert "exit code 7 while making the first call. Its last output: bad pointer." in measured.gaps[0]


class Sleep(nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def forward(self, x):
        time.sleep(self.seconds)
        return x + 1


def test_each_module_is_charged_its_own_time(perform):
    model = nn.Sequential(nn.Identity(), nn.Sequential(Sleep(0.05)))
    figures = perform(model, torch.rand(4), time_layers=True).figures
    times = {layer.name: layer.ms for layer in figures.layers}
    assert figures.call_ms >= 50 and times["1.0"] >= 50
    assert max(times, key=times.get) == "1.0"


def test_a_model_without_submodules_is_timed_by_operator(perform):
    figures = perform(nn.Conv2d(1, 4, 3), torch.rand(1, 1, 16, 16), time_layers=True).figures
    assert [layer.operator for layer in figures.layers] == ["conv2d"]


class ScalesInPlace(nn.Module):
    def forward(self, x):
        if type(x) is torch.Tensor and x.max() < 1:
            raise ValueError("The input was scaled before.")
        return x.div_(255)


def test_a_model_that_changes_its_input_gets_a_new_one_each_time(perform):
    outcome = perform(ScalesInPlace(), torch.full((4,), 200.0), time_layers=True)
    assert outcome.error is None and outcome.figures.calls > 1


class Fails(nn.Module):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def forward(self, x):
        if type(x) is torch.Tensor:  # Counting passes a stand-in.
            raise self.error
        return x + 1


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ValueError("no luck"), Cause.OTHER),
        (SystemExit("no luck"), Cause.OTHER),
        (MemoryError("no luck"), Cause.MEMORY),
        (torch.OutOfMemoryError("no luck"), Cause.MEMORY),
    ],
)
def test_a_failure_names_the_line(perform, error, cause):
    outcome = perform(Fails(error), torch.rand(4))
    assert outcome.figures is None and outcome.error.cause is cause
    assert "no luck" in str(outcome.error) and "raise self.error" in str(outcome.error)
