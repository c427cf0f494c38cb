"""The folded network, as a report stores it. Drawing it needs no model."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "input", "output", "convolution", "matrix", "pointwise", "resampling", "join", "block", "unknown"
]


class Row(Struct, omit_defaults=True):
    """A layer, or several that are summed up."""

    kind: Kind
    text: str
    channels: str = ""
    macs: int = 0
    """Over all the copies that the row stands for."""
    note: str = ""
    count: int = 1
    """Copies that run one after another."""
    symbol: str = ""
    """Stands for `count` where several models share a diagram."""


class Box(Struct, omit_defaults=True):
    """Rows that run one after another. A box without rows is a point where a connection forks."""

    rows: list[Row]
    frame: int | None = None


class Frame(Struct, omit_defaults=True):
    """The boxes inside are repeated: each copy reads the one before, unless they are `parallel`."""

    count: int
    parallel: bool = False
    parent: int | None = None
    symbol: str = ""


class Panel(Struct, omit_defaults=True):
    title: str
    boxes: list[Box]
    edges: list[tuple[int, int]]
    """Each comes after all that lead to its source."""
    frames: list[Frame] = []

    @property
    def rows(self) -> list[Row]:
        return [row for box in self.boxes for row in box.rows]


class Outline(Struct, omit_defaults=True):
    macs: int
    exact: bool
    network: Panel
    """Its rows add up to `macs`."""
    blocks: list[Panel]
    """The insides of blocks that `network` shows as one row. Each adds up to the rows of that name."""
    overview: Panel | None = None
    """The network in a quarter of a page, if it needs more. For a contribution of many different models."""
