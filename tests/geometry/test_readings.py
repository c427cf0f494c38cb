"""What is withheld, what the message offers, and how the gate and proposals treat several readings."""

import json

import pytest

from nncomplexity import InputError, profile
from nncomplexity.report.complexity import load_report
from nncomplexity.report.geometry import Assumption
from tests.onnx_models import convolution, floats, ints, model, saved

STRIDE = "<strides=[2,2]>"


def readings(proto, **options):
    report = profile(proto, **options)
    assert (report.complete, report.kmac_per_pixel) == (False, None)
    found = {each.options: each.figures["kmac_per_pixel"] for each in report.models[0].geometry.readings}
    assert all(each in report.gaps[0] for each in found)
    return found


def upscaler(channels=1, factor=2):
    text = f"a = Conv (x, w)  y = DepthToSpace <blocksize={factor}> (a)"
    return model(
        f"(float[1,{channels},H,W] x) => (float[] y)", text, w=(channels * factor**2, channels, 1, 1)
    )


def test_each_reading_is_listed_with_its_figure_and_its_option():
    assert readings(convolution(2, 2), input="4K") == {"--pack 2": "1/1000", "--pack 1": "1/250"}
    assert readings(convolution(3, 6), input="4K") == {"--per input": "9/500", "--per output": "9/2000"}
    halving = convolution(1, 1, attributes=STRIDE)
    assert readings(halving, input="4K") == {"--per output": "1/1000", "--per input": "1/4000"}


def test_readings_are_no_gap_if_no_picture_was_asked_for():
    report = profile(convolution(2, 2, "8,8"))
    assert (report.complete, report.kmac_per_pixel, len(report.models[0].geometry.readings)) == (
        True,
        None,
        2,
    )


def test_a_packed_filter_is_found_at_its_side_and_at_twice_that():
    blocks = {"block": "128x128", "extension": 8}
    for side in (72, 144):
        proto = convolution(6, 24, f"{side},{side}", attributes=STRIDE)
        assert profile(proto, **blocks).models[0].macs == 144 * 36 * 36
        assert next(iter(readings(proto, input="4K"))) == "--pack 2 --block 128x128 --extension 8"
    assert list(readings(convolution(6, 24, "96,96", attributes=STRIDE), **blocks)) == ["--pack 2"]
    # With that shape, --pack 2 would charge four times the block, so it is not offered.
    assert readings(convolution(6, 24, attributes=STRIDE), shape="1x6x144x144", **blocks) == {}


def test_two_planes_as_large_as_the_patch_may_be_either_chroma():
    assert list(readings(convolution(2, 2, "144,144"), block="128x128", extension=8)) == [
        "--pack 2",
        "--pack 1",
    ]


def test_a_vector_must_hold_the_block_s_samples():
    proto = model("(float[N,80] x) => (float[] y)", "y = MatMul (x, w)", w=(80, 64))
    assert profile(proto, block="8x8", batch=5).macs_per_pixel == "80"
    assert readings(proto, block="32x32") == {"--block 8x8": "2/25", "--per input": "1/200"}
    with pytest.raises(InputError, match="holds 1 frame"):
        profile(proto, block="8x8", frames=60)
    with pytest.raises(InputError, match="--pack 2 needs"):
        profile(proto, block="8x8", pack=2)


