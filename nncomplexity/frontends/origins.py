"""Whether code is the user's own or an installed library's."""

import inspect
import os
import sys
import sysconfig
from functools import cache, partial
from pathlib import Path
from typing import Any

from nncomplexity.support.errors import InputError


@cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def is_package_folder(path: Path) -> bool:
    """Whether pip or the system has installed what lies here."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_library_file(path: Path) -> bool:
    return is_package_folder(path) or Path(os.path.realpath(path)).is_relative_to(_standard_library())


def file_of_code(code: Any) -> Path | None:
    """Where a function, a class or another callable was written. None for native code."""
    while isinstance(code := inspect.unwrap(code), partial):
        code = code.func
    if inspect.isroutine(code):
        name = getattr(code, "__globals__", {}).get("__file__")
    else:
        kind = code if isinstance(code, type) else type(code)
        name = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return Path(name) if name else None


def require_own_code(file: Path | None, project: list[Path], name: str) -> None:
    """A proposal file is data. It may hand arguments only to code in the `project`'s folders."""
    real = file and file.resolve()
    if not real or is_library_file(real) or not any(real.is_relative_to(each.resolve()) for each in project):
        raise InputError(
            f"{name} is not the project's own code, and calling it with arguments could run any program. "
            "Add --trust if you know the proposal file, or make the call in a Python file of your own."
        )
