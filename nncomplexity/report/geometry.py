"""What a report stores about what one call covers."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from math import inf
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from nncomplexity.options import Chroma

UPSAMPLING = 2
"""4:4:4 has this many samples for each of 4:2:0."""
Planes = Literal["luma", "chroma", "all"]
Pair = tuple[int, int]
"""Width and height."""
Ratio = Annotated[str, Meta(pattern=r"^[0-9]{1,999}(/[1-9][0-9]{0,999})?$")]
"""An exact fraction, such as `1081431/64`."""


class Assumption(Struct, frozen=True):
    what: str
    evidence: str = ""
    """It goes on from "because"."""
    option: str = ""
    """The option that overrides it."""

    def __str__(self) -> str:
        return f"{self.what}, because {self.evidence}." if self.evidence else f"{self.what}."


class Alternative(Struct, kw_only=True):
    """One of several readings of what a call covers."""

    meaning: str
    """It goes on from "if"."""
    options: str
    """What selects it, as typed on the command line."""
    chroma: Chroma
    may_be_420: bool
    scale: tuple[Ratio, Ratio]
    exact: bool
    figures: dict[str, Ratio]
    """Exact, under the names that budgets use."""


class Geometry(Struct, kw_only=True):
    """What one call of a model covers. Sizes are in luma samples."""

    input_shapes: dict[str, tuple[int, ...]]
    output_shapes: list[tuple[int, ...] | None]
    picture: Pair | None = None
    """What `--input` names, or the model's own picture."""
    output_picture: Pair | None = None
    """The picture that divides: `picture` × the scale."""
    block: Pair | None = None
    extension: int = 0
    patch: Pair | None = None
    """What one call reads, with extension and padding."""
    pack: float | None = None
    """Luma samples along one side of a position of the first image-shaped input."""
    covered: Pair | None = None
    """What one call produces of the picture that divides. None where there are no per-pixel figures."""
    batch: int = 1
    frames: int = 1
    blocks_per_picture: int | None = None
    scale: tuple[Ratio, Ratio] = ("1", "1")
    share: Ratio = "1"
    """Only in reports of release 0.1: a factor by which the model's own figures were restated."""
    area: Ratio = "1"
    """In a proposal, the area of `output_picture` over that of the proposal's picture."""
    case_area: Ratio = "1"
    """In the same unit, the picture that a case with this model produces at least."""
    chroma: Chroma = "420"
    chroma_reason: str = ""
    options: dict[str, str] = {}
    """The stated options that the fields above do not show, which a baseline has to share."""
    assumed: list[Assumption] = []
    assumptions: list[str] = []
    """`assumed` as sentences. Reports of release 0.1 have only these."""
    withheld: str = ""
    """Why per-pixel figures that were asked for are missing. It is one of the model's gaps."""
    readings: list[Alternative] = []
    """Where the per-pixel figures are withheld: what they would be under each reading."""
    has_other_readings: bool = True
    """If false, one of `readings` is the right one."""

    def __post_init__(self) -> None:
        self.assumed = self.assumed or [Assumption(each.removesuffix(".")) for each in self.assumptions]

    def assume(self, assumptions: Iterable[Assumption]) -> None:
        self.assumed = [*self.assumed, *assumptions]
        self.assumptions = [str(each) for each in self.assumed]

    @property
    def may_be_420(self) -> bool:
        """Whether three full-size planes were found, which may be 4:2:0 with upsampled chroma."""
        return self.chroma == "444" and bool(self.chroma_reason)

    @property
    def pixels_per_call(self) -> int | None:
        return self.covered and self.covered[0] * self.covered[1] * self.batch * self.frames


def for_each_picture(costs: Mapping[str, Any], models: Mapping[str, Geometry]) -> Iterator[dict[str, Any]]:
    """The models' costs for each pixel of each picture that a case can produce, from those for their own.

    A model that makes a larger picture cannot be in such a case. A case whose picture is smaller comes out
    too cheap here, and right in its own turn, so the largest figure over all turns is the worst case.
    """
    for picture in sorted({Fraction(each.case_area) for each in models.values()}, reverse=True):
        yield {
            name: costs[name] * Fraction(each.area) / picture if Fraction(each.case_area) <= picture else -inf
            for name, each in models.items()
        }