def test_a_plane_of_context_is_not_the_block():
    proto = model(
        "(float[1,1,16,16] x) => (float[] y)",
        "a = Conv (x, w) b = Flatten (a) y = MatMul (b, m)",
        w=(1, 1, 1, 1),
        m=(256, 64),
    )
    assert profile(proto, input="4K", block="8x8").macs_per_pixel == str((256 + 256 * 64) // 64)
    assert next(iter(readings(proto, input="4K"))) == "--block 8x8"


def test_pack_is_refused_where_the_model_shows_its_luma():
    with pytest.raises(InputError, match="--pack 2 does not fit"):
        profile(convolution(3, 6, attributes=STRIDE), input="4K", pack=2)


@pytest.mark.parametrize(
    ("channels", "options", "frames"), [(5, {}, 5), (15, {}, 5), (6, {"chroma": 444}, 2)]
)
def test_frames_may_be_stacked_on_the_channels(channels, options, frames):
    report = profile(convolution(3, channels), input="4K", frames=frames, **options)
    assert report.macs_per_pixel == str(3 * channels // frames)


@pytest.mark.parametrize(("channels", "frames"), [(1, 2), (3, 2), (3, 3)])
def test_frames_that_the_output_cannot_hold_are_refused(channels, frames):
    with pytest.raises(InputError, match="holds 1 frame"):
        profile(convolution(channels, channels), input="4K", frames=frames)


@pytest.mark.parametrize("term", ["H*W", "W*H", "HW", "H/2*W/2*4"])
def test_an_axis_may_count_the_pixels(term):
    proto = model("(float[1,N,2] x) => (float[] y)", "y = MatMul (x, w)", w=(2, 3))
    (counted,) = profile(proto, input="40x30", shape=f"1x{term}x2").models
    assert (counted.macs, counted.macs_per_pixel, counted.geometry.chroma) == (6 * 1200, "6", "444")


@pytest.mark.parametrize("term", ["H*H", "H*W*W", "4/H", "H/0", "H*"])
def test_other_products_are_refused(term):
    with pytest.raises(InputError, match="has the size"):
        profile(convolution(1, 1), input="4K", shape=f"1x1x{term}xW")


@pytest.mark.parametrize(("factor", "read"), [(2, (360, 640)), (3, (240, 426)), (4, (180, 320))])
def test_the_output_size_sizes_an_upscaler(factor, read):
    (counted,) = profile(upscaler(factor=factor), output_size="720p").models
    assert (counted.geometry.input_shapes["x"][2:], counted.macs_per_pixel) == (read, "1")


def test_the_output_size_needs_an_output_picture_and_no_other_input():
    with pytest.raises(InputError, match="needs an output picture"):
        profile(convolution(3, 8), output_size="720p")
    with pytest.raises(InputError, match="Give only one"):
        profile(upscaler(), output_size="720p", input="720p")


@pytest.mark.parametrize(
    ("tail", "scales"), [('Resize (x, "", "", size)', False), ("GlobalAveragePool (x)", True)]
)
def test_work_behind_a_baked_size_fails_a_resize_and_work_behind_a_pooling_does_not(tail, scales):
    text = f"a = {tail}  b = Conv (a, w)  c = GlobalAveragePool (b)  y = Add (x, c)"
    proto = model("(float[1,1,16,16] x) => (float[] y)", text, size=ints(1, 1, 8, 8), w=(1, 1, 1, 1))
    for options in ({}, {"shape": "1x1xHxW"}, {"shape": "1x1x64x64"}):
        assert profile(proto, input="64x64", **options).complete is scales


def test_chroma_that_never_meets_the_luma_needs_its_size_from_the_file_or_the_user():
    def planes(sides):
        signature = f"(float[1,1,h,w] x, float[1,2,{sides}] uv) => (float[] y, float[] z)"
        return model(signature, "y = Conv (x, a)  z = Conv (uv, b)", a=(1, 1, 1, 1), b=(2, 2, 1, 1))

    assert profile(planes('"h//2","w//2"'), input="4K").macs_per_pixel == "2"
    found = readings(planes("a,b"), input="4K")
    assert found == {"--shape uv=1x2xH/2xW/2": "1/500", "--shape uv=1x2xHxW": "1/200"}


@pytest.mark.parametrize(
    ("channels", "limit", "code"),
    [
        (2, "kmac_per_pixel=0.004", 0),
        (2, "kmac_per_pixel=0.002", 3),
        (2, "kmac_per_pixel=0.0009", 1),
        (2, "memory=100MB", 3),
        (3, "kmac_per_1000_samples=6", 0),
        (3, "kmac_per_1000_samples=5", 3),
        (3, "kmac_per_1000_samples=2.9", 1),
        (5, "kmac_per_pixel=1000", 3),
        (5, "kmac_per_pixel=0.0001", 3),
    ],
)
def test_the_gate_judges_every_reading(cli, tmp_path, channels, limit, code):
    path = saved(convolution(channels, channels), tmp_path / "m.onnx")
    result = cli("check", path, "--input", "4K", "--max", limit)
    assert result.exit_code == code
    assert code != 3 or "--pack" in result.output or "--chroma" in result.output


def test_the_gate_prints_its_assumptions(cli, tmp_path):
    result = cli("check", saved(upscaler(), tmp_path / "m.onnx"), "--input", "4K", "--max", "parameters=9")
    assert result.exit_code == 0
    assert "divided by the output's pixels" in result.output and "4:0:0" in result.output


def test_assumptions_are_data_and_those_of_an_old_report_are_kept(tmp_path):
    data = profile(upscaler(), input="4K").to_dict()
    geometry = data["models"][0]["geometry"]
    assert [each["option"] for each in geometry.pop("assumed")] == ["--per"]
    geometry["assumptions"] = ["The padding is charged."]
    (tmp_path / "old.json").write_text(json.dumps(data))
    report = load_report(tmp_path / "old.json")
    assert report.models[0].geometry.assumed == [Assumption("The padding is charged")]
    assert "The padding is charged." in str(report)


def proposal(folder, text, **models):
    for name, proto in models.items():
        saved(proto, folder / f"{name}.onnx")
    (folder / "p.toml").write_text(text)
    return folder / "p.toml"


@pytest.mark.parametrize(
    ("case", "per_pixel"),
    [('[["filter", "up"]]', "4"), ('["filter", "up"]', "2"), ('["filter", ["filter", "up"]]', "8")],
)
def test_each_case_is_divided_by_the_picture_that_it_produces(tmp_path, case, per_pixel):
    text = f'input = "4K"\nmodels.filter.path = "filter.onnx"\nmodels.up.path = "up.onnx"\ncases.one = {case}'
    report = profile(proposal(tmp_path, text, filter=convolution(4, 1), up=upscaler()))
    assert ([each.macs_per_pixel for each in report.models], report.macs_per_pixel) == (["4", "1"], per_pixel)


@pytest.mark.parametrize(("channels", "per_pixel"), [(1, "1/4"), (2, "1")])
def test_chroma_planes_say_what_a_position_is(tmp_path, channels, per_pixel):
    text = 'input = "4K"\n[models.m]\npath = "m.onnx"\nplanes = "chroma"'
    report = profile(proposal(tmp_path, text, m=convolution(channels, channels)))
    assert (report.macs_per_pixel, report.chroma) == (per_pixel, "420")
    with pytest.raises(InputError, match="does not fit"):
        profile(proposal(tmp_path, text, m=convolution(3, 3)))


def test_a_resize_by_a_fraction_is_a_scale():
    proto = model(
        "(float[1,3,H,W] x) => (float[] y)",
        'a = Conv (x, w) y = Resize (a, "", s)',
        w=(3, 3, 1, 1),
        s=floats(1, 1, 1.5, 1.5),
    )
    assert profile(proto, input="1280x720").picture == (1920, 1080)


def test_a_strided_predictor_runs_once_for_each_block_that_it_returns():
    (counted,) = profile(convolution(1, 1, "16,16", attributes=STRIDE), input="64x32", block="8x8").models
    assert (counted.macs, counted.macs_per_pixel, counted.macs_per_picture) == (64, "1", 64 * 32)


def test_a_sampling_grid_follows_the_picture():
    signature = "(float[1,3,32,48] x, float[1,32,48,2] grid) => (float[] y)"
    proto = model(signature, "a = GridSample (x, grid)  y = Conv (a, w)", w=(3, 3, 1, 1))
    (counted,) = profile(proto, input="1080p", convention="core").models
    assert (counted.geometry.input_shapes["grid"], counted.macs_per_pixel) == ((1, 1080, 1920, 2), "9")


def test_all_of_420_may_lie_in_one_plane():
    report = profile(convolution(1, 1), input="1080p", shape="1x1xH*3/2xW")
    assert (report.macs_per_pixel, report.chroma) == ("3/2", "420")


def test_a_further_question_is_answered_in_the_same_step():
    text = "a = Conv (x, w)  y = ReduceMean (a, first)"
    proto = model("(float[1,2,3,H,W] x) => (float[] y)", text, w=(2, 2, 1, 1, 1), first=ints(2))
    assert readings(proto, input="4K") == {
        "--pack 2": "3/1000",  # The output is then the chroma of one frame.
        "--pack 1 --frames 3": "1/250",
        "--pack 1 --frames 1": "3/250",
    }


def test_a_list_of_queries_follows_the_picture():
    text = "a = GridSample (x, queries)  b = Transpose <perm=[0,2,3,1]> (a)  y = MatMul (b, w)"
    proto = model("(float[1,3,8,8] x, float[1,1,256,2] queries) => (float[] y)", text, w=(3, 3))
    report = profile(proto, input="40x30", convention="core")
    assert (report.macs_per_pixel, report.picture) == ("9", (80, 60))


@pytest.mark.parametrize("channels", [2, 4, 5])
def test_six_channels_that_give_motion_may_be_two_frames(channels):
    proto = convolution(6, channels, attributes=STRIDE)
    assert {"--pack 1", "--pack 2"} <= readings(proto, input="4K").keys()
    assert [profile(proto, input="4K", pack=pack).chroma for pack in (1, 2)] == ["444", "420"]


def test_six_channels_that_give_a_latent_are_packed():
    assert profile(convolution(6, 7, attributes=STRIDE), input="4K").macs_per_pixel == "21/8"


@pytest.mark.parametrize(
    ("channels", "listed"), [(9, {"--frames 3": "27/1000", "--frames 1": "81/1000"}), (8, {})]
)
def test_three_frames_may_come_out_on_the_channels(channels, listed):
    signature = "(float[1,3,H,W] a, float[1,3,H,W] b, float[1,3,H,W] c) => (float[] y)"
    proto = model(signature, "x = Concat <axis=1> (a, b, c)  y = Conv (x, w)", w=(channels, 9, 1, 1))
    (counted,) = profile(proto, input="4K").models
    assert {each.options: each.figures["kmac_per_pixel"] for each in counted.geometry.readings} == listed


def test_an_output_that_is_finer_than_the_input_is_not_taken_for_features_or_indices():
    def doubled(channels, tail):
        text = f"a = Conv (x, w)  b = DepthToSpace <blocksize=2> (a)  y = {tail} (b)"
        return model("(float[1,3,H,W] x) => (float[] y)", text, w=(4 * channels, 3, 1, 1))

    assert profile(doubled(3, "Cast <to=6>"), input="4K").macs_per_pixel == "9"
    assert readings(doubled(4, "Relu"), input="4K") == {"--per output": "3/250", "--per input": "6/125"}


def test_a_wide_output_of_the_picture_s_size_is_offered_as_the_picture():
    text = "a = MatMul (t, w)  y = Reshape (a, size)"
    proto = model("(float[1,2] t) => (float[] y)", text, w=(2, 5 * 9 * 16), size=ints(1, 5, 9, 16))
    assert readings(proto, input="16x9") == {"--per output": "1/100"}
    assert readings(proto, input="32x18") == {}
