"""What a call leaves in a module, described so that two calls can be compared, and ready for the next one."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import nn

from nncomplexity.frontends.torch.caches import Binding, Caches
from nncomplexity.frontends.torch.fingerprints import Describer
from nncomplexity.frontends.torch.layouts import dense
from nncomplexity.frontends.torch.nesting import is_record, named_tensors
from nncomplexity.frontends.torch.numbers import UnknownNumber
from nncomplexity.frontends.torch.private import Untraced
from nncomplexity.frontends.torch.questions import QUICKLY_COMPUTED, Questions
from nncomplexity.frontends.torch.recorder import Inherited
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.torch.state import Change, Snapshot
from nncomplexity.frontends.torch.tallies import Slot, Tallies, TallyReading
from nncomplexity.frontends.torch.terms import SMALL, values_in
from nncomplexity.frontends.torch.values import View, compute_once, pending_elements
from nncomplexity.frontends.unknowns import Term
from nncomplexity.graph import Tensor
from nncomplexity.graph import operations as op


class Tally(NamedTuple):
    """A number in the module: `owner[key]`, a tensor of one element, or the length of a list."""

    value: Any
    owner: Any
    key: Any = None


@dataclass(eq=False)
class Remains:
    """How the module differs from the one that the user gave."""

    calls: int = 0
    parts: dict[Slot, Hashable] = field(default_factory=dict)
    tallies: dict[Slot, Tally] = field(default_factory=dict)
    lists: dict[Slot, list[Hashable]] = field(default_factory=dict)
    tensors: dict[int, torch.Tensor] = field(default_factory=dict)
    inherited: dict[int, Inherited] = field(default_factory=dict)
    replaced: set[int] = field(default_factory=set)
    """The ids of the user's own tensors that calls have changed or put aside."""
    snapshot: Snapshot | None = None
    cached: list[Change] = field(default_factory=list)

    def key(self, tallies: Tallies | None = None) -> Hashable:
        """With `tallies`, numbers count only by their effect."""
        watched = tallies.slots if tallies else ()
        numbers = {
            slot: tallies.effect(slot, each.value) if tallies else repr(each.value)
            for slot, each in self.tallies.items()
        }
        lists = {
            slot: (frozenset(map(_kind, items)), *map(_kind, items[-1:])) if slot in watched else tuple(items)
            for slot, items in self.lists.items()
        }
        return tuple(frozenset(each.items()) for each in (self.parts, numbers, lists))

    def keep(self, module: nn.Module, caches: Caches) -> None:
        """Now, before the module is put back."""
        self.cached = list(caches.changes())
        self.snapshot = Snapshot([module, *(each.new for each in self.cached)])

    def hand_to(self, tracer: Questions, watched: set[Slot]) -> dict[int, Any]:
        """Returns the lengths of the lists that grow, by their ids."""
        tracer.inherited, lengths = self.inherited, {}
        for identity, tensor in self.tensors.items():
            if type(tensor) is not Shadow:
                tracer.inherit(tensor, self.inherited[identity])
        for slot in watched.intersection(self.tallies):
            value, owner, key = self.tallies[slot]
            term = Term(isinstance(value, int), known=TallyReading(slot, value))
            if isinstance(owner, torch.Tensor):
                held = tracer.inherit(owner, Inherited(self.inherited[id(owner)].layout, None))
                tracer.terms.given[held.view.contents] = term
            elif isinstance(owner, dict | Binding):
                owner[key] = tracer.number_for(term)
            else:
                lengths[id(owner)] = tracer.number_for(term)
        return lengths


def _kind(item: Hashable) -> Hashable:
    """In a list that grows, such as a log of rates, the numbers themselves do not matter."""
    if isinstance(item, tuple):
        return tuple(map(_kind, item))
    is_number = type(item) is float or (isinstance(item, str) and item.lstrip("-")[:1].isdigit())
    return "number" if is_number else item


