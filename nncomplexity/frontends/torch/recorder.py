"""The nodes of one run, and which tensor of the graph stands behind each of the model's."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import torch

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.holdings import Held, Holdings, hold, memory_of
from nncomplexity.frontends.torch.layouts import Layout, element_type
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.scopes import Scopes
from nncomplexity.frontends.torch.shadow import Memory, Shadow, Value
from nncomplexity.frontends.torch.source_lines import place_now
from nncomplexity.frontends.torch.values import Contents, Derivation, View, stand_in, tensors_in
from nncomplexity.graph import Node, Role, Stored, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.support.errors import InputError
from nncomplexity.support.progress import Ticker


class Halt(BaseException):
    """The run cannot go on. No `except Exception` in the model can swallow this."""


class Inherited(NamedTuple):
    """The values that one call leaves to the next."""

    layout: Layout
    load: Callable[[], torch.Tensor] | None
    """None if they depend on the data."""
    origins: Sequence[Tensor] = ()
    """The stored tensors that constants were made from."""
    values: Any = None
    """Of a small constant."""


class GraphRecorder(private.DispatchMode):
    def __init__(self, holdings: Holdings) -> None:
        super().__init__()
        self.holdings = holdings
        self.scopes = Scopes(holdings)
        self.nodes: list[Node] = []
        self.stored = list(holdings.stored)
        self.read: list[Tensor] = []
        """The stored tensors that the run has touched."""
        self.steps = 0
        self.set_up = 0
        """How many of the nodes come from before the call itself."""
        self.is_running = True
        self.halt = ""
        """Why the graph ends early, if it does."""
        self.refusal: Exception | None = None
        """Raised in place of a graph, whatever the model's own handlers make of it."""
        self.operands: list[Tensor] = []
        """Where the plain numbers in the next call came from, if they are values of the data."""
        self.strangers: dict[int, tuple[torch.Tensor, Held]] = {}
        """Shared by the runs of a model, so that each knows such a tensor as the same one."""
        self.inherited: Mapping[int, Inherited] = {}
        """By the id of a tensor: what an earlier call has left in it."""
        self.touched: dict[int, torch.Tensor] = {}
        """The tensors from before the run that it has touched, and may have changed."""
        self.has_written = False
        self._ticker = Ticker("Following the model", "operator")
        self._real: dict[int, Value] = {}
        """By the id of a real tensor, or of its Held."""
        self._alive: list[object] = []
        self._as_found: set[Contents] = set()
        self._old_data: list[tuple[torch.Tensor, torch.Tensor]] = []

    def finish(self) -> None:
        self.is_running = False
        self.scopes.stop()
        for tensor, data in reversed(self._old_data):
            private.SET_DATA(tensor, data)

    def stop(self, reason: str) -> Halt:
        self.halt = self.halt or f"The count ends at {place_now() or 'an operator'}: {reason}."
        return Halt()

    def refuse(self, error: Exception) -> Halt:
        self.refusal = error
        return Halt()

    def record(self, plan: Plan, values: Sequence[Value], given: Any) -> Any:
        """Add the node, and return what the operator would. `given` are its arguments."""
        if plan.does_nothing:
            return plan.rebuild([_operand(given, result.alias) for result in plan.results])
        views = [value.view for value in values]
        varying = plan.is_random
        for position in plan.read:
            varying = varying or views[position].contents.varying
        outputs: list[Tensor] = []
        inputs, roles = [value.tensor for value in values], plan.roles
        if numbers := self.operands:
            self.operands, varying = [], True
            role = Role.INDEX if isinstance(plan.operations[0], op.Movement) else Role.DATA
            inputs, roles = inputs + numbers, roles + [role] * len(numbers)
        name = self._append(plan.operator.name, plan.name, plan.operations, inputs, roles, outputs)
        returned = []
        for index, result in enumerate(plan.results):
            tensor = Tensor(f"{name}:{index}" if index else name, result.layout.shape, result.type)
            outputs.append(tensor)
            step = Derivation(plan, views, index, self.steps)
            # A result is an operand that was written to, a view of one, or new memory.
            base = values[result.alias] if result.alias >= 0 else None
            if base and not result.written:
                tensor.buffer = base.tensor.buffer or base.tensor
            if base and result.written and result.layout.shape == base.view.layout.shape:
                self._write(base, tensor, step, varying)
                returned.append(_operand(given, result.alias))
                continue
            if numbers and not (base and result.is_operand):
                value = self.leaf(result.layout, tensor, partial(_zeros, result.layout), varying=True)
            elif base and not result.written and result.layout.dtype is base.view.layout.dtype:
                offset = result.offset if plan.has_own_offset else base.view.offset + result.offset
                value = Value(View(result.layout, offset, base.view.contents), base.memory, tensor)
            else:
                contents = Contents(result.elements, result.layout.dtype, varying, step)
                value = Value(View(result.layout, 0, contents), Memory(contents, tensor), tensor)
            if not varying:
                tensor.source = value.view.array
            returned.append(_operand(given, result.alias) if result.is_operand else self.shadow_of(value))
            if result.is_operand:
                self.rebind(returned[-1], value)
        return returned[0] if plan.is_plain else plan.rebuild(returned)

    def _append(self, word: str, operator: str, *parts: Any) -> str:
        """`parts` are the node's operations, inputs, roles and outputs. Returns its name."""
        self.steps += 1
        if not self.steps % 4096:
            self._ticker.tick(self.steps)
        if self.steps > MOST_NODES:
            raise self.refuse(
                InputError(
                    f"The model runs more than {MOST_NODES:,} operators in one call, which is the limit. "
                    "If it loops over positions, count one step with --method, or a small --block."
                )
            )
        scope, (operations, inputs, roles, outputs) = self.scopes.current(), parts
        name = f"{'.'.join(scope)}/{word}" if scope else word
        self.nodes.append(Node(name, operator, operations, inputs, roles, outputs, scope))
        return name

    def _write(self, target: Value, tensor: Tensor, step: Derivation, varying: bool) -> None:
        memory, before, view = target.memory, target.memory.contents, target.view
        is_whole = prod(view.layout.shape) == before.elements
        # No computed result reuses its input's memory, so that `relu` and `relu_` agree.
        if isinstance(step.plan.operations[0], op.Movement | op.Generation) and not target.tensor.stored:
            tensor.buffer = target.tensor.buffer or target.tensor
        before.is_current = False
        self.has_written |= before in self._as_found
        memory.contents = Contents(
            before.elements, before.dtype, varying or (before.varying and not is_whole), step
        )
        target.view, target.tensor = View(view.layout, view.offset, memory.contents), tensor
        if not varying:
            tensor.source = target.view.array
        if is_whole:
            memory.tensor = tensor
        else:
            whole = memory.tensor
            memory.tensor = self._alias("update", [whole, tensor], whole.shape, whole)

    def _alias(self, operator: str, inputs: list[Tensor], shape: Any, owner: Tensor) -> Tensor:
        tensor = Tensor("", shape, owner.type, owner.buffer or owner)
        tensor.name = self.add_node(operator, op.Indexing(), inputs, [tensor])
        return tensor

    def value_of(self, tensor: torch.Tensor) -> Value:
        if type(tensor) is Shadow and tensor.nn_run is self:
            value = tensor.nn_value
        else:
            value = self._real.get(id(tensor)) or self._adopt(tensor)
        memory = value.memory
        if value.view.contents is not memory.contents:  # Another view of this memory was written to.
            value.view = value.view._replace(contents=memory.contents)
            shape, whole = value.view.layout.shape, memory.tensor
            value.tensor = self._alias("view", [whole], shape, whole)
            if not memory.contents.varying:
                value.tensor.source = value.view.array
        return value

    def view_of(self, tensor: torch.Tensor) -> View | None:
        """Unlike `value_of`, it adds no node. None for a tensor that the run has neither made nor changed."""
        if type(tensor) is Shadow and tensor.nn_run is self:
            value = tensor.nn_value
        elif id(tensor) in self._real and self._real[id(tensor)].memory.contents not in self._as_found:
            value = self._real[id(tensor)]
        else:
            return None
        return value.view._replace(contents=value.memory.contents)

    def was_resized(self, tensor: torch.Tensor) -> bool:
        return any(each is tensor for each, _ in self._old_data)

    def inherit(self, tensor: torch.Tensor, left: Inherited) -> Value:
        layout, load, origins, _ = left
        held = Tensor("state", layout.shape, element_type(layout.dtype))
        self.add_node("state", op.Indexing() if origins else op.Generation(not load), list(origins), [held])
        self.read += origins
        value = self.leaf(layout, held, load or partial(_zeros, layout), varying=not load)
        self._as_found.add(value.view.contents)
        self.touched[id(tensor)] = tensor
        self.rebind(tensor, value)
        return value

    def _adopt(self, tensor: torch.Tensor) -> Value:
        if id(tensor) in self.inherited:
            return self.inherit(tensor, self.inherited[id(tensor)])
        held = self.holdings.by_id.get(id(tensor))
        if held is None and id(tensor) in self.strangers:
            held = self.strangers[id(tensor)][1]
            self.stored.append(held.tensor)
        elif held is None:
            with private.Untraced():
                held = self._hold_stranger(tensor)
            if held.tensor.stored:
                self.strangers[id(tensor)] = (tensor, held)
        elif id(held) not in self._real:
            self.read.append(held.tensor)
        value = self._real.get(id(held)) or self.leaf(held.layout, held.tensor, held.flat, varying=False)
        self._real[id(tensor)] = self._real[id(held)] = value
        self._alive.append(held)
        self._as_found.add(value.view.contents)
        self.touched[id(tensor)] = tensor
        return value

    def _hold_stranger(self, tensor: torch.Tensor) -> Held:
        """A tensor that the module has not registered: an attribute, a global, a layer in a plain list."""
        name = self.holdings.attribute_names.get(id(tensor), f"unregistered.{len(self.stored)}")
        if isinstance(tensor, Shadow):  # Made by an earlier run, so it is nothing that the model stores.
            return self._hold_literal(tensor.nn_real())
        if sharers := self.holdings.by_memory.get(memory_of(tensor)):
            held = hold(tensor, name, None)
            self.read.append(sharers[0].tensor)
            self.add_node("view", op.Indexing(), [sharers[0].tensor], [held.tensor])
            return held
        learned: bool | None = isinstance(tensor, torch.nn.Parameter)
        if not learned and self.holdings.is_frozen and id(tensor) not in self.holdings.attribute_names:
            learned = None
        held = hold(tensor, name, Stored(learned))
        self.stored.append(held.tensor)
        return held

    def adopt_literal(self, tensor: torch.Tensor) -> torch.Tensor:
        """For `torch.tensor(...)` inside the run."""
        with private.Untraced():
            held = self.holdings.array_behind(tensor) or self._hold_literal(tensor)
        if held.tensor.stored and held.tensor not in self.stored:
            self.stored.append(held.tensor)
        return self.shadow_of(self.leaf(held.layout, held.tensor, held.flat, varying=False))

    def _hold_literal(self, tensor: torch.Tensor) -> Held:
        held = hold(tensor, "literal", None)
        self.add_node("tensor", op.Generation(), [], [held.tensor])
        return held

    def add_node(self, name: str, record: op.Operation, inputs: list[Tensor], outputs: list[Tensor]) -> str:
        """For a step that no operator of PyTorch's stands for. Returns the node's name."""
        return self._append(name, name, (record,), inputs, [Role.DATA] * len(inputs), outputs)

    def unknown_values(
        self, name: str, record: op.Operation, sources: list[Tensor], layouts: Sequence[Layout]
    ) -> list[Value]:
        """Results that depend on the data in a way that we cannot compute."""
        tensors = [Tensor(name, layout.shape, element_type(layout.dtype)) for layout in layouts]
        self.add_node(name, record if sources else op.Generation(varying=True), sources, tensors)
        pairs = zip(layouts, tensors, strict=True)
        return [self.leaf(layout, tensor, partial(_zeros, layout), varying=True) for layout, tensor in pairs]

    def leaf(self, layout: Layout, tensor: Tensor, load: Any, varying: bool) -> Value:
        contents = Contents(_extent(layout), layout.dtype, varying, None)
        contents.load = load
        return Value(View(layout, 0, contents), Memory(contents, tensor), tensor)

    def shadow_of(self, value: Value) -> Shadow:
        shadow: Shadow = private.without_data(Shadow, *value.view.layout)
        shadow.nn_value = value
        shadow.nn_run = self
        return shadow

    def rebind(self, tensor: torch.Tensor, value: Value) -> None:
        """As `tensor.data = ...`. A real tensor keeps its data, unless it must show another shape."""
        layout = value.view.layout
        with private.Untraced():
            if type(tensor) is Shadow and tensor.nn_run is self:
                private.SET_DATA(tensor, self.shadow_of(value))
                tensor.nn_value = value
                return
            if (tuple(tensor.shape), tensor.dtype) != (layout.shape, layout.dtype):
                self._old_data.append((tensor, tensor.data))
                private.SET_DATA(tensor, stand_in(layout))
        self._real[id(tensor)] = value
        self.touched[id(tensor)], self.has_written = tensor, True


@lru_cache(maxsize=1024)
def _extent(layout: Layout) -> int:
    return layout.extent


def _zeros(layout: Layout) -> torch.Tensor:
    return torch.zeros(layout.extent, dtype=layout.dtype)


def _operand(given: Any, position: int) -> torch.Tensor:
    args, kwargs = given
    if position == 0 and args and isinstance(args[0], torch.Tensor):
        return args[0]
    return tensors_in([args, list((kwargs or {}).values())])[position]
