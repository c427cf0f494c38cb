"""What passes between the profiler and the child process that measures for it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from nncomplexity.report.measured import Device, Figures, LayerTime
from nncomplexity.support.machine import Gpu

JOB_FILE, STEPS_FILE, OUTCOME_FILE, LOG_FILE = "job", "steps", "outcome", "log"


class Feed(NamedTuple):
    """An input of an ONNX graph. A weight is one too, if the export left its values out."""

    shape: tuple[int, ...]
    dtype: str
    is_weight: bool


@dataclass(frozen=True)
class OnnxTask:
    model: str | bytes
    """A path, or the model itself."""
    folder: str | None
    """Where external weights lie."""
    feeds: dict[str, Feed]
    fold_constants: bool = True


@dataclass(frozen=True)
class TorchTask:
    recipe: bytes
    """Pickled, because unpickling imports torch, which must wait until the child reports its steps."""


@dataclass(frozen=True)
class Job:
    task: OnnxTask | TorchTask
    device: Device
    threads: int
    time_budget: float
    time_layers: bool = False
    needed_bytes: int = 0
    """Weights and computed temporary memory, for the guard on a GPU."""
    only_layers: bool = False


class Cause(Enum):
    NO_DEVICE = auto()
    """The machine or the installed framework has no such device."""
    MEMORY = auto()
    TIME = auto()
    CRASH = auto()
    OTHER = auto()


class ProbeError(Exception):
    """Why there are no figures. The message is one or more sentences for the user."""

    def __init__(self, message: str, cause: Cause = Cause.OTHER, room: int | None = None) -> None:
        """`room` is the memory that was free, where a guard refused the run."""
        super().__init__(message)
        self.cause, self.room = cause, room


@dataclass
class Outcome:
    figures: Figures | None = None
    layers: list[LayerTime] | None = None
    error: ProbeError | None = None
    version: str | None = None
    gpu: Gpu | None = None


class Peak(NamedTuple):
    bytes: int | None
    method: str
    """How it was found, or why it was not."""


class Runner(Protocol):
    """A loaded model with its inputs, on one device. The methods are called in this order."""

    input_bytes: int
    notes: list[str]

    def settle(self) -> None:
        """Brings the process to its baseline: all that stays is loaded, and nothing temporary is held."""

    def timed_call(self) -> float:
        """Seconds for one call, until the device has finished."""

    def timed_copies(self) -> float:
        """Seconds to copy the inputs to the GPU and the outputs back."""

    def peak(self) -> Peak:
        """The allocator's peak in one call."""

    def layers(self, calls: int, beat: Callable[[], None]) -> list[LayerTime]:
        """Median times in running order. `beat` is called after each call."""
