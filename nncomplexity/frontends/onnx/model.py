"""An ONNX file as a Model."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nncomplexity.frontends.onnx.files import read_model
from nncomplexity.frontends.onnx.functions import Functions
from nncomplexity.frontends.onnx.handlers import HANDLERS
from nncomplexity.frontends.onnx.inputs import Dims, Readers
from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Parser, require_closed, versions_of
from nncomplexity.frontends.onnx.values import TYPES, Value
from nncomplexity.frontends.onnx.walk import Walk, flattened
from nncomplexity.frontends.search import LessonError, Route, search
from nncomplexity.frontends.selections import meeting_of_rivals
from nncomplexity.graph import Graph, Shape, Stored, Tensor
from nncomplexity.graph.model import Model, ShapeError, Task
from nncomplexity.graph.structure import Course
from nncomplexity.graph.weights import SavedWeights
from nncomplexity.support.errors import InputError, listing

OLDEST_OPSET = 7


@dataclass
class _Walked:
    graph: Graph
    error: ShapeError | None
    takes_most: bool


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
        self._shared: set[Hashable] = set()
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
        """The graph with most nodes, and with it those of the other paths."""
        found = None
        while found is None:
            with suppress(LessonError):
                found = search(partial(self._walk, shapes), can_join=False)
        runs = [run for _, run in found.runs.values()]
        graphs = [run.graph for run in runs if not run.error]
        failures = [run.error for run in runs if run.error and run.takes_most]
        if not graphs or (failures and not any(run.takes_most for run in runs if not run.error)):
            raise failures[0]
        graph = max(graphs, key=lambda each: (bool(each.outputs), len(each.nodes)))
        graph.course = Course(others=[each for each in graphs if each is not graph])
        gaps = [*(gap for each in graphs for gap in each.gaps), *[found.gap] * (not found.is_complete)]
        graph.gaps = list(dict.fromkeys(gaps))
        graph.notes += [
            f"A path that cannot run at this size is not counted: {each}." for each in failures[:1]
        ]
        graph.notes += self._parser.notes
        if self._weights:
            names = listing(map(str, self._weights), 3)
            graph.notes.append(f"The inputs {names} are weights that were left out, and count as parameters.")
        return graph

    def _walk(self, shapes: Mapping[str, Shape], route: Route) -> "_Walked":
        inputs = {
            each.name: Value(str(each.name), shapes[each.name], self._types[each.name])
            for each in self.inputs
        }
        given = {**inputs, **self._weights}
        walk = Walk(self._functions, HANDLERS, self._final_names)
        walk.follow(route, self._shared)
        outputs, error = [], None
        try:
            outputs = walk.run(self._program, [given[name] for name in self._program.inputs])
        except ShapeError as failure:
            if walk.choices.takes_most is False or not walk.may_fail_by_selection():
                error, failure.nodes_passed = failure, len(walk.nodes)
            else:
                walk.gaps.append(f"With the largest sizes that values allow, the count ends: {failure}.")
        route.arrive(None, None)
        stored = [*self._parser.stored, *self._weights.values()]
        gaps = walk.gaps + meeting_of_rivals(walk.choices.selections, walk.nodes)
        graph = Graph(list(inputs.values()), walk.nodes, flattened(outputs), stored, walk.notes, gaps)
        graph.reads_values = bool(route.turns)
        return _Walked(graph, error, walk.choices.takes_most is not False)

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
