"""Sizes that values decide: masks, `nonzero`, NMS. A selection takes the most that it can.

Masks that exclude each other, such as `m` and `~m`, cannot both take everything. Each takes it in turn.
"""

import re
from collections.abc import Hashable, Iterable, Sequence

from nncomplexity.frontends.search import LessonError
from nncomplexity.frontends.unknowns import Choose, Knowledge, Term
from nncomplexity.graph import Node, Tensor, every_node
from nncomplexity.graph import operations as op

SELECTIONS = ("selections take nothing", "selections take all that they can")
SCATTERS = re.compile("scatter|put|index_(copy|add|fill)|update", re.IGNORECASE)


class Rivals:
    """The masks of one run."""

    WORDS = ("the mask takes nothing", "the mask takes everything")

    def __init__(self, knowledge: Knowledge, known: set[Hashable]) -> None:
        """`known` holds the places at which earlier runs have met masks that exclude each other."""
        self._knowledge, self._known = knowledge, known
        self._places: dict[Term, set[Hashable]] = {}

    def take_all(self, mask: Term, place: Hashable, choose: Choose) -> bool:
        """Whether this mask is the one that is true everywhere."""
        if place in self._known:
            return self._knowledge.truth(mask, choose)
        earlier = [self._places.setdefault(variable, set()) for variable in mask.variables()]
        is_possible = self._knowledge.assume(mask, True)
        if not is_possible and any(earlier):
            self._known.update([place], *earlier)
            raise LessonError
        for places in earlier if is_possible else ():
            places.add(place)
        return is_possible


def sized_by(selections: Iterable[Tensor], nodes: Sequence[Node]) -> set[Tensor | None]:
    """The tensors whose size may follow that of a selection. Scattering it back into a picture ends that."""
    found: set[Tensor | None] = set(selections)
    for node in every_node(nodes) if found else ():
        sources = node.inputs[:1] if SCATTERS.search(node.operator) else node.inputs
        if not found.isdisjoint(sources):
            found.update(tensor for tensor in node.outputs if tensor.shape != ())
    return found


def meeting_of_rivals(selections: Iterable[Tensor], nodes: Sequence[Node]) -> list[str]:
    """A gap if one selection is multiplied with another that it leaves empty: a mixture costs more."""
    sized = sized_by(selections, nodes)
    for node in every_node(nodes) if sized else ():
        sizes = {bool(tensor.elements) for tensor in node.inputs if tensor and tensor in sized}
        if len(sizes) == 2 and isinstance(node.operations[0], op.Contraction | op.Attention):
            return [
                f"{node.operator} (at {node.name}) multiplies what two masks select, "
                "so its worst case is a mixture that is not known. Select a fixed number with top-k."
            ]
    return []
