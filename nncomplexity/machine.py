"""What the test conditions ask about the machine: CPU type, cores, GPU type and count."""

import os
import platform
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil


def cpu_name() -> str:
    """The processor's product name or, where the system does not tell it, its architecture."""
    name = ""
    with suppress(OSError, subprocess.SubprocessError):
        name = _product_name()
    return " ".join(name.split()) or platform.processor() or platform.machine()


def _product_name() -> str:
    if sys.platform == "win32":
        import winreg

        key = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as processor:
            return str(winreg.QueryValueEx(processor, "ProcessorNameString")[0])
    elif sys.platform == "darwin":
        return _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
    else:
        # Arm kernels give only part numbers in cpuinfo; lscpu knows their names.
        cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8", errors="replace")
        return _model_name(cpuinfo) or _model_name(_output("lscpu"))


def _output(*command: str) -> str:
    english = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(command, env=english, encoding="utf-8", errors="replace", timeout=5)


def _model_name(listing: str) -> str:
    fields = (line.partition(":") for line in listing.splitlines())
    return next((value.strip(" \t-") for key, _, value in fields if key.strip().lower() == "model name"), "")


def physical_cores() -> int | None:
    return psutil.cpu_count(logical=False)


def logical_cores() -> int | None:
    return psutil.cpu_count(logical=True)


def usable_cores() -> int | None:
    """The logical cores that this process may run on: a cluster's job often gets only some."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else logical_cores()


def gpu_names() -> list[str]:
    """One name for each NVIDIA GPU in the machine, in NVML's order. Empty without a driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            return [str(pynvml.nvmlDeviceGetName(handle)) for handle in handles]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def tally(names: Iterable[str]) -> str:
    """Devices in words, such as '2 × NVIDIA A100, NVIDIA T4'."""
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in Counter(names).items())
