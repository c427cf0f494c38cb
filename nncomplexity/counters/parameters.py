"""Which stored tensors are parameters, judged by what the graph uses them for."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from nncomplexity.counters.carriers import Carriers
from nncomplexity.counters.contents import is_grid, is_mask, is_uniform, is_zeros_or_ones
from nncomplexity.graph import ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import LEARNED_ROLES, Flow

LEARNED_NAME = re.compile(r"\.(weight|weight_g|original0|bias|gamma|beta|alpha|temperature)\d*$")
"""For a single number in a file that does not say what was learned, when its use does not show it."""
STATISTIC_NAME = re.compile(r"(running|moving)_(mean|var)|num_batches_tracked")
USES = {
    Role.WEIGHT: "weights",
    Role.BIAS: "biases",
    Role.SCALE: "scales and slopes",
    Role.DATA: "latents and other",
}
BOUNDS = ("max", "min", "clip", "greater", "less")


@dataclass(slots=True)
class _Uses:
    plain: set[Role] = field(default_factory=set)
    """Roles that the values reach as they are, or only rearranged."""
    computed: set[Role] = field(default_factory=set)
    """Roles that they reach through arithmetic on constants."""
    carried: set[Role] = field(default_factory=set)
    """The roles of the weights, biases and slopes whose values it carries."""


@dataclass
class Parameters:
    tensors: dict[Tensor, Role] = field(default_factory=dict)
    """Each parameter, with its use: WEIGHT, BIAS, SCALE, or DATA for the rest."""
    sizes: dict[Tensor, int] = field(default_factory=dict)
    """The numbers in each. An element holds several if it is complex or packed."""
    precisions: dict[Tensor, ElementType] = field(default_factory=dict)
    """Of those that are used: the stored type, or a narrower one in which all layers use it."""
    unused: set[Tensor] = field(default_factory=set)
    others: dict[str, int] = field(default_factory=dict)
    """Elements of the stored tensors that are not parameters, by what they are."""

    @property
    def count(self) -> int:
        return sum(self.sizes.values())

    def by_use(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for tensor, role in self.tensors.items():
            if tensor not in self.unused:
                totals[USES[role]] += self.sizes[tensor]
        return dict(totals.most_common())

    def by_precision(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for tensor, precision in self.precisions.items():
            totals[str(precision)] += self.sizes[tensor]
        return dict(totals.most_common())


def find_parameters(flow: Flow) -> Parameters:
    uses, carriers = _trace_uses(flow), Carriers(flow)
    precisions, packing = _follow_weights(flow, carriers, uses)
    found, others, unread = Parameters(), Counter[str](), _Uses()
    for tensor in flow.graph.stored:
        use = uses.get(tensor, unread)
        if category := _other_category(tensor, use, tensor in carriers.quantisers):
            others[category] += tensor.elements
            continue
        roles = use.carried or use.plain | use.computed
        found.tensors[tensor] = next((role for role in USES if role in roles), Role.DATA)
        found.sizes[tensor] = tensor.numbers * packing.get(tensor, 1)
        if not roles - {Role.UNREAD}:
            found.unused.add(tensor)
        elif tensor.type:
            found.precisions[tensor] = precisions.get(tensor) or tensor.type.part
    found.others = dict(sorted(others.items()))
    return found


def _trace_uses(flow: Flow) -> dict[Tensor, _Uses]:
    uses: dict[Tensor, _Uses] = defaultdict(_Uses)
    for output in flow.graph.outputs:
        uses[output].plain.add(Role.DATA)
    constant, varying = set(flow.constant_nodes), flow.varying
    for node in reversed(flow.nodes):
        is_constant, first = node in constant, node.operations[0]
        for tensor, role in zip(node.inputs, flow.roles[node], strict=True):
            if tensor is None or tensor in varying:
                continue
            if type(first) is op.Recurrence and role is Role.DATA and is_zeros_or_ones(tensor):
                uses[tensor].plain.add(Role.LITERAL)  # An initial state.
            elif is_constant and (role is Role.DATA or (role is Role.WEIGHT and node in flow.preparation)):
                _inherit(uses[tensor], node, [uses[output] for output in node.outputs])
            elif tensor.elements == 1 and _is_bound(first):
                uses[tensor].plain.add(Role.LITERAL)
            else:
                uses[tensor].plain.add(role)
    return uses


def _is_bound(record: op.Operation) -> bool:
    return type(record) is op.Elementwise and record.formula is not None and record.formula.function in BOUNDS


def _inherit(use: _Uses, node: Node, later: list[_Uses]) -> None:
    moves = isinstance(node.operations[0], op.Movement)
    for output in later:
        (use.plain if moves else use.computed).update(output.plain)
        use.computed.update(output.computed)
    if not moves and not use.computed:
        use.computed.add(Role.DATA)


def _follow_weights(
    flow: Flow, carriers: Carriers, uses: dict[Tensor, _Uses]
) -> tuple[dict[Tensor, ElementType], dict[Tensor, int]]:
    """Fills `carried` in. Returns each carrier's precision, and how many weights an element of it holds."""
    precisions: dict[Tensor, ElementType] = {}
    packing: dict[Tensor, int] = {}
    for node in flow.nodes:
        roles = flow.roles[node]
        if LEARNED_ROLES.isdisjoint(roles) or node in flow.preparation:
            continue
        for operand, role in zip(node.inputs, roles, strict=True):
            if operand is None or role not in LEARNED_ROLES:
                continue
            # A bias that depends on the input is a residual, unless it is picked along with its weight.
            is_varying = operand in flow.varying
            is_plain_sum = is_varying and role in node.roles and role is not Role.WEIGHT
            if is_plain_sum and flow.varying.isdisjoint(flow.operands(node, {Role.WEIGHT})):
                continue
            found = carriers.of(operand)
            for tensor, (precision, is_taken_apart, _) in found.items():
                if tensor.elements == 1 < operand.elements or (is_varying and tensor.long_axes < 2):
                    continue
                uses[tensor].carried.add(role)
                if is_taken_apart and tensor.type and not is_varying:
                    each, rest = divmod(operand.elements, sum(other.elements for other in found) or 1)
                    if each > 1 and not rest and tensor.type.bits % each == 0:
                        packing[tensor], precision = each, ElementType(tensor.type.bits // each, False)
                precisions[tensor] = max(precision, precisions.get(tensor, precision))
    return precisions, packing


def _other_category(tensor: Tensor, use: _Uses, is_quantiser: bool) -> str | None:
    """What the tensor is, if it is not a parameter."""
    assert tensor.stored is not None
    stored = tensor.stored
    if stored.learned or Role.WEIGHT in use.carried:
        return None
    if stored.category and not use.plain and not use.computed:
        return stored.category
    if STATISTIC_NAME.search(tensor.name):
        return Role.STATISTIC.value
    if use.carried or (stored.learned is None and not use.plain.isdisjoint(LEARNED_ROLES)):
        return Role.LITERAL.value if stored.anonymous and is_zeros_or_ones(tensor) else None
    if is_quantiser:
        return Role.QUANTISER.value
    roles = (use.plain | use.computed) - {Role.UNREAD}
    if Role.DATA not in roles and roles.isdisjoint(LEARNED_ROLES) and (roles or stored.category):
        return min(role.value for role in roles) if roles else stored.category
    is_boolean = tensor.type and tensor.type.name == "bool"
    if is_boolean or (tensor.elements > 1 and (roles or stored.learned is False) and is_mask(tensor)):
        return Role.MASK.value
    if stored.learned is False:
        return Role.LITERAL.value if tensor.elements == 1 or stored.anonymous else "buffers"
    is_wide_integer = tensor.type and not tensor.type.is_float and tensor.type.bits >= 32 and not stored.step
    if tensor.elements <= 1:
        is_learned = stored.named and Role.DATA in roles and not is_wide_integer
        return None if is_learned or LEARNED_NAME.search(tensor.name) else Role.LITERAL.value
    if is_wide_integer and roles.isdisjoint(LEARNED_ROLES):
        return Role.INDEX.value
    if roles and stored.anonymous and is_uniform(tensor):
        return Role.LITERAL.value
    return "coordinate grids" if roles and is_grid(tensor) else None
