"""The sizes in --shape, and the shape of each input as a function of the picture."""

from fractions import Fraction
from types import SimpleNamespace

import pytest

from nncomplexity import InputError
from nncomplexity.frontends.opening import open_model
from nncomplexity.geometry import shapes
from nncomplexity.geometry.inputs import is_open
from nncomplexity.geometry.ratios import Ratios, square_root
from nncomplexity.geometry.runs import paddings
from nncomplexity.graph.model import Input, ShapeError
from nncomplexity.options import make_options
from nncomplexity.support.dims import LARGEST_DIM, dims_text, parse_dims, scaled, stated_shapes
from nncomplexity.support.sizes import Size
from tests.onnx_models import convolution
from tests.placement.ends import assert_sentences

SIZE = Size(24, 12)

N = None


@pytest.mark.parametrize(
    ("text", "value", "spelt"),
    [
        ("w", 24, "W"),
        ("2H", 24, "H*2"),
        ("2*H*3/4", 18, "H*3/2"),
        ("(W // 8) + 2", 5, "W/8+2"),
        ("H-1", 11, "H-1"),
        ("WH/2", 144, "H*W/2"),
    ],
)
def test_terms(text, value, spelt):
    (term,) = parse_dims(text)
    assert (term.at(SIZE), str(term), term.sides) == (value, spelt, parse_dims(spelt)[0].sides)


@pytest.mark.parametrize(
    ("text", "dims"),
    [("[N, 3,]", [N, 3]), ("B×1", [N, 1]), ("", []), ("Scalar", []), (str(LARGEST_DIM), [LARGEST_DIM])],
)
def test_sizes(text, dims):
    assert parse_dims(text) == dims


@pytest.mark.parametrize("text", ["0", "1xN", "2*3", "3x", str(LARGEST_DIM + 1)])
def test_what_is_no_size(text):
    with pytest.raises(InputError) as refusal:
        parse_dims(text)
    assert f"'{text}'" in str(refusal.value)
    assert_sentences(str(refusal.value).split(". ", 1)[1])


def test_scaled_sizes_round_up():
    half = Fraction(3, 2)
    assert dims_text([scaled(each, half) for each in parse_dims("4x5xH/3+4")]) == "6x8xH/2+6"
    assert dims_text([]) == "scalar"


def test_ratios():
    ratios = Ratios.of(Size(3, 4)).over(Size(2, 8))
    assert (str(ratios), ratios.times(Size(4, 6)), ratios.size) == ("3/2×1/2", (6, 3), (1, 1))
    assert [square_root(Fraction(*each)) for each in [(9, 4), (9, 5), (8, 9)]] == [1.5, None, None]
    assert paddings(Size(5, 9), Ratios.of(2), None)[:4] == [(3, 5), (4, 6), (4, 8), (8, 8)]


@pytest.mark.parametrize(
    ("declared", "stated", "axes", "channels"),
    [
        (Input("x", (1, 3, 8, 9)), N, (3, 2), 3),
        (Input("x", (1, 8, 9, 3), True), N, (2, 1), 3),
        (Input("x", (1, 3, 1, 9)), N, (3, 2), 3),
        (Input("x", (1, 3, 1, 1)), N, N, N),
        (Input("x", (1, 5, 3, 8, 9)), N, (4, 3), 3),
        (Input("x", (1, 5, 8, 9, 3)), N, (3, 2), 3),
        (Input("x", (1, 1, 5, 8, 9, 3)), N, (4, 3), 3),
        (Input("x", (3, N, N)), N, (2, 1), 3),
        *((Input("x", dims), N, N, N) for dims in [(N, N, N), (3, 8, N), (3, N, 8), (3, 8, 8), (N, N)]),
        (Input("x", N), "1x8x9x3", (2, 1), 3),
        (Input("x", N), "1x3x8x9", (3, 2), 3),
        (Input("x", (N, N, N, N)), "1x8x9x3", (3, 2), 8),
        (Input("x", N), "WxHx2", (0, 1), 2),
        (Input("x", N), "1xH*Wx2", (1, 1), 2),
    ],
)
def test_the_likely_axes_of_an_input(declared, stated, axes, channels):
    found = shapes.template_of(declared, stated and parse_dims(stated))
    assert (found.axes, found.axes and found.channels, found.is_stated) == (axes, channels, bool(stated))


def template(text, name="x", is_stated=False):
    dims = parse_dims(text)
    return (
        shapes.template_of(Input(name, N), dims)
        if is_stated
        else shapes.template_of(Input(name, tuple(dims)))
    )


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("1x3xH/2xW*3", (3, 0.5)),
        ("1xH*W/4x2", (0.5, 0.5)),
        ("1xH*W*3", (1, 1)),
        ("1x3xHx8", N),
        ("1x3x8xW", N),
    ],
)
def test_slopes(text, slope):
    assert template(text).slope == slope


