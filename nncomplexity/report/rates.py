"""What a report stores about the classes of the test conditions."""

from msgspec import Struct

from nncomplexity.report.geometry import Pair


class ClassRates(Struct, kw_only=True):
    """The worst case at one class's picture and frame rate. A figure that is not known is None."""

    name: str
    picture: Pair
    fps: int
    exact: bool = False
    kmac_per_pixel: float | None = None
    """With all of the blocks and padding that the picture takes."""
    macs_per_second: float | None = None
    traffic_bytes_per_second: float | None = None
    line_buffer_bytes: int | None = None
