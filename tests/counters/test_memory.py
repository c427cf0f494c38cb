"""Temporary memory, against a simulation that asks at each node what is still needed."""

import random

import numpy as np
import pytest

from nncomplexity import profile
from tests.onnx_models import ints, model, run_for_real


def random_network(seed):
    chance, names, steps = random.Random(seed), ["x"], []
    for index in range(12):
        kind = chance.choice(["Relu", "Identity", "Concat", "Concat", "GlobalMaxPool"])
        sources = [chance.choice(names)] * 2 if kind == "Concat" else [chance.choice(names)]
        if kind == "Concat" and "y" not in sources[0]:
            sources[1] = chance.choice([name for name in names if "y" not in name])
        names.append(f"{'y' if kind == 'GlobalMaxPool' or 'y' in sources[0] else 't'}{index}")
        steps.append((kind, sources, names[-1]))
    return steps


@pytest.mark.parametrize("seed", range(40))
def test_peak(seed):
    steps = random_network(seed)
    body = " ".join(
        f"{to} = {kind} {'<axis=1>' * (kind == 'Concat')} ({', '.join(of)})" for kind, of, to in steps
    )
    proto = model(f"(float[1,2,3,3] x) => (float[] {steps[-1][2]})", body)
    sizes = {"x": 72} | {
        name: array.nbytes for name, array in run_for_real(proto, {"x": (1, 2, 3, 3)}).items()
    }
    owner, peak = {"x": "x"}, 0
    for now, (kind, sources, result) in enumerate(steps):
        owner[result] = owner[sources[0]] if kind == "Identity" else result
        needed = {result, *(name for _, reads, _ in steps[now:] for name in reads if name in owner)}
        peak = max(peak, sum(sizes[buffer] for buffer in {owner[name] for name in needed}))
    (counted,) = profile(proto).models
    assert counted.memory.bytes == peak == max(counted.memory.curve)
    assert sum(tensor.bytes for tensor in counted.memory.live) == peak


def test_weights_and_views_take_none_and_outputs_stay():
    text = "first = Relu (x)  v = Mul (w, w)  flat = Reshape (x, s)  a = MatMul (flat, v)  y = Relu (a)"
    proto = model("(float[2,5] x) => (float[] first, float[] y)", text, w=(10, 100), s=ints(1, 10))
    assert profile(proto).memory_bytes.total == (10 + 100 + 100) * 4


def test_a_loop_needs_the_memory_of_one_trip():
    body = (
        "b (int64 i, bool j, float[] v) => (bool j, float[] r) { wide = Conv (v, up)  r = Conv (wide, down) }"
    )
    stored = {"up": (10, 1, 1, 1), "down": (1, 10, 1, 1), "n": np.int64(50)}
    proto = model("(float[1,1,4,4] x) => (float[] y)", f'y = Loop <body = {body}> (n, "", x)', **stored)
    assert profile(proto).memory_bytes.total == (1 + 10 + 1) * 16 * 4
