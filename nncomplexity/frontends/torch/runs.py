"""One run: one call of a module, from one state, along one route."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from nncomplexity.frontends.selections import meeting_of_rivals, sized_by
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.chance import unknown_draws
from nncomplexity.frontends.torch.first_call import keep_held_parameters
from nncomplexity.frontends.torch.inputs import callable_of, real_input
from nncomplexity.frontends.torch.layouts import dense, element_type
from nncomplexity.frontends.torch.methods import Methods
from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.numbers import UnknownNumber
from nncomplexity.frontends.torch.recorder import Halt
from nncomplexity.frontends.torch.remains import Remains
from nncomplexity.frontends.torch.running import RunnableModule
from nncomplexity.frontends.torch.source_lines import failure_text, was_raised_on_purpose
from nncomplexity.frontends.torch.state import set_evaluation_mode
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import Graph, Node, Shape, Tensor, every_node
from nncomplexity.graph import operations as op


@dataclass(eq=False)
class ModuleRun:
    graph: Graph
    error: BaseException | None = None
    """What the model raised. Such a path is no path, unless the graph has a gap."""
    failed_operator: str | None = None
    is_misfit: bool = False
    """It failed for the size of the input."""
    may_be_ours: bool = False
    """It may have failed on something that we gave it in place of a value or a size."""
    remains: Remains | None = None
    touched: list[torch.Tensor] = field(default_factory=list)


def run_once(
    model: RunnableModule,
    shapes: Mapping[str, Shape],
    tracer: Tracer,
    modules: Sequence[torch.nn.Module],
    before: Callable[[], None] = lambda: None,
    after: Callable[[], Remains | None] = lambda: None,
) -> ModuleRun:
    """`modules` are set to evaluation mode. `before` and `after` still see the run's tensors."""
    run = ModuleRun(Graph([], tracer.nodes, [], tracer.stored))
    try:
        before()
        with tracer.lessons.replacements.in_place():
            _run_model(model, shapes, tracer, modules, run)
        if tracer.refusal:
            raise tracer.refusal from tracer.refusal.__cause__
        if not tracer.halt and not run.error:
            run.remains = after()
            if run.remains and run.remains.parts:
                keep_held_parameters(tracer, model.module)
    finally:
        tracer.finish()
    graph = run.graph
    graph.nodes = (
        _without_unused(tracer.nodes, tracer.set_up, graph.outputs) if tracer.set_up else tracer.nodes
    )
    graph.gaps = [
        *tracer.gaps,
        *filter(None, [tracer.halt]),
        *meeting_of_rivals(tracer.selections, graph.nodes),
    ]
    graph.ran_for_real, graph.reads_values = tracer.has_run_for_real, tracer.reads_values
    if run.error:
        _judge(run, run.error, tracer)
    return run


def _run_model(
    model: RunnableModule, shapes: Mapping[str, Shape], tracer: Tracer, modules: Any, run: ModuleRun
) -> None:
    shadows = {}
    for seed, (name, example) in enumerate(model.arguments.tensors().items()):
        shape = tuple(shapes[name])
        tensor = Tensor(name, shape, element_type(example.dtype))
        load = partial(_flat_input, example, shape, seed)
        shadows[name] = tracer.shadow_of(tracer.leaf(dense(shape, example.dtype), tensor, load, varying=True))
    run.graph.inputs = [shadow.nn_value.tensor for shadow in shadows.values()]
    args, kwargs = model.arguments.filled(shadows.__getitem__)
    tracer.scopes.start_at(sys._getframe())
    try:
        with private.whole_operators(), tracer, Methods(tracer), unknown_draws(tracer):
            if modules:
                set_evaluation_mode(modules)
                tracer.set_up = len(tracer.nodes)
            returned = callable_of(model.module, model.method)(*args, **kwargs)
    except (Exception, Halt, SystemExit) as error:
        run.error = None if tracer.halt else error
        return
    tensors = (tensor for tensor in named_tensors(returned, "").values() if type(tensor) is not UnknownNumber)
    run.graph.outputs = [tracer.value_of(tensor).tensor for tensor in tensors]


def _judge(run: ModuleRun, error: BaseException, tracer: Tracer) -> None:
    """A path that the model refuses, or that cannot run at this size, is none. Other failures hide work."""
    failed, operator = tracer.failed_call or (None, None)
    in_operator = failed is error
    run.failed_operator, run.touched = operator if in_operator else None, list(tracer.touched.values())
    on_purpose, is_answer = was_raised_on_purpose(error), tracer.last_answer == tracer.steps
    if is_answer and isinstance(error, IndexError) and tracer.is_counting_up:
        tracer.route.rule_out_later_answers()
    if tracer.takes_most is False or (is_answer and (on_purpose or isinstance(error, LookupError))):
        return
    selected = sized_by(tracer.selections, tracer.nodes)
    if in_operator:
        is_guessed = tracer.has_guessed_size or any(
            each.tensor in selected for each in tracer.failed_operands
        )
    else:
        is_guessed = bool(tracer.takes_most)
    is_check = on_purpose and isinstance(error, AssertionError | ValueError)
    run.is_misfit = not is_guessed and (in_operator or is_check or type(error).__name__ == "EinopsError")
    run.may_be_ours = is_guessed or (tracer.has_stand_ins and not run.is_misfit)
    if not run.is_misfit:
        where = "With the largest sizes that values allow" if is_guessed else "On one of its paths"
        run.graph.gaps.append(f"{where}, the model fails, and the count ends there: {failure_text(error)}.")


def _flat_input(example: torch.Tensor, shape: Shape, seed: int) -> torch.Tensor:
    return real_input(example, shape, seed).to_dense().flatten()


def _without_unused(nodes: list[Node], set_up: int, outputs: Sequence[Tensor]) -> list[Node]:
    """What `eval()` computed belongs to the call only if the call reads it."""
    needed = {*outputs, *(tensor for node in every_node(nodes[set_up:]) for tensor in node.inputs)}
    kept = []
    for node in reversed(nodes[:set_up]):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return [*reversed(kept), *nodes[set_up:]]


def with_state_first(nodes: Sequence[Node]) -> list[Node]:
    """A held tensor takes memory from the start of the call, as an input does."""
    return sorted(
        nodes, key=lambda node: (node.operator, node.operations[0]) != ("state", op.Generation(True))
    )
