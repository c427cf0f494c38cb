"""What geometry asks of a front end: a model's inputs, and its graph at given input shapes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nncomplexity.graph.structure import Graph
from nncomplexity.graph.tensors import Shape
from nncomplexity.support.errors import InputError

MOST_NODES = 1_000_000
"""Nodes in one graph, after functions are expanded, loops unrolled or a module traced."""


class ShapeError(InputError):
    """The model cannot run at these input shapes. The message names the node and the sizes."""


@dataclass(frozen=True)
class Input:
    name: str
    dims: tuple[int | None, ...] | None
    """None for each size that the model leaves open, or for all if the rank is open too."""
    channels_last: bool = False


class Model(ABC):
    name: str
    framework: str
    """`ONNX`, `PyTorch` or `SADL`."""
    files: Sequence[Path] = ()
    """What the model was read from. No output may replace these."""
    inputs: Sequence[Input]
    sizes_are_examples: bool = False
    """The sizes in `inputs` only show proportions: any other size at which the model runs is as good."""

    @abstractmethod
    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        """The graph of one call, given a shape for every input. Raises ShapeError."""


def looks_channels_last(dims: Sequence[int | None]) -> bool:
    """NHWC or NCHW from four sizes alone, for a tensor that no convolution gives away."""
    _, second, third, last = dims
    if second is None or third is None or last is None:
        return second is None and last is not None
    if second in (1, 3):
        return False
    return last < min(second, third) and (last <= 6 or second == third)
