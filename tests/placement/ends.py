"""Models that are described by their ends, such as `1 2/2 > 1 2/2` for luma with chroma of half the size."""

import re
from fractions import Fraction

from nncomplexity.frontends.opening import open_model
from nncomplexity.geometry.placement import place
from nncomplexity.options import make_options
from tests.onnx_models import floats, ints, model

WIDTH, HEIGHT = 96, 64
END = re.compile(r"(?:(\d+)x)?(\d+)(?:\*(\d+))?(?:/(\d+))?(w?)")


def parsed(word):
    """`5x3*2` is 5 images of 3 channels at twice the size. `2/2w` has half the width and the whole height."""
    count, channels, up, down, only_width = END.fullmatch(word).groups()
    scale = Fraction(int(up or 1), int(down or 1))
    return int(count or 1), int(channels), scale, Fraction(1) if only_width else scale


def network(ends, size=(WIDTH, HEIGHT), baked=False):
    """All inputs meet in one trunk, from which each output has a layer of its own."""
    inputs, outputs = ([parsed(word) for word in side.split()] for side in ends.split(">"))
    declared, text, stored = [], [], {"first": ints(0), "size": ints(1, 4, *size[::-1])}
    for n, (count, channels, across, down) in enumerate(inputs):
        declared.append(f"float[{count},{channels},{size[1] * down},{size[0] * across}] x{n}")
        stored |= {f"w{n}": (4, channels, 1, 1), f"s{n}": floats(1, 1, 1 / down, 1 / across)}
        text.append(f'a{n} = Conv (x{n}, w{n})  b{n} = Resize (a{n}, "", s{n})')
    text.append(f"all = Sum ({', '.join(f'b{n}' for n in range(len(inputs)))})")
    is_merged = inputs[0][0] > 1 and all(count == 1 for count, *_ in outputs)
    text.append("mean = ReduceMean (all, first)" if is_merged else "mean = Relu (all)")
    text.append("trunk = Reshape (mean, size)" if baked else "trunk = Relu (mean)")
    for n, (_, channels, across, down) in enumerate(outputs):
        stored |= {f"v{n}": (channels, 4, 1, 1), f"t{n}": floats(1, 1, down, across)}
        text.append(f'c{n} = Resize (trunk, "", t{n})  y{n} = Conv (c{n}, v{n})')
    text.append("total = ReduceMean <keepdims=0> (trunk)")
    results = ", ".join(f"float[] y{n}" for n in range(len(outputs))) or "float[] total"
    return model(f"({', '.join(declared)}) => ({results})", " ".join(text), **stored)


def assert_clause(text):
    """It goes on from "if" or "because"."""
    assert (
        re.match(r"[a-z0-9'-]|[A-Z] |[A-Z][a-z]", text) and "None" not in text and not text.endswith(".")
    ), text


def assert_sentences(text, end="."):
    assert re.match(r"[A-Z][a-z ]", text) and text.endswith(end) and "None" not in text, text


def assert_well_worded(placement):
    """The parts of a message must fit into their sentences, whatever their words."""
    geometry, question = placement.geometry, placement.question
    for each in geometry.assumed:
        assert re.match(r"[A-Z][a-z ]|\d", each.what) and "None" not in each.what, each
        assert_clause(each.evidence)
        assert re.fullmatch("--[a-z-]+", each.option), each
    reason = geometry.chroma_reason
    assert re.fullmatch("|by default|from [a-z0-9' .]+", reason), reason
    if question:
        assert_clause(question.cause)
        if question.advice:
            assert_sentences(question.advice)
        for choice, reading in question.readings:
            assert_clause(choice.meaning)
            assert_well_worded(reading)


def placed(proto, planes="all", **options):
    options = make_options(options)
    placement = place(open_model(proto, options), options, planes)
    assert_well_worded(placement)
    if not placement.question:
        assert bool(placement.geometry.chroma_reason) is (options.chroma is None)
    return placement


def outcome(placement):
    """Such as `420 pack 2 scale 2 frames 3`, without the ones. A question lists its readings."""
    geometry, question = placement.geometry, placement.question
    if question:
        choices = (" ".join(f"{k} {v}" for k, v in choice.options.items()) for choice, _ in question.readings)
        return f"{', '.join(choices)}?" + " or other" * bool(question.advice)
    figures = {
        "pack": geometry.pack,
        "scale": geometry.scale[0],
        "batch": geometry.batch,
        "frames": geometry.frames,
    }
    words = [f"{name} {Fraction(value)}" for name, value in figures.items() if value and Fraction(value) != 1]
    return " ".join(
        [geometry.chroma, *words, *(each.option for each in geometry.assumed if each.option != "--shape")]
    )
