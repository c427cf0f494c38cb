"""The sizes and branches that an ONNX model's data allows. `x` has 12 rows of 4 values."""

from math import prod

import pytest

from nncomplexity import profile
from nncomplexity.frontends.opening import open_model
from nncomplexity.graph.structure import Decision
from nncomplexity.options import make_options
from tests.onnx_frontend.test_selections import branch
from tests.onnx_models import floats, ints, model

STORED = {
    **{f"i{each}": ints(each) for each in (0, 1, 2, 3, 4, 5, 100)},
    **{f"f{each}": floats(each) for each in (0, 1, 2, 3, 100)},
    **{"w": (4, 10), "both": ints(0, 1), "table": ints(5, 7)},
}
START = """rows = ReduceMax <keepdims=0> (x, i1)  m = Greater (rows, f0)  flags = Cast <to=7> (m)
n = ReduceSum (flags)  v = ReduceMax (rows)  u = ReduceMin (rows)  k = ArgMax (rows)  any = Cast <to=7> (v)"""
ROWS = "size = Concat <axis=0> (s, i4)  r = Expand (v, size)  y = MatMul (r, w)"
BOXES = "t = Transpose (x)  p = Unsqueeze (x, i0)  q = Unsqueeze (t, i0)"


def counted(text, outputs="float[] y"):
    proto = model(f"(float[12,4] x) => ({outputs})", f"{START} {text}", **STORED)
    return profile(proto, convention="core").models[0]


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("s = Identity (n)", 0, 12),
        ("s = Identity (k)", 0, 11),
        ("s = ArgMin (rows)", 0, 11),
        ("s = Sub (i100, n)", 88, 100),
        ("a = Neg (n)  b = Abs (a)  s = Mul (b, i2)", 0, 24),
        ("s = Max (n, i2, i3)", 3, 12),
        ("s = Min (n)", 0, 12),
        ("s = Clip (any, i2, i100)", 2, 100),
        ("s = Clip (any, i2, i5)", 2, 5),
        ('s = Clip (n, "", i5)', 0, 5),
        ("s = Clip (n, i3)", 3, 12),
        ("a = Sigmoid (v)  b = Mul (a, f100)  s = Cast <to=7> (b)", 0, 100),
        ("a = HardSigmoid (v)  b = Mul (a, f100)  s = Cast <to=7> (b)", 0, 100),
        ("a = Softmax (rows)  b = ReduceMean (a)  c = Mul (b, f3)  s = Cast <to=7> (c)", 0, 3),
        ("a = Add (flags, i1)  s = ReduceSum (a)", 12, 24),
        ("a = Add (flags, i1)  b = Slice (a, i0, i3)  s = ReduceSum (b)", 3, 6),
        ("a = Cast <to=9> (v)  s = Cast <to=7> (a)", 0, 1),
        ("a = Xor (m, m)  b = Cast <to=7> (a)  s = ReduceMax (b)", 0, 1),
    ],
)
def test_a_size_from_the_data_lies_between_its_bounds(text, low, high):
    report = counted(f"{text}  {ROWS}")
    assert (report.paths.cheapest.macs, report.macs, report.gaps) == (40 * low, 40 * high, [])


@pytest.mark.parametrize(
    "text",
    [
        "s = Identity (any)",
        "s = Max (any, i2)",
        "s = Mod (any, any)",
        "a = Mul (flags, any)  s = ReduceSum (a)",
    ],
)
def test_a_size_without_a_bound_is_a_gap(text):
    assert not counted(f"{text}  {ROWS}").exact


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("a = NonZero (x)", [(2, 48)]),
        ("s = Squeeze (v)  a = NonZero (s)", [(1, 1)]),
        ("a = NonZero (table)", [(1, 2)]),
        ("a = Compress (x, m)", [(12,)]),
        ("a = Compress <axis=-1> (x, m)", [(12, 4)]),
        ("t = Transpose (x)  a = Compress <axis=1> (t, m)", [(4, 12)]),
        ("a, b, c, d = Unique (x)", [(48,), (48,), (48,), (48,)]),
        ("a, b, c, d = Unique (flags)", [(2,), (2,), (12,), (2,)]),
        ("a, b, c, d = Unique <axis=-1> (x)", [(12, 4), (4,), (4,), (4,)]),
        (f"{BOXES}  a = NonMaxSuppression (p, q, k)", [(44, 3)]),
        (f"{BOXES}  a = NonMaxSuppression (p, q)", [(0, 3)]),
        ("a = ConstantOfShape (n)", [(12,)]),
        ("a = Tile (rows, k)", [(132,)]),
        ("p = Squeeze (i0)  q = Squeeze (n)  r = Squeeze (i2)  a = Range (p, q, r)", [(6,)]),
        ("a, b = TopK (x, any)", [(12, 4), (12, 4)]),
        ("a, b = TopK <axis=0> (x, any)", [(12, 4), (12, 4)]),
        ("a = Slice (x, i2, any)", [(10, 4)]),
        ("a = Slice (x, any, i5)", [(5, 4)]),
        ("s = Add (n, i2)  a = Slice (x, s, i5)", [(3, 4)]),
        ("a = Slice (x, i0, k, i0, i2)", [(6, 4)]),
        ("a = Slice (x, i0, k, i0, i1)", [(11, 4)]),
        ("s = Add (any, i2)  e = Add (any, i5)  a = Slice (x, s, e, i1)", [(12, 3)]),
        (
            "s = Concat <axis=0> (k, i1)  t = Add (k, i2)  e = Concat <axis=0> (t, i4) "
            "a = Slice (x, s, e, both)",
            [(2, 3)],
        ),
        ("a = Slice (x, n, k)", [None]),
        ("a = Slice (x, i0, n, i0, k)", [None]),
        ("s = Neg (i1)  a = Slice (x, n, i0, i0, s)", [None]),
    ],
)
def test_the_largest_results(text, shapes):
    """Each result is multiplied with itself, which costs one MAC for each of its values."""
    names = "abcd"[: len(shapes)]
    for n in names:
        text += f" e{n} = Cast <to=1> ({n}) f{n} = Mul (e{n}, v) g{n} = Flatten <axis=0> (f{n})"
        text += f" h{n} = Transpose (g{n}) y{n} = MatMul (g{n}, h{n})"
    report = counted(text, ", ".join(f"float[] y{n}" for n in names))
    assert (report.macs if report.exact else None) == (shapes[0] and sum(map(prod, shapes)))


