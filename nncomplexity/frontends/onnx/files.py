"""Opening an ONNX file."""

from pathlib import Path

from google.protobuf.message import DecodeError

from nncomplexity.frontends.formats import FileFormat, damaged_file, require_format
from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes

LARGEST_FILE = (1 << 31) - 1
"""Protobuf's own limit."""
WANTED = "an ONNX model"


def read_model(path: Path) -> pb.ModelProto:
    """The model without its external weights."""
    require_format(path, WANTED, FileFormat.ONNX)
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is larger than ONNX's limit of 2 GiB. Save it with external weights.")
    try:
        model: pb.ModelProto = pb.ModelProto.FromString(read_bytes(path))
    except DecodeError:
        raise damaged_file(path, WANTED) from None
    if not model.HasField("graph") or not (model.opset_import or model.ir_version < 3):
        raise damaged_file(path, WANTED)
    return model
