"""ONNX's protobuf messages, without the rest of the onnx package.

`import onnx` spends most of a second on registering narrow float types, which is longer than counting takes.
So this front end imports it only where a model needs it: for rare operators, rare types and external weights.
"""

import importlib.util
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

from google.protobuf.internal import api_implementation


def _generated_module() -> Any:
    """upb keeps one class for each message, so a later `import onnx` gets these very classes."""
    package = importlib.util.find_spec("onnx") if "onnx" not in sys.modules else None
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if not spec or not spec.loader or api_implementation.Type() != "upb":
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as pb
else:
    pb = _generated_module()

__all__ = ["pb"]
