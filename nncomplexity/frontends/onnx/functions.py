"""A model's own functions, and the bodies by which the standard defines its rarer operators."""

from collections.abc import Iterable, Iterator, Sequence

from nncomplexity.frontends.onnx.folding import node_of
from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Operator, Parser, Program, Step, operator_name
from nncomplexity.frontends.onnx.rules.base import MismatchError, schema_of, type_proto
from nncomplexity.frontends.onnx.values import Value
from nncomplexity.graph.model import MOST_NODES
from nncomplexity.support.errors import InputError

MOST_DEPTH = 30
"""Levels of subgraphs and function calls inside each other."""


class Functions:
    def __init__(self, protos: Iterable[pb.FunctionProto], parser: Parser) -> None:
        self._parser = parser
        self.local = {operator_name(f.domain, f.name, f.overload): parser.function(f) for f in protos}
        self._standard: dict[tuple[object, ...], Program | None] = {}
        self._bound: dict[tuple[Operator, Operator], Operator] = {}
        self._constants: dict[Operator, Value] = {}
        self._extents: dict[Program, tuple[int, int]] = {}

    def check_limits(self, program: Program) -> None:
        """Refuses a model that is too large, before any time goes into expanding it."""
        if self._extent(program, ())[0] > MOST_NODES:
            raise InputError(
                f"The model has more than {MOST_NODES:,} nodes once its functions are expanded, "
                "which is the limit. Count its parts on their own."
            )

    def _extent(self, program: Program, around: tuple[Program, ...]) -> tuple[int, int]:
        """Nodes and levels."""
        if program in around:
            name = next(name for name, body in self.local.items() if body is program)
            raise InputError(f"Function '{name}' calls itself, which ONNX forbids. Export the model again.")
        if program not in self._extents and len(around) <= MOST_DEPTH:
            inner = [self._extent(body, (*around, program)) for body in self._bodies(program)]
            nodes = len(program.steps) + sum(count for count, _ in inner)
            self._extents[program] = nodes, max((levels + 1 for _, levels in inner), default=0)
        if len(around) + self._extents.get(program, (0, 0))[1] > MOST_DEPTH:
            raise InputError(
                f"The model nests subgraphs or functions more than {MOST_DEPTH} deep, which is the limit. "
                "Inline some of them."
            )
        return self._extents[program]

    def _bodies(self, program: Program) -> Iterator[Program]:
        for step in program.steps:
            yield from step.operator.subgraphs
            if step.operator.name in self.local:
                yield self.local[step.operator.name]

    def bound(self, operator: Operator, caller: Operator) -> Operator:
        """`operator`, with the attributes that it takes from the call of its function."""
        if not operator.has_references:
            return operator
        if (operator, caller) not in self._bound:
            body = self.local.get(caller.name)
            given = dict(body.defaults if body else _defaults(caller))
            given.update({attribute.name: attribute for attribute in caller.proto.attribute})
            node = pb.NodeProto()
            node.CopyFrom(operator.proto)
            del node.attribute[:]
            for attribute in operator.proto.attribute:
                source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
                if source is not None and source.type != pb.AttributeProto.GRAPH:
                    node.attribute.add().CopyFrom(source)
                    node.attribute[-1].name = attribute.name
            attributes = {**operator.attributes, **self._parser.operator(node, node.op_type).attributes}
            bound = Operator(operator.name, operator.version, attributes, node, False, operator.subgraphs)
            self._bound[operator, caller] = bound
            if operator.name == "Constant" and (value := self._parser.constant(node)):
                self._constants[bound] = self._parser.keep(value, in_node=True) if body else _implied(value)
        return self._bound[operator, caller]

    def constant(self, operator: Operator) -> Value:
        """The value of a Constant node that a function's caller has given."""
        if operator not in self._constants:
            raise MismatchError("has no value")
        return self._constants[operator]

    @staticmethod
    def is_standard(operator: Operator) -> bool:
        return schema_of(operator) is not None

    def standard(self, step: Step, inputs: Sequence[Value | None]) -> Program | None:
        key = (step.operator, len(step.outputs), *((v.shape, v.type) if v else None for v in inputs))
        if key not in self._standard:
            self._standard[key] = None
            if proto := _standard_body(step, inputs):
                del proto.output[len(step.outputs) :]
                parser = Parser({"": step.operator.version}, None, from_pytorch=False)
                self._standard[key] = parser.function(proto)
                for value in parser.stored:
                    _implied(value)
        return self._standard[key]


def _implied(value: Value) -> Value:
    """A constant of the standard's own, which the model does not store."""
    value.stored, value.sizelike = None, value.sizelike or value.elements == 1
    return value


def _defaults(operator: Operator) -> dict[str, pb.AttributeProto]:
    schema = schema_of(operator)
    attributes = schema.attributes if schema else {}
    return {name: each.default_value for name, each in attributes.items() if each.default_value.type}


def _standard_body(step: Step, inputs: Sequence[Value | None]) -> pb.FunctionProto | None:
    import onnx

    schema = schema_of(step.operator)
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):
        return None
    if schema.has_function:
        content = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        node = node_of(step.operator, inputs, len(step.outputs))
        types = [(type_proto(value) if value else pb.TypeProto()).SerializeToString() for value in inputs]
        version = min(schema.context_dependent_function_opset_versions)
        try:
            content = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except (RuntimeError, onnx.shape_inference.InferenceError, onnx.defs.SchemaError) as error:
            raise MismatchError(f"is not valid: {error}") from None
    return pb.FunctionProto.FromString(content) if content else None
