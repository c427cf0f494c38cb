"""Puts back what a model's code changed in Python objects: mode, attributes, hooks, caches, random state.

Tensors need no such care in a shape-only run, because no operator really writes to them.
"""

import itertools
import random
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from operator import is_
from types import FunctionType
from typing import Any, NamedTuple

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


ABSENT = "nothing is there"


class Change(NamedTuple):
    """Of one entry of a dictionary, or of a whole list or set: then `new` is the `owner` itself."""

    owner: Any
    key: Any
    old: Any
    new: Any


class Snapshot:
    def __init__(self, roots: Sequence[object]) -> None:
        self._empty: list[Any] = []
        """A dozen tables of hooks in each module: checked all at once."""
        self._saved: list[tuple[Any, list[Any]]] = []
        self._views: list[Any] = []
        """The saved containers, with a dictionary's keys and values apart, to compare them all at once."""
        self._scripts: list[tuple[nn.Module, dict[str, Any]]] = []
        self.modules: list[nn.Module] = []
        """With those that are kept in plain lists."""
        self.functions: list[FunctionType] = []
        self.tensors: list[torch.Tensor] = []
        self._last_changes: list[tuple[Any, list[Any]]] | None = None
        self.objects: list[object] = []
        self.has_iterator = False
        """An endless one, whose position can be neither read nor put back."""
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
        self._lengths = list(map(len, self._views))
        self._entries = list(itertools.chain.from_iterable(self._views))
        self._in_training = [vars(each) for each in self.modules if vars(each).get("training") is True]

    def _save(self, value: Any) -> Any:
        """Returns what `value` holds."""
        if isinstance(value, nn.Module):
            self.modules.append(value)
            self.objects.append(value)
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
                self._views += (value, value.values()) if isinstance(value, dict) else (value,)
            return parts
        if isinstance(value, FunctionType):
            self.functions.append(value)
            self.objects.append(value)
        self.has_iterator |= isinstance(value, itertools.count | itertools.cycle)
        if not is_record(value):
            return ()
        self.objects.append(value)
        return (vars(value),)

    def _set_training(self) -> list[dict[str, Any]]:
        """Undoes evaluation mode, which is our own doing and changes every module."""
        switched = [each for each in self._in_training if each.get("training") is False]
        for attributes in switched:
            attributes["training"] = True
        return switched

    def _is_as_saved(self) -> bool:
        entries = itertools.chain.from_iterable(self._views)
        return list(map(len, self._views)) == self._lengths and all(map(is_, entries, self._entries))

    def _changed(self) -> Iterator[tuple[Any, list[Any]]]:
        for container in filter(None, self._empty):
            yield container, []
        if self._is_as_saved():
            return
        for container, saved in self._saved:
            now = [*container, *container.values()] if isinstance(container, dict) else container
            if len(now) != len(saved) or not all(map(is_, now, saved)):
                yield container, saved

    @cached_property
    def _containers(self) -> set[int]:
        return {*map(id, self._empty), *(id(each) for each, _ in self._saved), *map(id, self.objects)}

    def holds(self, value: object) -> bool:
        """Whether `changes` would show any change of this object."""
        return id(value) in self._containers

    def changes(self, is_last: bool = False) -> Iterator[Change]:
        """`is_last` promises that nothing changes before `restore`, which then need not look again."""
        switched = self._set_training()
        changed = list(self._changed())
        for attributes in switched:
            attributes["training"] = False
        self._last_changes = changed if is_last else None
        for container, saved in changed:
            if not isinstance(container, dict):
                yield Change(container, None, saved, container)
                continue
            values = saved[len(saved) // 2 :]
            before = dict(zip(saved, values, strict=False))
            for key, new in container.items():
                if (old := before.pop(key, ABSENT)) is not new and (new is not False or key != "training"):
                    yield Change(container, key, old, new)
            yield from (Change(container, key, old, ABSENT) for key, old in before.items())
        for module, attributes in self._scripts:
            for name, new in private.script_attributes(module).items():
                if (
                    new is not attributes[name]
                    and name != "training"
                    and not isinstance(new, torch.ScriptObject)
                ):
                    yield Change(module, name, attributes[name], new)

    def is_up_to_date(self) -> bool:
        """Much quicker than taking a new snapshot."""
        return not self._scripts and not any(self._changed())

    def restore(self) -> None:
        changed, self._last_changes = self._last_changes, None
        self._set_training()
        for container, saved in self._changed() if changed is None else changed:
            _refill(container, saved)
        for module, attributes in self._scripts:
            for name, value in attributes.items():
                private.set_script_attribute(module, name, value)


def _refill(container: Any, saved: list[Any]) -> None:
    container.clear()
    if type(container) is dict:
        container.update(zip(saved, saved[len(saved) // 2 :], strict=False))
    elif isinstance(container, dict):
        for key, value in zip(saved, saved[len(saved) // 2 :], strict=False):
            container[key] = value
    elif isinstance(container, set):
        container.update(saved)
    else:
        container.extend(saved)


def reseed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


@contextmanager
def seeded() -> Iterator[None]:
    """The same random numbers in every run, and the user's own sequences left where they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    reseed()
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
