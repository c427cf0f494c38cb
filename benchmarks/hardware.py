"""What traffic and line buffers add to a count, and how well traffic and MACs rank measured times.

python -m benchmarks.hardware [FOLDER]

FOLDER holds further ONNX models to rank, such as NNVC's filters. If it also holds a proposal file, that
says which models run, and at what sizes.
"""

import gc
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import nncomplexity
from benchmarks.harness import Row, installed, show
from nncomplexity.api.counting import count_model
from nncomplexity.counters.traffic import Traffic
from nncomplexity.options import make_options

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
BLOCKS = {"input": "3840x2160", "block": "128x128", "extension": 8}
PROBE = {"device": "cpu", "threads": 1, "time_budget": 2}
MOST_ADDED = 0.15
MOST_GROWTH = 1.5
"""Of the time for each node, when the graph has ten times as many."""


def least_seconds(work, repeats=7):
    """Processor time, without the cycle collector, which a count turns off too."""
    times = []
    for _ in range(repeats):
        gc.collect()
        gc.disable()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
        gc.enable()
    return min(times)


def network(blocks, is_dense):
    """Residual blocks, or blocks that each read a slice of all earlier maps and are joined to them."""
    nodes = []
    for n in range(blocks):
        source = f"s{n}" if is_dense else f"x{n}"
        nodes += [helper.make_node("Slice", [f"x{n}", "zero", "four", "one"], [source])] * is_dense
        nodes.append(helper.make_node("Conv", [source, "w"], [f"c{n}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{n}"], [f"r{n}"]))
        join = {"op_type": "Concat", "axis": 1} if is_dense else {"op_type": "Add"}
        nodes.append(helper.make_node(inputs=[f"x{n}", f"r{n}"], outputs=[f"x{n + 1}"], **join))
    stored = {"w": np.ones((4, 4, 3, 3), np.float32), "zero": [0], "one": [1], "four": [4]}
    graph = helper.make_graph(
        nodes,
        "blocks",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 4, 64, 64])],
        [helper.make_tensor_value_info(f"x{blocks}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def added(source, **options):
    """The seconds of both counters, those of the rest of a report, and the number of nodes."""
    count = count_model(source, make_options(options))
    both = least_seconds(lambda: (Traffic(count.flow, None, 1), count.line_buffers()))
    whole = least_seconds(lambda: nncomplexity.profile(source, **options), 3)
    return both, whole - both, len(count.flow.nodes)


def cost_rows() -> Iterator[Row]:
    def row(what, both, rest, _):
        share = both / rest
        return Row(
            f"Added to a report: {what}", f"{share:.1%}", "", f"< {MOST_ADDED:.0%}", share < MOST_ADDED
        )

    yield row("LOP3 as ONNX", *added(FIXTURES / "loop_filter.onnx", **BLOCKS))
    if installed("torch"):
        yield row("LOP3 as a module", *added(f"{FIXTURES / 'networks.py'}:loop_filter", **BLOCKS))
    for kind in ("residual", "dense"):
        small, large = (added(network(blocks, kind == "dense")) for blocks in (500, 5000))
        yield row(f"{large[2]:,} nodes in {kind} blocks", *large)
        before, after = (both / nodes * 1e6 for both, _, nodes in (small, large))
        what = f"Time for each node in {kind} blocks, at {small[2]:,} and {large[2]:,} nodes"
        yield Row(what, f"{before:.1f} and {after:.1f} µs", "", "linear", after < MOST_GROWTH * before)


def spearman(first, second):
    def ranks(values):
        values = np.asarray(values)[:, None]
        return (values > values.T).sum(1) + (values == values.T).sum(1) / 2

    return np.corrcoef(ranks(first), ranks(second))[0, 1]


def ranking_rows(group, models) -> Iterator[Row]:
    if failed := [f"{each.name}: {each.gaps}" for each in models if not (each.exact and each.measured.cpu)]:
        raise RuntimeError(failed)
    ms, macs, traffic = np.array([(m.measured.cpu.call_ms, m.macs, m.traffic_bytes) for m in models]).T
    for each, own in zip(models, ms, strict=True):
        sizes = f"{each.macs / 1e6:,.0f} MMAC, {each.traffic_bytes / 1e6:,.1f} MB"
        yield Row(each.name, f"{own:.2f} ms; {sizes}")
    what = f"Spearman's correlation with the time of {len(models)} {group}"
    yield Row(what, f"traffic {spearman(traffic, ms):.2f}", f"MACs {spearman(macs, ms):.2f}")
    yield Row("The same for time per MAC", f"traffic per MAC {spearman(traffic / macs, ms / macs):.2f}")


def models_in(folder):
    sources = sorted(folder.glob("*.toml")) or sorted(folder.glob("*.onnx"))
    if not sources:
        sys.exit(f"{folder} holds no ONNX model and no proposal.")
    return [model for source in sources for model in nncomplexity.profile(source, **PROBE).models]


def classifiers():
    import torch
    from torchvision.models import get_model

    from benchmarks.breadth_networks import CLASSIFIERS

    for side, names in CLASSIFIERS.items():
        for name in names.split():
            options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
            module, example = get_model(name, **options).eval(), (torch.rand(1, 3, side, side),)
            (model,) = nncomplexity.profile(module, example, **PROBE).models
            model.name = name
            yield model


def main():
    show("The cost of counting traffic and line buffers", list(cost_rows()))
    for folder in map(Path, sys.argv[1:]):
        show(f"Times of the models in {folder.name}", list(ranking_rows("models", models_in(folder))))
    if installed("torchvision"):
        show("Times of torchvision's classifiers", list(ranking_rows("networks", list(classifiers()))))


if __name__ == "__main__":
    main()
