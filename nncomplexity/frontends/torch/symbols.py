"""What `.numpy()` gives for symbols on their way to an entropy coder: zeros that notice any real work."""

from collections.abc import Callable
from typing import Any

import numpy as np

MOVING = {
    *("array", "asarray", "ascontiguousarray", "concatenate", "stack", "hstack", "vstack", "split"),
    *("reshape", "ravel", "transpose", "squeeze", "expand_dims", "copy", "clip", "pad", "shape", "size"),
    *("max", "min", "amax", "amin", "zeros_like", "ones_like", "empty_like", "full_like", "save"),
}
PRODUCTS = (np.multiply, np.matmul, np.true_divide, np.power)


class Symbols(np.ndarray):
    element: Any
    """Stands for any one of the values."""
    escape: Callable[[], None]
    """Reports work that cannot be counted."""

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Symbols):
            self.element, self.escape = source.element, source.escape
            if self.dtype.kind == "f" != source.dtype.kind:
                self.escape()

    def _like(self, result: Any) -> Any:
        if not isinstance(result, np.ndarray):
            return self.element if isinstance(result, np.generic) else result
        symbols = result.view(Symbols)
        symbols.element, symbols.escape = self.element, self.escape
        return symbols

    def __array_ufunc__(self, function: Any, method: str, *parts: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if function in PRODUCTS:
            self.escape()
        options = {name: _plain(value) for name, value in kwargs.items()}
        return self._like(getattr(function, method)(*_plain(parts), **options))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in MOVING:
            self.escape()
        result = function(*_plain(args), **{name: _plain(value) for name, value in kwargs.items()})
        return result if function.__name__ in ("shape", "size") else self._like(result)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Symbols):
            self.escape()
        return self._like(np.asarray(self)[_plain(index)])

    def dot(self, *args: Any) -> Any:
        return np.dot(self, *args)

    def item(self, *position: Any) -> Any:
        return self.element

    def tolist(self) -> Any:
        return nested(self.shape, lambda count: [self.element] * count)

    def __bool__(self) -> bool:
        return bool(self.element)

    def __int__(self) -> int:
        return int(self.element)

    __index__ = __int__


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, Symbols) else 0 if hasattr(value, "nn_term") else value


def nested(shape: tuple[int, ...], row: Callable[[int], list[Any]]) -> Any:
    """Lists in lists, as `tolist` gives them."""
    if len(shape) < 2:
        return row(shape[0]) if shape else row(1)[0]
    return [nested(shape[1:], row) for _ in range(shape[0])]
