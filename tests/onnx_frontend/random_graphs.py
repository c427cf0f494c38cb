"""Seeded chains of operators with random attributes, and sizes that the graph computes."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.onnx_models import IR_VERSION


class Chain:
    """Knows only the number of channels. Every other size is left to the program under test."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.stored, self.current, self.channels = [], [], "x", 4

    def store(self, values, dtype=np.int64):
        self.stored.append(numpy_helper.from_array(np.array(values, dtype), f"c{len(self.stored)}"))
        return self.stored[-1].name

    def weights(self, *shape):
        return self.store(np.full(shape, 0.01), np.float32)

    def node(self, kind, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def pair(self, low, high, count=2):
        return [self.random.randint(low, high) for _ in range(count)]

    def padding(self, most):
        if self.random.random() < 0.4:
            return {"auto_pad": self.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        return {"pads": self.pair(0, most, 4)}

    def conv(self, x):
        groups = self.random.choice([g for g in (1, 2, 4) if self.channels % g == 0])
        weight = self.weights(
            filters := 4 * self.random.randint(1, 3), self.channels // groups, *self.pair(1, 3)
        )
        padding, self.channels = self.padding(2), filters
        dilations = self.pair(1, 2 if "pads" in padding else 1)
        return self.node(
            "Conv", x, weight, group=groups, strides=self.pair(1, 2), dilations=dilations, **padding
        )

    def conv_transpose(self, x):
        strides, weight = self.pair(1, 2), self.weights(self.channels, 4, *self.pair(2, 4))
        extra, self.channels = [self.random.randrange(stride) for stride in strides], 4
        return self.node("ConvTranspose", x, weight, strides=strides, output_padding=extra, **self.padding(1))

    def pool(self, x):
        kind, ceil_mode = self.random.choice(["MaxPool", "AveragePool"]), self.random.randint(0, 1)
        window = {"kernel_shape": self.pair(2, 3), "strides": self.pair(1, 2), "pads": self.pair(0, 1, 4)}
        return self.node(kind, x, ceil_mode=ceil_mode, **window)

    def resize(self, x):
        scales = [1, 1, *(self.random.choice([0.7, 1, 4 / 3, 1.5, 2]) for _ in range(2))]
        return self.node("Resize", x, "", self.store(scales, np.float32), mode="linear")

    def resize_by_computed_size(self, x):
        size = self.node("Cast", self.node("Shape", x, start=2), to=TensorProto.FLOAT)
        larger = self.node("Ceil", self.node("Mul", size, self.store(1.25, np.float32)))
        sizes = [self.node("Shape", x, end=2), self.node("Cast", larger, to=TensorProto.INT64)]
        return self.node("Resize", x, "", "", self.node("Concat", *sizes, axis=0))

    def pad_to_multiple_and_unshuffle(self, x):
        missing = self.node("Mod", self.node("Neg", self.node("Shape", x, start=2)), self.store([2]))
        pads = self.node("Concat", self.store([0] * 6), missing, axis=0)
        self.channels *= 4
        return self.node("SpaceToDepth", self.node("Pad", x, pads, mode="edge"), blocksize=2)

    def slice(self, x):
        start, end, step = self.random.choice(
            [(1, 1 << 40, 1), (-1, -(1 << 40), -1), (-999, -1, 2), (999, 0, -2)]
        )
        axis = self.random.choice([2, 3, -1])
        return self.node("Slice", x, *(self.store([value]) for value in (start, end, axis, step)))

    def split_and_join(self, x):
        parts = self.node("Split", x, outputs=2, axis=1, num_outputs=2)
        return self.node("Concat", parts[1], self.node("Relu", parts[0]), axis=-3)

    def channel_attention(self, x):
        flat = self.node("Reshape", x, self.store([0, 0, -1]))
        scores = self.node("Softmax", self.node("Einsum", flat, flat, equation="bcn,bdn->bcd"))
        return self.node("Reshape", self.node("MatMul", scores, flat), self.node("Shape", x))

    def squeeze_and_excite(self, x):
        mean = self.node("ReduceMean", x, self.store([-1, 2]), keepdims=0)
        gate = self.node("Gemm", mean, self.weights(self.channels, self.channels), transB=1)
        return self.node("Mul", x, self.node("Unsqueeze", gate, self.store([-1, 2])))

    def transpose(self, x):
        return self.node("Transpose", x, perm=[0, 1, 3, 2])

    def add_ramp(self, x):
        width = self.node("Gather", self.node("Shape", x), self.store(-1))
        ramp = self.node(
            "Cast", self.node("Range", self.store(0), width, self.store(1)), to=TensorProto.FLOAT
        )
        return self.node("Add", x, self.node("Expand", ramp, self.node("Shape", x)))


STEPS = (
    *(Chain.conv, Chain.conv, Chain.conv_transpose, Chain.pool, Chain.resize, Chain.resize_by_computed_size),
    *(Chain.pad_to_multiple_and_unshuffle, Chain.slice, Chain.split_and_join, Chain.channel_attention),
    *(Chain.squeeze_and_excite, Chain.transpose, Chain.add_ramp),
)


def random_model(seed):
    """The model, and a shape for its input."""
    chain = Chain(seed)
    for step in chain.random.sample(STEPS, 6):
        chain.current = step(chain, chain.current)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4, "h", "w"])
    y = helper.make_tensor_value_info(chain.current, TensorProto.FLOAT, None)
    graph = helper.make_graph(chain.nodes, "chain", [x], [y], chain.stored)
    proto = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", 18)])
    return proto, (chain.random.randint(1, 2), 4, *chain.pair(60, 90))
