"""An ONNX model as plain Python records, which are much quicker to walk than protobuf messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.scopes import Scopes
from nncomplexity.frontends.onnx.values import BOOL, Value, sparse_value, stored_value
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.support.errors import InputError
from nncomplexity.support.progress import track

NEWEST_OPSET = 29
"""The last one whose operators the rules were checked against."""
MOST_SIZES = 16
"""Elements of the largest tensor that can be a list of sizes, pads or axes."""
INVENTED_NAME = re.compile(r"val_\d+$|(zeros|ones|full|new_zeros|new_ones|scalar_tensor)(_like)?(_\d+)?$|/")
MODULE_NAME = re.compile(r"(?!ortshared|_v_\d|\d+$)\w+(\.\w+)*$")
"""Of a parameter or a buffer. Optimisers give the constants that they make other names."""
LITERAL_TYPES = {
    "float": (pb.TensorProto.FLOAT, "float_data"),
    "int": (pb.TensorProto.INT64, "int64_data"),
    "string": (pb.TensorProto.STRING, "string_data"),
}
INPUT_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
ATTRIBUTE_FIELDS = {
    code: {"FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "GRAPH": "g", "TYPE_PROTO": "tp"}.get(
        name, name.lower()
    )
    for name, code in pb.AttributeProto.AttributeType.items()
}


@dataclass(slots=True, eq=False)
class Operator:
    """An operator with its attributes. Nodes that agree in both share one."""

    name: str
    """`Conv`, or `domain::Name` outside the standard domain."""
    version: int
    attributes: dict[str, Any]
    proto: pb.NodeProto
    has_references: bool = False
    """Some attributes take their value from the call of the function around the node."""
    subgraphs: tuple[Program, ...] = ()


class Step(NamedTuple):
    name: str
    operator: Operator
    inputs: Sequence[str]
    outputs: Sequence[str]
    scope: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Program:
    """A graph, a subgraph or the body of a function."""

    inputs: list[str]
    steps: list[Step]
    outputs: list[str]
    constants: dict[str, Value]
    outer_names: set[str]
    """What it reads from the graphs around it."""
    defaults: dict[str, pb.AttributeProto] = field(default_factory=dict)


def operator_name(domain: str, name: str, overload: str = "") -> str:
    full = f"{name}" if domain in ("", "ai.onnx") else f"{domain}::{name}"
    return f"{full}:{overload}" if overload else full


def versions_of(imports: Iterable[pb.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


class Parser:
    def __init__(self, versions: Mapping[str, int], folder: Path | None, from_pytorch: bool) -> None:
        self.versions = versions
        self.stored: list[Value] = []
        self.external_files: set[str] = set()
        self._folder = folder
        self._has_initializers = False
        self._from_pytorch = from_pytorch
        self._operators: dict[tuple[object, ...], Operator] = {}
        self._scopes = Scopes(from_pytorch)

    @property
    def notes(self) -> list[str]:
        if (opset := self.versions.get("", 0)) <= NEWEST_OPSET:
            return []
        return [
            f"The model uses opset {opset}, and the newest that nncomplexity knows is {NEWEST_OPSET}. "
            f"Its operators are counted as opset {NEWEST_OPSET} defines them. Upgrade nncomplexity."
        ]

    def graph(self, graph: pb.GraphProto) -> Program:
        self._has_initializers |= len(graph.initializer) > 0
        constants = {}
        for tensor in graph.initializer:
            name = tensor.name
            if tensor.data_location == pb.TensorProto.EXTERNAL:
                self.external_files.update(str(e.value) for e in tensor.external_data if e.key == "location")
            constants[name] = self.keep(stored_value(str(name), tensor, self._folder), in_node=False)
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            constants[name] = self.keep(sparse_value(str(name), sparse, self._folder), in_node=False)
        if self._from_pytorch:
            _mark_module_tensors(graph, constants)
        for declared in graph.input:
            if (default := constants.get(declared.name)) and default.type == BOOL and default.elements == 1:
                default.foldable = default.sizelike = False  # A switch that the caller can override.
        inputs = [value.name for value in graph.input if value.name not in constants]
        return self._program(inputs, graph.node, [value.name for value in graph.output], constants)

    def function(self, function: pb.FunctionProto) -> Program:
        outer, self.versions = self.versions, {**self.versions, **versions_of(function.opset_import)}
        program = self._program(list(function.input), function.node, list(function.output), {})
        self.versions = outer
        program.defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        require_closed(program, f"Function '{function.name}'")
        return program

    def _program(
        self,
        inputs: list[str],
        nodes: Sequence[pb.NodeProto],
        outputs: list[str],
        constants: dict[str, Value],
    ) -> Program:
        if len(nodes) > MOST_NODES:
            raise InputError(
                f"The model has more than {MOST_NODES:,} nodes, which is the limit. Count its parts."
            )
        steps = []
        for node in track(nodes, "Reading the model", "node"):
            kind, results = node.op_type, node.output[:]
            if kind == "Constant" and len(results) == 1 and (value := self.constant(node)):
                constants[results[0]] = self.keep(value, in_node=True)
            elif results:
                name = str(node.name or results[0])
                scope = self._scopes.of(node, name)
                steps.append(Step(name, self.operator(node, kind), node.input[:], results, scope))
        steps, outer_names = _in_order(steps, {"", *inputs, *constants}, outputs)
        return Program(inputs, steps, outputs, constants, outer_names)

    def constant(self, node: pb.NodeProto) -> Value | None:
        """None if the value comes from a function's caller."""
        if len(node.attribute) != 1 or node.domain not in ("", "ai.onnx"):
            return None
        attribute, name = node.attribute[0], str(node.output[0])
        if attribute.ref_attr_name:
            return None
        if attribute.name == "value":
            return stored_value(name, attribute.t, self._folder)
        if attribute.name == "sparse_value":
            return sparse_value(name, attribute.sparse_tensor, self._folder)
        try:
            code, holder = LITERAL_TYPES[attribute.name.removeprefix("value_").removesuffix("s")]
            literal = _attribute_value(attribute, node)
            dims, values = ([len(literal)], literal) if isinstance(literal, tuple) else ([], [literal])
            tensor = pb.TensorProto(data_type=code, dims=dims)
            getattr(tensor, holder).extend(
                each.encode() if isinstance(each, str) else each for each in values
            )
            return stored_value(name, tensor, None)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"Constant '{name}' has no valid value. Export the model again.") from None

    def keep(self, value: Value, in_node: bool) -> Value:
        assert value.stored is not None and value.type is not None
        if self._from_pytorch:
            value.stored.anonymous = in_node or INVENTED_NAME.match(value.name) is not None
            if in_node and self._has_initializers:
                value.stored.learned = False  # PyTorch never mixes the two ways to store parameters.
        if value.type.is_float:
            value.sizelike = value.stored.anonymous and value.elements == 1
        else:
            value.sizelike = value.type.name in ("int64", "bool") and value.elements <= MOST_SIZES
        self.stored.append(value)
        return value

    def operator(self, node: pb.NodeProto, kind: str) -> Operator:
        domain = node.domain
        version = self.versions.get("" if domain == "ai.onnx" else domain, 1)
        key: tuple[object, ...] = (kind, domain, version, node.overload)
        if kind not in ("If", "Loop", "Scan"):
            key += tuple([attribute.SerializeToString() for attribute in node.attribute])
            if known := self._operators.get(key):
                return known
        operator = Operator(operator_name(domain, kind, node.overload), version, {}, node)
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                operator.has_references = True
            elif attribute.type == pb.AttributeProto.GRAPH:
                operator.attributes[attribute.name] = subgraph = self.graph(attribute.g)
                operator.subgraphs += (subgraph,)
            else:
                operator.attributes[attribute.name] = _attribute_value(attribute, node)
        if not operator.subgraphs:
            self._operators[key] = operator
        return operator


