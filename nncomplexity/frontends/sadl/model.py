"""A SADL model, as geometry sees it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nncomplexity.frontends.formats import FileFormat, require_format
from nncomplexity.frontends.onnx.functions import Functions
from nncomplexity.frontends.onnx.handlers import HANDLERS
from nncomplexity.frontends.onnx.program import MOST_SIZES, Operator, Parser, Step
from nncomplexity.frontends.onnx.rules.base import MismatchError
from nncomplexity.frontends.onnx.values import Value
from nncomplexity.frontends.onnx.walk import MALFORMED, Handler, Walk
from nncomplexity.frontends.sadl.reader import Network, read_network
from nncomplexity.frontends.sadl.rules import GRID_TO_ONNX, OPSET, RULES, TO_NHWC, permuted
from nncomplexity.frontends.sadl.translation import Translation, element_type
from nncomplexity.graph import Graph, Node, Shape
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import Input, Model, Task
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import read_bytes


class _LayerWalk(Walk):
    """The ONNX walk, with SADL's names for operators and its order of axes."""

    def __init__(self, offsets: Mapping[str, int]) -> None:
        super().__init__(Functions((), Parser({"": OPSET}, None, from_pytorch=False)), HANDLERS, ())
        self._offsets = offsets

    def _find_handler(self, operator: Operator) -> Handler:
        return HANDLERS["Shape"] if operator.name == "Shape" else lambda _, *call: self._layer(*call)

    def _layer(self, step: Step, inputs: list[Any]) -> Sequence[Any]:
        try:
            outputs = self.apply(step, inputs, RULES[step.operator.name])
        except MismatchError as error:
            raise MismatchError(f"at byte {self._offsets[step.name]} {error}") from error
        except MALFORMED as error:  # No other picture size would help, so geometry must not try one.
            raise InputError(
                f"The layer '{step.name}' at byte {self._offsets[step.name]} has inputs that do not fit it. "
                "Convert the model again."
            ) from error
        result = outputs[0]
        if result.foldable and result.elements > max(MOST_SIZES, *(value.elements for value in inputs)):
            # A few bytes can ask for a huge tiled constant, so such values are never computed.
            result.foldable, result.source = False, None
        return outputs


class SadlModel(Model):
    framework = runtime = "SADL"

    def __init__(self, network: Network, name: str, files: Sequence[Path] = ()) -> None:
        self.name, self.files = name, files
        self._version, self._type = network.version, element_type(network.element)
        translation = Translation(network)
        self._program, names = translation.program(), translation.names
        self._offsets = {names[number]: layer.offset for number, layer in network.layers.items()}
        self._grids: set[str] = set()
        """Inputs that are sampling grids. Geometry sees them as 1×H×W×2, so that they follow the picture."""
        inputs = []
        for number in network.inputs:
            dims = tuple(size or None for size in network.layers[number].fields["dims"])
            uses = {(reader.kind, position) for reader, position in translation.readers[number]}
            if len(dims) == 4 and uses == {("GridSample", 1)}:
                dims = permuted(dims, GRID_TO_ONNX)
                self._grids.add(names[number])
            inputs.append(Input(names[number], dims, channels_last=len(dims) == 4))
        self.inputs = inputs

    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        grids = {name: permuted(shapes[name], TO_NHWC) for name in self._grids if len(shapes[name]) == 4}
        inputs = [Value(name, grids.get(name, shapes[name]), self._type) for name in self._program.inputs]
        walk = _LayerWalk(self._offsets)
        outputs = walk.run(self._program, inputs)
        stored = list(self._program.constants.values())
        graph = Graph(
            inputs, walk.nodes, outputs, stored, gaps=walk.gaps, channels_last=True, runs_as_written=True
        )
        if sparse := [t.name for t in stored if t.stored and t.stored.sparse_values is not None]:
            graph.notes.append(
                f"Stored sparse: {listing(sparse, 3)}. --sparse charges only the stored values."
            )
        if self._version == 2 and (names := [node.name for node in walk.nodes if _departs_from_same(node)]):
            graph.notes.append(
                f"The output sizes of {listing(names, 3)} follow the stored pads, as in today's SADL. "
                "Its version 2 library made them the input size ÷ the stride, rounded up."
            )
        return graph

    def task(self, shapes: Mapping[str, Shape], fold_constants: bool) -> Task:
        raise InputError(
            "SADL's own run time cannot be measured here, and another runtime's would say nothing about it. "
            "Time the model in SADL itself, or probe the ONNX model that it was converted from."
        )


def _departs_from_same(node: Node) -> bool:
    record = node.operations[0]
    if not isinstance(record, op.Convolution) or record.transposed:
        return False
    sizes = zip(record.in_size, record.window.strides, strict=True)
    return record.out_size != tuple(-(-size // stride) for size, stride in sizes)


def load_sadl(path: Path) -> SadlModel:
    require_format(path, "a SADL model", FileFormat.SADL)
    return SadlModel(read_network(read_bytes(path), str(path)), path.stem, [path])
