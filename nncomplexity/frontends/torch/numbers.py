"""What `.item()` gives for a value of the data: a number that decides nothing until it is compared."""

import builtins
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.unknowns import ARITHMETIC, MIRRORED, Term

_BINARY = (*ARITHMETIC, "and", "or", "xor")
_ABSENT = object()


class UnknownNumber(torch.Tensor):
    """It is a tensor without axes, because PyTorch accepts one wherever it accepts a number."""

    nn_term: Term
    nn_latest: list[Any]
    """Holds the tracer of the current run: a module may keep a number from one call to the next."""

    __torch_function__ = private.NO_TORCH_FUNCTION

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        tracer = next(each for each in args if type(each) is UnknownNumber).nn_run
        if tracer.is_running:  # The model started a thread.
            return tracer.__torch_dispatch__(func, types, args, kwargs)
        return func(
            *(torch.tensor(math.nan) if type(each) is UnknownNumber else each for each in args), **kwargs
        )

    @property
    def nn_run(self) -> Any:
        return self.nn_latest[0]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int if self.nn_term.is_whole else float

    def nn_apply(self, operation: str, *parts: Any) -> Any:
        terms: list[Any] = []
        for part in parts:
            if type(part) is UnknownNumber:
                terms.append(part.nn_term)
            elif isinstance(part, numbers.Real | np.bool_):
                terms.append(part.item() if isinstance(part, np.generic) else part)
            else:
                return NotImplemented
        return self.nn_run.number(operation, terms)

    def item(self) -> Any:
        return self

    tolist = __pos__ = __copy__ = item

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __bool__(self) -> bool:
        return bool(self.nn_run.truth_of(self))

    def __float__(self) -> float:
        return float(self.nn_run.plain_number(self, "float"))

    def __int__(self) -> int:
        return int(self.nn_run.plain_number(self, "trunc"))

    def __index__(self) -> int:
        if not self.nn_term.is_whole:
            raise TypeError("'float' object cannot be interpreted as an integer")
        return int(self)

    def __hash__(self) -> int:
        return hash(self.nn_run.plain_number(self, "float")) if self.nn_term.is_whole else id(self)

    def __round__(self, digits: int | None = None) -> Any:
        return self.nn_apply("round", self) if digits is None else self.nn_run.function_of([self], False)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.array(self.nn_run.plain_number(self, "float"))

    def __array_ufunc__(self, function: Any, method: str, *parts: Any, **kwargs: Any) -> Any:
        return _on_numbers(getattr(function, method))(*parts, **kwargs)

    def __format__(self, spec: str) -> str:
        return str(self.nn_run.text_of(self, spec))

    def __repr__(self) -> str:  # type: ignore[override]
        return format(self)


def _define(method: str, operation: str, order: int = 1) -> None:
    setattr(
        UnknownNumber,
        f"__{method}__",
        lambda self, *other: self.nn_apply(operation, *(self, *other)[::order]),
    )


for _name in (*_BINARY, *MIRRORED, "neg", "abs", "trunc", "floor", "ceil"):
    _define(_name, _name)
for _name in _BINARY:
    _define(f"i{_name}", _name)
    _define(f"r{_name}", _name, -1)


def _is_unknown(value: Any) -> bool:
    kind = type(value)
    return kind is UnknownNumber or (
        kind is Shadow and value.nn_run.is_running and value.nn_run.is_unknown(value)
    )


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `math` or NumPy. Of unknown numbers, it gives another one."""

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        parts = [part for each in args for part in (each if type(each) in (list, tuple) else [each])]
        unknown = [part for part in parts if _is_unknown(part)]
        if not unknown:
            return function(*args, **kwargs)
        tracer = unknown[0].nn_run
        if function in (math.floor, math.ceil, math.trunc):
            return tracer.number(function.__name__, [tracer.term_of(unknown[0])])

        def plain(value: Any, make: Callable[[Any], Any]) -> Any:
            if type(value) in (list, tuple):
                return [plain(part, make) for part in value]
            return make(value) if _is_unknown(value) else value

        with np.errstate(all="ignore"):
            try:
                sample = function(*plain(args, lambda each: 0.5), **kwargs)
            except (ValueError, TypeError):
                sample = None
        is_known = all(type(each) is UnknownNumber and each.nn_term.is_known for each in unknown)
        if is_known or not isinstance(sample, numbers.Real | np.bool_):
            return function(*plain(args, lambda each: tracer.plain_number(each, "float")), **kwargs)
        return tracer.function_of(unknown, isinstance(sample, numbers.Integral | np.bool_))

    return wrapped


class _Library:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        is_function = callable(found) and not isinstance(found, type | np.ufunc)
        return _on_numbers(found) if is_function else found


class _Conversion(type):
    """Stands for `int` or `float`, which must return the plain type, and so would lose an unknown number."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        plain = cls.__bases__[0]
        if (
            len(args) == 1
            and _is_unknown(args[0])
            and (type(args[0]) is UnknownNumber or args[0].numel() == 1)
        ):
            tracer = args[0].nn_run
            return tracer.number("trunc" if plain is int else "float", [tracer.term_of(args[0])])
        return plain(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.__bases__[0])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[0]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[0])


def _stand_in(value: Any) -> Any:
    if value is int or value is float:
        return _Conversion(value.__name__, (value,), {"dtype": np.dtype(value)})
    if value is math or value is np:
        return _Library(value)
    return _on_numbers(value) if getattr(value, "__self__", None) is math else None


class Replacements:
    """Names in the model's own files that stand for something else while it is traced."""

    def __init__(self) -> None:
        self._wanted: dict[tuple[int, str], tuple[dict[str, Any], Any]] = {}

    def add(self, space: dict[str, Any], name: str, stand_in: Any) -> None:
        self._wanted[id(space), name] = (space, stand_in)

    def add_conversions(self, space: dict[str, Any], names: Iterable[str]) -> bool:
        """For those of the names that take plain numbers only. Returns whether there is a new one."""
        count = len(self._wanted)
        for name in names:
            stand_in = _stand_in(space.get(name, getattr(builtins, name, None)))
            if stand_in is not None and (id(space), name) not in self._wanted:
                self.add(space, name, stand_in)
        return len(self._wanted) > count

    @contextmanager
    def in_place(self) -> Iterator[None]:
        before = [(space, name, space.get(name, _ABSENT)) for (_, name), (space, _) in self._wanted.items()]
        for (_, name), (space, stand_in) in self._wanted.items():
            space[name] = stand_in
        try:
            yield
        finally:
            for space, name, value in before:
                if value is _ABSENT:
                    del space[name]
                else:
                    space[name] = value
