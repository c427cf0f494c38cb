"""A PyTorch module as a Model: one shape-only run for each set of input shapes."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.advice import explained
from nncomplexity.frontends.torch.inputs import callable_of, real_input
from nncomplexity.frontends.torch.layouts import dense, element_type
from nncomplexity.frontends.torch.methods import Methods
from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.recorder import Halt
from nncomplexity.frontends.torch.running import RunnableModule
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.state import set_evaluation_mode
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import Graph, Node, Shape, Tensor, every_node


class TorchModel(RunnableModule):
    """What the module does, as a graph."""

    @cached_property
    def _plans(self) -> dict[Any, Plan]:
        return {}

    def graph_at(self, shapes: Mapping[str, Shape]) -> Graph:
        return self.trace(shapes, Tracer(self.holdings, self._plans))

    def trace(self, shapes: Mapping[str, Shape], tracer: Tracer) -> Graph:
        graph = Graph([], tracer.nodes, [], tracer.stored, list(self.notes))
        with self.borrowed() as snapshot:
            try:
                self._run_model(shapes, tracer, snapshot.modules, graph)
            except (Exception, Halt, SystemExit) as error:
                if tracer.refusal:
                    raise tracer.refusal from tracer.refusal.__cause__
                if tracer.has_guessed_sizes and not tracer.halt:
                    tracer.halt = (
                        f"With those zeros the model failed, and the count ends: {failure_text(error)}."
                    )
                if not tracer.halt:
                    failed, operator = tracer.failed_call or (None, None)
                    cause = operator if failed is error else None
                    raise explained(error, self.name, self.arguments, shapes, cause) from error
            finally:
                tracer.finish()
        graph.notes += tracer.notes("random inputs" if self.arguments.open else "the example's values")
        graph.ran_for_real = tracer.has_run_for_real
        graph.gaps += tracer.gaps()
        graph.idle_modules = () if tracer.halt else tracer.scopes.idle_modules(tracer.read)
        return graph

    def _run_model(
        self, shapes: Mapping[str, Shape], tracer: Tracer, modules: list[nn.Module], graph: Graph
    ) -> None:
        shadows = {}
        for seed, (name, example) in enumerate(self._examples.items()):
            shape = tuple(shapes[name])
            tensor = Tensor(name, shape, element_type(example.dtype))
            load = partial(_flat_input, example, shape, seed)
            shadows[name] = tracer.shadow_of(
                tracer.leaf(dense(shape, example.dtype), tensor, load, varying=True)
            )
        graph.inputs = [shadow.nn_value.tensor for shadow in shadows.values()]
        args, kwargs = self.arguments.filled(shadows.__getitem__)
        tracer.scopes.start_at(sys._getframe())
        with private.whole_operators(), tracer, Methods(tracer):
            set_evaluation_mode(modules)
            set_up = len(tracer.nodes)
            call = callable_of(self.module, self.method)
            returned = call(*args, **kwargs)
        graph.outputs = [tracer.value_of(tensor).tensor for tensor in named_tensors(returned, "").values()]
        if set_up:
            graph.nodes = _without_unused(tracer.nodes, set_up, graph.outputs)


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
