"""What one call reads and yields: blocks, borders, vectors and frames."""

import pytest

from nncomplexity import InputError
from tests.onnx_models import ints, model
from tests.placement.ends import network, outcome, placed


def sizes(placement):
    geometry = placement.geometry
    texts = (
        "x".join(map(str, each or "-"))
        for each in (geometry.picture, geometry.block, geometry.patch, geometry.covered)
    )
    return " ".join([*texts, *(each.option for each in geometry.assumed)])


@pytest.mark.parametrize(
    ("ends", "baked", "options", "expected"),
    [
        ("3 > 3", False, {}, "96x64 - 96x64 96x64"),
        ("3 > 3", False, {"input": "96x64"}, "96x64 - 96x64 96x64"),
        ("3 > 3", False, {"extension": 4}, "88x56 - 96x64 88x56"),
        ("3 > 3", False, {"input": "50x30"}, "50x30 - 50x30 50x30 --shape"),
        ("3 > 3", False, {"input": "50x30", "pad_to": 16}, "50x30 - 64x32 50x30 --shape --pad-to"),
        (
            "3 > 3",
            False,
            {"input": "40x20", "pad_to": 32, "block": "70x40"},
            "40x20 70x40 96x64 70x40 --pad-to",
        ),
        ("3 > 3", False, {"block": "50x30", "extension": 2}, "- 50x30 54x34 50x30 --shape"),
        ("3 > 3*2", False, {"output_size": "50x30"}, "25x15 - 25x15 50x30 --per --shape"),
        ("3 > 3*2", False, {"output_size": "50x30", "input": "25x15"}, "25x15 - 25x15 50x30 --per --shape"),
        ("8 > 3*4", False, {"input": "50x30"}, "50x30 - 52x32 50x30 --pack --shape --pad-to"),
        ("3 > 3", True, {"input": "200x100"}, "200x100 96x64 96x64 96x64 --block"),
        ("3 > 3", True, {"input": "96x65"}, "96x65 96x64 96x64 96x64 --block"),
        ("3 > 3", True, {"input": "97x64"}, "97x64 96x64 96x64 96x64 --block"),
        ("3 > 3", True, {"input": "90x60"}, "90x60 - 96x64 90x60 --pad-to"),
        ("3 > 3", True, {"input": "200x100", "extension": 4}, "200x100 88x56 96x64 88x56 --block"),
        ("3 > 3", True, {"block": "90x60"}, "- 90x60 96x64 90x60 --pad-to"),
        ("3 > 3*2", True, {"block": "192x128"}, "- 96x64 96x64 192x128 --per"),
        ("3 > 3", False, {"shape": "1x3x64x96", "input": "20x10"}, "20x10 - 96x64 20x10 --pad-to"),
        ("3 > 3/2", False, {"block": "48x32"}, "- 48x32 48x32 48x32"),
        ("3 > 3/2", False, {"block": "48x32", "per": "output"}, "- 48x32 48x32 24x16 --shape"),
    ],
)
def test_the_picture_the_block_what_is_read_and_what_divides(ends, baked, options, expected):
    assert sizes(placed(network(ends, baked=baked), **options)) == expected


def cropping(size):
    return model(f"(float[1,1,{size}] x) => (float[] y)", "y = Conv (x, w)", w=(1, 1, 5, 3))


@pytest.mark.parametrize("size", ["H,W", "64,96"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"input": "50x30"}, "50x30 - 50x30 48x26"),
        ({"block": "50x30"}, "- 50x30 52x34 50x30"),
        ({"output_size": "50x30"}, "50x30 - 52x34 50x30"),
    ],
)
def test_a_border_that_the_model_crops(size, options, expected):
    assert sizes(placed(cropping(size), **options)).replace(" --shape", "") == f"{expected} --extension"


def generator():
    """A picture of 20×16 from a vector."""
    text = "a = MatMul (x, w)  b = Reshape (a, size)  y = Conv (b, k)"
    return model("(float[1,8] x) => (float[] y)", text, w=(8, 320), size=ints(1, 1, 16, 20), k=(3, 1, 1, 1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "20x16 - 20x16 20x16"),
        ({"extension": 2}, "16x12 - 20x16 16x12"),
        ({"input": "20x16"}, "20x16 - 20x16 20x16"),
        ({"output_size": "20x16"}, "20x16 - 20x16 20x16"),
        ({"input": "18x15"}, "18x15 - 20x16 18x15 --block"),
        ({"input": "99x99", "block": "20x16"}, "99x99 20x16 20x16 20x16"),
        ({"block": "16x12", "extension": 2}, "- 16x12 20x16 16x12"),
        ({"block": "20x16", "extension": 2}, "- 20x16 24x20 20x16"),
    ],
)
def test_a_picture_from_a_vector(options, expected):
    placement = placed(generator(), **options)
    assert (sizes(placement), placement.geometry.chroma, placement.geometry.pack) == (expected, "444", None)


