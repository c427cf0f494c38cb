"""Compiling loops with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, **options: Any) -> Function:
    """Free to run in several threads, and cached between runs."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # No folder can be written to, as in a read-only container.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
