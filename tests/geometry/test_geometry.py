"""What a call covers, and what divides. The models are 1×1 convolutions, so each figure is a product."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity import InputError, profile
from tests.onnx_models import convolution, floats, ints, model

PIXELS = 3840 * 2160


def count(proto, **options):
    report = profile(proto, **options)
    assert report.complete, report.gaps
    return report.models[0]


def upscaler(channels, size="H,W", factor=2, before=""):
    text = f"{before or 'b = Identity (x)'}  a = Conv (b, w)  y = DepthToSpace <blocksize={factor}> (a)"
    stored = {"w": (3 * factor**2, channels, 1, 1), "crop": ints(0, 0, -8, -8, 0, 0, -8, -8)}
    return model(f"(float[1,{channels},{size}] x) => (float[] y)", text, **stored)


@pytest.mark.parametrize(
    ("proto", "shape", "per_pixel", "chroma"),
    [
        (convolution(1, 1), (1, 1, 2160, 3840), 1, "400"),
        (convolution(3, 3), (1, 3, 2160, 3840), 9, "444"),
        (upscaler(3), (1, 3, 2160, 3840), 36 / 4, "444"),
        (convolution(3, 8, attributes="<strides=[2,2]>"), (1, 3, 2160, 3840), 24 / 4, "444"),
        (upscaler(8, factor=4), (1, 8, 540, 960), 8 * 48 / 16, "444"),
        (convolution(4, 1), (1, 4, 2160, 3840), 4, "400"),
        (convolution(10, 6), (1, 10, 1080, 1920), 60 / 4, "420"),
        (convolution(1, 6, attributes="<strides=[2,2]>"), (1, 1, 2160, 3840), 6 / 4, "420"),
    ],
    ids=["luma", "rgb", "x2", "encoder", "decoder", "side inputs", "packed", "packed output"],
)
def test_defaults(proto, shape, per_pixel, chroma):
    counted = count(proto, input="4K")
    assert (counted.geometry.input_shapes["x"], counted.geometry.chroma) == (shape, chroma)
    assert counted.kmac_per_pixel == pytest.approx(per_pixel / 1000)
    assert counted.kmac_per_1000_samples == pytest.approx(
        per_pixel / {"400": 1, "420": 1.5, "444": 3}[chroma]
    )


def test_channels_last_is_read_from_the_graph():
    text = "a = Transpose <perm=[0,3,1,2]> (x)  b = Conv (a, w)  y = Transpose <perm=[0,2,3,1]> (b)"
    for declared in ("1,3,3,3", "N,H,W,3", "N,H,W,C"):
        counted = count(model(f"(float[{declared}] x) => (float[] y)", text, w=(1, 3, 1, 1)), input="20x10")
        assert (counted.geometry.input_shapes["x"], counted.geometry.chroma) == ((1, 10, 20, 3), "400")


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 40), st.integers(0, 9), st.integers(1, 4))
def test_blocks_charge_their_extension_and_round_up(width, height, block, extension, batch):
    options = {"input": (width, height), "block": (block, block), "extension": extension, "batch": batch}
    counted = count(upscaler(3), **options)
    call = 36 * (block + 2 * extension) ** 2
    blocks = len(range(0, width, block)) * len(range(0, height, block))
    assert (counted.macs, counted.macs_per_picture) == (batch * call, blocks * call)
    assert counted.kmac_per_pixel == pytest.approx(call / (2 * block) ** 2 / 1000)
    assert counted.kmac_per_pixel_frame == pytest.approx(9 / 1000)


def test_padding_is_charged_and_does_not_enlarge_the_divisor():
    text = "a = SpaceToDepth <blocksize=32> (x)  b = DepthToSpace <blocksize=32> (a)  y = Conv (b, w)"
    proto = model("(float[1,1,H,W] x) => (float[] y)", text, w=(1, 1, 1, 1))
    counted = count(proto, input="4K")
    assert (counted.macs, counted.geometry.covered) == (3840 * 2176, (3840, 2160))
    assert "padded to 3840×2176" in str(profile(proto, input="4K"))
    assert count(proto, input="4K", pad_to=256).macs == 3840 * 2304


def test_padding_inside_the_model_does_not_enlarge_it_either():
    text = 'a = Conv <strides=[32,32]> (x, w)  y = Resize (a, "", s)'
    proto = model("(float[1,1,H,W] x) => (float[] y)", text, w=(1, 1, 1, 1), s=floats(1, 1, 64, 64))
    assert count(proto, input="4K").geometry.covered == (7680, 4320)


@pytest.mark.parametrize("size", ["H,W", "32,32"])
def test_a_model_that_crops_its_extension_keeps_its_scale(size):
    counted = count(upscaler(3, size, before="b = Pad (x, crop)"), input="4K", block="16x16", extension=8)
    assert (counted.macs, counted.geometry.covered) == (36 * 16 * 16, (32, 32))


def test_a_fixed_model_is_resized_with_its_other_images_in_proportion():
    text = 'a = Conv <strides=[2,2]> (x, w)  b = Add (a, half)  c = Add (b, qp)  y = Resize (c, "", s)'
    signature = "(float[1,1,64,64] x, float[1,1,32,32] half, float[1,1,1,1] qp) => (float[] y)"
    counted = count(model(signature, text, w=(1, 1, 1, 1), s=floats(1, 1, 2, 2)), input="4K")
    assert counted.geometry.input_shapes == {
        "x": (1, 1, 2160, 3840),
        "half": (1, 1, 1080, 1920),
        "qp": (1, 1, 1, 1),
    }


@pytest.mark.parametrize(
    "tail",
    [
        "y = Reshape (a, baked)",
        "y = Reshape (a, batched)",
        "y = Reshape (a, rows)",
        'y = Resize (a, "", "", baked)',
    ],
)
def test_a_model_that_holds_to_its_size_runs_on_blocks(tail):
    stored = {"baked": ints(1, 1, 16, 16), "batched": ints(-1, 1, 16, 16), "rows": ints(1, 1, -1, 16)}
    counted = count(
        model("(float[1,1,16,16] x) => (float[] y)", f"a = Conv (x, w) {tail}", w=(1, 1, 1, 1), **stored),
        input="40x32",
    )
    assert (counted.macs, counted.geometry.block, counted.macs_per_picture) == (256, (16, 16), 6 * 256)
    assert counted.kmac_per_pixel == pytest.approx(1 / 1000)


def test_a_state_of_fixed_size_stays_as_it_is():
    signature = "(float[1,1,H,W] x, float[1,1,4,4] state) => (float[] y)"
    proto = model(signature, "s = GlobalMaxPool (state)  y = Mul (x, s)")
    assert count(proto, input="4K").geometry.input_shapes["state"] == (1, 1, 4, 4)


def test_without_pictures_the_user_must_say_what_a_call_covers():
    chroma, fixed = convolution(2, 2), convolution(6, 24, "72,72", attributes="<strides=[2,2]>")
    for proto, options in ((chroma, {}), (fixed, {}), (chroma, {"block": "8x8"})):
        report = profile(proto, input="4K", **options)
        assert (report.complete, report.kmac_per_pixel, report.models[0].macs_per_picture) == (
            False,
            None,
            None,
        )
        assert "--pack" in report.gaps[0]
    for options in (
        {"pack": 2},
        {"shape": "1x2xH/2xW/2"},
        {"shape": "x=1,2,1080,1920"},
        {"shape": "1x2xHxW", "pack": 2},
    ):
        assert count(chroma, input="4K", **options).macs_per_pixel == "1"
    assert count(fixed, input="4K", block="128x128", extension=8).macs == 144 * 36 * 36
    assert count(fixed, input="4K", pack=2).macs == 144 * PIXELS // 16


def test_without_input_a_model_is_counted_at_its_own_size():
    assert count(convolution(3, 3, "8,8")).kmac_per_pixel == 0.009
    assert count(convolution(3, 3), shape=(2, 3, 8, 8)).kmac_per_pixel == 0.009
    assert count(convolution(2, 2, "8,8")).kmac_per_pixel is None


def test_per_and_frames_change_only_the_divisor():
    assert count(upscaler(3), input="1080p", per="input").macs_per_pixel == "36"
    assert count(upscaler(3), input="1080p", frames=3, chroma=400).macs_per_pixel == "3"
    assert (
        count(convolution(3, 8, attributes="<strides=[2,2]>"), input="4K", per="output").macs_per_pixel
        == "24"
    )
    assert count(convolution(1, 1), input="4K", chroma="4:2:2").kmac_per_1000_samples == 0.5


def test_a_stated_patch_is_never_taken_for_the_picture():
    counted = count(convolution(1, 1), input="4K", shape="1x1x120x120")
    assert (counted.macs_per_pixel, counted.geometry.blocks_per_picture) == ("1", 32 * 18)


def test_terms_in_a_shape_follow_the_padded_size():
    signature = "(float[1,1,H,W] x, float[1,4,A,B] ref) => (float[] y, float[] z)"
    proto = model(signature, "y = Relu (x)  z = Relu (ref)")
    shapes = count(proto, input="1080p", shape={"ref": "1x4xH/16xW/16"}).geometry.input_shapes
    assert shapes == {"x": (1, 1, 1088, 1920), "ref": (1, 4, 68, 120)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--input"),
        ({"input": "3840"}, "not a size"),
        ({"input": "4K", "shape": "1x3xHxQ"}, "'q'"),
        ({"input": "4K", "shape": "image=1x3xHxW"}, "not an input of the model"),
        ({"input": "4K", "shape": ["1x3xHxW", "1x3xHxW"]}, "one too many"),
        ({"input": "4K", "shape": "2x3xHxW", "batch": 4}, "disagrees"),
        ({"input": "4K", "pack": 0}, "pack = 2"),
        ({"input": "4K", "chroma": 411}, "420"),
        ({"input": "4K", "blok": "8x8"}, "Did you mean 'block'"),
        ({"shape": "1x3x8x8", "extension": 4}, "leaves nothing"),
        ({"shape": "1x3x8x8", "block": "16x16"}, "cannot be resized"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(InputError, match=message):
        profile(convolution(3, 3), **options)


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("tail", ['y = Resize (a, "", "", baked)', "y = Reshape (a, batched)"])
def test_an_open_model_with_a_baked_output_is_refused(channels, tail):
    stored = {"w": (1, channels, 1, 1), "baked": ints(1, 1, 16, 16), "batched": ints(-1, 1, 16, 16)}
    proto = model(f"(float[1,{channels},H,W] x) => (float[] y)", f"a = Conv (x, w) {tail}", **stored)
    with pytest.raises(InputError, match="does not follow its input"):
        profile(proto, input="4K")
    assert count(proto, input="4K", shape=f"1x{channels}x16x16").macs_per_pixel == str(channels)


def test_the_shape_of_a_patch_does_not_say_what_a_call_covers():
    assert profile(convolution(6, 24), input="4K", shape="1x6x72x72").kmac_per_pixel is None


def test_a_term_for_one_input_resizes_a_fixed_picture_too():
    signature = "(float[1,1,8,8] x, float[1,4,2,2] ref) => (float[] y, float[] z)"
    proto = model(signature, "y = Mul (x, x)  z = Relu (ref)")
    assert count(proto, input="4K", shape="ref=1x4xH/4xW/4").macs == PIXELS


def test_a_picture_smaller_than_a_fixed_model_is_one_block():
    stored = {"w": (1, 1, 1, 1), "baked": ints(1, 1, 64, 64)}
    proto = model("(float[1,1,64,64] x) => (float[] y)", "a = Conv (x, w)  y = Reshape (a, baked)", **stored)
    assert count(proto, input="20x20").geometry.covered == (64, 64)
    assert count(proto, input="64x60").geometry.covered == (64, 60)


@pytest.mark.parametrize(("channels", "size"), [(1, "{0},{0}"), (1, "H,W"), (4, "{0},{0}")])
@pytest.mark.parametrize(("block", "extension"), [(128, 64), (128, 32), (128, 8), (8, 8)])
def test_a_model_that_slices_out_its_block_is_no_downscaler(channels, size, block, extension):
    side = block + 2 * extension
    stored = {
        "w": (1, channels, 1, 1),
        "first": ints(*[extension] * 2),
        "end": ints(*[extension + block] * 2),
    }
    signature = f"(float[1,{channels},{size.format(side)}] x) => (float[] y)"
    proto = model(signature, "a = Conv (x, w)  y = Slice (a, first, end, axes)", axes=ints(2, 3), **stored)
    counted = count(proto, input="1080p", block=(block, block), extension=extension)
    assert (counted.macs, counted.geometry.covered) == (channels * side**2, (block, block))


def test_a_state_stays_as_it_is_when_it_comes_first():
    signature = "(float[1,8,4,4] state, float[1,3,H,W] x) => (float[] y)"
    proto = model(signature, "s = ReduceMax (state)  y = Mul (x, s)")
    assert count(proto, input="4K").geometry.input_shapes == {"state": (1, 8, 4, 4), "x": (1, 3, 2160, 3840)}


def test_a_sequence_is_no_picture():
    proto = model(
        "(float[7,3,5] x) => (float[] y)", "y = GRU <hidden_size=8> (x, w, r)", w=(1, 24, 5), r=(1, 24, 8)
    )
    assert count(proto).kmac_per_pixel is None


def test_a_batch_divides_once():
    assert count(convolution(2, 2), input="4K", shape="4x2x1080x1920").macs_per_pixel == "1"
    assert count(convolution(1, 1, batch=4), input="4K", frames=4).macs_per_pixel == "1"
