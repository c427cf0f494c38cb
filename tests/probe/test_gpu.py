"""On real hardware: pytest -m gpu."""

import onnxruntime
import pytest
import torch

from nncomplexity.support import machine
from tests.probe.models import fan_out, fan_out_bytes, probed

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not machine.gpus(), reason="no NVIDIA GPU")]
ASKED = {"device": "gpu", "time_budget": 1, "time_layers": True}
FASTEST_BYTES_PER_MS = 20e9
"""No GPU's memory is this fast, so a shorter time was not synchronised."""


def check(measured, tolerance):
    known = fan_out_bytes(7680, 4320)
    assert measured.gaps == []
    figures = measured.gpu
    assert figures.peak_bytes == pytest.approx(known, rel=tolerance)
    assert figures.process_bytes is None or figures.process_bytes > known / 2
    assert figures.call_ms > known / FASTEST_BYTES_PER_MS and figures.copy_ms > 0
    assert 0.5 < sum(layer.ms for layer in figures.layers) / figures.call_ms < 3
    assert measured.environment.gpu_type in [gpu.name for gpu in machine.gpus()]


def test_onnx():
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    check(probed(fan_out(), input="8K", probe=ASKED), 0.1)  # cuDNN's reduction takes a workspace.


@pytest.mark.parametrize("wrapped", [False, True])
def test_torch(wrapped):
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")

    class FanOut(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gains = torch.nn.Parameter(torch.rand(1, 16, 1, 1))

        def forward(self, x):
            return (x * self.gains).amax(1, keepdim=True)

    module = torch.nn.Sequential(FanOut()) if wrapped else FanOut()
    check(probed(module, (torch.rand(1, 1, 8, 8),), input="8K", probe=ASKED), 0.05)


def test_a_hidden_gpu_gives_no_figures(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    measured = probed(fan_out(), input="64x64", probe=ASKED)
    assert measured.gpu is None and "CUDA_VISIBLE_DEVICES" in measured.gaps[0]
