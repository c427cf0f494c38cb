"""Work that leaves PyTorch: in extensions, through pointers, or in NumPy.

An entropy coder leaves PyTorch too, and is no loss: what it gives back are bytes or whole numbers. So the
sign of work that we cannot count is a real number that comes back.
"""

import ctypes
import functools
import importlib.machinery
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nncomplexity.frontends.torch.source_lines import place_now
from nncomplexity.frontends.torch.values import as_array, tensors_in
from nncomplexity.frontends.torch.watch import hooks
from nncomplexity.support.patching import replace_attribute

CUSTOM_OP = "Run the PyTorch version of that step, or wrap it with torch.library.custom_op and give --rules."
TORCH_FOLDER = str(Path(torch.__file__).parent) + os.sep


def _has_fractions(values: Any) -> bool:
    array = as_array(values) if isinstance(values, Tensor) else values
    return array.dtype.kind in "fc" and bool((array != np.rint(array)).any())


def _checksum(array: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def pointer_gap(tensor: Tensor, caller: str) -> str | None:
    if not tensor.is_floating_point() or caller.startswith(TORCH_FOLDER):
        return None
    return (
        f"A tensor's memory goes to native code at {place_now()}, where work cannot be counted. {CUSTOM_OP}"
    )


class Excursions:
    """The real numbers that have left PyTorch during one call."""

    def __init__(self) -> None:
        self._place = ""
        self._shared: list[tuple[Tensor, int, Any, int]] = []

    def leave(self, tensor: Tensor, returned: object) -> None:
        if not (tensor.is_floating_point() or tensor.is_complex()) or tensor.numel() < 2:
            return
        self._place = self._place or place_now() or "an operator"
        if isinstance(returned, np.ndarray):
            alias = tensor.detach()
            self._shared.append((alias, hooks.version_of(alias), returned, _checksum(returned)))

    def gap_on_arrival(self, values: Any) -> str | None:
        return self._gap() if self._place and _has_fractions(values) else None

    def gap_at_end(self) -> str | None:
        """An array shares the tensor's memory, so results can also come back by being written into it."""
        for tensor, version, array, checksum in self._shared:
            if hooks.version_of(tensor) == version and _checksum(array) != checksum and _has_fractions(array):
                return self._gap()
        return None

    def _gap(self) -> str:
        return (
            f"Values leave PyTorch at {self._place}, and real numbers come back, so there is work that "
            "cannot be counted. Write that step in PyTorch."
        )


class Extensions:
    """Wraps the functions of compiled modules that take tensors, until `undo` is closed."""

    def __init__(self, undo: ExitStack, on_gap: Callable[[str], None]) -> None:
        self._undo, self._on_gap = undo, on_gap
        self._blamed: dict[str, str] = {}
        modules = [each for each in list(sys.modules.values()) if isinstance(each, ModuleType)]
        # What torch.utils.cpp_extension loads is not in sys.modules, but some module holds it.
        held = {id(v): v for m in modules for v in list(vars(m).values()) if type(v) is ModuleType}
        wrappers: dict[int, Any] = {}
        for module in (held | {id(module): module for module in modules}).values():
            wrappers |= self._wrap_module(module)
        for module in modules if wrappers else ():
            for name, value in list(vars(module).items()):
                if id(value) in wrappers:
                    replace_attribute(undo, module, name, wrappers[id(value)])
        loader = importlib.machinery.ExtensionFileLoader
        execute = loader.exec_module

        def exec_module(loader: Any, module: ModuleType) -> None:
            execute(loader, module)
            self._wrap_module(module)

        replace_attribute(undo, loader, "exec_module", exec_module)

    def _wrap_module(self, module: ModuleType) -> dict[int, Any]:
        """Returns the wrappers by the id of what they replace."""
        wrappers = {}
        for owner, name, function in list(_functions_of(module)) if _takes_tensors(module) else ():
            wrappers[id(function)] = self._wrapped(function, f"{owner.__name__}.{name}")
            replace_attribute(self._undo, owner, name, wrappers[id(function)])
        return wrappers

    def _wrapped(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            with hooks.aside():
                given = [t for t in tensors_in([args, list(kwargs.values())]) if t.is_floating_point()]
                before = [] if name in self._blamed else [_checksum(as_array(t)) for t in given]
            returned = function(*args, **kwargs)
            with hooks.aside():
                made = [t for t in tensors_in(returned) if t.is_floating_point()]
                made += [t for t, old in zip(given, before, strict=False) if _checksum(as_array(t)) != old]
                if name not in self._blamed and any(map(_has_fractions, made)):
                    self._blamed[name] = f"{name} is native code, whose work cannot be counted. {CUSTOM_OP}"
            if name in self._blamed:
                self._on_gap(self._blamed[name])
            return returned

        return watched


def _takes_tensors(module: ModuleType) -> bool:
    """Only a library that is linked to PyTorch's can."""
    file = vars(module).get("__file__")
    if not isinstance(file, str) or not file.endswith((".so", ".pyd")) or file.startswith(TORCH_FOLDER):
        return False
    if sys.platform == "win32":
        return b"torch_python" in Path(file).read_bytes()
    try:
        library = ctypes.CDLL(file, os.RTLD_NOLOAD)
    except OSError:  # The file only stands for a module that another library holds.
        return False
    return hasattr(library, "THPVariableClass")  # This searches what the library is linked to as well.


def _functions_of(module: ModuleType) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    for name, value in vars(module).items():
        if isinstance(value, BuiltinFunctionType):
            yield module, name, value
        elif isinstance(value, ModuleType) and value.__name__.startswith(f"{module.__name__}."):
            yield from _functions_of(value)
        elif isinstance(value, type) and value.__module__ == module.__name__:
            for method, function in vars(value).items():
                is_public = not method.startswith("_") or method == "__call__"
                if is_public and type(function).__name__ == "instancemethod":
                    yield value, method, function
