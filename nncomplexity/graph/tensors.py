"""Tensors and their element types."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from nncomplexity.support.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Shape = tuple[int, ...]


def shape_text(shape: Iterable[object] | None) -> str:
    if shape is None:
        return "unknown"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


class ElementType(NamedTuple):
    bits: int
    is_float: bool
    name: str = ""

    @property
    def parts(self) -> int:
        """Real numbers in one element."""
        return 2 if self.name.startswith("complex") else 1

    @property
    def part(self) -> ElementType:
        """The type of each of them."""
        return self if self.parts == 1 else ElementType(self.bits // 2, True)

    def __str__(self) -> str:
        return f"{self.bits} ({'F' if self.is_float else 'I'})"


def parse_precision(text: str, option: str) -> ElementType:
    """`16 (I)`, `16(i)`, `int16`, `fp16` and so on. `option` is named in the error."""
    spelling = re.sub(r"[\s()]", "", text.lower())
    kind = r"(?P<kind>i|u?int|f|fp|b?float|bf)"
    match = re.fullmatch(rf"(?P<bits>[0-9]{{1,2}}){kind}", spelling) or re.fullmatch(
        rf"{kind}(?P<bits>[0-9]{{1,2}})", spelling
    )
    if not match or not 1 <= int(match["bits"]) <= 64:
        raise InputError(f'{option} \'{text}\' is not a precision. Write it as "16 (I)" or "32 (F)".')
    return ElementType(int(match["bits"]), "f" in match["kind"])


@dataclass(slots=True)
class Stored:
    """What the model file, or the module, says about a tensor that it holds."""

    learned: bool | None = None
    """True for a declared parameter, False for a buffer or constant, None if the format is silent."""
    anonymous: bool = False
    """The exporter made this tensor up, so a uniform value is `zeros` or `ones`, not a weight."""
    named: bool = False
    """The exporter found it in the module under this name, so it is not a literal."""
    sparse_values: int | None = None
    """How many values are kept, if the tensor is stored sparse."""
    step: float | None = None
    """For a fixed-point tensor, the real value of one unit."""
    category: str | None = None
    """Set where the front end has consumed the tensor itself, and knows that it is no parameter."""

    @property
    def may_be_learned(self) -> bool:
        return self.named if self.learned is None else self.learned


@dataclass(slots=True, eq=False)
class Tensor:
    """One value. An in-place operation makes a new Tensor with the same `buffer`."""

    name: str
    shape: Shape | None
    """None when it depends on an unknown operator or on the data."""
    type: ElementType | None
    buffer: Tensor | None = None
    """For a view, the tensor that owns the storage. That one is never a view itself."""
    stored: Stored | None = None
    source: Callable[[], NDArray[Any] | None] | None = None
    """Reads or computes the values of an input-independent tensor."""

    @property
    def elements(self) -> int:
        """0 for an unknown shape. The node that caused it is Unknown, so no figure passes as exact."""
        return 0 if self.shape is None else prod(self.shape)

    @property
    def numbers(self) -> int:
        """A complex element is two."""
        return self.elements * (self.type.parts if self.type else 1)

    @property
    def long_axes(self) -> int:
        return sum(size > 1 for size in self.shape or ())

    def values(self) -> NDArray[Any] | None:
        """None when they depend on the input, or when the weights file is absent."""
        return self.source() if self.source else None
