"""Runs a model again and again, with other answers to its decisions, until every path is known.

A few paths are all run. Many are known from a few runs, because paths that reach a decision in the same state
go on alike. Further runs test that claim, and one that contradicts it ends the joining.
"""

import random
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from nncomplexity.graph import Graph
from nncomplexity.support.progress import Ticker

FEW_PATHS, FEW_NODES = 64, 40_000
"""Up to these, in all, a search runs every path."""
MOST_RUNS, MOST_TRACED = 1024, 1_000_000
SPOT_CHECKS = 6
FAILED = "failed"
"""How a run ends that has no result."""
Answers = tuple[int, ...]


class LessonError(Exception):
    """A run has learnt something that the runs before it needed."""


class FinishedRun(Protocol):
    graph: Graph
    """As far as the run came."""


Run = TypeVar("Run", bound=FinishedRun)


@dataclass(eq=False)
class Fork:
    """A decision, in one state of the program."""

    site: Hashable
    options: int
    prefix: Answers
    """One way to get here."""
    after: dict[int, tuple[Hashable, Any]] = field(default_factory=dict)
    """For each answer that was tried: the work that follows, and the next Fork or how the run ends."""


Turn = tuple[Fork, int]


class Route:
    """The answers of one run: first those that are given, then ones that no run has tried."""

    def __init__(self, given: Answers = (), joined: dict[Hashable, Fork] | None = None) -> None:
        self._given, self._joined = given, joined
        self.root = Fork(None, 1, ())
        self.turns: list[Turn] = []
        self.contradicts = False
        """The run did not go on as an earlier one had from the same state."""
        self._visits: Counter[Hashable] = Counter()
        self._latest: dict[Hashable, int] = {}

    @property
    def joins(self) -> bool:
        return self._joined is not None

    def choose(self, site: Hashable, options: int, state: Hashable = None, work: Hashable = None) -> int:
        """`state` is that of the program, and `work` what it has done since its last decision."""
        last, answer = self.turns[-1] if self.turns else (self.root, 0)
        known = last.after.get(answer, (None, None))[1]
        fork = known if isinstance(known, Fork) and (known.site, self._joined) == (site, None) else None
        if fork is None:
            fork = Fork(site, options, tuple(answer for _, answer in self.turns))
            if self._joined is not None:
                self._visits[site, state] += 1  # A loop can come to one state twice, and yet move on.
                fork = self._joined.setdefault((site, options, state, self._visits[site, state]), fork)
        self.arrive(work, fork)
        if len(self.turns) < len(self._given):
            answer = self._given[len(self.turns)] % options
        else:  # The same answer as last time reaches the end of a loop, or shows that it has none.
            preferred = (self._latest.get(site, 0) % options, *range(options))
            answer = next((each for each in preferred if each not in fork.after), preferred[0])
        self._latest[site] = answer
        self.turns.append((fork, answer))
        return answer

    def arrive(self, work: Hashable, target: Any) -> None:
        fork, answer = self.turns[-1] if self.turns else (self.root, 0)
        self.contradicts |= fork.after.setdefault(answer, (work, target)) != (work, target)

    def rule_out_later_answers(self) -> None:
        fork, answer = self.turns[-1]
        fork.options = answer + 1


