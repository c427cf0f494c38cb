"""Numbers that depend on a model's data, and what one path through the model has settled about them.

A path that has found `m > 0.5` cannot also find `m <= 0.2`. Different numbers are taken as independent.
"""

import math
import operator
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nncomplexity.graph import Tensor

Span = tuple[float, float]
ANY: Span = (-math.inf, math.inf)
MOST_VALUES = 64
"""Of a whole number, when each is tried in turn. These are the QPs of VVC."""
LARGEST_TERM = 40
"""Operations in a term. A longer one, such as a running total, becomes a variable of its own."""
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
TESTS = {*MIRRORED, "not"}
WHOLE = {*TESTS, "trunc", "floor", "ceil", "round"}
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*ARITHMETIC, *MIRRORED, "neg", "abs")},
    **{name: getattr(math, name) for name in ("trunc", "floor", "ceil")},
    **{"not": operator.not_, "and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"round": round, "float": float, "min": min, "max": max},
}
MONOTONIC = {"add", "sub", "mul", "neg", "trunc", "floor", "ceil", "round", "float", "min", "max"}
"""In each operand alone, so that the extremes lie in the corners."""


@dataclass(eq=False, slots=True)
class Term:
    """A variable or, with `operation`, a function of other terms and of plain numbers."""

    is_whole: bool
    span: Span = ANY
    sources: frozenset[Tensor] = frozenset()
    """The tensors that it was read from."""
    operation: str = ""
    parts: tuple[Any, ...] = ()
    size: int = 1
    known: Callable[[], Any] | None = None
    """For a variable that does not depend on the data, but whose use we want to see."""

    def terms(self) -> list["Term"]:
        return [part for part in self.parts if isinstance(part, Term)]

    def variables(self) -> Iterator["Term"]:
        if not self.operation:
            yield self
        for part in self.terms():
            yield from part.variables()

    @property
    def is_known(self) -> bool:
        return all(each.known for each in self.variables())


def linear_form(term: Any) -> tuple[Term | None, float, float]:
    """The term as a factor times a simpler term, plus an offset."""
    if not isinstance(term, Term):
        return None, 0, term
    if term.operation in ("add", "sub", "mul") and len(term.terms()) == 1:
        (left, a, b), (right, c, d) = map(linear_form, term.parts)
        combine = FUNCTIONS[term.operation]
        return left or right, a * d + b * c if term.operation == "mul" else combine(a, c), combine(b, d)
    return linear_form(term.parts[0]) if term.operation == "float" else (term, 1, 0)


def span_of(operation: str, spans: Sequence[Span]) -> Span:
    """Bounds of a function's result from those of its operands."""
    (low, high), (least, most) = spans[0], spans[-1]
    are_truth_values = min(low, least) >= 0 and max(high, most) <= 1
    if operation in TESTS or (operation in ("and", "or", "xor") and are_truth_values):
        return 0, 1
    if operation == "abs":
        return max(low, -high, 0), max(-low, high)
    if operation == "mod" and least > 0:
        return 0, math.nextafter(most, 0)
    if operation in ("truediv", "floordiv") and (least > 0 or most < 0):
        ends = [a / b if math.isfinite(b) else 0 for a in spans[0] for b in spans[1]]
        return span_of("floor" if operation == "floordiv" else "float", [(min(ends), max(ends))])
    if operation not in MONOTONIC:
        return ANY
    if len(spans) == 1:
        ends = [FUNCTIONS[operation](a) if math.isfinite(a) or operation == "neg" else a for a in spans[0]]
    else:
        ends = [FUNCTIONS[operation](a, b) for a in spans[0] for b in spans[1]]
    ends = [end for end in ends if not math.isnan(end)] or list(ANY)
    return min(ends), max(ends)


def _where(test: str, bound: float) -> list[Span]:
    """The numbers that stand in this relation to `bound`."""
    below, above = (-math.inf, math.nextafter(bound, -math.inf)), (math.nextafter(bound, math.inf), math.inf)
    return {
        "lt": [below],
        "le": [(-math.inf, bound)],
        "gt": [above],
        "ge": [(bound, math.inf)],
        "eq": [(bound, bound)],
        "ne": [below, above],
    }[test]


def _rounded(rounding: Callable[[float], int], bound: float) -> float:
    return rounding(bound) if math.isfinite(bound) else bound


def _common(first: Sequence[Span], second: Sequence[Span], is_whole: bool) -> list[Span]:
    spans = [(max(a[0], b[0]), min(a[1], b[1])) for a in first for b in second]
    if is_whole:
        spans = [(_rounded(math.ceil, low), _rounded(math.floor, high)) for low, high in spans]
    return [span for span in spans if span[0] <= span[1]]


OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
Choose = Callable[[Term, Sequence[Any]], Any]
"""Picks one of several answers that the term can still have."""


