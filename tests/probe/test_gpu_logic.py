"""The CUDA paths, against stand-ins for the driver, NVML and the frameworks' CUDA parts."""

import json
import os
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pynvml
import pytest
import torch

from nncomplexity.analyses.probe import child, gpu, measure, onnx_runner, process, torch_runner
from nncomplexity.analyses.probe.onnx_profile import CPU, CUDA
from nncomplexity.support import machine
from tests.probe.models import fan_out, fan_out_bytes, filter_model, parse, probed
from tests.versions import needs

GB = 10**9
SECOND = uuid.UUID(int=0xABC)


class Hardware:
    """NVML's second GPU is CUDA's first."""

    def __init__(self, monkeypatch, folder):
        self.folder, self.jobs, self.forbidden = folder, [], ()
        self.init_status, self.free, self.own, self.listed_id = 0, 30 * GB, GB, os.getpid()
        for name, function in {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlDeviceGetCount": lambda: 2,
            "nvmlDeviceGetHandleByIndex": self.handle,
            "nvmlDeviceGetUUID": {"Small": "GPU-0", "Large": f"GPU-{SECOND}"}.__getitem__,
            "nvmlDeviceGetName": str,
            "nvmlDeviceGetMemoryInfo": self.memory,
            "nvmlDeviceGetComputeRunningProcesses": self.processes,
        }.items():
            monkeypatch.setattr(pynvml, name, function)
        monkeypatch.setattr(gpu, "_driver", lambda: self)
        monkeypatch.setattr(measure, "run_job", self.run_job)

    def run_job(self, job, *_):
        self.jobs.append(job)
        with torch.enable_grad():
            return child.perform(job, self.folder, child.Steps(len))

    def handle(self, index):
        if index in self.forbidden:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return ["Small", "Large"][index]

    def memory(self, handle):
        used = 9 * GB + (self.own or 0)
        return SimpleNamespace(total={"Small": 4 * GB, "Large": 40 * GB}[handle], free=self.free, used=used)

    def processes(self, _):
        return [
            SimpleNamespace(pid=1, usedGpuMemory=9 * GB),
            SimpleNamespace(pid=self.listed_id, usedGpuMemory=self.own),
        ]

    def cuInit(self, _):
        return self.init_status

    def cuDeviceGet(self, device, index):
        device.contents.value = index

    def cuDeviceGetName(self, name, *_):
        name.value = b"Large"

    def cuDeviceTotalMem_v2(self, total, _):
        total.contents.value = 40 * GB

    def cuDeviceGetUuid(self, identity, _):
        identity.raw = SECOND.bytes


@pytest.fixture
def hardware(monkeypatch, tmp_path):
    return Hardware(monkeypatch, tmp_path)


@pytest.fixture
def provider(monkeypatch, hardware):
    """The real CPU provider, passed off as CUDA. `on_cpu` names the operators that it leaves to the CPU."""
    state = SimpleNamespace(starts=True, on_cpu=(), renamed={}, log=[])
    real_session, real_value = onnxruntime.InferenceSession, onnxruntime.OrtValue.ortvalue_from_numpy

    class Binding(onnxruntime.IOBinding):
        def bind_output(self, name, device, index):
            assert device == "cuda"
            super().bind_output(name)

        def synchronize_outputs(self):
            state.log.append("wait")

        def copy_outputs_to_cpu(self):
            state.log.append("copy")
            time.sleep(0.02)

    class Session(real_session):
        def __init__(self, model, options, providers, **keywords):
            assert providers == [CUDA]
            super().__init__(model, options, [CPU], **keywords)

        def get_providers(self):
            return [CUDA, CPU] if state.starts else [CPU]

        def get_provider_options(self):
            return {CUDA: {"use_tf32": "1"}}

        def io_binding(self):
            return Binding(self)

        def run_with_iobinding(self, binding):
            state.log.append("run")
            hardware.own += 1000
            super().run_with_iobinding(binding)

        def end_profiling(self):
            path = Path(super().end_profiling())
            events = json.loads(path.read_bytes())
            for details in (event["args"] for event in events if event["cat"] == "Node"):
                details["op_name"] = name = state.renamed.get(details["op_name"], details["op_name"])
                details["provider"] = CPU if name in state.on_cpu else CUDA
            path.write_text(json.dumps(events))
            return str(path)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_numpy", lambda array, *_: real_value(array))
    return state


