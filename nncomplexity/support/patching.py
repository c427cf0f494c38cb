"""Replacing another library's attributes for a while."""

from contextlib import ExitStack
from typing import Any

MISSING = object()


def swap(owner: Any, name: Any, value: Any) -> Any:
    """Sets a dictionary's item or an object's own attribute. Returns what it was. MISSING stands for none."""
    is_table = isinstance(owner, dict)
    old = (owner if is_table else vars(owner)).get(name, MISSING)
    if value is not MISSING:
        owner.__setitem__(name, value) if is_table else setattr(owner, name, value)
    elif old is not MISSING:
        owner.pop(name) if is_table else delattr(owner, name)
    return old


def replace_attribute(undo: ExitStack, owner: object, name: str, value: object) -> None:
    """The old value comes back when `undo` is closed."""
    undo.callback(swap, owner, name, swap(owner, name, value))
