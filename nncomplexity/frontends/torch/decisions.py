"""Where a value of the data decides something in Python, the run's route gives the answer."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any

import torch

from nncomplexity.frontends.search import Route
from nncomplexity.frontends.selections import SELECTIONS, Rivals
from nncomplexity.frontends.torch.bytecode import position_of
from nncomplexity.frontends.torch.fingerprints import Describer
from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.numbers import Replacements, UnknownNumber
from nncomplexity.frontends.torch.recorder import GraphRecorder, Halt
from nncomplexity.frontends.torch.source_lines import model_frames, place_now
from nncomplexity.frontends.torch.terms import Identities, Terms
from nncomplexity.frontends.unknowns import MOST_VALUES, Knowledge, Term
from nncomplexity.graph import Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.graph.structure import Decision

MOST_TRIPS = 1000
"""Of a `while` loop that waits for a value. One that goes on for longer is taken to have no bound."""


@dataclass
class Lessons:
    """What earlier runs have shown about the model's code. A run that adds to it starts again."""

    replacements: Replacements = field(default_factory=Replacements)
    endless: dict[Hashable, Any] = field(default_factory=dict)
    """For each decision in a loop with no bound, the answer that stays in the loop."""
    rivals: set[Hashable] = field(default_factory=set)
    has_streams: bool = False
    identities: dict[Hashable, int] = field(default_factory=dict)
    latest: list[Any] = field(default_factory=lambda: [None])


