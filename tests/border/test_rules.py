"""One kind of operator at a time. Expected sizes come from onnxruntime or from the sum beside them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn
from torch.nn import functional

from tests.border.networks import Net, border_of, measured_field

MODELS = Path(__file__).parents[2] / "fixtures" / "models"
SHAPE = (1, 1, 32, 48)


def measured(model, shape=SHAPE):
    return measured_field(model, shape, 3), measured_field(model, shape, 2)


def test_the_loop_filter_reads_68_samples_to_the_left():
    border = border_of(MODELS / "loop_filter.onnx", input="4K", block="128x128", extension=8)
    # A 3×3 head and a 3-tap stride on 2×2 positions, then 14 + 1 + 1 layers of 3 taps on 4×4 positions.
    left = 2 + 2 + 16 * 4
    assert border.receptive_field == (left + 4 + left - 2,) * 2
    assert (border.extension, border.alignment, border.blocks) == (left, (4, 4), "short")
    assert border.padding == {"zeros": 2 + 2 + 2 * (14 + 4) + 2 * 3}
    assert border_of(MODELS / "loop_filter.onnx", block="128x128", extension=left, pack=2).blocks == "equal"


def test_a_latent_decoder_is_measured_in_luma_samples():
    border = border_of(MODELS / "codec_decoder.onnx", input="256x256")
    # Three transposed 5×5 layers of stride 2 reach at most 4 latents, of 8 samples each.
    assert (border.receptive_field, border.alignment, border.in_luma) == ((32, 32), (8, 8), True)


def test_super_resolution_is_measured_on_its_input():
    assert border_of(MODELS / "super_resolution.onnx", input="64x64").receptive_field == (5 + 2, 5 + 2)


def test_without_a_picture_sizes_are_positions_until_pack_is_given():
    positions = border_of(MODELS / "chroma_filter.onnx", input="64x64")
    luma = border_of(MODELS / "chroma_filter.onnx", input="64x64", pack=2)
    assert (positions.in_luma, positions.receptive_field) == (False, (7, 7))
    assert (luma.in_luma, luma.receptive_field, luma.extension) == (True, (14, 14), 6)


def test_a_model_without_an_image_and_a_part_of_a_model_have_no_border():
    assert border_of(MODELS / "intra_predictor.onnx") is None
    assert border_of(nn.Sequential(nn.Conv2d(1, 1, 3)), (torch.zeros(SHAPE),), scope="0") is None


def test_channels_last():
    net, shape = Net(1, 32, 48, 3), (1, 32, 48, 3)
    inner = net.conv(net.op("Transpose", "x", perm=[0, 3, 1, 2]), (3, 3), (3, 7))
    model = net.model(net.op("Transpose", inner, perm=[0, 2, 3, 1]))
    expected = measured_field(model, shape, 2), measured_field(model, shape, 1)
    assert border_of(model).receptive_field == expected == (7, 3)


def test_an_input_of_half_the_size_counts_double():
    net = Net(*SHAPE)
    net.inputs["chroma"] = (1, 1, 16, 24)
    enlarged = net.op("Resize", net.conv("chroma"), "", [1.0, 1.0, 2.0, 2.0])
    border = border_of(net.model(net.op("Add", "x", enlarged)))
    assert (border.receptive_field, border.alignment, border.extension) == ((6, 6), (2, 2), 2)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.25, 0.75, 1.5, 3.0, 4.0])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
def test_resizes(mode, scale, coordinates):
    net = Net(*SHAPE)
    settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
    model = net.model(net.op("Resize", "x", "", [1.0, 1.0, scale, scale], **settings))
    border, (width, height) = border_of(model), measured(model)
    assert border.receptive_field[0] >= width and border.receptive_field[1] >= height
    assert not border.exact or border.receptive_field == (width, height)
    assert (border.extension is None) == (coordinates == "align_corners")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_widens_a_resize(mode):
    net = Net(*SHAPE)
    model = net.model(net.op("Resize", "x", "", [1.0, 1.0, 0.25, 0.25], mode=mode, antialias=1))
    assert border_of(model).receptive_field == measured(model)


def test_attention_in_windows_is_local():
    net = Net(*SHAPE)
    windows = net.permuted(net.conv("x"), [-1, 8, 4, 12, 4], [0, 1, 3, 2, 4], [-1, 16, 1])
    scores = net.op("MatMul", windows, net.op("Transpose", windows, perm=[0, 2, 1]))
    attended = net.op("MatMul", net.op("Softmax", net.op("Tanh", scores)), windows)
    model = net.model(net.permuted(attended, [-1, 8, 12, 4, 4], [0, 1, 3, 2, 4], [-1, 1, 32, 48]))
    border = border_of(model)
    assert border.receptive_field == measured(model) == (6, 6)
    assert (border.alignment, border.extension) == ((4, 4), 4)


def test_picking_channels_that_read_less_gives_a_bound_and_no_verdict():
    net = Net(*SHAPE)
    both = net.op("Concat", "x", net.conv("x", kernel=(9, 9)), axis=1)
    border = border_of(net.model(net.op("Slice", both, [0], [1], [1])), block="44x28", extension=2)
    assert (border.exact, border.receptive_field, border.blocks) == (False, (9, 9), "unknown")


def test_a_network_without_padding_needs_no_declared_extension():
    net = Net(1, 1, 36, 36)
    border = border_of(net.model(net.conv(net.conv("x", same=False), same=False)), block="32x32", extension=2)
    assert (border.padding, border.extension, border.blocks) == ({}, 2, "equal")


def test_padding_after_a_crop_reaches_further_than_the_receptive_field():
    net = Net(1, 1, 48, 48)
    cropped = net.op("Slice", "x", [8, 8], [-8, -8], [2, 3])
    border = border_of(net.model(net.conv(cropped)), block="32x32", extension=8)
    assert (border.receptive_field, border.extension, border.blocks) == ((3, 3), 9, "short")


@pytest.mark.parametrize(
    ("block", "extension", "verdict"), [(32, 4, "equal"), (30, 5, "misaligned"), (34, 3, "misaligned")]
)
def test_blocks_must_keep_the_grid_of_a_stride(block, extension, verdict):
    net = Net(1, 1, 40, 40)
    pooled = net.op("AveragePool", "x", kernel_shape=[4, 4], strides=[4, 4])
    model = net.model(net.op("Resize", pooled, "", [1.0, 1.0, 4.0, 4.0]))
    assert border_of(model, block=f"{block}x{block}", extension=extension).blocks == verdict


def tokens(net):
    return net.op("Transpose", net.op("Reshape", "x", [-1, 1, 32 * 48]), perm=[0, 2, 1])


GLOBAL = {
    "GlobalAveragePool": lambda net: net.op("GlobalAveragePool", "x"),
    "AveragePool": lambda net: net.op("AveragePool", "x", kernel_shape=[32, 48]),
    "ReduceMax": lambda net: net.op("ReduceMax", "x", [3]),
    "InstanceNormalization": lambda net: net.op("InstanceNormalization", "x", [1.0], [0.0]),
    "CumSum": lambda net: net.op("CumSum", "x", 2),
    "MatMul": lambda net: net.op("MatMul", "x", net.weight(48, 48)),
    "Softmax": lambda net: net.op("Reshape", net.op("Softmax", tokens(net), axis=1), SHAPE),
    "Einsum": lambda net: net.op("Einsum", "x", "x", equation="bchw,bdhw->bcd"),
}
UNKNOWN = {
    "GridSample": lambda net: net.op("GridSample", "x", np.zeros((1, 32, 48, 2))),
    "Gather": lambda net: net.op("Gather", "x", np.arange(48) * 7 % 48, axis=3),
    "Slice": lambda net: net.op("Slice", "x", [-1], [-99], [3], [-1]),
    "Resize": lambda net: net.op("Resize", net.op("Resize", "x", "", "", [1, 1, 31, 47]), "", "", SHAPE),
    "Reshape": lambda net: net.op("Reshape", net.conv(net.op("Reshape", "x", [1, 1, 48, 32])), SHAPE),
    "ReduceMean": lambda net: net.op("ReduceMean", net.op("Slice", "x", [0, 0], [4, 4], [2, 3])),
    "Mystery": lambda net: net.op("Mystery", "x"),
}


@pytest.mark.parametrize("operator", [*GLOBAL, *UNKNOWN])
def test_what_is_not_local_is_named(operator):
    net = Net(*SHAPE)
    model = net.model(net.conv(net.op("Mul", net.conv("x"), (GLOBAL | UNKNOWN)[operator](net))))
    border = border_of(model, block="40x24", extension=4)
    expected = ("whole picture", "different") if operator in GLOBAL else ("unknown", "unknown")
    assert (border.reach, border.blocks) == expected
    assert border.cause.startswith(operator)
    assert border.receptive_field is border.extension is None
    assert border.padding["zeros"] >= 1 + (operator != "Mystery")


def test_a_rate_beside_the_picture_does_not_make_it_global():
    net = Net(*SHAPE)
    picture, rate = net.conv("x"), net.op("ReduceSum", "x", keepdims=0)
    assert border_of(net.model(picture, rate)).receptive_field == (3, 3)


def test_a_positional_embedding_leaves_blocks_in_doubt():
    net = Net(*SHAPE)
    border = border_of(net.model(net.op("Add", "x", net.weight(*SHAPE))), block="40x24", extension=4)
    assert (border.receptive_field, border.extension, border.blocks) == ((1, 1), None, "unknown")


def test_a_qp_that_is_spread_over_the_picture_does_not():
    net = Net(*SHAPE)
    net.inputs["qp"] = (1, 1, 1, 1)
    both = net.op("Concat", "x", net.op("Expand", "qp", SHAPE), axis=1)
    assert border_of(net.model(net.conv(both, (2, 1))), block="40x24", extension=4).blocks == "equal"


def test_a_look_up_table_reads_only_its_index():
    net = Net(*SHAPE)
    indices = net.op("Cast", net.conv("x"), to=TensorProto.INT64)
    values = net.op("ReduceSum", net.op("Gather", net.weight(256, 5), indices), [4], keepdims=0)
    assert border_of(net.model(net.conv(values))).receptive_field == (5, 5)


def test_a_dynamic_quantiser_reads_the_whole_picture():
    net = Net(*SHAPE)
    net.nodes.append(helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]))
    assert border_of(net.model(net.op("Cast", "q", to=TensorProto.FLOAT))).reach == "whole picture"


def test_a_loop_is_not_guessed():
    net, value = Net(*SHAPE), helper.make_tensor_value_info
    result, going = net.conv("carried"), value("going", TensorProto.BOOL, [])
    given = [value("trip", TensorProto.INT64, []), going, value("carried", TensorProto.FLOAT, None)]
    body = helper.make_graph([net.nodes[-1]], "body", given, [going, value(result, TensorProto.FLOAT, None)])
    net.nodes[-1] = helper.make_node("Identity", ["x"], ["start"])
    border = border_of(net.model(net.op("Loop", 5, "", "start", body=body)))
    assert (border.reach, border.padding) == ("unknown", {"zeros": 1})


def test_a_branch_reads_at_most_what_both_arms_do():
    net = Net(*SHAPE)
    net.inputs["choice"] = (1,)
    arms = {}
    for name, kernel in (("then_branch", (3, 5)), ("else_branch", (7, 1))):
        result = helper.make_tensor_value_info(net.conv("x", kernel=kernel), TensorProto.FLOAT, None)
        arms[name] = helper.make_graph([net.nodes[-1]], name, [], [result])
        net.nodes[-1] = helper.make_node("Identity", ["x"], [f"unused_{name}"])
    border = border_of(net.model(net.op("If", net.op("Greater", "choice", 0.0), **arms)))
    assert (border.receptive_field, border.exact) == ((5, 7), False)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def in_last_layout(x):
    return functional.linear(x.permute(0, 2, 3, 1), torch.ones(4, 4)).permute(0, 3, 1, 2)


TORCH_LAYERS = {
    "reflect": lambda: nn.Conv2d(4, 4, (3, 5), padding=(1, 2), padding_mode="reflect"),
    "nearest": lambda: nn.Sequential(nn.AvgPool2d(4), nn.Conv2d(4, 4, 3, 1, 1), nn.Upsample(scale_factor=4)),
    "exact": lambda: nn.Upsample(scale_factor=1.5, mode="nearest-exact"),
    "bicubic": lambda: nn.Sequential(nn.Conv2d(4, 4, 3, 2, 1), nn.Upsample(scale_factor=2, mode="bicubic")),
    "shuffles": lambda: nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(16, 16, 3, 1, 1), nn.PixelShuffle(2)),
    "transposed": lambda: nn.Sequential(nn.Conv2d(4, 4, 5, 2, 2), nn.ConvTranspose2d(4, 4, 5, 2, 2, 1)),
    "roll": lambda: Function(lambda x: x + torch.roll(x, (-2, 3), (2, 3))),
    "stack": lambda: Function(lambda x: torch.stack([x, functional.avg_pool2d(x, 3, 1, 1)], 1).sum(1)),
    "linear": lambda: Function(in_last_layout),
    "einsum": lambda: Function(lambda x: torch.einsum("bchw,dc->bdhw", x, torch.ones(4, 4))),
}


@pytest.mark.parametrize("name", TORCH_LAYERS)
def test_a_module_reads_what_its_gradient_shows(name):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 1, 1), TORCH_LAYERS[name](), nn.Conv2d(4, 3, 3, 1, 1))
    picture = torch.rand(1, 3, 40, 56, requires_grad=True)
    result, sizes = model(picture), []
    for phase in range(16, 24):
        (gradient,) = torch.autograd.grad(result[0, 0, phase, phase], picture, retain_graph=True)
        sizes.append(np.ptp(gradient[0].nonzero().numpy(), axis=0)[:0:-1] + 1)
    border = border_of(model, (picture.detach(),))
    assert border.receptive_field == tuple(np.max(sizes, axis=0))
    assert ("reflect" in border.padding, "wrap" in border.padding) == (name == "reflect", name == "roll")
