"""Numbers in a module that change from call to call, such as a frame counter or the length of a list.

They never repeat. But if the code only asks `n % 8` and `n < 3`, their effect does, and so the calls can end.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from nncomplexity.frontends.unknowns import MIRRORED, Term, linear_form

Slot = tuple[Hashable, ...]
"""Where a value lies in the module: a container that was there before the first call, and keys."""


@dataclass(frozen=True)
class TallyReading:
    """Serves as `Term.known`."""

    slot: Slot
    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass
class _Habits:
    values: set[Any] = field(default_factory=set)
    bounds: list[float] = field(default_factory=list)
    """The values at which an answer can change."""
    period: int = 0
    directions: set[bool] = field(default_factory=set)
    sources: set[Slot] = field(default_factory=set)
    """The numbers that it is computed from, other than by adding a constant."""

    @property
    def is_asked(self) -> bool:
        return bool(self.bounds or self.period)


def _reading(term: Term | None) -> TallyReading | None:
    return term.known if term and isinstance(term.known, TallyReading) else None


class Tallies:
    def __init__(self) -> None:
        self._habits: dict[Slot, _Habits] = defaultdict(_Habits)
        self.slots: set[Slot] = set()

    def note_value(self, slot: Slot, value: Any) -> None:
        """A number that calls have set to two values may go on changing."""
        self._habits[slot].values.add(value)
        if len(self._habits[slot].values) > 1:
            self.slots.add(slot)

    def note_update(self, slot: Slot, term: Term) -> None:
        """A call has computed the number in `slot` from those that are watched."""
        base, factor, step = linear_form(term)
        if (reading := _reading(base)) and (reading.slot, factor) == (slot, 1):
            self.note_step(slot, step)
        else:
            self.slots.add(slot)
            self._habits[slot].sources.update(each.slot for each in map(_reading, term.variables()) if each)

    def note_step(self, slot: Slot, step: float) -> None:
        self._habits[slot].directions.update([step > 0] if step else [])

    def note_bound(self, slot: Slot, bound: float) -> None:
        self._habits[slot].bounds.append(bound)

    def note_question(self, term: Term) -> None:
        if reading := _reading(term):
            self.note_bound(reading.slot, reading.value)
            return
        parts = term.terms()
        base, factor, offset = linear_form(parts[0]) if len(parts) == 1 else (None, 0, 0)
        other = next((part for part in term.parts if not isinstance(part, Term)), 0)
        if term.operation in MIRRORED and factor and (reading := _reading(base)):
            self.note_bound(reading.slot, (other - offset) / factor)
        elif term.operation != "mod" or term.parts[0] is other or not self._note_period(base, other):
            for part in parts:
                self.note_question(part)

    def _note_period(self, term: Term | None, period: Any) -> bool:
        if term and term.operation == "floordiv" and isinstance(term.parts[1], int):
            return self._note_period(linear_form(term.parts[0])[0], period * term.parts[1])
        if not (term and term.is_whole and isinstance(period, int) and (reading := _reading(term))):
            return False
        habits = self._habits[reading.slot]
        habits.period = math.lcm(habits.period or 1, period)
        return True

    def _needed_exactly(self) -> set[Slot]:
        exact: set[Slot] = set()
        pending = [slot for slot, habits in self._habits.items() if habits.is_asked and habits.sources]
        while pending:
            if (slot := pending.pop()) not in exact:
                exact.add(slot)
                pending += self._habits[slot].sources
        return exact

    def effect(self, slot: Slot, value: Any) -> Hashable:
        """Equal for values from which all later calls go alike."""
        habits = self._habits[slot]
        if slot not in self.slots or slot in self._needed_exactly():
            return repr(value)
        if not habits.is_asked:
            return None
        rises, falls = habits.directions == {True}, habits.directions == {False}
        is_past = all(value > each if rises else value < each for each in habits.bounds) and (rises or falls)
        return (value % (habits.period or 1),) if is_past else repr(value)
