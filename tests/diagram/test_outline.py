import random
from pathlib import Path

import msgspec
import onnx
import pytest
import torch
from torch import nn

from fixtures.models.networks import InverseGdn, Residual, conv, loop_filter
from nncomplexity.analyses.diagram.outline import outline_of
from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options
from nncomplexity.report.diagram import Outline
from tests.border.networks import Net, RandomNet
from tests.diagram.networks import tangle, u_net

MODELS = Path(__file__).parents[2] / "fixtures" / "models"


def outline(model, args=None, **options):
    return outline_of(count_model(model, make_options(options), args))


def rows(panel):
    return [row for box in panel.boxes for row in box.rows]


def texts(panel):
    return [row.text for row in rows(panel) if row.kind not in ("input", "output")]


def test_the_loop_filter_folds_into_its_two_paths():
    network = outline(MODELS / "loop_filter.onnx").network
    assert [(frame.count, frame.parallel) for frame in network.frames] == [(14, False), (4, False)]
    luma = [(row.text, row.channels, row.macs) for box in network.boxes if box.frame == 0 for row in box.rows]
    positions = 14 * 36 * 36
    assert luma == [
        ("PReLU", "", positions * 144),
        ("Conv 1×1", "144→32", positions * 144 * 32),
        ("Depthwise 3×1", "32", positions * 32 * 3),
        ("Depthwise 1×3", "32", positions * 32 * 3),
        ("Conv 1×1", "32→144", positions * 32 * 144),
        ("Add", "", 0),
    ]


def test_a_module_and_an_export_without_names_give_the_same_diagram():
    def drawn(result):
        inner = [[(r.text, r.channels, r.macs) for r in box.rows if r.macs] for box in result.network.boxes]
        return inner, result.network.edges, result.network.frames

    export = onnx.load(MODELS / "loop_filter.onnx")
    for node in export.graph.node:
        node.name = ""
        del node.metadata_props[:]
    assert drawn(outline(export)) == drawn(outline(*loop_filter()))


def test_a_skip_connection_starts_inside_its_frame():
    blocks = [Residual(conv(8, 8, 3), nn.ReLU(), conv(8, 8, 3)) for _ in range(5)]
    network = outline(nn.Sequential(conv(3, 8), *blocks), (torch.zeros(1, 3, 8, 8),)).network
    names = ["/".join(row.text for row in box.rows) or "fork" for box in network.boxes]
    body = "Conv 3×3 + ReLU/Conv 3×3"
    assert {(names[source], names[reader]) for source, reader in network.edges} == {
        (names[0], "Conv 1×1"),
        ("Conv 1×1", "fork"),
        ("fork", body),
        ("fork", "Add"),
        (body, "Add"),
        ("Add", "output"),
    }
    assert {name for name, box in zip(names, network.boxes, strict=True) if box.frame == 0} == {
        "fork",
        body,
        "Add",
    }


def test_repeats_nest():
    def group():
        return Residual(*[Residual(conv(8, 8, 3), conv(8, 8)) for _ in range(3)], conv(8, 8, 5))

    frames = outline(nn.Sequential(*[group() for _ in range(4)]), (torch.zeros(1, 8, 8, 8),)).network.frames
    assert [(frame.count, frame.parent) for frame in frames] == [(4, None), (3, 0)]


def test_interleaved_branches_are_side_by_side_and_not_a_chain():
    net, ends = Net(1, 1, 8, 8), ["x"] * 3
    for kernel in (3, 5):
        ends = [net.conv(end, kernel=(kernel, kernel)) for end in ends]
    frames = outline(net.model(net.op("Concat", *ends, axis=1))).network.frames
    assert [(frame.count, frame.parallel) for frame in frames] == [(3, True)]


def test_equal_layers_with_different_wiring_are_not_folded():
    net = Net(1, 1, 8, 8)
    first = net.op("Add", "x", net.conv(net.conv("x", kernel=(5, 5))))
    inner = net.conv(first, kernel=(5, 5))
    assert outline(net.model(net.op("Add", inner, net.conv(inner)))).network.frames == []


