"""What a report stores about border handling."""

from typing import Literal

from msgspec import Struct

Reach = Literal["local", "whole picture", "unknown"]
Verdict = Literal["equal", "short", "misaligned", "different", "unknown"]


class Border(Struct, kw_only=True):
    """Sizes are luma samples of the input picture. Pairs are width and height."""

    padding: dict[str, int]
    """The layers that pad in each mode, most common first."""
    reach: Reach
    cause: str = ""
    """The node that makes the reach whole or unknown, or that rules `extension` out, and what it does."""
    receptive_field: tuple[int, int] | None = None
    margin: int | None = None
    """How far from an edge of the input the output is affected by that edge."""
    alignment: tuple[int, int] | None = None
    """The least shift of the input that only shifts the output. Block sizes must be multiples of it."""
    extension: int | None = None
    """The least extension that covers the margin, and keeps blocks aligned."""
    exact: bool = True
    """If false, the four figures above are upper bounds."""
    in_luma: bool = True
    """If false, the model has no picture, and sizes are positions of its first image-shaped input."""
    blocks: Verdict | None = None
    """Block output against whole-picture output. None if the model does not run on blocks."""
