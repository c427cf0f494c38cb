"""What a file is, told from its first bytes and its table of contents, so that nothing in it runs."""

import codecs
import zipfile
from enum import Enum
from pathlib import Path

from nncomplexity.support.errors import InputError
from nncomplexity.support.files import unreadable


class FileFormat(Enum):
    """Each with what to say when it is given in place of another."""

    ONNX = "probably an ONNX model. Give it the ending .onnx"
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
    UNKNOWN = ""


SIGNATURES = {
    b"\x08": FileFormat.ONNX,
    b"SADL": FileFormat.SADL,
    b"\x80": FileFormat.PICKLE,
    b"\x1f\x8b": FileFormat.GZIP,
    b"\x89HDF": FileFormat.HDF5,
}
TEXT_SIGNATURES = {
    b"version https://git-lfs": FileFormat.LFS_POINTER,
    b"<": FileFormat.HTML,
    b"{": FileFormat.JSON,
}
ARCHIVE_MEMBERS = {
    "archive_format": FileFormat.EXPORTED_PROGRAM,
    "serialized_exported_program.json": FileFormat.EXPORTED_PROGRAM,
    "constants.pkl": FileFormat.TORCHSCRIPT,
    "data.pkl": FileFormat.PICKLE,
}
"""The first of these that a ZIP archive holds decides."""


def require_format(path: Path, wanted: str, *accepted: FileFormat) -> FileFormat:
    """The file's format, which is one of `accepted`. `wanted` names them: "a PyTorch file"."""
    try:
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
    if path.is_fifo():  # What is read from a pipe is gone.
        return FileFormat.UNKNOWN
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        return FileFormat.EMPTY
    if start[4:9] == b"\0\0\0\0{":  # The first bytes are a length, and can look like any signature.
        return FileFormat.SAFETENSORS
    if start.startswith(b"PK"):
        return _sniff_archive(path)
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    matches = [found for signature, found in SIGNATURES.items() if start.startswith(signature)]
    matches += [found for signature, found in TEXT_SIGNATURES.items() if text.startswith(signature)]
    return matches[0] if matches else FileFormat.UNKNOWN


def _sniff_archive(path: Path) -> FileFormat:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return FileFormat.BROKEN_ZIP
    if all(name.endswith(".npy") for name in names):
        return FileFormat.NPZ
    return next((found for member, found in ARCHIVE_MEMBERS.items() if member in names), FileFormat.ZIP)