def test_spelt_out_functions_get_their_names():
    class Attention(nn.Linear):
        def forward(self, x):
            x = super().forward(x.flatten(2).transpose(1, 2))
            return (x * 0.5 @ x.transpose(1, 2)).softmax(-1) @ x

    model = nn.Sequential(conv(3, 8, 5, 2), InverseGdn(8), Attention(8, 6))
    network = outline(model, (torch.zeros(1, 3, 8, 8),)).network
    assert texts(network) == ["Conv 5×5, stride 2", "IGDN", "FC", "Attention"]
    assert rows(network)[-2].macs == 2 * 16 * 16 * 6 + 16 * 6


def test_a_block_at_several_widths_is_drawn_once():
    result = outline(u_net())
    (block,) = result.blocks
    uses = [row for row in rows(result.network) if row.text == block.title]
    assert [(row.channels, row.count) for row in uses] == [("4", 1), ("8", 2), ("16", 6), ("8", 2), ("4", 3)]
    assert [row.channels for row in rows(block) if row.channels] == ["C→2C", "2C", "2C→C"] * 2
    assert sum(row.macs for row in rows(block)) == sum(row.macs for row in uses)


def test_a_long_network_is_grouped_by_its_modules():
    choose = random.Random(0)
    parts = {
        name: nn.Sequential(*[conv(2, 2, choose.choice([1, 3, 5, 7, 9])) for _ in range(60)])
        for name in ("analysis", "synthesis")
    }
    model = nn.Sequential()
    for name, part in parts.items():
        model.add_module(name, part)
    groups = [
        row for row in rows(outline(model, (torch.zeros(1, 2, 8, 8),)).network) if row.note and row.macs
    ]
    assert groups and all(row.text.startswith(tuple(parts)) and "Conv" in row.note for row in groups)


def test_an_unknown_operator_is_shown():
    net = Net(1, 1, 8, 8)
    result = outline(net.model(net.op("Mystery", net.conv("x"))))
    assert not result.exact
    assert [row.text for row in rows(result.network) if row.kind == "unknown"] == ["Mystery"]


def test_work_on_constants_and_unused_results_is_kept():
    net = Net(1, 1, 8, 8)
    net.conv("x", kernel=(5, 5))
    latent = net.conv(net.op("Mul", net.weight(1, 1, 8, 8), net.weight(1, 1, 8, 8)))
    network = outline(net.model(net.op("Add", "x", latent))).network
    assert sorted(row.macs for row in rows(network) if row.macs) == [64 * 9 + 64, 64 * 25]


@pytest.mark.parametrize("seed", range(40))
def test_every_mac_stands_in_one_row_of_a_small_outline(seed):
    model = RandomNet(seed, 16, 16).proto if seed % 2 else tangle(seed, 2 + seed**2)
    count = count_model(model, make_options({}))
    result = outline_of(count)
    assert sum(row.macs for row in rows(result.network)) == result.macs == count.macs
    for block in result.blocks:
        uses = [row for row in rows(result.network) if row.text.startswith(block.title)]
        assert sum(row.macs for row in rows(block)) == sum(row.macs for row in uses)
    for panel in (result.network, *result.blocks):
        for index, (source, _) in enumerate(panel.edges):
            assert source not in [reader for _, reader in panel.edges[index:]]
    stored = msgspec.json.encode(result)
    assert len(stored) < 15_000
    assert msgspec.json.decode(stored, type=Outline) == result


def test_a_group_says_that_it_holds_a_stride():
    choose = random.Random(0)
    layers = [conv(2, 2, choose.choice([1, 3, 5, 7, 9]), 1 + (index == 90)) for index in range(120)]
    groups = rows(outline(nn.Sequential(*layers), (torch.zeros(1, 2, 8, 8),)).network)
    assert sum("stride" in row.text + row.note for row in groups) == 1
