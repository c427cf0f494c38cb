"""Converted models, against their ONNX twins and against formulas."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.sadl.build import build
from nncomplexity.api.counting import count_model, stored_parameters
from nncomplexity.frontends.sadl.model import SadlModel
from nncomplexity.frontends.sadl.reader import read_network
from nncomplexity.options import make_options
from tests.sadl.networks import hop, intra_predictor, loop_filter
from tests.sadl.twins import Twins
from tests.sadl.writer import Writer

BLOCKS = {"input": "3840x2160", "block": "128x128", "extension": 8}


def rows(report):
    return [(row.module, row.macs, row.parameters) for row in report.layers]


@pytest.mark.parametrize("version", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("element", "precision", "share"),
    [("float32", "32 (F)", 1), ("int16", "16 (I)", 2), ("int32", "32 (I)", 1)],
)
def test_a_filter_equals_its_twin(count, tmp_path, version, element, precision, share):
    twin, ours = (count(path, **BLOCKS) for path in loop_filter(version, element).save(tmp_path / "filter"))
    weights = 9 * 7 * 16 + 2 * 16 * 32 + 9 * 16 * (16 if version == 2 else 1) + 9 * 16 * 6
    assert ours.macs == 72 * 72 * (weights + 16 + 32)
    assert ours.parameters == weights + (16 + 32 + 16 + 16 + 6) + 1
    assert (ours.framework, ours.precision, ours.conv_layers) == ("SADL", precision, 5)
    assert ours.kmac_per_pixel == ours.macs / 128**2 / 1000
    assert (rows(ours), ours.other_operations) == (rows(twin), twin.other_operations)
    assert [share * size for size in ours.memory.curve] == twin.memory.curve


@pytest.mark.parametrize(
    "options",
    [{"input": "1080p"}, {"block": "64x32", "extension": 4}, {"input": "4K", "pack": 2}, {"scope": "body"}],
)
def test_geometry_is_as_for_onnx(count, tmp_path, options):
    twin, ours = (count(path, **options) for path in loop_filter().save(tmp_path / "filter"))
    assert ours.complete and rows(ours) == rows(twin)
    assert (ours.kmac_per_pixel, ours.macs_per_picture) == (twin.kmac_per_pixel, twin.macs_per_picture)


def test_hop_equals_its_twin(count, tmp_path):
    twin, ours = (count(path, **BLOCKS) for path in hop().save(tmp_path / "hop"))
    assert (ours.conv_layers, ours.fc_layers, ours.parameters) == (174, 0, twin.parameters)
    assert (rows(ours), ours.kmac_per_pixel) == (rows(twin), twin.kmac_per_pixel)


PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(PAIRS, PAIRS, PAIRS, st.lists(st.integers(0, 2), min_size=4, max_size=4), st.booleans())
def test_convolutions_have_the_shapes_that_onnxruntime_gives(widths, kernel, strides, pads, transposed):
    net = Twins()
    x = net.input("x", 2 * widths[0], 7, 10)
    if transposed:
        net.conv_transpose("up", x, widths[1], kernel, strides, pads, [stride - 1 for stride in strides])
    else:
        net.conv("down", x, 2 * widths[1], kernel, strides, 2, pads)
    session = onnxruntime.InferenceSession(net.onnx().SerializeToString())
    (result,) = session.run(None, {"x": np.zeros((1, x.channels, 7, 10), np.float32)})
    model = SadlModel(read_network(net.sadl.bytes(), "twin"), "twin")
    assert model.lower({"x": (1, 7, 10, x.channels)}).outputs[0].shape == result.transpose(0, 2, 3, 1).shape


@pytest.mark.parametrize("version", [4, 5])
def test_an_intra_predictor_is_charged_for_its_stored_values(count, version):
    file = intra_predictor(version).sadl
    dense, sparse = count(file, block="4x4"), count(file, block="4x4", sparse=True)
    assert dense.macs == 64 * 128 + 128 * 128 + 128 * 16 + 2 * 128
    assert sparse.macs == 16 * 128 + 16 * 128 + 128 * 16 + 2 * 128
    assert sparse.kmac_per_pixel == sparse.macs / 16 / 1000
    assert (sparse.parameters, sparse.fc_layers) == (64 * 128 + 128 * 128 + 128 * 16 + 272, 3)


def test_zeros_inside_a_stored_pack_are_charged(count):
    file = Writer()
    file.layer("MatMul", [file.input(16), file.const(np.eye(16, 3), pack=8)], 0)
    assert count(file, sparse=True).macs == 3 * 8


@pytest.mark.parametrize("storage", [{}, {"transposed": True}, {"pack": 1}, {"pack": 4}])
@pytest.mark.parametrize("element", ["int16", "int32", "float32"])
def test_values_are_the_stored_ones(saved, element, storage):
    random = np.random.default_rng(1)
    matrix = random.integers(-30000, 30000, (16, 5)) * (random.random((16, 5)) < 0.2) * [1, 1, 0, 1, 1]
    file = Writer(element=element)
    file.layer("MatMul", [file.input(16), file.const(matrix, quantizer=11, **storage)], 0)
    (tensor,) = stored_parameters(saved(file), make_options({})).parameters.tensors
    assert tensor.values().dtype == element and np.array_equal(tensor.values(), matrix.astype(element))


def test_a_grid_input_follows_the_picture(count):
    file = Writer()
    file.layer("GridSample", [file.input(1, 8, 16, 3), file.input(1, 16, 2, 8)], 1, 1, 0)
    assert count(file, input="64x48").geometry.output_shapes == [(1, 48, 64, 3)]


def test_a_size_of_zero_is_open(count):
    file = Writer()
    file.conv(file.input(1, 0, 0, 1), file.ones(1, 1, 1, 1))
    assert count(file, input="64x48").macs == 64 * 48


def test_a_layer_named_after_the_models_output_keeps_its_module(count):
    file = Writer()
    file.conv(file.input(1, 4, 4, 1), file.ones(1, 1, 1, 2, name="tail.2.weight"), name="781")
    assert count(file, scope="tail").macs == 32


def test_the_fixtures_are_those_that_their_script_builds(tmp_path):
    build(tmp_path)
    for name in ("filter.sadl", "filter.onnx", "intra_4x4.sadl"):
        kept = Path(__file__).parents[2] / "fixtures" / "sadl" / name
        fresh, old = (count_model(path, make_options({})) for path in (tmp_path / name, kept))
        assert fresh.report() == old.report()