def two_ifs(text):
    then = branch("p", "MatMul (x, w)", "Identity (x)")
    return counted(f"{text}  z = {then}  y = {then.replace('(p)', '(q)')}", "float[] y, float[] z")


@pytest.mark.parametrize(
    ("text", "both"),
    [
        ("p = Greater (v, f1)  q = Less (v, f1)", False),
        ("p = Greater (v, f1)  q = Less (v, f2)", True),
        ("p = Greater (v, f1)  q = Less (u, f1)", True),
        ("p = GreaterOrEqual (v, f1)  q = LessOrEqual (v, f1)", True),
        ("p = Cast <to=9> (v)  q = Equal (v, f0)", False),
        ("p = Cast <to=9> (v)  q = Equal (v, f1)", True),
        ("p = Greater (n, i1)  q = Less (n, i2)", False),
        ("p = Greater (any, i1)  q = Less (any, i2)", False),
        ("p = Greater (v, f1)  a = Less (u, f1)  b = Not (p)  q = And (a, b)", False),
        ("p = Greater (v, f1)  a = Less (u, f1)  b = Not (p)  q = Or (a, b)", True),
    ],
)
def test_two_ifs_both_run_only_if_a_value_allows_it(text, both):
    assert two_ifs(text).macs == 480 * (1 + both)


def test_the_decisions_are_named():
    paths = two_ifs("p = Greater (v, f1)  q = Greater (v, f1)").paths
    assert [[each.answer for each in path.decisions] for path in (paths.worst, paths.cheapest)] == [
        ["true"],
        ["false"],
    ]
    paths = counted(f"s = Identity (n)  {ROWS}").paths
    assert [(each.place[:6], each.answer) for each in paths.worst.decisions] == [("node '", "12")]


@pytest.mark.parametrize(
    ("text", "fewest"),
    [("r = Unique <axis=0> (x)", 1), ("r = Compress <axis=0> (x, m)", 0), ("r = Slice (x, i0, any)", 0)],
)
def test_one_more_path_selects_as_little_as_it_can(text, fewest):
    paths = counted(f"{text}  y = MatMul (r, w)").paths
    assert (paths.worst.macs, paths.cheapest.macs) == (480, 40 * fewest)
    assert "nothing" in paths.cheapest.decisions[0].answer and "all" in paths.worst.decisions[0].answer


def test_opposite_masks_are_known_behind_an_expansion():
    text = """o = Not (m)  p = Unsqueeze (m, i1)  q = Unsqueeze (o, i1)  size = Shape (x)
    e = Expand (p, size)  f = Expand (q, size)  a = NonZero (e)  b = NonZero (f)  c = Concat <axis=1> (a, b)
    d = Cast <to=1> (c)  t = Transpose (d)  y = MatMul (d, t)"""
    assert counted(text).macs == 2 * 48 * 2


@pytest.mark.parametrize(
    "text",
    [
        "r = Slice (x, i0, n)",
        "r = Slice (x, i0, any)",
        "r, i = TopK <axis=0> (x, any)",
        "r = Compress <axis=0> (x, m)",
    ],
)
def test_a_decision_reads_the_value_that_it_is_about(text):
    proto = model("(float[12,4] x) => (float[] r)", f"{START} {text}", **STORED)
    graph = open_model(proto, make_options({})).lower({"x": (12, 4)})
    decisions = [node for node in graph.nodes if type(node.operations[0]) is Decision]
    assert decisions and all(node.inputs[0].name in ("n", "any", "m") for node in decisions)
    assert all(node.name in node.operations[0].place for node in decisions)
