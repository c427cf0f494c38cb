"""A model and its arguments, made real in another process, for measuring."""

import io
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.inputs import Arguments, callable_of
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.sources import Source
from nncomplexity.frontends.torch.state import Snapshot, set_evaluation_mode
from nncomplexity.graph import Shape
from nncomplexity.support.errors import InputError, require_extra


@dataclass(frozen=True)
class Loaded:
    """A model in evaluation mode on its device."""

    module: nn.Module
    call: Any
    _arguments: Arguments
    _shapes: Mapping[str, Shape]
    _device: str

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        tensors = self._arguments.real_tensors(self._shapes)
        return self._arguments.filled(lambda name: tensors[name].to(self._device))


@dataclass(frozen=True)
class Recipe:
    """Plain `pickle` can carry this. Unpickling it runs none of the user's code."""

    model: Source | bytes
    method: str
    arguments: bytes
    shapes: dict[str, Shape]
    import_path: list[str]

    @classmethod
    def of(
        cls, model: Source | nn.Module, method: str, arguments: Arguments, shapes: Mapping[str, Shape]
    ) -> "Recipe":
        packed = model if isinstance(model, Source) else _pickled(model)
        return cls(packed, method, _pickled(arguments), dict(shapes), list(sys.path))

    def load(self, device: str) -> Loaded:
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        try:
            module = (
                self.model.open(device).module if isinstance(self.model, Source) else pickle.loads(self.model)
            )
            arguments = pickle.loads(self.arguments)
            set_evaluation_mode(Snapshot([module]).modules)
            module.to(device)
        except (InputError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"The model could not be rebuilt for measuring: {failure_text(error)}."
            ) from error
        return Loaded(module, callable_of(module, self.method), arguments, self.shapes, device)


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
