"""Each limit of geometry and of the trace, from both sides."""

import pytest

from nncomplexity import InputError, profile
from nncomplexity.graph.model import looks_channels_last
from tests.onnx_models import convolution, floats, ints, model

ONE = {"w": (1, 1, 1, 1)}


def counted(proto, **options):
    return profile(proto, **options).models[0]


def baked(side):
    text = "a = Conv (x, w)  y = Reshape (a, size)"
    return model(f"(float[1,1,{side},{side}] x) => (float[] y)", text, size=ints(1, 1, side, side), **ONE)


@pytest.mark.parametrize(("height", "covered"), [(80, (100, 80)), (79, (100, 100))])
def test_a_fixed_size_up_to_a_quarter_larger_is_the_padded_picture(height, covered):
    assert counted(baked(100), input=(100, height)).geometry.covered == covered


def test_a_block_that_is_far_smaller_than_a_fixed_call_is_refused():
    assert counted(baked(100), block="80x80").macs_per_pixel == "25/16"
    with pytest.raises(InputError, match="covers 100×100"):
        counted(baked(100), block="79x79")


@pytest.mark.parametrize(("stride", "per_pixel"), [(4, "9"), (5, None)])
def test_a_small_picture_is_a_downscaler_s_down_to_a_quarter(stride, per_pixel):
    proto = convolution(3, 3, attributes=f"<strides=[{stride},{stride}]>")
    assert counted(proto, input="400x200").macs_per_pixel == per_pixel


@pytest.mark.parametrize(("multiple", "runs"), [(256, True), (512, False)])
def test_padding_goes_up_to_a_multiple_of_256(multiple, runs):
    text = f"a = SpaceToDepth <blocksize={multiple}> (x)  y = DepthToSpace <blocksize={multiple}> (a)"
    proto = model("(float[1,1,H,W] x) => (float[] y)", text)
    if runs:
        assert counted(proto, input="100x100").geometry.patch == (256, 256)
    else:
        with pytest.raises(InputError, match="cannot run"):
            counted(proto, input="100x100")


@pytest.mark.parametrize(("pack", "per_pixel"), [(16, "8"), (32, None)])
def test_samples_show_a_packing_up_to_16(pack, per_pixel):
    assert counted(convolution(8, pack**2, "4,4"), block=(4 * pack, 4 * pack)).macs_per_pixel == per_pixel


@pytest.mark.parametrize(("values", "options"), [(16, ["--block 4x4"]), (4, []), (36, [])])
def test_a_block_is_offered_for_a_power_of_two_from_4(values, options):
    proto = model("(float[1,8] x) => (float[] y)", "y = MatMul (x, w)", w=(8, values))
    assert [each.options for each in counted(proto, input="4K").geometry.readings] == options


@pytest.mark.parametrize(("kind", "chroma"), [("4", "400"), ("6", "444")], ids=["uint16", "int32"])
def test_wide_integers_are_indices_and_narrow_ones_samples(kind, chroma):
    proto = model(
        "(float[1,3,H,W] x) => (float[] y)", f"a = Conv (x, w)  y = Cast <to={kind}> (a)", w=(1, 3, 1, 1)
    )
    assert counted(proto, input="4K").geometry.chroma == chroma


def joined(stride):
    text = f"a = Conv <strides=[{stride},{stride}]> (x, w)  b = Add (a, side)  y = ReduceMean (b)"
    return model("(float[1,3,H,W] x, float[1,8,A,B] side) => (float[] y)", text, w=(8, 3, 1, 1))


def test_an_open_input_is_fitted_down_to_a_sixteenth():
    assert counted(joined(16), input="640x320").geometry.input_shapes["side"] == (1, 8, 20, 40)
    with pytest.raises(InputError, match="--shape"):
        counted(joined(32), input="640x320")


@pytest.mark.parametrize(
    ("dims", "is_last"),
    [((1, 9, 8, 6), True), ((1, 9, 8, 7), False), ((1, 8, 8, 7), True), ((1, 3, 3, 2), False)],
)
def test_the_look_of_channels_last(dims, is_last):
    assert looks_channels_last(dims) is is_last


def reach(signature, text, **stored):
    return counted(model(f"({signature}) => (float[] y)", text, **stored)).border.reach


