"""An ONNX file as a Model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nncomplexity.frontends.onnx.files import read_model
from nncomplexity.frontends.onnx.functions import Functions
from nncomplexity.frontends.onnx.handlers import HANDLERS
from nncomplexity.frontends.onnx.inputs import Dims, Readers
from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Parser, require_closed, versions_of
from nncomplexity.frontends.onnx.values import TYPES, Value
from nncomplexity.frontends.onnx.walk import Walk, flattened
from nncomplexity.graph import Graph, Shape, Stored, Tensor
from nncomplexity.graph.model import Model, ShapeError, Task
from nncomplexity.graph.weights import SavedWeights
from nncomplexity.support.errors import InputError, listing

OLDEST_OPSET = 7


class OnnxModel(Model):
    framework = "ONNX"
    runtime = "onnxruntime"
    runtime_packages = ("onnxruntime-gpu", "onnxruntime")

    def __init__(self, proto: pb.ModelProto, name: str, path: Path | None = None) -> None:
        """`path` is the file that `proto` was read from. External weights lie beside it."""
        self.proto, self.name, self.path = proto, name, path
        versions = versions_of(proto.opset_import)
        opset = versions.get("", OLDEST_OPSET if versions else 1)
        if opset < OLDEST_OPSET:
            raise InputError(
                f"{path or name} uses opset {opset}, and the oldest supported is {OLDEST_OPSET}. "
                "Upgrade it with onnx.version_converter."
            )
        self._parser = Parser(
            versions, path and path.parent, from_pytorch="torch" in str(proto.producer_name)
        )
        self._program = self._parser.graph(proto.graph)
        self._functions = Functions(proto.functions, self._parser)
        require_closed(self._program, f"{path or name}")
        if not self._program.outputs:
            raise InputError(f"{path or name} has no outputs. Export the model again.")
        self._functions.check_limits(self._program)
        readers = Readers(self._program)
        self._final_names = {name for name in self._program.outputs if not readers.is_read(name)}
        self._read_inputs(readers)
        self.files = [path, *(path.parent / name for name in self._parser.external_files)] if path else []

    def _read_inputs(self, readers: Readers) -> None:
        declared = {value.name: value.type for value in self.proto.graph.input}
        tensors = {name: _tensor_type(name, declared[name]) for name in self._program.inputs}
        dims = {name: _dims(tensor) for name, tensor in tensors.items()}
        self._types = {name: TYPES[tensor.elem_type] for name, tensor in tensors.items()}
        fixed = {name: shape for name in list(dims)[1:] if (shape := _fixed(dims[name])) is not None}
        self._weights = {
            name: Value(str(name), fixed[name], self._types[name], stored=Stored(), foldable=True)
            for name in readers.weights_among(fixed)
        }
        self.inputs = [
            readers.describe(name, dims[name], tensors[name]) for name in dims if name not in self._weights
        ]

    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        inputs = {
            each.name: Value(str(each.name), shapes[each.name], self._types[each.name])
            for each in self.inputs
        }
        given = {**inputs, **self._weights}
        walk = Walk(self._functions, HANDLERS, self._final_names)
        try:
            outputs = walk.run(self._program, [given[name] for name in self._program.inputs])
        except ShapeError as error:
            error.nodes_passed = len(walk.nodes)
            raise
        stored = [*self._parser.stored, *self._weights.values()]
        graph = Graph(list(inputs.values()), walk.nodes, flattened(outputs), stored, gaps=walk.gaps)
        graph.notes += self._parser.notes
        if self._weights:
            names = listing(map(str, self._weights), 3)
            graph.notes.append(f"The inputs {names} are weights that were left out, and count as parameters.")
        return graph

    # The rest needs the onnx package, which takes longer to import than a count takes.
    def task(self, shapes: Mapping[str, Shape], fold_constants: bool) -> Task:
        from nncomplexity.frontends.onnx.task import onnx_task

        return onnx_task(self.proto, self.files, shapes, fold_constants)

    def weights(self, parameters: Sequence[Tensor]) -> SavedWeights:
        from nncomplexity.frontends.onnx.weights import weights_of

        return weights_of(self.proto, self.path and self.path.parent, parameters)


def _tensor_type(name: str, declared: pb.TypeProto) -> pb.TypeProto.Tensor:
    if declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if declared.tensor_type.elem_type not in TYPES:
        raise InputError(
            f"Input '{name}' is not a tensor of a known type. Export the model with tensor inputs."
        )
    return declared.tensor_type


def _dims(tensor: pb.TypeProto.Tensor) -> Dims | None:
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)


def _fixed(dims: Dims | None) -> Shape | None:
    """None if any size is open."""
    return None if dims is None or None in dims else tuple(filter(None, dims))


def load_onnx(path: Path) -> OnnxModel:
    return OnnxModel(read_model(path), path.stem, path)
