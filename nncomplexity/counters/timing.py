"""When the rows of a tensor arrive and are needed, while the picture streams in from the top.

A row can be computed once the last input row that it reads is there. So the span that says what the rows
read also says when they are ready, and the same moves carry other times through a node.
"""

from bisect import bisect_right
from math import lcm

from nncomplexity.positions.spans import Move, Pattern, Span, Spans


class RowTiming:
    """A time to wait for is in the last ticks of a span, and a deadline in its first ticks.

    Joining two spans then gives the later of two such times, or the earlier of two deadlines.
    """

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self._inverses: dict[Move, Move] = {}
        self._deadlines: dict[Pattern, Pattern] = {}
        self._depths: dict[tuple[Pattern, Pattern, int], int] = {}

    def last_use(self, reader: Span, move: Move) -> Span:
        """When each row of an operand is read for the last time, if the reader's rows are due at `reader`."""
        inverse = self._inverses.get(move)
        if inverse is None:
            last = move.parts - 1 - move.low
            inverse = self._inverses[move] = Move(move.parts, move.step, last, last, move.length)
        return self._spans.moved(reader, inverse)

    def as_deadline(self, ready: Span) -> Span:
        """A row that is not kept is gone after the step that makes it."""
        pattern, _, tick, first, last = ready
        if pattern not in self._deadlines:
            self._deadlines[pattern] = Pattern(pattern.period, pattern.highs, pattern.highs)
        return (self._deadlines[pattern], tick, tick, first, last)

    def extended(self, deadline: Span, rows: int) -> Span:
        """A buffer drops a row when this many newer ones have come."""
        pattern, tick, _, first, last = deadline
        periods, rest = divmod(rows, len(pattern.lows))
        tick += periods * pattern.period
        later = (pattern, tick, tick, first, last)
        return self._spans.moved(later, Move(1, 1, rest, rest, 1)) if rest else later

    def rows_between(self, deadline: Span, last_use: Span) -> int:
        """The least buffer that extends each row's deadline to its last use."""
        key = (deadline[0], last_use[0], last_use[2] - deadline[1])
        if key not in self._depths:
            self._depths[key] = _depth(*key)
        return self._depths[key]


def _depth(arrivals: Pattern, uses: Pattern, lag: int) -> int:
    if len(arrivals.lows) == len(uses.highs) == 1:
        return max(-(-lag // arrivals.period), 0)
    depth = 0
    for row in range(lcm(len(arrivals.lows), len(uses.highs))):
        cycle, phase = divmod(row, len(uses.highs))
        periods, tick = divmod(cycle * uses.period + uses.highs[phase] + lag - 1, arrivals.period)
        arrived_before_use = periods * len(arrivals.lows) + bisect_right(arrivals.lows, tick)
        depth = max(depth, arrived_before_use - row)
    return depth
