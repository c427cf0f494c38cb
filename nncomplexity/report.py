"""The result of counting: plain, versioned data that needs no model to be shown again."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from nncomplexity.errors import InputError
from nncomplexity.files import read_text
from nncomplexity.options import Chroma, Convention

SCHEMA = 1
SAMPLES_PER_PIXEL = {"400": Fraction(1), "420": Fraction(3, 2), "422": Fraction(2), "444": Fraction(3)}
Planes = Literal["luma", "chroma", "all"]
Pair = tuple[int, int]
"""Width and height."""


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
    pack: float = 1
    """Luma samples along one side of a position of the first input."""
    covered: Pair | None = None
    """What one call produces of the picture that divides. None where there are no per-pixel figures."""
    batch: int = 1
    frames: int = 1
    blocks_per_picture: int | None = None
    chroma: Chroma = "420"
    assumptions: list[str] = []

    @property
    def pixels_per_call(self) -> int | None:
        return self.covered and self.covered[0] * self.covered[1] * self.batch * self.frames


class Layer(Struct, omit_defaults=True, gc=False):
    """A node that has MACs or parameters. A shared parameter stands with the first node that uses it."""

    name: str
    operator: str
    macs: int
    parameters: int
    output: tuple[int, ...] | None
    module: str = ""
    calls: int = 1


class LiveTensor(Struct):
    name: str
    shape: tuple[int, ...]
    bytes: int


class Memory(Struct):
    """The peak of temporary memory."""

    bytes: int
    node: str
    live: list[LiveTensor]
    """The largest tensors that are live at the peak."""
    live_count: int
    curve: list[int]
    """Live bytes over the run. Each point is the largest of an equal share of the nodes."""
    nodes: int


class ModelReport(Struct, kw_only=True):
    name: str
    framework: str
    complete: bool = True
    macs: int
    """One call, under the report's convention. A lower bound if `exact` is false."""
    exact: bool
    kmac_per_pixel: float | None
    kmac_per_1000_samples: float | None
    kmac_per_pixel_frame: float | None = None
    """For a model on blocks: the same model on whole pictures, if it can run so."""
    macs_per_picture: int | None
    macs_by_kind: dict[str, int]
    other_operations: dict[str, int]
    parameters: int
    unused_parameters: int
    parameter_bits: int
    not_parameters: dict[str, int]
    precision: str
    precision_declared: bool
    weights_by_precision: dict[str, int]
    conv_layers: int
    conv_calls: int
    fc_layers: int
    fc_calls: int
    memory: Memory
    geometry: Geometry
    planes: Planes = "all"
    scope: str | None = None
    idle_modules: list[str] = []
    notes: list[str] = []
    gaps: list[str] = []
    measured: dict[str, Any] | None = None
    layers: list[Layer]


class MemoryBytes(Struct):
    total: int
    largest_model: int


class Report(Struct, kw_only=True):
    """The figures of one model, or the worst case over a proposal's models."""

    schema: int = SCHEMA
    complete: bool
    convention: Convention
    sparse: bool
    kmac_per_pixel: float | None
    kmac_per_1000_samples: float | None
    parameters: int
    precision: str
    conv_layers: int
    fc_layers: int
    memory_bytes: MemoryBytes
    gaps: list[str]
    """Why the report is incomplete."""
    models: list[ModelReport]

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return data


class _Version(Struct):
    schema: int


def load_report(path: Path) -> Report:
    text = read_text(path)
    try:
        version = msgspec.json.decode(text, type=_Version).schema
        if version > SCHEMA:
            raise InputError(
                f"{path} has report schema {version}, and this release reads {SCHEMA}. Upgrade it."
            )
        return msgspec.json.decode(text, type=Report)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is not a saved report: {error}. Write one with: nncomplexity report MODEL -o report.json"
        ) from None
