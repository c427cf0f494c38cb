"""The tensors that a module holds: parameters, buffers, plain attributes and packed quantised weights."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.layouts import Layout, element_type, layout_of
from nncomplexity.frontends.torch.values import UnavailableError, as_array, flattened
from nncomplexity.frontends.torch.wrappers import parts_of, stored_type, unwrapped
from nncomplexity.graph import Role, Shape, Stored, Tensor
from nncomplexity.support.errors import InputError

Path = tuple[str, ...]


PLAIN = frozenset({bool, int, str, tuple, dict, OrderedDict, set, type(None)})


@dataclass(slots=True)
class Held:
    data: torch.Tensor
    layout: Layout
    tensor: Tensor

    def flat(self) -> torch.Tensor:
        if self.data.is_meta:
            raise UnavailableError("the model's weights are on the meta device")
        if parts_of(self.data):
            return flattened(unwrapped(self.data).cpu(), self.layout, ())
        if self.data.layout is not torch.strided:
            return self.data.to_dense().cpu().flatten()
        return self.data.as_strided((self.layout.extent,), (1,)).to("cpu", copy=True)


def _values_of(data: torch.Tensor) -> Any:
    if data.is_meta:
        return None
    if parts_of(data):
        with suppress(UnavailableError):
            return as_array(unwrapped(data))
        return None
    return as_array(data.dequantize() if data.is_quantized else data.to_dense())


def hold(tensor: torch.Tensor, name: str, stored: Stored | None) -> Held:
    layout = layout_of(tensor)
    if stored and "sparse" in str(tensor.layout):
        stored.sparse_values = (tensor.coalesce() if tensor.is_sparse else tensor).values().numel()
    codes = next(iter(parts_of(tensor).values()), None)
    element = element_type(layout.dtype) if codes is None else stored_type(tensor, codes)
    held = Held(tensor.detach(), layout, Tensor(name, layout.shape, element, stored=stored))
    held.tensor.source = partial(_values_of, held.data)  # A method would make a cycle for the collector.
    return held


def memory_of(tensor: torch.Tensor) -> int:
    return private.storage_id(tensor) if tensor.layout is torch.strided else id(tensor)


def _unpacked(packed: Any) -> list[torch.Tensor | None]:
    """The weight and the bias of a layer. For a recurrent one: both weights, then both biases."""
    if "unpack" in private.script_methods(packed):
        parts = packed.unpack()
        return list(parts) if isinstance(parts, tuple) else [parts]
    if "__getstate__" in private.script_methods(packed):
        match packed.__getstate__()[0]:
            case (str(), _, _, _, [_, _] as layers):
                weights, biases = zip(*(layer.unpack() for layer in layers), strict=True)
                return [*weights, *biases]
    return []


class Holdings:
    def __init__(self, root: nn.Module) -> None:
        self.paths: dict[int, list[Path]] = {}
        """Every name of each module, by its id."""
        self.modules: list[nn.Module] = []
        self.by_id: dict[int, Held] = {}
        self.by_memory: dict[int, list[Held]] = {}
        self.packed: dict[int, list[torch.Tensor | None]] = {}
        self.wrappers: set[int] = set()
        """The ids of the tensors that hold codes and scales inside."""
        self.stored: list[Tensor] = []
        self.parameters: set[Tensor] = set()
        """Those of `stored` that `module.parameters()` gives."""
        self.made: dict[tuple[object, ...], Tensor] = {}
        """What the module's calls have added, so that every run knows it as the same tensor."""
        self.owned: dict[Path, list[Tensor]] = {}
        """The parameters that each module holds itself."""
        self.attribute_names: dict[int, str] = {}
        self.is_frozen = False
        """Freezing turns a TorchScript module's parameters into constants of its code."""
        self._alive: list[object] = []
        found = list(self._walk(root, (), ()))
        for path, module in found:
            for name, tensor in private.own_tensors(module)[0]:
                self._add(tensor, path, name, learned=True)
        self.parameters.update(self.stored)
        for path, module in found:
            for name, tensor in private.own_tensors(module)[1]:
                self._add(tensor, path, name, learned=False)
            is_script = isinstance(module, torch.jit.ScriptModule)
            self.is_frozen |= is_script and not self.owned
            for name, value in (private.script_attributes(module) if is_script else vars(module)).items():
                if type(value) in PLAIN:  # Nearly all are, and PyTorch's classes are slow to ask.
                    continue
                if isinstance(value, torch.ScriptObject):
                    self._add_packed(value, path)
                elif isinstance(value, torch.Tensor):
                    # Such as a kernel that was cached in an earlier call: it only counts if it is read.
                    self.attribute_names[id(value)] = ".".join((*path, name))

    def array_behind(self, literal: torch.Tensor) -> Held | None:
        """The NumPy array or nested list of the module's that a call has turned into this tensor."""
        for name, array in self._arrays.get(tuple(literal.shape), ()) if literal.numel() > 1 else ():
            source = torch.from_numpy(array.copy())
            if torch.equal(source.to(literal.dtype), literal):
                narrower = min(literal, source, key=torch.Tensor.element_size)
                tensor = self.made.setdefault((name,), hold(narrower, name, Stored(learned=False)).tensor)
                return Held(literal, layout_of(literal), tensor)
        return None

    @cached_property
    def _arrays(self) -> dict[Shape, list[tuple[str, NDArray[Any]]]]:
        found = defaultdict(list)
        for module in self.modules:
            for name, array in _arrays_in(vars(module), self.paths[id(module)][0]):
                found[array.shape].append((name, array))
        return found

    def _walk(
        self, module: nn.Module, path: Path, outer: tuple[int, ...]
    ) -> Iterator[tuple[Path, nn.Module]]:
        if id(module) not in self.paths:
            self.modules.append(module)
        self.paths.setdefault(id(module), []).append(path)
        yield path, module
        within = (*outer, id(module))
        for name, child in private.children(module):
            if child is not None and id(child) not in within:
                yield from self._walk(child, path if name == "_orig_mod" else (*path, name), within)

    def _add(self, tensor: torch.Tensor | None, path: Path, name: str, learned: bool) -> None:
        if tensor is None:
            return
        full_name = ".".join((*path, name))
        if nn.parameter.is_lazy(tensor):
            raise InputError(f"{full_name} is lazy and has no size yet. Run the model once, then count it.")
        held = self.by_id.get(id(tensor))
        if held is None:
            is_quantiser = not learned and name in ("scale", "zero_point")
            held = hold(
                tensor, full_name, Stored(learned, category=Role.QUANTISER.value if is_quantiser else None)
            )
            sharers = self.by_memory.setdefault(memory_of(tensor), [])
            twin = next((other for other in sharers if _is_same(other, held)), None)
            if twin is None:
                sharers.append(held)
                self.stored.append(held.tensor)
            held = self.by_id[id(tensor)] = twin or held
            self._alive.append(tensor)
            if parts := parts_of(tensor):
                self.wrappers.add(id(tensor))
                self._add_parts(held, parts)
        if learned:
            self.owned.setdefault(path, []).append(held.tensor)

    def _add_parts(self, wrapper: Held, parts: dict[str, torch.Tensor]) -> None:
        """Code that reads the codes itself reads a view of the wrapper, so that they count once."""
        (_, codes), *others = parts.items()
        self.by_memory.setdefault(memory_of(codes), [wrapper])
        for name, part in others:
            if id(part) not in self.by_id:
                stored = Stored(learned=False, category=Role.QUANTISER.value)
                self.by_id[id(part)] = hold(part, f"{wrapper.tensor.name}.{name}", stored)
                self.stored.append(self.by_id[id(part)].tensor)

    def _add_packed(self, packed: Any, path: Path) -> None:
        owner = tuple(name for name in path if name != "_packed_params")
        if hash(packed) not in self.packed:
            self.packed[hash(packed)] = _unpacked(packed)
        parts = self.packed[hash(packed)]
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh") if len(parts) == 4 else ("weight", "bias")
        for name, tensor in zip(names, parts, strict=False):
            self._add(tensor, owner, name, learned=True)


def _arrays_in(value: Any, path: Path, levels: int = 3) -> Iterator[tuple[str, NDArray[Any]]]:
    first = value
    while type(first) in (list, tuple) and first:
        first = first[0]
    if type(value) is np.ndarray or (type(value) is list and type(first) in (int, float)):
        with suppress(ValueError):  # A ragged list.
            if (array := np.asarray(value)).dtype.kind in "fi" or array.dtype == np.uint8:
                yield ".".join(path), array
    if (
        levels
        and type(value) in (dict, list, tuple)
        and (first is value or type(value[0]) not in (int, float))
    ):
        for key, part in value.items() if type(value) is dict else enumerate(value):
            yield from _arrays_in(part, (*path, str(key)), levels - 1)


def _is_same(one: Held, other: Held) -> bool:
    return one.layout == other.layout and bool(one.data.storage_offset() == other.data.storage_offset())
