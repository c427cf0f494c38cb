"""An ONNX model, made ready for onnxruntime at the counted shapes. The user's model is never changed."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError

from nncomplexity.frontends.tasks import Feed, OnnxTask
from nncomplexity.graph import Shape
from nncomplexity.support.errors import InputError, install_command, listing


def onnx_task(
    proto: onnx.ModelProto, files: Sequence[Path], shapes: Mapping[str, Shape], fold_constants: bool
) -> OnnxTask:
    """`files` are the model's own, if it has one, and then its external weights."""
    if find_spec("onnxruntime") is None:
        raise InputError(
            "Running an ONNX model needs onnxruntime, which comes with the 'cpu' extra, or with 'gpu' for an "
            f"NVIDIA GPU. Run one of: {install_command('cpu')}, or {install_command('gpu')}"
        )
    if missing := sorted(str(file) for file in files[1:] if not file.is_file()):
        raise InputError(
            f"The model cannot run without its weights, and {listing(missing, 3)} cannot be found. "
            "Put the weights beside the model."
        )
    graph = proto.graph
    stored = {t.name for t in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
    feeds, fits = {}, any(node.name for node in graph.node)
    for value in graph.input:
        if value.name not in stored:
            tensor = _tensor_type(value)
            declared = tuple(dim.dim_value for dim in tensor.shape.dim)
            shape = tuple(shapes.get(value.name, declared))
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            feeds[value.name] = Feed(shape, dtype, value.name not in shapes)
            fits &= shape == declared
    path = files[0].absolute() if files else None
    source = str(path) if path and fits else _at_shapes(proto, shapes)
    return OnnxTask(source, str(path.parent) if path else None, feeds, fold_constants)


def _tensor_type(value: onnx.ValueInfoProto) -> onnx.TypeProto.Tensor:
    declared = value.type
    return (declared.optional_type.elem_type if declared.HasField("optional_type") else declared).tensor_type


def _at_shapes(original: onnx.ModelProto, shapes: Mapping[str, Shape]) -> bytes:
    """Fixed sizes become the counted ones. Open sizes stay open, as in any other use of the file."""
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    for value in proto.graph.input:
        if value.name in shapes:
            tensor = _tensor_type(value)
            if len(tensor.shape.dim) != len(shapes[value.name]):
                tensor.ClearField("shape")
            for dim, size in zip(tensor.shape.dim, shapes[value.name], strict=False):
                if dim.HasField("dim_value") and dim.dim_value >= 0:
                    dim.dim_value = size
    _forget_shapes(proto.graph)
    if not any(
        node.name for node in proto.graph.node
    ):  # Else the runtime times them under numbers of its own.
        for node in proto.graph.node:
            node.name = next(filter(None, node.output), "")
    for function in proto.functions:
        function.ClearField("value_info")
    try:
        return bytes(proto.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise InputError(
            f"The model cannot be handed to onnxruntime: {error}. Above 2 GiB, save it with external weights."
        ) from error


def _forget_shapes(graph: onnx.GraphProto, is_body: bool = False) -> None:
    """Shapes that the exporter noted would win over the new input size."""
    for value in (*graph.value_info, *graph.output, *(graph.input if is_body else ())):
        if value.type.HasField("tensor_type"):
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _forget_shapes(attribute.g, is_body=True)
