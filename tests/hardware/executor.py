"""Runs an ONNX model row by row, with no more rows than it is allowed to keep.

It knows nothing about windows. At each step, onnxruntime runs each node twice on the rows that are there,
with two kinds of rubbish in place of all others. The rows on which both runs agree are ready.
"""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MOVEMENT = {
    "Concat",
    "DepthToSpace",
    "Identity",
    "Pad",
    "Reshape",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Transpose",
}
LAST_ROWS = 8
"""These come in one step, since the schedule at the bottom edge is not what line buffers describe."""


class Rows(NamedTuple):
    """A tensor has `count` rows on `axis`, and each takes up `below` neighbouring indices."""

    axis: int
    count: int
    below: int

    def numbers(self, shape):
        numbers = np.arange(shape[self.axis]) // self.below % self.count
        return numbers.reshape([-1 if axis == self.axis else 1 for axis in range(len(shape))])


def session(nodes, inputs, outputs, constants):
    values = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in inputs]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "part", values, results, constants)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def newest(rows, count):
    """Sets of rows are bit masks."""
    return rows & (-1 << max(rows.bit_length() - count, 0))


class Executor:
    def __init__(self, proto, feeds, layouts):
        graph, self.feeds, self.layouts = proto.graph, feeds, layouts
        self.outputs = [each.name for each in graph.output]
        names = [name for node in graph.node for name in node.output]
        whole = dict(
            zip(names, session(graph.node, feeds, names, graph.initializer).run(None, feeds), strict=True)
        )
        self.expected = [whole[name] for name in self.outputs]
        fixed = whole | {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.values, self.steps = dict(feeds), []
        for node in graph.node:
            reads = list(dict.fromkeys(name for name in node.input if name in self.values))
            if reads and node.op_type != "Shape":
                others = {name for name in node.input if name and name not in reads}
                constants = [numpy_helper.from_array(fixed[name], name) for name in others]
                runner = session([node], reads, node.output, constants)
                for name in node.output:
                    self.values[name] = np.full_like(whole[name], np.nan)
                    self.steps.append((name, reads, runner, node.op_type in MOVEMENT))
        self.numbers = {name: layouts[name].numbers(array.shape) for name, array in self.values.items()}
        random = np.random.default_rng(0)
        self.rubbish = {
            name: [sign * (50 + 100 * random.random(array.shape, np.float32)) for sign in (1, -1)]
            for name, array in self.values.items()
        }
        self.known = {}

    def run(self, capacities):
        """The outputs, or None if a row was dropped before its last use."""
        held, made = dict.fromkeys(self.values, 0), dict.fromkeys(self.values, 0)
        height = max(self.layouts[name].count for name in self.feeds)
        for arrived in [*range(1, height - LAST_ROWS), height]:
            for name in self.feeds:
                rows = (1 << arrived * self.layouts[name].count // height) - 1
                held[name] |= rows & ~made[name]
                made[name] = rows
            for name, reads, runner, only_moves in self.steps:
                rows = self.ready(name, reads, runner, held)
                if not only_moves:  # A computed row is made once, after the rows above it.
                    rows |= made[name]
                    rows = rows & ~(rows + 1) & ~made[name]
                held[name] |= rows
                made[name] |= rows
            self.drop(held, capacities)
        is_whole = all(made[name] == (1 << self.layouts[name].count) - 1 for name in self.outputs)
        return [self.values[name] for name in self.outputs] if is_whole else None

    def drop(self, held, capacities):
        for name in self.feeds:
            held[name] = newest(held[name], capacities.get(name, 0))
        for name, reads, runner, only_moves in self.steps:
            # What the sources of a movement still hold needs no buffer of its own.
            free = self.ready(name, reads, runner, held) if only_moves else 0
            held[name] = free | newest(held[name] & ~free, capacities.get(name, 0))

    def ready(self, name, reads, runner, held):
        key = (name, *[held[each] for each in reads])
        if key not in self.known:
            there = {each: self.mask(each, held[each]) for each in reads}
            feeds = [
                {each: np.where(there[each], self.values[each], self.rubbish[each][kind]) for each in reads}
                for kind in (0, 1)
            ]
            (one,), (other,) = (runner.run([name], each) for each in feeds)
            differ = np.broadcast_to(self.numbers[name], one.shape)[one != other]
            is_ready = np.bincount(differ, minlength=self.layouts[name].count) == 0
            np.copyto(self.values[name], one, where=is_ready[self.numbers[name]])
            self.known[key] = int.from_bytes(np.packbits(is_ready, bitorder="little").tobytes(), "little")
        return self.known[key]

    def mask(self, name, rows):
        count = self.layouts[name].count
        bits = np.unpackbits(
            np.frombuffer(rows.to_bytes(count // 8 + 1, "little"), np.uint8), bitorder="little"
        )
        return bits.astype(bool)[self.numbers[name]]
