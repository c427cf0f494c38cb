"""Models that are resized, inputs beside the picture, and what a placement keeps."""

import re

import pytest

from nncomplexity import InputError, profile
from nncomplexity.geometry.placement import at_another_size, on_whole_pictures
from nncomplexity.graph.flow import Flow
from nncomplexity.options import make_options
from tests.onnx_models import convolution, floats, ints, model
from tests.placement.ends import network, outcome, placed


def side_input(dims, text="z = Conv (side, k)", **stored):
    signature = f"(float[1,3,16,24] x, float[{','.join(map(str, dims))}] side) => (float[] y, float[] z)"
    return model(signature, f"y = Conv (x, w) {text}", w=(3, 3, 1, 1), k=(8, dims[1], 1, 1), **stored)


MEAN = "z = ReduceMean <keepdims=0> (side)"


@pytest.mark.parametrize(
    ("dims", "text", "expected"),
    [
        ((1, 5, 16, 24), MEAN, (1, 5, 32, 48)),
        ((1, 2, 8, 12), MEAN, (1, 2, 16, 24)),
        ((1, 1, 16, 12), MEAN, (1, 1, 32, 24)),
        ((1, 3, 8, 12), MEAN, (1, 3, 8, 12)),
        ((1, 2, 4, 6), MEAN, (1, 2, 4, 6)),
        ((1, 3, 4, 6), "z = Conv (side, k)", (1, 3, 8, 12)),
        ((1, 384, 2), "z = Relu (side)", (1, 1536, 2)),
        ((2, 1536), "z = Relu (side)", (2, 6144)),
        ((1, 768, 2), MEAN, (1, 768, 2)),
        ((1, 384), MEAN, (1, 384)),
    ],
)
def test_the_inputs_that_follow_the_picture(dims, text, expected):
    assert placed(side_input(dims, text), input="48x32").shapes["side"] == expected


@pytest.mark.parametrize(
    ("dims", "before", "cause"),
    [
        ((1, 4, 5, 7), "Relu (side)", "input 'side' keeps its size"),
        ((1, 3, 16, 24), 'Resize (side, "", "", s)', "Resize.* has a size baked in"),
        ((1, 3, 16, 24), "Slice (side, none, s)", "Slice.* has a size baked in"),
    ],
)
def test_work_that_stays_behind_is_named(dims, before, cause):
    text = f"a = {before}  b = Conv (a, k)  c = ReduceMean (b)  z = Add (y, c)"
    placement = placed(side_input(dims, text, s=ints(1, 3, 4, 6), none=ints(0, 0, 0, 0)), input="48x32")
    assert re.search(f", as {cause}", placement.question.cause)
    assert outcome(placement) == "block 24×16? or other"


def test_an_input_that_stays_behind_is_an_obstacle_to_blocks():
    placement = placed(side_input((1, 4, 5, 7)), input="48x32")
    assert placement.question.cause.endswith("as input 'side' does not follow the picture")


def test_a_vector_for_each_picture_need_not_follow():
    assert placed(side_input((1, 4, 1, 1)), input="48x32").geometry.patch == (48, 32)
    assert placed(side_input((1, 4, 1, 1)), input="48x32", batch=3).shapes["side"] == (3, 4, 1, 1)


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("a = Reshape (x, s)", {}, ", as it fails at that size. "),
        ("a = Relu (x)", {"shape": "1x1x16x16"}, ", as --shape fixes its size. "),
        ('a = Resize (x, "", "", s)', {}, ", as its output does not follow. "),
    ],
)
def test_why_a_model_cannot_be_resized(text, options, reason):
    proto = model(
        "(float[1,1,16,16] x) => (float[] y)", f"{text}  y = Softmax <axis=2> (a)", s=ints(1, 1, 16, 16)
    )
    cause = placed(proto, input="40x32", **options).question.cause
    assert reason in cause and "40×32" in cause and "Softmax" in cause
    with pytest.raises(InputError, match=f"covers 16×16 .* 40×32{reason}"):
        placed(proto, block="40x32", **options)


def open_inputs(*inputs):
    """Each further input has channels, a stride at which it joins the first or 0, and names for its sides."""
    declared, text, stored = ["float[1,1,h,w] x"], ["y = Conv (x, one)"], {"one": (1, 1, 1, 1)}
    for n, (channels, stride, sides) in enumerate(inputs):
        declared.append(f"float[1,{channels},{sides}] x{n}")
        stored[f"s{n}"] = floats(1, 1, 1 / (stride or 1), 1 / (stride or 1))
        joined = f'a{n} = Resize (x, "", s{n})  b{n} = Add (a{n}, x{n})' if stride else f"b{n} = Relu (x{n})"
        text.append(f"{joined}  c{n} = ReduceMean <keepdims=0> (b{n})")
    results = "".join(f", float[] c{n}" for n in range(len(inputs)))
    return model(f"({', '.join(declared)}) => (float[] y{results})", " ".join(text), **stored)


@pytest.mark.parametrize("strides", [(2,), (0.5,), (2, 4, 8), (4, 4, 1), (1, 8, 2, 2)])
def test_open_inputs_get_the_proportions_at_which_they_run(strides):
    found = placed(
        open_inputs(*((8, each, f"a{n},b{n}") for n, each in enumerate(strides))), input="64x32"
    ).shapes
    assert [shape[2:] for shape in found.values()] == [(32 / each, 64 / each) for each in (1, *strides)]


