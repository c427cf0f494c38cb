"""What a node does, as records of sizes. Front ends fill them in; only `counters` turns them into costs.

A record holds no tensor, so equal calls can share one. Operands are positions in `Node.inputs`.
Axes are never negative.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from nncomplexity.graph.tensors import Shape

PaddingMode = Literal["zeros", "constant", "reflect", "edge", "wrap"]
NormalisationKind = Literal["batch", "instance", "layer", "group", "other"]


class Operation:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Window(Operation):
    """A sliding window. Each field has one entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads_before: Shape
    pads_after: Shape
    channels_last: bool = False


@dataclass(frozen=True, slots=True)
class Convolution(Operation):
    batch: int
    in_channels: int
    out_channels: int
    groups: int
    in_size: Shape
    out_size: Shape
    window: Window
    weight: int = 1
    transposed: bool = False
    deformable: bool = False

    @property
    def weight_elements(self) -> int:
        return self.in_channels * self.out_channels // self.groups * prod(self.window.kernel)


@dataclass(frozen=True, slots=True)
class Contraction(Operation):
    """`batch` products of a rows × inner matrix with an inner × columns one."""

    batch: int
    rows: int
    inner: int
    columns: int
    left: int | None = 0
    right: int | None = 1
    """None stands for a result inside the node, as in an einsum of three operands."""
    summed_axes: tuple[Shape, Shape] | None = None
    """The axes of `left` and `right` that are summed over, when the other axes keep their order."""
    result_axes: tuple[tuple[int | None, ...], ...] = ()
    """For an einsum: where each axis of each operand is in the node's result, or None if it is summed."""


@dataclass(frozen=True, slots=True)
class ZeroPoint(Operation):
    """In an integer layer, an element of `operand` stands for zero when it equals `zero`.

    That operand may be absent, and may have one value for each place along `axis`.
    """

    operand: int
    zero: int
    axis: int


@dataclass(frozen=True, slots=True)
class Attention(Operation):
    """Both products. `heads` includes the batch."""

    heads: int
    queries: int
    keys: int
    key_width: int
    value_width: int


@dataclass(frozen=True, slots=True)
class Recurrence(Operation):
    """One layer. `steps` is sequence length × batch × directions."""

    cell: Literal["rnn", "gru", "lstm"]
    steps: int
    input_width: int
    hidden_width: int
    input_weight: int = 1
    hidden_weight: int = 2
    peepholes: bool = False


class Formula(NamedTuple):
    """What a node computes, in the words of `standard_functions`."""

    function: str
    """One for each output, with spaces between."""
    arguments: tuple[float | None, ...] = (None,)
    """Numbers, with None for the next operand."""

    def filled(self, operands: Iterable[str | float]) -> tuple[str | float, ...]:
        rest = iter(operands)
        return tuple(next(rest) if each is None else each for each in self.arguments)


@dataclass(frozen=True, slots=True)
class Elementwise(Operation):
    """`elements` results. A product is a Mul, a PReLU or a leaky ReLU; arithmetic is the rest."""

    kind: Literal["product", "addition", "activation", "arithmetic"]
    elements: int
    formula: Formula | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Resampling(Operation):
    """A resize or, with `on_grid`, sampling at positions that a tensor gives."""

    mode: Literal["nearest", "linear", "cubic"]
    spatial_axes: int
    elements: int
    on_grid: bool = False
    coordinates: str = "half_pixel"
    """How output positions map to input positions, in the words of ONNX's Resize."""
    antialias: bool = False
    rounding: str = "floor"
    """How `nearest` picks a position, in the same words."""


@dataclass(frozen=True, slots=True)
class Normalisation(Operation):
    """`axes` are those that statistics are taken over: none for running statistics."""

    kind: NormalisationKind
    elements: int
    axes: Shape
    affine: bool = True
    is_spelt_out: bool = False


@dataclass(frozen=True, slots=True)
class Pooling(Operation):
    """`elements` are those of the input. Without a window it is global or adaptive."""

    kind: Literal["average", "max", "other"]
    elements: int
    spatial_axes: int
    window: Window | None = None
    channels_last: bool = False


@dataclass(frozen=True, slots=True)
class Reduction(Operation):
    """Each result reads all of `axes`: sums, softmax, sorting, running totals."""

    elements: int
    axes: Shape
    formula: Formula | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Declared(Operation):
    """The MACs that a user's own rule states."""

    convolution: int = 0
    matrix: int = 0
    multiply: int = 0
    interpolation: int = 0


@dataclass(frozen=True, slots=True)
class Unknown(Operation):
    """Work that we cannot count. The reason is empty when an earlier Unknown is the cause."""

    reason: str = ""
    hides_parameters: bool = False
    """The report is then incomplete even if the node only prepares a weight."""


BY_ALGORITHM = Unknown("has no MAC count, because that depends on the algorithm. Register a rule for it")


def products_and_sums(products: int, sums: int) -> tuple[Operation, ...]:
    return Elementwise("product", products), Elementwise("addition", sums)


@dataclass(frozen=True, slots=True)
class Generation(Operation):
    """Makes values from sizes alone. `varying` ones, such as noise, differ from call to call."""

    varying: bool = False


class Movement(Operation):
    """Values are moved, selected or converted, and not computed."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Copy(Movement):
    """The same values in the same order, in any shape and type: reshape, identity, cast."""


@dataclass(frozen=True, slots=True)
class Quantisation(Movement):
    """To integers or narrow floats or, with `inverse`, back."""

    inverse: bool = False


@dataclass(frozen=True, slots=True)
class Transposition(Movement):
    order: Shape


@dataclass(frozen=True, slots=True)
class Slicing(Movement):
    """The first index and the step on every axis of the input."""

    starts: Shape
    steps: Shape


@dataclass(frozen=True, slots=True)
class Splitting(Movement):
    axis: int


@dataclass(frozen=True, slots=True)
class Concatenation(Movement):
    axis: int


@dataclass(frozen=True, slots=True)
class Padding(Movement):
    """The widths on every axis of the input. Negative ones crop."""

    before: Shape
    after: Shape
    mode: PaddingMode


@dataclass(frozen=True, slots=True)
class PixelShuffle(Movement):
    """Depth to space or, with `inverse`, space to depth."""

    factor: int
    inverse: bool = False
    channels_last: bool = False


@dataclass(frozen=True, slots=True)
class Broadcast(Movement):
    pass


@dataclass(frozen=True, slots=True)
class Indexing(Movement):
    """Any other rearrangement along `axes` of the first input (None: any axis): gather, scatter, tile."""

    axes: Shape | None = None
    shifts: Shape | None = None
    """For a cyclic shift, its length along each of `axes`."""
