"""Branches, loops, sequences and functions. One 1×1 convolution of x costs STEP."""

import numpy as np
import pytest

from nncomplexity import InputError, profile
from tests.onnx_models import ints, model, run_for_real

X = "(float[1,4,6,5] x) => (float[] y)"
STEP = 4 * 4 * 6 * 5
W = (4, 4, 1, 1)
IS_POSITIVE = "m = ReduceMax <keepdims=0> (x) z = Constant <value_float=0.0> () c = Greater (m, z)"
TRUE = "go = Constant <value=bool {1}> ()"


def count(proto, **options):
    return profile(proto, convention="core", **options)


def branches(otherwise):
    return f"""If <then_branch = t () => (float[] a) {{ b = Conv (x, w) a = Conv (b, w) }},
                   else_branch = e () => (float[] d) {{ d = Conv (x, {otherwise}) }}> (c)"""


def loop(inputs, body="w2 = Conv (v, w) k = Identity (j)", carried="float[] v", results="float[] w2"):
    return f"Loop <body = b (int64 i, bool j, {carried}) => (bool k, {results}) {{ {body} }}> ({inputs})"


def test_a_branch_on_values_costs_its_worse_arm_and_stores_both():
    report = count(model(X, f"{IS_POSITIVE} y = {branches('u')}", w=W, u=W))
    assert (report.complete, report.models[0].macs, report.parameters) == (True, 2 * STEP, 32)


def test_a_branch_on_a_size_costs_the_arm_that_runs():
    condition = "s = Size (x) n = Constant <value_int=7> () c = Less (s, n)"
    assert count(model(X, f"{condition} y = {branches('u')}", w=W, u=W)).models[0].macs == STEP


def test_arms_of_different_shapes_are_each_followed_to_the_end():
    body = f"{IS_POSITIVE} y = {branches('u')}"
    assert count(model(X, body, w=W, u=(12, 4, 1, 1))).models[0].macs == 3 * STEP
    later = model("(float[1,4,6,5] x) => (float[] r)", f"{body} r = Mul (y, y)", w=W, u=(12, 4, 1, 1))
    assert (profile(later).complete, profile(later).models[0].macs) == (True, 3 * STEP + 12 * 30)


@pytest.mark.parametrize("trips", [0, 1, 7, 10**12])
def test_a_loop_costs_its_trips(trips):
    report = count(model(X, f"{TRUE} y = {loop('n, go, x')}", w=W, n=np.int64(trips)))
    assert (report.complete, report.models[0].macs) == (True, trips * STEP)
    assert (report.conv_layers, report.models[0].conv_calls) == (1, trips)


def test_a_loop_that_may_stop_early_costs_its_bound():
    body = (
        "w2 = Conv (v, w) m = ReduceMax <keepdims=0> (w2) z = Constant <value_float=0.0> () k = Less (m, z)"
    )
    assert (
        count(model(X, f"{TRUE} y = {loop('n, go, x', body)}", w=W, n=np.int64(9))).models[0].macs == 9 * STEP
    )
    endless = count(model(X, f"{TRUE} y = {loop('n, go, x', body)}", w=W, n=np.int64(2**63 - 1)))
    assert not endless.complete
    assert "no bound" in endless.gaps[0]


def test_a_while_loop_on_its_counter_is_followed_to_its_end():
    body = "w2 = Conv (v, w) last = Constant <value_int=4> () k = Less (i, last)"
    report = count(model(X, f"{TRUE} y = {loop('n, go, x', body)}", w=W, n=np.int64(2**63 - 1)))
    assert (report.complete, report.models[0].macs) == (True, 5 * STEP)


def test_a_loop_whose_tensor_grows_is_unrolled():
    body = "u = Conv (v, w) w2 = Concat <axis=3> (u, u) k = Identity (j)"
    proto = model(X, f"{TRUE} y = {loop('n, go, x', body)}", w=W, n=np.int64(3))
    (counted,) = count(proto).models
    assert counted.macs == (1 + 2 + 4) * STEP
    assert counted.geometry.output_shapes == [run_for_real(proto, {"x": (1, 4, 6, 5)})["y"].shape]


def test_a_growing_loop_of_endless_trips_is_incomplete():
    body = "u = Conv (v, w) w2 = Concat <axis=3> (u, x) k = Identity (j)"
    assert not count(model(X, f"{TRUE} y = {loop('n, go, x', body)}", w=W, n=np.int64(10**12))).complete


def test_a_weight_that_a_loop_carries_is_still_a_weight():
    body = "w2 = Conv (v, p) q = Identity (p) k = Identity (j)"
    text = loop("n, go, x, w", body, "float[] v, float[] p", "float[] w2, float[] q")
    report = count(model(X, f"{TRUE} y, unused = {text}", w=W, n=np.int64(3)))
    assert (report.conv_layers, report.parameters, report.precision) == (1, 16, "32 (F)")


def test_nested_loops_multiply():
    inner = "Loop <body = c (int64 t, bool g, float[] u) => (bool g, float[] r) {r = Conv (u, w)}> (n, j, v)"
    proto = model(
        X, f"{TRUE} y = {loop('n, go, x', f'w2 = {inner} k = Identity (j)')}", w=W, n=np.int64(1000)
    )
    assert count(proto).models[0].macs == 1000 * 1000 * STEP


