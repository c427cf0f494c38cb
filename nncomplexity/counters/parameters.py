"""Which stored tensors are parameters, judged by what the graph uses them for."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.graph import Node, Role, Stored, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import LEARNED_ROLES, Flow

MOST_INSPECTED = 1 << 23
"""Elements of the largest tensor whose values are read to see whether it is a mask or a grid."""
LEARNED_NAME = re.compile(r"\.(weight|weight_g|original0|bias|gamma|beta|alpha|temperature)\d*$")
STATISTIC_NAME = re.compile(r"(running|moving)_(mean|var)|num_batches_tracked")
MASK_NAME = re.compile(r"mask$")


@dataclass(slots=True)
class _Uses:
    plain: set[Role] = field(default_factory=set)
    """Roles that the values reach as they are, or only rearranged."""
    computed: set[Role] = field(default_factory=set)
    """Roles that they reach through arithmetic on constants."""


@dataclass
class Parameters:
    tensors: dict[Tensor, Role]
    """Each parameter, with its use: WEIGHT, BIAS, SCALE, or DATA for the rest."""
    unused: list[Tensor]
    others: dict[str, int]
    """Elements of the stored tensors that are no parameters, by what they are."""

    @property
    def count(self) -> int:
        return sum(tensor.elements for tensor in self.tensors)


def find_parameters(flow: Flow) -> Parameters:
    uses = _trace_uses(flow)
    found = Parameters({}, [], Counter())
    for tensor in flow.graph.stored:
        use = uses.get(tensor) or _Uses()
        if tensor in flow.dequantised and Role.WEIGHT in use.computed:
            use.plain.add(Role.WEIGHT)
        if category := _other_category(tensor, use):
            found.others[category] += tensor.elements
            continue
        roles = use.plain | use.computed
        found.tensors[tensor] = next(
            (r for r in (Role.WEIGHT, Role.BIAS, Role.SCALE) if r in roles), Role.DATA
        )
        if not roles - {Role.UNREAD}:
            found.unused.append(tensor)
    found.others = dict(sorted(found.others.items()))
    return found


def _trace_uses(flow: Flow) -> dict[Tensor, _Uses]:
    uses: dict[Tensor, _Uses] = defaultdict(_Uses)
    for output in flow.graph.outputs:
        uses[output].plain.add(Role.DATA)
    constant, varying = set(flow.constant_nodes), flow.varying
    for node in reversed(flow.nodes):
        is_constant = node in constant
        for tensor, role in zip(node.inputs, flow.roles[node], strict=True):
            if tensor is None or tensor in varying:
                continue
            if type(node.operations[0]) is op.Recurrence and role is Role.DATA and _is_zeros_or_ones(tensor):
                uses[tensor].plain.add(Role.LITERAL)  # An initial state.
            elif is_constant and (role is Role.DATA or (role is Role.WEIGHT and node in flow.preparation)):
                _inherit(uses[tensor], node, [uses[output] for output in node.outputs])
            else:
                uses[tensor].plain.add(role)
    return uses


def _inherit(use: _Uses, node: Node, later: list[_Uses]) -> None:
    moves = isinstance(node.operations[0], op.Movement)
    for output in later:
        (use.plain if moves else use.computed).update(output.plain)
        use.computed.update(output.computed)
    if not moves and not use.computed:
        use.computed.add(Role.DATA)


def _other_category(tensor: Tensor, use: _Uses) -> str | None:
    """What the tensor is, if it is no parameter."""
    assert tensor.stored is not None
    stored = tensor.stored
    if stored.learned or Role.WEIGHT in use.plain:
        return None
    if STATISTIC_NAME.search(tensor.name):
        return Role.STATISTIC.value
    if stored.learned is None and not use.plain.isdisjoint(LEARNED_ROLES):
        return Role.LITERAL.value if stored.anonymous and _is_zeros_or_ones(tensor) else None
    roles = (use.plain | use.computed) - {Role.UNREAD}
    if stored.learned is False and Role.BIAS in use.plain and not _is_zeros_or_ones(tensor):
        return None
    if Role.DATA not in roles and roles.isdisjoint(LEARNED_ROLES) and (roles or stored.category):
        return min(role.value for role in roles) if roles else stored.category
    if MASK_NAME.search(tensor.name) or (tensor.type and tensor.type.name == "bool"):
        return Role.MASK.value
    if stored.learned is False:
        return Role.LITERAL.value if tensor.elements == 1 or stored.anonymous else "buffers"
    if tensor.elements <= 1:
        return None if LEARNED_NAME.search(tensor.name) else Role.LITERAL.value
    is_wide_integer = tensor.type and not tensor.type.is_float and tensor.type.bits >= 32
    if is_wide_integer and not stored.step and roles.isdisjoint(LEARNED_ROLES):
        return Role.INDEX.value
    return _category_by_values(tensor, stored) if roles else None


def _inspected(tensor: Tensor) -> NDArray[Any] | None:
    return tensor.values() if 0 < tensor.elements <= MOST_INSPECTED else None


def _is_zeros_or_ones(tensor: Tensor) -> bool:
    values = _inspected(tensor)
    return values is not None and bool(values.min() == values.max() and values.flat[0] in (0, 1))


def _category_by_values(tensor: Tensor, stored: Stored) -> str | None:
    values = _inspected(tensor)
    if values is not None and stored.step:
        values = values * stored.step
    if values is None or values.dtype.kind not in "fiu":
        return None
    low, high = float(values.min()), float(values.max())
    if low == high:
        return Role.LITERAL.value if stored.anonymous else None
    is_mask_range = (low, high) == (0, 1) or (high == 0 and low <= -100)
    if is_mask_range and bool(((values == low) | (values == high)).all()):
        return Role.MASK.value
    is_grid = values.dtype.kind == "f" and _is_grid(values, high - low, stored.step or 0)
    return "coordinate grids" if is_grid else None


def _is_grid(values: NDArray[Any], span: float, step: float) -> bool:
    """Whether the values rise evenly along two long axes, as only pixel coordinates do."""
    long_axes = [axis for axis, size in enumerate(values.shape) if size > 4]
    if len(long_axes) < 2 or not 16 * step < span < float("inf"):
        return False
    return all(np.abs(np.diff(values, 2, axis)).max() <= 1e-5 * span + 2 * step for axis in long_axes)
