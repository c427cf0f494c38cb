"""The sizes in `--shape`: numbers, and terms in H and W."""

import re
from collections.abc import Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from nncomplexity.support.errors import InputError, listing, suggestion
from nncomplexity.support.sizes import Size

LARGEST_DIM = 1 << 40
_FACTOR = r"(?:[hw]|0*[1-9]\d{0,8})"
TERM = re.compile(rf"({_FACTOR}(?:\*{_FACTOR}|//?0*[1-9]\d{{0,8}}){{0,7}})([+-]\d{{1,9}})?", re.ASCII)


class Term(NamedTuple):
    """A size that follows the width (side 0), the height (side 1) or their product."""

    sides: tuple[int, ...]
    factor: Fraction = Fraction(1)
    offset: int = 0

    def at(self, size: Size) -> Fraction:
        return prod(size[side] for side in self.sides) * self.factor + self.offset

    def __str__(self) -> str:
        letters = "*".join("WH"[side] for side in reversed(self.sides))
        times = f"*{self.factor.numerator}" if self.factor.numerator > 1 else ""
        over = f"/{self.factor.denominator}" if self.factor.denominator > 1 else ""
        return f"{letters}{times}{over}{f'{self.offset:+}' if self.offset else ''}"


Dim = int | Term | None
"""None is a size that is still open."""


def scaled(dim: int | Term, factor: Fraction) -> int | Term:
    if isinstance(dim, Term):
        return Term(dim.sides, dim.factor * factor, int(dim.offset * factor))
    return -(-dim * factor.numerator // factor.denominator)


def parse_dims(text: str) -> list[Dim]:
    """`1x64xH/4xW/4` or `1xH*Wx2`, with `x`, `×` or commas between the sizes. N or B is the batch."""
    dims: list[Dim] = []
    spelling = re.sub(r"[\s()\[\]]", "", text.lower())
    for word in re.split(r"[x×,]", spelling.rstrip(",")) if spelling not in ("", "scalar") else ():
        if re.fullmatch("[0-9]{1,13}", word) and 0 < int(word) <= LARGEST_DIM:
            dims.append(int(word))
        elif word in ("n", "b") and not dims:
            dims.append(None)
        elif term := _term(word):
            dims.append(term)
        else:
            raise InputError(
                f"--shape '{text}' has the size '{word}'. Give positive numbers or terms in H and W, "
                "as in x=1x16x12x10, ref=1x64xH/4xW/4 or tokens=1xH*Wx3."
            )
    return dims


def _term(word: str) -> Term | None:
    match = TERM.fullmatch(re.sub(r"(?<=[0-9hw])(?=[hw])", "*", word))
    if not match:
        return None
    sides, factor = [], Fraction(1)
    for divides, part in re.findall(r"(/?)(\w+)", match[1]):
        if part in "wh":
            sides.append("wh".index(part))
        else:
            factor *= Fraction(1, int(part)) if divides else int(part)
    is_valid = sides and len(set(sides)) == len(sides)
    return Term(tuple(sorted(sides)), factor, int(match[2] or 0)) if is_valid else None


def dims_text(dims: "list[Dim] | tuple[Dim, ...]") -> str:
    """As `--shape` takes it."""
    return "x".join(map(str, dims)) or "scalar"


def stated_shapes(names: Sequence[str], texts: Sequence[str]) -> dict[str, list[Dim]]:
    """Shapes without a name go to the remaining inputs in order."""
    parts = [(name.strip(), dims) for name, _, dims in (text.rpartition("=") for text in texts)]
    unnamed = iter([name for name in names if name not in dict(parts)])
    stated = {}
    for given, dims in parts:
        name = given or next(unnamed, None)
        if name is None:
            raise InputError(
                f"--shape {dims} is one too many. The model's inputs: {listing(names) or 'none'}."
            )
        if name not in names:
            hint = suggestion(name, names) if names else "It has no inputs."
            raise InputError(f"--shape names '{name}', which is not an input of the model. {hint}")
        if name in stated:
            raise InputError(f"--shape names '{name}' twice. Give one shape for each input.")
        stated[name] = parse_dims(dims)
    return stated
