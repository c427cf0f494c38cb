"""What a tensor is, apart from its values, and operator arguments in a form that can be a dictionary key."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch

from nncomplexity.graph import ElementType, Shape

QUANTISED = frozenset({torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4})
_NARROW = {torch.quint4x2: 4, torch.quint2x4: 2}


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: torch.dtype

    @property
    def extent(self) -> int:
        """Elements of memory from the first value to the last."""
        if 0 in self.shape:
            return 0
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))


def dense(shape: Shape, dtype: torch.dtype, order: list[int] | None = None) -> Layout:
    """A layout without gaps. `order` lists the axes from the slowest to the fastest."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= shape[axis] or 1
    return Layout(shape, tuple(strides), dtype)


def layout_of(tensor: torch.Tensor) -> Layout:
    if tensor.layout is not torch.strided:
        return dense(tuple(tensor.shape), tensor.dtype)
    return Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype)


@cache
def element_type(dtype: torch.dtype) -> ElementType:
    is_float = dtype.is_floating_point or dtype.is_complex
    return ElementType(_NARROW.get(dtype, 8 * dtype.itemsize), is_float, str(dtype).removeprefix("torch."))


class Opaque:
    """An argument that is equal only to itself."""

    def __init__(self, value: object) -> None:
        self.value = value


_PLAIN = frozenset({int, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format})


def freeze(arguments: Any, look_up: Callable[[torch.Tensor], Any], found: list[Any]) -> tuple[Any, ...]:
    """Arguments with a Layout for each tensor. What `look_up` says about each tensor is added to `found`."""
    frozen: list[Any] = []
    for argument in arguments:
        kind = type(argument)
        if kind in _PLAIN:
            frozen.append(argument)
        elif kind is list or kind is tuple:
            is_sizes = argument and type(argument[0]) is int and type(argument[-1]) is int
            frozen.append(tuple(argument) if is_sizes else freeze(argument, look_up, found))
        elif kind is float or kind is bool or kind is complex:
            frozen.append((kind, argument))  # 1, 1.0 and True are equal keys, but give other result types.
        elif isinstance(argument, torch.Tensor):
            value = look_up(argument)
            found.append(value)
            frozen.append(value.view.layout)
        else:
            frozen.append(Opaque(argument))
    return tuple(frozen)


def thaw(frozen: Any, operands: Iterator[Any], device: str | None = None) -> Any:
    """The arguments again, with the next of `operands` for each tensor, and on `device`."""
    kind = type(frozen)
    if kind is Layout:
        return next(operands)
    if kind is tuple:
        if frozen and type(frozen[0]) is type:
            return frozen[1]
        return [thaw(part, operands, device) for part in frozen]
    if kind is torch.device and device:
        return torch.device(device)
    return frozen.value if kind is Opaque else frozen
