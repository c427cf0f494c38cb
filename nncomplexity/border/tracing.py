"""One pass over a graph, which follows the picture from the inputs to every tensor."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nncomplexity.border import layer_rules, movement_rules
from nncomplexity.border.operands import SCRAMBLED, Layout, Operand
from nncomplexity.border.spans import LostError, Span, Spans
from nncomplexity.border.steps import Call, Channels, Step
from nncomplexity.border.uniformity import Uniformity
from nncomplexity.counters.flow import Flow
from nncomplexity.graph import Branch, Loop, Node, Role, Tensor
from nncomplexity.graph import operations as op

RULES: dict[type, Callable[[Call, Any], None]] = {
    op.Attention: layer_rules.attention,
    op.Contraction: layer_rules.contraction,
    op.Convolution: layer_rules.convolution,
    op.Elementwise: layer_rules.elementwise,
    op.Normalisation: layer_rules.normalisation,
    op.Pooling: layer_rules.pooling,
    op.Quantisation: layer_rules.quantisation,
    op.Reduction: layer_rules.reduction,
    op.Resampling: layer_rules.resampling,
    op.Broadcast: movement_rules.broadcast,
    op.Concatenation: movement_rules.concatenation,
    op.Copy: movement_rules.copy,
    op.Indexing: movement_rules.indexing,
    op.Padding: movement_rules.padding,
    op.PixelShuffle: movement_rules.pixel_shuffle,
    op.Slicing: movement_rules.slicing,
    op.Splitting: movement_rules.splitting,
    op.Transposition: movement_rules.transposition,
}
WITHOUT_RULE = {
    Loop: "is a loop",
    op.Recurrence: "is a recurrent layer",
    op.Generation: "draws random values",
    op.Declared: "has a rule that gives only its MACs",
}


class Field(NamedTuple):
    """What a tensor reads of the picture."""

    layout: Layout
    across: Span
    down: Span
    is_uneven: bool = False
    """Some channels may read less than the spans say."""


class Loss(NamedTuple):
    whole: bool
    cause: str


class Trace:
    def __init__(self, flow: Flow, spans: Spans, inputs: dict[Tensor, Field | Loss], batch: int) -> None:
        self.fields: dict[Tensor | None, Field | Loss] = dict(inputs.items())
        self.padding: Counter[str] = Counter()
        self.is_exact = True
        self.is_lopsided = False
        self.sized = ""
        """A node that certainly treats a block and a picture differently."""
        self.doubt = ""
        """A node that may do so."""
        self._flow, self._spans, self._batch = flow, spans, batch
        self._uniformity = Uniformity(flow)
        self._record_numbers: dict[tuple[op.Operation, ...], int] = {}
        self._numbers_by_identity: dict[int, int] = {}
        self._steps: dict[tuple[object, ...], list[Step | LostError]] = {}
        unrelated = self.fields.keys().isdisjoint
        for node in flow.nodes:
            if not unrelated(node.inputs):
                self._follow(node)

    def _follow(self, node: Node) -> None:
        fields, inputs, kind = self.fields, node.inputs, type(node.operations[0])
        found = list(map(fields.get, inputs))
        if Role.UNREAD in node.roles:
            found = [None if role is Role.UNREAD else f for f, role in zip(found, node.roles, strict=True)]
            if not any(found):
                return
        if Loss in map(type, found):
            self._pass_loss(node, found)
        elif kind is Branch:
            self._join_arms(node, found)
        elif kind not in RULES:
            reason = WITHOUT_RULE.get(kind, "is not known")
            self._lose(node, node.outputs, LostError(reason))
        else:
            for output, step in zip(node.outputs, self._steps_of(node, found), strict=True):
                if isinstance(step, LostError):
                    self._lose(node, [output], step)
                    continue
                try:
                    fields[output] = self._take(step, node, found)
                except LostError as error:
                    self._lose(node, [output], error)

    def _pass_loss(self, node: Node, found: Sequence[Field | Loss | None]) -> None:
        """What reads the whole picture still does so, whatever else it reads."""
        worst = None
        for each in found:
            if type(each) is Loss and (worst is None or each.whole > worst.whole):
                worst = each
        assert worst is not None
        for output in node.outputs:
            self.fields[output] = worst
        if mode := _declared_padding(node.operations[0]):
            self.padding[mode] += 1

    def _lose(self, node: Node, outputs: Sequence[Tensor], error: LostError) -> None:
        self.fields.update(dict.fromkeys(outputs, Loss(error.whole, _described(node, error.reason))))
        if outputs and outputs[0] is node.outputs[0] and (mode := _declared_padding(node.operations[0])):
            self.padding[mode] += 1

    def _steps_of(self, node: Node, found: list[Any]) -> list[Step | LostError]:
        # Records take long to hash, and most are shared between nodes.
        number = self._numbers_by_identity.get(id(node.operations))
        if number is None:
            number = self._record_numbers.setdefault(node.operations, len(self._record_numbers))
            self._numbers_by_identity[id(node.operations)] = number
        parts: list[object] = [number, node.operator]
        for tensor, field in zip(node.inputs, found, strict=True):
            parts += tensor and tensor.shape, field and field.layout
        for tensor in node.outputs:
            parts.append(tensor.shape)
        key = tuple(parts)
        steps = self._steps.get(key)
        if steps is None:
            steps = self._steps[key] = [self._plan(node, i, found) for i in range(len(node.outputs))]
        return steps

    def _plan(self, node: Node, output: int, found: list[Any]) -> Step | LostError:
        shape = node.outputs[output].shape
        if not shape or 0 in shape:
            is_sum = shape == () and type(node.operations[0]) in (
                op.Reduction,
                op.Contraction,
                op.Quantisation,
            )
            return LostError("reads all positions", whole=True) if is_sum else LostError(SCRAMBLED)
        if "dynamic" in node.operator.lower():
            return LostError("takes its quantiser's range from all positions", whole=True)
        operands = [
            Operand(position, tensor.shape, field.layout)
            for position, (tensor, field) in enumerate(zip(node.inputs, found, strict=True))
            if tensor and tensor.shape and field
        ]
        call = Call(node, output, shape, operands, self._batch)
        record = next((each for each in node.operations if type(each) is op.Attention), node.operations[0])
        try:
            RULES[type(record)](call, record)
            return call.step()
        except LostError as error:
            return error.with_traceback(None)

    def _take(self, step: Step, node: Node, found: list[Any]) -> Field:
        moved, joined = self._spans.moved, self._spans.joined
        parts = []
        for position, moves_across, moves_down in step.sources:
            _, across, down, is_uneven = found[position]
            for move in moves_across:
                across = moved(across, move)
            for move in moves_down:
                down = moved(down, move)
            parts.append((across, down, is_uneven))
        if len(parts) > 1:
            for other_across, other_down, _ in parts[:-1]:
                across, down = joined(other_across, across), joined(other_down, down)
            even = (across, down, False)
            is_stacked = step.channels is Channels.STACKED
            is_uneven = parts.count(even) < len(parts) if is_stacked else even not in parts
            is_uneven = is_uneven and (is_stacked or any(part[2] for part in parts))
        if step.channels is Channels.MIXED or step.channels is Channels.PACKED:
            is_uneven = step.channels is Channels.PACKED
        if step.pads:
            self.padding[step.pads] += 1
        if step.is_bound or step.picking or step.fixed or step.sized or step.is_lopsided:
            self._note_limits(step, node, found)
        return Field(step.layout, across, down, is_uneven)

    def _note_limits(self, step: Step, node: Node, found: list[Any]) -> None:
        if step.is_bound or any(found[position].is_uneven for position in step.picking):
            self.is_exact = False
        self.is_lopsided |= step.is_lopsided
        if step.sized and not self.sized:
            self.sized = _described(node, step.sized)
        for position, axes in step.fixed:
            tensor = node.inputs[position]
            if tensor is None or self._uniformity.holds(tensor, axes):
                continue
            if tensor in self._flow.varying:
                raise LostError("reads a map whose positions cannot be traced to the picture")
            self.doubt = self.doubt or _described(node, "reads fixed values that are tied to positions")

    def _join_arms(self, node: Node, found: list[Any]) -> None:
        """Either arm may run, so each result reads at most what both do."""
        branch = node.operations[0]
        assert isinstance(branch, Branch)
        self.is_exact = False
        is_decided_by_picture = any(
            f and role is not Role.DATA for f, role in zip(found, node.roles, strict=True)
        )
        for index, output in enumerate(node.outputs):
            results = [arm.outputs[index] for arm in branch.arms if index < len(arm.outputs)]
            arms = [field for result in results if type(field := self.fields.get(result)) is Field]
            try:
                is_alike = len({f.layout for f in arms}) == 1 and all(
                    r.shape == output.shape for r in results
                )
                if is_decided_by_picture or not is_alike or len(arms) < len(branch.arms):
                    raise LostError("chooses between results that cannot be compared")
                across, down = arms[0].across, arms[0].down
                for arm in arms:
                    across, down = self._spans.joined(across, arm.across), self._spans.joined(down, arm.down)
                self.fields[output] = Field(arms[0].layout, across, down)
            except LostError as error:
                self._lose(node, [output], error)


def _declared_padding(operation: op.Operation) -> str:
    """For a node whose axes are no longer known."""
    if type(operation) is op.Padding:
        return operation.mode if max((0, *operation.before[2:], *operation.after[2:])) else ""
    if type(operation) is op.Convolution or type(operation) is op.Pooling:
        window = operation.window
        if window and (any(window.pads_before) or any(window.pads_after)):
            return "zeros" if type(operation) is op.Convolution else "pooling"
    return ""


def _described(node: Node, reason: str) -> str:
    return f"{node.operator} '{node.name}' {reason}" if node.name else f"{node.operator} {reason}"
