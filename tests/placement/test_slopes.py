"""Which axes of an output follow the picture, and how fast."""

from fractions import Fraction

import pytest

from nncomplexity.geometry import resizing
from nncomplexity.geometry.maps import Map, _channels, _holds_indices, output_maps
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.runs import Run
from nncomplexity.geometry.survey import _may_crop, _measured
from nncomplexity.graph import ElementType, Graph, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.positions.axes import plain_layout
from nncomplexity.positions.operands import Place
from nncomplexity.support.sizes import Size
from tests.counters.graphs import BOOL, FLOAT, INT16, INT32, Sketch
from tests.onnx_models import ints, model
from tests.placement.ends import placed

SIZE = Size(24, 12)

N = None


@pytest.mark.parametrize(
    ("shape", "widths", "channels"),
    [
        ((2, 5, 8, 9), [], 5),
        ((8, 9), [], 1),
        ((3, 8, 9), [], 3),
        ((5, 8, 9), [], 1),
        ((5, 8, 9), [5], 5),
        ((5, 8, 9), [4], 5),
        ((5, 8, 9), [4, 1], 1),
        ((1, 3, 7, 8, 9), [], 3),
        ((1, 3, 7, 8, 9), [7], 7),
        ((1, 5, 7, 8, 9), [], 7),
        ((1, 5, 7, 8, 9), [4, 5], 5),
        ((1, 1, 7, 8, 9), [], 7),
        ((1, 7, 1, 8, 9), [], 1),
        ((1, 1, 2, 8, 9), [], 1),
        ((1, 3, 2, 8, 9), [], 3),
    ],
)
def test_the_channels_among_the_axes_before_the_sides(shape, widths, channels):
    assert _channels(shape, {len(shape) - 1, len(shape) - 2}, widths) == channels


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (N, FLOAT, False),
        (INT16, FLOAT, False),
        (BOOL, INT32, True),
        (ElementType(17, False), INT32, True),
        (INT32, INT32, False),
        (INT32, N, False),
        (INT32, FLOAT, True),
        (ElementType(64, False), INT32, True),
    ],
)
def test_indices(kind, given, expected):
    other = Tensor("other", (1,), given)
    for graph in (Graph([other], [], [], []), Graph([], [], [], [other])):
        assert _holds_indices(Tensor("y", (1,), kind), graph) is expected


def run_with(shape, size=SIZE, **more):
    return Run(size, {}, Graph([], [], [Tensor("y", shape, FLOAT)], [], **more))


@pytest.mark.parametrize(
    ("shape", "size", "channels_last", "expected"),
    [
        ((12, 24), SIZE, N, ((24, 12), 1, 1)),
        ((2, 24, 48, 5), SIZE, N, ((48, 24), 5, 2)),
        ((3, 6, 12), SIZE, N, N),
        ((2, 3, 7, 9), SIZE, N, ((9, 7), 3, 2)),
        ((2, 7, 9, 3), N, N, ((9, 7), 3, 2)),
        ((2, 7, 9, 3), N, False, ((3, 9), 7, 2)),
        ((2, 3, 7, 9), N, True, ((7, 3), 9, 2)),
        ((4, 2, 7, 9, 3), N, N, ((9, 7), 3, 8)),
        ((2, 288, 3), SIZE, N, ((24, 12), 3, 2)),
        ((2, 3, 1152), SIZE, N, ((48, 24), 3, 2)),
        ((2, 576), SIZE, N, N),
        ((2, 288), N, N, N),
        ((2, 3, 1, 1), N, N, N),
        ((1, 1, 1, 2), N, False, ((2, 1), 1, 1)),
    ],
)
def test_an_output_that_no_position_leads_to_is_read_by_its_sizes(shape, size, channels_last, expected):
    maps = output_maps(run_with(shape, size, channels_last=channels_last), [])
    assert [(each.size, each.channels, each.count) for each in maps] == [expected] * bool(expected)


def output(run, slope=ONE):
    (tensor,) = run.graph.outputs
    is_flat = len(tensor.shape) == 2
    layout = (Place(1, 24), Place(1, 12, 24)) if is_flat else plain_layout(tensor.shape, (2, 1))
    return Map(0, tensor, layout, 3, 1, None, slope)


@pytest.mark.parametrize(
    ("old", "new", "slope"),
    [
        ((3, 10, 20), (3, 30, 80), (2, 1)),
        ((3, 4, 8), (3, 11, 19), (Fraction(3, 8), Fraction(1, 3))),
        ((3, 4, 8), (3, 4, 38), N),
        ((3, 4, 8), (3, 24, 8), N),
        ((3, 4, 8), (4, 24, 38), N),
        ((3, 4, 8), (3, 24, 38, 1), N),
        ((3, 4, 8), N, N),
        ((3, 288), (3, 1728), (1, 1)),
    ],
)
def test_a_slope_is_the_simplest_ratio_between_two_runs(old, new, slope):
    """The input grows by 30×20."""
    first = run_with(old)
    found = _measured(output(first), first, run_with(new, Size(54, 32)))
    assert (found and found.slope) == slope


