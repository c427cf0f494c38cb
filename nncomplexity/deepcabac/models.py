"""What is coded of a model. The counters have decided which of its tensors are parameters."""

from collections.abc import Sequence
from dataclasses import replace

from nncomplexity.counters.parameters import Parameters
from nncomplexity.deepcabac.codec import decode, encode
from nncomplexity.deepcabac.container import pack_graph, unpack
from nncomplexity.deepcabac.elements import stored_bytes
from nncomplexity.deepcabac.job import Source
from nncomplexity.deepcabac.weights import Settings, Use, contents_of, require_positive, use_of_parameter
from nncomplexity.graph.model import Model
from nncomplexity.graph.weights import SavedTensor
from nncomplexity.report.coded import DEFAULT_STEP, CodedSize
from nncomplexity.support.errors import listing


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
    weights = model.weights(list(parameters.tensors))

    def use(saved: SavedTensor) -> Use:
        if saved.parameter is None:
            return Use.OTHER
        role = parameters.tensors[saved.parameter]
        return use_of_parameter(saved.parameter, role) if saved.is_replaceable else Use.EXACT

    tensors = [(saved.name, saved.values, use(saved)) for saved in weights.tensors]
    contents, notes = contents_of(tensors, exact, aliases=weights.aliases), []
    if weights.bare_graph and not parameters_only:
        contents = replace(contents, packed_graph=pack_graph(weights.bare_graph()))
        if left := [
            each.parameter.name for each in weights.tensors if each.parameter and not each.is_replaceable
        ]:
            notes.append(f"Kept exactly, and in the graph as well: {listing(left)}.")
    return Source(model.name, contents, model.files, weights.run, notes=notes)
