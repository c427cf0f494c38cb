"""Every call that a module can make: each path, from each state that earlier calls can leave."""

import builtins
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from nncomplexity.frontends.search import FAILED, MOST_TRACED, LessonError, PathSearch, Route, search
from nncomplexity.frontends.torch.decisions import Lessons
from nncomplexity.frontends.torch.fingerprints import Describer
from nncomplexity.frontends.torch.holdings import Held
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.remains import Remains, StateSurvey, changes_in
from nncomplexity.frontends.torch.running import RunnableModule
from nncomplexity.frontends.torch.runs import ModuleRun, run_once, with_state_first
from nncomplexity.frontends.torch.scopes import Scopes
from nncomplexity.frontends.torch.state import Snapshot, reseed
from nncomplexity.frontends.torch.tallies import Slot, Tallies
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import Graph, Shape, Tensor
from nncomplexity.graph.structure import Course
from nncomplexity.support.progress import Ticker

MOST_STATES = 300
"""An intra period of 256 fits."""


@dataclass
class Shared:
    """What the runs of one model have in common, at every size."""

    plans: dict[Any, Plan] = field(default_factory=dict)
    lessons: Lessons = field(default_factory=Lessons)
    strangers: dict[int, tuple[torch.Tensor, Held]] = field(default_factory=dict)


