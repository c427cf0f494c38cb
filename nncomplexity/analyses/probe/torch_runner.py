"""Running a PyTorch model, on the CPU or with CUDA."""

import pickle
import time
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch.autograd.profiler import profile

from nncomplexity.analyses.probe.job import Cause, Job, Peak, ProbeError
from nncomplexity.analyses.probe.torch_layers import module_times, operator_times
from nncomplexity.frontends.tasks import TorchTask
from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.recipe import Loaded
from nncomplexity.report.measured import LayerTime

VERSION = str(torch.__version__)
CUDA_DEVICE = "cuda:0"


def require_cuda() -> None:
    if not torch.cuda.is_available():
        why = "does not match the NVIDIA driver" if torch.version.cuda else "was built without CUDA"
        raise ProbeError(f"PyTorch {VERSION} {why}. Install a build for this GPU.", Cause.NO_DEVICE)


def start(job: Job, folder: Path) -> "CpuRunner":
    assert isinstance(job.task, TorchTask)
    on_gpu = job.device == "gpu"
    loaded = pickle.loads(job.task.recipe).load(CUDA_DEVICE if on_gpu else "cpu")
    # Only now, because the model's file may have set these on import.
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    return CudaRunner(loaded) if on_gpu else CpuRunner(loaded)


def _tensors(value: object) -> list[torch.Tensor]:
    return list(named_tensors(value, "").values())


def _bytes(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


class CpuRunner:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._args, self._kwargs = loaded.arguments()
        self._spoils_inputs = False
        self.input_bytes = _bytes(self._inputs())
        self.notes: list[str] = []

    def _inputs(self) -> list[torch.Tensor]:
        return _tensors([self._args, self._kwargs])

    def _call(self) -> Any:
        return self._loaded.call(*self._args, **self._kwargs)

    def _finish(self) -> None:
        """Waits for the device."""

    def _check_device(self, outputs: list[torch.Tensor]) -> None:
        """GPUs are hidden from this process, but a model's file can set CUDA_VISIBLE_DEVICES again."""
        tensors = (*outputs, *self._loaded.module.parameters())
        if torch.cuda.is_initialized() or any(tensor.is_mps for tensor in tensors):  # type: ignore[no-untyped-call]
            raise ProbeError(
                "The model moved its work to a GPU, so the time would not be the CPU's. "
                "Look for CUDA_VISIBLE_DEVICES or a fixed device in its code."
            )

    def _refresh(self) -> None:
        """A model that divides its input in place would soon be timed on denormal numbers."""
        if self._spoils_inputs:
            self._args, self._kwargs = self._loaded.arguments()

    def settle(self) -> None:
        before = [(tensor, tensor._version) for tensor in self._inputs()]
        self._check_device(_tensors(self._call()))
        self.notes += self._loaded.notes()
        after = [(id(tensor), tensor._version) for tensor in self._inputs()]
        self._spoils_inputs = after != [(id(tensor), version) for tensor, version in before]
        self._refresh()

    def timed_call(self) -> float:
        call, args, kwargs = self._loaded.call, self._args, self._kwargs
        begin = time.perf_counter()
        call(*args, **kwargs)
        seconds = time.perf_counter() - begin
        del args, kwargs
        self._refresh()
        return seconds

    def timed_copies(self) -> float:
        return 0.0

    def peak(self) -> Peak:
        with profile(profile_memory=True, use_kineto=True) as recording:
            self._call()
        self._refresh()
        changes = [event for event in recording.kineto_results.events() if event.name() == "[memory]"]
        changes.sort(key=lambda event: event.start_ns())
        rise = max(accumulate((event.nbytes() for event in changes), initial=0))
        return Peak(
            self.input_bytes + rise, "the inputs, plus the peak of PyTorch's allocations in one call."
        )

    def layers(self, calls: int, beat: Callable[[], None]) -> list[LayerTime]:
        def between() -> None:
            self._refresh()
            beat()

        by_module = module_times(self._loaded.module, self._call, self._finish, calls, between)
        if len(by_module) > 1:
            return by_module
        self.notes.append("No submodule's call can be seen, so layer times are given by operator.")
        return operator_times(self._call, isinstance(self, CudaRunner), calls, between)


class CudaRunner(CpuRunner):
    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded)
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]  # type: ignore[no-untyped-call]
        self._copies: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None
        self.notes.append(_tf32_note())

    def _finish(self) -> None:
        torch.cuda.synchronize()

    def _check_device(self, outputs: list[torch.Tensor]) -> None:
        """`peak` does that, from what the call allocates."""

    def settle(self) -> None:
        super().settle()
        self._finish()
        torch.cuda.empty_cache()

    def timed_call(self) -> float:
        begin, end = self._events
        self._finish()
        begin.record()
        self._call()
        end.record()
        self._finish()
        self._refresh()
        return float(begin.elapsed_time(end)) / 1000

    def timed_copies(self) -> float:
        if self._copies is None:
            self._copies = [tensor.cpu() for tensor in self._inputs()], _tensors(self._call())
            self._refresh()
        inputs, outputs = self._copies
        self._finish()
        begin = time.perf_counter()
        for tensor in inputs:
            tensor.to(CUDA_DEVICE)
        for tensor in outputs:
            tensor.cpu()
        self._finish()
        return time.perf_counter() - begin

    def peak(self) -> Peak:
        self._copies = None
        self._finish()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        outputs = _tensors(self._call())
        self._finish()
        rise = torch.cuda.max_memory_allocated() - before
        if not rise and not any(tensor.is_cuda for tensor in outputs):
            raise ProbeError(
                "The model did no work on the GPU, so the time would not be the GPU's. "
                "Look for .cpu() or a fixed device in its code."
            )
        self._refresh()
        return Peak(self.input_bytes + rise, "the inputs, plus the rise of torch.cuda.max_memory_allocated.")


def _tf32_note() -> str:
    backends: Any = torch.backends
    if hasattr(backends.cudnn, "conv"):  # From PyTorch 2.9. The older switches may then refuse to be read.
        allowed = [each.fp32_precision == "tf32" for each in (backends.cudnn.conv, backends.cuda.matmul)]
    else:
        allowed = [backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32]
    convolutions, products = ("allowed" if each else "off" for each in allowed)
    return f"TF32 is {convolutions} in convolutions, and {products} in matrix products."
