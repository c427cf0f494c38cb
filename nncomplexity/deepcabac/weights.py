"""What is to be coded, and how finely."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from nncomplexity.counters.parameters import STATISTIC_NAME
from nncomplexity.deepcabac.elements import INTEGERS, QUANTISED, TYPES
from nncomplexity.graph import Role, Shape, Tensor, shape_text
from nncomplexity.graph.weights import Array
from nncomplexity.support.errors import InputError, listing, suggestion

FINER = 64
"""The step of biases and normalisation values is this many times smaller, unless it is given."""
CONTEXTS = ("predictive", "published")
FINE_NAME = re.compile(r"(bias|gamma|beta|scale|alpha|temperature|weight_g|original0)_?\d*$")


class Use(Enum):
    WEIGHT = "weight"
    FINE = "bias or normalisation value"
    EXACT = "parameter that is kept as it is"
    OTHER = "no parameter, and kept as it is"


Named = tuple[str, Array, Use]


@dataclass(frozen=True)
class Weight:
    name: str
    values: Array
    """C-contiguous."""
    type: str
    use: Use
    low: float
    high: float
    """The range of the values, if they are quantised or integers."""
    importance: Array | None = None
    deviations: Array | None = None

    @property
    def reach(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_quantised(self) -> bool:
        return self.type in QUANTISED and self.use in (Use.WEIGHT, Use.FINE)

    @property
    def takes_main_step(self) -> bool:
        return self.type in QUANTISED and self.use is Use.WEIGHT and self.values.size > 0


def weight_of(name: str, values: Array, use: Use, unchecked: bool) -> Weight:
    """Refuses what cannot be coded."""
    values = np.asarray(values, None if values.dtype.isnative else values.dtype.newbyteorder("="), order="C")
    type_name = values.dtype.name
    if type_name not in TYPES:
        raise InputError(f"Tensor '{name}' has the type {values.dtype}, which cannot be coded. Leave it out.")
    low = high = 0.0
    if values.size and type_name in INTEGERS:
        low, high = float(values.min()), float(values.max())
    elif values.size and not unchecked and (use is not Use.OTHER or STATISTIC_NAME.search(name)):
        # Reductions over narrow floats are slow, and complex numbers have no order.
        plain = values.astype(np.float32) if values.itemsize < 4 else values
        plain = np.abs(plain) if type_name.startswith("complex") else plain
        low, high = float(plain.min()), float(plain.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise InputError(
                f"Tensor '{name}' holds NaN or infinity in {np.count_nonzero(~np.isfinite(plain)):,} of its "
                f"{values.size:,} values. Repair the weights. If it is a mask, add --exact '{name}'"
            )
    return Weight(name, values, type_name, use, low, high)


@dataclass(frozen=True)
class Contents:
    """All that goes into a stream."""

    weights: Sequence[Weight]
    packed_graph: bytes = b""
    aliases: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def only_parameters(self) -> "Contents":
        weights = [weight for weight in self.weights if weight.use is not Use.OTHER]
        names = {weight.name for weight in weights}
        aliases = {alias: name for alias, name in self.aliases.items() if name in names}
        return Contents(weights, b"", aliases, self.metadata)

    def with_importance(self, given: Mapping[str, Array]) -> "Contents":
        """Scaled to a mean of 1, so that λ means the same with and without it."""
        arrays = self._per_weight(given, "importance", zero_allowed=True)
        total = sum(array.sum(dtype=np.float64) for array in arrays.values())
        if arrays and not total:
            raise InputError(
                "The importance is zero everywhere. Give the weights that matter a positive one."
            )
        count = sum(array.size for array in arrays.values())
        scaled = {name: array * (count / total) for name, array in arrays.items()}
        return replace(self, weights=[replace(w, importance=scaled.get(w.name)) for w in self.weights])

    def with_deviations(self, given: Mapping[str, Array]) -> "Contents":
        arrays = self._per_weight(given, "deviations", zero_allowed=False)
        return replace(self, weights=[replace(w, deviations=arrays.get(w.name)) for w in self.weights])

    def _per_weight(self, given: Mapping[str, Array], what: str, zero_allowed: bool) -> dict[str, Array]:
        names = dict.fromkeys([*(weight.name for weight in self.weights), *self.aliases])
        if unknown := next((name for name in given if name not in names), None):
            raise InputError(
                f"'{unknown}' in the {what} is not a tensor of the model. {suggestion(unknown, names)}"
            )
        wanted = [weight for weight in self.weights if weight.takes_main_step]
        if missing := [weight.name for weight in wanted if weight.name not in given]:
            raise InputError(
                f"No {what} for {listing(missing)}. Give an array or one number for each weight tensor."
            )
        arrays = {}
        for weight in wanted:
            array, shape = np.asarray(given[weight.name], np.float64), weight.values.shape
            if not (np.isfinite(array) & (array >= 0 if zero_allowed else array > 0)).all():
                least = "not negative" if zero_allowed else "positive"
                raise InputError(
                    f"The {what} of '{weight.name}' must be finite and {least}. Correct the values."
                )
            try:
                arrays[weight.name] = np.broadcast_to(array, shape)
            except ValueError:
                raise InputError(
                    f"The {what} of '{weight.name}' must have the tensor's shape, {shape_text(shape)}, "
                    f"or broadcast to it. It has {shape_text(array.shape)}."
                ) from None
        return arrays


def contents_of(tensors: Sequence[Named], exact: Sequence[str] = (), **rest: Any) -> Contents:
    """Tensors whose names match a pattern in `exact` are not quantised."""
    names, kept = [name for name, _, _ in tensors], set()
    for pattern in exact:
        matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(f"--exact '{pattern}' matches no tensor. {suggestion(pattern, names)}")
        kept.update(matches)
    weights = [
        weight_of(name, values, Use.EXACT if name in kept and use is not Use.OTHER else use, name in kept)
        for name, values, use in tensors
    ]
    return Contents(weights, **rest)


def use_by_shape(name: str, shape: Shape) -> Use:
    is_vector = sum(size > 1 for size in shape) < 2
    return Use.FINE if len(shape) < 2 or (is_vector and FINE_NAME.search(name)) else Use.WEIGHT


def use_of_parameter(tensor: Tensor, role: Role) -> Use:
    shape = tensor.shape or ()
    if role in (Role.BIAS, Role.SCALE) or (role is Role.DATA and sum(size > 1 for size in shape) < 2):
        return Use.FINE
    return use_by_shape(tensor.name, shape)


def require_positive(value: float | None, what: str) -> None:
    if value is not None and not 1e-300 <= value <= 1e300:
        raise InputError(f"{what} must be a positive number, such as 0.004. It is {value}.")


@dataclass(frozen=True)
class Settings:
    step: float | None = None
    fineness: float | None = None
    """S of DC-v1. It stands in for `step`, with the weights' deviations."""
    fine_step: float | None = None
    rate_weight: float = 0.0
    trellis: bool = False
    contexts: str = "predictive"

    def steps(self, weights: Sequence[Weight]) -> dict[str, float]:
        """For each tensor that is quantised."""
        main = {weight.name: self._main_step(weight) for weight in weights if weight.takes_main_step}
        fine = self.fine_step or min(main.values(), default=self.step or 0.0) / FINER
        return {weight.name: main.get(weight.name, fine) for weight in weights if weight.is_quantised}

    def _main_step(self, weight: Weight) -> float:
        if weight.deviations is None:
            assert self.step is not None
            return self.step
        least, span = float(weight.deviations.min()), 2 * weight.reach
        return span / (span / least + (self.fineness or 0)) if span else least