def test_scan_costs_one_body_for_each_slice():
    body = (
        "b (float[] s, float[] t) => (float[] n, float[] o) { p = MatMul (t, w) n = Add (s, p) o = Relu (n) }"
    )
    text = f"last, y = Scan <body = {body}, num_scan_inputs=1, scan_input_axes=[1]> (h, x)"
    proto = model("(float[2,9,3] x, float[2,5] h) => (float[] y)", text, w=(3, 5))
    (counted,) = count(proto).models
    assert (counted.macs, counted.geometry.output_shapes) == (9 * 2 * 3 * 5, [(9, 2, 5)])


def test_tensors_pass_through_sequences():
    text = """s = SplitToSequence <axis=3> (x, two)  a = SequenceAt (s, last)  b = Conv (a, w)
              t = SequenceInsert (s, b)  y = ConcatFromSequence <axis=3> (t)"""
    (counted,) = count(model(X, text, w=W, two=np.int64(2), last=np.int64(-1))).models
    assert (counted.macs, counted.geometry.output_shapes) == (STEP // 5, [(1, 4, 6, 6)])


def function(name, body, attributes=""):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    return f"{header} {name} {attributes} (a, k) => (r) {{ {body} }}"


def test_a_function_takes_attributes_from_each_call():
    functions = function("Down", "r = Conv <strides: ints = @step> (a, k)", "<step>")
    text = "t = local.Down <step=[1,1]> (x, w)  y = local.Down <step=[2,5]> (t, w)"
    report = count(model(X, text, functions=functions, w=W))
    assert (report.models[0].macs, report.conv_layers) == (STEP + 4 * 4 * 3, 1)


def test_a_recursive_function_is_refused():
    functions = function("A", "r = local.B (a, k)") + function("B", "r = local.A (a, k)")
    with pytest.raises(InputError, match="calls itself"):
        count(model(X, "y = local.A (x, w)", functions=functions, w=W))


@pytest.mark.parametrize(("levels", "calls", "message"), [(25, 2, "1,000,000 nodes"), (40, 1, "30 deep")])
def test_functions_past_the_limits_are_refused(levels, calls, message):
    def level(number):
        first = f"t = local.F{number + 1} (a, k)"
        return function(
            f"F{number}", f"{first} r = {f'local.F{number + 1} (t, k)' if calls == 2 else 'Relu (t)'}"
        )

    functions = "".join(map(level, range(levels))) + function(f"F{levels}", "r = Conv (a, k)")
    with pytest.raises(InputError, match=message):
        count(model(X, "y = local.F0 (x, w)", functions=functions, w=W))


def test_unsorted_nodes_are_sorted_and_a_cycle_is_refused():
    assert count(model(X, "y = Conv (t, w) t = Conv (x, w)", w=W)).models[0].macs == 2 * STEP
    with pytest.raises(InputError, match="cycle"):
        count(model(X, "y = Add (t, x) t = Relu (y)"))


def test_a_huge_constant_is_never_built():
    text = (
        "big = ConstantOfShape (size) total = ReduceSum <keepdims=0> (big) t = Add (x, total) y = Conv (t, w)"
    )
    (counted,) = count(model(X, text, w=W, size=ints(10**6, 10**6))).models
    assert (counted.exact, counted.macs) == (True, STEP)
    assert counted.memory.bytes > 4 * 10**12
    as_size = "big = ConstantOfShape <value=int64[1] {1}> (size) n = ReduceSum (big, zero) y = Reshape (x, n)"
    assert not count(model(X, as_size, size=ints(10**12), zero=ints(0))).complete


def test_sizes_that_square_at_every_node_are_refused():
    square = 'f{0} = Reshape (t{0}, flat) t{1} = Einsum <equation="i,j->ij"> (f{0}, f{0})'
    text = " ".join(square.format(index, index + 1) for index in range(60))
    with pytest.raises(InputError, match="impossible shape"):
        count(model("(float[2] t0) => (float[] t60)", text, flat=ints(-1)))


def test_a_loop_that_unrolls_past_the_limit_is_refused():
    chain = " ".join(f"r{index + 1} = Relu (r{index})" for index in range(200))
    body = f"r0 = Relu (v) {chain} w2 = Concat <axis=3> (r200, x) k = Identity (j)"
    with pytest.raises(InputError, match="1,000,000 nodes"):
        count(model(X, f"{TRUE} y = {loop('n, go, x', body)}", n=np.int64(9000)))


def test_a_switch_with_a_default_can_still_be_thrown():
    proto = model(
        "(float[1,4,6,5] x, bool c) => (float[] y)", f"y = {branches('u')}", w=W, u=W, c=np.array(False)
    )
    assert count(proto).models[0].macs == 2 * STEP


def test_a_name_inside_a_function_is_not_the_output_of_that_name():
    function = f"""<domain: "local", opset_import: ["" : 18]> Block (x, w, u, v) => (r) {{
        {IS_POSITIVE} y = {branches("u")}
        s = Shape <start=1, end=2> (y)
        n = Constant <value_ints=[1200]> () k = Div (n, s) e = Expand (v, k) r = Mul (e, e) }}"""
    weights = {"w": W, "u": (12, 4, 1, 1), "v": (1,)}
    report = profile(model(X, "y = local.Block (x, w, u, v)", functions=function, **weights))
    assert (report.complete, report.models[0].macs) == (True, 3 * STEP + 1200 // 12)