def _mark_module_tensors(graph: pb.GraphProto, initializers: Mapping[str, Value]) -> None:
    # The dynamo exporter names a folded constant after its operator, and says which tensors the module held.
    is_dynamo = any(node.name.startswith("node_") for node in graph.node[:1])
    for name, value in initializers.items():
        assert value.stored is not None
        is_plain = "." in str(name) or not is_dynamo
        value.stored.named = is_plain and not value.stored.anonymous and bool(MODULE_NAME.match(str(name)))
    for declared in (*graph.value_info, *graph.input) if is_dynamo else ():
        if (known := initializers.get(declared.name)) and known.stored:
            for entry in declared.metadata_props:
                if entry.key == INPUT_KIND:
                    known.stored.learned = entry.value == "PARAMETER"


def _attribute_value(attribute: pb.AttributeProto, node: pb.NodeProto) -> Any:
    if not attribute.type:
        raise InputError(f"Attribute '{attribute.name}' of node '{node.name}' has no type. Export it again.")
    holder = ATTRIBUTE_FIELDS[attribute.type]
    value = getattr(attribute, holder)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return tuple(value) if holder.endswith("s") else value


def require_closed(program: Program, what: str) -> None:
    if program.outer_names:
        name = min(map(str, program.outer_names))
        raise InputError(
            f"{what} reads '{name}', which no node makes. The model is damaged: export it again."
        )


def reads_of(step: Step) -> Sequence[str]:
    if not step.operator.subgraphs:
        return step.inputs
    return [*step.inputs, *(name for inner in step.operator.subgraphs for name in inner.outer_names)]


def _in_order(steps: list[Step], given: set[str], outputs: list[str]) -> tuple[list[Step], set[str]]:
    """The steps in an order that can run, and the names that none of them makes."""
    defined, missing = set(given), set()
    for step in steps:
        reads = reads_of(step)
        if not defined.issuperset(reads):
            missing.update(set(reads) - defined)
        defined.update(step.outputs)
    outer_names = (missing | set(outputs)) - defined
    return (steps if missing.isdisjoint(defined) else _sorted(steps)), outer_names


def _sorted(steps: list[Step]) -> list[Step]:
    """The standard asks for sorted nodes, but onnxruntime does not, so edited models often are not."""
    import graphlib

    maker = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
    needs = {i: [maker[name] for name in reads_of(step) if name in maker] for i, step in enumerate(steps)}
    try:
        return [steps[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        name = steps[error.args[1][0]].name
        raise InputError(f"The graph has a cycle through node '{name}'. Export the model again.") from None
