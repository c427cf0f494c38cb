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


class _Moved(NamedTuple):
    node: Node
    result: Tensor
    step: Transfer
    is_part: bool


class RowKeeper:
    """`buffers` has what the `taken` steps of a trace need. The graph must have no branches."""

    def __init__(self, trace: Trace, taken: list[Taken], declared: ElementType | None) -> None:
        self._fields: dict[Any, Any] = trace.fields
        self._spans, self._timing, self._declared = trace.spans, Timing(trace.spans), declared
        self._uses: dict[Tensor, _Use] = {}
        self._finer_uses: dict[Tensor, dict[Move, _Use]] = {}
        """Rows that are read in pieces: each row of a pixel shuffle's operand holds several of its result."""
        self._moved: list[_Moved] = []
        """The parts that are waited for and the movement that they come from, last first."""
        self._deadlines: dict[object, Span] = {}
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
                    self._moved.append(_Moved(node, result, step, is_part))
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
        if moves and _cuts_rows(moves[0]):
            uses, key, moves = self._finer_uses.setdefault(tensor, {}), moves[0], moves[1:]
        for move in reversed(moves):
            times = self._timing.last_use(times, move)
        if other := uses.get(key):
            reader = reader if times[2] > other.times[2] else other.reader
            times = self._spans.joined(times, other.times)
        uses[key] = _Use(times, reader)

    def _fill_buffers(self) -> None:
        moved = {each.result for each in self._moved}
        for tensor, use in self._uses.items():
            if tensor not in moved:
                self._deadlines[tensor] = self._keep(tensor, self._deadline(tensor), use)
        first_alike: dict[tuple[object, ...], Tensor] = {}
        same: dict[Tensor | None, Tensor] = {}
        for node, result, step, is_part in reversed(self._moved):
            # The same slice, taken twice, is one tensor.
            sources = [
                same.get(node.inputs[position], node.inputs[position]) for position, _, _ in step.sources
            ]
            key = (node.operations, node.outputs.index(result), result.shape, *sources)
            is_described = type(node.operations[0]) is not op.Indexing  # Else its indices say what it takes.
            first = same[result] = first_alike.setdefault(key, result) if is_described else result
            deadline = self._deadlines.get(first) or self._deadline_after(node, step)
            if is_part and result in self._uses:
                deadline = self._keep(result, deadline, self._uses[result])
            self._deadlines[first] = self._deadlines[result] = deadline
        for tensor, uses in self._finer_uses.items():
            for move in uses:
                self._finer_deadline(tensor, move)

    def _deadline(self, tensor: Any) -> Span:
        """When each row is dropped."""
        return self._deadlines.get(tensor) or self._timing.as_deadline(self._fields[tensor][2])

    def _finer_deadline(self, tensor: Any, move: Move) -> Span:
        if (tensor, move) not in self._deadlines:
            deadline = self._spans.moved(self._deadline(tensor), move)
            use = self._finer_uses[tensor][move]
            self._deadlines[tensor, move] = self._keep(tensor, deadline, use, move.length)
        return self._deadlines[tensor, move]

    def _deadline_after(self, node: Node, step: Transfer) -> Span:
        """A moved row is there for as long as all the rows that it is made of."""
        deadlines = []
        for position, _, moves in step.sources:
            tensor = node.inputs[position]
            is_cut = bool(moves) and _cuts_rows(moves[0])
            deadline = self._finer_deadline(tensor, moves[0]) if is_cut else self._deadline(tensor)
            deadlines.append(reduce(self._spans.moved, moves[is_cut:], deadline))
        return reduce(self._spans.joined, deadlines)

    def _keep(self, tensor: Tensor, deadline: Span, use: _Use, height: int = 0) -> Span:
        """Adds the buffer that lets rows last from `deadline` to their use, and returns the new deadline."""
        rows = self._timing.rows_between(deadline, use.times)
        if rows:
            height = height or self._fields[tensor][0][1].length
            kept = min(rows, height)
            size = -(-size_in_bits(tensor, self._declared) * kept // (8 * height))
            self.buffers.append(Buffer(tensor, kept, height, size, use.reader))
        return self._timing.extended(deadline, rows)


def _cuts_rows(move: Move) -> bool:
    return move.parts > 1 and (move.step, move.low, move.high) == (1, 0, 0)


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
    # Exporters spell a roll as slices that are joined again, and only the largest of them is followed.
    return step.pads == "copied" or (source is not None and result.elements < source.elements)
