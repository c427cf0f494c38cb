"""The storing rule: a product of constants is free only if its result can replace its sources."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from nncomplexity.graph import operations as op
from nncomplexity.graph.structure import Node, Role, values_read
from nncomplexity.graph.tensors import Tensor

PRODUCTS = (op.Convolution, op.Contraction, op.Attention, op.Recurrence, op.Declared)
BOOKKEEPING = (Role.SHAPE, Role.LITERAL, Role.QUANTISER, Role.UNREAD)
MOST_TRIED = 200
"""Products in one piece of preparation that are tried one by one, when the whole cannot be stored."""
MOST_COMPARED = 16
"""Elements of the largest literal that is told from another by its values."""


def is_product(node: Node) -> bool:
    return isinstance(node.operations[0], PRODUCTS)


class StoringRule:
    def __init__(
        self, nodes: Sequence[Node], producer: Mapping[Tensor, Node], candidates: Collection[Node]
    ) -> None:
        """The `candidates` depend on no input, and only feed the weights or settings of layers."""
        self._producer, self._candidates = producer, candidates
        self._ordered = [node for node in nodes if node in candidates]
        self._readers: dict[Tensor | None, list[Node]] = defaultdict(list)
        for node in nodes:
            for tensor in values_read(node):
                self._readers[tensor].append(node)
        self._first_equal = _first_equals(self._ordered)

    def storable(self) -> set[Node]:
        """The candidates that a deployed model need not run, among those that are linked to a product."""
        found: set[Node] = set()
        for piece in self._pieces():
            products = [node for node in self._ordered if node in piece and is_product(node)]
            if self._fits(piece) or self._fits(self._needed_by(products)):
                found |= piece
                continue
            part: set[Node] = set()
            for product in reversed(products[:MOST_TRIED]):
                if product not in part and self._fits(larger := part | self._needed_by([product])):
                    part = larger
            found |= part
        return found

    def _pieces(self) -> Iterator[set[Node]]:
        """Candidates that share values. What one piece saves does not pay for another."""
        seen: set[Node] = set()
        for start in filter(is_product, self._ordered):
            if start in seen:
                continue
            piece, pending = {start}, [start]
            while pending:
                node = pending.pop()
                for tensor in (*_sources(node), *node.outputs):
                    if tensor.elements > 1 or tensor in self._producer:
                        linked = {self._producer.get(tensor), *self._readers[tensor]} - piece
                        new = [other for other in linked if other and other in self._candidates]
                        piece.update(new)
                        pending += new
            seen |= piece
            yield piece

    def _needed_by(self, nodes: Sequence[Node]) -> set[Node]:
        needed, pending = set(nodes), list(nodes)
        while pending:
            for tensor in _sources(pending.pop()):
                if (node := self._producer.get(tensor)) and node in self._candidates and node not in needed:
                    needed.add(node)
                    pending.append(node)
        return needed

    def _fits(self, nodes: set[Node]) -> bool:
        def is_read_outside(tensor: Tensor) -> bool:
            return not nodes.issuperset(self._readers[tensor])

        results = {self._as_stored(t, nodes) for node in nodes for t in node.outputs if is_read_outside(t)}
        sources = {t for node in nodes for t in _sources(node) if t.stored}
        # A table of constants beside learned tensors is no parameter, so dropping it makes no room.
        learned = {
            t for t in sources if t.stored and t.stored.learned is not False and not t.stored.anonymous
        }
        dropped = (tensor for tensor in learned or sources if not is_read_outside(tensor))
        return sum(tensor.elements for tensor in results) <= sum(tensor.elements for tensor in dropped)

    def _as_stored(self, result: Tensor, nodes: set[Node]) -> Tensor:
        """Nobody stores a result twice, or after it has been tiled or transposed."""
        while (node := self._producer.get(result)) in nodes and isinstance(node.operations[0], op.Movement):
            moved = [t for t, role in zip(node.inputs, node.roles, strict=True) if t and role is Role.DATA]
            if len(moved) != 1 or moved[0].elements > result.elements:
                break
            result = moved[0]
        return self._first_equal.get(result, result)


def _sources(node: Node) -> list[Tensor]:
    return [t for t, role in zip(node.inputs, node.roles, strict=True) if t and role not in BOOKKEEPING]


def _first_equals(nodes: Sequence[Node]) -> dict[Tensor, Tensor]:
    """For each result, the first that was computed in the same way, as in a layer that runs twice."""
    first: dict[Tensor, Tensor] = {}
    by_recipe: dict[object, Tensor] = {}

    def identity(tensor: Tensor | None) -> object:
        if tensor is None or tensor in first:
            return tensor and first[tensor]
        is_literal = tensor.elements <= MOST_COMPARED and not (tensor.stored and not tensor.stored.anonymous)
        values = tensor.values() if is_literal else None
        return tensor if values is None else (tensor.shape, values.tobytes())

    for node in nodes:
        record = node.operations[0]
        # Most records leave out some arguments. A front end shares one only between equal calls.
        is_complete = isinstance(record, op.Movement) and not isinstance(record, op.Indexing)
        recipe = (record if is_complete else id(node.operations), *map(identity, values_read(node)))
        for position, tensor in enumerate(node.outputs):
            key = (recipe, position, tensor.shape) if node.inputs or tensor.elements > MOST_COMPARED else None
            first[tensor] = by_recipe.setdefault(key or identity(tensor), tensor)
    return first