def test_a_picture_from_a_vector_has_one_size():
    for size in ("99x99", "8x8", "21x16"):
        assert outcome(placed(generator(), input=size)) == "block 20×16? or other"
    with pytest.raises(InputError, match="Give --block 20x16"):
        placed(generator(), block="8x8")


def vectors(shape, *widths):
    text = " ".join(f"y{n} = MatMul (x, w{n})" for n in range(len(widths)))
    results = ", ".join(f"float[] y{n}" for n in range(len(widths)))
    return model(
        f"(float[{shape},5] x) => ({results})", text, **{f"w{n}": (5, w) for n, w in enumerate(widths)}
    )


BLOCK, INPUT = {"block": "8x4"}, {"per": "input"}


@pytest.mark.parametrize(
    ("proto", "options", "expected"),
    [
        *((vectors(1, width), BLOCK, "420 --block") for width in (16, 32, 48, 96)),
        (vectors(1, 32), {"input": "8x4"}, "420 --block"),
        (vectors(3, 32), BLOCK, "420 batch 3 --block"),
        (vectors(32, 1), BLOCK, "420 --block"),
        (vectors(1, 20, 12), BLOCK, "420 --block"),
        (vectors(1, 7, 32), BLOCK, "420 --block"),
        (vectors(1, 60), BLOCK | {"extension": 1}, "420 --block"),
        (vectors(1, 160), BLOCK | {"frames": 5}, "420 frames 5 --block"),
        (vectors(1, 64), BLOCK | {"chroma": 444}, "444 --block"),
        (vectors(1, 64), BLOCK, "block 8×8, per input? or other"),
        (vectors(1, 256), BLOCK | {"extension": 1}, "block 16×16 extension 0, per input? or other"),
        (vectors(1, 7, 64), {}, "block 8×8? or other"),
        (vectors(4, 16), {}, "block 4×4? or other"),
        (vectors(1, 17), {}, "? or other"),
        (vectors(3, 7), BLOCK | INPUT, "420 batch 3"),
        (vectors(1, 7), INPUT, "? or other"),
        (vectors(32, 1), BLOCK | {"batch": 32}, "per input? or other"),
    ],
)
def test_vectors(proto, options, expected):
    assert outcome(placed(proto, **options)) == expected


def test_the_question_about_a_vector_counts_the_values_of_one_call():
    assert " 12 output values" in placed(vectors(3, 5, 7), **BLOCK).question.cause


def flattening(channels, values):
    text = "a = Conv (x, w)  b = Flatten (a)  y = MatMul (b, m)"
    return model(f"(float[1,{channels},6,6] x) => (float[] y)", text, w=(1, channels, 1, 1), m=(36, values))


@pytest.mark.parametrize(
    ("channels", "values", "options", "expected"),
    [
        (1, 16, {}, "block 4×4, per input? or other"),
        (1, 16, INPUT, "400"),
        (1, 17, {}, "400 --per"),
        (3, 16, {}, "444 --per"),
        (3, 32, BLOCK, "420 --block"),
        (8, 32, BLOCK, "420 --block"),
        (8, 32, {"input": "8x4"}, "420 --block"),
        (8, 16, {}, "block 4×4, pack 2, pack 1? or other"),
    ],
)
def test_a_map_that_gives_a_vector(channels, values, options, expected):
    assert outcome(placed(flattening(channels, values), **options)) == expected


def repeated(channels, times, made, shared=True, own_input=True):
    """One layer is applied to each of several inputs."""
    inputs = ", ".join(f"float[1,{channels},8,12] x{n}" for n in range(times))
    text = " ".join(f"y{n} = Conv (x{n * own_input}, w{n * (not shared)})" for n in range(times))
    stored = {f"w{n}": (made, channels, 1, 1) for n in range(times)}
    return model(f"({inputs}) => ({', '.join(f'float[] y{n}' for n in range(times))})", text, **stored)


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (repeated(3, 2, 3), "444 frames 2 --frames"),
        (repeated(3, 2, 3, shared=False), "frames 2, frames 1?"),
        (repeated(3, 2, 3, own_input=False), "frames 2, frames 1?"),
        (repeated(1, 3, 1), "frames 3, frames 1?"),
        (repeated(1, 4, 1), "400 frames 4 --frames"),
        (repeated(3, 2, 8), "444 frames 2 --per --frames"),
        (repeated(3, 2, 8, shared=False), "444 --per"),
        (repeated(1, 2, 8), "frames 2, frames 1?"),
        (repeated(1, 4, 8), "400 frames 4 --per --frames"),
    ],
)
def test_one_step_for_each_frame(proto, expected):
    assert outcome(placed(proto)) == expected


