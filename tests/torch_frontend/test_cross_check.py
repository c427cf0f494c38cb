import msgspec
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nncomplexity.analyses.crosscheck import explain
from nncomplexity.analyses.crosscheck.run import cross_check
from nncomplexity.frontends.torch.load import load_torch
from nncomplexity.options import Options
from nncomplexity.report.crosscheck import CrossCheck, OperatorCheck
from nncomplexity.views.crosscheck import cross_check_blocks

pytestmark = pytest.mark.filterwarnings("ignore")


def checked(module, shape, convention="nnvc"):
    return cross_check(load_torch(module, None, None, Options()), {"input": shape}, convention)


def test_every_difference_is_explained(net):
    def run(m, x):
        m.conv.weight.data *= 2
        m.unused(x)
        y = F.conv2d(m.norm(m.conv(x)), (m.root @ m.root)[:, :, None, None])
        y = F.interpolate(m.same(y) * 2, scale_factor=2, mode="bicubic")
        y = F.scaled_dot_product_attention(y, y, y)
        return m.row @ y, torch.einsum("bchw,oc->bohw", y, m.mix)

    layers = {
        "conv": nn.Conv2d(3, 4, 1),
        "unused": nn.Conv2d(3, 1, 1),
        "same": nn.Conv2d(4, 4, 3, padding="same"),
    }
    weights = {"mix": nn.Parameter(torch.ones(4, 4)), "row": nn.Parameter(torch.ones(2, 16))}
    weights["root"] = nn.Parameter(torch.ones(4, 4))
    model = net(run, norm=nn.BatchNorm2d(4), **layers, **weights)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    check = checked(model, (1, 3, 8, 8))

    found = {each.operator: each for each in check.operators}
    assert (found["conv"].ours, found["conv"].fvcore) == (64 * (12 + 3 + 16 + 144), 64 * (12 + 16))
    assert {r.text: r.macs for r in found["conv"].reasons} == {
        explain.UNUSED: -192,
        explain.SAME_PADDING: -64 * 144,
    }
    assert {r.text: r.macs for r in found["matmul"].reasons} == {
        explain.PREPARATION: 64,
        explain.BROADCAST: -3 * 512,
    }
    assert (found["batch_norm"].ours, found["batch_norm"].fvcore) == (0, 2 * 256)
    assert [r.text for r in found["scaled_dot_product_attention"].reasons] == [explain.NO_RULE]
    assert [each.operator for each in check.operators if each.unexplained] == []
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())
    assert model.training and not any(module._forward_hooks for module in model.modules())
    assert msgspec.json.decode(msgspec.json.encode(check), type=CrossCheck) == check


def test_the_fvcore_convention_agrees_at_a_size_that_fits():
    model = nn.Sequential(
        nn.Conv2d(3, 64, 9), nn.GroupNorm(2, 64), nn.Upsample(scale_factor=0.5), nn.AdaptiveAvgPool2d(1)
    )
    check = checked(model, (1, 3, 2160, 3840), "fvcore")
    assert (check.is_reduced, check.input_shapes) == (True, {"input": (1, 3, 512, 512)})
    assert check.ours == check.fvcore == 504**2 * 64 * (243 + 5) + 2 * 252**2 * 64
    assert "smaller than" in cross_check_blocks(check)[0].notes[0]


def test_work_inside_an_autograd_function(net):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x @ x

    (check,) = checked(net(lambda m, x: Square.apply(x)), (1, 3, 4, 4)).operators
    assert [(reason.text, reason.macs) for reason in check.reasons] == [(explain.HIDDEN, -3 * 64)]


def test_a_failure_of_fvcore_is_reported():
    check = checked(nn.Conv2d(3, 3, 1, device="meta"), (1, 3, 8, 8))
    assert "fvcore failed" in check.gaps[0]
    assert cross_check_blocks(check)[0].warning


def test_the_view_admits_what_it_cannot_explain():
    check = CrossCheck(
        convention="core", input_shapes={}, is_reduced=False, operators=[OperatorCheck("conv", 5, 7, [])]
    )
    assert [str(cell) for cell in cross_check_blocks(check)[0].rows[0]] == [
        "conv",
        "5",
        "7",
        "+2",
        "not explained",
    ]
