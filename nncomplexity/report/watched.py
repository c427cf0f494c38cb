"""What `watch` saw of a script. The report's models are the two sides, each with its costliest call."""

from msgspec import Struct

DEFAULT_METHODS = {"encoder": ("compress", "encode"), "decoder": ("decompress", "decode")}
SIDES = tuple(DEFAULT_METHODS)


class CallKind(Struct, kw_only=True):
    """Calls of one function that ran the same layers at the same cost, such as all intra frames."""

    function: str
    calls: int
    macs: int
    """Of one call."""
    kmac_per_pixel: float | None
    """None unless the side makes one call for each frame."""
    parameters: int
    """Those that the call reads."""
    memory_bytes: int
    exact: bool
    macs_by_module: dict[str, int]


class WatchedSide(Struct, kw_only=True):
    worst_kmac_per_pixel: float | None
    """The costliest frame that was seen. None unless the side makes one call for each frame."""
    mean_kmac_per_pixel: float
    """All work ÷ all pixels."""
    calls: int
    macs: int
    """Of all calls."""
    parameters: int
    """Those that any call reads, each once."""
    memory_bytes: int
    """The largest peak of any call."""
    kinds: list[CallKind]
    """In the order in which they first ran."""


class OutsideWork(Struct):
    function: str
    """The outermost method of a module that was running. Empty for the script's own code."""
    module: str
    macs: int


class Watched(Struct, kw_only=True):
    frames: int
    encoder: WatchedSide | None
    decoder: WatchedSide | None
    """None for a side that was never called."""
    outside_macs: int
    """Work in neither side, over the whole run."""
    outside_exact: bool
    outside: list[OutsideWork]
    parameter_bytes: int
    """Of both sides, with what they share counted once."""
    notes: list[str]

    @property
    def sides(self) -> dict[str, WatchedSide]:
        return {name: side for name in SIDES if (side := getattr(self, name))}
