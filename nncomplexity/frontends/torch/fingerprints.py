"""Descriptions of a program's state that are equal where the rest of its run must be equal."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from operator import length_hint
from types import CellType, FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn

from nncomplexity.frontends.torch.bytecode import position_of
from nncomplexity.frontends.torch.nesting import is_record

PLAIN = (bool, int, float, complex, str, bytes, range, slice, Enum, np.generic, torch.dtype, torch.device)


class Describer:
    def __init__(
        self, fixed: Callable[[Any], bool], tensor: Callable[[torch.Tensor, bool], Hashable]
    ) -> None:
        """`fixed` tells the objects that the module had before: their changes are described elsewhere.

        `tensor` describes a tensor, and is told whether a variable holds it directly.
        """
        self._fixed, self._tensor = fixed, tensor
        self._within: set[int] = set()

    def of(self, value: Any, is_direct: bool = False) -> Hashable:
        if isinstance(value, torch.Tensor):
            return self._tensor(value, is_direct)
        if value is None or isinstance(value, PLAIN):
            return repr(value)
        if self._fixed(value) or isinstance(value, type):
            return id(value)
        if isinstance(value, np.ndarray):
            return value.shape, hash(np.asarray(value).tobytes())
        if id(value) in self._within:
            return "again"
        self._within.add(id(value))
        try:
            return self.contents(value)
        finally:
            self._within.remove(id(value))

    def contents(self, value: Any) -> Hashable:
        return type(value), *self._parts(value)

    def _parts(self, value: Any) -> Iterable[Hashable]:
        if isinstance(value, dict):
            return [(self.of(key), self.of(part)) for key, part in value.items()]
        if isinstance(value, list | tuple | deque | set | frozenset):
            return map(self.of, value)
        if isinstance(value, FunctionType):
            return value.__code__, *(self.of(_contents(cell)) for cell in value.__closure__ or ())
        if isinstance(value, MethodType):
            return self.of(value.__func__), self.of(value.__self__)
        if isinstance(value, GeneratorType):
            return [value.gi_frame and self.frame(value.gi_frame)]
        if isinstance(value, Iterator):
            return [length_hint(value)]
        return self._parts(vars(value)) if is_record(value) or isinstance(value, nn.Module) else ()

    def frame(self, frame: FrameType) -> Hashable:
        listing, position = position_of(frame)
        live = listing.read_later(position)
        variables = [(name, self.of(value, True)) for name, value in frame.f_locals.items() if name in live]
        return frame.f_code, position, *sorted(variables, key=lambda variable: variable[0])


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
