"""Models that are built to hang a counter, or to exhaust its memory."""

import tempfile
import time
from pathlib import Path

import numpy as np
from onnx import helper

from benchmarks.harness import NNCOMPLEXITY, Row, peak_megabytes, show
from tests.onnx_models import ints, model, saved

X = "(float[1,1,8,8] x) => (float[] y)"
MOST_SECONDS, MOST_MEGABYTES = 5, 1000


def function(name, body):
    return f'<domain: "local", opset_import: ["" : 18, "local" : 1]> {name} (a) => (r) {{ {body} }}'


def loop(body):
    text = f'y = Loop <body = b (int64 i, bool j, float[] v) => (bool j, float[] r) {{ {body} }}> (n, "", x)'
    return model(X, text, n=np.int64(10**12))


def doubling_functions(levels):
    inner = [function(f"F{n}", f"t = local.F{n + 1} (a) r = local.F{n + 1} (t)") for n in range(levels)]
    return model(X, "y = local.F0 (x)", functions="".join([*inner, function(f"F{levels}", "r = Relu (a)")]))


def too_many_nodes():
    proto = model(X, "y = Relu (x)")
    proto.graph.node.extend(helper.make_node("Relu", ["x"], [f"t{index}"]) for index in range(10**6))
    return proto


def hostile_models():
    """Each with the exit code that it must give."""
    as_size = "big = ConstantOfShape <value=int64[1] {1}> (size) n = ReduceSum (big, zero) y = Reshape (x, n)"
    return {
        "A recursive function": (model(X, "y = local.F (x)", functions=function("F", "r = local.F (a)")), 2),
        "Functions that expand to 2²⁵ nodes": (doubling_functions(25), 2),
        "A cycle": (model(X, "y = Add (t, x) t = Relu (y)"), 2),
        "1,000,001 nodes": (too_many_nodes(), 2),
        "A constant of 10¹² elements that decides a shape": (
            model(X, as_size, size=ints(10**12), zero=ints(0)),
            3,
        ),
        "A steady loop of 10¹² trips": (loop("r = Mul (v, v)"), 0),
        "A growing loop of 10¹² trips": (loop("r = Concat <axis=3> (v, x)"), 3),
    }


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (proto, code) in hostile_models().items():
            path, start = saved(proto, Path(folder) / "model.onnx"), time.perf_counter()
            peak = peak_megabytes(*NNCOMPLEXITY, "report", path, exit_code=code)
            spent = time.perf_counter() - start
            goal, holds = f"under {MOST_SECONDS} s and 1 GB", spent < MOST_SECONDS and peak < MOST_MEGABYTES
            rows.append(Row(name, f"exit {code}, {spent:.1f} s, {peak:.0f} MB", "", goal, holds))
    show("Hostile models", rows)


if __name__ == "__main__":
    main()
