"""What a rule is given, and how it is registered."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import torch

from nncomplexity.graph import Role, Shape, shape_text
from nncomplexity.graph.operations import Operation

QUANTISER = dict.fromkeys(
    (
        *("scale", "scales", "zero_point", "zero_points", "shift", "fake_quant_enabled"),
        *("observer_on", "fake_quant_on", "running_min", "running_max"),
    ),
    Role.QUANTISER,
)


class Operand(NamedTuple):
    position: int
    shape: Shape
    strides: Shape
    dtype: torch.dtype

    @property
    def elements(self) -> int:
        return prod(self.shape)


class TorchCall:
    """Arguments by their names in the operator's schema, with an Operand for each tensor."""

    def __init__(self, name: str, named: dict[str, Any]) -> None:
        self.name = name
        self.named = named
        self.outputs: list[Shape] = []

    def __getitem__(self, name: str) -> Any:
        return self.named[name]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.named.get(name)
        return default if value is None else value

    def operands(self, name: str) -> list[Operand]:
        value = self.named.get(name)
        if type(value) is list:
            return [part for part in value if type(part) is Operand]
        return [value] if type(value) is Operand else []

    def all_operands(self) -> list[Operand]:
        return [operand for name in self.named for operand in self.operands(name)]

    @property
    def first(self) -> Operand:
        return self.all_operands()[0]

    @property
    def elements(self) -> int:
        """Of the first output."""
        return prod(self.outputs[0])

    def axes(self) -> Shape:
        """Axes of the first operand, never negative. All of them, if the call names none."""
        rank = len(self.first.shape)
        given = self.get("dim", self.get("dims", self.get("dimension")))
        if given is None or given == []:
            return tuple(range(rank))
        axes = given if type(given) is list else [given]
        return tuple(sorted(range(rank)[axis] for axis in axes)) if rank else ()

    def per_axis(self, name: str, axes: int, default: Any = 1) -> Shape:
        """A setting that may be given once for all spatial axes."""
        given = self.named.get(name) or default
        values = list(given) if isinstance(given, list | tuple) else [given]
        return tuple(values * axes if len(values) == 1 else values)


Lower = Callable[[TorchCall], Iterable[Operation]]


@dataclass(frozen=True)
class Rule:
    lower: Lower
    roles: Mapping[str, Role]
    """By argument name. Other tensors are DATA."""


RULES: dict[str, Rule] = {}


def rule(names: str, /, **roles: Role) -> Callable[[Lower], Lower]:
    """Register a rule for ATen operators, or for others as `namespace::name`. In-place forms are included."""

    def register(lower: Lower) -> Lower:
        RULES.update(dict.fromkeys(names.split(), Rule(lower, roles)))
        return lower

    return register


def always(operation: Operation, names: str, /, **roles: Role) -> None:
    rule(names, **roles)(lambda call: [operation])


def broadcast(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] not in (1, result[axis]):
                raise RuntimeError(f"the sizes {' and '.join(map(shape_text, shapes))} do not match")
    return tuple(result)
