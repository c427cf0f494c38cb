"""Graphs that are written by hand, so that a test can set all that a front end would say about a tensor."""

import numpy as np

from nncomplexity.graph import ElementType, Graph, Node, Role, Stored, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow

FLOAT, HALF, BOOL = ElementType(32, True), ElementType(16, True), ElementType(8, False, "bool")
INT8, INT16, INT32 = (ElementType(bits, False) for bits in (8, 16, 32))


def type_of(dtype):
    if dtype.kind in "bc":
        return ElementType(8 * dtype.itemsize, dtype.kind == "c", dtype.name)
    return ElementType(8 * dtype.itemsize, dtype.kind == "f")


def constant(values, name="t", dtype=np.float32, **said):
    """A tuple is a shape that gets seeded random values."""
    if isinstance(values, tuple):
        values = np.random.default_rng(0).uniform(2, 100, values)
    array = np.asarray(values).astype(dtype)
    return Tensor(name, array.shape, type_of(array.dtype), stored=Stored(**said), source=lambda: array)


class Sketch:
    def __init__(self):
        self.inputs, self.nodes, self.held = [], [], []

    def input(self, *shape, kind=FLOAT):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", shape, kind))
        return self.inputs[-1]

    def stored(self, *args, **kwargs):
        self.held.append(constant(*args, **kwargs))
        return self.held[-1]

    def node(self, record, *inputs, roles=None, shape=None, kind=None, operator="op"):
        """The result is like the first input, unless it is said otherwise."""
        name = f"n{len(self.nodes)}"
        result = Tensor(name, inputs[0].shape if shape is None else shape, kind or inputs[0].type)
        records = record if isinstance(record, tuple) else (record,)
        self.nodes.append(Node(name, operator, records, inputs, roles or [Role.DATA] * len(inputs), [result]))
        return result

    def each(self, what, *inputs, formula=None, **more):
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        record = op.Elementwise(what, int(np.prod(shape)), formula and op.Formula(formula))
        return self.node(record, *inputs, **{"shape": shape, **more})

    def copies(self, tensor, times=1, **more):
        for _ in range(times):
            tensor = self.node(op.Copy(), tensor, **more)
        return tensor

    def pick(self, table, index, shape=None):
        shape = index.shape + table.shape[1:] if shape is None else shape
        return self.node(op.Indexing((0,)), table, index, roles=[Role.DATA, Role.INDEX], shape=shape)

    def matmul(self, left, right, bias=None):
        *_, rows, inner = left.shape
        batch, columns = np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), right.shape[-1]
        record = op.Contraction(int(np.prod(batch)), rows, inner, columns)
        inputs, roles = [left, right, *[bias] * bool(bias)], [Role.FACTOR] * 2 + [Role.BIAS] * bool(bias)
        return self.node(record, *inputs, roles=roles, shape=(*batch, rows, columns), kind=FLOAT)

    def use(self, tensor, role=Role.WEIGHT):
        """A layer that reads it in this role, beside an input."""
        return self.node(op.Declared(), self.input(1, 4), tensor, roles=[Role.DATA, role])

    def flow(self, *outputs):
        return Flow(Graph(self.inputs, self.nodes, outputs or self.nodes[-1].outputs, self.held))

    def maker(self, tensor):
        return next(node for node in self.nodes if tensor in node.outputs)


def layer(s, width=3):
    return s.matmul(s.input(4, 2), s.stored((2, width)))


def picked(s, *shape, choices=()):
    return s.pick(s.stored((5, *shape)), s.input(*choices, kind=INT32))


def exp(s, tensor, times=1):
    return exp(s, s.each("arithmetic", tensor), times - 1) if times else tensor