class Knowledge:
    """What one run has settled."""

    def __init__(self) -> None:
        self._terms: dict[Hashable, Term] = {}
        self.allowed: dict[Term, list[Span]] = {}
        """What the answers so far leave of each term. A search that joins paths forgets some of it."""
        self._all_along: dict[Term, list[Span]] = {}
        self.is_consistent = True
        """False once an answer contradicts one that was forgotten."""

    def variable(self, key: Hashable, make: Callable[[], Term]) -> Term:
        """Equal keys stand for equal values."""
        if key not in self._terms:
            self._terms[key] = make()
        return self._terms[key]

    def apply(self, operation: str, *parts: Any) -> Any:
        terms = [part for part in parts if isinstance(part, Term)]
        if not terms:
            return FUNCTIONS[operation](*parts)
        if operation == ("trunc" if terms[0].is_whole else "float"):
            return terms[0]
        key = (operation, *parts, *map(type, parts))
        if key not in self._terms:
            are_whole = all(
                part.is_whole if isinstance(part, Term) else isinstance(part, int) for part in parts
            )
            is_whole = operation in WHOLE or (are_whole and operation not in ("truediv", "float", "pow"))
            sources, size = terms[0].sources | terms[-1].sources, 1 + sum(term.size for term in terms)
            term = Term(is_whole, ANY, sources, operation, parts, size)
            if size > LARGEST_TERM and not term.is_known:
                term = Term(is_whole, self.span(term), sources)
            self._terms[key] = term
        return self._terms[key]

    def _spans(self, term: Term) -> list[Span]:
        span = term.span
        if term.operation:
            span = span_of(term.operation, [self.span(part) for part in term.parts])
        return _common([span], self.allowed.get(term, [ANY]), term.is_whole)

    def span(self, term: Any) -> Span:
        if not isinstance(term, Term):
            return term, term
        spans = self._spans(term)
        return (spans[0][0], spans[-1][1]) if spans else ANY

    def count(self, term: Term) -> float:
        """How many values the term can still take."""
        if term.known:
            return 1
        return sum(high - low + 1 for low, high in self._spans(term)) if term.is_whole else math.inf

    def _combinations(self, term: Term) -> float:
        """How many paths `evaluate` can take."""
        if term.operation in TESTS and not term.is_known:
            return 2
        return math.prod(map(self._combinations, term.terms())) if term.operation else self.count(term)

    def can_evaluate(self, term: Term) -> bool:
        return self._combinations(term) <= MOST_VALUES

    def narrow(self, term: Term, spans: Sequence[Span]) -> None:
        for table in (self.allowed, self._all_along):
            table[term] = _common(table.get(term, [ANY]), spans, term.is_whole)
        self.is_consistent &= bool(self._all_along[term])

    def forget_all_but(self, kept: Container[Term]) -> None:
        self.allowed = {term: spans for term, spans in self.allowed.items() if term in kept}

    def assume(self, term: Term, wanted: bool) -> bool:
        """Settle the term's truth without a decision. False, and nothing settled, if it cannot be so."""
        before = dict(self.allowed), dict(self._all_along), self.is_consistent
        attempts: list[list[int]] = [[]]
        while attempts:
            given, taken = attempts.pop(), list[int]()

            def choose(
                _: Term, answers: Sequence[Any], given: list[int] = given, taken: list[int] = taken
            ) -> Any:
                if len(taken) >= len(given):
                    attempts.extend([*taken, other] for other in range(1, len(answers)))
                taken.append(given[len(taken)] if len(taken) < len(given) else 0)
                return answers[taken[-1]]

            if self.truth(term, choose) == wanted:
                return True
            self.allowed, self._all_along, self.is_consistent = dict(before[0]), dict(before[1]), before[2]
        return False

    def value_of(self, term: Term) -> Any:
        """For a term that `is_known`."""
        return self.evaluate(term, lambda _, answers: answers[0])

    def evaluate(self, term: Any, choose: Choose) -> Any:
        """The value, once every variable in the term has been given one. See `can_evaluate`."""
        if not isinstance(term, Term):
            return term
        if term.known:
            return term.known()
        if term.operation in TESTS:
            return self.truth(term, choose)
        if term.operation:
            return FUNCTIONS[term.operation](*(self.evaluate(part, choose) for part in term.parts))
        return self.pick(term, self.values(term), choose)

    def values(self, term: Term) -> list[int]:
        """The first values of a whole number. A position below zero names nothing that others do not."""
        spans = self._spans(term)
        if spans and spans[0][0] == -math.inf:
            spans = _common(spans, [(min(spans[-1][1], 0), math.inf)], True)
        ranges = (range(int(low), int(min(high + 1, low + MOST_VALUES))) for low, high in spans)
        return [value for each in ranges for value in each][:MOST_VALUES] or [0]

    def pick(self, term: Term, values: Sequence[int], choose: Choose) -> int:
        value: int = choose(term, values) if len(values) > 1 else values[0]
        self.narrow(term, [(value, value)])
        return value

    def truth(self, term: Any, choose: Choose) -> bool:
        if not isinstance(term, Term):
            return bool(term)
        test, parts = term.operation, term.parts
        if test == "not":
            return not self.truth(parts[0], choose)
        if test in ("and", "or") and all(span_of("or", [self.span(part)]) == (0, 1) for part in parts):
            return (all if test == "and" else any)(self.truth(part, choose) for part in parts)
        if test not in MIRRORED:
            test, parts = "ne", (term, 0)
        left, right = parts
        if not isinstance(left, Term) or (isinstance(right, Term) and self._order(left, right)):
            test, left, right = MIRRORED[test], right, left
        if isinstance(right, Term):
            left, right = self.apply("sub", left, right), 0
        if (left.operation or left.known) and self.can_evaluate(left):
            return bool(FUNCTIONS[test](self.evaluate(left, choose), right))
        base, factor, offset = linear_form(left)
        if base and factor and math.isfinite(factor + offset):
            test, left, right = test if factor > 0 else MIRRORED[test], base, (right - offset) / factor
        outcomes = {True: _where(test, right), False: _where(OPPOSITE[test], right)}
        possible = [each for each in outcomes if _common(self._spans(left), outcomes[each], left.is_whole)]
        answer: bool = choose(left, possible) if len(possible) > 1 else any(possible)
        self.narrow(left, outcomes[answer])
        return answer

    def _order(self, left: Term, right: Term) -> bool:
        """Whether to swap them, so that `a > b` and `b < a` ask about one difference."""
        return ("sub", right, left, Term, Term) in self._terms
