"""Opening an ONNX file, and saying what it is when it is none."""

from pathlib import Path

from google.protobuf.message import DecodeError

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes

LARGEST_FILE = (1 << 31) - 1
"""Protobuf's own limit."""
OTHER_KINDS = {
    b"version https://git-lfs": "a Git LFS pointer, not the model. Run `git lfs pull` to fetch the model",
    b"<": "a web page (HTML), not a model. Download the raw file",
    b"{": "JSON text, not a model. A saved report is given alone, with the ending .json",
    b"PK\x03\x04": "a ZIP archive, such as a PyTorch checkpoint. Unpack it, or give it the ending .pt",
    b"\x80": "a Python pickle, such as a PyTorch checkpoint. Give it the ending .pt",
    b"SADL": "a SADL model. Give it the ending .sadl",
    b"\x1f\x8b": "a gzip archive. Unpack it",
    b"\x89HDF": "an HDF5 file, such as a Keras model. Convert it to ONNX with tf2onnx",
}


def read_model(path: Path) -> pb.ModelProto:
    """The model without its external weights."""
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is larger than ONNX's limit of 2 GiB. Save it with external weights.")
    content = read_bytes(path)
    if not content:
        raise InputError(f"{path} is empty (0 bytes). Export or download the model again.")
    try:
        model: pb.ModelProto = pb.ModelProto.FromString(content)
        if model.HasField("graph") and (model.opset_import or model.ir_version < 3):
            return model
    except DecodeError:
        pass
    start = content[:200].removeprefix(b"\xef\xbb\xbf").lstrip()
    for signature, kind in OTHER_KINDS.items():
        if start.startswith(signature):
            raise InputError(f"{path} is {kind}.")
    raise InputError(
        f"{path} is truncated or damaged, or is not an ONNX model ({len(content):,} bytes). "
        "Export or download it again."
    )