def test_a_term_must_give_a_whole_positive_size():
    assert shapes.shapes_at([template("H/12")], SIZE) == {"x": (1,)}
    for text, side in (("H/8", "1.5"), ("H-12", "0")):
        with pytest.raises(ShapeError, match=f"'x'.* {side} "):
            shapes.shapes_at([template(text)], SIZE)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["h w", "h/2 w//4"], ["HxW", "H/2xW/4"]),
        (["h w", "2*h W*3"], ["HxW", "H*2xW*3"]),
        (["2*h 4*w", "h (w//2)"], ["HxW", "H/2xW/8"]),
        (["h w", "a/2 h+1"], ["HxW", "HxW"]),
        (["h w", "0*h w"], ["HxW", "HxW"]),
    ],
)
def test_open_sides_follow_their_names(names, expected):
    named = [
        Input("x", (1, 1, N, N), names=("", "", *(f"{s[0]} {s[1:]}" for s in each.split()))) for each in names
    ]
    found = shapes.with_open_sides([*map(shapes.template_of, named), template("1x3x8x9")])
    assert [dims_text(each.dims[2:]) for each in found] == [*expected, "8x9"]


@pytest.mark.parametrize(
    ("other", "stated", "expected"),
    [
        ("1x2xH/4xW/8", "1x3x12x40", "1x2x6x20"),
        ("1x2xH/4xW/8", "1x3xH*3xW", "1x2xH*3/2xW/2"),
        ("1xH*W*4x2", "1x3x12x40", "1x15360x2"),
        ("1xH*W*4x2", "1x3xH*3xW*5", "1xH*W*480x2"),
        ("1xH*W*4x2", "1x3xHx40", "1xH*W*4x2"),
        ("1x2x7xW", "1x3x12x40", "1x2x7x160"),
        ("1x2xHxW", "1x3", "1x2xHxW"),
        ("1x2", "1x3x12x40", "1x2"),
    ],
)
def test_other_inputs_keep_their_proportion_to_a_stated_one(other, stated, expected):
    found = shapes.beside(template(other), template("1x3xH/2xW/4"), template(stated))
    assert dims_text(found.dims) == expected


@pytest.mark.parametrize(
    ("texts", "batch", "expected"),
    [
        ("Nx3x8x8 N", N, "1x3x8x8 1"),
        ("Nx4 2x3x8x8", N, "2x4 2x3x8x8"),
        ("2x4 Nx5", N, "2x4 2x5"),
        ("2 Nx5", N, "2 1x5"),
        ("2x3x8x8 2x5 3x5 2 scalar", 4, "4x3x8x8 4x5 3x5 2 scalar"),
        ("HxW Nx2", N, "HxW 1x2"),
    ],
)
def test_the_batch(texts, batch, expected):
    found = shapes.with_batch([template(each) for each in texts.split()], batch)
    assert " ".join(dims_text(each.dims) for each in found) == expected


@pytest.mark.parametrize("own", ["N", 1, 4])
def test_a_stated_batch_may_be_open_one_or_the_same(own):
    assert shapes.with_batch([template(f"{own}x3x8x8", is_stated=True)], 4)[0].dims[0] == 4


@pytest.mark.parametrize(
    ("dims", "are_examples", "there", "absent"),
    [
        (N, True, "--shape x=1x3xHxW. If .*--call-arg x=VALUE.$", "axis"),
        (N, False, "--shape x=1x3xHxW.$", "--call-arg"),
        ((2, N), False, r"axis 1\. .*--shape x=2x1\. Write H\*W .*\.$", "--call-arg"),
        ((2, 3, N, 8), False, r"axis 2\. .*--shape x=2x3x1x8\.$", "H*W"),
    ],
)
def test_an_unknown_shape_is_asked_for(dims, are_examples, there, absent):
    source = SimpleNamespace(inputs=[Input("x", dims)], sizes_are_examples=are_examples)
    with pytest.raises(InputError, match=there) as refusal:
        shapes.require_known(source, [shapes.template_of(source.inputs[0])])
    assert absent not in str(refusal.value)


def test_shapes_without_a_name_go_to_the_other_inputs():
    inputs = ["a", "b=c", "d"]
    assert stated_shapes(inputs, ["1", "a=2", "3"]) == {"a": [2], "b=c": [1], "d": [3]}
    assert stated_shapes(inputs, ["b=c=1"]) == {"b=c": [1]}
    for text, ending in (("1", r": none\.$"), ("a=1", r"\. It has no inputs\.$")):
        with pytest.raises(InputError, match=ending):
            stated_shapes([], [text])


@pytest.mark.parametrize(
    ("size", "shape", "expected"),
    [("H,W", N, True), ("8,8", N, False), ("H,W", "1x3x8x8", False), ("8,8", "1x3xHxW", True)],
)
def test_whether_a_size_has_to_be_chosen(size, shape, expected):
    options = make_options({"shape": shape})
    assert is_open(open_model(convolution(3, 3, size), options), options) is expected
