"""Tensors inside lists, dictionaries, dataclasses and other objects, as models take and return them."""

import copy
import dataclasses
import sys
from collections.abc import Callable, MutableMapping
from types import SimpleNamespace
from typing import Any

import torch

MOST_LEVELS = 16


def is_record(value: object) -> bool:
    """Whether this is an object that holds a model's data in attributes, as opposed to code or machinery."""
    kind = type(value)
    if kind is SimpleNamespace:
        return True
    package = str(kind.__module__).partition(".")[0]
    return (
        package not in sys.stdlib_module_names
        and package not in ("torch", "numpy", "nncomplexity")
        and not isinstance(value, type | torch.Tensor | torch.nn.Module)
        and hasattr(value, "__dict__")
    )


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, MutableMapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=False))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return (
        dict(vars(value)) if is_record(value) or isinstance(value, torch.distributions.Distribution) else {}
    )


def named_tensors(value: Any, name: str, within: tuple[int, ...] = ()) -> dict[str, torch.Tensor]:
    """The tensors in `value`, in order, with names such as `name.ref.0`."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    found: dict[str, torch.Tensor] = {}
    if id(value) not in within and len(within) < MOST_LEVELS:
        for key, part in _parts(value).items():
            found |= named_tensors(part, f"{name}.{key}", (*within, id(value)))
    return found


def with_tensors(value: Any, name: str, make: Callable[[str], Any], within: tuple[int, ...] = ()) -> Any:
    """A copy with `make(name)` for each tensor. Containers are new, so a model may change them."""
    if isinstance(value, torch.Tensor):
        return make(name)
    if id(value) in within or len(within) >= MOST_LEVELS:
        return value
    old = _parts(value)
    new = {key: with_tensors(part, f"{name}.{key}", make, (*within, id(value))) for key, part in old.items()}
    changed = {key: part for key, part in new.items() if part is not old[key]}
    is_container = isinstance(value, list | MutableMapping)
    if not changed and not is_container:
        return value
    if isinstance(value, tuple):
        return type(value)(*new.values()) if hasattr(value, "_fields") else type(value)(new.values())
    result = copy.copy(value)
    for key, part in changed.items():
        if is_container:
            result[key] = part
        else:
            object.__setattr__(result, key, part)
    return result
