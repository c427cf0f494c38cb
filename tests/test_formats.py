"""A file that is not what its command reads is named for what it is, and is never read whole."""

import io
import random
import tracemalloc
import zipfile

import onnx
import pytest

from nncomplexity import InputError, compare_results, profile
from nncomplexity.frontends.formats import FileFormat, require_format
from tests.onnx_models import FIXTURES, model

LUMA = (FIXTURES / "luma_filter.onnx").read_bytes()


def field(number, content):
    assert number < 16 and len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return content.getvalue()


GRAPH = field(1, field(1, b"input") + field(2, b"Placeholder"))
FOREIGN = {
    "TensorFlow Lite.*--tflite": ("m.onnx", b"\x1c\0\0\0TFL3" + bytes(40)),
    "Keras model.*export": ("m.keras", zipped("metadata.json", "config.json", "model.weights.h5")),
    "Keras model.*tf2onnx": ("m.h5", b"\x89HDF\r\n\x1a\n" + bytes(40)),
    "TensorFlow graph.*--graphdef": ("frozen.pb", GRAPH * 2),
    "TensorFlow graph": ("m.pbtxt", b'node {\n  name: "input"\n}\n'),
    "SavedModel": ("m.pb", b"\x08\x01" + field(2, field(1, field(2, b"\x0a\x03Add")) + field(2, GRAPH))),
    "SavedModel.*--saved-model": ("export/saved_model.pb", b"\x08\x01"),
    "Core ML": ("m.model", b"\x08\x04" + field(2, field(1, field(1, b"image"))) + b"\xa2\x1f\x00"),
    "Core ML.*ONNX": ("m.mlpackage/Manifest.json", b"{}"),
    "ORT format.*ONNX": ("m.ort", b"\x14\0\0\0ORTM" + bytes(40)),
    "ncnn.*ONNX": ("m.param", b"7767517\r\n3 3\r\n"),
    "ncnn": ("m.bin", b"\x47\x6b\x30\x01" + bytes(40)),
    "OpenVINO": ("m.xml", b'<?xml version="1.0"?>\n<net name="m">'),
}


@pytest.mark.parametrize("words", FOREIGN)
def test_another_frameworks_file_is_named_with_the_way_to_onnx(tmp_path, words):
    name, content = FOREIGN[words]
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        profile(tmp_path / name.partition("/")[0])


def test_bare_weights_are_known_by_the_file_beside_them(tmp_path):
    (tmp_path / "m.bin").write_bytes(bytes(40))
    with pytest.raises(InputError, match="damaged"):
        profile(tmp_path / "m.bin")
    (tmp_path / "m.param").write_bytes(b"7767517\n")
    with pytest.raises(InputError, match="ncnn"):
        profile(tmp_path / "m.bin")


def test_an_onnx_file_is_known_whatever_its_name_and_order_of_fields(tmp_path):
    proto = onnx.load_from_string(LUMA)
    graph_first = onnx.ModelProto(graph=proto.graph).SerializeToString()
    proto.ClearField("graph")
    (tmp_path / "m.mlmodel").write_bytes(graph_first + proto.SerializeToString())
    assert require_format(tmp_path / "m.mlmodel", "", FileFormat.ONNX) is FileFormat.ONNX


def test_a_cut_onnx_file_is_never_taken_for_another_format(tmp_path):
    for size in (*range(1, 60), *random.Random(0).sample(range(60, len(LUMA) - 20), 60)):
        (tmp_path / "m.onnx").write_bytes(LUMA[:size])
        with pytest.raises(InputError, match="truncated or damaged"):
            profile(tmp_path / "m.onnx")


@pytest.mark.parametrize("size", [1 << 30, 3 << 30])
@pytest.mark.parametrize("name", ["video.yuv", "video.sadl", "video.csv"])
def test_a_large_file_given_by_mistake_is_not_read(tmp_path, name, size):
    with (tmp_path / name).open("wb") as file:
        file.write(b"\x08\x10" * 500)
        file.truncate(size)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"is not an? \w+ model|too large for a table"):
            compare_results(*[tmp_path / name] * 2) if name.endswith("csv") else profile(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 1 << 26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_linked_weights_stop_only_what_needs_their_values(tmp_path, link):
    text = "a = Conv (x, w)  y = Mul (a, gain)"
    proto = model("(float[1,1,8,8] x) => (float[] y)", text, w=(4, 1, 3, 3), gain=(4, 1, 1))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    assert profile(tmp_path / "m.onnx", sparse=True).complete
    (tmp_path / "w.data").rename(tmp_path / "blob")
    getattr(tmp_path / "w.data", link)(tmp_path / "blob")
    report = profile(tmp_path / "m.onnx")
    assert (report.complete, report.parameters, report.models[0].macs) == (True, 40, 36 * (36 + 4))
    assert "a link" in profile(tmp_path / "m.onnx", sparse=True).gaps[0]
