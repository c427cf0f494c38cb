"""Replacing another library's attributes for a while."""

from contextlib import ExitStack


def replace_attribute(undo: ExitStack, owner: object, name: str, value: object) -> None:
    """The old value comes back when `undo` is closed."""
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)