def on_gpu(model, *args, probe=None, **options):
    asked = {"device": "gpu", "threads": torch.get_num_threads(), **(probe or {})}
    return probed(model, args or None, asked, **{"input": "64x64", **options})


@needs("onnxruntime", 1, 28)
def test_onnx_calls_are_bound_and_awaited_and_copies_stand_apart(hardware, provider):
    measured = on_gpu(fan_out(), probe={"time_layers": True})
    figures, environment = measured.gpu, measured.environment
    assert measured.gaps == [] and measured.cpu is None
    assert figures.copy_ms >= 20 and provider.log.count("copy") == child.COPIES
    assert "".join(provider.log).count("runwait") == provider.log.count("run") > figures.calls
    assert figures.peak_bytes == fan_out_bytes(64, 64)
    assert figures.process_bytes == 4 * 64 * 64 + 1000 and "NVML" in figures.process_method
    assert (environment.gpu_type, environment.gpu_count, environment.gpu_memory_bytes) == (
        "Large",
        2,
        40 * GB,
    )
    assert [layer.name for layer in figures.layers] == ["spread", "reduce"]
    assert [job.only_layers for job in hardware.jobs] == [False, True]


@needs("onnxruntime", 1, 28)
def test_the_first_nodes_scratch_space_counts_on_the_gpu_too(hardware, provider):
    """A real profile. The CPU's kernel fills a matrix of 8 × 4 × 4 values for each input position."""
    text = (
        "up (float[1, 16, H, W] x) => (float[1, 8, A, B] y) { y = ConvTranspose <strides = [2, 2]> (x, w) }"
    )
    figures = on_gpu(parse(text, w=np.ones((16, 8, 4, 4), np.float32)), input="128x128").gpu
    assert figures.peak_bytes == pytest.approx(4 * (128**2 * (16 + 128) + 8 * 258**2), rel=1e-3)
    assert not any("higher" in note for note in figures.notes)


def test_a_gpu_of_another_job_hides_no_other(hardware, provider):
    hardware.forbidden = [0]
    measured = on_gpu(fan_out())
    assert machine.gpus() == [("Large", 40 * GB)] and measured.gpu.process_bytes == 4 * 64 * 64 + 1000


def test_a_provider_that_falls_back_gives_no_figures_and_its_own_reason(hardware, provider):
    provider.starts = False
    (hardware.folder / "log").write_text(
        "\x1b[1;31m[E:onnxruntime] FAIL : Failed to load library cuda.so with error: no libcudnn.so.9\n"
        "[W:onnxruntime:Default] Failed to create CUDAExecutionProvider. Require cuDNN 9.* and CUDA 13.*. "
        "Please install all dependencies.\x1b[m\n"
    )
    measured = on_gpu(fan_out())
    assert measured.gpu is None and "would have run on the CPU" in measured.gaps[0]
    assert 'no libcudnn.so.9. Require cuDNN 9.* and CUDA 13.*."' in measured.gaps[0] and provider.log == []


@pytest.mark.parametrize(("model", "on_cpu"), [(filter_model, ["Conv"]), (fan_out, ["Mul", "ReduceMax"])])
def test_work_that_is_left_to_the_cpu_gives_no_figures(provider, model, on_cpu):
    provider.on_cpu = on_cpu
    measured = on_gpu(model())
    assert measured.gpu is None and f"left {', '.join(on_cpu)} to the CPU" in measured.gaps[0]


def test_a_light_operator_on_the_cpu_is_named(provider):
    provider.on_cpu, provider.renamed = ["ReduceMax"], {"Mul": "MemcpyToHost"}
    assert any("includes ReduceMax on the CPU" in note for note in on_gpu(fan_out()).gpu.notes)


def test_the_guard_uses_the_gpus_free_memory(hardware, provider):
    hardware.free = fan_out_bytes(1920, 1080) * 9 // 10
    measured = on_gpu(fan_out(), input="1080p")
    assert "free on the GPU" in measured.gaps[0] and "--block 512x512" in measured.gaps[0]
    assert provider.log == []


@pytest.mark.parametrize(("device", "is_gap"), [(None, False), ("all", True)])
@needs("onnxruntime", 1, 28)
def test_a_runtime_without_cuda_is_a_gap_only_if_the_gpu_was_asked_for(hardware, monkeypatch, device, is_gap):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    monkeypatch.setattr(onnx_runner, "_use_tight_arena", lambda _: None)  # It is for one use in a process.
    measured = probed(fan_out(), input="8x8", probe={"device": device})
    assert measured.cpu and measured.gpu is None
    assert "onnxruntime-gpu" in measured.not_measured["gpu"] and bool(measured.gaps) == is_gap


