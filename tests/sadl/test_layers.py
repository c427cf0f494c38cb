"""Each kind of layer, against shapes and MACs worked out by hand."""

import numpy as np
import pytest

from nncomplexity.support.errors import InputError
from tests.sadl.writer import END, Writer

X = (1, 6, 10, 4)
SIZE = 6 * 10 * 4
WINDOW = ([1, 2, 4, 1], [1, 3, 2, 1], [1, 0, 1, 0])


def resize(f, x, operand, numbers, mode):
    return f.layer("Resize", [x, f.sizes(*numbers)], operand, 0, mode, 0)


# How to add the layer to the input X; its output's shape, its MACs and its parameters.
LAYERS = {
    "conv": (lambda f, x: f.conv(x, f.ones(3, 1, 4, 5)), (1, 4, 10, 5), 4 * 10 * 60, 60),
    "strided groups": (
        lambda f, x: f.conv(x, f.ones(3, 3, 2, 6), (2, 1), (1, 0, 1, 2), 2),
        (1, 3, 10, 6),
        3 * 10 * 108,
        108,
    ),
    "two pads": (
        lambda f, x: f.layer("Conv2D", [x, f.ones(3, 5, 4, 1)], [1, 1], [1, 2], 1, 0),
        (1, 6, 10, 1),
        60 * 60,
        60,
    ),
    "transposed": (
        lambda f, x: f.layer("Conv2DTranspose", [x, f.ones(3, 2, 7, 4)], [2, 3], [1, 0, 1, 0], [1, 0], 0),
        (1, 12, 29, 7),
        60 * 168,
        168,
    ),
    "matmul": (lambda f, x: f.layer("MatMul", [x, f.ones(4, 3)], 0), (1, 6, 10, 3), SIZE * 3, 12),
    "lone bias": (lambda f, x: f.layer("BiasAdd", [x, f.ones(4)]), X, 0, 4),
    "channel offsets": (lambda f, x: f.layer("Add", [x, f.ones(1, 4)]), X, 0, 4),
    "channel scales": (lambda f, x: f.layer("Mul", [x, f.ones(4, 1, 1)], 0), X, SIZE, 4),
    "literal factor": (lambda f, x: f.layer("Mul", [x, f.ones(1)], 0), X, SIZE, 0),
    "one slope": (lambda f, x: f.layer("PReLU", [x, f.ones(1, 1, 1)]), X, SIZE, 1),
    "slopes": (lambda f, x: f.layer("PReLU", [x, f.ones(4, 1, 1)]), X, SIZE, 4),
    "leaky": (lambda f, x: f.layer("LeakyRelu", [x, f.ones(1)]), X, SIZE, 0),
    "bounds": (lambda f, x: f.layer("Minimum", [f.layer("Maximum", [x, f.ones(1)]), f.ones(1)]), X, 0, 0),
    "floor": (lambda f, x: f.layer("Abs", [f.layer("Floor", [x])]), X, 0, 0),
    "difference": (lambda f, x: f.layer("Sub", [x, f.ones(4, 1, 1)]), X, 0, 4),
    "clip": (lambda f, x: f.layer("Clip", [x, f.const(0), f.const(255)]), X, 0, 0),
    "shift": (lambda f, x: f.layer("BitShift", [x, f.ones(4)], 1), X, 0, 0),
    "global pool": (lambda f, x: f.layer("GlobalAveragePool", [x]), (1, 1, 1, 4), 0, 0),
    "depth to space": (lambda f, x: f.layer("Depth2Space", [x], 2), (1, 12, 20, 1), 0, 0),
    "gather": (lambda f, x: f.layer("Gather", [x, f.sizes(0, 2, 2)], -1, b"\0"), (1, 6, 10, 3), 0, 0),
    "gather one": (lambda f, x: f.layer("Gather", [x, f.sizes(2)], 3, b"\1"), (1, 6, 10), 0, 0),
    "gather elements": (
        lambda f, x: f.layer("GatherElements", [x, f.ones(1, 6, 10, 2)], 3),
        (1, 6, 10, 2),
        0,
        0,
    ),
    "fused matmul": (
        lambda f, x: f.layer(
            "FusedMatMulAdaptQuant",
            [f.layer("Flatten", [x], 1), f.const(np.ones((SIZE, 3)), pack=8)],
            *(0, b"\1", 30, bytes(60), 0, 3, bytes(6)),
        ),
        (1, 3),
        SIZE * 3,
        SIZE * 3,
    ),
    "relu": (lambda f, x: f.layer("Identity", [f.layer("Relu", [x])]), X, 0, 0),
    "where": (lambda f, x: f.layer("Where", [f.layer("Compare", [x, f.ones(1)], 2), f.ones(1), x]), X, 0, 0),
    "max pool": (lambda f, x: f.layer("MaxPool", [x], *WINDOW), (1, 3, 3, 4), 0, 0),
    "average pool": (lambda f, x: f.layer("AveragePool", [x], *WINDOW), (1, 3, 3, 4), 0, 0),
    "mean": (lambda f, x: f.layer("ReduceMean", [x], [1, 2], b"\0"), (1, 4), 0, 0),
    "kept mean": (lambda f, x: f.layer("ReduceMean", [x], [-1], b"\1"), (1, 6, 10, 1), 0, 0),
    "concat": (lambda f, x: f.layer("Concat", [x, x, x, f.sizes(3)]), (1, 6, 10, 12), 0, 0),
    "reshape": (lambda f, x: f.layer("Reshape", [x, f.sizes(1, -1, 8)]), (1, 30, 8), 0, 0),
    "old reshape": (lambda f, x: f.layer("Reshape", [x, f.sizes(-1, -1, 40)]), (1, 6, 40), 0, 0),
    "flatten": (lambda f, x: f.layer("Flatten", [x], 2), (1, 6, 40), 0, 0),
    "transpose": (lambda f, x: f.layer("Transpose", [x, f.sizes(-1, 3, 1, 2)]), (1, 4, 6, 10), 0, 0),
    "expand": (lambda f, x: f.layer("Expand", [f.input(1), f.layer("Shape", [x])]), X, 0, 0),
    "tile": (lambda f, x: f.layer("Tile", [x, f.sizes(1, 2, 1, 3)]), (1, 12, 10, 12), 0, 0),
    "slice": (lambda f, x: f.layer("Slice", [x], 1, -1, 3, END, 0, 1), (1, 4, 7, 1), 0, 0),
    "slice of a vector": (
        lambda f, x: f.layer("Slice", [f.layer("Flatten", [x], 1)], 0, END, 0, END, 5, 25),
        (1, 20),
        0,
        0,
    ),
    "pad": (lambda f, x: f.layer("Pad", [x, f.ones(1)], 0, 1, 2, 3, 5), (1, 10, 17, 4), 0, 0),
    "reflect": (lambda f, x: f.layer("Pad", [x], 1, 1, 0, 0, 0), (1, 7, 10, 4), 0, 0),
    "scatter": (
        lambda f, x: f.layer("ScatterND", [x, f.input(1, 2, 2, 1), f.const(np.zeros((2, 2, 1, 4)))]),
        X,
        0,
        0,
    ),
    "bilinear": (lambda f, x: resize(f, x, 2, (1, 1, 2, 3), 0), (1, 12, 30, 4), 4 * 6 * SIZE, 0),
    "nearest": (lambda f, x: resize(f, x, 2, (1, 1, 2, 2), 1), (1, 12, 20, 4), 0, 0),
    "bicubic sizes": (lambda f, x: resize(f, x, 1, (1, 4, 12, 20), 2), (1, 12, 20, 4), 16 * 4 * SIZE, 0),
    "grid": (lambda f, x: f.layer("GridSample", [x, f.input(1, 7, 2, 5)], 1, 1, 0), (1, 5, 7, 4), 4 * 140, 0),
    "nearest grid": (
        lambda f, x: f.layer("GridSample", [x, f.input(1, 7, 2, 5)], 0, 0, 0),
        (1, 5, 7, 4),
        0,
        0,
    ),
}


