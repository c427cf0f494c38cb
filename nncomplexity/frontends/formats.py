"""What a file is, told from its first bytes and its table of contents, so that nothing in it runs."""

import codecs
import os
import re
import zipfile
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from nncomplexity.support.errors import InputError
from nncomplexity.support.files import unreadable

TF2ONNX = "Convert it to ONNX: python -m tf2onnx.convert {} --output model.onnx"
FROM_SOURCE = "Export the network that it was made from to ONNX"


class FileFormat(Enum):
    """Each with what to say when it is given in place of another."""

    ONNX = "an ONNX model. Give it the ending .onnx"
    SADL = "a SADL model. Give it the ending .sadl"
    SAFETENSORS = "a safetensors file. Give it the ending .safetensors"
    NPZ = "a NumPy archive, which holds arrays and no network"
    PICKLE = "a Python pickle, such as a PyTorch checkpoint. Give it the ending .pt"
    TORCHSCRIPT = "a TorchScript module. Give it the ending .pt"
    EXPORTED_PROGRAM = "an exported PyTorch program. Give it the ending .pt2"
    EMPTY = "empty (0 bytes). Save or download it again"
    LFS_POINTER = "a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it"
    HTML = "a web page (HTML). Download the raw file"
    JSON = "JSON text. A saved report is given alone, with the ending .json"
    GZIP = "a gzip archive. Unpack it"
    ZIP = "a ZIP archive. Unpack it"
    BROKEN_ZIP = "a truncated or damaged ZIP archive, such as a PyTorch checkpoint. Save or download it again"
    HDF5 = "an HDF5 file, such as a Keras model. Convert it to ONNX with tf2onnx"
    KERAS = "a Keras model. Load it in Keras, and call model.export('model.onnx', format='onnx')"
    TFLITE = f"a TensorFlow Lite (LiteRT) model. {TF2ONNX.format('--tflite FILE')}"
    SAVED_MODEL = f"a TensorFlow SavedModel. {TF2ONNX.format('--saved-model FOLDER')}"
    TENSORFLOW_GRAPH = (
        f"a TensorFlow graph. {TF2ONNX.format('--graphdef FILE --inputs IN:0 --outputs OUT:0')}"
    )
    TENSORFLOW_CHECKPOINT = (
        "part of a TensorFlow checkpoint. Save the model, and convert it to ONNX with tf2onnx"
    )
    CORE_ML = f"a Core ML model. {FROM_SOURCE}, or convert it with onnxmltools"
    ORT = "in onnxruntime's ORT format. Give the ONNX file that it was converted from"
    NCNN = f"part of an ncnn model. {FROM_SOURCE}"
    OPENVINO = f"part of an OpenVINO model. {FROM_SOURCE}"
    EXECUTORCH = f"an ExecuTorch program. {FROM_SOURCE}"
    TENSORRT = "a TensorRT engine. Give the ONNX file that it was built from"
    UNKNOWN = ""


