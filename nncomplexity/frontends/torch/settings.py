"""What a model's code can change for the whole process, and how to put each thing back."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nncomplexity.frontends.origins import is_package_folder
from nncomplexity.support.patching import MISSING

Setting = tuple[Callable[[], Any], Callable[[Any], object]]
"""How to read it, and how to write it."""


def _attribute(owner: object, name: str) -> Setting:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _list(owner: object, name: str) -> Setting:
    """Changed in place, since others may hold the list."""
    return lambda: list(getattr(owner, name)), lambda items: getattr(owner, name).__setitem__(
        slice(None), items
    )


def _set_path(folders: list[str]) -> None:
    """A library that was imported meanwhile stays loaded, and needs the folders that it has added."""
    added = [each for each in sys.path if each not in folders and is_package_folder(Path(str(each)))]
    sys.path[:] = [*folders, *added]


def _set_environment(values: dict[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values.items() - os.environ.items())


SETTINGS: dict[str, Setting] = {
    "folder": (os.getcwd, os.chdir),
    "path": (lambda: list(sys.path), _set_path),
    "argv": _list(sys, "argv"),
    "environment": (os.environ.copy, _set_environment),
    "recursion": (sys.getrecursionlimit, sys.setrecursionlimit),
    "log handlers": _list(logging.root, "handlers"),
    "log level": (lambda: logging.root.level, logging.root.setLevel),
    "NumPy's errors": (np.geterr, lambda modes: np.seterr(**modes)),
    "type": (torch.get_default_dtype, torch.set_default_dtype),
    "gradients": (torch.is_grad_enabled, torch.set_grad_enabled),
    "anomalies": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    "threads": (torch.get_num_threads, torch.set_num_threads),
    "determinism": (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    "products": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "quantised engine": _attribute(torch.backends.quantized, "engine"),
    **{
        f"cuDNN {name}": _attribute(torch.backends.cudnn, name)
        for name in ("enabled", "benchmark", "deterministic", "allow_tf32")
    },
}


def current_settings() -> dict[str, Any]:
    values = {}
    for name, (read, _) in SETTINGS.items():
        # The folder may be deleted, and PyTorch tells no precision once its old and new switches are mixed.
        with suppress(OSError, RuntimeError):
            values[name] = read()
    return values


def changed_since(before: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in current_settings().items() if before.get(name, value) != value}


@contextmanager
def settings_applied(values: Mapping[str, Any]) -> Iterator[None]:
    """Afterwards every setting is as before, also those that were changed inside."""
    before = current_settings()
    try:
        for name, value in values.items():
            SETTINGS[name][1](value)
        yield
    finally:
        now = current_settings()
        for name, value in before.items():
            if now.get(name, MISSING) != value:
                SETTINGS[name][1](value)
