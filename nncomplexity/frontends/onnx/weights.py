"""Taking the parameters out of an ONNX model, and putting decoded ones back."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import onnx
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, external_data_helper, numpy_helper

from nncomplexity.frontends.onnx.files import LARGEST_FILE
from nncomplexity.frontends.onnx.program import Parser
from nncomplexity.frontends.onnx.values import sparse_value, stored_value
from nncomplexity.graph import Tensor, shape_text
from nncomplexity.graph.weights import Array, Sample, SavedTensor, SavedWeights, required_values, unique_names
from nncomplexity.support.errors import InputError, listing, require_extra

Slot = tuple[str, TensorProto]
IN_GRAPH = " (in the graph)"
"""Follows the name of a parameter that cannot be taken out, such as a function's attribute."""
_DATA_FIELDS = [f.name for f in TensorProto.DESCRIPTOR.fields if f.name.endswith("_data")] + ["data_location"]


def weights_of(original: ModelProto, folder: Path | None, parameters: Sequence[Tensor]) -> SavedWeights:
    """The graph that is left needs no external file."""
    model = ModelProto()
    model.CopyFrom(original)
    wanted = {(tensor.name, tensor.shape or ()): tensor for tensor in parameters}
    tensors = []
    for unique, (name, proto) in _slots(model, folder, {name for name, _ in wanted}).items():
        if parameter := wanted.get((name, tuple(proto.dims))):
            tensors.append(SavedTensor(unique, required_values(stored_value(name, proto, folder)), parameter))
            _empty(proto)
    _load_external(model, folder)
    taken = {tensor.name for tensor in tensors}
    left = [tensor for tensor in parameters if tensor.name not in taken]
    for name, tensor in zip(unique_names([tensor.name + IN_GRAPH for tensor in left]), left, strict=True):
        tensors.append(SavedTensor(name, required_values(tensor), tensor, is_replaceable=False))
    return SavedWeights(tensors, partial(_run, model), bare_graph=model.SerializeToString)


def with_tensors(graph: ModelProto, tensors: Mapping[str, Array], folder: Path | None = None) -> ModelProto:
    """A copy of the model that holds these tensors in place of its own.

    `folder` is that of a user's file, which must have a place for every tensor. Like a stream's own graph,
    it still holds those that could not be taken out.
    """
    if sum(array.nbytes for array in tensors.values()) > LARGEST_FILE:
        raise InputError("These weights pass ONNX's limit of 2 GiB for one file. Decompress to .safetensors.")
    model = ModelProto()
    model.CopyFrom(graph)
    slots = _slots(model, folder, {name.rpartition("#")[0] for name in tensors} | set(tensors))
    missing = [name for name in tensors if name not in slots and IN_GRAPH not in name]
    if folder is not None and missing:
        raise InputError(
            f"The ONNX model has no tensor {listing(missing)}. Give the model that was compressed."
        )
    for name in filter(slots.__contains__, tensors):
        array = tensors[name]
        proto, filled = slots[name][1], numpy_helper.from_array(array)
        if (proto.dims, proto.data_type) != (filled.dims, filled.data_type):
            theirs = f"{shape_text(proto.dims)} {TensorProto.DataType.Name(proto.data_type).lower()}"
            raise InputError(
                f"Tensor '{name}' is {shape_text(array.shape)} {array.dtype} in the stream, but {theirs} "
                "in the ONNX model. Give the model that was compressed."
            )
        _empty(proto)
        proto.raw_data = filled.raw_data
    _load_external(model, folder)
    return model


def _run(graph: ModelProto, tensors: Mapping[str, Array], samples: Sequence[Sample]) -> list[list[Array]]:
    require_extra("cpu", "The PSNR of an ONNX model", "onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)  # A search would repeat each warning for every trial.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_mem_reuse = False  # It trusts the names of sizes, and Paddle calls them all `?`.
    content = with_tensors(graph, tensors).SerializeToString()
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        results = [session.run(None, dict(sample)) for sample in samples]
    except Exception as error:  # onnxruntime's errors share no other base.
        raise InputError(
            f"onnxruntime cannot run the model: {' '.join(str(error).split())} "
            "Check the inputs, or give a --step."
        ) from error
    return [[output for output in outputs if hasattr(output, "dtype")] for outputs in results]


def _empty(proto: TensorProto) -> None:
    for name in _DATA_FIELDS:
        proto.ClearField(name)


def _load_external(model: ModelProto, folder: Path | None) -> None:
    try:
        if folder is not None:
            external_data_helper.load_external_data_for_model(model, str(folder))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the model's external data: {error} Put its file, and not a link, beside the model."
        ) from error


def _slots(model: ModelProto, folder: Path | None, wanted: set[str]) -> dict[str, Slot]:
    """Every stored tensor, under a name of its own. The `wanted` ones are first brought into dense form."""
    slots = list(_in_graph(model.graph, folder, wanted))
    for function in model.functions:
        slots += _in_nodes(function.node, folder, wanted)
    return dict(zip(unique_names([name for name, _ in slots]), slots, strict=True))


def _in_graph(graph: onnx.GraphProto, folder: Path | None, wanted: set[str]) -> Iterator[Slot]:
    for sparse in list(graph.sparse_initializer):
        if (name := sparse.values.name) in wanted:
            dense = required_values(sparse_value(name, sparse, folder))
            graph.initializer.append(numpy_helper.from_array(dense, name))
            graph.sparse_initializer.remove(sparse)
    yield from ((proto.name, proto) for proto in graph.initializer)
    yield from _in_nodes(graph.node, folder, wanted)


def _in_nodes(nodes: Iterable[NodeProto], folder: Path | None, wanted: set[str]) -> Iterator[Slot]:
    for node in nodes:
        if node.op_type == "Constant" and len(node.output) == len(node.attribute) == 1:
            name, attribute = node.output[0], node.attribute[0]
            if (
                attribute.name != "value"
                and name in wanted
                and (value := Parser({}, folder, False).constant(node))
            ):
                attribute.CopyFrom(
                    onnx.helper.make_attribute("value", numpy_helper.from_array(required_values(value)))
                )
            if attribute.HasField("t"):
                yield name, attribute.t
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from _in_graph(attribute.g, folder, wanted)
