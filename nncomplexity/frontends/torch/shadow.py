"""The tensors that a traced model handles, and what stands behind each."""

from typing import Any

import torch

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.values import Contents, View, compute_once
from nncomplexity.graph import Tensor


class Memory:
    """Shared by a tensor and its views."""

    __slots__ = ("contents", "tensor")

    def __init__(self, contents: Contents, tensor: Tensor) -> None:
        self.contents = contents
        self.tensor = tensor
        """The graph's name for the whole of `contents`."""

    def __del__(self) -> None:
        self.contents.is_current = False


class Value:
    """A tensor of the model. It is out of date when `view.contents` is not `memory.contents`."""

    __slots__ = ("memory", "tensor", "view")

    def __init__(self, view: View, memory: Memory, tensor: Tensor) -> None:
        self.view = view
        self.memory = memory
        self.tensor = tensor


class Shadow(torch.Tensor):
    """Looks like a CPU tensor, and has no data.

    One that outlives its run, in a cache that we cannot see, computes its values and acts as the real tensor.
    """

    nn_value: Value
    nn_run: Any
    """The tracer that made it."""

    __torch_function__ = private.NO_TORCH_FUNCTION

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        flat = [
            part for each in (*args, *kwargs.values()) for part in (each if type(each) is list else [each])
        ]
        for part in flat:
            if isinstance(part, Shadow) and part.nn_run.is_running:  # The model started a thread.
                return part.nn_run.__torch_dispatch__(func, types, args, kwargs)
        return func(*map(_made_real, args), **{name: _made_real(each) for name, each in kwargs.items()})

    def nn_real(self) -> torch.Tensor:
        if "nn_computed" not in vars(self):
            self.nn_computed = compute_once(
                self.nn_value.view._replace(contents=self.nn_value.memory.contents)
            )
        return self.nn_computed

    def tolist(self) -> Any:
        return self.nn_run.list_of(self) if self.nn_run.is_running else self.nn_real().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.nn_run.array_of(self) if self.nn_run.is_running else self.nn_real().numpy()

    # `torch.tensor([height, width])` calls these with the dispatcher's Python hooks turned off.
    def __float__(self) -> float:
        return float(self._number("float"))

    def __int__(self) -> int:
        return int(self._number("trunc"))

    def _number(self, conversion: str) -> Any:
        return self.nn_run.plain_number(self, conversion) if self.nn_run.is_running else self.nn_real().item()

    def __index__(self) -> int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.nn_real().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype})"

    def __format__(self, spec: str) -> str:
        return repr(self)  # A debugging print is no reason for a real run.


def _made_real(argument: Any) -> Any:
    if type(argument) is list:
        return [_made_real(part) for part in argument]
    return argument.nn_real() if isinstance(argument, Shadow) else argument
