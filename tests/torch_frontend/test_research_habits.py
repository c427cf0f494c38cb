"""Habits of published networks, each on a small model."""

from contextlib import suppress

import pytest
import torch
from torch import nn

from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options


def test_a_model_that_picks_out_its_colours_gets_a_picture(count):
    def flow(m, first, second):
        start = first.new_zeros(1, 2, *first.shape[2:])
        return m.step(torch.cat([first[:, :3], second[:, :3], start], 1))

    class Pyramid(nn.Module):
        def __init__(self):
            super().__init__()
            self.step = nn.Conv2d(8, 2, 1)

        forward = flow

    report = count(Pyramid(), input="16x8")
    assert set(report.geometry.input_shapes.values()) == {(1, 3, 8, 16)}
    assert report.macs_per_pixel == "16"


def test_channels_that_are_only_read_later_are_kept(count):
    class WithDepth(nn.Module):
        def __init__(self):
            super().__init__()
            self.whole, self.colour = nn.Conv2d(4, 3, 1), nn.Conv2d(3, 3, 1)

        def forward(self, x):
            return self.colour(x[:, :3]) + self.whole(x)

    assert count(WithDepth(), input="16x8").geometry.input_shapes == {"x": (1, 4, 8, 16)}


def decisions(module):
    nodes = count_model(module, make_options({}), (torch.rand(1, 3, 4, 4),)).flow.nodes
    return sum(node.operator == "decision" for node in nodes)


def logged(m, x):
    y = torch.distributions.Normal(0, 1).cdf(m.c(x))
    with torch.no_grad():
        y.mean().item()
    return y


def in_range(m, x):
    if not (x.dim() == 4 and 0 <= x.min() <= x.max() <= 1):
        raise ValueError("not a picture")
    return m.c(x)


@pytest.mark.parametrize("forward", [logged, in_range])
def test_a_check_that_nothing_can_catch_is_no_branch(net, forward):
    assert decisions(net(forward, c=nn.Conv2d(3, 3, 1))) == 0


def tried(m, x):
    try:
        return in_range(m, x)
    except ValueError:
        return m.c(m.c(x))


def suppressed(m, x):
    with suppress(AssertionError):
        assert x.max() < 1
        return x
    return m.c(m.c(x))


@pytest.mark.parametrize("forward", [tried, suppressed])
def test_a_check_that_is_caught_is_charged_its_handler(net, count, forward):
    assert count(net(forward, c=nn.Conv2d(3, 3, 1)), torch.rand(1, 3, 4, 4)).macs == 2 * 9 * 16
