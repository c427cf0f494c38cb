"""From what the user names to a Model. Each front end is imported only when it is needed."""

import os
import sys
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from nncomplexity.frontends.sources import TORCH_OPTIONS, is_torch
from nncomplexity.graph.model import Model
from nncomplexity.options import Options
from nncomplexity.support.errors import InputError, require_extra


def open_model(
    source: Any,
    options: Options,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Model:
    """`source` is a path, `file.py:name`, `package.module:name`, a ModelProto or a live module."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    is_module = _is_a(source, "torch", "nn.Module")
    if is_module or (text is not None and is_torch(text)):
        require_extra("torch", "A PyTorch model", "torch")
        from nncomplexity.frontends.torch.load import load_torch

        return load_torch(text or source, args, kwargs, options)
    if text is None and not _is_a(source, "onnx", "ModelProto"):
        raise InputError(
            f"A {type(source).__name__} is not a model. Give a path, a ModelProto or an nn.Module."
        )
    for name in TORCH_OPTIONS:
        if getattr(options, name):
            raise InputError(f"'{name}' is for PyTorch models, and {text or 'this'} is none. Leave it out.")
    if args is not None or kwargs is not None:
        raise InputError("Example arguments are for PyTorch models. Give other inputs' sizes with shape=.")
    if text is not None and text.lower().endswith(".sadl"):
        from nncomplexity.frontends.sadl.model import load_sadl

        return load_sadl(Path(text))
    from nncomplexity.frontends.onnx.model import OnnxModel, load_onnx

    return OnnxModel(source, "model") if text is None else load_onnx(Path(text))


def _is_a(source: object, package: str, class_path: str) -> bool:
    """Without importing the package: if it is not loaded, nothing is an instance of its classes."""
    return package in sys.modules and isinstance(source, attrgetter(class_path)(sys.modules[package]))
