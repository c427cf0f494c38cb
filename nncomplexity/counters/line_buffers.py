"""Line buffers: the newest rows that each tensor keeps while the picture streams through row by row.

Each row is computed once, as soon as what it reads is there. One pass backwards finds when each row is last
used. Movement computes nothing, so a reshaped, padded or concatenated tensor is read from the buffers of
its sources. A part of a tensor, such as a slice, keeps only the rows that the whole has already dropped.
"""

from functools import reduce
from typing import Any, NamedTuple

from nncomplexity.counters.memory import size_in_bits
from nncomplexity.counters.timing import Timing
from nncomplexity.graph import ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.positions.spans import Move, Span
from nncomplexity.positions.steps import Transfer
from nncomplexity.positions.tracing import Taken, Trace


class Buffer(NamedTuple):
    tensor: Tensor
    rows: int
    height: int
    """All the rows of the tensor."""
    bytes: int
    reader: Node
    """The node that needs the rows for the longest time."""


class _Use(NamedTuple):
    """When each row is read for the last time, and by whom."""

    times: Span
    reader: Node


class RowKeeper:
    """`buffers` has what the `taken` steps of a trace need. The graph must have no branches."""

    def __init__(self, trace: Trace, taken: list[Taken], declared: ElementType | None) -> None:
        self._fields: dict[Any, Any] = trace.fields
        self._spans, self._timing, self._declared = trace.spans, Timing(trace.spans), declared
        self._uses: dict[Tensor, _Use] = {}
        self._finer_uses: dict[Tensor, dict[Move, _Use]] = {}
        """After a shuffle that is spelt as a reshape, each row holds several, which are read one by one."""
        self._moved: list[Taken] = []
        """The parts that are waited for and the movement that they come from, last first."""
        self._deadlines: dict[Tensor | None, dict[Move | None, Span]] = {}
        """When each row is dropped, under None, and each finer row, under the move that cuts it out."""
        self.buffers: list[Buffer] = []
        self._find_uses(taken)
        self._fill_buffers()

    def _find_uses(self, taken: list[Taken]) -> None:
        uses, fields = self._uses, self._fields
        sources_of_parts: set[Tensor | None] = set()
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
                use = _Use(fields[result][2], node)
            for position, _, moves in sources:
                self._note_use(node.inputs[position], moves, use)

    def _note_use(self, tensor: Any, moves: list[Move], use: _Use) -> None:
        uses: dict[Any, _Use] = self._uses
        key, (times, reader) = tensor, use
        if moves and self._cuts_rows(tensor, moves[0]):
            uses, key, moves = self._finer_uses.setdefault(tensor, {}), moves[0], moves[1:]
        for move in reversed(moves):
            times = self._timing.last_use(times, move)
        if other := uses.get(key):
            reader = reader if times[2] > other.times[2] else other.reader
            times = self._spans.joined(times, other.times)
        uses[key] = _Use(times, reader)

    def _cuts_rows(self, tensor: Tensor | None, move: Move) -> bool:
        is_unpacking = move.parts > 1 and (move.step, move.low, move.high) == (1, 0, 0)
        return is_unpacking and self._fields[tensor][0][1].below % move.parts == 0

    def _fill_buffers(self) -> None:
        moved = {result for _, result, _ in self._moved}
        for tensor in self._uses | self._finer_uses:
            if tensor not in moved:
                self._deadlines[tensor] = self._serve(tensor, self._deadlines_of(tensor))
        first_alike: dict[tuple[object, ...], Tensor] = {}
        same: dict[Tensor | None, Tensor | None] = {}
        for node, result, step in reversed(self._moved):
            # The same slice, taken twice, is one tensor.
            sources = [node.inputs[position] for position, _, _ in step.sources]
            key = (
                node.operations,
                node.outputs.index(result),
                result.shape,
                *map(same.get, sources, sources),
            )
            is_described = type(node.operations[0]) is not op.Indexing  # Else its indices say what it takes.
            first = same[result] = first_alike.setdefault(key, result) if is_described else result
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
            cut = moves[0] if moves and moves[0] in deadlines else None
            each.append(reduce(self._spans.moved, moves[bool(cut) :], deadlines[cut]))
        return {None: reduce(self._spans.joined, each)}

    def _serve(self, tensor: Tensor, deadlines: dict[Move | None, Span]) -> dict[Move | None, Span]:
        """Adds the buffers that let the tensor's rows last until their uses, and gives the new deadlines."""
        deadlines, use = deadlines.copy(), self._uses.get(tensor)
        if use and (cut := next(filter(None, deadlines), None)):
            self._note_use(tensor, [cut], _Use(self._spans.moved(use.times, cut), use.reader))
        elif use:
            deadlines[None] = self._keep(tensor, deadlines[None], use, self._fields[tensor][0][1].length)
        for cut, use in self._finer_uses.get(tensor, {}).items():
            deadline = deadlines.get(cut) or self._spans.moved(deadlines[None], cut)
            deadlines[cut] = self._keep(tensor, deadline, use, cut.length)
        return deadlines

    def _keep(self, tensor: Tensor, deadline: Span, use: _Use, height: int) -> Span:
        rows = self._timing.rows_between(deadline, use.times)
        if kept := min(rows, height):
            size = -(-size_in_bits(tensor, self._declared) * kept // (8 * height))
            self.buffers.append(Buffer(tensor, kept, height, size, use.reader))
        return self._timing.extended(deadline, rows)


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