class PathSearch(Generic[Run]):
    def __init__(self, run: Callable[[Route], Run], joins: bool) -> None:
        self._run = run
        self._joined: dict[Hashable, Fork] | None = {} if joins else None
        self._root = Fork(None, 1, ())
        self._open: dict[Fork, None] = {}
        self.runs: dict[Answers, tuple[list[Turn], Run]] = {}
        self.nodes = 0
        self.is_refuted = False
        self._ticker = Ticker("Following the model's paths", "run")

    @property
    def joins(self) -> bool:
        return self._joined is not None

    @property
    def is_complete(self) -> bool:
        return bool(self.runs) and not self.is_refuted and not self._untried()

    @property
    def gap(self) -> str:
        """Why the search is not complete."""
        if self.is_refuted:
            return (
                "The model does not repeat its decisions from one run to the next, so its paths cannot be "
                "searched. Let them depend on its inputs and its own attributes only."
            )
        return (
            f"The model's decisions depend on each other, and its paths pass the limit of {MOST_RUNS:,} "
            f"runs or {MOST_TRACED:,} operators. Count a smaller --block, or one part of the model."
        )

    def follow(self, answers: Answers) -> Run:
        if answers in self.runs:
            return self.runs[answers][1]
        route = Route(answers, self._joined)
        route.root = self._root
        run = self._run(route)
        self.is_refuted |= route.contradicts
        self._open.update(dict.fromkeys(fork for fork, _ in route.turns))
        self.runs[tuple(answer for _, answer in route.turns)] = (route.turns, run)
        self.nodes += len(run.graph.nodes)
        if len(self.runs) > 1:
            self._ticker.tick(len(self.runs))
        return run

    def _untried(self) -> list[Answers]:
        self._open = {fork: None for fork in self._open if set(range(fork.options)) - set(fork.after)}
        untried = ((fork, min(set(range(fork.options)) - set(fork.after))) for fork in self._open)
        return [(*fork.prefix, answer) for fork, answer in untried]

    def explore(self, most_runs: int, most_nodes: int) -> None:
        """Stops as soon as it is clear that the limits will not do."""
        if not self.runs:
            self.follow(())
        while not self.is_refuted and (untried := self._untried()):
            runs = len(self.runs) + (1 if self.joins else len(untried))
            if runs > most_runs or self.nodes * runs > most_nodes * len(self.runs):
                return
            self.follow(min(untried, key=len))

    def check(self) -> None:
        """Runs some of the paths that the joined ones only imply."""
        chance = random.Random(0)
        self.is_refuted |= not self._in_order()
        for _ in range(0 if self.is_refuted else SPOT_CHECKS):
            answers, fork = [], self._root.after[0][1]
            while isinstance(fork, Fork):
                answers.append(chance.randrange(fork.options))
                fork = fork.after[answers[-1]][1]
            self.follow(tuple(answers))
            if not self.is_complete:
                return

    def _in_order(self) -> list[Fork]:
        """Each fork after all that lead to it. Empty if they form a circle."""
        forks = {self._root, *(fork for turns, _ in self.runs.values() for fork, _ in turns)}
        waiting = dict.fromkeys(forks, 0)
        for fork in forks:
            for later in _later(fork):
                waiting[later] += 1
        order, ready = [], deque([self._root])
        while ready:
            order.append(ready.popleft())
            for later in _later(order[-1]):
                waiting[later] -= 1
                if not waiting[later]:
                    ready.append(later)
        return order if len(order) == len(forks) else []

    def best(self, costs_of: Callable[[Graph], Sequence[float]]) -> Run:
        """The path whose stretches cost most in all. `costs_of` gives one cost for each stretch of a run."""
        costs: dict[Turn, float] = {}
        for turns, run in self.runs.values():
            for turn, cost in zip([(self._root, 0), *turns], costs_of(run.graph), strict=False):
                costs[turn] = max(cost, costs.get(turn, cost))
        ahead: dict[Any, tuple[float, int]] = {}
        for fork in reversed(self._in_order()):
            totals = [
                (costs.get((fork, answer), 0) + (ahead[later][0] if later in ahead else 0), answer)
                for answer, (_, later) in fork.after.items()
                if later in ahead or not (isinstance(later, Fork) or later == FAILED)
            ]
            if totals:
                ahead[fork] = max(totals, key=lambda total: total[0])
        answers, fork = [], self._root.after[0][1]
        while fork in ahead:
            answers.append(ahead[fork][1])
            fork = fork.after[answers[-1]][1]
        return self.follow(tuple(answers))


def _later(fork: Fork) -> Iterator[Fork]:
    return (later for _, later in fork.after.values() if isinstance(later, Fork))


def search(run: Callable[[Route], Run], can_join: bool) -> PathSearch[Run]:
    every = PathSearch(run, joins=False)
    if can_join:
        every.explore(FEW_PATHS, FEW_NODES)
        if not every.is_complete and not every.is_refuted:
            joined = PathSearch(run, joins=True)
            joined.explore(MOST_RUNS, MOST_TRACED)
            if joined.is_complete:
                joined.check()
            if joined.is_complete:
                return joined
    every.explore(MOST_RUNS, MOST_TRACED)
    return every
