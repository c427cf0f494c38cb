"""Our shape of every tensor, against onnxruntime and against the standard's own examples."""

import warnings

import numpy as np
import onnx
import pytest

from nncomplexity.frontends.onnx.model import OnnxModel
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.graph import every_node
from nncomplexity.graph.operations import Unknown
from tests.onnx_frontend.random_graphs import random_model
from tests.onnx_models import FIXTURES, run_for_real


def assert_same_tensors(proto, shapes):
    real = run_for_real(proto, shapes)
    graph = OnnxModel(proto, "net").lower(shapes)
    ours = {tensor.name: tensor for node in graph.nodes for tensor in (*node.inputs, *node.outputs) if tensor}
    assert {name for name, array in real.items() if array.size > 16 and name not in ours} == set()
    for name in ours.keys() & real.keys():
        assert (ours[name].shape, ours[name].type.bits) == (real[name].shape, real[name].itemsize * 8), name
        if (values := ours[name].values()) is not None:
            np.testing.assert_allclose(values, real[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.onnx")), ids=lambda path: path.stem)
def test_fixtures(path):
    proto = onnx.load(path)
    open_sizes = (2, None, 23, 37)
    shapes = {
        each.name: tuple(size or open_sizes[axis] for axis, size in enumerate(each.dims))
        for each in OnnxModel(proto, "net").inputs
    }
    assert_same_tensors(proto, shapes)


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs(seed):
    proto, shape = random_model(seed)
    assert_same_tensors(proto, {"x": shape})


def standard_examples():
    """The examples with their inputs stored, so that operands that decide shapes are known."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        inputs, outputs = case.data_sets[0]
        versions = {entry.domain: entry.version for entry in case.model.opset_import}
        if (
            set(versions) == {""}
            and versions[""] >= 7
            and not any(isinstance(x, list | None) for x in inputs)
        ):
            for declared, value in zip(case.model.graph.input, inputs, strict=True):
                tensor = (
                    value
                    if isinstance(value, onnx.TensorProto)
                    else onnx.numpy_helper.from_array(np.asarray(value))
                )
                case.model.graph.initializer.add().CopyFrom(tensor)
                case.model.graph.initializer[-1].name = declared.name
            del case.model.graph.input[:]
            yield (
                case.name,
                case.model,
                [x for each in outputs for x in (each if isinstance(each, list) else [each])],
            )


def test_every_example_of_the_standard():
    checked = 0
    for name, proto, outputs in standard_examples():
        graph = OnnxModel(proto, name).lower({})
        unknown = [n.operator for n in every_node(graph.nodes) if getattr(n.operations[0], "reason", "")]
        if unknown:
            # The last two select among constants here, which are neither computed nor bounded.
            assert all(RULES[o].cost == "unknown" or o in ("NonMaxSuppression", "Unique") for o in unknown), (
                name
            )
            continue
        assert not any(isinstance(node.operations[0], Unknown) for node in graph.nodes), name
        expected = [tuple(x.dims) if isinstance(x, onnx.TensorProto) else np.shape(x) for x in outputs]
        assert [tensor.shape for tensor in graph.outputs] == expected, name
        checked += 1
    assert checked > 1000
