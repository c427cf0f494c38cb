"""Weights inside tensor subclasses, and weights under autocast."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only

from nncomplexity import profile

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = torch.ones(5, 64)


class Coded(torch.Tensor):
    """Looks like floats, and holds integers with a scale."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, codes, scale, shape):
        return torch.Tensor._make_wrapper_subclass(cls, shape, dtype=scale.dtype)

    def __init__(self, codes, scale, shape):
        self.codes, self.scale = codes, scale

    def values(self):
        is_packed = self.codes.shape != self.shape
        return (torch.cat([self.codes & 15, self.codes >> 4]) if is_packed else self.codes) * self.scale

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.detach.default:
            return cls(args[0].codes, args[0].scale, args[0].shape)
        return func(*tree_map_only(Coded, Coded.values, args), **(kwargs or {}))


def coded_layer(bits):
    codes = torch.arange(32 * 64 * bits // 8).remainder(2).mul(17).to(torch.uint8).view(-1, 64)
    layer = nn.Linear(64, 32)
    layer.weight = nn.Parameter(Coded(codes, torch.full((32, 1), 0.5), (32, 64)), requires_grad=False)
    return layer


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    "run",
    [
        lambda n, x: n.fc(x),
        lambda n, x: x @ n.fc.weight.t() + n.fc.bias,
        lambda n, x: F.linear(x, n.fc.weight.values(), n.fc.bias),
    ],
)
def test_a_wrapped_weight_counts_once_in_the_type_of_its_codes(run, bits, net):
    (found,) = profile(net(run, fc=coded_layer(bits)), ROWS).models
    assert (found.macs, found.parameters, found.unused_parameters) == (5 * 2048, 2048 + 32, 0)
    assert (found.precision, found.parameter_bits) == (f"{bits} (I)", 2048 * bits + 32 * 32)


@pytest.mark.parametrize("run", [lambda n, x: n.fc(x), lambda n, x: x @ n.fc.weight.t()])
def test_the_values_of_a_wrapped_weight_can_be_read(run, net):
    assert profile(net(run, fc=coded_layer(8)), ROWS, sparse=True).models[0].macs == 5 * 1024


def test_work_on_an_activation_that_the_model_wraps_is_counted(net):
    def run(net, x):
        y = net.first(x)
        return net.second(Coded(y.to(torch.int8), y.abs().amax(), y.shape))

    (found,) = profile(
        net(run, first=nn.Linear(64, 8), second=nn.Linear(8, 3)), ROWS, convention="core"
    ).models
    assert (found.macs, found.preparation_macs, found.parameters) == (5 * (512 + 24), 0, 520 + 27)


def test_torchao(net):
    quantization = pytest.importorskip("torchao.quantization")
    module = nn.Sequential(nn.Linear(64, 32))
    quantization.quantize_(module, quantization.Int8WeightOnlyConfig())
    report = profile(module, ROWS)
    assert (report.models[0].macs, report.parameters, report.precision) == (5 * 2048, 2080, "8 (I)")


@pytest.mark.parametrize(("weights", "precision"), [("qint8", "8 (I)"), ("qfloat8", "8 (F)")])
def test_quanto(weights, precision):
    quanto = pytest.importorskip("optimum.quanto")
    module = nn.Sequential(nn.Linear(64, 32))
    quanto.quantize(module, weights=getattr(quanto, weights))
    quanto.freeze(module)
    report = profile(module, ROWS)
    assert (report.models[0].macs, report.parameters, report.precision) == (5 * 2048, 2080, precision)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_autocast_narrows_the_layers_inside_it(device, dtype, net):
    def run(net, x):
        with torch.autocast(device, dtype):
            y = net.inside(x)
            with torch.autocast(device, enabled=False):
                y = net.exempt(y.float())
        return net.after(y)

    before = dict(vars(torch.autocast))
    module = net(run, inside=nn.Linear(64, 8), exempt=nn.Linear(8, 4), after=nn.Linear(4, 2))
    assert profile(module, ROWS).models[0].weights_by_precision == {"16 (F)": 512, "32 (F)": 32 + 8}
    assert before.items() <= dict(vars(torch.autocast)).items()
    assert module(ROWS).dtype is torch.float32 and not torch.is_autocast_enabled("cuda")


def test_autocast_as_a_decorator_in_a_file(tmp_path):
    lines = ["import torch", "class Net(torch.nn.Conv2d):", " def __init__(self): super().__init__(3, 3, 1)"]
    lines += [" @torch.cuda.amp.autocast()", " def forward(self, x): return super().forward(x)"]
    (tmp_path / "mixed.py").write_text("\n".join(lines))
    assert profile(f"{tmp_path / 'mixed.py'}:Net", input="16x16").precision == "16 (F)"


def test_wrapped_weights_have_no_coded_size():
    report = profile(coded_layer(8), ROWS, coded_size=True)
    assert report.coded_size is None and "tensor subclasses" in " ".join(report.gaps)
