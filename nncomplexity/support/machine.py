"""What the test conditions ask about the machine, and how much of it this process may use."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import psutil

CGROUP_LIST = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""The limit, the usage, and the prefix of the keys in `memory.stat`: version 2 twice, then version 1."""


class Gpu(NamedTuple):
    name: str
    memory_bytes: int | None


class Room(NamedTuple):
    """Memory that can still be had, and what limits it."""

    bytes: int
    where: str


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


def default_threads() -> int:
    """One for each physical core that this process may use, or fewer if OMP_NUM_THREADS says so."""
    limits = [physical_cores(), usable_cores()]
    with suppress(ValueError):
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "")))
    for folder in _cgroup_folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No quota reads "max", or -1.
                quota, period = (int(word) for name in names for word in (folder / name).read_bytes().split())
                limits.append(max(quota // period, 1) if quota > 0 else None)
    return min((limit for limit in limits if limit and limit > 0), default=1)


def available_memory() -> Room:
    """What a new process can take without swapping, and without passing a container's or a job's limit."""
    rooms = [Room(psutil.virtual_memory().available, "in this machine")]
    for folder in _cgroup_folders("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # No limit reads "max".
                free = int((folder / limit).read_bytes()) - int((folder / usage).read_bytes())
                free += _file_cache(folder, prefix)
                rooms.append(Room(max(free, 0), "under this container's or job's limit"))
    if sys.platform != "win32":
        import resource

        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append(Room(most, "under this shell's ulimit"))
    return min(rooms)


def _file_cache(folder: Path, prefix: str) -> int:
    """Cached files count as used, but give way."""
    with suppress(OSError):
        words = (folder / "memory.stat").read_text(encoding="ascii").split()
        figures = dict(zip(words[::2], words[1::2], strict=False))
        return sum(int(figures.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return 0


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control groups and all above them. A container may show only the topmost."""
    with suppress(OSError):
        for line in os.fsdecode(CGROUP_LIST.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, own = CGROUP_ROOT / (controllers and controller), PurePosixPath(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))


def gpus() -> list[Gpu]:
    """Each NVIDIA GPU that this process may use, in NVML's order. Empty without a driver."""
    import pynvml

    found = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            for name, handle in nvml_devices(pynvml.nvmlDeviceGetName):
                memory = None
                with suppress(pynvml.NVMLError):  # Not told where the GPU shares the host's memory.
                    memory = int(pynvml.nvmlDeviceGetMemoryInfo(handle).total)
                found.append(Gpu(name, memory))
        finally:
            pynvml.nvmlShutdown()
    return found


def nvml_devices(ask: Callable[[Any], object]) -> list[tuple[str, Any]]:
    """What `ask` tells of each GPU, with its handle. NVML also counts those that belong to other jobs."""
    import pynvml

    found = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            found.append((str(ask(handle)), handle))
    return found