class StateSurvey:
    """Finds the Remains at the end of a run."""

    def __init__(self, tracer: Questions, before: Remains, original: Snapshot, tallies: Tallies) -> None:
        self._tracer, self._before, self._original, self._tallies = tracer, before, original, tallies
        self._describer = Describer(original.holds, self._describe)
        self._as_given = Describer(original.holds, lambda tensor, _: _describe_real(tensor))
        self._new: list[Tensor] = []
        self._seen: set[int] = set()
        self.found = Remains(before.calls + 1)

    def take(self, changes: list[Change]) -> Remains:
        found, tracer = self.found, self._tracer
        for container, key, old, new in changes:
            if self._as_given.of(old) != self._describer.of(new) or new is container:
                found.replaced.update(map(id, named_tensors(old, "").values()))
                is_hook = type(key) is int and callable(new)  # Each has a new number.
                self._add(new, (id(container), None if is_hook else key), container, key)
        for tensor in {**self._before.tensors, **tracer.touched}.values() if tracer.has_written else ():
            if type(tensor) is not Shadow and self._has_changed(tensor):
                found.replaced.update([id(tensor)] if tracer.view_of(tensor) else [])
                self._add_tensor(tensor, (id(tensor),))
        for term in tracer.asked:
            self._tallies.note_question(term)
        for slot, tally in found.tallies.items():
            self._tallies.note_value(slot, tally.value)
        if self._new:  # They stay in memory, as the outputs do.
            tracer.add_node("state", op.Copy(), self._new, [])
        return found

    def _has_changed(self, tensor: torch.Tensor) -> bool:
        view = self._tracer.view_of(tensor)
        if view is None:
            return id(tensor) in self._before.inherited
        if isinstance(tensor, nn.Parameter):  # A weight that is masked in each call is still that weight.
            return view.contents.varying
        return self._describe(tensor) != _describe_real(tensor) or self._tracer.was_resized(tensor)

    def _add(self, value: Any, slot: Slot, owner: Any, key: Any) -> None:
        kind, found = type(value), self.found
        if kind is UnknownNumber and value.nn_term.is_known and isinstance(owner, dict | Binding):
            self._tallies.note_update(slot, value.nn_term)
            value = owner[key] = self._tracer.knowledge.value_of(value.nn_term)
        is_new = (value is owner or not self._original.holds(value)) and id(value) not in self._seen
        if type(value) in (int, float) and isinstance(owner, dict | Binding):
            found.tallies[slot] = Tally(value, owner, key)
        elif kind is Shadow:
            self._add_tensor(value, slot)
        elif is_new and isinstance(value, list | deque):
            self._add_list(value, slot)
        elif is_new and (isinstance(value, dict) or is_record(value)):
            self._seen.add(id(value))
            parts = value if isinstance(value, dict) else vars(value)
            found.parts[slot] = kind.__name__
            for name, part in list(parts.items()):
                self._add(part, (*slot, self._describer.of(name)), parts, name)
        else:
            found.parts[slot] = (
                self._describer.contents(value) if value is owner else self._describer.of(value)
            )

    def _add_tensor(self, tensor: torch.Tensor, slot: Slot) -> None:
        shape, dtype, value = self._describe(tensor)
        while isinstance(value, tuple) and len(value) == 1:
            (value,) = value
        if isinstance(value, tuple):
            self._tallies.note_value(slot, value)
            if slot in self._tallies.slots:  # It may never repeat, so any values are allowed for.
                value, self.found.inherited[id(tensor)] = "unknown", Inherited(dense(shape, dtype), None)
        if type(value) not in (int, float):
            self.found.parts[slot] = (shape, dtype, value)
            return
        self.found.parts[slot], self.found.tallies[slot] = (shape, dtype), Tally(value, tensor)
        if (view := self._tracer.view_of(tensor)) and view.contents.varying:
            self._tallies.note_update(slot, self._tracer.terms.of(view))

    def _add_list(self, items: Any, slot: Slot) -> None:
        self.found.lists[slot] = [self._describer.of(item) for item in items]
        self.found.tallies[slot] = Tally(len(items), items)
        earlier = self._before.tallies.get(slot)
        self._tallies.note_step(slot, max(len(items) - (earlier.value if earlier else 0), 0))
        # A list goes on growing until that has shown no effect for a while, as it may be read with a stride.
        touched = self._tracer.touched
        read = sum(any(id(each) in touched for each in named_tensors(item, "").values()) for item in items)
        self._tallies.note_bound(slot, max(4 * read + 1, getattr(items, "maxlen", 0) or 0) if read else 2)

    def _describe(self, tensor: torch.Tensor, is_direct: bool = False) -> Any:
        if type(tensor) is UnknownNumber:
            term = tensor.nn_term
            return (
                repr(self._tracer.knowledge.value_of(term)) if term.is_known else (term.is_whole, "unknown")
            )
        view, left = self._tracer.view_of(tensor), self._before.inherited.get(id(tensor))
        if view:
            left = self.found.inherited.get(id(tensor)) or self._left_by(tensor, view)
        if left is None:
            return _describe_real(tensor)
        self.found.tensors[id(tensor)], self.found.inherited[id(tensor)] = tensor, left
        return left.layout.shape, left.layout.dtype, left.values if left.load else "unknown"

    def _left_by(self, tensor: torch.Tensor, view: View) -> Inherited:
        tracer, layout = self._tracer, dense(view.layout.shape, view.layout.dtype)
        if not view.contents.varying:
            is_small = layout.extent <= SMALL and pending_elements(view) <= QUICKLY_COMPUTED
            origins = self._origins(tracer.value_of(tensor).tensor)
            return Inherited(layout, partial(_flat, view), origins, _frozen(is_small and values_in(view)))
        if layout.extent == 1 and (term := tracer.terms.of(view)).is_known:
            value = tracer.knowledge.value_of(term)
            return Inherited(layout, partial(torch.tensor, [value], dtype=layout.dtype), (), value)
        self._new.append(tracer.value_of(tensor).tensor)
        return Inherited(layout, None)

    @cached_property
    def _inputs_of(self) -> dict[Tensor, Any]:
        return {tensor: node.inputs for node in self._tracer.nodes for tensor in node.outputs}

    def _origins(self, tensor: Tensor) -> list[Tensor]:
        found, pending = {tensor: None}, [tensor]
        while pending:
            sources = [each for each in self._inputs_of.get(pending.pop(), ()) if each and each not in found]
            found.update(dict.fromkeys(sources))
            pending += sources
        return [each for each in found if each.stored]


def _describe_real(tensor: torch.Tensor) -> Any:
    with Untraced():
        is_plain = type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout is torch.strided
        is_small = is_plain and tensor.numel() <= SMALL and not (tensor.is_meta or tensor.is_quantized)
        return tuple(tensor.shape), tensor.dtype, _frozen(is_small and tensor.tolist())


def _frozen(values: Any) -> Any:
    return tuple(map(_frozen, values)) if isinstance(values, list) else values


def _flat(view: View) -> torch.Tensor:
    return compute_once(view).flatten().clone()


def changes_in(original: Snapshot, caches: Caches, is_last: bool) -> Iterator[Change]:
    yield from original.changes(is_last)
    yield from caches.changes()
