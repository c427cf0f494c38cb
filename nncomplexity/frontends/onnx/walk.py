"""One pass over a Program in node order. It works out every shape, and emits the neutral graph."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from nncomplexity.frontends.contractions import EquationError
from nncomplexity.frontends.custom import UserRule, apply_rule, custom_rule
from nncomplexity.frontends.onnx.choices import Choices
from nncomplexity.frontends.onnx.folding import Recipe, values_of
from nncomplexity.frontends.onnx.functions import Functions
from nncomplexity.frontends.onnx.program import MOST_SIZES, Operator, Program, Step
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.frontends.onnx.rules.base import (
    Call,
    Lowered,
    MismatchError,
    Rule,
    UnresolvedError,
    objection,
)
from nncomplexity.frontends.onnx.values import FLOAT, MOST_DENSE, Value
from nncomplexity.frontends.search import Route
from nncomplexity.frontends.selections import sized_by
from nncomplexity.graph import ElementType, Node, Role, shape_text
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import MOST_NODES, ShapeError
from nncomplexity.support.errors import InputError
from nncomplexity.support.progress import track

Names = dict[str, Any]
"""Each name stands for a Value, a tuple of them (a sequence) or None (an absent operand)."""
NO_RULE = (
    "is an operator that nncomplexity has no rule for. "
    "Give it one with --rules FILE.py (see docs/counting.md), or export the model without it"
)
MOST_ELEMENTS = (1 << 63) - 1
MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""What a rule raises on a node that the standard forbids, and also on a fault of its own."""


class Place(NamedTuple):
    """Where a Program runs."""

    prefix: str = ""
    scope: tuple[str, ...] = ()
    caller: Operator | None = None
    """The call of the function around it."""


class _Plan(NamedTuple):
    lowered: Lowered
    roles: tuple[Role, ...]
    types: list[ElementType | None]
    is_computable: bool
    is_small: bool


Handler = Callable[["Walk", Step, list[Any]], Sequence[Any]]


class Walk:
    def __init__(
        self, functions: Functions, special: Mapping[str, Handler], final_names: Collection[str]
    ) -> None:
        self.functions = functions
        self._special = special
        self._final_names = final_names
        self.nodes: list[Node] = []
        self.outer_nodes: list[list[Node]] = []
        """Those around the subgraph that is being tried."""
        self.gaps: list[str] = []
        self.notes: list[str] = []
        self.failed_inputs: list[Value] = []
        self.loops = 0
        """How many loops around this place stand for all their trips at once."""
        self.follow(Route(), set())
        self.place = Place()
        self.names: Names = {}
        self.steps_left = MOST_NODES
        self._handlers: dict[Operator, Handler] = {}
        self._plans: dict[tuple[object, ...], _Plan] = {}
        self.dynamic_scales: set[Value] = set()

    def follow(self, route: Route, shared: set[Hashable]) -> None:
        self.choices = Choices(route, shared, lambda: [*self.outer_nodes, self.nodes])

    def run(self, program: Program, inputs: Sequence[Any], place: Place | None = None) -> list[Any]:
        """Appends the program's nodes to `nodes`, and returns its outputs."""
        self.require_room(program, 1)
        self.steps_left -= len(program.steps) + 1
        names: Names = {name: self.names[name] for name in program.outer_names}
        names.update(program.constants)
        names.update(zip(program.inputs, [*inputs, *[None] * len(program.inputs)], strict=False))
        names[""] = None
        outer = self.names, self.place
        self.names, self.place = names, place or self.place
        try:
            self._run_steps(program.steps, names)
        finally:
            self.names, self.place = outer
        return [names[name] for name in program.outputs]

    def is_final(self, name: str) -> bool:
        """Whether this is an output of the model that no node reads. A function has names of its own."""
        return self.place.caller is None and name in self._final_names

    def may_fail_by_selection(self) -> bool:
        """Whether the latest ShapeError may come from a size that we chose, and not from the input's."""
        nodes = [node for each in (*self.outer_nodes, self.nodes) for node in each]
        selected = sized_by(self.choices.selections, nodes)
        return self.choices.has_guessed_size or not selected.isdisjoint(self.failed_inputs)

    def require_room(self, program: Program, runs: int) -> None:
        if runs * (len(program.steps) + 1) > self.steps_left:
            raise InputError(
                f"The model runs more than {MOST_NODES:,} nodes once its loops are unrolled, "
                "which is the limit. Count its parts on their own."
            )

    def _run_steps(self, steps: list[Step], names: Names) -> None:
        handlers, (prefix, scope, caller) = self._handlers, self.place
        for step in track(steps, "Working out shapes", "node"):
            if caller is not None:
                operator = self.functions.bound(step.operator, caller)
                step = Step(prefix + step.name, operator, step.inputs, step.outputs, scope + step.scope)
            inputs = [names[name] for name in step.inputs]
            handler = handlers.get(step.operator) or self._find_handler(step.operator)
            try:
                outputs = handler(self, step, inputs)
                for position, name in enumerate(step.outputs):
                    if name:
                        names[name] = outputs[position]
            except (MismatchError, EquationError) as error:
                self.failed_inputs = flattened(inputs)
                raise ShapeError(f"{_described(step, inputs)} {error}") from None
            except MALFORMED as error:
                if problem := objection(Call(step.operator, inputs, len(step.outputs))):
                    raise InputError(f"The {_described(step, inputs)} {problem}.") from error
                raise

    def _find_handler(self, operator: Operator) -> Handler:
        name = operator.name
        handler = self._special.get(name, Walk._call_function)
        if user_rule := custom_rule(name) or custom_rule(operator.proto.op_type):
            handler = partial(Walk.apply, rule=Rule(partial(_by_user, user_rule), (Role.DATA,), ""))
        elif name in self.functions.local:
            handler = Walk._call_function
        elif name not in self._special and name in RULES:
            handler = partial(Walk.apply, rule=RULES[name])
        self._handlers[operator] = handler
        return handler

    def apply(self, step: Step, inputs: list[Any], rule: Rule) -> Sequence[Any]:
        """Lower a node by its rule."""
        operator, names = step.operator, step.outputs
        signature: list[object] = [operator, len(names)]
        foldable = sizelike = True
        for value in inputs:
            if value is None:
                signature.append(None)
            elif value.shape is None:
                return self.unknown(step, inputs, "", rule.roles)
            else:
                signature += value.shape, value.type
                foldable &= value.foldable
                sizelike &= value.sizelike
        key = tuple(signature)
        plan = self._plans.get(key)
        if plan is None:
            call = Call(operator, inputs, len(names))
            try:
                plan = _plan(call, rule)
            except UnresolvedError as error:
                return self.unknown(step, inputs, str(error), rule.roles)
            if not call.read_values:
                self._plans[key] = plan
        (operations, shapes, _, is_view, _), roles, types, is_computable, is_small = plan
        outputs = [Value(str(name), shapes[i], types[i]) for i, name in enumerate(names)]
        if is_view:
            outputs[0].buffer = inputs[0].buffer or inputs[0]
        if foldable and is_computable:
            for position, value in enumerate(outputs):
                value.foldable = True
                value.recipe = Recipe(operator, operations[0], inputs, position, len(names))
                value.source = partial(values_of, value, 4 * MOST_DENSE)
            if sizelike and is_small:
                return _as_sizes(inputs, outputs)
        kept = outputs if "" not in names else [value for value in outputs if value.name]
        self.nodes.append(Node(step.name, operator.name, operations, inputs, roles, kept, step.scope))
        return outputs

    def unknown(self, step: Step, inputs: list[Any], reason: str, roles: Sequence[Role] = ()) -> list[Value]:
        """Emit a node whose cost and outputs are not known."""
        operands = flattened(inputs) if not roles else inputs
        outputs = [Value(str(name), None, None) for name in step.outputs]
        roles = _stretched(roles or (Role.DATA,), len(operands))
        self.emit(step, op.Unknown(reason), operands, outputs, roles)
        return outputs

    def emit(
        self,
        step: Step,
        operation: op.Operation,
        inputs: Sequence[Any],
        outputs: Sequence[Value],
        roles: Sequence[Role] = (),
    ) -> None:
        roles = roles or (Role.DATA,) * len(inputs)
        self.nodes.append(
            Node(step.name, step.operator.name, (operation,), inputs, roles, outputs, step.scope)
        )

    def _call_function(self, step: Step, inputs: list[Any]) -> Sequence[Any]:
        body = self.functions.local.get(step.operator.name)
        if body is None:
            operands = [value for value in inputs if value is not None]
            is_resolved = all(isinstance(value, Value) and value.shape is not None for value in operands)
            body = self.functions.standard(step, inputs) if is_resolved else None
            if body is None:
                is_new = is_resolved or not self.functions.is_standard(step.operator)
                return self.unknown(step, inputs, NO_RULE if is_new else "")
        return self.run(body, inputs, Place(f"{step.name}/", step.scope or (step.name,), step.operator))


