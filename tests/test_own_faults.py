"""A fault in a rule is not the model's, and geometry must not answer it by padding."""

import numpy as np
import pytest

from nncomplexity import InputError, profile
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.graph.model import ShapeError
from tests.onnx_models import convolution, ints, model


def faulty(*arguments):
    raise TypeError("our own")


def test_a_fault_in_an_onnx_rule_comes_through(monkeypatch):
    monkeypatch.setitem(RULES, "Conv", RULES["Conv"]._replace(lower=faulty))
    with pytest.raises(TypeError, match="our own"):
        profile(convolution(1, 1), input="64x64")


@pytest.mark.parametrize(
    "node",
    ["y = Concat (x, x)", "y = Cast (x)", "y = Slice (x, zero, zero, zero, zero)", "y = DepthToSpace (x)"],
)
def test_a_malformed_node_is_bad_input_at_every_size(node):
    with pytest.raises(InputError, match=r"node 'y'.*is not valid") as raised:
        profile(model("(float[1,4,H,W] x) => (float[] y)", node, zero=ints(0)), input="64x64")
    assert not isinstance(raised.value, ShapeError)


def test_a_position_outside_a_sequence_is_bad_input():
    text = "s = SequenceConstruct (x) y = SequenceAt (s, one)"
    with pytest.raises(InputError, match="position 1 of 1"):
        profile(model("(float[1,1,8,8] x) => (float[] y)", text, one=np.int64(1)))


def test_a_fault_in_a_pytorch_rule_passes_the_models_own_handlers(monkeypatch):
    torch = pytest.importorskip("torch")
    from nncomplexity.frontends.torch.rules import convolutions

    class Forgiving(torch.nn.Conv2d):
        def forward(self, x):
            try:
                return super().forward(x)
            except Exception:
                return x

    monkeypatch.setattr(convolutions, "describe", faulty)
    with pytest.raises(TypeError, match="our own"):
        profile(Forgiving(3, 3, 1), shape="1x3x8x8")


def test_an_axis_that_a_tensor_lacks_is_the_models_fault():
    torch = pytest.importorskip("torch")

    class Wrong(torch.nn.Module):
        def forward(self, x):
            return x.sum(7)

    with pytest.raises(InputError, match="IndexError"):
        profile(Wrong(), shape="1x3x8x8")
