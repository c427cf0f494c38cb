"""What the probe is asked, and what it finds. Both are plain data."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from nncomplexity.support.errors import InputError, suggestion

Device = Literal["cpu", "gpu"]
WHOLE_MODEL = "(outside any submodule)"
MOST_THREADS = 1024
MOST_SECONDS = 7 * 24 * 3600


class ProbeOptions(Struct, frozen=True, kw_only=True):
    device: Literal["cpu", "gpu", "all"] | None = None
    """None means the CPU, and a GPU if the framework can use one."""
    threads: int | None = None
    """None means one for each physical core that this process may use."""
    time_budget: float = 5.0
    """Seconds of repeated calls, for each model and device."""
    timeout: float = 600.0
    """Seconds that one step, such as loading or one call, may take."""
    time_layers: bool = False


PROBE_OPTIONS = ProbeOptions.__struct_fields__
_VALID = {
    "device": "cpu, gpu or all",
    "threads": f"a whole number from 1 to {MOST_THREADS:,}",
    "time_budget": f"seconds, above 0 and up to {MOST_SECONDS:,}, such as 10",
    "timeout": f"seconds, above 0 and up to {MOST_SECONDS:,}, such as 600",
    "time_layers": "True or False",
}
_LARGEST = {"threads": MOST_THREADS, "time_budget": MOST_SECONDS, "timeout": MOST_SECONDS}


def make_probe_options(values: Mapping[str, Any]) -> ProbeOptions:
    """Checked options, from values as people type them. None means that an option was not given."""
    checked = {}
    for name, value in values.items():
        if name not in PROBE_OPTIONS:
            raise InputError(f"'{name}' is not an option of the probe. {suggestion(name, PROBE_OPTIONS)}")
        if value is not None:
            checked[name] = _checked(name, value)
    return ProbeOptions(**checked)


def _checked(name: str, value: Any) -> Any:
    spelling = value.strip().lower().replace("cuda", "gpu") if isinstance(value, str) else value
    try:
        converted = getattr(msgspec.convert({name: spelling}, ProbeOptions, strict=False), name)
        if name not in _LARGEST or 0 < converted <= _LARGEST[name]:
            return converted
    except msgspec.ValidationError:
        pass
    choice = " Choose a GPU with CUDA_VISIBLE_DEVICES." if name == "device" else ""
    raise InputError(f"--{name.replace('_', '-')} {value!r} is not valid. Give {_VALID[name]}.{choice}")


class LayerTime(Struct):
    """A node as the runtime ran it, or a PyTorch module without the modules that it calls."""

    name: str
    operator: str
    ms: float
    module: str | None = None
    """The module that it is part of, if that is known."""
    layer: int | None = None
    """Its index in the model's `layers`, if it is one of them."""


class Figures(Struct, kw_only=True):
    """What was measured on one device."""

    call_ms: float
    """The median."""
    quartiles_ms: tuple[float, float]
    calls: int
    """How many were timed, after the warm-up."""
    steady: bool
    """False if the time budget ran out before the median had settled."""
    picture_ms: float | None = None
    calls_per_picture: float | None = None
    gmac_per_second: float | None = None
    """None where the MACs that really ran are not known."""
    copy_ms: float | None = None
    """Inputs to the GPU and outputs back, for one call. No other time includes this."""
    peak_bytes: int | None = None
    """The allocator's peak, with inputs and outputs and without weights."""
    peak_method: str = ""
    """How `peak_bytes` was found, or why it was not."""
    process_bytes: int | None = None
    """The same as the system sees it: resident size for the CPU, NVML for a GPU."""
    process_method: str = ""
    layers: list[LayerTime] = []
    notes: list[str] = []


class Environment(Struct, kw_only=True):
    cpu_type: str
    cpu_cores: int | None
    """Physical cores in the machine."""
    cpu_logical_cores: int | None
    threads: int
    """Threads that the framework was given."""
    gpu_type: str | None = None
    """The GPU that ran the model or, if none did, those in the machine."""
    gpu_count: int = 0
    """GPUs in the machine. A run uses one."""
    gpu_memory_bytes: int | None = None
    framework: str
    framework_version: str | None = None
    system: str = ""
    patch: tuple[int, int] | None = None
    batch: int = 1


class Measured(Struct, kw_only=True):
    cpu: Figures | None = None
    gpu: Figures | None = None
    not_measured: dict[Device, str] = {}
    """Why, for each device that has no figures."""
    computed_bytes: int | None = None
    """The computed peak of what ran: at the model's real element sizes, whatever precision was declared."""
    environment: Environment
    notes: list[str] = []
    gaps: list[str] = []
    """What was asked for and could not be measured."""
