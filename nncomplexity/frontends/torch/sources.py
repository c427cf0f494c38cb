"""From `file.py:name`, `package.module:name` or a saved file to a module."""

import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from nncomplexity.frontends.sources import is_python
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.checkpoints import Opened, load_weights, open_saved
from nncomplexity.frontends.torch.importing import imported
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.state import seeded
from nncomplexity.frontends.torch.without_cuda import OnCpu, without_cuda
from nncomplexity.support.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Source:
    text: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    weights: str | None = None
    trust: bool = False

    def open(self, device: str = "cpu") -> Opened:
        with _as_if_run_alone(device):
            if not is_python(self.text) and not self.text.lower().endswith(".py"):
                if self.arguments:
                    raise InputError(
                        f"{self.text} holds a finished model, so it takes no constructor arguments."
                    )
                opened = open_saved(Path(self.text), self.trust)
            else:
                where, _, name = self.text.rpartition(":") if is_python(self.text) else (self.text, "", "")
                with imported(where) as code:
                    opened = self._build(code, where, name)
            opened.module = unwrapped(opened.module)
            if self.weights:
                load_weights(opened.module, Path(self.weights), self.trust)
                opened.files.append(Path(self.weights))
        return opened

    def _build(self, code: ModuleType, where: str, name: str) -> Opened:
        found: Any = code
        for part in name.split("."):
            if not hasattr(found, part):
                problem = (
                    f"{where} has no '{name}'" if name else f"Say which model in {where}, as {where}:name"
                )
                raise InputError(f"{problem}. {suggestion(part, _candidates(found))}")
            found = getattr(found, part)
        if callable(found) and not isinstance(found, nn.Module):
            found = self._called(found)
        elif self.arguments:
            raise InputError(f"{self.text} is already built, so it takes no constructor arguments.")
        file = getattr(code, "__file__", None)
        opened = Opened(name, found, [Path(file)] if file else [])
        match found:
            case nn.Module():
                pass
            case (nn.Module() as module, args):
                opened.module, opened.args = module, args
            case (nn.Module() as module, args, Mapping() as kwargs):
                opened.module, opened.args, opened.kwargs = module, args, kwargs
            case _:
                raise InputError(
                    f"{self.text} gives a {type(found).__name__}. It must be a torch.nn.Module, its class, "
                    "or a function that returns a module or (module, example_args)."
                )
        return opened

    def _called(self, factory: Any) -> Any:
        try:
            signature = inspect.signature(factory)
            signature.bind(**self.arguments)
        except TypeError as error:
            takes = listing(signature.parameters, 25) or "nothing"
            raise InputError(
                f"{self.text} cannot be built: {error}. It takes {takes}. "
                "Give constructor arguments as --arg NAME=VALUE."
            ) from None
        except ValueError:  # Native code has no signature.
            pass
        try:
            return factory(**self.arguments)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.text} could not be built: {failure_text(error)}.") from error


def unwrapped(module: nn.Module) -> nn.Module:
    while isinstance(
        module := private.uncompiled(module), nn.DataParallel | nn.parallel.DistributedDataParallel
    ):
        module = module.module
    return module


def _candidates(space: Any) -> list[str]:
    public = {name: value for name, value in vars(space).items() if name[0] != "_" and callable(value)}
    own = [
        name
        for name, value in public.items()
        if getattr(value, "__module__", "") == getattr(space, "__name__", "")
    ]
    return [*own, *(name for name, value in public.items() if isinstance(value, nn.Module))] or list(public)


@contextmanager
def _as_if_run_alone(device: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(seeded())
        if device == "cpu":
            stack.enter_context(OnCpu())
            stack.enter_context(without_cuda())
        stack.callback(setattr, sys, "argv", sys.argv)
        sys.argv = sys.argv[:1]  # Training scripts parse their options on import.
        yield