def flattened(values: Iterable[Any]) -> list[Value]:
    """The tensors among values, sequences and absent operands."""
    return [item for value in values if value for item in (value if isinstance(value, tuple) else (value,))]


def _plan(call: Call, rule: Rule) -> _Plan:
    lowered = rule.lower(call)
    shapes = lowered.shapes[: call.output_count]
    if any(min(shape) < 0 or prod(shape) > MOST_ELEMENTS for shape in shapes if shape):
        raise MismatchError(f"gives the impossible shape {shape_text(shapes[0])}")
    first = call.inputs[0].type if call.inputs and call.inputs[0] else FLOAT
    types = [element or first for element in lowered.types] + [first] * call.output_count
    operation = lowered.operations[0]
    is_opaque = type(operation) is op.Unknown or type(operation) is op.Declared
    is_random = type(operation) is op.Generation and operation.varying
    is_small = max(map(prod, shapes)) <= MOST_SIZES
    roles = _stretched(lowered.roles or rule.roles, len(call.inputs))
    return _Plan(lowered, roles, types, not (is_opaque or is_random), is_small)


def _stretched(roles: Sequence[Role], count: int) -> tuple[Role, ...]:
    return (*roles[:count], *(roles[-1],) * (count - len(roles)))


def _as_sizes(inputs: list[Any], outputs: list[Value]) -> list[Value]:
    """Arithmetic on sizes is the exporter's bookkeeping, not the network's work, so it makes no node."""
    for value in inputs:
        if value is not None and value.stored is not None:
            value.stored.category = (Role.LITERAL if value.type.is_float else Role.SHAPE).value
    for value in outputs:
        value.sizelike = True
    return outputs


def _by_user(rule: UserRule, call: Call) -> Lowered:
    shapes = [None if value is None else value.shape for value in call.inputs]
    declared, outputs = apply_rule(rule, shapes, call.operator.attributes)
    if outputs is None or len(outputs) < call.output_count:
        raise InputError(
            f"The rule for {call.operator.name} must give the shapes of its {call.output_count} outputs, "
            "as in Cost(outputs=[shapes[0]], ...)."
        )
    return Lowered((declared,), outputs)


def _described(step: Step, inputs: list[Any]) -> str:
    shapes = [
        shape_text(value.shape) for value in inputs[:4] if isinstance(value, Value) and not value.sizelike
    ]
    return f"node '{step.name}' ({step.operator.name}{' on ' if shapes else ''}{' and '.join(shapes)})"
