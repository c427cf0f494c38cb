"""What a rule is given, what it returns, and the table of rules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nncomplexity.frontends.onnx.folding import MOST_FOLDED, node_of, values_of
from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import MOST_SIZES, Operator
from nncomplexity.frontends.onnx.values import CODES, TYPES, Array, Value
from nncomplexity.graph import ElementType, Role, Shape, shape_text
from nncomplexity.graph.operations import Operation

MICROSOFT = "com.microsoft"


class MismatchError(Exception):
    """The operands' sizes do not fit. The message goes on from the node's name."""


class UnresolvedError(Exception):
    """The cost or the output's shape cannot be known. The message goes on from the node's name."""


class Call:
    """One node with the shapes of its operands."""

    __slots__ = ("get", "inputs", "operator", "output_count", "read_values")

    def __init__(self, operator: Operator, inputs: Sequence[Value | None], output_count: int) -> None:
        self.operator = operator
        self.inputs = inputs
        self.output_count = output_count
        self.get: Callable[..., Any] = operator.attributes.get
        self.read_values = False
        """If not, the result holds for every node with this operator and these shapes."""

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def value(self, position: int) -> Value:
        if position >= len(self.inputs) or (value := self.inputs[position]) is None:
            raise MismatchError(f"lacks its operand number {position + 1}")
        return value

    def shape(self, position: int = 0, least_axes: int = 0) -> Shape:
        shape = self.value(position).shape
        assert shape is not None
        if len(shape) < least_axes:
            raise MismatchError(f"needs {least_axes} axes in operand number {position + 1}")
        return shape

    def shapes(self) -> list[Shape]:
        return [value.shape for value in self.inputs if value is not None and value.shape is not None]

    def type(self, position: int = 0) -> ElementType | None:
        return self.value(position).type

    def known(self, position: int) -> Array | None:
        self.read_values = True
        return values_of(self.value(position))

    def array(self, position: int) -> Array:
        array = self.known(position)
        if array is not None:
            return array
        value = self.value(position)
        if not value.foldable:
            raise UnresolvedError(
                f"has an output size that depends on the input's values, through '{value.name}'"
            )
        raise UnresolvedError(
            f"needs the values of '{value.name}', which are in an absent or linked weights file, "
            f"cannot be computed, or take more than {MOST_FOLDED:,} elements to compute"
        )

    def ints(self, position: int) -> list[int]:
        return [int(number) for number in self.array(position).ravel().tolist()]

    def integer(self, position: int) -> int:
        require(self.value(position).elements == 1, f"needs one number as operand number {position + 1}")
        return self.ints(position)[0]

    def setting(self, attribute: str, position: int) -> Sequence[int] | None:
        """Integers that older opsets give as an attribute, and newer ones as an operand."""
        values: Sequence[int] | None = self.ints(position) if self.has(position) else self.get(attribute)
        return values


class Lowered(NamedTuple):
    operations: tuple[Operation, ...]
    shapes: Sequence[Shape]
    types: Sequence[ElementType | None] = ()
    """Where an output's type is not that of the first operand."""
    is_view: bool = False
    roles: tuple[Role, ...] = ()
    """Where they are not the rule's."""


Lowering = Callable[[Call], Lowered]


class Rule(NamedTuple):
    lower: Lowering
    roles: tuple[Role, ...]
    """The last one holds for any further operands."""
    cost: str
    """For the table in the docs."""

    def role_at(self, position: int) -> Role:
        return self.roles[min(position, len(self.roles) - 1)]


RULES: dict[str, Rule] = {}
FREE = "free"


def rule(names: str, cost: str, *roles: Role, domain: str = "") -> Callable[[Lowering], Lowering]:
    def register(lower: Lowering) -> Lowering:
        for name in names.split():
            RULES[f"{domain}::{name}" if domain else name] = Rule(lower, roles or (Role.DATA,), cost)
        return lower

    return register


def require(condition: object, problem: str) -> None:
    if not condition:
        raise MismatchError(problem)


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise MismatchError(f"has axis {axis}, but its operand has {rank} axes")
    return axis % rank


def replaced(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1:
                if result[axis] not in (1, size):
                    raise MismatchError(f"cannot broadcast {' with '.join(map(shape_text, shapes))}")
                result[axis] = size
    return tuple(result)


def schema_of(operator: Operator) -> Any:
    """The standard's definition of the operator, or None."""
    import onnx

    domain, _, name = operator.name.rpartition("::")
    try:
        return onnx.defs.get_schema(name, operator.version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def type_proto(value: Value) -> pb.TypeProto:
    import onnx

    return onnx.helper.make_tensor_type_proto(CODES[value.type] if value.type else 0, value.shape)


def _infer(call: Call, schema: Any, data: dict[int, Array]) -> dict[str, pb.TypeProto]:
    import onnx

    node = node_of(call.operator, call.inputs, call.output_count)
    types = {f"x{i}": type_proto(value) for i, value in enumerate(call.inputs) if value is not None}
    tensors = {f"x{i}": onnx.numpy_helper.from_array(array) for i, array in data.items()}
    try:
        return onnx.shape_inference.infer_node_outputs(schema, node, types, tensors)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise MismatchError(f"is not valid: {str(error).splitlines()[0].rstrip('.')}") from None


def objection(call: Call) -> str:
    """Why a node on which a rule has failed is malformed. Empty if it is valid, and the fault is ours."""
    schema = schema_of(call.operator)
    if schema is None or any(isinstance(value, tuple) for value in call.inputs):
        return "has operands or attributes that do not fit it"
    small = [i for i, value in enumerate(call.inputs) if value and value.elements <= MOST_SIZES]
    try:
        _infer(call, schema, {i: array for i in small if (array := call.known(i)) is not None})
    except MismatchError as error:
        return str(error)
    return ""


def inferred(call: Call, *operations: Operation, reads: Sequence[int] = ()) -> Lowered:
    """Shapes by onnx's own inference, for rare operators. `reads` are the operands whose values it needs."""
    schema = schema_of(call.operator)
    if schema is None:
        raise UnresolvedError(f"is not in opset {call.operator.version} of the installed onnx package")
    results = _infer(call, schema, {i: call.array(i) for i in reads if call.has(i)})
    tensors = [results.get(f"y{i}", pb.TypeProto()).tensor_type for i in range(call.output_count)]
    if not all(t.HasField("shape") and all(d.HasField("dim_value") for d in t.shape.dim) for t in tensors):
        raise UnresolvedError("has an output size that cannot be worked out without running it")
    shapes = [tuple(dim.dim_value for dim in tensor.shape.dim) for tensor in tensors]
    return Lowered(operations, shapes, [TYPES.get(tensor.elem_type) for tensor in tensors])
