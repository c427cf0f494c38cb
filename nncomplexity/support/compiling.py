"""Compiling loops with Numba."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])
CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)


class _OptionalCache(FunctionCache):
    """A full disk, or a cache that is gone or cut short, costs only the time to compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(*CACHE_FAULTS):
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        with suppress(OSError):
            self.flush()  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(*CACHE_FAULTS):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def jit(function: Function, **options: Any) -> Function:
    """Free to run in several threads, and cached between runs."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # No folder can be written to, as in a read-only container.
        dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)
