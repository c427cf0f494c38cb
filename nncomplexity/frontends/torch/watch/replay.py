"""Lowers a tape: its functions run again, on the tracer's tensors, which have shapes and no data."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.holdings import Holdings, Path, hold, memory_of
from nncomplexity.frontends.torch.layouts import Layout, dense, element_type
from nncomplexity.frontends.torch.methods import Methods
from nncomplexity.frontends.torch.operators import operator_of
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.recorder import Halt
from nncomplexity.frontends.torch.scopes import Scopes
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.frontends.torch.values import UnavailableError, tensors_in
from nncomplexity.frontends.torch.watch.functions import ARRIVAL, READING, name_of
from nncomplexity.frontends.torch.watch.fused import SPELT_OUT
from nncomplexity.frontends.torch.watch.tape import Modules, Tape, TapeEntry, thaw
from nncomplexity.graph import Graph, Role, Stored, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import LEARNED_ROLES
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.support.errors import InputError

aten: Any = torch.ops.aten
QUESTIONS = (aten.item.default, aten._local_scalar_dense.default, aten.is_nonzero.default)
ANY_NUMBER = 0.5
"""Stands for a real number that a function takes out of a tensor. The shapes show if it mattered."""
MOST_PLANS = 20_000
READS_VALUES = "it depends on values that are not kept"
SELECTING = re.compile(
    "__[gs]etitem__|index_put_?|(arg)?where|nonzero|masked_select|unique.*|repeat_interleave|bincount|one_hot"
    "|(as_|new_)?tensor|arange|linspace|full|new|_pack_padded_sequence|_pad_packed_sequence"
)
"""Functions that have no MACs, whatever values they read."""


class _SelectsError(Exception):
    """The function picks or makes elements by their values. It has no MACs, and the tape has its sizes."""


def _unavailable() -> torch.Tensor:
    raise UnavailableError("the script's values are not kept")


class _TapedScopes(Scopes):
    path: Path = ()

    def current(self) -> Path:
        return self.path


class Replay(Tracer):
    def __init__(self, tape: Tape, holdings: Holdings, plans: dict[Any, Plan]) -> None:
        if len(plans) > MOST_PLANS:
            plans.clear()
        super().__init__(holdings, plans)
        self.scopes = self._scopes = _TapedScopes(holdings)
        self._tape = tape
        self._shadows: dict[int, torch.Tensor] = {}
        self._numbers: dict[int, torch.Tensor] = {}
        self._given: dict[Tensor, int] = {}
        """The slots of the tensors that came from outside, and that no module has registered."""
        self._entry: TapeEntry
        self.prepared: Callable[[torch.Tensor], bool] = lambda tensor: False
        """Whether an earlier call made this tensor from weights alone."""
        self.unregistered: dict[Tensor, torch.Tensor] = {}
        """Weights that no module has registered."""
        self.constants: dict[Tensor, torch.Tensor] = {}
        """What this call made from weights alone, and the script has kept."""
        self.reused: dict[Tensor, torch.Tensor] = {}
        """What it read of the constants of earlier calls."""

    def graph(self, path_of: Callable[[Modules], Path]) -> Graph:
        gaps = list(self._tape.gaps)
        try:
            with private.whole_operators(), self, Methods(self):
                for entry in map(TapeEntry._make, self._tape.entries):
                    self._entry, self._scopes.path = entry, path_of(entry.modules)
                    self._replay(entry)
            self._find_weights()
            outputs = self._outputs()
        except Halt:
            if self.steps <= MOST_NODES:
                raise self.refusal or RuntimeError(self.halt) from None
            gaps.append(f"One call runs more than {MOST_NODES:,} operators. Watch smaller pictures.")
            outputs = []
        finally:
            self.finish()
        read = {tensor for node in self.nodes for tensor in node.inputs}
        stored = [tensor for tensor in self.stored if tensor in read]
        return Graph(
            [each for each in self._given if not each.stored], self.nodes, outputs, stored, gaps=gaps
        )

    def _replay(self, entry: TapeEntry) -> None:
        operands: list[torch.Tensor] = []

        def tensor_in(slot: int) -> torch.Tensor:
            shadow = self._shadows[slot] if slot in self._shadows else self._welcome(slot)
            operands.append(shadow)
            if slot in self._tape.numbers:
                self._numbers[id(shadow)] = self._tape.numbers[slot]
            return self._as_cast(shadow, entry) if entry.under_autocast else shadow

        args = thaw(entry.arguments, tensor_in)
        kwargs = dict(zip(entry.keywords[0], thaw(entry.keywords[1], tensor_in), strict=True))
        name, start = name_of(entry.function), len(self.nodes)
        record: op.Operation
        if entry.function is READING:
            self.note_reading(self.value_of(operands[0]))
            return
        if entry.function is ARRIVAL:
            self._stand_in(name, op.Generation(varying=True), [], entry)
            return
        try:
            results = tensors_in(SPELT_OUT.get(name, entry.function)(*args, **kwargs))
            if [each.shape for each in results] == [shape for shape, _ in entry.results]:
                for slot, (result, (_, dtype)) in enumerate(zip(results, entry.results, strict=True)):
                    self._shadows[entry.first_slot + slot] = (
                        result if result.dtype is dtype else result.to(dtype)
                    )
                return
            record = op.Unknown("gives other shapes than its rule says")
        except _SelectsError:
            record = op.Indexing()
        except InputError:
            raise
        except (Exception, Halt) as error:
            if self.refusal:
                raise Halt from None
            record = op.Unknown(f"cannot be followed ({self.halt or str(error).partition(chr(10))[0]})")
            self.halt = ""
        del self.nodes[start:]
        self._stand_in(name, op.Indexing() if SELECTING.fullmatch(name) else record, operands, entry)

    def _as_cast(self, operand: torch.Tensor, entry: TapeEntry) -> torch.Tensor:
        """Autocast differs by device, but what it did shows in the type of the result."""
        dtype = entry.results[0][1] if entry.results else operand.dtype
        is_narrowed = (
            dtype.is_floating_point and operand.is_floating_point() and dtype.itemsize < operand.itemsize
        )
        return operand.to(dtype) if is_narrowed and operand.ndim else operand

    def _stand_in(
        self, name: str, record: op.Operation, operands: Sequence[torch.Tensor], entry: TapeEntry
    ) -> None:
        """One node in place of the function, with the results that were seen."""
        values = [self.value_of(operand) for operand in operands]
        varying = not values or any(value.view.contents.varying for value in values)
        outputs = [Tensor(name, tuple(shape), element_type(dtype)) for shape, dtype in entry.results]
        self.add_node(name, record, [value.tensor for value in values], outputs)
        for slot, (tensor, (shape, dtype)) in enumerate(
            zip(outputs, entry.results, strict=True), entry.first_slot
        ):
            self._shadows[slot] = self.shadow_of(
                self.leaf(dense(tuple(shape), dtype), tensor, _unavailable, varying)
            )

    def term_of(self, tensor: torch.Tensor) -> Any:
        """The script has made its decisions, so a function that asks for a value gets a plain one."""
        with private.Untraced():
            if id(tensor) in self._numbers:
                return self._numbers[id(tensor)].item()
            if tensor.is_floating_point():
                return ANY_NUMBER
        raise ValueError(READS_VALUES)

    def truth_of(self, tensor: torch.Tensor) -> bool:
        return bool(self.term_of(tensor))

    def _read_out(self, tensor: torch.Tensor) -> Any:
        raise ValueError(READS_VALUES)

    def add_gap(self, reason: str) -> None:
        raise ValueError(reason)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in QUESTIONS:
            return self.term_of(args[0])
        if not private.is_higher_order(func) and (operator := operator_of(func)).is_built_in:
            masks = (t.dtype.itemsize == 1 for t in tensors_in(args[1:]))
            if operator.reads_values and (operator.name != "index" or any(masks)):
                raise _SelectsError
        return super().__torch_dispatch__(func, types, args, kwargs)

    def _run_for_real(self, plan: Plan, values: Sequence[Value], given: Any) -> Any:
        """The real run has been made: the tape says what it returned."""
        if plan.operator.is_built_in:
            raise ValueError(READS_VALUES)
        with private.Untraced():
            operands = [
                torch.empty(v.view.layout.shape, dtype=v.view.layout.dtype, device="meta") for v in values
            ]
            results = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in self._entry.results]
            returns = private.schema_of(plan.operator.overload).returns
            is_one = len(returns) == 1 and isinstance(returns[0].type, torch.TensorType)
            plan.learn_from(
                operands, results[0] if is_one else (tuple(results) if returns[1:] else results or None)
            )
        return self.record(plan, values, given)

    def _welcome(self, slot: int) -> torch.Tensor:
        (shape, strides, dtype, parameter), real = self._tape.newcomers[slot], self._tape.tensors[slot]()
        layout = Layout(tuple(shape), strides, dtype)
        if real is not None and self._is_held(real, layout):
            value = self.value_of(real)
        else:
            tensor = Tensor(f"input {len(self._given) + 1}", layout.shape, element_type(layout.dtype))
            is_prepared = real is not None and self.prepared(real)
            value = self.leaf(layout, tensor, _unavailable, varying=not (parameter or is_prepared))
            if parameter:
                self._store(tensor, slot, learned=True)
            elif real is not None and is_prepared:
                self.reused[tensor] = real
            else:
                self._given[tensor] = slot
        self._shadows[slot] = self.shadow_of(value)
        return self._shadows[slot]

    def _is_held(self, real: torch.Tensor, layout: Layout) -> bool:
        """Whether it is a module's weight or buffer, and still as the tape saw it."""
        with private.Untraced():
            is_unchanged = (real.shape, real.dtype) == (layout.shape, layout.dtype)
            return is_unchanged and (
                id(real) in self.holdings.by_id or memory_of(real) in self.holdings.by_memory
            )

    def _store(self, tensor: Tensor, slot: int, learned: bool) -> None:
        tensor.stored = Stored(learned)
        self.stored.append(tensor)
        if (real := self._tape.tensors[slot]()) is not None:
            with private.Untraced():
                tensor.source = hold(real, "", None).tensor.source
            tensor.name = self.holdings.attribute_names.get(id(real), "")
            self.unregistered[tensor] = real

    def _find_weights(self) -> None:
        """A plain tensor is an input or a state, unless a layer takes it as its weight."""
        origins: dict[Tensor | None, Tensor] = {tensor: tensor for tensor in self._given}
        for node in self.nodes:
            for position, (tensor, role) in enumerate(zip(node.inputs, node.roles, strict=True)):
                if (origin := origins.get(tensor)) is None:
                    continue
                is_matrix = role is Role.FACTOR and len(origin.shape or ()) == 2
                if is_matrix and (node.operator, position) != ("linear", 1):  # Either factor could be data.
                    is_matrix = id(self._tape.tensors[self._given[origin]]()) in self.holdings.attribute_names
                if (role in LEARNED_ROLES or is_matrix) and not origin.stored:
                    self._store(origin, self._given[origin], learned=False)
                elif position == 0 and isinstance(node.operations[0], op.Movement):
                    origins.update(dict.fromkeys(node.outputs, origin))

    def _outputs(self) -> list[Tensor]:
        """What the script still holds after the call: its results, and the state that it keeps."""
        outputs: dict[Tensor, None] = {}
        for slot, shadow in self._shadows.items():
            if slot not in self._tape.newcomers and (real := self._tape.tensors[slot]()) is not None:
                value = self.value_of(shadow)
                if value.view.contents.varying:
                    outputs[value.tensor] = None
                else:
                    self.constants[value.tensor] = real
        return list(outputs)
