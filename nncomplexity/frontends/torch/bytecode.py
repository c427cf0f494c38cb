"""What the code around a running instruction does. Source text may be missing, so this reads bytecode."""

import dis
import re
from bisect import bisect_right
from functools import cached_property, lru_cache
from types import CodeType, FrameType

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_ENDS_STATEMENT = ("STORE_", "POP_TOP", "RETURN_", "RAISE_")


class Listing:
    """The instructions of one function. A position is an index into them."""

    def __init__(self, code: CodeType) -> None:
        # Python 3.11 makes a call at PRECALL or at CALL, whichever is quicker that time.
        skipped = ("EXTENDED_ARG", "TO_BOOL", "PRECALL")
        self._instructions: list[dis.Instruction] = []
        self._starts: list[int] = []
        for each in dis.get_instructions(code):
            if len(self._starts) == len(self._instructions):
                self._starts.append(each.offset)
            if each.opname not in skipped:
                self._instructions.append(each)
        self._code = code

    def at(self, offset: int) -> int:
        return max(bisect_right(self._starts, offset) - 1, 0)

    def word(self, position: int) -> str:
        return self._instructions[position].opname

    @cached_property
    def _guarded(self) -> list[range]:
        """The offsets inside `try` and `with`. Python 3.10 marks them with instructions, and has no table."""
        marks = (each for each in self._instructions if each.opname in ("SETUP_FINALLY", "SETUP_WITH"))
        has_handler = any(each.opname == "PUSH_EXC_INFO" for each in self._instructions)
        table = dis.Bytecode(self._code).exception_entries if has_handler else ()  # type: ignore[attr-defined]
        return [*(range(e.offset, e.argval) for e in marks), *(range(e.start, e.end) for e in table)]

    def may_catch(self, position: int) -> bool:
        return any(self._instructions[position].offset in offsets for offsets in self._guarded)

    @cached_property
    def _loops(self) -> list[range]:
        jumps = ((self.at(e.argval), end) for end, e in enumerate(self._instructions) if e.opcode in _JUMPS)
        return [range(start, end + 1) for start, end in jumps if start <= end]

    def loops_around(self, position: int) -> list[range]:
        return [loop for loop in self._loops if position in loop]

    def is_in_while_loop(self, position: int) -> bool:
        return any(self.word(loop.start) != "FOR_ITER" for loop in self.loops_around(position))

    def statement(self, position: int) -> range:
        start, end = position, position
        while start and not self.word(start - 1).startswith(_ENDS_STATEMENT):
            start -= 1
        while end + 1 < len(self._instructions) and not self.word(end).startswith(_ENDS_STATEMENT):
            end += 1
        return range(start, end + 1)

    def names_before(self, position: int) -> set[str]:
        """The globals and attributes that the statement has loaded so far: among them, what it calls."""
        loads = (self._instructions[each] for each in range(self.statement(position).start, position))
        return {each.argval for each in loads if each.opcode in dis.hasname}

    def read_later(self, position: int) -> set[str]:
        """The local variables that may still be read, and those that tell how far a loop has come."""
        start = position
        while (earliest := min((loop.start for loop in self.loops_around(start)), default=start)) < start:
            start = earliest
        names = {*self._code.co_cellvars, *self._code.co_freevars}
        counters = {loop.start + 1 for loop in self.loops_around(position)}
        for place, each in enumerate(self._instructions[start:], start):
            if "LOAD_FAST" in each.opname or (place in counters and "FAST" in each.opname):
                names.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
        return names

    def holds_result(self, earlier: int, position: int) -> bool:
        """Whether what one instruction gave may still lie on Python's stack, which we cannot see."""
        headers = (loop.start for loop in self.loops_around(position) if self.word(loop.start) == "FOR_ITER")
        return any(self.statement(end).start <= earlier < end for end in (position, *headers))

    def collects(self, position: int) -> bool:
        """Whether the results of a loop pile up out of sight, as in a comprehension."""
        words = {self.word(each) for each in self.statement(position)}
        return not words.isdisjoint(("LIST_APPEND", "SET_ADD", "MAP_ADD", "YIELD_VALUE")) or (
            self._code.co_name == "<lambda>"
        )

    def compares_after(self, position: int, names: re.Pattern[str]) -> bool:
        """Whether the code can go on to load such a name, and then to ask which of two things is larger."""
        later = self._instructions[min([position, *(loop.start for loop in self.loops_around(position))]) :]
        measures = any(each.opcode in dis.hasname and names.search(each.argval) for each in later)
        return measures and any(
            each.argval in ("<", "<=", ">", ">=")
            if each.opname == "COMPARE_OP"
            else each.opname == "LOAD_GLOBAL" and each.argval in ("min", "max", "sorted")
            for each in later
        )

    def formats(self, position: int) -> bool:
        each = self._instructions[position]
        return each.opname == "BINARY_MODULO" or (each.opname == "BINARY_OP" and each.argrepr == "%")

    def harmless_answer(self, position: int) -> bool | None:
        """For a truth value that is only checked, as in `assert`: the answer with which the code goes on."""
        position += self.word(position) == "COMPARE_OP"  # From Python 3.13, it takes its own truth value.
        jump = self._instructions[position]
        if not jump.opname.startswith("POP_JUMP") or not jump.opname.endswith(("_TRUE", "_FALSE")):
            return None
        jumps_if = jump.opname.endswith("_TRUE")
        if self._raises(position + 1):
            return jumps_if
        return not jumps_if if self._raises(self.at(jump.argval)) else None

    def _raises(self, position: int) -> bool:
        """Whether straight-line code ends in a `raise`."""
        for each in self._instructions[position:]:
            if each.opname == "RAISE_VARARGS":
                return True
            if each.opname == "JUMP_FORWARD":  # As after the first half of `0 <= a <= 1`.
                return self._raises(self.at(each.argval))
            if each.opcode in _JUMPS or each.opname.startswith("RETURN") or each.argval == "StopIteration":
                break
        return False


listing_of = lru_cache(maxsize=512)(Listing)


def position_of(frame: FrameType) -> tuple[Listing, int]:
    listing = listing_of(frame.f_code)
    return listing, listing.at(frame.f_lasti)
