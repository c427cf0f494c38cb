"""The GPU that a framework calls device 0, and NVML's view of its memory."""

import ctypes
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from nncomplexity.analyses.probe.job import Cause, Peak, ProbeError
from nncomplexity.analyses.probe.resident import sampled_rise
from nncomplexity.support.machine import Gpu, nvml_devices

NO_GPU = "No NVIDIA GPU with a driver was found."
NO_DEVICE_CODE = 100
"""CUDA_ERROR_NO_DEVICE."""


def _driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _first_cuda_device() -> tuple[Gpu, str]:
    """With its UUID. NVML numbers GPUs in another order, and ignores CUDA_VISIBLE_DEVICES."""
    try:
        driver = _driver()
    except OSError:
        raise ProbeError(NO_GPU, Cause.NO_DEVICE) from None
    device, total = ctypes.c_int(), ctypes.c_size_t()
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.pointer(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceTotalMem_v2(ctypes.pointer(total), device)
        or driver.cuDeviceGetUuid(identity, device)
    )
    if status == NO_DEVICE_CODE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = f"CUDA_VISIBLE_DEVICES='{visible}' leaves no GPU."
        raise ProbeError(NO_GPU if visible is None else hidden, Cause.NO_DEVICE)
    if status:
        raise ProbeError(f"The CUDA driver failed with error {status}. Check nvidia-smi.", Cause.NO_DEVICE)
    return Gpu(name.value.decode(errors="replace"), total.value), f"GPU-{uuid.UUID(bytes=identity.raw)}"


class CudaDevice:
    def __init__(self) -> None:
        self.gpu, identity = _first_cuda_device()
        self._handle: Any = None
        self._failure = ""
        try:
            pynvml.nvmlInit()
            # NVML's own search by UUID can stop at a GPU that this process may not use.
            self._handle = dict(nvml_devices(pynvml.nvmlDeviceGetUUID)).get(identity)
            self._failure = "it does not list it" if self._handle is None else ""
        except pynvml.NVMLError as error:
            self._failure = str(error)

    def free_bytes(self) -> int:
        """The whole memory, where NVML cannot tell what is free."""
        total = self.gpu.memory_bytes or 0
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return min(int(memory.free), total) if memory else total

    def rise(self, call: Callable[[], object]) -> Peak:
        """How far `call` raises the memory in use."""
        # In a container NVML lists the host's process ids, and under Windows it gives no sizes.
        for read, what in (
            (self._own_bytes, "this process's memory"),
            (self._all_bytes, "the whole GPU's memory, other processes included,"),
        ):
            if read():
                method = f"the inputs, plus the rise in {what} over one call, sampled from NVML."
                return Peak(sampled_rise(read, call), method)
        call()
        return Peak(None, f"NVML gives no figure for this GPU ({self._failure or 'not supported'}).")

    def _own_bytes(self) -> int:
        processes = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or []
        return sum(each.usedGpuMemory or 0 for each in processes if each.pid == os.getpid())

    def _all_bytes(self) -> int:
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo)
        return int(memory.used) if memory else 0

    def _ask(self, question: Callable[[Any], Any]) -> Any:
        with suppress(pynvml.NVMLError):
            return None if self._failure else question(self._handle)
