"""A module on one value, whose layers `a`, `b` and `c` cost 1, 10 and 100 MACs."""

import torch
from torch import nn

from nncomplexity import profile
from tests.torch_frontend.conftest import Net

X = torch.zeros(1, 1)


def counted(function, x=X, scope=None, convention="core", **attributes):
    layers = {name: nn.Linear(1, width, bias=False) for name, width in zip("abc", (1, 10, 100), strict=True)}
    return profile(Net(function, **layers, **attributes), (x,), convention=convention, scope=scope).models[0]


def ends(report):
    return report.paths.cheapest.macs if report.paths else report.macs, report.macs, report.gaps