class Calls:
    """Use it while the module is borrowed."""

    def __init__(
        self, model: RunnableModule, shared: Shared, shapes: Mapping[str, Shape], original: Snapshot
    ) -> None:
        self._model, self._shared, self._shapes, self._original = model, shared, shapes, original
        self._tallies = Tallies()
        self._remains: dict[Hashable, Remains] = {}
        self._watched: dict[Remains, set[Slot]] = {}
        self._lengths: dict[int, Any] = {}
        self._is_used = False
        self._scopes = Scopes(model.holdings)
        self._read: set[Tensor] = set()
        self.searches: dict[Remains, PathSearch[ModuleRun]] = {}
        self.gaps: list[str] = []

    def explore(self, first: Remains) -> None:
        self._remains[first.key()] = start = first
        can_join = not any(isinstance(each, torch.jit.ScriptModule) for each in self._original.modules)
        if self._original.has_iterator or self._model.caches.has_iterator:
            self.gaps.append(
                "The model keeps an `itertools.count` or `cycle`, whose later values cannot be tried, so a "
                "later call may cost more. Count the calls in a plain integer."
            )
        ticker, nodes = Ticker("Following the model's state", "call"), 0
        while True:
            self._watched[start] = set(self._tallies.slots)
            found = self.searches[start] = search(partial(self._run, start), can_join)
            nodes += found.nodes
            if not found.is_complete:
                self.gaps.append(found.gap)
                return
            twins = self._twins()
            pending = [each for each in self._remains.values() if each not in twins]
            if not pending:
                return
            if len(self.searches) >= MOST_STATES or nodes > MOST_TRACED:
                self.gaps.append(
                    f"The module keeps a state that has not repeated after {start.calls + 1:,} calls, so "
                    "a later call may cost more. Bound what it keeps, or count one step with --method."
                )
                return
            start = pending[0]
            if start.calls > 1:
                ticker.tick(len(self.searches))

    def _twins(self) -> dict[Remains, Remains]:
        """For each state, a searched one from which calls go alike."""
        tallies, twins = self._tallies, {each: each for each in self.searches}
        others = [each for each in self._remains.values() if each not in twins]
        sizes = {len(each.tallies) for each in others}  # Spares the keys of a state that only grows.
        by_effect = {
            each.key(tallies): each
            for each in twins
            if len(each.tallies) in sizes and tallies.slots.intersection(each.tallies) <= self._watched[each]
        }
        return twins | {each: twin for each in others if (twin := by_effect.get(each.key(tallies)))}

    def _run(self, start: Remains, route: Route) -> ModuleRun:
        model, shared, original = self._model, self._shared, self._original
        if self._is_used:
            original.restore()
            model.caches.reset(start.cached)
            reseed()
        self._is_used = True
        if start.snapshot:
            start.snapshot.restore()
        tracer = Tracer(model.holdings, shared.plans)
        tracer.follow(route, shared.lessons)
        tracer.strangers, tracer.is_fixed = shared.strangers, original.holds
        tracer.module_state = partial(self._describe, tracer)

        def before() -> None:
            self._lengths = start.hand_to(tracer, self._watched[start])
            for space in model.caches.spaces if self._lengths or shared.lessons.has_streams else ():
                shared.lessons.replacements.add(space, "len", self._length)

        def after() -> Remains:
            changes = list(changes_in(original, model.caches, is_last=not start.calls))
            left = StateSurvey(tracer, start, original, self._tallies).take(changes)
            kept = self._remains.setdefault(left.key(), left)
            if kept is left:
                left.keep(model.module, model.caches)
            return kept

        run = run_once(model, self._shapes, tracer, () if start.calls else original.modules, before, after)
        if tracer.restarts:
            raise LessonError
        route.arrive(tracer.work() if route.joins else None, FAILED if run.error else id(run.remains))
        self._scopes.ran |= tracer.scopes.ran
        self._read.update(tracer.read)
        if start.inherited:
            run.graph.nodes = with_state_first(run.graph.nodes)
        run.graph.course = Course(start.calls + 1, is_possible=tracer.knowledge.is_consistent)
        return run

    def _length(self, items: Any) -> Any:
        number = self._lengths.get(id(items))
        if number is None:
            tracer = self._shared.lessons.latest[0]
            return tracer.number_for(tracer.streams.length_of(items) or builtins.len(items))
        return number + (builtins.len(items) - number.nn_term.known())

    def _describe(self, tracer: Tracer, describer: Describer) -> Hashable:
        changes = changes_in(self._original, self._model.caches, is_last=False)
        written = ((key, each) for key, each in tracer.touched.items() if tracer.view_of(each))
        return (
            tuple(
                (id(owner), key, describer.contents(new) if new is owner else describer.of(new))
                for owner, key, _, new in changes
            ),
            frozenset((key, describer.of(tensor)) for key, tensor in written),
        )

    def runs(self, start: Remains) -> list[ModuleRun]:
        return [run for _, run in self.searches[start].runs.values()]

    def idle_modules(self) -> list[str]:
        return self._scopes.idle_modules(self._read)

    def steady(self) -> set[Remains]:
        """The states that the module can come back to, and those that follow them."""
        twins, steady = self._twins(), set(self.searches)
        later = {each: {twins.get(run.remains) for run in self.runs(each) if run.remains} for each in steady}
        while (reached := {each for start in steady for each in later[start] if each in steady}) != steady:
            steady = reached
        return steady

    def possible(self) -> set[Remains]:
        """The states that are shown to occur. A search that joins paths also meets others."""
        twins, found = self._twins(), [next(iter(self.searches))]
        for start in found:
            left = (run.remains for run in self.runs(start) if run.remains and run.graph.course.is_possible)
            found += {twins[each] for each in left if each in twins}.difference(found)
        return set(found)

    def best(self, costs_of: Callable[[Graph], Sequence[float]]) -> list[Graph]:
        steady, possible, graphs = self.steady(), self.possible(), []
        with self._model.borrowed():
            self._is_used = False
            for start, found in (each for each in self.searches.items() if each[1].joins):
                self._is_used |= bool(start.calls)
                try:
                    run = found.best(costs_of)
                except LessonError:  # It is too late to start again.
                    run, found.is_refuted = self.runs(start)[0], True
                graphs.append(labelled(run.graph, start in steady, start in possible))
                run.graph.gaps += [found.gap] * found.is_refuted
        return graphs


def labelled(graph: Graph, is_steady: bool, is_possible: bool) -> Graph:
    graph.course = Course(graph.course.call, is_steady, is_possible and graph.course.is_possible)
    return graph