@pytest.mark.parametrize(
    ("text", "shape", "weight", "expected"),
    [
        ("y = Conv (x, w)  z = Add (y, x)", "1,3,8,12", (3, 3, 1, 1), "444"),
        (
            "a = Conv (x, w)  y, z = Split <axis=1, num_outputs=2> (a)",
            "1,3,8,12",
            (6, 3, 1, 1),
            "444 --frames",
        ),
        (
            "a = Conv (x, w)  y, z = Split <axis=2, num_outputs=2> (a)",
            "1,3,4,8,12",
            (3, 3, 1, 1, 1),
            "444 frames 4 --frames",
        ),
        ("y = Conv (x, w)  z = Relu (y)", "2,3,5,8,12", (3, 3, 1, 1, 1), "444 batch 2 frames 5 --frames"),
        (
            "y = Conv (x, w)  z = Relu (y)",
            "2,3,5,8,12",
            (8, 3, 1, 1, 1),
            "444 batch 2 frames 5 --per --frames",
        ),
        ("y = Conv (x, w)  z = Relu (y)", "2,3,5,8,12", (8, 3, 2, 1, 1), "frames 5, frames 1? or other"),
        ("y = Conv (x, w)  z = Identity (x)", "1,3,8,12", (1, 3, 1, 1), "444"),
    ],
)
def test_two_outputs_of_one_layer(text, shape, weight, expected):
    assert outcome(placed(model(f"(float[{shape}] x) => (float[] y, float[] z)", text, w=weight))) == expected


@pytest.mark.parametrize(
    ("ends", "end"),
    [
        ("3 > 3", "output"),
        ("3 > 8/4", "input"),
        ("6 > 7/4", "input"),
        ("8 > 6", "output"),
        ("1 2/2 > 8/4", "input"),
        ("3 > 1 2/2", "output"),
    ],
)
def test_the_chroma_format_names_the_end_that_shows_it(ends, end):
    assert f" {end}'s " in placed(network(ends)).geometry.chroma_reason


@pytest.mark.parametrize(("options", "word"), [({"pad_to": 4}, "asked"), ({}, "needs")])
def test_padding_says_who_wants_it(options, word):
    assert word in placed(network("8 > 3*4"), input="50x30", **options).geometry.assumed[-1].evidence


@pytest.mark.parametrize(
    ("options", "blocks"), [({"block": "8x4", "input": "20x8"}, 6), ({"input": "8x4"}, 1)]
)
def test_the_samples_of_a_vector_are_a_block_only_if_one_was_asked_for(options, blocks):
    geometry = placed(vectors(1, 32), **options).geometry
    assert (geometry.blocks_per_picture, geometry.block) == (blocks, (8, 4) if blocks > 1 else None)
    assert ("block" if blocks > 1 else "picture") in geometry.assumed[0].what


@pytest.mark.parametrize(
    ("text", "weight", "expected"),
    [
        ("c = Concat <axis=0> (a, b)  y = Conv (c, w)", (8, 3, 1, 1), "444 frames 2 --per --frames"),
        ("c = Concat <axis=0> (a, b)  y = Conv (c, w)", (3, 3, 1, 1), "444 frames 2 --frames"),
        ("c = Concat <axis=1> (a, b)  y = Conv (c, w)", (8, 6, 1, 1), "444 --per"),
    ],
)
def test_frames_that_the_model_stacks(text, weight, expected):
    proto = model("(float[1,3,8,12] a, float[1,3,8,12] b) => (float[] y)", text, w=weight)
    assert outcome(placed(proto)) == expected


@pytest.mark.parametrize(
    ("dims", "text", "weight", "expected"),
    [
        ("1,3,5,8,12", "y = Conv (x, w)", (8, 3, 1, 1, 1), "444 frames 5 --per --frames"),
        ("1,5,3,8,12", "y = Conv (x, w)", (7, 5, 1, 1, 1), "pack 2, pack 1? or other"),
        (
            "1,5,3,8,12",
            "a = Reshape (x, stack)  y = Conv (a, w)",
            (7, 15, 1, 1),
            "frames 5, frames 1? or other",
        ),
        (
            "1,3,5,8,12",
            "a = Reshape (x, stack)  y = Conv (a, w)",
            (7, 15, 1, 1),
            "frames 5, frames 1? or other",
        ),
    ],
)
def test_the_first_layer_tells_channels_from_frames(dims, text, weight, expected):
    proto = model(f"(float[{dims}] x) => (float[] y)", text, w=weight, stack=ints(1, 15, 8, 12))
    assert outcome(placed(proto)) == expected
