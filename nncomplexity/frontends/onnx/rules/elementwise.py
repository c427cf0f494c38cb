"""Operators that compute each output element from the operands' elements at the same place."""

from math import inf, prod
from typing import Literal

from nncomplexity.frontends.onnx.rules.base import MICROSOFT, Call, Lowered, Lowering, broadcast, rule
from nncomplexity.frontends.onnx.values import BOOL
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

Kind = Literal["product", "addition", "activation", "arithmetic"]
DATA, QUANTISER = Role.DATA, Role.QUANTISER


UNARY = "Abs Erf Exp Log Log1p Neg Reciprocal Relu Sigmoid Softplus Sqrt Tanh"
PAIR = (None, None)
FORMULAS = {
    **{name: op.Formula(name.lower()) for name in UNARY.split()},
    **{name: op.Formula(name.lower(), PAIR) for name in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min")},
    **dict.fromkeys(("Greater", "GreaterOrEqual"), op.Formula("greater", PAIR)),
    **dict.fromkeys(("Less", "LessOrEqual"), op.Formula("less", PAIR)),
    "Sum": op.Formula("add", PAIR),
    "Where": op.Formula("where", (None, *PAIR)),
}


def _formula(call: Call) -> op.Formula | None:
    name = call.operator.proto.op_type.removeprefix("QLinear")
    if name == "HardSigmoid":
        return op.Formula("hardsigmoid", (None, call.get("alpha", 0.2), call.get("beta", 0.5)))
    if name == "Clip":
        low = None if call.has(1) else call.get("min", -inf)
        high = None if call.has(2) else call.get("max", inf)
        return op.Formula("clip", (None, low, high))
    return FORMULAS.get(name)


def elementwise(kind: Kind, *operands: int, is_test: bool = False) -> Lowering:
    """A rule that broadcasts `operands`, or all of them. The first one gives the type."""

    def lower(call: Call) -> Lowered:
        shape = broadcast([call.shape(position) for position in operands or range(len(call.inputs))])
        element = BOOL if is_test else call.type(operands[0] if operands else 0)
        return Lowered((op.Elementwise(kind, prod(shape), _formula(call)),), [shape], [element])

    return lower


def fused_activation(call: Call, elements: int) -> tuple[op.Operation, ...]:
    name = call.get("activation")
    return (op.Elementwise("product" if name == "LeakyRelu" else "activation", elements),) if name else ()


rule("Mul LeakyRelu", "multiply")(elementwise("product"))
rule("PRelu", "multiply", DATA, Role.SCALE)(elementwise("product", 0))
rule("Add Sub Sum", "addition")(elementwise("addition"))
rule("Clip", "activation", DATA, Role.LITERAL)(elementwise("activation", 0))
rule(
    "Celu Elu Erf Gelu HardSigmoid HardSwish Mish Relu Selu Shrink Sigmoid Softplus Softsign Swish Tanh "
    "ThresholdedRelu",
    "activation",
)(elementwise("activation"))
rule(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Cos Cosh "
    "Div Exp Expm1 Floor Log Log1p Max Mean Min Mod Neg Pow Reciprocal Round Sign Sin Sinh Sqrt Tan",
    "other arithmetic",
)(elementwise("arithmetic"))
rule("And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor", "other arithmetic")(
    elementwise("arithmetic", is_test=True)
)
rule("Where", "other arithmetic", Role.MASK, DATA)(elementwise("arithmetic", 1, 2, 0))

rule("Gelu FastGelu BiasGelu QuickGelu", "activation", DATA, Role.BIAS, domain=MICROSOFT)(
    elementwise("activation", 0)
)
QUANTISED_PAIR = (DATA, QUANTISER, QUANTISER, DATA, QUANTISER)
rule("QLinearAdd", "addition", *QUANTISED_PAIR, domain=MICROSOFT)(elementwise("addition", 0, 3))
rule("QLinearMul", "multiply", *QUANTISED_PAIR, domain=MICROSOFT)(elementwise("product", 0, 3))
rule("QLinearLeakyRelu", "multiply", DATA, QUANTISER, domain=MICROSOFT)(elementwise("product", 0))
rule("QLinearSigmoid", "activation", DATA, QUANTISER, domain=MICROSOFT)(elementwise("activation", 0))
rule("QLinearWhere", "other arithmetic", Role.MASK, *QUANTISED_PAIR, domain=MICROSOFT)(
    elementwise("arithmetic", 1, 4, 0)
)
