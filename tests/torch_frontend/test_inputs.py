"""Inferred inputs, example arguments, and the modules that operations belong to."""

from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch import nn

from nncomplexity.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")


class TwoFrames(nn.Module):
    def __init__(self):
        super().__init__()
        self.late, self.first = nn.Conv2d(8, 3, 1), nn.Conv2d(6, 8, 1)

    def forward(self, frame, reference, feature=None):
        y = self.first(torch.cat([frame, reference], 1))
        return self.late(y if feature is None else y + self.late(feature).mean())


def test_channels_are_those_that_the_model_takes(count):
    assert count(TwoFrames(), input="8x8").geometry.input_shapes == {
        "frame": (1, 3, 8, 8),
        "reference": (1, 3, 8, 8),
    }
    folded = nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(12, 3, 1))
    assert count(folded, input="8x8").geometry.input_shapes == {"input": (1, 3, 8, 8)}
    assert count(nn.Conv2d(1, 1, 1).half(), input="8x8").memory.bytes == 2 * 64 * 2


def test_shape_feeds_an_optional_argument(count):
    report = count(TwoFrames(), input="8x8", shape="feature=1x8xH/4xW/4")
    assert report.macs == 64 * (48 + 24) + 4 * 24


def test_inputs_that_cannot_be_inferred(count):
    class WithLevel(nn.Conv2d):
        def forward(self, x, level: int):
            return super().forward(x)

    with pytest.raises(InputError, match="'level' is not a tensor"):
        count(WithLevel(3, 3, 1), input="8x8")
    for layer in (nn.Linear(4, 4), nn.Conv3d(1, 1, 1)):
        with pytest.raises(InputError, match="--shape"):
            count(layer, input="8x8")
    assert count(nn.Linear(4, 5), shape="2x4").macs == 40
    with pytest.raises(InputError, match="lazy"):
        count(nn.LazyConv2d(3, 1), input="8x8")


def test_example_arguments_of_any_nesting(net, count):
    @dataclass(frozen=True)
    class Buffer:
        pictures: object
        missing: None = None

    def run(m, frame, buffer, repeats, *, extra):
        for _ in range(repeats):
            frame = m.c(frame)
        return {"out": Buffer([frame, m.c(buffer["ref"].pictures.past), m.c(extra.pop())])}

    def picture(side):
        return torch.ones(1, 3, side, side)

    buffer = {"ref": Buffer(namedtuple("Pair", "past future")(picture(4), None))}
    extra = [picture(2)]
    report = count(
        net(run, c=nn.Conv2d(3, 3, 1)), picture(8), buffer, 2, kwargs={"extra": extra}, input="16x16"
    )
    assert report.macs == 9 * (2 * 256 + 64 + 16)
    assert len(extra) == 1


def test_model_without_inputs(count):
    class Overfitted(nn.Module):
        def __init__(self):
            super().__init__()
            self.latent, self.synthesis = nn.Parameter(torch.ones(1, 7, 6, 8)), nn.Conv2d(7, 3, 1, bias=False)

        def forward(self):
            return self.synthesis(self.latent.round())

    report = count(Overfitted())
    assert (report.macs, report.kmac_per_pixel, report.parameters) == (48 * 21, 0.021, 336 + 21)


def test_automatic_padding(net, count):
    def run(m, x):
        return x + m.up(m.down(x))

    report = count(net(run, down=nn.Conv2d(3, 2, 8, 8), up=nn.ConvTranspose2d(2, 3, 8, 8)), input="20x12")
    assert report.macs == 2 * 6 * 6 * 64
    assert report.geometry.input_shapes == {"input": (1, 3, 16, 24)}


def test_modules_scopes_and_idle_modules(net, count):
    class Part(nn.Module):
        def __init__(self, shared):
            super().__init__()
            self.shared, self.own = shared, nn.Conv2d(3, 3, 3, padding=1)

        def run(self, x):
            return self.own.forward(self.shared(x))

    shared = nn.Conv2d(3, 3, 1)
    parts = {"encoder": Part(shared), "decoder": Part(shared), "spare": nn.Sequential(nn.Conv2d(3, 3, 1))}
    model = nn.DataParallel(net(lambda m, x: m.decoder.run(m.encoder.run(x)), **parts))
    report = count(model, input="8x8")
    assert [layer.module for layer in report.layers] == [
        "encoder.shared",
        "encoder.own",
        "decoder.shared",
        "decoder.own",
    ]
    assert (report.idle_modules, report.unused_parameters) == (["spare"], 12)
    assert count(model, input="8x8", scope="decoder").macs == 64 * 90


def test_layers_in_a_plain_list_and_on_the_meta_device(net, count):
    with torch.device("meta"):
        model = net(lambda m, x: m.layers[1](m.layers[0](x)), layers=[nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)])
    report = count(model, input="8x8")
    assert (report.macs, report.parameters, report.not_parameters) == (64 * 9, 18, {"running statistics": 6})
