"""Small ONNX networks with positive weights and no bias, so that a zero output has read only zeros."""

import random

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from nncomplexity.analyses.border import describe_border
from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options


class Net:
    """Each method takes and returns the name of a tensor."""

    def __init__(self, *shape):
        self.nodes, self.weights, self.inputs = [], [], {"x": shape}
        self.random = np.random.default_rng(0)

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.random.uniform(0.5, 1.5, shape) / np.prod(shape[1:]))

    def op(self, operator, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        operands = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, operands, [name], name, **attributes))
        return name

    def conv(self, x, channels=(1, 1), kernel=(3, 3), same=True, **attributes):
        dilations = attributes.get("dilations", (1, 1))
        spans = [(k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
        attributes.setdefault("pads", [s // 2 * same for s in spans] + [(s - s // 2) * same for s in spans])
        return self.op("Conv", x, self.weight(channels[1], channels[0], *kernel), **attributes)

    def permuted(self, x, split, order, merged):
        return self.op("Reshape", self.op("Transpose", self.op("Reshape", x, split), perm=order), merged)

    def model(self, *outputs):
        def value(name, shape=None):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs = [value(name, ("n", *shape[1:])) for name, shape in self.inputs.items()]
        graph = helper.make_graph(self.nodes, "net", inputs, list(map(value, outputs)), self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def border_of(model, args=None, **options):
    return describe_border(count_model(model, make_options(options), args))


def run(model: onnx.ModelProto, picture):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"x": picture.astype(np.float32)})[0]


def measured_field(model, shape, axis, out_axis=None):
    """Perturbs each row or column in turn. The most of them that one output in the middle depends on."""
    size = shape[axis]
    impulses = np.zeros((size, *shape[1:]))
    for index in range(size):
        np.moveaxis(impulses[index], axis - 1, 0)[index] = 1e12
    changed = np.moveaxis(run(model, impulses) != 0, out_axis or axis, 1)
    reads = changed.reshape(size, changed.shape[1], -1).any(axis=2).T
    middle = reads[len(reads) * 3 // 8 : len(reads) * 5 // 8 + 1]
    return max(np.ptp(np.flatnonzero(row)) + 1 for row in middle if row.any())


class RandomNet(Net):
    """The same network for a seed at any size that is a multiple of 4. It has 4 channels inside."""

    def __init__(self, seed, height, width):
        super().__init__(1, 1, height, width)
        self.choose = random.Random(seed)
        x = self.stage(self.conv("x", (1, 4), (1, 1)), height, width, 2)
        self.crop = self.choose.choice([0, 0, 0, 1, 3])
        if self.crop:
            x = self.op("Slice", x, [self.crop] * 2, [-self.crop] * 2, [2, 3])
            x = self.layer(x) if self.choose.random() < 0.5 else x
        self.proto = self.model(self.conv(x, (4, 1), (1, 1)))

    def stage(self, x, height, width, depth):
        for _ in range(self.choose.randint(0, 1)):
            x = self.layer(x)
        if depth and self.choose.random() < 0.75:
            inner = self.stage(self.down(x, height, width), height // 2, width // 2, depth - 1)
            x = self.join(x, self.up(inner, height // 2, width // 2))
        return self.join(x, self.layer(x)) if self.choose.random() < 0.5 else x

    def join(self, x, y):
        match self.choose.randrange(3):
            case 0:
                return self.op("Add", x, y)
            case 1:
                return self.conv(self.op("Concat", x, y, axis=1), (8, 4), (1, 1))
        return y

    def layer(self, x):
        pick = self.choose.choice
        kernel = (pick([1, 2, 3]), pick([1, 3, 4]))
        match self.choose.randrange(6):
            case 0:
                return self.conv(x, (4, 4), kernel, dilations=(pick([1, 2]), pick([1, 2])))
            case 1:
                return self.op("LeakyRelu", self.conv(x, (1, 4), kernel, group=4))
            case 2:
                top, left = (self.choose.randrange(side) for side in kernel)
                widths = [0, 0, top, left, 0, 0, kernel[0] - 1 - top, kernel[1] - 1 - left]
                padded = self.op("Pad", x, widths, mode=pick(["constant", "edge"]))
                return self.conv(padded, (4, 4), kernel, same=False)
            case 3:
                return self.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
            case 4:
                last = self.op("Transpose", x, perm=[0, 2, 3, 1])
                return self.op("Transpose", self.op("MatMul", last, self.weight(4, 4)), perm=[0, 3, 1, 2])
        return self.op("ConvTranspose", x, self.weight(4, 4, 3, 3), pads=[1] * 4)

    def down(self, x, height, width):
        match self.choose.randrange(7):
            case 0:
                kernel = self.choose.choice([(1, 1), (3, 3), (5, 3), (4, 2)])
                return self.conv(x, (4, 4), kernel, strides=[2, 2])
            case 1:
                return self.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
            case 2:
                x = self.op("SpaceToDepth", x, blocksize=2)
            case 3:
                halves = (height // 2, width // 2)
                x = self.permuted(
                    x, [-1, 4, halves[0], 2, halves[1], 2], [0, 1, 3, 5, 2, 4], [-1, 16, *halves]
                )
            case 4:
                starts = [[0, 0], [0, 1], [1, 0], [1, 1]]
                phases = [self.op("Slice", x, start, [1 << 30] * 2, [2, 3], [2, 2]) for start in starts]
                x = self.op("Concat", *phases, axis=1)
            case 5:
                cells = self.op("Reshape", x, [-1, 4, height // 2, 2, width // 2, 2])
                return self.op("ReduceMean", cells, [3, 5], keepdims=0)
            case _:
                return self.resized(x, 0.5)
        return self.conv(x, (16, 4), (1, 1))

    def up(self, x, height, width):
        match self.choose.randrange(5):
            case 0:
                kernel = self.choose.choice([2, 3, 4, 5])
                pads, extra = [(kernel - 1) // 2] * 4, [kernel % 2] * 2
                weight = self.weight(4, 4, kernel, kernel)
                return self.op("ConvTranspose", x, weight, strides=[2, 2], pads=pads, output_padding=extra)
            case 1:
                return self.op("DepthToSpace", self.conv(x, (4, 16), (1, 1)), blocksize=2)
            case 2:
                wide, whole = self.conv(x, (4, 16), (1, 1)), [-1, 4, 2 * height, 2 * width]
                return self.permuted(wide, [-1, 4, 2, 2, height, width], [0, 1, 4, 2, 5, 3], whole)
        return self.resized(x, 2.0)

    def resized(self, x, scale):
        pick = self.choose.choice
        return self.op(
            "Resize",
            x,
            "",
            [1.0, 1.0, scale, scale],
            mode=pick(["nearest", "linear", "cubic"]),
            coordinate_transformation_mode=pick(["half_pixel", "asymmetric", "pytorch_half_pixel"]),
            nearest_mode=pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        )
