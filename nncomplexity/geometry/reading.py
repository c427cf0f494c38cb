"""What a call is taken to cover, before it is sized."""

from dataclasses import dataclass

from nncomplexity.geometry.frames import Pictures
from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.options import Chroma
from nncomplexity.report.geometry import Assumption


@dataclass(frozen=True)
class Reading:
    unit: Ratios | None
    """Luma samples of the input picture for each unit of W and H. None if no input is in proportion to it."""
    pictures: Pictures
    chroma: Chroma = "420"
    chroma_reason: str = "by default"
    result: Map | None = None
    """The output that holds the pixels, if there is one."""
    step: Ratios = ONE
    """Luma samples of the output picture for each position of `result`."""
    is_sized_by_output: bool = False
    assumptions: tuple[Assumption, ...] = ()

    @property
    def scale(self) -> Ratios:
        """The output picture over the input picture."""
        return self.result.slope.times(self.step).over(self.unit) if self.result and self.unit else ONE
