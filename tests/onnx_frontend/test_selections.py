"""Sizes and branches that the input's values decide. A row through `few` costs 4, through `many` 40."""

import numpy as np
import pytest

from nncomplexity import InputError, profile
from tests.onnx_models import ints, model

X = "(float[12,4] x) => (float[] y)"
BUSY = "s = ReduceMax <keepdims=0> (x, one)  m = Greater (s, zero)"
COUNT = f"{BUSY} c = Cast <to=7> (m)  n = ReduceSum (c)"
FLAG = "s = ReduceMax <keepdims=0> (x)  m = Greater (s, zero)"


def count(text, header=X, **more):
    constants = {"zero": np.float32(0), "one": ints(1), "first": ints(0), "three": ints(3), **more}
    return profile(model(header, text, few=(4, 1), many=(4, 10), **constants), convention="core").models[0]


def branch(condition, then, otherwise):
    arms = (f"{name} = g () => (float[] r) {{ r = {body} }}" for name, body in
            (("then_branch", then), ("else_branch", otherwise)))  # fmt: skip
    return f"If <{', '.join(arms)}> ({condition})"


CASES = {
    "NonZero": (f"{BUSY} i = NonZero (m) j = Transpose (i) r = GatherND (x, j) y = MatMul (r, many)", 480),
    "Compress": (f"{BUSY} r = Compress <axis=0> (x, m) y = MatMul (r, many)", 480),
    "Unique": ("r = Unique <axis=0> (x) y = MatMul (r, many)", 480),
    "opposite masks": (
        f"{BUSY} n = Not (m) a = Compress <axis=0> (x, m) b = Compress <axis=0> (x, n) "
        "z = MatMul (a, few) y = MatMul (b, many)",
        480,
    ),
    "top-k of a count": (f"{COUNT} r, i = TopK <axis=0> (x, n) y = MatMul (r, many)", 480),
    "a bounded count": (f"{COUNT} k = Min (n, three) r, i = TopK <axis=0> (x, k) y = MatMul (r, many)", 120),
    "a slice to a count": (f"{COUNT} r = Slice (x, first, n, first) y = MatMul (r, many)", 480),
    "a window": (f"{COUNT} e = Add (n, three) r = Slice (x, n, e, first) y = MatMul (r, many)", 120),
    "an arm that cannot run": (f"{FLAG} y = {branch('m', 'MatMul (many, x)', 'MatMul (x, few)')}", 48),
    "two Ifs on one value": (
        f"{FLAG} n = Not (m) z = {branch('m', 'MatMul (x, many)', 'Identity (x)')} "
        f"y = {branch('n', 'MatMul (x, few)', 'Identity (x)')}",
        480,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_most_that_can_be_selected(name):
    text, macs = CASES[name]
    report = count(text)
    assert (report.macs, report.gaps) == (macs, [])


@pytest.mark.parametrize(("limit", "kept"), [(3, 3), (100, 12)])
def test_suppression_keeps_every_box_up_to_its_limit(limit, kept):
    text = (
        "b = Unsqueeze (x, first) t = Transpose <perm=[0,2,1]> (b) k = NonMaxSuppression (b, t, limit) "
        "i = Gather <axis=1> (k, two) r = Gather (x, i) y = MatMul (r, many)"
    )
    report = count(text, limit=ints(limit), two=np.int64(2))
    assert (report.macs, report.gaps) == (4 * kept * 40, [])


def test_a_model_that_needs_a_smaller_selection_is_incomplete():
    report = count(f"{BUSY} r = Compress <axis=0> (x, m) y = Reshape (r, size)", size=ints(5, 4))
    assert "largest sizes" in report.gaps[0]


def test_a_model_none_of_whose_arms_can_run_is_refused():
    with pytest.raises(InputError, match="cannot multiply"):
        count(f"{FLAG} y = {branch('m', 'MatMul (many, x)', 'MatMul (few, x)')}")