@pytest.mark.parametrize(
    ("inputs", "asks"),
    [
        ([(2, 0, "h,w")], True),
        ([(2, 1, "a,b")], False),
        ([(3, 0, "a,b")], False),
        ([(1, 0, "a,b")], False),
        ([(1, 0, "a,b"), (1, 0, "a,b")], True),
        ([(1, 0, "h,w"), (1, 0, "h,w")], False),
    ],
)
def test_only_planes_that_may_be_chroma_are_asked_about(inputs, asks):
    question = placed(open_inputs(*inputs), input="64x32").question
    assert bool(question) is asks
    if asks:
        assert "'x0' is beside 'x'" in question.cause and "--shape" in question.advice
        assert [each.shapes["x0"][2:] for _, each in question.readings] == [(16, 32), (32, 64)]


def test_a_withheld_geometry_still_shows_what_was_stated():
    options = {"input": "64x32", "extension": 2, "frames": 1, "batch": 3, "pad_to": 2}
    placement = placed(convolution(2, 2), **options)
    geometry = placement.geometry
    assert (geometry.input_shapes, geometry.output_shapes) == ({"x": (3, 2, 36, 68)}, [(3, 2, 36, 68)])
    assert (geometry.picture, geometry.output_picture, geometry.covered) == ((64, 32), (64, 32), None)
    assert (geometry.batch, geometry.frames, geometry.extension, geometry.chroma) == (3, 1, 2, "420")
    assert (geometry.options, geometry.chroma_reason) == ({"pad_to": "2"}, "by default")
    assert placement.question.is_asked_for and placement.shapes == geometry.input_shapes
    assert placed(convolution(2, 2), input="64x32", frames=1, chroma=444).geometry.chroma == "444"


def test_stated_options_are_kept_for_a_baseline():
    options = {"pack": 1, "per": "output", "output_size": "8x4", "shape": ["x1=1x3xHxW", "x0=1x3xHxW"]}
    assert placed(network("3 3 > 3"), **options).geometry.options == {
        "pack": "1",
        "per": "output",
        "output_size": "8×4",
        "shape": "x0=1x3xhxw x1=1x3xhxw",
    }


@pytest.mark.parametrize(
    ("proto", "options", "patch"),
    [
        (network("3 > 3"), {"block": "8x8", "extension": 2}, (40, 20)),
        (network("8 > 24/2"), {"block": "192x128"}, (40, 20)),
        (network("3 > 3"), {}, None),
        (network("3 > 3"), {"block": "8x8", "input": None}, None),
        (network("3 > 3"), {"block": "8x8", "shape": "1x3x8x8"}, None),
        (network("3 > 3", baked=True), {"block": "96x64"}, None),
    ],
)
def test_the_same_model_on_whole_pictures(proto, options, patch):
    whole = on_whole_pictures(placed(proto, **{"input": "40x20", **options}))
    assert (whole and whole.geometry.patch) == patch


def test_the_same_reading_at_another_size():
    first = placed(convolution(3, 3), input="40x20")
    larger = at_another_size(first)
    assert larger.shapes["x"] == larger.graph.inputs[0].shape == (1, 3, 20 + 256, 40 + 512)
    assert larger.geometry is first.geometry and larger.origin.run.graph is larger.graph
    assert at_another_size(placed(network("3 > 3", baked=True))) is None
    assert first.with_options(make_options({"input": "8x4"})).geometry.covered == (8, 4)


def test_an_output_that_does_not_follow_is_shown_at_both_sizes():
    proto = model("(float[1,3,H,W] x) => (float[] y)", 'y = Resize (x, "", "", s)', s=ints(1, 3, 5, 7))
    with pytest.raises(
        InputError, match=r"model .*1×3×5×7 at 40×20, and 1×3×5×7 at 552×276\. If.*\. If .*--per input\.$"
    ):
        placed(proto, input="40x20")
    assert outcome(placed(proto, input="40x20", per="input")) == "444"


def test_an_input_in_no_simple_ratio_is_named():
    text = "a = Conv <strides=[17,17]> (fine, w)  y = Add (x, a)"
    proto = model("(float[1,3,8,8] x, float[1,1,136,136] fine) => (float[] y)", text, w=(1, 1, 1, 1))
    assert "'fine'" in profile(proto).models[0].line_buffer_remark


@pytest.mark.parametrize(("shape", "batch"), [("side=3x4x1x1", [1, 3]), ("x=2x3xHxW", [2, 2])])
def test_a_stated_picture_gives_its_batch_to_the_other_inputs(shape, batch):
    proto = model("(float[N,3,H,W] x, float[N,4,1,1] side) => (float[] y, float[] z)", f"y = Relu (x) {MEAN}")
    assert [each[0] for each in placed(proto, input="8x4", shape=shape).shapes.values()] == batch


def test_the_picture_is_followed_in_luma_samples():
    placement = placed(network("8 > 3*4"))
    followed = placement.follow(Flow(placement.graph))
    assert (followed.patch, followed.loss, followed.trace.doubt) == ((384, 256), None, "")
    placement.graph.reads_values = True
    assert "reads values" in placement.follow(Flow(placement.graph)).trace.doubt