@pytest.mark.parametrize(
    ("old", "new", "size", "follows"),
    [
        ((3, 6, 12), (3, 16, 27), (54, 32), True),
        ((3, 6, 12), (3, 15, 27), (54, 32), False),
        ((3, 6, 12), (3, 16, 26), (54, 32), False),
        ((3, 6, 12), (3, 16, 27), (55, 32), True),
        ((3, 6, 12), (3, 16, 27 + 128), (54, 32), True),
        ((3, 6, 12), (3, 16, 27 + 129), (54, 32), False),
        ((3, 6, 12), (3, 6, 12), (23, 12), True),
        ((3, 6, 12), (3, 6, 12), (22, 12), False),
        ((3, 6, 12), (4, 16, 27), (54, 32), False),
        ((3, 6, 12), (3, 16, 27, 1), (54, 32), False),
        ((3, 6, 12), N, (54, 32), False),
        ((3, 288), (3, 54 * 32), (54, 32), True),
        ((3, 288), (3, 54 * 32 + 1), (54, 32), False),
    ],
)
def test_an_output_may_grow_by_a_padding_but_not_lose_rows_or_stay(old, new, size, follows):
    first = run_with(old)
    slope = Ratios.of(Fraction(1, len(old) - 1))
    assert resizing.follows(output(first, slope), first, run_with(new, Size(*size))) is follows


def window(stride):
    return op.Window((3, 3), (stride, stride), (1, 1), (0, 0), (0, 0))


@pytest.mark.parametrize(
    ("record", "shape", "crops"),
    [
        (op.Convolution(1, 1, 1, 1, (8, 8), (4, 4), window(2)), (1, 3, 4, 4), False),
        (op.Convolution(1, 1, 1, 1, (8, 8), (4, 3), window(2)), (1, 3, 4, 3), True),
        (op.Convolution(1, 1, 1, 1, (8, 8), (16, 16), window(2), transposed=True), (1, 3, 16, 16), False),
        (op.Convolution(1, 1, 1, 1, (8, 8), (15, 16), window(2), transposed=True), (1, 3, 15, 16), True),
        (op.Pooling("max", 1, 2, window(2)), (1, 3, 4, 4), False),
        (op.Pooling("max", 1, 2, window(2)), (1, 3, 3, 3), True),
        (op.Pooling("max", 1, 2), (1, 3, 4, 4), True),
        (op.Slicing((), ()), (1, 2, 8, 8), False),
        (op.Slicing((), ()), (1, 3, 8, 7), True),
        (op.Indexing(), (1, 3, 7), True),
        (op.Copy(), (1, 3, 4, 16), False),
    ],
)
def test_what_may_crop_a_square_picture(record, shape, crops):
    sketch = Sketch()
    sketch.node(record, sketch.input(1, 3, 8, 8), shape=shape)
    assert _may_crop(sketch.flow().graph) is crops


@pytest.mark.parametrize("size", ["H,W", "16,16"])
@pytest.mark.parametrize(
    "options", [{"input": "16x16", "extension": 0}, {"block": "8x8", "extension": 4}, {"block": "8x8"}]
)
def test_a_crop_to_half_the_size_is_no_scale(size, options):
    proto = model(f"(float[1,3,{size}] x) => (float[] y)", "y = Conv (x, w)", w=(3, 3, 9, 9))
    geometry = placed(proto, **options).geometry
    assert (geometry.scale, geometry.patch, geometry.covered) == (("1", "1"), (16, 16), (8, 8))


@pytest.mark.parametrize(
    ("text", "size", "scale", "covered"),
    [
        ("a = Conv <strides=[2,2]> (x, w)", (1, 3, 7, 11), "1/2", (11, 7)),
        ("a = ConvTranspose <strides=[3,3]> (x, w)", (1, 3, 48, 72), "3", (72, 48)),
        ("a = Conv (x, w)", (1, 3, 14, 22), "1", (22, 14)),
    ],
)
def test_strides_show_the_scale_of_a_model_that_holds_to_its_size(text, size, scale, covered):
    proto = model(
        "(float[1,3,16,24] x) => (float[] y)", f"{text}  y = Reshape (a, s)", w=(3, 3, 3, 3), s=ints(*size)
    )
    geometry = placed(proto).geometry
    assert (geometry.scale, geometry.covered) == ((scale, scale), covered)
