"""State outside the module, such as a global frame counter or table of grids. A run must leave none."""

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from nncomplexity.frontends.torch.nesting import is_record
from nncomplexity.frontends.torch.state import ABSENT, Change, Snapshot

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
        self._bindings: list[tuple[Binding, str]] = []
        """Globals and class attributes, which code can point at something else."""
        self.spaces: list[dict[str, Any]] = []
        """The globals of that code."""
        seen: set[int] = set()
        pending, functions = list(code), 0
        while pending and functions < MOST_FUNCTIONS:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                functions += isinstance(value, FunctionType)
                pending += self._follow(value)
        self._bindings = list(
            {(id(each.owner), name): (each, name) for each, name in self._bindings}.values()
        )

    def _follow(self, value: Any) -> list[Any]:
        kind = type(value)
        if issubclass(kind, dict | list | set | deque):
            self._containers.append(value)
        elif kind in (staticmethod, classmethod):
            return [value.__func__]
        elif hasattr(kind, "cache_clear") and not _is_library(value.__module__):
            self._memoised.append(value)
            return [value.__wrapped__]
        elif issubclass(kind, type) and not _is_library(value.__module__):
            self._bindings += [(Binding(value), name) for name in vars(value)]
            members = [part for name, part in vars(value).items() if name != "__init__"]
            return [*value.__bases__, *members]
        elif kind is FunctionType:
            return (
                [vars(value)] if _is_library(value.__module__) and not vars(value) else self._mentioned(value)
            )
        elif is_record(value) or kind in (itertools.count, itertools.cycle):
            self._containers.append(value)
        return []

    def _mentioned(self, function: FunctionType) -> list[Any]:
        found: list[Any] = [vars(function), *vars(function).values()]
        if _is_library(function.__globals__.get("__name__")):
            return found
        names = set(_names(function.__code__))
        self.spaces += [function.__globals__] * ("len" in names and "len" not in function.__globals__)
        spaces = [function.__globals__]
        spaces += [
            vars(module)
            for name in names
            if type(module := function.__globals__.get(name)) is ModuleType
            and not _is_library(module.__name__)
        ]
        for space in spaces:
            for name in names & space.keys():
                self._bindings.append((Binding(space), name))
                if not isinstance(space[name], type) or space is function.__globals__:
                    found.append(space[name])
        for cell in function.__closure__ or ():
            self._bindings.append((Binding(cell), "cell_contents"))
            found.append(_bound_to(cell, "cell_contents"))
        return [*found, *(function.__defaults__ or ())]

    @contextmanager
    def kept_as_they_are(self) -> Iterator[None]:
        self._snapshot = Snapshot(self._containers)
        self._before = [_bound_to(each.owner, name) for each, name in self._bindings]
        self._sizes = [function.cache_info().misses for function in self._memoised]
        try:
            yield
        finally:
            self.reset()

    @property
    def has_iterator(self) -> bool:
        return self._snapshot.has_iterator

    def _rebound(self) -> Iterator[Change]:
        for (owner, name), old in zip(self._bindings, self._before, strict=True):
            new = _bound_to(owner.owner, name)
            if new is not old and old is not _MISSING:
                yield Change(owner, name, old, new)

    def changes(self) -> Iterator[Change]:
        """Since the context began."""
        yield from self._snapshot.changes()
        yield from self._rebound()

    def reset(self, changes: Iterable[Change] = ()) -> None:
        """To the start of the context, but with these changes of entries and names."""
        self._snapshot.restore()
        for owner, name, old, _ in list(self._rebound()):
            owner[name] = old
        for function, size in zip(self._memoised, self._sizes, strict=True):
            if function.cache_info().misses != size:
                function.cache_clear()
        for owner, name, _, new in changes:
            if new is ABSENT:
                del owner[name]
            elif new is not owner:
                owner[name] = new


class Binding(NamedTuple):
    owner: Any

    def __setitem__(self, name: str, value: Any) -> None:
        if type(self.owner) is dict:
            self.owner[name] = value
        else:
            setattr(self.owner, name, value)


def _bound_to(owner: Any, name: str) -> Any:
    if type(owner) is dict:
        return owner.get(name, _MISSING)
    try:
        return vars(owner).get(name, _MISSING) if isinstance(owner, type) else getattr(owner, name)
    except ValueError:  # An empty cell.
        return _MISSING


def caches_of(snapshot: Snapshot) -> Caches:
    return Caches([*dict.fromkeys(map(type, snapshot.objects)), *snapshot.functions])
