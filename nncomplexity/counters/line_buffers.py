"""Line buffers: the newest rows that each tensor keeps while the picture streams through row by row.

Each row is computed once, as soon as what it reads is there. One pass backwards finds when each row is last
used. Movement computes nothing, so a reshaped, padded or concatenated tensor is read from the buffers of
its sources. A part of a tensor, such as a slice, keeps only the rows that the whole has already dropped.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

from nncomplexity.counters.memory import size_in_bits
from nncomplexity.counters.timing import RowTiming
from nncomplexity.graph import ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.positions.spans import Move, Span
from nncomplexity.positions.steps import Transfer
from nncomplexity.positions.tracing import Taken, Trace


@dataclass(slots=True)
class Buffer:
    tensor: Tensor
    rows: int
    height: int
    """All the rows of the tensor."""
    bytes: int
    reader: Node
    """The node that needs the rows for the longest time."""


_Use = tuple[Span, Node]
"""When each row is read for the last time, and by whom. It is a plain tuple, as most nodes make one."""


class RowKeeper:
    """`buffers` has what the `taken` steps of a trace need. The graph must have no branches."""

    def __init__(self, trace: Trace, taken: list[Taken], declared: ElementType | None) -> None:
        self._fields: dict[Any, Any] = trace.fields
        self._spans, self._timing, self._declared = trace.spans, RowTiming(trace.spans), declared
        self._uses: dict[Tensor, _Use] = {}
        self._finer_uses: dict[Tensor, dict[Move, _Use]] = {}
        """After a shuffle that is spelt as a reshape, each row holds several, which are read one by one."""
        self._moved: list[Taken] = []
        """The parts that are waited for and the movement that they come from, last first."""
        self._sources_of_parts: set[Tensor | None] = set()
        self._deadlines: dict[Tensor | None, dict[Move | None, Span]] = {}
        """When each row is dropped, under None, and each finer row, under the move that cuts it out."""
        self.buffers: list[Buffer] = []
        self._find_uses(taken)
        self._fill_buffers()

    def _find_uses(self, taken: list[Taken]) -> None:
        uses, fields, sources_of_parts = self._uses, self._fields, self._sources_of_parts
        for node, result, step in reversed(taken):
            sources = step.sources
            use = None
            if isinstance(node.operations[0], op.Movement) and _only_moves(node, result, step):
                is_part = _is_part(node, result, step)
                if result in sources_of_parts or result in self._finer_uses or (is_part and result in uses):
                    self._moved.append((node, result, step))
                    sources_of_parts.update(node.inputs)
                use = None if is_part else uses.pop(result, None)
            if use is None:
                if len(sources) == 1 and not sources[0][2]:
                    continue
                use = (fields[result][2], node)
            for position, _, moves in sources:
                tensor: Any = node.inputs[position]
                if moves:
                    self._note_moved_use(tensor, moves, use)
                elif tensor in uses:
                    uses[tensor] = self._later(use, uses[tensor])
                elif use[0] is not fields[tensor][2]:
                    uses[tensor] = use

    def _note_moved_use(self, tensor: Tensor, moves: list[Move], use: _Use) -> None:
        uses: dict[Any, _Use] = self._uses
        key: Tensor | Move = tensor
        if moves[0].parts > 1 and self._cuts_rows(tensor, moves[0]):
            uses, key, moves = self._finer_uses.setdefault(tensor, {}), moves[0], moves[1:]
        for move in reversed(moves):
            use = (self._timing.last_use(use[0], move), use[1])
        uses[key] = self._later(use, uses[key]) if key in uses else use

    def _later(self, one: _Use, other: _Use) -> _Use:
        return self._spans.joined(one[0], other[0]), one[1] if one[0][2] > other[0][2] else other[1]

    def _cuts_rows(self, tensor: Tensor | None, move: Move) -> bool:
        is_unpacking = (move.step, move.low, move.high) == (1, 0, 0)
        return is_unpacking and self._fields[tensor][0][1].below % move.parts == 0

    def _fill_buffers(self) -> None:
        moved = {result for _, result, _ in self._moved}
        for tensor in self._uses | self._finer_uses:
            if tensor in self._finer_uses or tensor in self._sources_of_parts:
                if tensor not in moved:
                    self._deadlines[tensor] = self._serve(tensor, self._deadlines_of(tensor))
            elif tensor not in moved:
                layout, _, ready, _ = self._fields[tensor]
                self._keep(tensor, self._timing.as_deadline(ready), self._uses[tensor], layout[1].length)
        first_alike: dict[tuple[object, ...], Tensor] = {}
        same: dict[Tensor | None, Tensor | None] = {}
        for node, result, step in reversed(self._moved):
            first, sources = result, [node.inputs[position] for position, _, _ in step.sources]
            if (
                type(record := node.operations[0]) is op.Slicing
            ):  # The same slice, taken twice, is one tensor.
                key = (same.get(sources[0], sources[0]), record.starts, record.steps, result.shape)
                first = same[result] = first_alike.setdefault(key, result)
            deadlines = self._deadlines.get(first) or self._inherited(sources, step)
            self._deadlines[first] = self._deadlines[result] = self._serve(result, deadlines)

    def _deadlines_of(self, tensor: Tensor | None) -> dict[Move | None, Span]:
        return self._deadlines.get(tensor) or {None: self._timing.as_deadline(self._fields[tensor][2])}

    def _inherited(self, sources: list[Tensor | None], step: Transfer) -> dict[Move | None, Span]:
        """A moved row is there for as long as all the rows that it is made of."""
        if len(sources) == 1 and not step.sources[0][2]:
            return self._deadlines_of(sources[0])
        each = []
        for tensor, (_, _, moves) in zip(sources, step.sources, strict=True):
            deadlines = self._deadlines_of(tensor)
            if moves and moves[0] in deadlines:
                each.append(reduce(self._spans.moved, moves[1:], deadlines[moves[0]]))
            else:
                each.append(reduce(self._spans.moved, moves, deadlines[None]))
        return {None: reduce(self._spans.joined, each)}

    def _serve(self, tensor: Tensor, deadlines: dict[Move | None, Span]) -> dict[Move | None, Span]:
        """Adds the buffers that let the tensor's rows last until their uses, and gives the new deadlines."""
        use, finer_uses = self._uses.get(tensor), self._finer_uses
        if not use and tensor not in finer_uses:
            return deadlines
        deadlines, extended = deadlines.copy(), self._timing.extended
        if use and (cut := next(filter(None, deadlines), None)):
            self._note_moved_use(tensor, [cut], (self._spans.moved(use[0], cut), use[1]))
        elif use:
            height = self._fields[tensor][0][1].length
            deadlines[None] = extended(deadlines[None], self._keep(tensor, deadlines[None], use, height))
        for cut, use in finer_uses.get(tensor, {}).items():
            deadline = deadlines.get(cut) or self._spans.moved(deadlines[None], cut)
            deadlines[cut] = extended(deadline, self._keep(tensor, deadline, use, cut.length))
        return deadlines

    def _keep(self, tensor: Tensor, deadline: Span, use: _Use, height: int) -> int:
        rows = self._timing.rows_between(deadline, use[0])
        if rows:
            kept = rows if rows < height else height
            size = -(-size_in_bits(tensor, self._declared) * kept // (8 * height))
            self.buffers.append(Buffer(tensor, kept, height, size, use[1]))
        return rows


def _only_moves(node: Node, result: Tensor, step: Transfer) -> bool:
    """Whether the result holds nothing but values of its picture operands, in their type, and padding."""
    source = node.inputs[step.sources[0][0]]
    if source is None or source.type != result.type:
        return False
    match node.operations[0]:
        case op.Concatenation():
            return bool(step.pads) or len(step.sources) == len(node.inputs)
        case op.Indexing(axes) if axes is not None:
            return source is node.inputs[0] and node.roles.count(Role.DATA) == 1
    return True


def _is_part(node: Node, result: Tensor, step: Transfer) -> bool:
    record, source = node.operations[0], node.inputs[step.sources[0][0]]
    if type(record) is op.Padding:
        return min(record.before + record.after) < 0
    if type(record) is op.PixelShuffle:
        return not record.inverse
    # Exporters spell a roll as slices that are joined again, and only the largest of them is followed.
    return step.pads == "copied" or (source is not None and result.elements < source.elements)
