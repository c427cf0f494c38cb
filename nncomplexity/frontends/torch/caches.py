"""Caches outside the module, such as a global table of warping grids. A run must leave nothing in them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.state import Snapshot

MOST_FUNCTIONS = 2000
_MISSING = object()


def _is_library(package: object) -> bool:
    top = str(package).partition(".")[0]
    return top in ("torch", "numpy", "nncomplexity", "einops") or top in sys.stdlib_module_names


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


class Caches:
    """Found by following the names that the model's code mentions."""

    def __init__(self, code: Iterable[object]) -> None:
        self._containers: list[Any] = []
        self._memoised: list[Any] = []
        self._bindings: list[tuple[Any, str]] = []
        """Globals and class attributes, which code can point at something else."""
        seen: set[int] = set()
        pending, functions = list(code), 0
        while pending and functions < MOST_FUNCTIONS:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                functions += isinstance(value, FunctionType)
                pending += self._follow(value)

    def _follow(self, value: Any) -> list[Any]:
        kind = type(value)
        if issubclass(kind, dict | list):
            self._containers.append(value)
        elif kind in (staticmethod, classmethod):
            return [value.__func__]
        elif hasattr(kind, "cache_clear") and not _is_library(value.__module__):
            self._memoised.append(value)
            return [value.__wrapped__]
        elif issubclass(kind, type) and not _is_library(value.__module__):
            self._bindings += [(value, name) for name in vars(value)]
            members = [part for name, part in vars(value).items() if name != "__init__"]
            return [*value.__bases__, *members]
        elif kind is FunctionType:
            return (
                [vars(value)] if _is_library(value.__module__) and not vars(value) else self._mentioned(value)
            )
        return []

    def _mentioned(self, function: FunctionType) -> list[Any]:
        found: list[Any] = [vars(function), *vars(function).values()]
        if _is_library(function.__globals__.get("__name__")):
            return found
        names = set(_names(function.__code__))
        spaces = [function.__globals__]
        spaces += [
            vars(module)
            for name in names
            if type(module := function.__globals__.get(name)) is ModuleType
            and not _is_library(module.__name__)
        ]
        for space in spaces:
            for name in names & space.keys():
                self._bindings.append((space, name))
                if not isinstance(space[name], type) or space is function.__globals__:
                    found.append(space[name])
        for cell in function.__closure__ or ():
            self._bindings.append((cell, "cell_contents"))
            found.append(_bound_to(cell, "cell_contents"))
        return [*found, *(function.__defaults__ or ())]

    @contextmanager
    def kept_free_of_tensors(self) -> Iterator[None]:
        """Other changes stay: they may be another thread's, or the user's own log of calls."""
        snapshot = Snapshot(self._containers)
        before = [_bound_to(owner, name) for owner, name in self._bindings]
        sizes = [function.cache_info().misses for function in self._memoised]
        try:
            yield
        finally:
            old = set(map(id, snapshot.tensors))

            def holds_new_tensor(value: Any) -> bool:
                return any(id(tensor) not in old for tensor in named_tensors(value, "").values())

            snapshot.restore(holds_new_tensor)
            for (owner, name), value in zip(self._bindings, before, strict=True):
                now = _bound_to(owner, name)
                if now is not value and value is not _MISSING and holds_new_tensor(now):
                    owner.__setitem__(name, value) if type(owner) is dict else setattr(owner, name, value)
            for function, size in zip(self._memoised, sizes, strict=True):
                if function.cache_info().misses != size:
                    function.cache_clear()


def _bound_to(owner: Any, name: str) -> Any:
    if type(owner) is dict:
        return owner.get(name, _MISSING)
    try:
        return vars(owner).get(name, _MISSING) if isinstance(owner, type) else getattr(owner, name)
    except ValueError:  # An empty cell.
        return _MISSING


def caches_of(snapshot: Snapshot) -> Caches:
    return Caches([*dict.fromkeys(map(type, snapshot.modules)), *snapshot.functions])
