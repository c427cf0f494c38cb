"""What passes between the profiler and the child process that measures for it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from nncomplexity.graph.model import Task
from nncomplexity.report.measured import Device, Figures, LayerTime
from nncomplexity.support.machine import Gpu

JOB_FILE, STEPS_FILE, OUTCOME_FILE, LOG_FILE = "job", "steps", "outcome", "log"


@dataclass(frozen=True)
class Job:
    task: Task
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
