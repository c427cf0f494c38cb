"""Damaged files get one message. Unknown operators give a lower bound, until a rule is registered."""

import json
import random

import onnx
import pytest

from nncomplexity import Cost, InputError, profile, register_rule
from nncomplexity.frontends import custom
from tests.onnx_frontend.random_graphs import random_model
from tests.onnx_models import FIXTURES, convolution, ints, model, saved

LUMA = FIXTURES / "luma_filter.onnx"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04\x00\x00", "PyTorch checkpoint"),
        (b"SADL0004\x01\x00\x00\x00", ".sadl"),
        (LUMA.read_bytes()[:5000], "truncated"),
        (LUMA.read_bytes()[:-4], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(cli, tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    result = cli("report", tmp_path / "m.onnx", "--input", "4K")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_graph_that_cannot_run_names_the_node_and_the_sizes():
    baked = model("(float[1,1,H,W] x) => (float[] y)", '["flat"] y = Reshape (x, s)', s=ints(1, 35))
    with pytest.raises(InputError, match=r"3840×2160.*'flat'.*1×1×2160×3840 to 1×35"):
        profile(baked, input="4K")


def test_the_wrong_number_of_channels_is_refused():
    with pytest.raises(InputError, match="takes 3 channels, but gets 5"):
        profile(convolution(3, 3), shape="1x5x8x8")


def external(tmp_path, location):
    proto = convolution(1, 1, "8,8", 1)
    weight = proto.graph.initializer[0]
    (tmp_path / "w.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "m.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "model" / "m.onnx"


def test_counting_needs_no_weights_file_but_sparse_does(tmp_path):
    path = external(tmp_path, "absent.bin")
    assert (profile(path).complete, profile(path).parameters) == (True, 1)
    assert "--sparse needs the values" in profile(path, sparse=True).gaps[0]


def test_weights_outside_the_model_folder_are_not_read(tmp_path):
    with pytest.raises(InputError, match="Cannot read the values"):
        profile(external(tmp_path, "../w.bin"), sparse=True)


@pytest.fixture
def mystery(tmp_path, monkeypatch):
    monkeypatch.setattr(custom, "_RULES", {})
    text = "a = Conv (x, w)  b = example.Warp <taps=3> (a)  y = Conv (b, w)"
    return saved(model("(float[1,1,H,W] x) => (float[] y)", text, w=(1, 1, 1, 1)), tmp_path / "m.onnx")


def test_an_unknown_operator_gives_a_marked_lower_bound(cli, mystery):
    result = cli("report", mystery, "--input", "10x10")
    assert result.exit_code == 3
    assert "≥ 100" in result.stdout
    assert "example::Warp" in result.stderr


def test_a_rule_from_a_file_completes_the_count(cli, mystery, tmp_path):
    (tmp_path / "rules.py").write_text(
        "import math, nncomplexity\n"
        "@nncomplexity.register_rule('example::Warp')\n"
        "def warp(shapes, attributes):\n"
        "    macs = attributes['taps'] * math.prod(shapes[0])\n"
        "    return nncomplexity.Cost(outputs=shapes, interpolation=macs)\n"
    )
    result = cli("report", mystery, "--input", "10x10", "--rules", tmp_path / "rules.py", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["models"][0]["macs"]) == (0, 100 + 300 + 100)


@pytest.mark.parametrize("cost", [Cost(matrix=1), Cost(outputs=[(1, 1)], matrix=-1), Cost(matrix=0.5), None])
def test_a_faulty_rule_is_refused(mystery, cost):
    register_rule("Warp")(lambda shapes, attributes: cost)
    with pytest.raises(InputError, match="rule"):
        profile(mystery, input="10x10")


def test_a_size_that_depends_on_values_is_unknown():
    text = "m = ReduceMax (x)  n = Cast <to=7> (m)  f = Expand (x, n)  y = Mul (f, f)"
    assert "depends on the input's values" in profile(model("(float[1] x) => (float[] y)", text)).gaps[0]


def mutated(seed):
    """Changed bytes in a graph that has few bytes of weights."""
    chance = random.Random(seed)
    proto, _ = random_model(seed)
    for tensor in proto.graph.initializer:
        if len(tensor.dims) > 1:
            tensor.ClearField("raw_data")
    content = bytearray(proto.SerializeToString())
    for _ in range(chance.randint(1, 3)):
        content[chance.randrange(len(content))] = chance.choice([0, 1, 2, 3, 127, 255, chance.randrange(256)])
    return bytes(content)


def test_mutated_files_never_end_in_a_traceback(cli, tmp_path):
    codes = set()
    for seed in range(400):
        (tmp_path / "m.onnx").write_bytes(mutated(seed))
        format = ("text", "json")[seed % 2]
        codes.add(cli("report", tmp_path / "m.onnx", "--shape", "1x4x64x72", "--format", format).exit_code)
    assert codes == {0, 2, 3}
