"""A module, its exports and its SADL twin pay the same."""

import pytest
import torch
from torch import nn

from fixtures.models.networks import NETWORKS
from nncomplexity import profile
from tests.hardware.modules import MODULES, Net, conv
from tests.sadl import networks
from tests.sadl.twins import Twins
from tests.versions import DYNAMO

pytestmark = pytest.mark.filterwarnings("ignore")


def figures(*source, **options):
    (model,) = profile(*source, **options).models
    assert model.exact and model.traffic_bytes
    return model.traffic_bytes, model.line_buffer_bytes


def assert_exports_agree(module, example, folder):
    expected = figures(module.eval(), example)
    for dynamo in DYNAMO:
        path = folder / f"{dynamo}.onnx"
        torch.onnx.export(module, example, path, dynamo=dynamo, verbose=False)
        assert figures(path) == expected


@pytest.mark.parametrize("build", NETWORKS)
def test_fixtures_and_their_exports(build, tmp_path):
    assert_exports_agree(*build(), tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_modules_and_their_exports(name, tmp_path):
    assert_exports_agree(MODULES[name](), (torch.zeros(1, 4, 48, 32),), tmp_path)


@pytest.mark.parametrize("build", [networks.loop_filter, networks.intra_predictor, lambda: networks.hop(9)])
def test_integer_sadl_files_and_their_twins(build, tmp_path):
    onnx_path, sadl_path = build().save(tmp_path / "twin")
    assert figures(sadl_path) == figures(onnx_path, precision="16 (I)")


def test_a_module_and_its_sadl_twin(tmp_path):
    net = Twins(element="float32")
    x = net.input("x", 4, 48, 32)
    low = net.prelu("act", net.conv("down", x, 8, (3, 3), (2, 2)))
    high = net.conv_transpose("up", low, 4, (4, 4), (2, 2), (1, 1, 1, 1), (0, 0))
    net.add("sum", x, net.conv("last", net.concat("join", [x, high]), 4, (5, 5)))
    module = Net(
        lambda x, down, act, up, last: x + last(torch.cat([x, up(act(down(x)))], 1)),
        *(conv(4, 8, stride=2), nn.PReLU(), nn.ConvTranspose2d(8, 4, 4, 2, 1), conv(8, 4, 5)),
    )
    expected = figures(module, (torch.zeros(1, 4, 48, 32),))
    assert expected[1] and [figures(path) for path in net.save(tmp_path / "twin")] == [expected] * 2
