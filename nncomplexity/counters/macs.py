"""MACs of a whole graph, node by node: the worse arm of a branch, and a loop's body times its trips."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from nncomplexity.counters import formulas
from nncomplexity.counters.formulas import MacTerm
from nncomplexity.counters.weights import Weights
from nncomplexity.graph import Branch, Loop, Node, Role
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.operations import Declared
from nncomplexity.options import Convention


class Charge(NamedTuple):
    """The cost of a node, over all `calls` of it. A node in the cheaper arm of a branch has none."""

    node: Node
    calls: int
    macs: int


class MacCounter:
    def __init__(self, flow: Flow, weights: Weights, convention: Convention, sparse: bool) -> None:
        self._flow = flow
        self._weights = weights
        self._convention = convention
        self._sparse = sparse
        self._known: dict[int, tuple[list[MacTerm], list[tuple[str, int]]]] = {}
        self.unread_weights: list[str] = []
        """Weights whose zeros could not be counted. They are charged nothing."""
        self.by_kind: Counter[str] = Counter()
        self.other_operations: Counter[str] = Counter()
        charges = self._charge(flow.graph.nodes, 1)
        self.charges = [charge for charge in charges if charge.node not in flow.preparation]
        self.preparation_macs = sum(charge.macs for charge in charges if charge.node in flow.preparation)
        """What is not charged."""
        for node, calls, _ in self.charges:
            if calls:
                self._add_to_totals(node, calls)

    def _charge(self, nodes: Sequence[Node], calls: int) -> list[Charge]:
        charges, free = list[Charge](), self._flow.preparation
        for node in nodes:
            first = node.operations[0]
            if type(first) is Loop:
                charges += self._charge(first.body.nodes, calls * first.trips)
            elif type(first) is Branch:
                arms = [self._charge(arm.nodes, calls) for arm in first.arms]
                worst = max(arms, key=lambda arm: sum(macs for each, _, macs in arm if each not in free))
                for arm in arms:
                    charges += arm if arm is worst else [Charge(charge.node, 0, 0) for charge in arm]
            charges.append(Charge(node, calls, calls * sum(term.macs for term in self._terms(node))))
        return charges

    def _formulas(self, node: Node) -> tuple[list[MacTerm], list[tuple[str, int]]]:
        key = id(node.operations)  # Repeated blocks share their records.
        if key not in self._known:
            self._known[key] = (
                [term for each in node.operations for term in formulas.terms(each, self._convention)],
                [other for each in node.operations if (other := formulas.other_operations(each))],
            )
        return self._known[key]

    def _terms(self, node: Node) -> list[MacTerm]:
        terms = self._formulas(node)[0]
        if terms and node.outputs and (element := node.outputs[0].type) and element.parts > 1:
            terms = [term._replace(macs=term.macs * self._real_products(node, term)) for term in terms]
        if self._sparse and node not in self._flow.preparation:
            terms = [self._without_zeros(node, term) for term in terms]
        return terms

    def _real_products(self, node: Node, term: MacTerm) -> int:
        """Four for a product of two complex numbers, and two for a complex number times a real one."""
        if type(node.operations[0]) is Declared:
            return 1
        operands = [t for t, role in zip(node.inputs, node.roles, strict=True) if t and role is not Role.BIAS]
        parts = [tensor.type.parts if tensor.type else 1 for tensor in operands]
        if len(term.factors) == 2 and len(node.operations) > 1 and (right := term.factors[1]):
            parts = [max(parts[:right]), *parts[right : right + 1]]  # One pair of a longer einsum.
        return min(prod(parts), 4)

    def _without_zeros(self, node: Node, term: MacTerm) -> MacTerm:
        for position in term.factors:
            if position is None or self._flow.roles[node][position] is not Role.WEIGHT:
                continue
            weight = node.inputs[position]
            if weight is None or (weight in self._flow.varying and not self._weights.origins(weight)):
                continue
            density = self._weights.density(weight, node, position)
            if density is None:
                self.unread_weights.append(weight.name)
            # Every element of a weight is used equally often, so this divides exactly.
            return MacTerm(term.kind, int(term.macs * (density or 0)))
        return term

    def _add_to_totals(self, node: Node, calls: int) -> None:
        for term in self._terms(node):
            self.by_kind[term.kind] += calls * term.macs
        for name, elements in self._formulas(node)[1]:
            self.other_operations[name] += calls * elements
        if Role.BIAS in node.roles and node.inputs[node.roles.index(Role.BIAS)] and node.outputs:
            self.other_operations["bias"] += calls * node.outputs[0].elements
