"""One pass over a graph, which follows the picture from the inputs to every tensor."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nncomplexity.graph import Branch, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.positions.operands import Layout
from nncomplexity.positions.planning import RULES, WITHOUT_RULE, plan
from nncomplexity.positions.spans import LostError, Span, Spans
from nncomplexity.positions.steps import Transfer
from nncomplexity.positions.uniformity import Uniformity

Field = tuple[Layout, Span, Span, bool]
"""What a tensor reads of the picture across and down, and whether some of its channels may read less."""


@dataclass(frozen=True, slots=True)
class Loss:
    """A tensor reads the whole picture, or what it reads is unknown."""

    whole: bool
    cause: str


Taken = tuple[Node, Tensor, Transfer]
IN_LOOP = Loss(False, "the model has a loop")


class Trace:
    def __init__(self, flow: Flow, spans: Spans, pictures: dict[Tensor, Field | Loss], batch: int) -> None:
        self.fields: dict[Tensor | None, Field | Loss] = dict(pictures.items())
        self._size = next(
            (_extent(field) for field in pictures.values() if not isinstance(field, Loss)), (0, 0)
        )
        self.taken: list[Taken] = []
        """The step to each result, in running order, but for functions of one operand's elements."""
        self.padding: Counter[str] = Counter()
        self.is_exact = True
        self.is_lopsided = False
        self.sized = ""
        """A node that certainly treats a block and a picture differently."""
        self.doubt = ""
        """A node that may do so."""
        self._flow, self.spans, self._batch = flow, spans, batch
        self._uniformity = Uniformity(flow)
        self._record_numbers: dict[tuple[op.Operation, ...], int] = {}
        self._numbers_by_identity: dict[int, int] = {}
        self._steps: dict[tuple[object, ...], list[Transfer | LostError]] = {}
        fields = self.fields
        unrelated = fields.keys().isdisjoint
        for node in flow.nodes:
            inputs, outputs = node.inputs, node.outputs
            if unrelated(inputs):
                # A loop's body reads stand-ins for the values that the loop is given.
                if not inputs and outputs and outputs[0].buffer in fields:
                    fields[outputs[0]] = IN_LOOP
            elif (
                len(inputs) == len(outputs) == 1
                and type(node.operations[0]) is op.Elementwise
                and inputs[0]
                and inputs[0].shape == outputs[0].shape
            ):
                fields[outputs[0]] = fields[inputs[0]]
            else:
                self._follow(node)

    def _follow(self, node: Node) -> None:
        fields, record = self.fields, node.operations[0]
        found: list[Any] = []
        signature: list[object] = [node.operator]
        losses: list[Loss] = []
        for tensor in node.inputs:
            field = fields.get(tensor)
            if field and node.roles[len(found)] is Role.UNREAD:
                field = None
            found.append(field)
            if type(field) is tuple:
                signature.append(field[0])
            elif type(field) is Loss:
                losses.append(field)
            signature.append(tensor and tensor.shape)
        if losses:
            # What reads the whole picture still does so, whatever else it reads.
            self._set_loss(node, node.outputs, max(losses, key=lambda loss: loss.whole))
        elif not any(found):
            return
        elif type(record) in RULES:
            for output, step in zip(node.outputs, self._steps_of(node, found, signature), strict=True):
                if isinstance(step, LostError):
                    self._lose(node, [output], step)
                    continue
                try:
                    fields[output] = self._take(step, node, found)
                    self.taken.append((node, output, step))
                except LostError as error:
                    self._lose(node, [output], error)
        elif type(record) is Branch:
            self._join_arms(node, record, found)
        else:
            self._lose(node, node.outputs, LostError(WITHOUT_RULE.get(type(record), "is not known")))

    def _lose(self, node: Node, outputs: Sequence[Tensor], error: LostError) -> None:
        extents = [
            _extent(field) for tensor in node.inputs if isinstance(field := self.fields.get(tensor), tuple)
        ]
        if error.whole and not any(2 * w >= self._size[0] and 2 * h >= self._size[1] for w, h in extents):
            error = LostError("reads all of a piece of the picture")
        self._set_loss(node, outputs, Loss(error.whole, described(node, error.reason)))

    def _set_loss(self, node: Node, outputs: Sequence[Tensor], loss: Loss) -> None:
        self.fields.update(dict.fromkeys(outputs, loss))
        if outputs and outputs[0] is node.outputs[0] and (mode := _declared_padding(node.operations[0])):
            self.padding[mode] += 1

    def _steps_of(self, node: Node, found: list[Any], signature: list[object]) -> list[Transfer | LostError]:
        # Records take long to hash, and most are shared between nodes.
        number = self._numbers_by_identity.get(id(node.operations))
        if number is None:
            number = self._record_numbers.setdefault(node.operations, len(self._record_numbers))
            self._numbers_by_identity[id(node.operations)] = number
        key = (number, *signature, *[tensor.shape for tensor in node.outputs])
        steps = self._steps.get(key)
        if steps is None:
            layouts = [field and field[0] for field in found]
            steps = self._steps[key] = [plan(node, i, layouts, self._batch) for i in range(len(node.outputs))]
        return steps

    def _take(self, step: Transfer, node: Node, found: list[Any]) -> Field:
        spans, parts = self.spans, []
        for position, moves_across, moves_down in step.sources:
            _, across, down, is_uneven = found[position]
            for move in moves_across:
                across = spans.moved(across, move)
            for move in moves_down:
                down = spans.moved(down, move)
            parts.append((across, down, is_uneven))
        if len(parts) > 1:
            for other_across, other_down, is_other_uneven in parts[:-1]:
                across, down = spans.joined(other_across, across), spans.joined(other_down, down)
                is_uneven |= is_other_uneven
            # All channels of a sum read as much as its widest operand, if that one is even.
            widest = parts.count((across, down, False))
            is_uneven = widest < len(parts) if step.is_stacked else is_uneven and not widest
        self._note_limits(step, node, found)
        return step.layout, across, down, is_uneven if step.is_uneven is None else step.is_uneven

    def _note_limits(self, step: Transfer, node: Node, found: list[Any]) -> None:
        if step.pads:
            self.padding[step.pads] += 1
        if step.is_bound or (step.picking and any(found[position][3] for position in step.picking)):
            self.is_exact = False
        self.is_lopsided |= step.is_lopsided
        if step.sized and not self.sized:
            self.sized = described(node, step.sized)
        for position, axes in step.fixed:
            tensor = node.inputs[position]
            if tensor is None or self._uniformity.holds(tensor, axes):
                continue
            if tensor in self._flow.varying:
                raise LostError("reads a map whose positions cannot be traced to the picture")
            self.doubt = self.doubt or described(node, "reads fixed values that are tied to positions")

    def _join_arms(self, node: Node, branch: Branch, found: list[Any]) -> None:
        """Either arm may run, so each result reads at most what both do."""
        self.is_exact = False
        is_decided_by_picture = any(
            f and role is not Role.DATA for f, role in zip(found, node.roles, strict=True)
        )
        for index, output in enumerate(node.outputs):
            results = [arm.outputs[index] for arm in branch.arms if index < len(arm.outputs)]
            arms = [field for result in results if type(field := self.fields.get(result)) is tuple]
            try:
                is_alike = len({f[0] for f in arms}) == 1 and all(r.shape == output.shape for r in results)
                if is_decided_by_picture or not is_alike or len(arms) < len(branch.arms):
                    raise LostError("chooses between results that cannot be compared")
                across, down = arms[0][1:3]
                for arm in arms:
                    across, down = self.spans.joined(across, arm[1]), self.spans.joined(down, arm[2])
                self.fields[output] = (arms[0][0], across, down, False)
            except LostError as error:
                self._lose(node, [output], error)


def _extent(field: Field) -> tuple[int, int]:
    """The width and height that a tensor stands for, in ticks."""
    layout, (across, *_), (down, *_), _ = field
    width = layout[0].length * across.period // len(across.lows)
    return width, layout[1].length * down.period // len(down.lows)


def _declared_padding(operation: op.Operation) -> str:
    """For a node whose axes are no longer known."""
    if type(operation) is op.Padding:
        return operation.mode if max((0, *operation.before[2:], *operation.after[2:])) else ""
    if type(operation) is op.Convolution or type(operation) is op.Pooling:
        window = operation.window
        if window and (any(window.pads_before) or any(window.pads_after)):
            return "zeros" if type(operation) is op.Convolution else "pooling"
    return ""


def described(node: Node, reason: str) -> str:
    return f"{node.operator} '{node.name}' {reason}" if node.name else f"{node.operator} {reason}"