SIGNATURES = {
    rb".{4}\0\0\0\0\{": FileFormat.SAFETENSORS,  # It begins with a length, which can look like any other.
    rb"SADL": FileFormat.SADL,
    rb"\x80[\x02-\x05]": FileFormat.PICKLE,
    rb"\x1f\x8b": FileFormat.GZIP,
    rb"\x89HDF": FileFormat.HDF5,
    rb".{4}TFL3": FileFormat.TFLITE,
    rb".{4}ORTM": FileFormat.ORT,
    rb".{4}ET\d\d": FileFormat.EXECUTORCH,
    rb"[fp]trt": FileFormat.TENSORRT,
    rb"7767517\s|\xdd\x85\x76\0|\x47\x6b\x30\x01": FileFormat.NCNN,
    rb"(<\?xml[^>]*>\s*)?<net ": FileFormat.OPENVINO,
}
PROTOBUF_SIGNATURES = {
    # After a version, ONNX has its producer's name where these have a message.
    rb"\x08\x01\x12[\x80-\xff]*[\0-\x7f]\x0a.{1,2}(\x12|\x22\x05serve)": FileFormat.SAVED_MODEL,
    rb"\x08[\x01-\x20]\x12[\x80-\xff]*[\x01-\x7f](\x0a|\xa2\x01)": FileFormat.CORE_ML,
    rb"\x0a[\x80-\xff]*[\0-\x7f]\x0a.[ -~]+\x12.[A-Z]|node \{": FileFormat.TENSORFLOW_GRAPH,
}
ENDINGS = {
    ".mlmodel": FileFormat.CORE_ML,
    ".mlmodelc": FileFormat.CORE_ML,
    ".mlpackage": FileFormat.CORE_ML,
    ".engine": FileFormat.TENSORRT,
    ".index": FileFormat.TENSORFLOW_CHECKPOINT,
    ".meta": FileFormat.TENSORFLOW_CHECKPOINT,
    ".data-00000-of-00001": FileFormat.TENSORFLOW_CHECKPOINT,
}
"""For folders, and for files whose first bytes tell nothing."""
COMPANIONS = {".param": FileFormat.NCNN, ".xml": FileFormat.OPENVINO}
"""A .bin file holds the bare weights of a file with one of these endings."""
TEXT_SIGNATURES = {
    b"version https://git-lfs": FileFormat.LFS_POINTER,
    b"<": FileFormat.HTML,
    rb"\{": FileFormat.JSON,
}
ARCHIVE_MEMBERS = {
    "archive_format": FileFormat.EXPORTED_PROGRAM,
    "serialized_exported_program.json": FileFormat.EXPORTED_PROGRAM,
    "constants.pkl": FileFormat.TORCHSCRIPT,
    "data.pkl": FileFormat.PICKLE,
    "saved_model.pb": FileFormat.SAVED_MODEL,
    "model.mlmodel": FileFormat.CORE_ML,
}
"""The first of these that a ZIP archive holds decides."""
ONNX_GRAPH_TAG = 7 << 3 | 2
MOST_FIELDS = 1 << 18
"""At the top level of an ONNX file, where each function is one."""


def require_format(path: Path, wanted: str, *accepted: FileFormat) -> FileFormat:
    """The file's format, which is one of `accepted`. `wanted` names them: "a PyTorch file"."""
    try:
        if path.is_fifo():  # What is read from a pipe is gone.
            return accepted[0]
        found = _sniff(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if found in accepted:
        return found
    if found is FileFormat.UNKNOWN:
        raise damaged_file(path, wanted)
    raise InputError(f"{path} is not {wanted}: it is {found.value}.")


def damaged_file(path: Path, wanted: str) -> InputError:
    return InputError(f"{path} is truncated or damaged, or is not {wanted}. Save or download it again.")


def _sniff(path: Path) -> FileFormat:
    ending = path.suffix.lower()
    if path.is_dir() and (ending in ENDINGS or (path / "saved_model.pb").exists()):
        return ENDINGS.get(ending, FileFormat.SAVED_MODEL)
    with path.open("rb") as file:
        start = file.read(200)
        if not start:
            return FileFormat.EMPTY
        if found := _matching(SIGNATURES, start):
            return found
        if _is_onnx(file):
            return FileFormat.ONNX
    if start.startswith(b"PK"):
        return _sniff_archive(path)
    if path.name == "saved_model.pb":
        return FileFormat.SAVED_MODEL
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    found = _matching(PROTOBUF_SIGNATURES, start) or _matching(TEXT_SIGNATURES, text) or ENDINGS.get(ending)
    companions = (kind for other, kind in COMPANIONS.items() if path.with_suffix(other).exists())
    return (next(companions, None) if ending == ".bin" else None) or found or FileFormat.UNKNOWN


def _matching(signatures: dict[bytes, FileFormat], start: bytes) -> FileFormat | None:
    return next((found for pattern, found in signatures.items() if re.match(pattern, start, re.DOTALL)), None)


def _is_onnx(file: BinaryIO) -> bool:
    """ONNX has no signature. Its top-level fields must fill the file. They are skipped, and not read."""
    size, has_graph = os.fstat(file.fileno()).st_size, False
    file.seek(0)
    for _ in range(MOST_FIELDS):
        tag, value = _varint(file), _varint(file)
        if not tag or value is None or tag % 8 not in (0, 2):
            return False
        has_graph |= tag == ONNX_GRAPH_TAG
        if (end := file.tell() + (value if tag % 8 else 0)) >= size:
            return has_graph and end == size
        file.seek(end)
    return False


def _varint(file: BinaryIO) -> int | None:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    return None


def _sniff_archive(path: Path) -> FileFormat:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        return FileFormat.BROKEN_ZIP
    if {"config.json", "metadata.json"} <= names:
        return FileFormat.KERAS
    if all(name.endswith(".npy") for name in names):
        return FileFormat.NPZ
    return next((found for member, found in ARCHIVE_MEMBERS.items() if member in names), FileFormat.ZIP)