@pytest.mark.parametrize(
    ("status", "says"), [(100, "CUDA_VISIBLE_DEVICES='' leaves no GPU"), (803, "error 803")]
)
def test_a_driver_that_offers_no_gpu_says_why(hardware, monkeypatch, status, says):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    hardware.init_status = status
    assert says in on_gpu(fan_out()).gaps[0]


@pytest.mark.parametrize(
    ("listed_id", "says"), [(os.getpid(), "this process"), (-5, "whole GPU")], ids=["own id", "host id"]
)
def test_nvml_falls_back_to_the_whole_gpu_and_says_so(hardware, listed_id, says):
    hardware.listed_id = listed_id
    found = gpu.CudaDevice().rise(lambda: setattr(hardware, "own", 3 * GB))
    assert found.bytes == 2 * GB and says in found.method


def test_nvml_without_sizes_for_processes(hardware):
    hardware.own = None
    assert "whole GPU" in gpu.CudaDevice().rise(lambda: None).method


def test_without_nvml_its_figure_is_unknown_and_the_run_goes_on(hardware, provider, monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    measured = on_gpu(fan_out())
    assert machine.gpus() == [] and measured.environment.gpu_count == 1
    assert measured.gpu.process_bytes is None and "NVML gives no figure" in measured.gpu.process_method


@pytest.fixture
def cuda(monkeypatch, hardware):
    """torch.cuda over the CPU. Its events always tell 7 ms."""
    state = SimpleNamespace(log=[], highest=5000)

    def logged(word):
        return lambda *_: state.log.append(word)

    for name, function in {
        "is_available": lambda: True,
        "Event": lambda enable_timing: SimpleNamespace(record=logged("event"), elapsed_time=lambda _: 7.0),
        "synchronize": logged("wait"),
        "empty_cache": logged("empty"),
        "reset_peak_memory_stats": logged("reset"),
        "memory_allocated": lambda: 2000,
        "max_memory_allocated": lambda: state.highest,
    }.items():
        setattr(state, name, function)
    monkeypatch.setattr(torch_runner, "CUDA_DEVICE", "cpu")
    stand_in = SimpleNamespace(**{name: getattr(torch, name) for name in TORCH_NAMES}, cuda=state)
    monkeypatch.setattr(torch_runner, "torch", stand_in)
    return state


TORCH_NAMES = ("backends", "set_grad_enabled", "set_num_threads", "version")
PICTURE = torch.zeros(1, 1, 8, 8)


def test_torch_times_with_events_and_leaves_out_what_was_allocated_before(cuda):
    figures = on_gpu(torch.nn.Conv2d(1, 1, 1), PICTURE).gpu
    assert figures.call_ms == pytest.approx(7) and figures.copy_ms > 0
    assert figures.peak_bytes == 4 * 64 * 64 + 5000 - 2000
    assert 2 * " ".join(cuda.log).count("event event wait") == cuda.log.count("event")
    assert cuda.log[-3:] == ["wait", "reset", "wait"]
    assert "TF32 is allowed in convolutions, and off in matrix products." in figures.notes


def test_a_module_that_works_on_the_cpu_gives_no_gpu_figures(cuda):
    cuda.highest = 2000
    measured = on_gpu(torch.nn.Conv2d(1, 1, 1), PICTURE)
    assert measured.gpu is None and "no work on the GPU" in measured.gaps[0]


def test_torch_without_cuda_says_so(cuda):
    cuda.is_available = lambda: False
    assert "Install a build for this GPU" in on_gpu(torch.nn.Conv2d(1, 1, 1), PICTURE).gaps[0]


def test_a_model_that_reaches_a_gpu_is_not_timed_as_the_cpu(cuda):
    cuda.is_initialized = lambda: True
    measured = on_gpu(torch.nn.Conv2d(1, 1, 1), PICTURE, probe={"device": "cpu"})
    assert measured.cpu is None and "moved its work to a GPU" in measured.gaps[0]


@pytest.mark.parametrize(("device", "visible"), [("cpu", "-1"), ("gpu", "3")])
def test_only_the_gpus_child_sees_gpus(monkeypatch, device, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert process._environment(child.Job(None, device, 1, 1.0))["CUDA_VISIBLE_DEVICES"] == visible
