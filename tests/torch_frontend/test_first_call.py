"""Parameters are those that a module holds after its first call."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from nncomplexity import profile

pytestmark = pytest.mark.filterwarnings("ignore")
PICTURE = torch.zeros(1, 3, 8, 8)


def conv():
    return nn.Conv2d(3, 4, 3, padding=1, bias=False)


def into_a_held_layer(net):
    net.merged.weight.data = net.a.weight.data + 2 * net.b.weight.data


def into_a_new_layer(net):
    net.merged = conv()
    net.merged.weight.data.copy_(net.a.weight + 2 * net.b.weight)


def into_a_new_parameter(net):
    net.merged.weight = nn.Parameter(net.a.weight + 2 * net.b.weight)


def from_nothing(net):
    net.merged = conv()


@pytest.mark.parametrize("merge", [into_a_held_layer, into_a_new_layer, into_a_new_parameter, from_nothing])
def test_branches_that_the_first_call_merges_are_gone(merge, net):
    def run(net, x):
        if hasattr(net, "a"):
            merge(net)
            del net.a, net.b
        return net.merged(x)

    module = net(run, a=conv(), b=conv(), merged=conv())
    (found,) = profile(module, PICTURE).models
    deployed = copy.deepcopy(module)
    deployed(PICTURE)
    assert found.parameters == sum(parameter.numel() for parameter in deployed.parameters()) == 108
    assert (found.macs, found.conv_layers, found.unused_parameters, found.precision) == (6912, 1, 0, "32 (F)")
    assert sum(parameter.numel() for parameter in module.parameters()) == 3 * 108


def test_a_layer_that_the_first_call_builds_is_counted(net):
    def run(net, x):
        if net.late is None:
            net.late = nn.Conv2d(x.shape[1], 5, 1)
        return net.late(x)

    (found,) = profile(net(run, late=None), PICTURE).models
    assert (found.parameters_by_use, found.conv_layers, found.macs) == ({"weights": 15, "biases": 5}, 1, 960)


@pytest.mark.parametrize(("drops", "parameters"), [(True, 108), (False, 216)])
def test_a_merged_kernel_in_a_plain_attribute_counts_only_in_place_of_its_branches(drops, parameters, net):
    def run(net, x):
        if net.kernel is None:
            net.kernel = net.a.weight + net.b.weight
            if drops:
                del net.a, net.b
        return F.conv2d(x, net.kernel)

    report = profile(net(run, a=conv(), b=conv(), kernel=None), PICTURE)
    assert (report.parameters, report.conv_layers) == (parameters, 1)


def test_a_layer_that_is_only_put_elsewhere_still_counts(net):
    def run(net, x):
        if hasattr(net, "a"):
            net.aside.append(net.a)
            del net.a
        return net.aside[0](x)

    assert profile(net(run, a=conv(), aside=[]), PICTURE).parameters == 108
