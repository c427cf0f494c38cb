"""A module and both of its ONNX exports have the same MACs under `core`."""

import pytest
import torch

from fixtures.models.networks import NETWORKS
from tests.versions import DYNAMO

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("build", NETWORKS)
def test_module_and_exports_agree(build, count, tmp_path):
    module, example = build()
    expected = count(module, *example)
    assert expected.complete and expected.macs
    for dynamo in DYNAMO:
        path = tmp_path / f"{dynamo}.onnx"
        torch.onnx.export(module.eval(), example, path, dynamo=dynamo, verbose=False)
        exported = count(path)
        assert (exported.macs, exported.complete) == (expected.macs, True)