@pytest.mark.parametrize("element", ["float32", "int16", "int32"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(count, name, element):
    add, shape, macs, parameters = LAYERS[name]
    file = Writer(element=element)
    add(file, file.input(*X))
    report = count(file)
    assert report.complete
    assert (report.geometry.output_shapes, report.macs, report.parameters) == ([shape], macs, parameters)


@pytest.mark.parametrize("name", ["conv", "transposed", "grid", "bilinear", "channel scales"])
def test_the_order_of_axes_costs_no_memory(count, name):
    add, shape, _, _ = LAYERS[name]
    file = Writer()
    add(file, file.input(*X))
    memory = count(file).memory
    assert (memory.nodes, memory.bytes) == (1, 2 * (SIZE + 70 * (name == "grid") + np.prod(shape)))


def test_a_comparison_is_held_in_the_type_of_the_model(count):
    file = Writer(element="int32")
    file.layer("Compare", [file.input(*X), file.ones(1)], 0)
    assert count(file).memory.bytes == 2 * 4 * SIZE


@pytest.mark.parametrize(("element", "scale"), [("float32", 1), ("int16", 1024), ("int32", 1024)])
@pytest.mark.parametrize(
    ("category", "values"),
    [
        ("masks", np.tri(6, 10)),
        ("coordinate grids", np.add.outer(np.zeros(6), np.linspace(-1, 1, 10))),
        (None, np.random.default_rng(0).normal(size=(6, 10))),
    ],
)
def test_masks_and_grids_are_no_parameters_in_any_type(count, element, scale, category, values):
    file = Writer(element=element)
    file.layer(
        "Add", [file.input(1, 6, 10, 1), file.const(values.reshape(1, 6, 10, 1) * scale, quantizer=10)]
    )
    report = count(file)
    assert (report.parameters, report.not_parameters) == ((0, {category: 60}) if category else (60, {}))


def test_version_3_slices_channels(count):
    file = Writer(version=3)
    file.layer("Slice", [file.input(*X)], 1, END)
    assert count(file).geometry.output_shapes == [(1, 6, 10, 3)]


def test_scales_follow_their_quantizer(count):
    file = Writer()
    file.layer("Resize", [file.input(*X), file.const([4, 4, 2, 2], quantizer=2)], 2, 0, 0, 0)
    assert count(file).geometry.output_shapes == [(1, 3, 5, 4)]


@pytest.mark.parametrize(("pad", "notes"), [(1, 0), (0, 1)])
def test_version_2_says_where_its_own_library_gave_other_sizes(count, pad, notes):
    file = Writer(version=2)
    file.conv(file.input(*X), file.ones(3, 3, 4, 1), pads=[pad] * 4)
    assert len([note for note in count(file).notes if "version 2" in note]) == notes


def test_a_slice_without_a_meaning_is_unknown(count):
    file = Writer()
    file.layer("Slice", [file.input(1, 6, 4)], 0, 3, 0, END, 0, END)
    assert not count(file).complete


def test_a_bias_stays_apart_from_a_layer_that_others_read(count):
    file = Writer()
    conv = file.conv(file.input(*X), file.ones(1, 1, 4, 1))
    file.layer("Add", [file.layer("BiasAdd", [conv, file.ones(1)]), conv])
    report = count(file)
    assert (report.memory.nodes, report.parameters) == (3, 5)


def test_an_output_is_nhwc_whatever_its_sizes(count):
    file = Writer()
    file.layer("Reshape", [file.input(24), file.sizes(1, 3, 8, 1)])
    geometry = count(file).geometry
    assert (geometry.covered, geometry.chroma) == ((8, 3), "400")


def test_a_shared_kernel_is_one_layer_and_names_may_repeat(count):
    file = Writer()
    kernel = file.ones(1, 1, 4, 4, name="same")
    file.conv(file.conv(file.input(*X, name="same"), kernel, name="same"), kernel, name="")
    report = count(file)
    assert (report.conv_layers, report.conv_calls, report.parameters, report.macs) == (1, 2, 16, 2 * 4 * SIZE)
    assert [row.name for row in report.layers] == ["same#2", "Conv2D_3"]


def test_weights_are_used_in_the_type_of_the_model(count):
    file = Writer(element="float32")
    file.layer("MatMul", [file.input(4), file.const(np.ones((4, 2)), element="int16")], 0)
    assert count(file).precision == "32 (F)"


@pytest.mark.parametrize(
    ("add", "problem"),
    [
        (lambda f, x: f.conv(x, f.ones(1, 1, 3, 2)), "takes 3 channels, but gets 4"),
        (lambda f, x: f.conv(x, f.ones(4, 2)), "needs 4 axes"),
        (lambda f, x: f.layer("Concat", [x, x, f.sizes(1)]), "last axis only"),
        (lambda f, x: f.layer("Slice", [x], 0, END, 0, END, 3, 2), "empty"),
        (lambda f, x: f.layer("Add", [x, f.ones(3)]), "cannot broadcast"),
        (lambda f, x: f.layer("Tile", [x, f.sizes(2, 2)]), "do not fit"),
        (lambda f, x: f.layer("Tile", [x, f.const([1, END, 1, 1], element="int32")]), "32-bit"),
    ],
)
def test_a_layer_that_cannot_run_is_named_with_its_offset(count, add, problem):
    file = Writer()
    add(file, file.input(*X))
    with pytest.raises(InputError, match=f"at byte {len(file.bytes()) - len(file.layers[-1])} .*{problem}"):
        count(file)
