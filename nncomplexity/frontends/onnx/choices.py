"""What one walk takes the input's values to be, where they decide a size or a branch."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

from nncomplexity.frontends.onnx.folding import values_of
from nncomplexity.frontends.onnx.program import MOST_SIZES
from nncomplexity.frontends.onnx.values import BOOL, Value
from nncomplexity.frontends.search import LessonError, Route
from nncomplexity.frontends.selections import SELECTIONS, Rivals
from nncomplexity.frontends.unknowns import ANY, Knowledge, Span, Term
from nncomplexity.graph import Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.structure import Decision

MOST_DEPTH = 12
OPERATIONS = {
    **{"Greater": "gt", "Less": "lt", "GreaterOrEqual": "ge", "LessOrEqual": "le", "Equal": "eq"},
    **{name: name.lower() for name in ("Not", "And", "Or", "Add", "Sub", "Mul", "Neg", "Abs", "Min", "Max")},
    **{name: name.lower() for name in ("Floor", "Ceil", "Round")},
}
WITHIN_OPERAND = ("ReduceMax", "ReduceMin", "ReduceMean", "Gather", "Slice", "Transpose", "Expand")


class Choices:
    def __init__(self, route: Route, shared: set[Hashable], lists: Callable[[], list[list[Node]]]) -> None:
        """`shared` are the nodes known to ask about the same values. `lists` gives the nodes so far."""
        self._route, self._shared, self._lists = route, shared, lists
        self.knowledge = Knowledge()
        self._rivals = Rivals(self.knowledge, shared)
        self._terms: dict[Tensor, Any] = {}
        self._asked_at: dict[Term, str] = {}
        self.takes_most: bool | None = None
        self.selections: list[Tensor] = []
        self.has_guessed_size = False

    def _producer(self, value: Tensor) -> Node | None:
        nodes = (node for each in reversed(self._lists()) for node in reversed(each))
        return next((node for node in nodes if value in node.outputs), None)

    def term(self, value: Any, depth: int = MOST_DEPTH) -> Any:
        """Stands for any one element. A plain number for a constant of one element."""
        if value.foldable and value.elements == 1 and (array := values_of(value)) is not None:
            return array.item()
        if value not in self._terms:
            node = self._producer(value) if depth and not value.foldable else None
            term = self._formula(node, value, depth - 1) if node else None
            if not isinstance(term, Term):
                is_whole = value.type is not None and not value.type.is_float
                span = (0, 1) if value.type == BOOL else self._span(node, value, depth - 1)
                term = Term(is_whole, span)
            self._terms[value] = term
        return self._terms[value]

    def _formula(self, node: Node, value: Any, depth: int) -> Any:
        apply, source = self.knowledge.apply, node.inputs[0] if node.inputs else None
        if not (source and source.type and value.type and source.shape is not None):
            return None
        if type(node.operations[0]) is op.Copy and value is node.outputs[0]:
            term = self.term(source, depth)
            if value.type == BOOL != source.type:
                return apply("ne", term, 0)
            return apply("trunc", term) if source.type.is_float and not value.type.is_float else term
        if len({each.shape for each in node.inputs if each and each.elements > 1}) > 1:
            return None  # Each element of one operand meets several of the other.
        if node.operator == "Clip":
            term = self.term(source, depth)
            for operation, bound in zip(("max", "min"), node.inputs[1:], strict=False):
                term = apply(operation, term, self.term(bound, depth)) if bound else term
            return term if node.inputs[1:] else None
        if node.operator not in OPERATIONS:
            return None
        combine, parts = partial(apply, OPERATIONS[node.operator]), [self.term(e, depth) for e in node.inputs]
        is_unary = len(parts) == 1 and node.operator not in ("Min", "Max")
        return combine(*parts) if is_unary else reduce(combine, parts)

    def _span(self, node: Node | None, value: Tensor, depth: int) -> Span:
        source = node.inputs[0] if node and node.inputs else None
        if not (node and source and source.elements and value.elements):
            return ANY
        terms = source.elements // value.elements
        if node.operator in ("ArgMax", "ArgMin"):
            return 0, terms - 1
        if node.operator in ("Sigmoid", "HardSigmoid", "Softmax"):
            return 0, 1
        if node.operator not in (*WITHIN_OPERAND, "ReduceSum"):
            return ANY
        low, high = self.knowledge.span(self.term(source, depth))
        return (low * terms, high * terms) if node.operator == "ReduceSum" else (low, high)

    def elements(self, value: Any) -> list[Any] | None:
        """A term or a number for each element of a list of sizes."""
        if value.foldable or value.elements > MOST_SIZES:
            array = values_of(value) if value.foldable else None
            return None if array is None else array.ravel().tolist()
        if value.elements == 1:
            return [self.term(value)]
        node = self._producer(value)
        if node is None or len(value.shape) != 1 or node.operator != "Concat":
            return None
        parts = [self.elements(each) for each in node.inputs]
        return None if None in parts else [element for part in parts for element in part or ()]

    def ask(self, name: str, value: Tensor, settle: Callable[[Any], Any], words: Sequence[str]) -> Any:
        turns = len(self._route.turns)
        answer = settle(lambda _, answers: answers[self._route.choose(name, len(answers))])
        if len(self._route.turns) > turns:
            record = Decision(f"node '{name}'", words[answer] if isinstance(answer, bool) else f"{answer:,}")
            self._lists()[-1].append(Node(name, "decision", (record,), [value], [Role.MASK], []))
        return answer

    def most(self, name: str, value: Tensor) -> bool:
        if self.takes_most is None:
            self.takes_most = self.ask(name, value, lambda choose: choose(None, (True, False)), SELECTIONS)
        return bool(self.takes_most)

    def takes_all(self, name: str, mask: Value) -> bool:
        """Whether a mask is true everywhere."""
        if not self.most(name, mask):
            return False
        while (node := self._producer(mask)) and isinstance(node.operations[0], op.Broadcast | op.Copy):
            if not (isinstance(source := node.inputs[0], Value) and source.type == BOOL):
                break
            mask = source
        return bool(self.ask(name, mask, partial(self._rivals.take_all, self.term(mask), name), Rivals.WORDS))

    def is_shared(self, name: str, condition: Value) -> bool:
        """Whether another If asks about the same value, so that their worse arms may exclude each other."""
        term = self.term(condition)
        others = {self._asked_at.setdefault(each, name) for each in term.variables()} - {name}
        if others and not self._shared.issuperset([name, *others]):
            self._shared.update([name, *others])
            raise LessonError
        return name in self._shared

    def branch(self, name: str, condition: Value) -> bool:
        settle = partial(self.knowledge.truth, self.term(condition))
        return bool(self.ask(name, condition, settle, ("false", "true")))

    def size(self, name: str, value: Value, term: Any, most: float = math.inf) -> int | None:
        """The largest size that the term allows, up to `most`. None if nothing bounds it."""
        if not isinstance(term, Term):
            return int(term)
        if self.knowledge.can_evaluate(term):
            return int(self.ask(name, value, partial(self.knowledge.evaluate, term), ("0", "1")))
        low, high = self.knowledge.span(term)
        if min(high, most) == math.inf:
            return None
        self.has_guessed_size = True
        return int(min(high if self.most(name, value) else max(low, 0), most))
