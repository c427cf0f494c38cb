"""What another process needs to run a model. Importing this loads no framework."""

from dataclasses import dataclass
from typing import NamedTuple

from nncomplexity.graph.model import Task


class Feed(NamedTuple):
    """An input of an ONNX graph. A weight is one too, if the export left its values out."""

    shape: tuple[int, ...]
    dtype: str
    is_weight: bool


@dataclass(frozen=True)
class OnnxTask(Task):
    model: str | bytes
    """A path, or the model itself."""
    folder: str | None
    """Where external weights lie."""
    feeds: dict[str, Feed]
    fold_constants: bool = True
    sees_only_launches = True

    def notes(self) -> list[str]:
        unfolded = "Constant folding is off, because it would remove counted work that depends on no input."
        fed = "The weights that the file leaves out were random inputs, which onnxruntime cannot prepare."
        return [unfolded] * (not self.fold_constants) + [fed] * any(f.is_weight for f in self.feeds.values())


@dataclass(frozen=True)
class TorchTask(Task):
    recipe: bytes
    """Pickled, because unpickling imports torch, which must wait until the child reports its steps."""
