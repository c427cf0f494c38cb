"""The stored tensors that carry a weight's values, apart from those that only scale, shift or mask them."""

import re
from typing import NamedTuple

from nncomplexity.counters.contents import is_mask, is_zeros_or_ones
from nncomplexity.graph import Branch, ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import LEARNED_ROLES, PASSES_ON, Flow
from nncomplexity.graph.storing import is_product

CARRYING_ROLES = LEARNED_ROLES | {Role.DATA}
MOST_STEPS = 100
"""Nodes between a stored tensor and its use as a weight."""
BIT_OPERATOR = re.compile(r"shift|and|mod|remainder|floor_divide", re.IGNORECASE)


class Carrier(NamedTuple):
    precision: ElementType
    """The stored type, or the narrowest one on the way."""
    is_taken_apart: bool = False
    """Bits are cut out of its integers."""
    is_factor: bool = False
    """It goes through a matrix product, as a low-rank update does."""


Found = dict[Tensor, Carrier]


class Carriers:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._known: dict[Tensor, Found] = {}
        self.quantisers: set[Tensor] = set()
        """The scales and zero points that plain arithmetic has applied to the carriers so far."""

    def of(self, tensor: Tensor, depth: int = 0) -> Found:
        if tensor.stored:
            return {tensor: Carrier(tensor.type.part)} if tensor.type else {}
        if tensor not in self._known:
            node = self._flow.producer.get(tensor)
            self._known[tensor] = self._through(node, tensor, depth) if node and depth < MOST_STEPS else {}
        return self._known[tensor]

    def _through(self, node: Node, result: Tensor, depth: int) -> Found:
        if result in self._flow.varying and not isinstance(node.operations[0], PASSES_ON):
            return {}  # The network has computed it from its input.
        operands = [self.of(each, depth + 1) for each in self._flow.operands(node, CARRYING_ROLES)]
        operands = [each for each in operands if each]
        first = node.operations[0]
        if codes := self._places_in_a_table(node, result, depth):
            self.quantisers.update(*operands)
            operands = [codes]
        elif len(operands) > 1 and isinstance(first, op.Movement | Branch):
            operands = [each for each in operands if not all(map(_is_filler, each))] or operands
        elif len(operands) > 1:
            operands = self._main(operands, is_product(node))
        element = result.type.part if result.type and result.type.name != "bool" else None
        cuts_bits = isinstance(first, op.Elementwise) and bool(BIT_OPERATOR.search(node.operator))
        found: Found = {}
        for operand in operands:
            for tensor, (precision, is_taken_apart, is_factor) in operand.items():
                narrowest = element if element and element.bits < precision.bits else precision
                is_taken_apart |= cuts_bits and not precision.is_float
                found[tensor] = Carrier(narrowest, is_taken_apart, is_factor or is_product(node))
        return found

    def _places_in_a_table(self, node: Node, result: Tensor, depth: int) -> Found:
        """Narrow integers that each pick one weight from a codebook. Wide ones only rearrange a weight."""
        for index in self._flow.operands(node, {Role.INDEX}):
            found = self.of(index, depth + 1) if index.elements == result.elements > 1 else {}
            if found and all(
                each.precision.bits <= 16 and not each.precision.is_float for each in found.values()
            ):
                return found
        return {}

    def _main(self, operands: list[Found], are_factors: bool) -> list[Found]:
        """Each test in turn drops the operands that fail it, unless all of them do."""
        largest = max(map(_size, operands))
        main = operands
        for test in (
            lambda each: are_factors or _size(each) == largest,
            lambda each: not all(map(is_mask, each)),
            lambda each: not are_factors and _holds_codes(each),
            lambda each: any(tensor.stored.learned is not False for tensor in each),
        ):
            main = (list(filter(test, main)) or main) if len(main) > 1 else main
        if all(map(_holds_codes, main)):
            lesser = (each for each in operands if each not in main)
            self.quantisers.update(t for each in lesser for t in each if not each[t].is_factor)
        return main


def _is_filler(tensor: Tensor) -> bool:
    """Such as the zeros that stand for the keys' bias between two learned ones."""
    stored = tensor.stored
    return stored is not None and (stored.learned is False or stored.anonymous) and is_zeros_or_ones(tensor)


def _size(found: Found) -> int:
    return sum(tensor.elements for tensor in found)


def _holds_codes(found: Found) -> bool:
    return all(tensor.type and (not tensor.type.is_float or tensor.type.bits <= 8) for tensor in found)
