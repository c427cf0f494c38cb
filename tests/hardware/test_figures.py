"""Traffic and line buffers against sums by hand. Pictures have 4 channels of 32×48 float values."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from nncomplexity import profile
from nncomplexity.counters.streaming import MOST_PATHS
from tests.hardware.modules import MODULES, Net, WindowAttention, conv
from tests.onnx_models import ints, model

PLANE, ROW = 32 * 48 * 4, 32 * 4
"""Bytes of one channel, and of one of its rows."""


def counted(module, **options):
    return profile(module.eval(), (torch.zeros(1, 4, 48, 32),), **options).models[0]


@pytest.mark.parametrize(
    ("module", "planes", "rows"),
    [
        (conv(4, 8, 5), 4 + 8, 4 * 4),
        (conv(kernel=1), 8, 0),
        (nn.Conv2d(4, 4, (1, 5), padding="same"), 8, 0),
        (conv(dilation=3, padding=3), 8, 6 * 4),
        (conv(stride=2), 4 + 1, 2 * 4),
        (conv(kernel=1, stride=2), 4 + 1, 0),
        (nn.MaxPool2d(2), 4 + 1, 4),
        (nn.ConvTranspose2d(4, 2, 4, 2, 1), 4 + 8, 4),
        (nn.ConvTranspose2d(4, 2, 2, 2), 4 + 8, 0),
        (nn.Upsample(None, 2), 4 + 16, 0),
        (nn.Upsample(None, 2, "bilinear"), 4 + 16, 4),
        (nn.Upsample(None, 2, "bicubic"), 4 + 16, 3 * 4),
        (nn.PixelUnshuffle(4), 0, 3 * 4),
        # One row of the doubled picture is half a row of its operand.
        (nn.Sequential(nn.PixelShuffle(2), nn.Conv2d(1, 1, (2, 1), padding="same")), 8, 2),
        (MODULES["batch norm"](), 16, 2 * 8),
        (MODULES["activations"](), 24, 2 * 12),
        (Net(lambda x, a: a(x * x + x.relu()), conv()), 8, 2 * 4),
        (MODULES["explicit padding"](), 8 + 12, 2 * 4),
        # The input waits 1 + 2 rows, which covers the first window too.
        (MODULES["reflection"](), 16 + 12, 3 * 4 + 4 * 4),
        # One channel waits 4 rows. The first 2 of them are those of the window, which reads all four.
        (MODULES["one channel"](), 16 + 9, 2 * 4 + 2 + 6 * 4),
        (MODULES["slice twice"](), 5 + 8 + 9, 4 + 6 * 4),
        # The last window reads the input from its own buffer, which then holds 1 + 2 rows.
        (Net(lambda x, a, b: b(torch.cat([x, a(x)], 1)), conv(), conv(8)), 8 + 12, 3 * 4 + 2 * 4),
        # Norm, projection, two products with 16 scores for each pixel, softmax, projection, sum.
        (WindowAttention(), 8 + 16 + 2 * (8 + 16) + 32 + 8 + 12, 3 * 4 + 3 * 4),
        (WindowAttention(fused=True), 8 + 16 + 2 * (8 + 16) + 32 + 8 + 12, 3 * 4 + 3 * 4),
        (WindowAttention(shift=2), 8 + 16 + 2 * (8 + 16) + 32 + 8 + 12, 3 * 4 + 3 * 4),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding")
def test_sums_by_hand(module, planes, rows):
    found = counted(module)
    assert (found.traffic_bytes, found.line_buffer_bytes) == (planes * PLANE, rows * ROW)
    assert sum(layer.traffic_bytes for layer in found.layers) == planes * PLANE
    assert sum(layer.line_buffer_bytes for layer in found.layers) == rows * ROW
    assert not found.line_buffer_remark


def test_a_declared_precision_sets_the_size_of_a_value():
    found = counted(conv(), precision="8 (I)")
    assert (found.traffic_bytes, found.line_buffer_bytes) == (8 * PLANE // 4, 8 * ROW // 4)


def test_no_more_rows_are_kept_than_there_are():
    assert counted(conv(kernel=3, dilation=23, padding=23)).line_buffer_bytes == 46 * 4 * ROW
    assert counted(conv(kernel=3, dilation=30, padding=30)).line_buffer_bytes == 48 * 4 * ROW


def test_a_scope_has_its_own_layers_only():
    found = counted(nn.Sequential(conv(4, 8), conv(8, 2, 5), nn.AdaptiveAvgPool2d(1)), scope="1")
    assert (found.traffic_bytes, found.line_buffer_bytes) == (10 * PLANE, 4 * 8 * ROW)


def test_a_rate_beside_the_picture_keeps_no_rows():
    found = counted(Net(lambda x, a: (a(x), x.sum()), conv()))
    assert (found.traffic_bytes, found.line_buffer_bytes) == (12 * PLANE + 4, 2 * 4 * ROW)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (MODULES["squeeze"](), "mean"),
        (MODULES["group norm"](), "1/group_norm"),
        (MODULES["circular"](), "last rows"),
        (Net(lambda x: functional.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=True)), "grid"),
        (Net(lambda x, a, b: (a(x), b(x.flip(2)).sum()), conv(), conv()), "flip"),
    ],
)
def test_no_figure_where_rows_cannot_stream(module, cause):
    found = counted(module)
    assert found.line_buffer_bytes is None and cause in found.line_buffer_remark
    assert found.exact and found.traffic_bytes


def test_aligned_corners_give_an_upper_bound():
    found = counted(nn.UpsamplingBilinear2d(scale_factor=2))
    assert found.line_buffer_bytes >= 4 * ROW and "aligns corners" in found.line_buffer_remark


def test_a_weight_that_the_qp_picks_is_left_out():
    body = "s = Gather (table, qp)  y = Mul (x, s)"
    proto = model("(float[1,4,48,32] x, int64 qp) => (float[] y)", body, table=(5, 4, 1, 1))
    assert profile(proto).models[0].traffic_bytes == 0


BY_QP = "c{n} = Greater (qp{n}, zero)"


def branching(condition, times=1):
    """One arm is wide and keeps no rows. The other is narrow and deep."""
    steps = []
    for n in range(times):
        wide = f"a () => (float[] p{n}) {{ w{n} = Conv (x{n}, up)  p{n} = Conv (w{n}, down) }}"
        deep = f"b () => (float[] q{n}) {{ q{n} = Conv <pads = [2, 2, 2, 2]> (x{n}, five) }}"
        steps.append(condition.format(n=n))
        steps.append(f"r{n} = If <then_branch = {wide}, else_branch = {deep}> (c{n})")
        steps.append(f"x{n + 1} = Add (x{n}, r{n})")
    stored = {"up": (64, 4, 1, 1), "down": (4, 64, 1, 1), "five": (4, 4, 5, 5), "zero": np.float32(0)}
    qps = "".join(f", float qp{n}" for n in range(times))
    signature = f"(float[1,4,48,32] x0{qps}) => (float[] x{times})"
    return profile(model(signature, " ".join(steps), **stored)).models[0]


def test_each_figure_takes_its_own_worst_path():
    found = branching(BY_QP)
    assert (found.traffic_bytes, found.line_buffer_bytes) == ((2 * 68 + 12) * PLANE, 4 * 4 * ROW)


def test_a_choice_by_the_picture_needs_all_of_it():
    found = branching("m = ReduceMax <keepdims = 0> (x0)  c0 = Greater (m, zero)")
    assert found.line_buffer_bytes is None and "chooses its path" in found.line_buffer_remark


class Choosing(nn.Module):
    def __init__(self, question):
        super().__init__()
        self.question, self.wide, self.deep = question, conv(4, 16, 1), conv(4, 1, 5)

    def forward(self, x, qp):
        return self.wide(x)[:, :1] if self.question(x, qp) else self.deep(x)


def test_python_branches_are_like_those_of_a_graph():
    example = (torch.zeros(1, 4, 48, 32), torch.tensor(30.0))
    (by_qp,) = profile(Choosing(lambda _, qp: qp > 32), example).models
    assert (by_qp.traffic_bytes, by_qp.line_buffer_bytes) == (20 * PLANE, 4 * 4 * ROW)
    (by_picture,) = profile(Choosing(lambda x, _: x.mean() > 0), example).models
    assert by_picture.line_buffer_bytes is None and "chooses its path" in by_picture.line_buffer_remark


def test_paths_up_to_the_limit():
    times = MOST_PATHS.bit_length() - 1
    assert branching(BY_QP, times).line_buffer_bytes == times * 4 * 4 * ROW
    assert "limit" in branching(BY_QP, times + 1).line_buffer_remark


def test_a_loop_moves_its_values_on_every_trip():
    body = "b (int64 i, bool j, float[] v) => (bool j, float[] r) { r = Conv (v, w) }"
    text = f'y = Loop <body = {body}> (n, "", x)'
    found = profile(model("(float[1,4,48,32] x) => (float[] y)", text, w=(4, 4, 1, 1), n=ints(7)[0])).models[
        0
    ]
    assert found.traffic_bytes == 7 * 8 * PLANE


def test_activations_are_those_that_hooks_see():
    module = nn.Sequential(conv(4, 8), nn.ConvTranspose2d(8, 4, 2, 2), nn.ReLU(), WindowAttention())
    sizes = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output: sizes.append(output.numel()))
        for layer in module.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)
    ]
    module(torch.zeros(1, 4, 48, 32))
    for hook in hooks:
        hook.remove()
    assert counted(module, convention="fvcore").activations == sum(sizes)
    assert counted(module).activations is None
