"""If, Loop and Scan."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nncomplexity.frontends.onnx.folding import values_of
from nncomplexity.frontends.onnx.program import Program, Step
from nncomplexity.frontends.onnx.rules.base import axis_of, require
from nncomplexity.frontends.onnx.values import INT64, Value, known_value
from nncomplexity.frontends.onnx.walk import Handler, Walk, flattened
from nncomplexity.graph import Body, Branch, Loop, Node, Role, every_node
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import ShapeError
from nncomplexity.graph.structure import Decision

MOST_UNROLLED = 10_000
"""Trips of a loop that has to be followed one by one, because its shapes or its condition change."""
NO_BOUND = (1 << 31) - 1, (1 << 63) - 1
"""What exporters write as the trip count of a `while` loop."""


class _Trial(NamedTuple):
    """What a piece of the walk emitted, kept apart until it is accepted."""

    nodes: list[Node]
    gaps: list[str]
    results: Any

    def body(self) -> Body:
        return Body(self.nodes, flattened(self.results))


def _apart(walk: Walk, work: Callable[[], Any]) -> _Trial:
    outer = walk.nodes, walk.gaps
    walk.outer_nodes.append(walk.nodes)
    walk.nodes, walk.gaps = [], []
    try:
        results = work()
        return _Trial(walk.nodes, walk.gaps, results)
    finally:
        walk.nodes, walk.gaps = outer
        walk.outer_nodes.pop()


def _scalar(value: Value | None) -> Any:
    array = None if value is None else values_of(value)
    return None if array is None else array.item()


def _form(value: Any) -> object:
    return tuple(map(_form, value)) if isinstance(value, tuple) else value and (value.shape, value.type)


def _like(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_like(name, item) for item in value)
    return value and Value(str(name), value.shape, value.type)


def _emit(
    walk: Walk, step: Step, record: op.Operation, setup: list[Any], data: list[Any], outputs: Any
) -> None:
    settings, operands = flattened(setup), flattened(data)
    roles = [Role.SHAPE] * len(settings) + [Role.DATA] * len(operands)
    walk.emit(step, record, settings + operands, flattened(outputs), roles)


def _arms_that_run(walk: Walk, step: Step, programs: list[Program]) -> list[_Trial]:
    def tried(program: Program) -> list[Any] | ShapeError:
        try:
            return walk.run(program, [])
        except ShapeError as error:
            if walk.may_fail_by_selection():
                raise
            return error

    arms = [_apart(walk, partial(tried, program)) for program in programs]
    failures = [arm.results for arm in arms if isinstance(arm.results, ShapeError)]
    if len(failures) == len(arms) or (failures and walk.loops):  # In a loop, another trip may suit the arm.
        raise failures[-1]
    for error in failures:
        walk.notes.append(f"An arm of If '{step.name}' cannot run at this size, and is not counted: {error}.")
    return [arm for arm in arms if not isinstance(arm.results, ShapeError)]


def _if(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    programs = [step.operator.attributes[name] for name in ("else_branch", "then_branch")]
    condition = _scalar(inputs[0])
    if condition is not None:
        return walk.run(programs[bool(condition)], [])
    is_open = not walk.loops and inputs[0].shape is not None and not inputs[0].foldable
    if is_open and walk.choices.is_shared(step.name, inputs[0]):
        return walk.run(programs[walk.choices.branch(step.name, inputs[0])], [])
    arms = _arms_that_run(walk, step, programs)
    forms = [[_form(result) for result in arm.results] for arm in arms]
    are_alike = all(
        a == b or walk.is_final(name) for name, a, b in zip(step.outputs, forms[0], forms[-1], strict=True)
    )
    if len(arms) == 1 or (is_open and not are_alike):
        arm = arms[len(arms) > 1 and walk.choices.branch(step.name, inputs[0])]
        walk.emit(step, Decision("", ""), inputs, [], [Role.SHAPE])
        walk.nodes += arm.nodes
        walk.gaps += arm.gaps
        return list(arm.results)
    walk.gaps += [gap for arm in arms for gap in arm.gaps]
    outputs = []
    for name, *results in zip(step.outputs, *(arm.results for arm in arms), strict=True):
        if _form(results[0]) == _form(results[1]):
            outputs.append(_like(name, results[0]))
        elif walk.is_final(name) and all(isinstance(v, Value) and v.shape is not None for v in results):
            outputs.append(_like(name, max(results, key=lambda value: value.elements)))
        else:
            outputs.append(Value(str(name), None, None))
            if all(value.shape is not None for value in flattened(results)):
                walk.gaps.append(
                    f"If '{step.name}' gives an output whose shape depends on the input's values."
                )
    branch = Branch(tuple(arm.body() for arm in arms))
    _emit(walk, step, branch, inputs, [result for arm in arms for result in arm.results], outputs)
    return outputs


def _any_trip(walk: Walk, step: Step, carried: list[Any], unchanged: list[bool]) -> list[Any]:
    """Stand-ins for the carried values at the start of an arbitrary trip."""
    stand_ins = [old if same else _like(step.name, old) for old, same in zip(carried, unchanged, strict=True)]
    for old, new in zip(flattened(carried), flattened(stand_ins), strict=True):
        if new is not old:
            new.name, new.buffer = old.name, old.buffer or old
            walk.emit(step, op.Generation(varying=True), [], [new])
    return stand_ins


def _as_any_trip(walk: Walk, body: Program, inputs: list[Any]) -> list[Any]:
    walk.loops += 1
    try:
        return walk.run(body, inputs)
    finally:
        walk.loops -= 1


def _passed_on(body: Program, first_input: int, first_output: int, count: int) -> list[bool]:
    """Which carried values the body hands on as they came, as exporters do with weights."""
    source = {step.outputs[0]: step.inputs[0] for step in body.steps if step.operator.name == "Identity"}
    pairs = zip(body.inputs[first_input:], body.outputs[first_output : first_output + count], strict=False)
    return [source.get(result, result) == given for given, result in pairs]


def _stacked(name: str, value: Value, count: int | None, axis: int = 0) -> Value:
    if value.shape is None or count is None:
        return Value(str(name), None, None)
    axis = axis_of(axis, len(value.shape) + 1)
    return Value(str(name), (*value.shape[:axis], count, *value.shape[axis:]), value.type)


def _loop(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    body: Program = step.operator.attributes["body"]
    (limit, condition), carried = [*inputs, None][:2], inputs[2:]
    bound = _scalar(limit)
    if bound is None and limit and limit.shape is not None:  # The data gives it, perhaps within bounds.
        most = walk.choices.knowledge.span(walk.choices.term(limit))[1]
        bound = int(most) if math.isfinite(most) else None
    bound = None if bound is None or bound in NO_BOUND else max(bound, 0)
    if _scalar(condition) is False:
        bound = 0
    unchanged = _passed_on(body, 2, 1, len(carried))

    def any_trip() -> list[Any]:
        trip = Value(f"{step.name}.trip", (), INT64)
        going = known_value(step.name, np.array(True))
        return _as_any_trip(walk, body, [trip, going, *_any_trip(walk, step, carried, unchanged)])

    try:
        general = _apart(walk, any_trip)
    except ShapeError:
        general = None  # A branch that the first trip does not take can need a later trip's shapes.
    is_steady = (
        general is not None
        and _form(tuple(general.results[1 : 1 + len(carried)])) == _form(tuple(carried))
        and not any(type(node.operations[0]) is op.Unknown for node in every_node(general.nodes))
    )
    goes_on = True if condition is None else _scalar(general.results[0]) if general else None
    is_too_long = goes_on is True and (bound is None or bound > MOST_UNROLLED)
    if bound != 0 and not (is_steady and goes_on is not None) and not is_too_long:
        walk.require_room(body, bound if bound and goes_on else 1)
        unrolled = _apart(walk, lambda: _unroll(walk, step, inputs, bound, is_steady))
        if unrolled.results is not None:
            walk.nodes += unrolled.nodes
            walk.gaps += unrolled.gaps
            return list(unrolled.results)
    if general is None:
        return walk.unknown(step, inputs, "has shapes that cannot be followed from trip to trip")
    trips = bound if goes_on is not False or bound == 0 else 1
    return _repeated(walk, step, [limit, condition], carried, general, trips, is_steady)


def _repeated(
    walk: Walk,
    step: Step,
    setup: list[Any],
    carried: list[Any],
    general: _Trial,
    trips: int | None,
    is_steady: bool,
) -> list[Any]:
    """Emits a loop as its general trip, `trips` times."""
    walk.gaps += general.gaps
    if trips is None:
        walk.gaps.append(
            f"Loop '{step.name}' has no bound on its trips, so it has no worst case; one trip is counted. "
            "Give it a constant trip count."
        )
    elif not is_steady and trips:
        walk.gaps.append(
            f"Loop '{step.name}' must be followed trip by trip, and has more than the limit of "
            f"{MOST_UNROLLED:,} trips; one trip is counted."
        )
        trips = None
    names = iter(step.outputs)
    is_kept = is_steady or trips == 0
    outputs = [_like(next(names), old) if is_kept else Value(next(names), None, None) for old in carried]
    outputs += [
        _stacked(name, each, trips)
        for name, each in zip(names, general.results[1 + len(carried) :], strict=False)
    ]
    loop = Loop(Body(general.nodes, flattened(general.results[1:])), 1 if trips is None else trips)
    _emit(walk, step, loop, setup, [*carried, *general.results], outputs)
    return outputs


def _unroll(
    walk: Walk, step: Step, inputs: list[Any], bound: int | None, is_steady: bool
) -> list[Any] | None:
    """Follows a loop trip by trip. None if its general trip says as much, or if it does not end."""
    body, carried, slices = step.operator.attributes["body"], inputs[2:], []
    for trip in range(MOST_UNROLLED):
        counters = [known_value(step.name, np.array(value)) for value in (np.int64(trip), True)]
        going, *results = walk.run(body, [*counters, *carried])
        carried = results[: len(carried)]
        slices.append(results[len(carried) :])
        goes_on = True if inputs[1] is None else _scalar(going)
        if goes_on is False or trip + 1 == bound:
            break
        is_open = goes_on is None or inputs[1] is None
        if is_open and (is_steady or bound is None or bound > MOST_UNROLLED):
            return None
    else:
        return None
    for name, column in zip(step.outputs[len(carried) :], zip(*slices, strict=True), strict=False):
        carried.append(_stacked(name, column[0], len(column)))
        require(len({value.shape for value in column} - {None}) <= 1, "collects slices of different shapes")
        walk.emit(step, op.Indexing(), column, carried[-1:])
    return carried


def _scan(walk: Walk, step: Step, inputs: list[Any]) -> Sequence[Any]:
    get, is_batched = step.operator.attributes.get, step.operator.version < 9
    operands = inputs[1:] if is_batched else inputs  # Opset 8 runs the loop once for each item of a batch.
    if any(value.shape is None for value in operands):
        return walk.unknown(step, inputs, "")
    body, count = step.operator.attributes["body"], len(operands) - get("num_scan_inputs", 0)
    batch = operands[-1].shape[0] if is_batched else 1
    listed = get("scan_input_axes") or [int(is_batched)] * (len(operands) - count)
    axes = [axis_of(axis, len(value.shape)) for axis, value in zip(listed, operands[count:], strict=True)]
    lengths = {value.shape[axis] for value, axis in zip(operands[count:], axes, strict=True)}
    require(len(lengths) == 1, "scans inputs of different lengths")
    trips = lengths.pop()

    def without(value: Any, axis: int) -> Value:
        shape = value.shape[:axis] + value.shape[axis + 1 :]
        piece = Value(value.name, shape, value.type, value.buffer or value)
        walk.emit(step, op.Indexing(), [value], [piece])
        return piece

    def any_trip() -> list[Any]:
        states, slices = operands[:count], list(map(without, operands[count:], axes))
        if is_batched:
            states, slices = ([without(value, 0) for value in each] for each in (states, slices))
        results = _as_any_trip(
            walk, body, [*_any_trip(walk, step, states, _passed_on(body, 0, 0, count)), *slices]
        )
        is_steady = all(new.shape in (None, old.shape) for old, new in zip(states, results, strict=False))
        require(is_steady, "has a state whose shape changes")
        return results

    general = _apart(walk, any_trip)
    walk.gaps += general.gaps
    outputs = list(map(_like, step.outputs, general.results[:count]))
    collected = general.results[count:]
    output_axes = get("scan_output_axes") or [0] * len(collected)
    outputs += map(_stacked, step.outputs[count:], collected, [trips] * len(collected), output_axes)
    if is_batched:
        outputs = [_stacked(value.name, value, batch) for value in outputs]
    _emit(walk, step, Loop(general.body(), batch * trips), [], [*operands, *general.results], outputs)
    return outputs


HANDLERS: dict[str, Handler] = {"If": _if, "Loop": _loop, "Scan": _scan}
