"""What every result has in common."""

from collections.abc import Iterable
from typing import Any

import msgspec

MARKED_INCOMPLETE = "The saved file is marked as incomplete."


def plain_data(result: object) -> dict[str, Any]:
    """The result as its JSON file holds it."""
    data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(result))
    return data


class WithGaps(msgspec.Struct, kw_only=True):
    """A result that may lack something. `complete` is a field only because the JSON has it: never set it."""

    complete: bool = True
    gaps: list[str] = []
    """Why the result is incomplete."""

    def __post_init__(self) -> None:
        self.add_gaps([] if self.complete or self.gaps else [MARKED_INCOMPLETE])

    def add_gaps(self, gaps: Iterable[str]) -> None:
        self.gaps = [*self.gaps, *gaps]
        self.complete = not self.gaps

    def to_dict(self) -> dict[str, Any]:
        return plain_data(self)
