"""A small writer of SADL files. It shares no code or table with the reader."""

import struct

import numpy as np

OPS = (
    "Const Placeholder Identity BiasAdd MaxPool MatMul Reshape Relu Conv2D Add Concat Mul Maximum LeakyRelu "
    "Transpose Flatten Shape Expand Conv2DTranspose Slice PReLU ScatterND GridSample Resize Compare Where "
    "Minimum AveragePool ReduceMean Tile Pad Floor Sub Abs Depth2Space Gather GatherElements "
    "GlobalAveragePool BitShift Clip"
)
CODES = {name: code for code, name in enumerate(OPS.split(), 1)} | {"FusedMatMulAdaptQuant": 32768}
TYPES = {"int32": 0, "float32": 1, "int16": 2}
END = 2**31 - 1


def encode(*fields):
    """A number is an int32, a list is a count and its numbers, and bytes stay as they are."""
    parts = []
    for field in fields:
        numbers = [len(field), *field] if isinstance(field, list) else [field]
        parts.append(field if isinstance(field, bytes) else struct.pack(f"<{len(numbers)}i", *numbers))
    return b"".join(parts)


class Writer:
    """Each method adds a layer and returns its id."""

    def __init__(self, version=5, element="int16", description=b""):
        self.version, self.element, self.description = version, element, description
        self.layers, self.inputs = [], []

    def layer(self, op, inputs, *fields, name=None):
        number = len(self.layers)
        text = (f"{op}{number}" if name is None else name).encode()
        self.layers.append(encode(number, CODES.get(op, op), len(text), text, list(inputs), *fields))
        return number

    def input(self, *dims, name=None):
        self.inputs.append(self.layer("Placeholder", [], list(dims), 0, name=name))
        return self.inputs[-1]

    def const(self, values, name=None, element=None, quantizer=0, transposed=False, pack=None):
        """With `pack`, a matrix is stored sparse: each run of that many rows that is not all zero."""
        element = element or self.element
        array = np.atleast_1d(np.asarray(values)).astype(np.dtype(element).newbyteorder("<"))
        data, flags = (array.T if transposed else array).tobytes(), b"\0"
        if pack:
            runs = array.T.reshape(array.shape[1], -1, pack)
            kept = runs.any(axis=2)
            counts, rows = kept.sum(axis=1) * pack, np.nonzero(kept)[1] * pack
            data = counts.astype("<u2").tobytes() + rows.astype("<u2").tobytes() + runs[kept].tobytes()
            flags = struct.pack("<Bih", 1, counts.sum(), pack)
        flags = flags + bytes([transposed or bool(pack)]) if self.version >= 5 else b""
        shift = b"" if element == "float32" else quantizer
        return self.layer("Const", [], list(array.shape), flags, TYPES[element], shift, data, name=name)

    def ones(self, *dims, name=None):
        return self.const(np.ones(dims), name)

    def sizes(self, *numbers):
        """The converter stores these as int32, and the quantiser turns them into the model's integers."""
        return self.const(numbers, element="int32" if self.element == "float32" else None)

    def conv(self, data, kernel, strides=(1, 1), pads=(0, 0, 0, 0), groups=1, name=None):
        strides = [1, *strides, 1] if self.version >= 5 else list(strides)
        groups = groups if self.version >= 3 else b""
        return self.layer("Conv2D", [data, kernel], strides, list(pads), groups, 0, name=name)

    def bytes(self, outputs=None):
        """The file. Without `outputs`, the last layer is the output."""
        text = struct.pack("<h", len(self.description)) + self.description if self.version >= 5 else b""
        outputs = [len(self.layers) - 1] if outputs is None else list(outputs)
        header = encode(TYPES[self.element], text, len(self.layers), self.inputs, outputs)
        return b"".join([b"SADL%04d" % self.version, header, b"\0" * (self.version >= 5), *self.layers])