@pytest.mark.parametrize(("side", "expected"), [(4, "local"), (5, "whole picture")])
def test_a_window_as_large_as_its_input_is_global_above_4(side, expected):
    assert reach(f"float[1,1,{side},{side}] x", "y = Conv (x, w)", w=(1, 1, side, side)) == expected


@pytest.mark.parametrize(("old", "new", "expected"), [(8, 9, "local"), (9, 10, "unknown")])
def test_a_resize_is_a_ratio_if_one_term_is_at_most_8(old, new, expected):
    size = ints(1, 1, 2 * new, 2 * new)
    assert reach(f"float[1,1,{2 * old},{2 * old}] x", 'y = Resize (x, "", "", size)', size=size) == expected


@pytest.mark.parametrize(("added", "expected"), [(30, "local"), (31, "unknown")])
def test_a_piece_with_70_percent_of_a_side_is_the_picture(added, expected):
    assert reach("float[1,1,8,70] x", "y = Concat <axis=3> (x, rim)", rim=(1, 1, 8, added)) == expected


@pytest.mark.parametrize(("factor", "expected"), [(16, "local"), (17, "unknown")])
def test_an_input_may_be_16_times_as_fine_as_the_first(factor, expected):
    text = f"a = Conv <strides=[{factor},{factor}]> (fine, w)  y = Add (x, a)"
    proto = model(
        f"(float[1,3,8,8] x, float[1,1,{8 * factor},{8 * factor}] fine) => (float[] y)", text, **ONE
    )
    assert counted(proto).border.reach == expected


@pytest.mark.parametrize(("factor", "expected"), [(4096, "local"), (4097, "unknown")])
def test_a_pattern_may_take_4096_positions_to_repeat(factor, expected):
    assert reach("float[1,1,4,4] x", 'y = Resize (x, "", s)', s=floats(1, 1, 1, factor)) == expected


@pytest.mark.parametrize(("steps", "expected"), [(31, "local"), (32, "unknown")])
def test_a_qp_plane_is_followed_back_over_32_nodes(steps, expected):
    chain = "  ".join(f"q{i + 1} = Relu (q{i})" for i in range(steps))
    text = f"q0 = Expand (qp, size)  {chain}  y = Add (x, q{steps})"
    assert reach("float[1,1,8,8] x, float[1] qp", text, size=ints(1, 1, 8, 8)) == expected


def test_twelve_widths_are_tried_for_a_module_s_input():
    nn = pytest.importorskip("torch").nn

    class Late(nn.Module):
        def __init__(self, unused):
            super().__init__()
            self.unused = nn.ModuleList(nn.Conv2d(5 + 2 * index, 2, 1) for index in range(unused))
            self.first = nn.Conv2d(101, 3, 1)

        def forward(self, x):
            return self.first(x)

    assert counted(Late(9), input="8x8").macs_per_pixel == "303"
    with pytest.raises(InputError, match="--shape"):
        counted(Late(10), input="8x8")


@pytest.mark.parametrize(("width", "expected"), [(10, "whole picture"), (9, "unknown")])
def test_a_pooling_over_half_a_side_reads_the_whole_picture(width, expected):
    text = "a = Slice (x, first, end, axis)  b = GlobalAveragePool (a)  y = Add (x, b)"
    assert reach("float[1,1,8,20] x", text, first=ints(0), end=ints(width), axis=ints(3)) == expected


def module_of(function, width, height):
    torch = pytest.importorskip("torch")

    class Step(torch.nn.Module):
        def forward(self, x):
            return function(torch, x)

    return {"source": Step(), "args": (torch.zeros(1, 1, height, width),)}


@pytest.mark.parametrize(("shift", "expected"), [(30, "local"), (31, "unknown")])
def test_a_roll_by_more_than_30_percent_swaps_parts_of_the_picture(shift, expected):
    source, args = module_of(lambda torch, x: torch.roll(x, shift, 3), 100, 8).values()
    assert counted(source, args=args).border.reach == expected


@pytest.mark.parametrize(("multiple", "is_resized"), [(256, True), (1024, False)])
def test_an_output_may_grow_by_the_model_s_own_padding_up_to_256(multiple, is_resized):
    def padded(torch, x):
        return torch.nn.functional.pad(x, (0, -x.shape[3] % multiple))

    source, args = module_of(padded, 1024, 8).values()
    assert (counted(source, args=args, input="1025x8").geometry.block is None) is is_resized
