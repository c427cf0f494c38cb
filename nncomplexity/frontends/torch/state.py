"""Puts back what a model's code changed in Python objects: mode, attributes, hooks, caches, random state.

Tensors need no such care in a shape-only run, because no operator really writes to them.
"""

import random
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import is_
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import nn

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.nesting import is_record

LARGEST_CONTAINER = 100_000
MOST_LEVELS = 4
"""Below a module. Further down lie a trainer's data sets and the like."""
_ATOMS = frozenset({bool, int, float, str, type(None), nn.Parameter, torch.Tensor})
_COLLECTIONS = frozenset({dict, OrderedDict, set, list})


class Snapshot:
    def __init__(self, roots: Sequence[object]) -> None:
        self._empty: list[Any] = []
        """A dozen tables of hooks in each module: checked all at once."""
        self._saved: list[tuple[Any, list[Any]]] = []
        self._scripts: list[tuple[nn.Module, dict[str, Any]]] = []
        self.modules: list[nn.Module] = []
        """With those that are kept in plain lists."""
        self.functions: list[FunctionType] = []
        self.tensors: list[torch.Tensor] = []
        seen: set[int] = set()
        pending = deque((root, 0) for root in roots)
        while pending:
            value, level = pending.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, nn.Module):
                level = 0
            for part in self._save(value) if level <= MOST_LEVELS else ():
                kind = type(part)
                if kind in _ATOMS:
                    if kind is nn.Parameter or kind is torch.Tensor:
                        self.tensors.append(part)
                elif kind in _COLLECTIONS and not part:
                    self._empty.append(part)
                elif kind is not tuple or (part and type(part[-1]) is not int) or len(part) > 3:
                    pending.append((part, level + 1))

    def _save(self, value: Any) -> Any:
        """Returns what `value` holds."""
        if isinstance(value, nn.Module):
            self.modules.append(value)
            if isinstance(value, torch.jit.ScriptModule):
                self._scripts.append((value, private.script_attributes(value)))
                parameters, buffers = private.own_tensors(value)
                return [part for _, part in (*private.children(value), *parameters, *buffers)]
            value = vars(value)
        if isinstance(value, dict | list | set | deque | tuple):
            if len(value) > LARGEST_CONTAINER:
                return ()
            parts = list(value.values() if isinstance(value, dict) else value)
            if not isinstance(value, tuple):
                self._saved.append((value, [*value, *parts] if isinstance(value, dict) else parts))
            return parts
        if isinstance(value, FunctionType):
            self.functions.append(value)
        return (vars(value),) if is_record(value) else ()

    def _changed(self) -> Iterator[tuple[Any, list[Any]]]:
        for container in filter(None, self._empty):
            yield container, []
        for container, saved in self._saved:
            now = [*container, *container.values()] if isinstance(container, dict) else container
            if len(now) != len(saved) or not all(map(is_, now, saved)):
                yield container, saved

    def is_up_to_date(self) -> bool:
        """Much quicker than taking a new snapshot."""
        return not self._scripts and not any(self._changed())

    def restore(self, wanted: Callable[[Any], bool] = lambda container: True) -> None:
        for container, saved in self._changed():
            if wanted(container):
                _refill(container, saved)
        for module, attributes in self._scripts:
            for name, value in attributes.items():
                private.set_script_attribute(module, name, value)


def _refill(container: Any, saved: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(saved, saved[len(saved) // 2 :], strict=False):
            container[key] = value
    elif isinstance(container, set):
        container.update(saved)
    else:
        container.extend(saved)


@contextmanager
def seeded() -> Iterator[None]:
    """The same random numbers in every run, and the user's own sequences left where they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def set_evaluation_mode(modules: Sequence[nn.Module]) -> None:
    """Through the model's own `train` method, which may re-fuse its branches. The root comes first."""
    overrides_train = any(type(module).train is not nn.Module.train for module in modules)
    for module in modules:
        if overrides_train and getattr(module, "training", False):
            with suppress(NotImplementedError):  # An exported program keeps the mode of its export.
                module.eval()
        if getattr(module, "training", False):
            if isinstance(module, torch.jit.ScriptModule):
                module.training = False
            else:
                vars(module)["training"] = False
