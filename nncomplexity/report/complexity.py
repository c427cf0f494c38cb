"""The result of counting: plain, versioned data that needs no model to be shown again."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nncomplexity.graph.tensors import ElementType, parse_precision
from nncomplexity.options import Chroma, Convention
from nncomplexity.report.base import MARKED_INCOMPLETE, WithGaps
from nncomplexity.report.border import Border
from nncomplexity.report.coded import CodedSize
from nncomplexity.report.crosscheck import CrossCheck
from nncomplexity.report.diagram import Outline
from nncomplexity.report.geometry import Geometry, Pair, Planes, Ratio
from nncomplexity.report.measured import Measured
from nncomplexity.report.paths import PathFigures
from nncomplexity.report.rates import ClassRates
from nncomplexity.report.results import Results
from nncomplexity.report.training import Training
from nncomplexity.report.watched import Watched
from nncomplexity.support.files import read_versioned

SCHEMA = 1
SAMPLES_PER_PIXEL = {"400": Fraction(1), "420": Fraction(3, 2), "422": Fraction(2), "444": Fraction(3)}
Case = list[str | list[str | list[str]]]
"""Items that add. An inner list holds alternatives, and a list inside that adds again."""


class Layer(Struct, omit_defaults=True, gc=False):
    """A node that costs anything. A shared parameter stands with the first node that uses it."""

    name: str
    operator: str
    macs: int
    parameters: int
    output: tuple[int, ...] | None
    module: str = ""
    calls: int = 1
    traffic_bytes: int = 0
    line_buffer_bytes: int = 0
    """A buffer that several nodes read stands with the one that needs it longest."""
    kept_rows: int = 0
    """Those of its deepest buffer."""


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


class ModelReport(WithGaps, kw_only=True):
    name: str
    framework: str
    macs: int
    """One call, under the report's convention. A lower bound if `exact` is false."""
    exact: bool
    kmac_per_pixel: float | None
    kmac_per_1000_samples: float | None
    macs_per_pixel: Ratio | None
    kmac_per_pixel_frame: float | None = None
    """For a model on blocks: the same model on whole pictures, if it can run so."""
    mean_macs_per_pixel: Ratio | None = None
    """For a side that `watch` saw: all its work ÷ all pixels."""
    macs_per_picture: int | None
    macs_by_kind: dict[str, int]
    preparation_macs: int = 0
    """Work on weights that is not charged, because a deployed model can store its result."""
    other_operations: dict[str, int]
    parameters: int
    unused_parameters: int
    parameters_by_use: dict[str, int] = {}
    """With `unused_parameters`, they add up to `parameters`."""
    parameters_by_precision: dict[str, int] = {}
    """Of all that are used, with biases and slopes. `weights_by_precision` has conv and FC weights alone."""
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
    traffic_bytes: int | None = None
    """One call. None only in a report of release 0.1."""
    line_buffer_bytes: int | None = None
    line_buffer_remark: str = ""
    """Why there is no figure or, beside one, why it is an upper bound."""
    activations: int | None = None
    """Under the fvcore convention: the outputs of the convolution and linear layers of one call."""
    geometry: Geometry
    planes: Planes = "all"
    encoder_only: bool = False
    sparse: bool = False
    scope: str | None = None
    idle_modules: list[str] = []
    paths: PathFigures | None = None
    """Where the cost of a call depends on the data, or on earlier calls."""
    notes: list[str] = []
    rules: list[str] = []
    """The operators that were counted by a rule of the user's."""
    measured: Measured | None = None
    coded_size: CodedSize | None = None
    cross_check: CrossCheck | None = None
    border: Border | None = None
    outline: Outline | None = None
    layers: list[Layer]

    @property
    def parameter_bytes(self) -> int:
        return -(-self.parameter_bits // 8)

    @property
    def traffic_per_picture(self) -> int | None:
        return None if self.traffic_bytes is None else per_picture(self.traffic_bytes, self.geometry)

    @property
    def exact_macs_per_pixel(self) -> Fraction | None:
        return None if self.macs_per_pixel is None else Fraction(self.macs_per_pixel)


def widest_precision(models: Iterable[ModelReport]) -> ElementType | None:
    """The narrowest precision that every conv and FC weight fits in. None if there is no such weight."""
    names = {name for model in models for name in model.weights_by_precision}
    types = [parse_precision(name, "The saved precision") for name in names]
    if not types:
        return None
    return ElementType(max(each.bits for each in types), any(each.is_float for each in types))


def per_picture(per_call: int, geometry: Geometry) -> int | None:
    blocks = geometry.blocks_per_picture
    return blocks and -(-per_call * blocks // (geometry.batch * geometry.frames))


def per_pixel_figures(macs_per_pixel: Fraction | int | None, chroma: Chroma) -> dict[str, Any]:
    """The three fields that state one cost: exactly, and in both units."""
    if macs_per_pixel is None:
        return dict.fromkeys(("macs_per_pixel", "kmac_per_pixel", "kmac_per_1000_samples"))
    return {
        "macs_per_pixel": str(macs_per_pixel),
        "kmac_per_pixel": float(Fraction(macs_per_pixel, 1000)),
        "kmac_per_1000_samples": float(macs_per_pixel / SAMPLES_PER_PIXEL[chroma]),
    }


class Worst(Struct):
    """The largest value of a figure, the case that has it, and the models that then run."""

    value: int | float
    case: str
    models: list[str]


class Subtotal(Struct, kw_only=True):
    kmac_per_pixel: float | None
    kmac_per_1000_samples: float | None
    macs_per_pixel: Ratio | None
    parameters: int
    case: str | None


class Statements(Struct, kw_only=True, omit_defaults=True):
    """What the author says in the proposal file."""

    title: str | None = None
    patch_size: str | None = None
    border_handling: str | None = None
    other_information: str | None = None
    framework: str | None = None
    cpu_type: str | None = None
    gpu_type: str | None = None
    gpu_count: int | None = None


class MemoryBytes(Struct):
    total: int
    largest_model: int


class Report(WithGaps, kw_only=True):
    """The figures of one model, or the worst case over a proposal's models."""

    schema: int = SCHEMA
    convention: Convention
    kmac_per_pixel: float | None
    kmac_per_1000_samples: float | None
    macs_per_pixel: Ratio | None
    parameters: int
    distinct_parameters: int | None = None
    """With weights that several models share counted once. None for a single model."""
    precision: str
    conv_layers: int
    fc_layers: int
    memory_bytes: MemoryBytes
    picture: Pair | None
    """The picture that divides."""
    chroma: Chroma
    fps: float | None = None
    macs_per_second: float | None = None
    traffic_bytes_per_second: float | None = None
    per_class: list[ClassRates] = []
    cases: dict[str, Case] = {}
    worst: dict[str, Worst]
    subtotals: dict[str, Subtotal] = {}
    coded_size: CodedSize | None = None
    statements: Statements = msgspec.field(default_factory=Statements)
    models: Annotated[list[ModelReport], Meta(min_length=1)]
    training: Training | None = None
    results: Results | None = None
    watched: Watched | None = None

    @property
    def exact(self) -> bool:
        """Whether every model was counted in full. If not, the figures are lower bounds."""
        return all(model.exact for model in self.models)

    def line_buffer_obstacles(self) -> list[str]:
        """Why models have no figure for line buffers."""
        return [
            f"{model.name}: " * (len(self.models) > 1) + (model.line_buffer_remark or "the report is too old")
            for model in self.models
            if model.line_buffer_bytes is None
        ]


def load_report(path: Path) -> Report:
    remedy = "Write one with: nncomplexity report MODEL -o report.json"
    report = read_versioned(path, Report, SCHEMA, "saved report", remedy)
    if report.gaps == [MARKED_INCOMPLETE]:
        for model in report.models:
            model.exact = False
    return report
