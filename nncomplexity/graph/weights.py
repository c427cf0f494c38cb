"""The values that a model keeps in its file, and a way to run it with others in their place."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nncomplexity.graph.tensors import Tensor
from nncomplexity.support.errors import InputError

Array = NDArray[Any]
Sample = Mapping[str, Array]
"""The inputs of one call, by name."""
RunWith = Callable[[Mapping[str, Array], Sequence[Sample]], list[list[Array]]]
"""Runs the model with these tensors. For each sample it gives the outputs."""


class SavedTensor(NamedTuple):
    name: str
    values: Array
    parameter: Tensor | None
    """None for what is saved beside the parameters, such as a running mean."""
    is_replaceable: bool = True


@dataclass(frozen=True)
class SavedWeights:
    tensors: Sequence[SavedTensor]
    run: RunWith | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    """Further names of tied tensors."""
    bare_graph: Callable[[], bytes] | None = None
    """The model's file without the tensors that can be replaced."""


def required_values(tensor: Tensor) -> Array:
    values = tensor.values()
    if values is None:
        raise InputError(
            f"The values of tensor '{tensor.name}' are absent, so it cannot be coded. "
            "Put the weights file beside the model, or load the weights."
        )
    return values


def unique_names(names: Sequence[str]) -> list[str]:
    """Subgraphs may use a name again. It then gets `#2`, `#3` and so on."""
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique
