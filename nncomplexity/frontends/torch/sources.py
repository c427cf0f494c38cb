"""From `file.py:name`, `package.module:name` or a saved file to a module."""

import importlib
import importlib.util
import inspect
import sys
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from nncomplexity.errors import InputError, listing, suggestion
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.methods import OnCpu
from nncomplexity.frontends.torch.saved import SAVED_ENDINGS, Opened, load_weights, open_saved
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.state import seeded


@dataclass(frozen=True)
class Source:
    text: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    weights: str | None = None
    trust: bool = False

    def open(self, device: str = "cpu") -> Opened:
        with _as_if_run_alone(device):
            if Path(self.text).suffix.lower() in SAVED_ENDINGS and ".py:" not in self.text.lower():
                if self.arguments:
                    raise InputError(
                        f"{self.text} holds a finished model, so it takes no constructor arguments."
                    )
                opened = open_saved(Path(self.text), self.trust)
            else:
                opened = self._build()
            opened.module = unwrapped(opened.module)
            if self.weights:
                opened.notes += load_weights(opened.module, Path(self.weights), self.trust)
                opened.files.append(Path(self.weights))
        return opened

    def _build(self) -> Opened:
        where, _, name = self.text.rpartition(":")
        if self.text.lower().endswith(".py"):
            where, name = self.text, ""
        if not where:
            raise InputError(
                f"'{self.text}' names no PyTorch model. Write file.py:name or package.module:name."
            )
        code = _import(where)
        found: Any = code
        for part in name.strip().split("."):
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
        opened = Opened(name.strip(), found, [Path(file)] if file else [])
        match found:
            case nn.Module():
                pass
            case (nn.Module() as module, args):
                opened.module, opened.args = module, args
            case (nn.Module() as module, args, Mapping() as kwargs):
                opened.module, opened.args, opened.kwargs = module, args, kwargs
            case _:
                raise InputError(
                    f"{self.text} gives a {type(found).__name__}. It must be a torch.nn.Module, its class, or a "
                    "function that returns a module or (module, example_args)."
                )
        return opened

    def _called(self, factory: Any) -> Any:
        try:
            signature = inspect.signature(factory)
            signature.bind(**self.arguments)
        except TypeError as error:
            raise InputError(
                f"{self.text} cannot be built: {error}. It takes {listing(signature.parameters, 25) or 'nothing'}. "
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
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(seeded())
        if device == "cpu":
            stack.enter_context(OnCpu())
        stack.callback(setattr, sys, "argv", sys.argv)
        sys.argv = sys.argv[:1]  # Training scripts parse their options on import.
        yield


def _import(where: str) -> ModuleType:
    is_file = where.lower().endswith(".py")
    if is_file and not Path(where).is_file():
        raise InputError(f"{where} does not exist. Check the path.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return _import_file(Path(where).resolve()) if is_file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        remedy = " Install it, or check the name." if isinstance(error, ModuleNotFoundError) else ""
        raise InputError(f"{where} could not be imported: {failure_text(error)}.{remedy}") from error


def _import_file(path: Path) -> ModuleType:
    """Inside its package, if it has one, so that relative imports work. Its neighbours can be imported."""
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts, root = [root.name, *parts], root.parent
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    name = ".".join(parts).removesuffix(".__init__")
    if len(parts) > 1 and _resolves_to(parts[0], root / parts[0] / "__init__.py"):
        return importlib.import_module(name)
    if not _resolves_to(path.stem, path):  # Such as two proposals' files, both called model.py.
        name = f"{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _resolves_to(name: str, file: Path) -> bool:
    spec = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    return bool(spec and spec.origin and Path(spec.origin).resolve() == file)
