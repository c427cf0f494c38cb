"""From `file.py:name`, `package.module:name` or a saved file to a module."""

import importlib
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from nncomplexity.frontends.keywords import read_arg_file, split_arg_file
from nncomplexity.frontends.origins import file_of_code, require_own_code
from nncomplexity.frontends.sources import is_python
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.advice import advice_for
from nncomplexity.frontends.torch.checkpoints import Opened, load_weights, open_saved
from nncomplexity.frontends.torch.importing import ProjectModules
from nncomplexity.frontends.torch.isolation import ONE_AT_A_TIME, Surroundings
from nncomplexity.frontends.torch.nesting import named_tensors, with_tensors
from nncomplexity.frontends.torch.remarks import Remarks
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.options import Options
from nncomplexity.support.errors import InputError, listing, suggestion

NAMES_OF_THE_MODEL = ("class", "path", "type", "name", "target", "_target_")
"""With these keys a configuration file says which model to build. Few constructors take them."""


@dataclass(frozen=True)
class NamedModule:
    text: str
    options: Options

    def open(self, on_cpu: bool = True) -> Opened:
        where, _, name = self.text.rpartition(":") if is_python(self.text) else (self.text, "", "")
        is_file, options, remarks = where.lower().endswith(".py"), self.options, Remarks()
        if options.key and not options.weights and (is_file or name):
            raise InputError("--key picks a network in a checkpoint. Give the checkpoint with --weights.")
        with ONE_AT_A_TIME:  # Another thread's model may have changed the folder.
            if is_file and not Path(where).is_file():
                raise InputError(f"{where} does not exist. Check the path.")
            start, project = Path.cwd(), ProjectModules(Path(where).resolve() if is_file else None)
            from_file = read_arg_file(options.arg_file) if options.arg_file else {}
            surroundings = Surroundings(project)
            with remarks.added_to_failure(), surroundings.being_built(remarks, on_cpu):
                if is_file or name:
                    opened = self._build(_imported(project, where, is_file), where, name, from_file, start)
                else:
                    self._refuse_arguments("holds a finished model")
                    opened = open_saved(Path(where), None if options.weights else options.key, options.trust)
                opened.module = unwrapped(opened.module)
                if options.weights:
                    models_folder = Path.cwd()
                    os.chdir(start)
                    load_weights(opened, Path(options.weights), options)
                    os.chdir(models_folder)
                if options.call_arguments and options.method not in (None, "forward"):
                    self._require_own_method(opened.module, options.method or "", start)
        opened.remarks, opened.surroundings, opened.origin = remarks, surroundings, self
        opened.files += [Path(split_arg_file(options.arg_file)[0])] if options.arg_file else []
        return opened

    def _refuse_arguments(self, reason: str) -> None:
        if self.options.arguments or self.options.arg_file:
            raise InputError(f"{self.text} {reason}, so it takes no constructor arguments.")

    def _require_own(self, code: Any, name: str, start: Path) -> None:
        if self.options.proposal_folder is not None and not self.options.trust:
            require_own_code(file_of_code(code), [start / self.options.proposal_folder, start], name)

    def _require_own_method(self, module: nn.Module, method: str, start: Path) -> None:
        """A layer only computes, whoever wrote it. A method that is missing is refused later."""
        found: Any = module
        for part in method.split("."):
            found = getattr(found, part, None)
        if callable(found) and not isinstance(found, nn.Module):
            self._require_own(found, f"The method '{method}'", start)

    def _build(
        self, code: ModuleType, where: str, name: str, from_file: dict[str, Any], start: Path
    ) -> Opened:
        found: Any = code
        for part in name.split("."):
            if not hasattr(found, part):
                problem = (
                    f"{where} has no '{name}'" if name else f"Say which model in {where}, as {where}:name"
                )
                raise InputError(f"{problem}. {suggestion(part, _candidates(found))}")
            found = getattr(found, part)
        if callable(found) and not isinstance(found, nn.Module):
            if self.options.arguments or from_file:
                self._require_own(found, self.text, start)
            found = self._called(found, from_file)
        else:
            self._refuse_arguments("is already built")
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

    def _called(self, factory: Any, from_file: dict[str, Any]) -> Any:
        keywords = from_file | self.options.arguments
        try:
            signature = inspect.signature(factory)
            taken = signature.parameters
            if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
                for name in (
                    from_file.keys() & NAMES_OF_THE_MODEL - taken.keys() - self.options.arguments.keys()
                ):
                    del keywords[name]
            signature.bind_partial(**keywords)  # A misspelt name explains a missing one, so it comes first.
            signature.bind(**keywords)
        except TypeError as error:
            remedy = "Give constructor arguments as --arg NAME=VALUE, or with --arg-file."
            if tables := [
                name for name, value in from_file.items() if isinstance(value, dict) and name not in taken
            ]:
                file, key = split_arg_file(self.options.arg_file or "")
                table = f"{key}.{tables[0]}".lstrip(".")
                remedy = f"Name the table that holds them, as in --arg-file {file}:{table}."
            elif from_file.keys() & keywords.keys() - taken.keys():
                remedy = "Keep only these keywords in the table that --arg-file names."
            raise InputError(
                f"{self.text} cannot be built: {error}. It takes {listing(taken, 25) or 'nothing'}. {remedy}"
            ) from None
        except ValueError:  # Native code has no signature.
            pass
        try:
            # In new lists and dictionaries: a constructor may use them up, and the next model needs them too.
            return factory(**with_tensors(keywords, "", named_tensors(keywords, "").__getitem__))
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.text} could not be built: {failure_text(error)}.{advice_for(error)}"
            ) from error


def _imported(project: ProjectModules, where: str, is_file: bool) -> ModuleType:
    try:
        return project.import_file() if is_file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{where} could not be imported: {failure_text(error)}.{advice_for(error)}"
        ) from error


def open_module(source: nn.Module | str, options: Options) -> Opened:
    if isinstance(source, str):
        return NamedModule(source, options).open()
    if options.weights or options.key or options.arguments or options.arg_file:
        raise InputError(
            "A live module is never changed, so it takes neither weights nor constructor arguments. "
            "Build it as you want it counted."
        )
    module = unwrapped(source)
    return Opened(type(module).__name__, module)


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
