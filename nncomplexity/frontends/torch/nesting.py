"""Tensors inside lists, dictionaries, dataclasses and other objects, as models take and return them."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch

MOST_LEVELS = 16
LONGEST_LIST = 10_000
ABSENT = object()
"""A gap in a list that is being filled."""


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


def named_parts(value: Any, name: str, levels: int) -> Iterator[tuple[str, Any]]:
    """`value` and all that it holds, down to so many levels."""
    yield name, value
    for key, part in _parts(value).items() if levels else ():
        yield from named_parts(part, f"{name}.{key}", levels - 1)


def with_tensors(value: Any, name: str, make: Callable[[str], Any], within: tuple[int, ...] = ()) -> Any:
    """A copy with `make(name)` for each tensor. Containers are new, so a model may change them."""
    if isinstance(value, torch.Tensor):
        return make(name)
    if id(value) in within or len(within) >= MOST_LEVELS:
        return value
    old = _parts(value)
    new = {key: with_tensors(part, f"{name}.{key}", make, (*within, id(value))) for key, part in old.items()}
    changed = {key: part for key, part in new.items() if part is not old[key]}
    return _with_parts(value, old, changed) if changed or isinstance(value, list | MutableMapping) else value


def _with_parts(value: Any, old: dict[Any, Any], changed: dict[Any, Any]) -> Any:
    if isinstance(value, tuple):
        items = (old | changed).values()
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    result = copy.copy(value)
    for key, part in changed.items():
        if isinstance(value, list | MutableMapping):
            result[key] = part
        else:
            object.__setattr__(result, key, part)
    return result


def with_part(value: Any, path: Sequence[str], part: Any) -> Any:
    """A copy with `part` at the path. Where nothing is yet, a number makes a list and a name a dict."""
    if not path:
        return part
    step, *rest = path
    if value is None or value is ABSENT:
        value = [] if step.isdecimal() else {}
    old = _parts(value)
    key = next((key for key in old if str(key) == step), step)
    if type(value) in (list, tuple) and step.isdecimal():
        if int(step) >= LONGEST_LIST:
            raise ValueError(f"a list may have up to {LONGEST_LIST:,} items")
        items = [*value, *[ABSENT] * (int(step) + 1 - len(value))]
        items[int(step)] = with_part(items[int(step)], rest, part)
        return type(value)(items)
    if key not in old and not isinstance(value, MutableMapping):
        raise ValueError(f"a {type(value).__name__} has no part '{step}'")
    return _with_parts(value, old, {key: with_part(old.get(key), rest, part)})
