"""One network written twice: as PyTorch exports it to ONNX, and as SADL's converter then lays it out."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.sadl.writer import Writer

QUANTIZER = 8


class Pair(NamedTuple):
    """A tensor, by its name in ONNX and its id in SADL."""

    name: str
    id: int
    channels: int


class Twins:
    def __init__(self, version=5, element="int16"):
        self.sadl = Writer(version, element)
        self._random = np.random.default_rng(0)
        self._nodes, self._inputs, self._initializers = [], [], []

    def input(self, name, channels, *size):
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, *size]))
        return Pair(name, self.sadl.input(1, *size, channels, name=name), channels)

    def weights(self, *dims):
        """Never zero, and exact as integers, so that both files hold the same numbers."""
        return self._random.integers(1, 64, dims) * self._random.choice([-1, 1], dims) / 2**QUANTIZER

    def _store(self, name, values, order=None, **storage):
        self._initializers.append(numpy_helper.from_array(values.astype(np.float32), name))
        scale = 1 if self.sadl.element == "float32" else 2**QUANTIZER
        values = values if order is None else values.transpose(order)
        return self.sadl.const(values * scale, name, quantizer=QUANTIZER, **storage)

    def _node(self, operator, module, inputs, **attributes):
        name = f"/{module.replace('.', '/')}/{operator}"
        self._nodes.append(helper.make_node(operator, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def _biased(self, module, name, number, width):
        self._nodes[-1].input.append(f"{module}.bias")
        bias = self._store(f"{module}.bias", self.weights(width))
        return self.sadl.layer("BiasAdd", [number, bias], name=f"{name}_NOT_IN_GRAPH")

    def conv(self, module, x, filters, kernel=(1, 1), strides=(1, 1), groups=1, pads=None, bias=True):
        pads = pads or [side // 2 for side in kernel] * 2
        values = self.weights(filters, x.channels // groups, *kernel)
        weight = self._store(f"{module}.weight", values, (2, 3, 1, 0))
        name = self._node(
            "Conv", module, [x.name, f"{module}.weight"], strides=strides, pads=pads, group=groups
        )
        number = self.sadl.conv(x.id, weight, strides, pads, groups, name)
        return Pair(name, self._biased(module, name, number, filters) if bias else number, filters)

    def conv_transpose(self, module, x, filters, kernel, strides, pads, extra):
        weight = self._store(f"{module}.weight", self.weights(x.channels, filters, *kernel), (2, 3, 1, 0))
        attributes = {"strides": strides, "pads": pads, "output_padding": extra}
        name = self._node("ConvTranspose", module, [x.name, f"{module}.weight"], **attributes)
        fields = [list(values) for values in attributes.values()]
        number = self.sadl.layer("Conv2DTranspose", [x.id, weight], *fields, 0, name=name)
        return Pair(name, self._biased(module, name, number, filters), filters)

    def linear(self, module, x, width, density=1.0, pack=None):
        """A pruned layer keeps the first `density` of the inputs for each output."""
        values = self.weights(width, x.channels) * (np.arange(x.channels) < density * x.channels)
        weight = self._store(f"{module}.weight", values, (1, 0), pack=pack)
        name = self._node("Gemm", module, [x.name, f"{module}.weight"], transB=1)
        number = self.sadl.layer("MatMul", [x.id, weight], 0, name=name)
        return Pair(name, self._biased(module, name, number, width), width)

    def prelu(self, module, x, slopes=1):
        slope = self._store(f"{module}.weight", self.weights(slopes, 1, 1))
        name = self._node("PRelu", module, [x.name, f"{module}.weight"])
        return Pair(name, self.sadl.layer("PReLU", [x.id, slope], name=name), x.channels)

    def leaky_relu(self, module, x):
        name = self._node("LeakyRelu", module, [x.name], alpha=0.125)
        slope = self.sadl.const(0.125 if self.sadl.element == "float32" else 32, quantizer=QUANTIZER)
        return Pair(name, self.sadl.layer("LeakyRelu", [x.id, slope], name=name), x.channels)

    def add(self, module, left, right):
        name = self._node("Add", module, [left.name, right.name])
        return Pair(name, self.sadl.layer("Add", [left.id, right.id], name=name), left.channels)

    def concat(self, module, parts):
        name = self._node("Concat", module, [part.name for part in parts], axis=1)
        inputs = [*(part.id for part in parts), self.sadl.sizes(-1)]
        return Pair(name, self.sadl.layer("Concat", inputs, name=name), sum(part.channels for part in parts))

    def _transposed(self, number, *order):
        return self.sadl.layer("Transpose", [number, self.sadl.sizes(*order)])

    def _in_nchw(self, op, name, parts, *fields, setting=()):
        """The converter puts transposes around each layer that depends on the order of the axes."""
        inputs = [self._transposed(part.id, 0, 3, 1, 2) for part in parts]
        inputs += [self.sadl.sizes(*setting)] if setting else []
        return self._transposed(self.sadl.layer(op, inputs, *fields, name=name), 0, 2, 3, 1)

    def reshape(self, module, x, *sizes):
        self._initializers.append(numpy_helper.from_array(np.array(sizes, np.int64), f"{module}.sizes"))
        name = self._node("Reshape", module, [x.name, f"{module}.sizes"])
        return Pair(name, self._in_nchw("Reshape", name, [x], setting=sizes), sizes[1])

    def transpose(self, module, x, *order):
        name = self._node("Transpose", module, [x.name], perm=order)
        return Pair(name, self._in_nchw("Transpose", name, [x], setting=order), x.channels)

    def matmul(self, module, left, right):
        name = self._node("MatMul", module, [left.name, right.name])
        return Pair(name, self._in_nchw("MatMul", name, [left, right], 0), left.channels)

    def onnx(self):
        """The last node gives the output."""
        output = helper.make_tensor_value_info(self._nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "twin", self._inputs, [output], self._initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def save(self, stem):
        """Writes both files, and returns their paths."""
        onnx_path, sadl_path = stem.with_suffix(".onnx"), stem.with_suffix(".sadl")
        onnx_path.write_bytes(self.onnx().SerializeToString())
        sadl_path.write_bytes(self.sadl.bytes())
        return onnx_path, sadl_path
