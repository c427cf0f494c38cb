"""Conv and FC layers: how many are distinct, how often they run, and in what precision."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from nncomplexity.counters.macs import Charge
from nncomplexity.counters.weights import Weights
from nncomplexity.graph import Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow

NO_PRECISION = "none"
MOST_COMPARED = 1 << 20


@dataclass
class LayerCount:
    distinct: int = 0
    calls: int = 0


class LayerTally:
    def __init__(self, flow: Flow, weights: Weights, charges: Iterable[Charge]) -> None:
        self._flow = flow
        self._weights = weights
        self._seen: set[tuple[bool, object]] = set()
        self.conv = LayerCount()
        self.fc = LayerCount()
        self.by_precision: Counter[str] = Counter()
        """Elements of distinct conv and FC weights, by the type that they are used in."""
        for node, calls, _ in charges:
            for weight in flow.operands(node, {Role.WEIGHT}):
                self._add(weight, _is_convolution(node), calls)

    def _add(self, weight: Tensor, is_conv: bool, calls: int) -> None:
        origins = self._weights.origins(weight)
        if not origins and (weight in self._flow.varying or not is_conv):
            return
        count = self.conv if is_conv else self.fc
        count.calls += calls
        identity = (is_conv, origins or _by_values(weight))
        if identity in self._seen:
            return
        self._seen.add(identity)
        count.distinct += 1
        if used := self._weights.precision(weight):
            self.by_precision[str(used)] += max(map(self._weights.size, origins or [weight]))


def _by_values(kernel: Tensor) -> object:
    """A fixed kernel that the model builds anew for each use is one layer."""
    values = kernel.values() if kernel.elements <= MOST_COMPARED else None
    return kernel if values is None else (kernel.shape, values.tobytes())


def _is_convolution(node: Node) -> bool:
    first = node.operations[0]
    return type(first) is op.Convolution or (type(first) is op.Unknown and "conv" in node.operator.lower())


def precision_text(by_precision: Iterable[dict[str, int]]) -> str:
    """`16 (I), 32 (F)`: the most common type first."""
    total: Counter[str] = Counter()
    for counts in by_precision:
        total.update(counts)
    return ", ".join(sorted(total, key=lambda name: (-total[name], name))) or NO_PRECISION
