"""A model and its arguments, made real in another process, for measuring."""

import io
import pickle
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.checkpoints import Opened
from nncomplexity.frontends.torch.inputs import Arguments, callable_of
from nncomplexity.frontends.torch.remarks import Remarks
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.sources import NamedModule
from nncomplexity.frontends.torch.state import Snapshot, set_evaluation_mode
from nncomplexity.frontends.torch.without_cuda import OnCpu, without_cuda
from nncomplexity.graph import Shape
from nncomplexity.support.errors import InputError, require_extra


class _CallOnCpu:
    """Redirecting CUDA's calls takes time, so it stops after a first call that has made none."""

    def __init__(self, call: Any) -> None:
        self._call = call
        self.redirects: bool | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.redirects is False:
            return self._call(*args, **kwargs)
        with without_cuda() as use, OnCpu() as mode:
            result = self._call(*args, **kwargs)
        self.redirects = self.redirects or mode.was_needed or bool(use.ignored)
        return result


@dataclass(frozen=True)
class Loaded:
    """A model in evaluation mode on its device."""

    module: nn.Module
    call: Any
    _arguments: Arguments
    _shapes: Mapping[str, Shape]
    _device: str
    _surroundings: ExitStack
    """They stay in place, because the process is the model's own."""

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        tensors = self._arguments.real_tensors(self._shapes)
        return self._arguments.filled(lambda name: tensors[name].to(self._device))

    def notes(self) -> list[str]:
        """After the first call."""
        note = "The model's code names a GPU. Keeping it on the CPU adds a few microseconds to each operator."
        return [note] if isinstance(self.call, _CallOnCpu) and self.call.redirects else []


@dataclass(frozen=True)
class Recipe:
    """Plain `pickle` can carry this. Unpickling it runs none of the user's code."""

    origin: tuple[str, bytes] | None
    """The model's name and its options."""
    contents: bytes
    """The arguments, and the module if it has no name."""
    method: str
    shapes: dict[str, Shape]
    import_path: list[str]

    @classmethod
    def of(cls, opened: Opened, method: str, arguments: Arguments, shapes: Mapping[str, Shape]) -> "Recipe":
        origin = opened.origin and (opened.origin.text, _pickled(opened.origin.options))
        with opened.surroundings.entered(Remarks()):  # The arguments may be of the project's classes.
            contents = _pickled((arguments, None if origin else opened.module))
        return cls(origin, contents, method, dict(shapes), list(sys.path))

    def load(self, device: str) -> Loaded:
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        surroundings, named, on_cpu = ExitStack(), None, device == "cpu"
        try:
            if self.origin:
                opened = NamedModule(self.origin[0], pickle.loads(self.origin[1])).open(on_cpu)
                surroundings.enter_context(opened.surroundings.applied())
                named = opened.module
            arguments, live = pickle.loads(self.contents)
            module = live if named is None else named
            with OnCpu() if on_cpu else ExitStack():
                set_evaluation_mode(Snapshot([module]).modules)
            module.to(device)
        except (InputError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"The model could not be rebuilt for measuring: {failure_text(error)}."
            ) from error
        call = callable_of(module, self.method)
        return Loaded(
            module, _CallOnCpu(call) if on_cpu else call, arguments, self.shapes, device, surroundings
        )


def _script_from(content: bytes) -> Any:
    return torch.jit.load(io.BytesIO(content))  # type: ignore[no-untyped-call]


def _set_attributes(module: nn.Module, attributes: dict[str, Any]) -> None:
    vars(module).update(attributes)


def _pickled(value: object) -> bytes:
    """Classes from `__main__`, a function or a notebook travel as code."""
    require_extra("torch", "Measuring a PyTorch model", "cloudpickle")
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, torch.jit.ScriptModule):
                return _script_from, (part.save_to_buffer(),)
            if isinstance(part, nn.Module) and nn.utils.parametrize.is_parametrized(part):
                # Such a module refuses pickling only because its class was made at run time.
                return object.__new__, (type(part),), vars(part), None, None, _set_attributes
            return super().reducer_override(part)

    stream = io.BytesIO()
    try:
        Pickler(stream).dump(value)
    except Exception as error:
        raise InputError(
            f"The model cannot be sent to the process that measures it: {failure_text(error)}. "
            "Name it as file.py:function, so that the process can build it."
        ) from error
    return stream.getvalue()
