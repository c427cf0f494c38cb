"""A standard activation or normalisation becomes one node, however an exporter or a user has spelt it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import prod

from nncomplexity.graph import operations as op
from nncomplexity.graph.standard_functions import (
    ARGUMENT,
    CURVES,
    SETTINGS,
    STATISTICS,
    Instruction,
    activation_of,
    norm_of,
)
from nncomplexity.graph.structure import Branch, Graph, Loop, Node, Role, bodies_of, every_node, values_read
from nncomplexity.graph.tensors import Shape, Tensor

MOST_STEPS = 40
"""Nodes in one spelling. A quantiser puts two between any two steps."""
SCALINGS = frozenset({"mul", "div", "addcmul"})
"""Every spelling has one of these."""
ENDINGS = SCALINGS | {"add", "sub", "clip", "min", "max", "where"}
SAME, NORMALISE = op.Formula("same"), op.Formula("normalise")
LAYERS = (op.Convolution, op.Contraction, op.Resampling)
OPERANDS = (Role.DATA, Role.MASK, Role.LITERAL, Role.FACTOR)
NORM_NAMES = {"layer": "LayerNorm", "group": "GroupNorm", "instance": "InstanceNorm", "other": "RMSNorm"}


def with_standard_functions(graph: Graph) -> Graph:
    """The graph as the counters see it. The given one is left as it is, and the two share their tensors."""
    if graph.runs_as_written or not any(_function(node) in SCALINGS for node in every_node(graph.nodes)):
        return graph
    return replace(graph, nodes=_Recogniser(graph).fused(graph.nodes))


class _Recogniser:
    def __init__(self, graph: Graph) -> None:
        self._nodes = list(every_node(graph.nodes))
        self._place = {tensor: i for i, node in enumerate(self._nodes) for tensor in node.outputs}
        self._signals: set[Tensor | None] = set(graph.inputs)
        """What passes through the network, as opposed to the numbers and weights that set a step up."""
        for node in self._nodes:
            first = node.operations[0]
            read = values_read(node) if Role.UNREAD in node.roles else node.inputs
            is_noise = type(first) is op.Generation and first.varying
            if is_noise or type(first) in LAYERS or not self._signals.isdisjoint(read):
                self._signals.update(node.outputs)
        self._readers = Counter(tensor for node in self._nodes for tensor in node.inputs)
        self._readers.update(graph.outputs)
        self._members: set[Node] = set()
        self._attention_scales: set[Node] = set()
        self._number = cache(self._read_number)
        self._activation_of, self._norm_of = cache(activation_of), cache(norm_of)

    def fused(self, nodes: Sequence[Node]) -> list[Node]:
        """Backwards, so that the longest spelling wins. A step stays if another node reads its result."""
        kept, readers = [], self._readers
        for node in reversed(nodes):
            if node in self._members and not any(readers[tensor] for tensor in node.outputs):
                readers.subtract(node.inputs)
                continue
            if node in self._attention_scales:
                node = replace(node, operations=(op.Elementwise("arithmetic", node.outputs[0].elements),))
            elif _function(node) in ENDINGS:
                node = self._recognised(node)
            elif type(node.operations[0]) is op.Contraction:
                self._note_attention_scales(node)
            elif bodies_of(node):
                node = self._with_fused_bodies(node)
            kept.append(node)
        return kept[::-1]

    def _with_fused_bodies(self, node: Node) -> Node:
        bodies = tuple(replace(body, nodes=self.fused(body.nodes)) for body in bodies_of(node))
        first = node.operations[0]
        assert isinstance(first, Branch | Loop)
        record = replace(first, arms=bodies) if isinstance(first, Branch) else replace(first, body=bodies[0])
        return replace(node, operations=(record, *node.operations[1:]))

    def _note_attention_scales(self, product: Node) -> None:
        """Fused attention scales its scores for free. Exporters spell that as one factor on each side."""
        scalings: dict[Node, float | None] = {}
        for factor in product.inputs[:2]:
            node = self._nodes[self._place[factor]] if factor in self._place else None
            if node is None or _function(node) != "mul" or self._readers[factor] != 1:
                return
            numbers = [self._number(each) for each in _operands(node) if each.elements == 1]
            scalings[node] = numbers[0] if numbers else None
        if (
            len(scalings) == 2
            and len(numbers_used := set(scalings.values())) == 1
            and None not in numbers_used
        ):
            self._attention_scales.update(scalings)

    def _recognised(self, last: Node) -> Node:
        """The nearest argument wins, so that a product before a normalisation stays one."""
        whole, members = last, []
        for argument, steps in self._functions_ending_at(last):
            found = self._as_one(argument, steps[::-1])
            # An RMS norm may turn out to be the second half of a layer norm.
            if found and (whole is last or found.operator != NORM_NAMES["other"]):
                whole, members = found, list(steps)
                if found.operator != NORM_NAMES["other"]:
                    break
        if members:
            self._members.update(members)
            self._readers.subtract(last.inputs)
            self._readers.update(whole.inputs)
        return whole

    def _functions_ending_at(self, last: Node) -> Iterator[tuple[Tensor, list[Node]]]:
        """Each tensor that the result is a function of alone, with the steps between, the last one first."""
        result, steps, node = last.outputs[0], list[Node](), last
        waiting: set[Tensor] = set()
        is_curved = False
        while (formula := self._formula(node)) and len(steps) < MOST_STEPS:
            steps.append(node)
            is_curved |= formula.function in CURVES or type(node.operations[0]) is not op.Elementwise
            waiting.difference_update(node.outputs)
            waiting.update(tensor for tensor in _operands(node) if tensor in self._signals)
            if not 0 < len(waiting) <= 3 + 3 * is_curved:
                return
            latest = max(waiting, key=lambda tensor: self._place.get(tensor, -1))
            if is_curved and len(waiting) == 1 < len(steps) and latest.shape == result.shape:
                yield latest, steps
            if latest not in self._place or latest.elements > result.elements:
                return
            node = self._nodes[self._place[latest]]

    def _formula(self, node: Node) -> op.Formula | None:
        """None for a node that can be no part of a standard function."""
        match node.operations[0]:
            case op.Elementwise(formula=formula) | op.Reduction(formula=formula):
                return formula if formula and formula.arguments.count(None) == len(_operands(node)) else None
            case op.Quantisation() | op.Broadcast() if len(node.outputs) == 1:
                return SAME
            case op.Transposition(order) if list(order) == sorted(order):
                return SAME
            case op.Copy() if node.outputs and (element := node.outputs[0].type) and element.is_float:
                return SAME
            case op.Normalisation(kind, _, axes) if axes and len(node.operations) == 1:
                is_standard = kind in ("layer", "group", "instance") or "rms" in node.operator.lower()
                idle = {Role.SCALE: 1, Role.BIAS: 0}
                pairs = zip(node.inputs, node.roles, strict=True)
                if is_standard and all(
                    self._number(t) == idle[role] for t, role in pairs if t and role in idle
                ):
                    return NORMALISE
        return None

    def _read_number(self, tensor: Tensor) -> float | None:
        """The one value of a tensor that training has not touched."""
        sources, seen = [tensor], 0
        while sources:
            source, seen = sources.pop(), seen + 1
            if (
                source in self._signals
                or seen > MOST_STEPS
                or (source.stored and source.stored.may_be_learned)
            ):
                return None
            if source in self._place:
                sources += filter(None, values_read(self._nodes[self._place[source]]))
        values = tensor.values() if 0 < tensor.elements <= max(tensor.shape or (1,)) else None
        if values is None or values.dtype.kind == "c" or not (values == values.flat[0]).all():
            return None
        return float(values.flat[0])

    def _as_one(self, argument: Tensor, steps: Sequence[Node]) -> Node | None:
        settings: list[Tensor] = []
        program = self._program(argument, steps, settings)
        if program is None:
            return None
        functions = {each.function for each in program}
        roles: dict[Tensor, Role] = {}
        if not functions.isdisjoint(STATISTICS):
            found = self._as_norm(argument, steps, program, settings, roles)
        else:
            name = None if settings or functions.isdisjoint(CURVES) else self._activation_of(program)
            found = (name, op.Elementwise("activation", argument.elements)) if name else None
        if found is None:
            return None
        # The numbers stay operands, so that the parameter count still sees what they are for.
        for node in steps:
            for tensor, role in zip(node.inputs, node.roles, strict=True):
                if tensor and tensor not in self._signals:
                    roles.setdefault(tensor, role if role in (Role.QUANTISER, Role.SHAPE) else Role.LITERAL)
        last = steps[-1]
        inputs, all_roles = [argument, *roles], [Role.DATA, *roles.values()]
        return Node(last.name, found[0], (found[1],), inputs, all_roles, last.outputs, last.scope)

    def _program(
        self, argument: Tensor, steps: Sequence[Node], settings: list[Tensor]
    ) -> tuple[Instruction, ...] | None:
        """Adds the operands that are no plain numbers to `settings`."""
        names: dict[Tensor, str | float] = {argument: ARGUMENT}
        program: list[Instruction] = []
        for node in steps:
            formula, operands = self._formula(node), _operands(node)
            assert formula is not None
            for tensor in operands:
                if tensor in names:
                    continue
                if (number := self._number(tensor)) is not None:
                    names[tensor] = number
                elif len(settings) == len(SETTINGS) or tensor in self._signals:
                    return None
                else:
                    names[tensor] = SETTINGS[len(settings)]
                    settings.append(tensor)
            arguments = formula.filled(names[tensor] for tensor in operands)
            for function, output in zip(formula.function.split(), node.outputs, strict=False):
                names[output] = str(len(program))
                program.append(Instruction(function, arguments))
        return tuple(program)

    def _as_norm(
        self,
        argument: Tensor,
        steps: Sequence[Node],
        program: tuple[Instruction, ...],
        settings: Sequence[Tensor],
        roles: dict[Tensor, Role],
    ) -> tuple[str, op.Operation] | None:
        """Adds the scale and the bias to `roles`."""
        statistics = [
            node for node in steps if isinstance(node.operations[0], op.Reduction | op.Normalisation)
        ]
        spans = {_span(argument, node) for node in statistics}
        if len(spans) != 1 or (span := spans.pop()) is None:
            return None
        count, axes = span
        norm = self._norm_of(program, count)
        if norm is None or any(each.long_axes > 1 and each.elements != count for each in settings):
            return None
        for name, role in ((norm.scale, Role.SCALE), (norm.bias, Role.BIAS)):
            if name:
                roles[settings[SETTINGS.index(name)]] = role
        shape, inner = argument.shape or (), statistics[0].operations[0]
        kind: op.NormalisationKind = "layer" if norm.is_centred else "other"
        if norm.is_centred and count != prod(shape[axis] for axis in axes):
            kind = "group"
        elif norm.is_centred and len(shape) > 3 and axes == tuple(range(2, len(shape))):
            kind = "instance"
        if not isinstance(inner, op.Normalisation):
            return NORM_NAMES[kind], op.Normalisation(kind, argument.elements, axes, is_spelt_out=True)
        if inner.axes == axes and count == prod(shape[axis] for axis in axes):
            return statistics[0].operator, inner
        return NORM_NAMES[kind], replace(inner, kind=kind, axes=axes)


def _function(node: Node) -> str | None:
    first = node.operations[0]
    return first.formula.function if type(first) is op.Elementwise and first.formula else None


def _operands(node: Node) -> list[Tensor]:
    return [
        tensor for tensor, role in zip(node.inputs, node.roles, strict=True) if tensor and role in OPERANDS
    ]


def _span(argument: Tensor, node: Node) -> tuple[int, Shape] | None:
    """How many values a statistic is taken over, and their axes in the argument before any reshape."""
    record, source = node.operations[0], node.inputs[0]
    assert isinstance(record, op.Reduction | op.Normalisation)
    if not source or not source.shape or not argument.shape or source.elements != argument.elements:
        return None
    read, shape = source.shape, argument.shape
    strides = [(prod(read[axis + 1 :]), prod(read[axis:])) for axis in record.axes]
    axes = tuple(
        axis
        for axis in range(len(shape))
        if any(max(low, prod(shape[axis + 1 :])) < min(high, prod(shape[axis:])) for low, high in strides)
    )
    return prod(read[axis] for axis in record.axes), record.axes if read == shape else axes
