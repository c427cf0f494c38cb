"""What a report keeps of a model whose calls differ in cost."""

from msgspec import Struct


class Answer(Struct):
    place: str
    """The line of source code, or the node, at which a value of the data decides."""
    answer: str
    times: int = 1


class TakenPath(Struct, kw_only=True):
    macs: int
    call: int
    """Which call takes it first, counting from 1."""
    decisions: list[Answer]


class PathFigures(Struct, kw_only=True):
    worst: TakenPath
    cheapest: TakenPath
    first_call_macs: int | None = None
    steady_call_macs: int | None = None
    """The costliest of the calls that keep coming back. Both are None if earlier calls change no cost."""
