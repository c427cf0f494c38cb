"""What depends on the input, which operands are weights, and which nodes only prepare them."""

from collections.abc import Container, Sequence

from nncomplexity.graph import ElementType, Graph, Node, Role, Tensor, every_node
from nncomplexity.graph import operations as op
from nncomplexity.graph.structure import values_read

LEARNED_ROLES = frozenset({Role.WEIGHT, Role.BIAS, Role.SCALE})
SETTING_ROLES = LEARNED_ROLES | {Role.SHAPE, Role.QUANTISER, Role.STATISTIC, Role.LITERAL, Role.UNREAD}
"""Operands that set a layer up, as opposed to the values that pass through it."""
PRODUCT_DEPTH = 1000
"""How much further from a stored tensor a matrix product takes a value than a plain operation does."""


def _is_narrow_integer(element: ElementType) -> bool:
    return not element.is_float and element.bits <= 16 and element.name != "bool"


class Flow:
    """One pass forwards and one backwards over a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = list(every_node(graph.nodes))
        self.producer: dict[Tensor, Node] = {}
        self.varying: set[Tensor] = set(graph.inputs)
        """Tensors that depend on an input value."""
        self.roles: dict[Node, Sequence[Role]] = {}
        """As in the node, but each FACTOR is DATA or WEIGHT, and a separately added bias is BIAS."""
        self.constant_nodes: list[Node] = []
        self._depth: dict[Tensor, int] = dict.fromkeys(graph.stored, 0)
        """For tensors made from stored ones and no input: how much arithmetic lies between."""
        self._integers = {t: t for t in graph.stored if t.type and _is_narrow_integer(t.type)}
        """Tensors that hold a stored tensor's integers, perhaps cast or shifted, and that tensor."""
        self.dequantised: set[Tensor] = set()
        """Stored integers that plain arithmetic scales, in place of a dequantise operator."""
        self._follow_inputs()
        self.preparation = self._find_preparation()
        """Nodes that depend on no input, and only feed the weights or settings of layers."""

    def operands(self, node: Node, roles: Container[Role]) -> list[Tensor]:
        return [t for t, role in zip(node.inputs, self.roles[node], strict=True) if t and role in roles]

    def _follow_inputs(self) -> None:
        varying, producer = self.varying, self.producer
        for node in self.nodes:
            roles, first = node.roles, node.operations[0]
            if Role.FACTOR in roles:
                roles = self._with_weights_found(node)
            elif type(first) is op.Elementwise and first.kind == "addition" and len(roles) == 2:
                roles = self._with_bias_found(node)
            if Role.BIAS in roles and self.constant_nodes:
                roles = self._without_layer_outputs_as_bias(node, roles)
            self.roles[node] = roles
            for tensor in node.outputs:
                producer[tensor] = node
            read = node.inputs if Role.UNREAD not in roles else values_read(node)
            if not varying.isdisjoint(read) or (type(first) is op.Generation and first.varying):
                varying.update(node.outputs)
            else:
                self._note_constant(node)

    def _note_constant(self, node: Node) -> None:
        self.constant_nodes.append(node)
        if self._integers:
            self._follow_integers(node)
        depths = [self._depth[t] for t in self.operands(node, (Role.DATA, Role.WEIGHT)) if t in self._depth]
        if depths:
            first = node.operations[0]
            step = PRODUCT_DEPTH if isinstance(first, op.Contraction | op.Convolution) else 1
            depth = max(depths) + (0 if isinstance(first, op.Movement) else step)
            self._depth.update(dict.fromkeys(node.outputs, depth))

    def _follow_integers(self, node: Node) -> None:
        first, operands = node.operations[0], [tensor for tensor in node.inputs if tensor]
        main = max(operands, key=lambda tensor: tensor.elements, default=None)
        if main is None or main not in self._integers:
            return
        if isinstance(first, op.Elementwise) and len(node.inputs) == len(operands) == 2:
            if operands[0].elements == operands[1].elements:
                return
            self.roles[node] = [Role.DATA if tensor is main else Role.QUANTISER for tensor in operands]
            self.dequantised.add(self._integers[main])
            if first.kind != "addition":
                return
        elif not isinstance(first, op.Copy | op.Transposition):
            return
        self._integers.update(dict.fromkeys(node.outputs, self._integers[main]))

    def _without_layer_outputs_as_bias(self, node: Node, roles: Sequence[Role]) -> Sequence[Role]:
        """A matrix that came out of a layer is data, as a recurrent cell's product with its zero state."""
        position = roles.index(Role.BIAS)
        bias = node.inputs[position]
        if bias and len(bias.shape or ()) > 1 and self._depth.get(bias, 0) >= PRODUCT_DEPTH:
            return (*roles[:position], Role.DATA, *roles[position + 1 :])
        return roles

    def _with_weights_found(self, node: Node) -> list[Role]:
        factors = [i for i, role in enumerate(node.roles) if role is Role.FACTOR and node.inputs[i]]
        weights = {i: tensor for i in factors if (tensor := node.inputs[i]) and self._can_be_weight(tensor)}
        if len(weights) == len(factors) > 1:
            # Nothing varies, as in a decoder of stored latents: the most processed factor is the data.
            del weights[max(weights, key=lambda i: self._depth.get(weights[i], 1 << 60))]
        return [
            role if role is not Role.FACTOR else Role.WEIGHT if i in weights else Role.DATA
            for i, role in enumerate(node.roles)
        ]

    def _can_be_weight(self, tensor: Tensor) -> bool:
        # A batch of matrices that came out of a layer is an activation, such as learned queries.
        is_activation = tensor.long_axes > 2 and self._depth.get(tensor, 0) >= PRODUCT_DEPTH
        return not is_activation and tensor not in self.varying

    def _with_bias_found(self, node: Node) -> Sequence[Role]:
        for position in (1, 0):
            bias, result = node.inputs[position], node.inputs[1 - position]
            if bias not in self._depth or result is None or bias is None or result not in self.producer:
                continue
            layer = self.producer[result]
            match layer.operations[0]:
                case op.Convolution(out_channels=width) | op.Contraction(columns=width):
                    lacks_bias = Role.WEIGHT in self.roles[layer] and not self.operands(layer, {Role.BIAS})
                    if lacks_bias and bias.elements == width == max(bias.shape or (1,)):
                        return (Role.DATA, Role.BIAS) if position else (Role.BIAS, Role.DATA)
        return node.roles

    def _find_preparation(self) -> set[Node]:
        constant = set(self.constant_nodes)
        if not constant:
            return constant
        settings: set[Tensor | None] = set()
        data: set[Tensor | None] = set(self.graph.outputs)
        preparation = set()
        for node in reversed(self.nodes):
            if node in constant and data.isdisjoint(node.outputs) and not settings.isdisjoint(node.outputs):
                preparation.add(node)
                settings.update(node.inputs)
            else:
                for tensor, role in zip(node.inputs, self.roles[node], strict=True):
                    (settings if role in SETTING_ROLES else data).add(tensor)
        return preparation
