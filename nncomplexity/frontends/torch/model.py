"""A PyTorch module as a Model: shape-only runs of every call that it can make on inputs of given shapes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import torch

from nncomplexity.frontends.search import LessonError
from nncomplexity.frontends.torch.advice import explained
from nncomplexity.frontends.torch.calls import Calls, Shared, labelled
from nncomplexity.frontends.torch.layouts import dense
from nncomplexity.frontends.torch.recorder import Inherited
from nncomplexity.frontends.torch.remains import Remains
from nncomplexity.frontends.torch.running import RunnableModule
from nncomplexity.frontends.torch.runs import ModuleRun, run_once
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import Graph, Shape
from nncomplexity.support.errors import InputError

FEATURE_SCALES = (1, 2, 4, 8, 16, 32, 64)
QUICK_RUNS = 8


class TorchModel(RunnableModule):
    """What the module does, as a graph."""

    @cached_property
    def _shared(self) -> Shared:
        return Shared()

    def graph_at(self, shapes: Mapping[str, Shape]) -> Graph:
        calls = self._explored(shapes, Remains())
        first = calls.runs(next(iter(calls.searches)))
        if all(run.error for run in first):
            calls = self._with_resized_state(shapes, first) or calls
        return self._worst_case(calls, shapes)

    def trace(self, shapes: Mapping[str, Shape], tracer: Tracer) -> Graph:
        """One run, which takes the first answer of every decision."""
        with self.borrowed() as snapshot:
            run = run_once(self, shapes, tracer, snapshot.modules)
        if run.error:
            raise self._explained(run.error, shapes, run) from run.error
        return run.graph

    def _explored(self, shapes: Mapping[str, Shape], first: Remains) -> Calls:
        while True:
            with suppress(LessonError), self.borrowed() as snapshot:
                calls = Calls(self, self._shared, shapes, snapshot)
                calls.explore(first)
                return calls

    def _with_resized_state(self, shapes: Mapping[str, Shape], failed: list[ModuleRun]) -> Calls | None:
        """A module that has already run holds tensors of another size. The calls replace them soon."""
        read = {id(each): each for run in failed for each in run.touched if type(each) is torch.Tensor}
        held = [each for each in read.values() if each.dim() >= 4 and min(each.shape[-2:]) > 1]
        for _ in range(2):  # The second time without those that turn out to be constants.
            for first in self._resized(held, shapes):
                calls = self._explored(shapes, first)
                if left := [run.remains for run in calls.runs(first) if run.remains]:
                    break
            else:
                return None
            state = [each for each in held if any(id(each) in remains.replaced for remains in left)]
            if len(state) == len(held):
                return calls
            held = state
        return None

    def _resized(self, held: list[torch.Tensor], shapes: Mapping[str, Shape]) -> Iterator[Remains]:
        pictures = [shape[-2:] for shape in shapes.values() if len(shape) >= 3]
        for scale in FEATURE_SCALES if held and pictures else ():
            first, largest = Remains(), max(each.shape[-2:] for each in held)
            for each in held:
                sides = zip(each.shape[-2:], max(pictures), largest, strict=True)
                shape = (*each.shape[:-2], *(-(-side * new // (old * scale)) for side, new, old in sides))
                first.tensors[id(each)] = each
                first.inherited[id(each)] = Inherited(dense(shape, each.dtype), None)
            yield first

    def _worst_case(self, calls: Calls, shapes: Mapping[str, Shape]) -> Graph:
        """The graph that yields most, with all the others."""
        steady, graphs, gaps, notes = calls.steady(), [], list(calls.gaps), list(self.notes)
        possible = calls.possible()
        for start in calls.searches:
            runs = calls.runs(start)
            longest = max(runs, key=lambda run: (run.is_misfit, len(run.graph.nodes)))
            if longest.error and all(run.error and not run.may_be_ours for run in runs):
                is_only_way_on = sum(each.calls == start.calls for each in calls.searches) == 1
                if not start.calls or (is_only_way_on and longest.failed_operator and longest.is_misfit):
                    raise self._explained(longest.error, shapes, longest) from longest.error
            if longest.error and longest.is_misfit:
                notes.append(
                    f"A path that cannot run at this size is not counted: {failure_text(longest.error)}. "
                    "If the input is padded for it, give --pad-to."
                )
            gaps += [gap for run in runs for gap in run.graph.gaps]
            kept = (run.graph for run in runs if not run.error or run.graph.gaps)
            graphs += [labelled(graph, start in steady, start in possible) for graph in kept]
        main = max(graphs, key=lambda each: (sum(t.elements for t in each.outputs), len(each.nodes)))
        is_joined = any(found.joins for found in calls.searches.values())
        others = [each for each in graphs if each is not main]
        return replace(
            main,
            notes=list(dict.fromkeys(notes))[: len(self.notes) + 1],
            gaps=list(dict.fromkeys(gaps))[:3],
            idle_modules=() if gaps else calls.idle_modules(),
            ran_for_real=len(graphs) > QUICK_RUNS or any(each.ran_for_real for each in graphs),
            reads_values=any(each.reads_values for each in graphs),
            course=replace(main.course, others=others, best=calls.best if is_joined else None),
        )

    def _explained(self, error: BaseException, shapes: Mapping[str, Shape], run: ModuleRun) -> InputError:
        failure = explained(error, self.name, self.arguments, shapes, run.failed_operator)
        if (call := run.graph.course.call) > 1:
            failure.args = (f"in its call number {call}, {failure}",)
        return failure
