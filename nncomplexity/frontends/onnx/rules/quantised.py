"""Quantisers, and layers that work on integers."""

from nncomplexity.frontends.onnx.rules.base import FREE, MICROSOFT, Call, Lowered, rule
from nncomplexity.frontends.onnx.rules.convolution import convolve
from nncomplexity.frontends.onnx.rules.indexing import join
from nncomplexity.frontends.onnx.rules.matrix import general_product, multiply
from nncomplexity.frontends.onnx.values import FLOAT, INT32, TYPES, UINT8
from nncomplexity.graph import ElementType, Role
from nncomplexity.graph import operations as op

DATA, FACTOR, WEIGHT, BIAS, Q = Role.DATA, Role.FACTOR, Role.WEIGHT, Role.BIAS, Role.QUANTISER


def _finished(lowered: Lowered, element: ElementType | None, *zero_points: op.ZeroPoint) -> Lowered:
    return Lowered(lowered.operations + zero_points, lowered.shapes, [element])


@rule("QuantizeLinear", FREE, DATA, Q)
@rule("QuantizeLinear", FREE, DATA, Q, domain=MICROSOFT)
def quantise(call: Call) -> Lowered:
    element = call.type(2) if call.has(2) else TYPES.get(call.get("output_dtype"), UINT8)
    return Lowered((op.Quantisation(),), [call.shape()], [element])


@rule("DequantizeLinear", FREE, DATA, Q)
@rule("DequantizeLinear", FREE, DATA, Q, domain=MICROSOFT)
def dequantise(call: Call) -> Lowered:
    element = TYPES.get(call.get("output_dtype"), call.type(1))
    return Lowered((op.Quantisation(inverse=True),), [call.shape()], [element])


@rule("DynamicQuantizeLinear", FREE)
def quantise_dynamically(call: Call) -> Lowered:
    return Lowered((op.Quantisation(),), [call.shape(), (), ()], [UINT8, FLOAT, UINT8])


@rule("QLinearConv", "convolution", DATA, Q, Q, WEIGHT, Q, Q, Q, Q, BIAS)
@rule("QLinearConv", "convolution", DATA, Q, Q, WEIGHT, Q, Q, Q, Q, BIAS, domain=MICROSOFT)
def linear_conv(call: Call) -> Lowered:
    lowered = convolve(call, 3, channels_last=bool(call.get("channels_last")))
    return _finished(lowered, call.type(7), op.ZeroPoint(3, 5, 0))


@rule("ConvInteger", "convolution", DATA, WEIGHT, Q)
def integer_conv(call: Call) -> Lowered:
    return _finished(convolve(call), INT32, op.ZeroPoint(1, 3, 0))


@rule("QLinearMatMul", "matrix", FACTOR, Q, Q, FACTOR, Q)
def linear_matmul(call: Call) -> Lowered:
    lowered = multiply(call.shape(0), call.shape(3), (0, 3))
    return _finished(lowered, call.type(7), op.ZeroPoint(0, 2, -2), op.ZeroPoint(3, 5, -1))


@rule("MatMulInteger", "matrix", FACTOR, FACTOR, Q)
@rule("MatMulInteger16", "matrix", FACTOR, domain=MICROSOFT)
def integer_matmul(call: Call) -> Lowered:
    return _finished(general_product(call, 1), INT32, op.ZeroPoint(0, 2, -2), op.ZeroPoint(1, 3, -1))


@rule("QGemm", "matrix", FACTOR, Q, Q, FACTOR, Q, Q, BIAS, Q, domain=MICROSOFT)
def linear_gemm(call: Call) -> Lowered:
    zero_point = op.ZeroPoint(3, 5, -2 if call.get("transB") else -1)
    return _finished(general_product(call, 3), call.type(8) if call.has(8) else FLOAT, zero_point)


@rule("DynamicQuantizeMatMul", "matrix", FACTOR, FACTOR, Q, Q, BIAS, domain=MICROSOFT)
def dynamic_matmul(call: Call) -> Lowered:
    return _finished(general_product(call, 1), call.type(), op.ZeroPoint(1, 3, -1))


@rule("MatMulIntegerToFloat", "matrix", FACTOR, FACTOR, Q, Q, Q, Q, BIAS, domain=MICROSOFT)
def matmul_to_float(call: Call) -> Lowered:
    return _finished(general_product(call, 1), call.type(2), op.ZeroPoint(1, 5, -1))


@rule("MatMulNBits", "matrix", DATA, WEIGHT, Q, Q, Role.INDEX, BIAS, domain=MICROSOFT)
@rule("MatMulBnb4", "matrix", DATA, WEIGHT, Q, domain=MICROSOFT)
def packed_matmul(call: Call) -> Lowered:
    """The file holds several weights in a byte. They are counted one by one, and their values stay unread."""
    weight, shape = call.value(1), (call.get("K"), call.get("N"))
    call.read_values = True
    weight.shape, weight.type = shape, ElementType(call.get("bits", 4), "Bnb" in call.operator.name)
    weight.source, weight.array, weight.foldable = None, None, False
    return multiply(call.shape(), shape)


@rule("QLinearConcat", FREE, Q, Q, *(DATA, Q, Q) * 256, domain=MICROSOFT)
def linear_concat(call: Call) -> Lowered:
    shapes = [call.shape(position) for position in range(2, len(call.inputs), 3)]
    return _finished(join(shapes, call.get("axis")), call.type(2))
