"""What is coded of a model. The counters have decided which of its tensors are parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from nncomplexity.counters.parameters import Parameters
from nncomplexity.deepcabac.codec import decode, encode
from nncomplexity.deepcabac.container import pack_graph, unpack
from nncomplexity.deepcabac.elements import stored_bytes
from nncomplexity.deepcabac.job import Source
from nncomplexity.deepcabac.weights import (
    Settings,
    Use,
    contents_of,
    require_positive,
    required_values,
    unique_names,
    use_of_parameter,
)
from nncomplexity.graph.model import Model
from nncomplexity.report.coded import DEFAULT_STEP, CodedSize
from nncomplexity.support.errors import listing

if TYPE_CHECKING:
    from nncomplexity.frontends.onnx.model import OnnxModel
    from nncomplexity.frontends.torch.model import TorchModel


def coded_size(model: Model, parameters: Parameters, step: float = DEFAULT_STEP) -> CodedSize:
    """As `compress --parameters-only`. Raises InputError if the weights are absent or not finite."""
    require_positive(step, "The step")
    contents = source_of(model, parameters, parameters_only=True).contents.only_parameters()
    content = encode(contents, Settings(float(step)))
    stream = unpack(content, model.name)
    decode(stream, multiples=True)  # A size counts only if its stream decodes.
    return CodedSize.of(
        len(content),
        float(step) if any(entry.step for entry in stream.index.entries) else None,
        sum(weight.values.size for weight in contents.weights),
        sum(stored_bytes(weight.type, weight.values.size) for weight in contents.weights),
    )


def source_of(
    model: Model, parameters: Parameters, exact: Sequence[str] = (), parameters_only: bool = False
) -> Source:
    """With `parameters_only`, the graph is not packed."""
    if model.framework == "ONNX":
        return _onnx_source(cast("OnnxModel", model), parameters, exact, parameters_only)
    if model.framework == "PyTorch":
        from nncomplexity.deepcabac import torch_module

        module = cast("TorchModel", model)
        contents = torch_module.contents(module, parameters, exact)
        return Source(model.name, contents, model.files, partial(torch_module.run, module))
    names = unique_names([tensor.name for tensor in parameters.tensors])
    tensors = [
        (name, required_values(tensor), use_of_parameter(tensor, role))
        for name, (tensor, role) in zip(names, parameters.tensors.items(), strict=True)
    ]
    return Source(model.name, contents_of(tensors, exact), model.files)


def _onnx_source(
    model: "OnnxModel", parameters: Parameters, exact: Sequence[str], parameters_only: bool
) -> Source:
    from nncomplexity.deepcabac import onnx_graph

    graph = type(model.proto)()
    graph.CopyFrom(model.proto)
    uses = {(t.name, t.shape or ()): use_of_parameter(t, role) for t, role in parameters.tensors.items()}
    tensors = onnx_graph.take_parameters(graph, model.path and model.path.parent, uses)
    taken = {name for name, _, _ in tensors}
    left = [tensor for tensor in parameters.tensors if tensor.name not in taken]
    names = unique_names([tensor.name + onnx_graph.IN_GRAPH for tensor in left])
    others = [(name, required_values(tensor), Use.EXACT) for name, tensor in zip(names, left, strict=True)]
    contents = contents_of([*tensors, *others], exact)
    notes = []
    if not parameters_only:
        contents = replace(contents, packed_graph=pack_graph(graph.SerializeToString()))
        if others:
            notes.append(
                f"Kept exactly, and in the graph as well: {listing(tensor.name for tensor in left)}."
            )
    return Source(model.name, contents, model.files, partial(onnx_graph.run, graph), notes=notes)
