"""What is asked of a front end: a model's inputs, its graph at given shapes, its weights, and a run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nncomplexity.graph.structure import Graph
from nncomplexity.graph.tensors import Shape, Tensor
from nncomplexity.graph.weights import SavedTensor, SavedWeights, required_values, unique_names
from nncomplexity.support.errors import InputError

MOST_NODES = 1_000_000
"""Nodes in one graph, after functions are expanded, loops unrolled or a module traced."""


class ShapeError(InputError):
    """The model cannot run at these input shapes. The message names the node and the sizes."""

    nodes_passed = 0
    """How far the model ran, where the front end tells."""

    def __init__(self, message: str, if_every_size_fails: str | None = None) -> None:
        """`if_every_size_fails` is the whole message, where nothing shows that a size is the cause."""
        super().__init__(message)
        self.if_every_size_fails = if_every_size_fails


@dataclass(frozen=True)
class Input:
    name: str
    dims: tuple[int | None, ...] | None
    """None for each size that the model leaves open, or for all if the rank is open too."""
    channels_last: bool = False
    names: tuple[str, ...] = ()
    """What the file calls each open size, such as `h/2`."""


class Task:
    """All that another process needs to run a model. Plain `pickle` can carry it."""

    sees_only_launches = False
    """On a GPU, the runtime's profiler can time layers only in a process whose launches block."""

    def notes(self) -> list[str]:
        """How the run differs from an ordinary one."""
        return []


class Model(ABC):
    name: str
    framework: str
    """`ONNX`, `PyTorch` or `SADL`. It is for people to read: nothing depends on it."""
    runtime: str
    """What runs the model."""
    runtime_packages: Sequence[str] = ()
    """The packages that may hold the runtime, the better one first."""
    is_traceable = False
    """Whether `traceable` works."""
    files: Sequence[Path] = ()
    """What the model was read from. No output may replace these."""
    inputs: Sequence[Input]
    sizes_are_examples: bool = False
    """The sizes in `inputs` only show proportions: any other size at which the model runs is as good."""

    @abstractmethod
    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        """The graph of one call, given a shape for every input. Raises ShapeError."""

    @abstractmethod
    def task(self, shapes: Mapping[str, Shape], fold_constants: bool) -> Task:
        """A real call at these shapes. Raises InputError with the reason if there can be none."""

    def weights(self, parameters: Sequence[Tensor]) -> SavedWeights:
        """The values of `parameters`, and of whatever else is needed to load the model again."""
        names = unique_names([tensor.name for tensor in parameters])
        pairs = zip(names, parameters, strict=True)
        return SavedWeights([SavedTensor(name, required_values(tensor), tensor) for name, tensor in pairs])

    def traceable(self, shapes: Mapping[str, Shape]) -> AbstractContextManager[tuple[Any, Any]]:
        """A module that takes and returns only tensors, with real inputs, for another tool to trace."""
        raise NotImplementedError


def looks_channels_last(dims: Sequence[int | None]) -> bool:
    """NHWC or NCHW from four sizes alone, for a tensor that no convolution gives away."""
    _, second, third, last = dims
    if second is None or third is None or last is None:
        return second is None and last is not None
    if second in (1, 3):
        return False
    return last < min(second, third) and (last <= 6 or second == third)
