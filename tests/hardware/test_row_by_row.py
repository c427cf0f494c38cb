"""The rows that we keep are enough to give the framework's output, and none of them is spare."""

from collections import Counter

import numpy as np
import onnx
import pytest

from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options
from tests.border.networks import Net
from tests.hardware.executor import Executor, Rows
from tests.hardware.networks import StreamedNet
from tests.onnx_models import FIXTURES


def assert_just_enough(proto, **options):
    count = count_model(proto, make_options(options))
    kept = count.line_buffers()
    assert (kept.obstacle, kept.bound) == ("", "")
    layouts = {
        tensor.name: Rows(*field[0][1]) for tensor, field in count.follow(count.flow).trace.fields.items()
    }
    for buffer in kept.buffers:
        axis, rows, below = layouts[buffer.tensor.name]
        layouts[buffer.tensor.name] = Rows(
            axis, max(rows, buffer.height), below * rows // max(rows, buffer.height)
        )
    capacities = Counter()
    for buffer in kept.buffers:
        capacities[buffer.tensor.name] += buffer.rows * layouts[buffer.tensor.name].count // buffer.height
    random = np.random.default_rng(0)
    feeds = {each.name: random.random(each.shape, np.float32) for each in count.flow.graph.inputs}
    executor = Executor(proto, feeds, layouts)

    outputs = executor.run(capacities)
    assert outputs is not None
    for output, expected in zip(outputs, executor.expected, strict=True):
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5)
    row_bytes = {name: executor.values[name].nbytes // layouts[name].count for name in capacities}
    assert count.report().line_buffer_bytes == sum(
        rows * row_bytes[name] for name, rows in capacities.items()
    )
    for name in capacities:
        assert executor.run(capacities - Counter([name])) is None, f"{name} keeps a spare row"


@pytest.mark.parametrize("seed", range(200))
def test_random_networks(seed):
    assert_just_enough(StreamedNet(seed, 96, 32).proto)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("luma_filter", {"input": "16x32"}),
        ("luma_filter_large", {"input": "16x48"}),
        ("chroma_filter", {"input": "32x64"}),
        ("super_resolution", {"input": "16x32"}),
        ("codec_decoder", {"input": "64x512"}),
        ("loop_filter", {"input": "16x192", "pack": 2}),
    ],
)
def test_fixtures(name, options):
    assert_just_enough(onnx.load(FIXTURES / f"{name}.onnx"), **options)


def test_luma_waits_for_half_size_chroma():
    net = Net(1, 1, 96, 32)
    net.inputs["uv"] = (1, 2, 48, 16)
    chroma = net.conv("uv", (2, 4), (5, 3))
    luma = net.op("Add", net.conv("x", (1, 4)), net.op("Resize", chroma, "", [1.0, 1.0, 2.0, 2.0]))
    assert_just_enough(net.model(net.conv(luma, (4, 1)), net.conv(chroma, (4, 2))))
