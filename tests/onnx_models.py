"""Small ONNX models for tests, written in ONNX's text syntax."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FIXTURES = Path(__file__).parent.parent / "fixtures" / "models"
IR_VERSION = 10


def model(signature, body, opset=18, functions="", **weights):
    """A weight is an array, or a shape that gets seeded random floats."""
    imports = f'"" : {opset}, "com.microsoft" : 1, "local" : 1, "example" : 1'
    text = f"<ir_version: {IR_VERSION}, opset_import: [{imports}]> net {signature} {{ {body} }} {functions}"
    proto = onnx.parser.parse_model(text)
    random = np.random.default_rng(0)
    for name, value in weights.items():
        array = (
            random.normal(size=value).astype(np.float32) if isinstance(value, tuple) else np.asarray(value)
        )
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def saved(proto, path):
    onnx.save(proto, path)
    return path


def convolution(in_channels, out_channels, size="H,W", batch="N", attributes="", kernel=1):
    """One convolution. With the defaults it costs in_channels × out_channels for each position."""
    return model(
        f"(float[{batch},{in_channels},{size}] x) => (float[] y)",
        f"y = Conv {attributes} (x, w)",
        w=(out_channels, in_channels, kernel, kernel),
    )


def run_for_real(proto, shapes):
    """Every tensor that a node makes, from onnxruntime."""
    import onnxruntime

    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    del copy.graph.output[:]
    del copy.graph.value_info[:]
    names = [name for node in copy.graph.node for name in node.output if name]
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    runner = onnxruntime.InferenceSession(copy.SerializeToString(), options, ["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    feeds = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    return dict(zip(names, runner.run(None, feeds), strict=True))
