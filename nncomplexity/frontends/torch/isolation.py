"""A model's code runs as if it had the process to itself, and leaves the process as it was."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.importing import ProjectModules
from nncomplexity.frontends.torch.own_operators import operators_redefinable
from nncomplexity.frontends.torch.remarks import Remarks, warnings_kept
from nncomplexity.frontends.torch.settings import changed_since, current_settings, settings_applied
from nncomplexity.frontends.torch.state import seeded
from nncomplexity.frontends.torch.without_cuda import OnCpu, without_cuda
from nncomplexity.support.patching import MISSING, replace_attribute, swap
from nncomplexity.support.threads import OwnThreads

ONE_AT_A_TIME = threading.RLock()
"""What is swapped here belongs to the whole process, so models in several threads take turns."""
_LAYERS = [each for each in vars(nn).values() if isinstance(each, type)]
_PATCHABLE: list[Any] = [torch, torch.Tensor, nn, nn.functional, nn.init, *_LAYERS]


class Surroundings:
    """One model's modules, settings and patches. They are in place only while its code runs."""

    def __init__(self, project: ProjectModules | None = None) -> None:
        self._project = project
        self._settings: dict[str, Any] = {"path": project.path, "argv": sys.argv[:1]} if project else {}
        """Training scripts parse their options on import, so they get none."""
        self._patches: list[tuple[Any, Any, Any]] = []

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(settings_applied(self._settings))
            if self._project:
                stack.enter_context(self._project.entered())
            for owner, name, value in self._patches:
                replace_attribute(stack, owner, name, value)
            yield

    @contextmanager
    def entered(self, remarks: Remarks, on_cpu: bool = True) -> Iterator[None]:
        """The model's code may run inside. What it says goes to `remarks`."""
        with ONE_AT_A_TIME, ExitStack() as stack:
            threads = OwnThreads()
            stack.enter_context(redirect_stdout(_Diverted(sys.stdout, threads)))
            stack.enter_context(redirect_stderr(sys.stderr))  # In case the code replaces it.
            stack.enter_context(warnings_kept(remarks.warnings, threads))
            stack.enter_context(seeded())
            if on_cpu:
                stack.enter_context(without_cuda(threads)).questions = remarks.questions
            stack.enter_context(self.applied())
            yield

    @contextmanager
    def being_built(self, remarks: Remarks, on_cpu: bool) -> Iterator[None]:
        """As `entered`, and what the code changes inside holds again whenever it runs later."""
        with self.entered(remarks, on_cpu), operators_redefinable(), OnCpu() if on_cpu else ExitStack():
            settings, members = current_settings(), [dict(vars(owner)) for owner in _PATCHABLE]
            try:
                yield
            finally:
                self._settings |= changed_since(settings)
                for owner, name, old in [*_patches_of_torch(members), *self._registrations()]:
                    self._patches.append((owner, name, swap(owner, name, old)))

    def _registrations(self) -> list[tuple[Any, Any, Any]]:
        """The project's classes in a library's registry, which would refuse them when they come again."""
        assert self._project
        modules = self._project.loaded_modules()
        named = {id(each): each for module in modules.values() for each in _members(module)}.values()
        foreign = (each for each in named if not isinstance(each, type | ModuleType | nn.Module))
        tables = (part for each in foreign if _home(type(each)) not in modules for part in _members(each))
        return [
            (table, name, MISSING)
            for table in {id(each): each for each in tables if type(each) is dict}.values()
            for name, value in table.items()
            if _home(value) in modules
        ]


def _members(value: object) -> list[Any]:
    members = getattr(value, "__dict__", None)
    return list(members.values()) if isinstance(members, dict) else []


def _home(value: object) -> str:
    """The name of the module in which a class or a function was written."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str(value.__module__) if isinstance(value, type) else ""


def _patches_of_torch(before: list[dict[str, Any]]) -> Iterator[tuple[Any, str, Any]]:
    """Such as `nn.Conv2d = QuantisedConv`. Parts of PyTorch that load late patch it too, and must stay."""
    for owner, old in zip(_PATCHABLE, before, strict=True):
        for name, value in vars(owner).items():
            if (
                name in old
                and old[name] is not value
                and callable(value)
                and not _home(value).startswith("torch._")
            ):
                yield owner, name, old[name]


class _Diverted:
    """Standard output is the report's, so the model prints to standard error. Not so other threads."""

    def __init__(self, stream: Any, threads: OwnThreads) -> None:
        self._stream, self._errors, self._threads = stream, sys.stderr, threads

    def __getattr__(self, name: str) -> Any:
        members = vars(self)
        if not members:  # While it is being copied.
            raise AttributeError(name)
        return getattr(self._errors if self._threads.include_current() else self._stream, name)
