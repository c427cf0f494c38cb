"""What a report stores about what one call covers."""

from typing import Annotated

from msgspec import Meta, Struct

from nncomplexity.options import Chroma

Pair = tuple[int, int]
"""Width and height."""
Ratio = Annotated[str, Meta(pattern=r"^[0-9]{1,999}(/[1-9][0-9]{0,999})?$")]
"""An exact fraction, such as `1081431/64`."""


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
    """The area of `output_picture` over that of the proposal's picture."""
    chroma: Chroma = "420"
    chroma_reason: str = ""
    options: dict[str, str] = {}
    """The stated options that the fields above do not show, which a baseline has to share."""
    assumptions: list[str] = []

    @property
    def pixels_per_call(self) -> int | None:
        return self.covered and self.covered[0] * self.covered[1] * self.batch * self.frames
