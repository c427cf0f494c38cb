"""Users' rules for operators of their own."""

import operator
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nncomplexity.graph import Shape
from nncomplexity.graph.operations import Declared
from nncomplexity.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What a rule returns: the MACs of one call by kind, and the shape of each output.

    PyTorch works out the shapes itself. An ONNX rule must give them.
    """

    outputs: Sequence[Sequence[int]] | None = None
    convolution: int = 0
    matrix: int = 0
    multiply: int = 0
    interpolation: int = 0


UserRule = Callable[[Sequence[Shape | None], Mapping[str, Any]], Cost]
_RULES: dict[str, UserRule] = {}
_RULES_OF_CALL = ContextVar("rules", default=_RULES)


def register_rule(name: str) -> Callable[[UserRule], UserRule]:
    """Decorates `rule(input_shapes, attributes) -> Cost` for the operator `domain::name`."""

    def register(rule: UserRule) -> UserRule:
        _RULES_OF_CALL.get()[name] = rule
        return rule

    return register


def custom_rule(name: str) -> UserRule | None:
    return _RULES_OF_CALL.get().get(name)


def apply_rule(
    rule: UserRule, input_shapes: Sequence[Shape | None], attributes: Mapping[str, Any]
) -> tuple[Declared, list[Shape] | None]:
    try:
        cost = rule(input_shapes, attributes)
        if not isinstance(cost, Cost):
            raise TypeError(f"it returned {type(cost).__name__}, not nncomplexity.Cost")
        macs = _counts([cost.convolution, cost.matrix, cost.multiply, cost.interpolation])
        return Declared(*macs), None if cost.outputs is None else [_counts(shape) for shape in cost.outputs]
    except Exception as error:
        name = getattr(rule, "__name__", rule)
        raise InputError(f"The rule '{name}' failed: {type(error).__name__}: {error}. Correct it.") from error


def _counts(values: Sequence[int]) -> Shape:
    counts = tuple(map(operator.index, values))
    if min(counts, default=0) < 0:
        raise ValueError(f"it gave a negative number among {counts}")
    return counts


@contextmanager
def rules_from(files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Iterator[None]:
    """Run Python files that call `register_rule`. What is registered inside ends with the block."""
    rules, imported = dict(_RULES_OF_CALL.get()), set(sys.modules)
    token = _RULES_OF_CALL.set(rules)
    try:
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            try:
                runpy.run_path(os.fspath(file))
            except Exception as error:
                raise InputError(f"--rules {file} failed: {type(error).__name__}: {error}.") from error
        yield
    finally:
        _RULES_OF_CALL.reset(token)
        # A module that registers rules when it is imported must do so again in the next call.
        for module in {getattr(rule, "__module__", "") for rule in rules.values()} - imported:
            sys.modules.pop(module, None)
