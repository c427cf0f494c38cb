"""PyTorch's own file formats, some of which hold a whole model and with it code."""

import pickle
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.formats import FileFormat, damaged_file
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.support.errors import InputError

WITH_CODE = {
    FileFormat.PICKLE: "a pickle of more than tensors",
    FileFormat.TORCHSCRIPT: "a TorchScript module",
    FileFormat.EXPORTED_PROGRAM: "an exported program",
}


def read_saved(path: Path, kind: FileFormat, trust: bool) -> Any:
    """What the file holds. Without `trust`, nothing in it runs."""
    # Before PyTorch 2.6, `weights_only` did not protect its oldest format, a tar archive.
    if kind is FileFormat.PICKLE and not tarfile.is_tarfile(path):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            pass
        except Exception as error:
            raise damaged_file(path, "a PyTorch file") from error
    if kind is FileFormat.TORCHSCRIPT and not hasattr(torch.jit, "load"):
        raise InputError(
            f"{path} is a TorchScript module, which PyTorch {torch.__version__} cannot load. "
            "Name the model's code as file.py:ClassName, or use an older PyTorch."
        )
    if not trust:
        raise InputError(
            f"{path} is {WITH_CODE[kind]}, and loading it can run any code. "
            "If you trust where it came from, add --trust."
        )
    try:
        if kind is FileFormat.EXPORTED_PROGRAM:
            with path.open("rb") as file:
                return torch.export.load(file)
        if kind is FileFormat.TORCHSCRIPT:
            return torch.jit.load(path, map_location="cpu")  # type: ignore[no-untyped-call]
        return torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:
        lacks_class = isinstance(error, ImportError | AttributeError)
        remedy = f" Name the class that it needs: file.py:ClassName --weights {path}." if lacks_class else ""
        raise InputError(f"{path} could not be loaded: {failure_text(error)}.{remedy}") from error


def state_of_network(value: object) -> Mapping[str, Any] | None:
    """None for anything but a whole network."""
    if isinstance(value, nn.Module):
        return value.state_dict()
    return value.state_dict if isinstance(value, torch.export.ExportedProgram) else None
