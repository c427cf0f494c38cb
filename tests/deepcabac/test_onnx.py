"""An ONNX model goes into a stream, and a runnable one comes out."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

import nncomplexity
from nncomplexity import InputError, compress, decompress

MODELS = Path(__file__).parents[2] / "fixtures" / "models"
FILTER = MODELS / "luma_filter.onnx"
RANDOM = np.random.default_rng(0)
MATRICES = RANDOM.normal(size=(5, 4, 4)).astype(np.float32)
STEP = 0.25


def outputs(model, *inputs):
    content = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(content)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})[0]


def psnr(output, reference, peak):
    return 10 * np.log10(peak**2 / np.mean((output.astype(float) - reference) ** 2))


def info(name, shape=(1, 4), kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def everywhere(matrices, vector):
    """Parameters in a Constant, in two subgraphs under one name, in a function, sparse and as a list."""
    first, then, otherwise, inner, sparse = map(numpy_helper.from_array, matrices)
    then.name = otherwise.name = "arm"
    sparse.name, sparse.dims[:] = "sparse", [16]
    arms = {
        f"{arm}_branch": helper.make_graph(
            [helper.make_node("MatMul", ["a", "arm"], [arm])], arm, [], [info(arm)], [weight]
        )
        for arm, weight in (("then", then), ("else", otherwise))
    }
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    body = [
        helper.make_node("Constant", [], ["inner"], value=inner),
        helper.make_node("MatMul", ["p", "inner"], ["q"]),
    ]
    nodes = [
        helper.make_node("Constant", [], ["first"], value=first),
        helper.make_node("Constant", [], ["list"], value_floats=vector),
        helper.make_node("Constant", [], ["epsilon"], value_float=1e-3),
        helper.make_node("Gemm", ["x", "first", "list"], ["a"]),
        helper.make_node("If", ["which"], ["b"], **arms),
        helper.make_node("Layer", ["b"], ["c"], domain="own"),
        helper.make_node("MatMul", ["c", "sparse"], ["d"]),
        helper.make_node("Add", ["d", "epsilon"], ["y"]),
    ]
    indices = numpy_helper.from_array(np.arange(16))
    graph = helper.make_graph(
        nodes,
        "everywhere",
        [info("x"), info("which", (), TensorProto.BOOL)],
        [info("y")],
        sparse_initializer=[helper.make_sparse_tensor(sparse, indices, [4, 4])],
    )
    function = helper.make_function("own", "Layer", ["p"], ["q"], body, opsets[:1])
    return helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=9)


@pytest.mark.parametrize("parameters_only", [False, True])
def test_parameters_are_found_and_put_back_wherever_they_are_stored(parameters_only, tmp_path):
    model = everywhere(MATRICES, [0.1, 0.2, 0.3, 0.4])
    before = model.SerializeToString()
    onnx.save(model, tmp_path / "original.onnx")
    compressed = compress(model, STEP, fine_step=1 / 8, parameters_only=parameters_only)
    assert (compressed.summary.parameters, compressed.summary.notes) == (5 * 16 + 4, [])
    assert model.SerializeToString() == before
    decompress(
        compressed, tmp_path / "out.onnx", model=tmp_path / "original.onnx" if parameters_only else None
    )
    expected = everywhere(np.round(MATRICES / STEP) * STEP, [0.125, 0.25, 0.25, 0.375])
    for which in (True, False):
        inputs = np.ones((1, 4), np.float32), np.array(which)
        assert np.array_equal(outputs(tmp_path / "out.onnx", *inputs), outputs(expected, *inputs))


def test_the_commands_round_trip(cli, tmp_path):
    stream = tmp_path / "coded weights.dcb"
    result = cli("compress", FILTER, "--step", "2^-6", "-o", stream, "--format", "json")
    figures = json.loads(result.stdout)
    assert (result.exit_code, figures["coded_bytes"]) == (0, stream.stat().st_size)
    for name in ("out.onnx", "out.safetensors"):
        assert cli("decompress", stream, "-o", tmp_path / name).exit_code == 0
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    original, restored = (
        {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
        for path in (FILTER, tmp_path / "out.onnx")
    )
    decoded = load_file(tmp_path / "out.safetensors")
    assert all(np.array_equal(restored[name], decoded.get(name, array)) for name, array in original.items())
    errors = np.concatenate([(decoded[name].astype(float) - original[name]).ravel() for name in decoded])
    assert figures["mse"] == pytest.approx(np.mean(errors**2))
    assert (
        figures["parameters"]
        == errors.size
        == nncomplexity.profile(FILTER, input="64x64").to_dict()["parameters"]
    )
    assert all(
        np.array_equal(array * 64, np.round(original[name] * 64))
        for name, array in decoded.items()
        if array.ndim == 4
    )


def test_external_weights_are_taken_in_and_their_absence_is_named(tmp_path):
    path = tmp_path / "external.onnx"
    onnx.save(onnx.load(FILTER), path, save_as_external_data=True, location="weights.dat", size_threshold=0)
    compressed = compress(path, 0.01)
    with pytest.raises(InputError, match="is an input"):
        compressed.save(tmp_path / "weights.dat")
    (tmp_path / "weights.dat").unlink()
    decompress(compressed, tmp_path / "a.onnx")
    decompress(compress(FILTER, 0.01), tmp_path / "b.onnx")
    picture = RANDOM.random((1, 1, 32, 32), np.float32)
    assert np.array_equal(outputs(tmp_path / "a.onnx", picture), outputs(tmp_path / "b.onnx", picture))
    with pytest.raises(InputError, match="are absent"):
        compress(path, 0.01)


def test_an_int8_model_comes_back_as_it_was(tmp_path):
    path = MODELS / "luma_filter_int8.onnx"
    compressed = compress(path, 2**-30)
    decompress(compressed, tmp_path / "out.onnx")
    integers = [
        {
            t.name: numpy_helper.to_array(t).tolist()
            for t in onnx.load(each).graph.initializer
            if t.data_type == TensorProto.INT8
        }
        for each in (path, tmp_path / "out.onnx")
    ]
    assert integers[0] == integers[1] != {}
    assert {tensor.step for tensor in compressed.summary.tensors if tensor.type == "int8"} == {None}


def test_the_search_keeps_the_psnr_of_the_given_samples(cli, tmp_path):
    pictures = RANDOM.random((2, 1, 1, 24, 32), np.float32)
    np.save(tmp_path / "a.npy", pictures[0].astype(float))
    np.savez(tmp_path / "b.npz", pictures[1])
    samples = ("--sample", tmp_path / "a.npy", "--sample", tmp_path / "b.npz")
    files = ("-o", tmp_path / "w.dcb", "-o", tmp_path / "w.json", "-o", tmp_path / "w.svg")
    assert cli("compress", FILTER, "--min-psnr", 55, "--peak", 1, *samples, *files).exit_code == 0
    decompress(tmp_path / "w.dcb", tmp_path / "out.onnx")
    ours, theirs = (
        np.array([outputs(path, x) for x in pictures]) for path in (tmp_path / "out.onnx", FILTER)
    )
    reported = json.loads((tmp_path / "w.json").read_text(encoding="utf-8"))["quality"]["value"]
    assert 55 <= psnr(ours, theirs, 1) == pytest.approx(reported, abs=1e-3)
    assert reported < 58
    assert "PSNR (dB)" in (tmp_path / "w.svg").read_text(encoding="utf-8")


def test_generated_samples_have_the_size_asked_for_and_never_change():
    first, second = (compress(FILTER, 0.01, peak=1, input="48x32").summary.quality for _ in range(2))
    assert first == second
    assert "1×1×32×48, generated" in first.method


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (np.zeros((1, 1, 8, 8), np.uint8), "scale it as the model expects"),
        (np.zeros((3, 8), np.float32), "onnxruntime cannot run"),
        ((1, 2), "one array for each input"),
        (np.full((1, 1, 8, 8), np.nan), "NaN or infinity"),
    ],
)
def test_samples_that_do_not_fit_are_refused(sample, message):
    with pytest.raises(InputError, match=message):
        compress(FILTER, min_psnr=40, samples=sample)


@pytest.mark.parametrize("name", ["luma_filter", "luma_filter_int8", "codec_decoder"])
def test_the_report_gives_the_size_of_the_parameters_alone(name):
    path = MODELS / f"{name}.onnx"
    report = nncomplexity.profile(path, input="64x64", coded_size=2**-5).to_dict()
    content = compress(path, 2**-5, parameters_only=True).content
    assert report["coded_size"]["bytes"] == len(content)
    assert report["coded_size"]["bits_per_parameter"] == 8 * len(content) / report["parameters"]


def test_weights_are_not_put_into_another_model(tmp_path):
    compressed = compress(FILTER, 0.1, parameters_only=True)
    with pytest.raises(InputError, match="no ONNX graph"):
        decompress(compressed, tmp_path / "out.onnx")
    with pytest.raises(InputError, match="Give the model that was compressed"):
        decompress(compressed, tmp_path / "out.onnx", model=MODELS / "luma_filter_large.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_a_weight_that_is_an_attribute_of_a_call_stays_in_the_graph(tmp_path):
    constant = helper.make_node("Constant", [], ["w"])
    constant.attribute.add(name="value", ref_attr_name="weight", type=onnx.AttributeProto.TENSOR)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    body = [constant, helper.make_node("MatMul", ["p", "w"], ["q"])]
    function = helper.make_function("own", "Layer", ["p"], ["q"], body, opsets[:1], ["weight"])
    call = helper.make_node("Layer", ["x"], ["y"], domain="own", weight=numpy_helper.from_array(MATRICES[0]))
    graph = helper.make_graph([call], "called", [info("x")], [info("y")])
    model = helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=9)
    compressed = compress(model, STEP)
    decompress(compressed, tmp_path / "out.onnx")
    assert "Kept exactly" in compressed.summary.notes[0]
    assert np.array_equal(outputs(tmp_path / "out.onnx", np.eye(1, 4, dtype=np.float32)), MATRICES[0, :1])


@pytest.mark.parametrize("parameters_only", [False, True])
def test_the_original_model_takes_a_stream_with_a_functions_attribute(tmp_path, parameters_only):
    constant = helper.make_node("Constant", [], ["w"])
    constant.attribute.add(name="value", type=onnx.AttributeProto.TENSOR, ref_attr_name="given")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    body = [constant, helper.make_node("MatMul", ["x", "w"], ["y"])]
    function = helper.make_function("own", "Layer", ["x"], ["y"], body, opsets[:1], ["given"])
    nodes = [
        helper.make_node("Layer", ["x"], ["a"], domain="own", given=numpy_helper.from_array(MATRICES[0])),
        helper.make_node("MatMul", ["a", "v"], ["y"]),
    ]
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 4])] for name in "xy")
    graph = helper.make_graph(nodes, "g", x, y, [numpy_helper.from_array(MATRICES[1], "v")])
    original, decoded = tmp_path / "original.onnx", tmp_path / "decoded.onnx"
    onnx.save(helper.make_model(graph, functions=[function], opset_imports=opsets, ir_version=8), original)
    decompress(compress(original, STEP, parameters_only=parameters_only), decoded, model=original)
    expected = MATRICES[2] @ MATRICES[0] @ (np.round(MATRICES[1] / STEP) * STEP)
    np.testing.assert_allclose(outputs(str(decoded), MATRICES[2]), expected, atol=1e-5)
