"""Networks behind a dictionary of planes."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional

from fixtures.models.networks import Residual, conv
from nncomplexity.analyses.diagram.outline import outline_of
from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options
from tests.border.networks import Net
from tests.diagram.test_outline import outline

GROUPS = [
    *([f"{kind}_{plane}" for plane in "YUV"] for kind in ("rec", "pred", "bs")),
    ["qp"],
    ["slice"],
    ["ipb"],
]


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        widths = (8, 6, 4, 1, 2, 3)
        self.stems = nn.ModuleList(
            nn.Sequential(conv(len(keys), width, 3), nn.PReLU())
            for keys, width in zip(GROUPS, widths, strict=True)
        )
        self.down = conv(sum(widths), 24, 3, 2)
        self.luma, self.chroma = (
            nn.Sequential(
                *(
                    Residual(conv(width, 40), nn.PReLU(), conv(40, width), conv(width, width, 3))
                    for _ in range(n)
                ),
                conv(width, planes, 3),
            )
            for width, n, planes in ((16, 9, 4), (8, 3, 2))
        )

    def forward(self, inputs):
        x = self.down(torch.cat([stem(each) for stem, each in zip(self.stems, inputs, strict=True)], 1))
        return torch.cat([self.luma(x[:, :16]), self.chroma(x[:, 16:])], 1)


class Wrapped(nn.Module):
    def __init__(self, prepare):
        super().__init__()
        self.bare, self.prepare = Bare(), prepare

    def forward(self, batch):
        out = self.bare([torch.cat([self.prepare(batch[key]) for key in keys], 1) for keys in GROUPS])
        luma = functional.pixel_shuffle(out[:, :4], 2) + batch["rec_Y"]
        chroma = torch.cat([batch["rec_U"], batch["rec_V"]], 1)
        step = chroma.shape[-1] // out.shape[-1]
        return luma[..., 2:-2, 2:-2], (out[:, 4:] + chroma[..., ::step, ::step])[..., 1:-1, 1:-1]


def convolutions(result):
    panel = result.network
    copies = {None: 1} | {index: frame.count for index, frame in enumerate(panel.frames)}
    found = [(row, copies[box.frame]) for box in panel.boxes for row in box.rows if row.kind == "convolution"]
    return [(row.text, row.channels, row.macs, count) for row, count in found]


def inputs(result):
    return {row.text for row in result.network.rows if row.kind == "input"}


@pytest.mark.parametrize("chroma_side", [32, 16], ids=["only concatenated", "scaled and upsampled"])
def test_the_wrapper_hides_no_layer_of_the_network(chroma_side):
    def prepare(plane):
        if chroma_side == 32:
            return plane
        return functional.interpolate(plane / 1023, scale_factor=2) if plane.shape[-1] == 16 else plane / 1023

    sides = {key: chroma_side if key[-1] in "UV" else 32 for keys in GROUPS for key in keys}
    wrapped = outline(
        Wrapped(prepare), ({key: torch.zeros(1, 1, side, side) for key, side in sides.items()},)
    )
    bare = outline(Bare(), ([torch.zeros(1, len(keys), 32, 32) for keys in GROUPS],))
    assert ("Conv 3×3, stride 2", "24", 16 * 16 * 24 * 24 * 9, 1) in convolutions(bare)
    assert convolutions(wrapped) == convolutions(bare)
    assert inputs(wrapped) == {*map(", ".join, GROUPS), "rec_Y", "rec_U, rec_V"}
    assert [row.text for row in wrapped.network.rows].count("Crop") == 2


@pytest.mark.parametrize(("planes", "shown"), [(4, {"p0", "p1", "p2", "p3"}), (5, {"p0, p1, p2, p3, p4"})])
def test_few_inputs_stay_apart(planes, shown):
    net = Net(1, 1, 8, 8)
    net.inputs = {f"p{number}": (1, 1, 8, 8) for number in range(planes)}
    assert inputs(outline(net.model(net.conv(net.op("Concat", *net.inputs, axis=1), (planes, 1))))) == shown


@pytest.mark.parametrize("seed", range(25))
def test_no_mac_and_no_input_is_lost_when_planes_are_joined(seed):
    net, choose = Net(1, 1, 8, 8), random.Random(seed)
    net.inputs = {f"p{number}": (1, 1, 8, 8) for number in range(choose.randint(5, 9))}
    widths = dict.fromkeys(net.inputs, 1)
    for _ in range(12):
        picked = choose.choices(list(widths), k=choose.randint(1, 3))
        if len(picked) == 1:
            widths[net.op("Mul", picked[0], net.weight(1))] = widths[picked[0]]
        else:
            widths[net.op("Concat", *picked, axis=1)] = sum(map(widths.get, picked))
    results = [net.conv(name, (widths[name], 1)) for name in choose.sample(list(widths), 4)]
    count = count_model(net.model(*results), make_options({}))
    result = outline_of(count)
    assert sum(row.macs for row in result.network.rows) == count.macs
    assert {name for text in inputs(result) for name in text.split(", ")} == set(net.inputs)


@pytest.mark.parametrize(
    ("name", "shown"), [("onnx::Conv_0", "input"), ("input.1", "input"), ("781", "input"), ("2nd", "2nd")]
)
def test_names_that_an_exporter_made_up_are_left_out(name, shown):
    net = Net(1, 1, 8, 8)
    net.inputs = {name: (1, 1, 8, 8)}
    assert inputs(outline(net.model(net.conv(name)))) == {shown}


@pytest.mark.parametrize(("kept", "text"), [(6, "Crop"), (4, "Slice")])
def test_a_cut_that_keeps_most_of_a_side_is_a_crop(kept, text):
    class Cut(nn.Module):
        def forward(self, x):
            return x[..., : x.shape[-1] * kept // 8]

    assert outline(Cut(), (torch.zeros(1, 3, 8, 8),), per="input").network.rows[1].text == text