class Decisions(GraphRecorder):
    def __init__(self, holdings: Holdings) -> None:
        super().__init__(holdings)
        self.knowledge = Knowledge()
        self.follow(Route(), Lessons())
        self.can_restart = self.restarts = False
        self.module_state: Callable[[Describer], Hashable] = lambda describer: None
        self.is_fixed: Callable[[Any], bool] = lambda value: False
        self.gaps: dict[str, None] = {}
        self.takes_most: bool | None = None
        """Whether selections take all that they can, or nothing. None until the first one."""
        self.selections: list[Tensor] = []
        self.asked: list[Term] = []
        """The terms that Python has needed an answer about."""
        self.is_counting_up = False
        """The latest answer was one of 0, 1, 2 and so on, for a number that has no bound."""
        self.last_answer = -1
        """The step at which it got the latest one."""
        self._read: set[Tensor] = set()
        self._visits: Counter[Hashable] = Counter()
        self._answers: dict[Hashable, Any] = {}
        self._first_of_question = self._stretch = self._repeats = 0
        self._turns: dict[FrameType, dict[int, Hashable]] = {}

    def follow(self, route: Route, lessons: Lessons) -> None:
        self.route, self.lessons = route, lessons
        self.identities = Identities(lessons.identities)
        self.terms = Terms(self.knowledge, self.identities)
        self.rivals = Rivals(self.knowledge, lessons.rivals)
        self.can_restart, lessons.latest[0] = True, self

    def finish(self) -> None:
        super().finish()
        self._turns.clear()

    def restart(self) -> Halt:
        self.restarts = self.can_restart
        return self.stop("a value of the data decides this")

    def place(self) -> str:
        return place_now() or ".".join(self.scopes.current()) or "the top module"

    def add_gap(self, problem: str) -> None:
        if len(self.gaps) < 3:
            self.gaps[f"At {self.place()}, {problem}."] = None

    def note_source(self, term: Term, tensor: Tensor) -> None:
        self._read.add(tensor)
        term.sources = frozenset([tensor])

    def sources_of(self, terms: Iterable[Term]) -> list[Tensor]:
        """Those of this call."""
        return list(self._read.intersection(tensor for term in terms for tensor in term.sources))

    def ask(
        self, term: Term, settle: Callable[[Any], Any], words: tuple[str, str] = ("false", "true")
    ) -> Any:
        """`settle` works the answer out, and may take several decisions for it."""
        self._first_of_question = first = len(self.nodes)
        self.asked.append(term)
        answer = settle(partial(self._choose, term))
        self._repeats = 0 if len(self.nodes) > first or term.is_known else self._repeats + 1
        if self._repeats > MOST_TRIPS and any(map(_waits, model_frames(sys._getframe()))):
            raise self.stop("a loop waits for a value that does not change, so it has no bound")
        if len(self.nodes) > first:
            text = words[answer] if isinstance(answer, bool) else f"{answer:,}"
            self.nodes[first].operations = (Decision(self.place(), text),)
        self.last_answer, self.is_counting_up = self.steps, False
        return answer

    def site(self) -> Hashable:
        return tuple((frame.f_code, position_of(frame)[1]) for frame in model_frames(sys._getframe()))

    def _choose(self, asked: Term, term: Term, answers: Sequence[Any]) -> Any:
        frames = model_frames(sys._getframe())
        site = (self.site(), len(self.nodes) - self._first_of_question)
        visit = self._visits[site]
        self._visits[site] += 1
        if site in self.lessons.endless and visit:
            self.add_gap(
                "a loop waits for a value and has no bound on its trips, so it has no worst case. "
                "Give it one, as in `for _ in range(8)` with `break`"
            )
            if visit > MOST_TRIPS:
                raise self.stop("the loop does not end")
            return next(each for each in answers if each != self.lessons.endless[site])
        if (
            visit >= MOST_TRIPS and any(_waits(frame) for frame in frames)
        ) or visit * self.steps > 200 * MOST_NODES:
            self.lessons.endless[site] = self._answers[site]
            raise self.restart()
        state = self._state(frames, asked) if self.route.joins else None
        index = self.route.choose(site, len(answers), state, self.work() if self.route.joins else None)
        if self.route.joins:
            for frame in frames:
                self._turns.setdefault(frame, {})[position_of(frame)[1]] = self.route.turns[-1]
        self.add_node("decision", Decision("", ""), self.sources_of([asked]), [])
        self._stretch, self._answers[site] = len(self.nodes), answers[index]
        return answers[index]

    def work(self) -> Hashable:
        """What was computed since the last decision."""
        nodes = (node for node in self.nodes[self._stretch :] if not isinstance(node.operations[0], FREE))
        return hash(tuple((node.operator, *(each and each.shape for each in node.inputs)) for node in nodes))

    def _state(self, frames: list[FrameType], asked: Term) -> Hashable:
        """All that the rest of the run can depend on. Other answers are forgotten, so that paths can join."""
        kept: dict[Term, int] = {}

        def settled(term: Any) -> Hashable:
            if not isinstance(term, Term):
                return repr(term)
            chain = [term]
            while len(parts := chain[-1].terms()) == 1:
                chain += parts
            if term.is_known:
                return repr(self.knowledge.value_of(term))
            return tuple(map(link, chain))

        def link(term: Term) -> Hashable:
            numbers = (part for part in term.parts if not isinstance(part, Term))
            allowed = tuple(self.knowledge.allowed.get(term, ()))
            return kept.setdefault(term, len(kept)), term.operation, term.span, allowed, *numbers

        def describe(tensor: torch.Tensor, is_direct: bool) -> Hashable:
            if type(tensor) is UnknownNumber:
                is_kept = is_direct or tensor.nn_term.is_known
                return settled(tensor.nn_term) if is_kept else tensor.nn_term.is_whole
            view = self.view_of(tensor)
            if view is None:
                return id(tensor)
            shape, dtype = view.layout.shape, view.layout.dtype
            if not view.contents.varying:
                return view.layout, view.offset, self.identities.of(view.contents)
            can_decide = is_direct and (math.prod(shape) == 1 or not dtype.is_floating_point)
            return shape, dtype, can_decide and settled(self.terms.of(view))

        describer = Describer(self.is_fixed, describe)
        state = (*map(describer.frame, frames), self.module_state(describer), settled(asked), self.takes_most)
        self.knowledge.forget_all_but(kept)
        return hash((state, *self._out_of_sight(frames)))

    def _out_of_sight(self, frames: list[FrameType]) -> Iterable[Hashable]:
        """Earlier answers that may have left something on Python's own stack, such as a loop's range."""
        is_in_module = False
        for frame in frames:
            listing, now = position_of(frame)
            is_in_module |= frame.f_code.co_name == "_call_impl"
            for position, turn in self._turns.get(frame, {}).items():
                piles_up = position == now and not is_in_module and listing.collects(now)
                if piles_up or listing.holds_result(position, now):
                    yield turn

    def most(self, term: Term) -> bool:
        """Whether selections take the most. One more path has them take nothing, for code that tests that."""
        if self.takes_most is None:
            self.takes_most = self.ask(term, lambda choose: choose(term, (True, False)), SELECTIONS)
            self.last_answer = -1
        return bool(self.takes_most)

    def whole_number(self, term: Term, is_size: bool, only_ends: bool = False) -> int:
        """A size is as large as it can be. Anything else, such as a position, takes each value in turn."""
        knowledge = self.knowledge
        if knowledge.can_evaluate(term) and not only_ends:
            return int(self.ask(term, partial(knowledge.evaluate, term)))
        low, high = knowledge.span(term)
        if is_size and high < math.inf:
            return int(high if self.most(term) else min(max(low, 0), high))
        if is_size:
            self.add_gap(
                f"a value of the data gives a size or a number of trips, and has no bound. {BOUND_IT}"
            )
            return int(max(low, 1))
        values = knowledge.values(term)
        value: int = self.ask(term, partial(knowledge.pick, term, values))
        self.is_counting_up = len(values) > 1 and value >= 0
        if value == values[-1] < high:
            self.add_gap(f"a value of the data picks among more than {MOST_VALUES} cases. {BOUND_IT}")
        return value


FREE = (op.Movement, op.Generation, Decision)
BOUND_IT = "Bound it with `clamp`"


def _waits(frame: FrameType) -> bool:
    listing, position = position_of(frame)
    return listing.is_in_while_loop(position)
