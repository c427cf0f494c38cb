"""What a view says and a writer lays out: tables, notes and figures, with typed cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal


def printable(text: str) -> str:
    """One line for a picture's label, with a space for each character that cannot be drawn."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class Number:
    """A figure, unrounded. Writers show `decimals` places; spreadsheets keep the value."""

    value: int | float
    decimals: int = 0
    unit: str = ""
    lower_bound: bool = False
    signed: bool = False

    @property
    def suffix(self) -> str:
        return self.unit if self.unit in ("", "%") else f" {self.unit}"

    def __str__(self) -> str:
        sign = "+" if self.signed else ""
        exact = isinstance(self.value, int) and not self.decimals
        digits = f"{self.value:{sign},}" if exact else f"{self.value:{sign},.{self.decimals}f}"
        return f"{'≥ ' if self.lower_bound else ''}{digits}{self.suffix}"


@dataclass(frozen=True)
class Missing:
    """A cell that we cannot fill, and why. Writers highlight it when the row is `required`."""

    reason: str
    required: bool = False

    def __str__(self) -> str:
        return f"[MISSING: {self.reason}]" if self.required else self.reason


Cell = str | Number | Missing


@dataclass(frozen=True)
class Table:
    """Every row has the same number of cells. An empty `header` means that there is none."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    strong_rows: frozenset[int] = frozenset()
    """Indices of rows to emphasise, such as totals."""
    grouped: bool = False
    """Whether equal neighbours in the first column stand once, for all their rows."""
    sortable: bool = False
    levels: Sequence[int] = ()
    """For a tree, each row's depth. A row's figures include those of the deeper rows that follow it."""

    def has_children(self, row: int) -> bool:
        return row + 1 < len(self.levels) and self.levels[row + 1] > self.levels[row]

    def indented(self, space: str) -> "Table":
        """A tree as a plain table, for formats that cannot fold it."""
        rows = [
            [f"{space * level}{row[0]}", *row[1:]] for level, row in zip(self.levels, self.rows, strict=False)
        ]
        return replace(self, rows=rows or self.rows, levels=())

    def is_numeric(self, column: int) -> bool:
        """Whether the column holds figures only, and so is aligned to the right."""
        cells = [row[column] for row in self.rows if row[column] != ""]
        return any(isinstance(c, Number) for c in cells) and not any(isinstance(c, str) for c in cells)


@dataclass(frozen=True)
class Heading:
    """Starts a section, which ends at the next heading."""

    text: str
    folded: bool = False
    """Whether a browser hides the section until it is asked for."""


@dataclass(frozen=True)
class Paragraph:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Lines to be copied as they are."""

    title: str
    lines: Sequence[str]


ImageFormat = Literal["svg", "png", "pdf", "dot"]


@dataclass(frozen=True)
class Figure:
    """A picture that is drawn only if a writer asks. `draw` may raise MissingExtraError."""

    title: str
    draw: Callable[[ImageFormat], bytes]
    formats: tuple[ImageFormat, ...] = ("svg", "png", "pdf")
    stand_ins: Sequence[Table] = ()
    """What is shown where the picture cannot be."""
    has_small_print: bool = False


Block = Table | Heading | Paragraph | Bullets | Code | Figure


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]

    def without_pictures(self) -> "Document":
        parts = (block.stand_ins if isinstance(block, Figure) else [block] for block in self.blocks)
        return Document(self.title, [block for part in parts for block in part])
