"""What depends on the input, which operands are weights, and which nodes only prepare them."""

from collections.abc import Container, Sequence
from math import prod

from nncomplexity.graph import Branch, Graph, Node, Role, Tensor, every_node
from nncomplexity.graph import operations as op
from nncomplexity.graph.storing import StoringRule, is_product
from nncomplexity.graph.structure import values_read

LEARNED_ROLES = frozenset({Role.WEIGHT, Role.BIAS, Role.SCALE})
SETTING_ROLES = LEARNED_ROLES | {Role.SHAPE, Role.QUANTISER, Role.STATISTIC, Role.LITERAL, Role.UNREAD}
"""Operands that set a layer up, as opposed to the values that pass through it."""
PRODUCT_DEPTH = 1000
"""How much further from a stored tensor a matrix product takes a value than a plain operation does."""
PASSES_ON = (op.Movement, op.Elementwise, Branch)
KEEPS_CHANNELS = (op.Copy, op.Transposition, op.Slicing, op.Padding, op.Quantisation)
MOST_BETWEEN = 8
"""Nodes between a layer and its bias, or between the choice of a matrix and its use."""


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
        self.preparation: set[Node] = set()
        """Nodes that depend on no input, only feed the weights or settings of layers, and need not run."""
        self._depth: dict[Tensor, int] = dict.fromkeys(graph.stored, 0)
        """For tensors made from stored ones and no input: how much arithmetic lies between."""
        self._unstorable: set[Node] = set()
        """Products that make more values than they replace. They are layers, and their results are data."""
        self._activations: set[Tensor | None] = set()
        self._picking_layers: set[Node] = set()
        self._follow_inputs()
        self._find_preparation(set())
        if any(map(is_product, self.preparation)):
            self._apply_storing_rule()

    def operands(self, node: Node, roles: Container[Role]) -> list[Tensor]:
        return [t for t, role in zip(node.inputs, self.roles[node], strict=True) if t and role in roles]

    def _apply_storing_rule(self) -> None:
        """It repeats, because a result that turns out to be data can make the other factor a weight."""
        while True:
            storable = StoringRule(self.nodes, self.producer, self.preparation).storable()
            charged = set(filter(is_product, self.preparation - storable))
            if not charged:
                return
            self._unstorable |= charged
            self._follow_inputs()
            self._find_preparation(storable)

    def _follow_inputs(self) -> None:
        varying, producer = self.varying, self.producer
        self.constant_nodes = []
        for node in self.nodes:
            roles, first = node.roles, node.operations[0]
            if Role.FACTOR in roles or type(first) is op.Attention:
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
                self._note_constant(node, read)

    def _note_constant(self, node: Node, read: Sequence[Tensor | None]) -> None:
        self.constant_nodes.append(node)
        if node in self._unstorable or not self._activations.isdisjoint(read):
            self._activations.update(node.outputs)
        depths = [self._depth[t] for t in self.operands(node, (Role.DATA, Role.WEIGHT)) if t in self._depth]
        if depths:
            step = (
                0 if isinstance(node.operations[0], op.Movement) else PRODUCT_DEPTH if is_product(node) else 1
            )
            self._depth.update(dict.fromkeys(node.outputs, max(depths) + step))

    def _without_layer_outputs_as_bias(self, node: Node, roles: Sequence[Role]) -> Sequence[Role]:
        """A matrix that came out of a layer is data, as a recurrent cell's product with its zero state."""
        position = roles.index(Role.BIAS)
        bias = node.inputs[position]
        if bias and len(bias.shape or ()) > 1 and self._depth.get(bias, 0) >= PRODUCT_DEPTH:
            return (*roles[:position], Role.DATA, *roles[position + 1 :])
        return roles

    def _with_weights_found(self, node: Node) -> list[Role]:
        """Fused attention has three factors: its queries, keys and values."""
        is_attention = type(node.operations[0]) is op.Attention
        places = range(3) if is_attention else [i for i, role in enumerate(node.roles) if role is Role.FACTOR]
        factors = {i: tensor for i, tensor in enumerate(node.inputs) if tensor and i in places}
        weights = {i: t for i, t in factors.items() if t not in self.varying and t not in self._activations}
        if not weights and not is_attention:
            weights = {i: tensor for i, tensor in factors.items() if self._is_picked(tensor, 2)}
            self._picking_layers.update([node] if weights else ())
        if len(weights) == len(factors) > 1:
            # Nothing varies, as in a decoder of stored latents: the most processed factor is the data.
            data = max(weights, key=lambda i: self._depth.get(weights[i], 1 << 60))
            weights = {i: tensor for i, tensor in weights.items() if i != data and not is_attention}
        return [
            Role.WEIGHT if i in weights else Role.DATA if role is Role.FACTOR else role
            for i, role in enumerate(node.roles)
        ]

    def _is_picked(self, operand: Tensor, axes: int) -> bool:
        """Whether the input picks whole stored pieces, of `axes` axes each, or scales a stored matrix."""
        shape, tensor = operand.shape or (), operand
        for _ in range(MOST_BETWEEN if len(shape) >= axes and min(shape[-axes:]) > 1 else 0):
            node = self.producer.get(tensor)
            if node is None or not isinstance(first := node.operations[0], PASSES_ON):
                break
            data = self.operands(node, (Role.DATA,))
            if not data:
                break
            tensor = max(data, key=lambda each: (each.elements, each in self.varying))
            if tensor not in self.varying:
                choices = sum(each.elements for each in node.inputs if each in self.varying)
                is_picked = self.varying.isdisjoint(data) and choices <= prod(shape[:-axes])
                is_scaled = type(first) is op.Elementwise and first.kind == "product" and tensor.long_axes > 1
                return tensor in self._depth and tensor not in self._activations and (is_picked or is_scaled)
        return False

    def _with_bias_found(self, node: Node) -> Sequence[Role]:
        for position in (1, 0):
            bias, result = node.inputs[position], node.inputs[1 - position]
            if result is None or bias is None or not (bias in self._depth or self._picking_layers):
                continue
            layer = self._layer_of(result, is_scaled=self._depth.get(bias, 0) <= 1)
            match layer and layer.operations[0]:
                case op.Convolution(out_channels=width) | op.Contraction(columns=width) if layer:
                    if bias in self._depth:
                        is_vector = bool(bias.shape) or layer is self.producer[result]
                        fits = is_vector and bias.elements == width == max(bias.shape or (1,))
                    else:
                        fits = layer in self._picking_layers and self._is_picked(bias, 1)
                    if fits and Role.WEIGHT in self.roles[layer] and not self.operands(layer, {Role.BIAS}):
                        return (Role.DATA, Role.BIAS) if position else (Role.BIAS, Role.DATA)
        return node.roles

    def _layer_of(self, result: Tensor, is_scaled: bool) -> Node | None:
        """The node that made it, before a crop, a new layout, a shift or, if allowed, a stored scale."""
        node = self.producer.get(result)
        for _ in range(MOST_BETWEEN):
            if node is None:
                break
            first = node.operations[0]
            is_shift = type(first) is op.Elementwise and first.kind in ("product", "arithmetic")
            sources = [
                each
                for each in self.operands(node, (Role.DATA,))
                if each.elements > 1 and not (is_scaled and each.long_axes == 1 and each in self._depth)
            ]
            if len(sources) != 1 or not (is_shift or isinstance(first, KEEPS_CHANNELS)):
                break
            node = self.producer.get(sources[0])
        return node

    def _find_preparation(self, storable: set[Node]) -> None:
        constant = set(self.constant_nodes) - self._unstorable
        settings: set[Tensor | None] = set()
        data: set[Tensor | None] = set(self.graph.outputs)
        self.preparation = set()
        for node in reversed(self.nodes) if constant else ():
            if node in storable or (
                node in constant and data.isdisjoint(node.outputs) and not settings.isdisjoint(node.outputs)
            ):
                self.preparation.add(node)
                settings.update(node.inputs)
            else:
                for tensor, role in zip(node.inputs, self.roles[node], strict=True):
                    (settings if role in SETTING_ROLES else data).add(tensor)
