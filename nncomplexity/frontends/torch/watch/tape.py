"""The PyTorch functions that one call of a script ran, without their values. Equal calls give equal tapes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
import torch
from torch import Tensor, nn

from nncomplexity.frontends.torch.layouts import layout_of
from nncomplexity.frontends.torch.watch.hooks import is_transformed
from nncomplexity.frontends.torch.watch.native import Excursions

_PLAIN = frozenset(
    {int, str, type(None), type(...), torch.dtype, torch.device, torch.layout, torch.memory_format}
)
TRANSFORMED = "torch.func (vmap, grad) hides the size of its work. Write that step without it."
Results = tuple[tuple[torch.Size, torch.dtype], ...]
Modules = tuple[Any, ...]
"""A number for each running module, outermost first. Outside both sides, the first method's name leads."""


class TapeEntry(NamedTuple):
    """A tape holds these as plain tuples, which are quicker to make."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, ...], tuple[Any, ...]]
    """Their names, and their values."""
    modules: Modules
    first_slot: int
    """Tensors are numbered as they appear. The results have this number and those after it."""
    results: Results
    under_autocast: bool


Newcomer = tuple[torch.Size, tuple[int, ...], torch.dtype, int]
"""A tensor that was made before the tape began, such as an input, a state or a weight: its shape, strides
and type. The last is a parameter's id, so that two copies of a network give different tapes, or else 0."""


class Tape:
    def __init__(self) -> None:
        self.entries: list[tuple[Any, ...]] = []
        self.newcomers: dict[int, Newcomer] = {}
        self.tensors: list[Callable[[], Tensor | None]] = []
        """By slot. The references are weak, so that the script frees its memory as it would unwatched."""
        self.numbers: dict[int, Tensor] = {}
        """Single integers by slot. Code passes them as sizes, so a replay needs their values."""
        self.gaps: dict[str, None] = {}
        self.excursions = Excursions()
        self.writers: list[None] = []
        """An item for each thread that has begun an entry."""
        self._slots: dict[int, int] = {}

    def key(self) -> Hashable:
        return tuple(self.entries), tuple(self.newcomers.values()), tuple(self.gaps)

    def has_made(self, tensor: object) -> bool:
        slot = self._slots.get(id(tensor))
        return slot is not None and self.tensors[slot]() is tensor and slot not in self.newcomers

    def add_gap(self, gap: str | None) -> None:
        if gap:
            self.gaps[gap] = None

    def begin_entry(self, function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Before the function runs, since it may change the shapes of its arguments."""
        return (
            function,
            self.freeze(args),
            (tuple(kwargs), self.freeze(kwargs.values())) if kwargs else ((), ()),
        )

    def freeze(self, arguments: Any) -> tuple[Any, ...]:
        """Arguments in a form that can be compared. All but the plainest are a tuple led by their type."""
        frozen: list[Any] = []
        for argument in arguments:
            kind = type(argument)
            if kind in _PLAIN:
                frozen.append(argument)
            elif issubclass(kind, Tensor):
                slot = self._slots.get(id(argument))
                if slot is None or self.tensors[slot]() is not argument:
                    slot = self._welcome(argument)
                frozen.append((Tensor, slot))
            elif kind is tuple and _PLAIN.issuperset(map(type, argument)):
                frozen.append((tuple, argument))
            elif kind is float or kind is bool:
                frozen.append((kind, argument))
            elif issubclass(kind, (tuple, list)):
                frozen.append((list if issubclass(kind, list) else tuple, self.freeze(argument)))
            elif kind is slice:
                frozen.append((slice, self.freeze((argument.start, argument.stop, argument.step))))
            else:
                frozen.append(self._freeze_rare(argument))
        return tuple(frozen)

    def _freeze_rare(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return Tensor, self._welcome(torch.from_numpy(np.empty(argument.shape, argument.dtype)))
        if isinstance(argument, np.generic):
            return self.freeze([argument.item()])[0]
        if isinstance(argument, torch.Generator) or not isinstance(argument, Hashable):
            return None
        return object, argument

    def _welcome(self, tensor: Tensor) -> int:
        key, slot, dtype = id(tensor), len(self.tensors), tensor.dtype
        strides = tensor.stride() if tensor.layout is torch.strided else layout_of(tensor).strides
        is_parameter = issubclass(type(tensor), nn.Parameter)
        self.newcomers[slot] = tensor.shape, strides, dtype, key * is_parameter
        if is_parameter:
            self._slots[key] = slot
            self.tensors.append(ref(tensor))
        else:
            self.number((tensor,))
            self.add_gap(TRANSFORMED if is_transformed(tensor) else None)
        return slot

    def number(self, tensors: Any) -> Results:
        """Give each tensor the next slot."""
        results = []
        for tensor in tensors:
            shape, dtype = tensor.shape, tensor.dtype
            slot = self._slots[id(tensor)] = len(self.tensors)
            self.tensors.append(ref(tensor))
            if not dtype.is_floating_point and tensor.numel() == 1:
                self.numbers[slot] = tensor
            results.append((shape, dtype))
        return tuple(results)


def thaw(frozen: tuple[Any, ...], tensor_in: Callable[[int], Any]) -> list[Any]:
    """The arguments again, with `tensor_in(slot)` for each tensor."""
    arguments = []
    for part in frozen:
        kind, content = part if type(part) is tuple else (object, part)
        if kind is Tensor:
            content = tensor_in(content)
        elif kind is list or kind is tuple:
            content = kind(thaw(content, tensor_in))
        elif kind is slice:
            content = slice(*thaw(content, tensor_in))
        arguments.append(content)
    return arguments
