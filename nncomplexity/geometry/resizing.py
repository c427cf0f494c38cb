"""Whether a model of fixed size really scales: each part of its work must follow the new size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.ratios import Ratios
from nncomplexity.geometry.request import Request
from nncomplexity.geometry.runs import MULTIPLES, Run, paddings
from nncomplexity.geometry.survey import Survey
from nncomplexity.graph import Graph, Node, Role, Tensor, every_node
from nncomplexity.graph import operations as op
from nncomplexity.support.sizes import Size

WORK = (op.Convolution, op.Contraction, op.Attention)
SIZING = (op.Resampling, op.Movement)
"""Nodes that can hold an exporter's size. A pooling or a sum that ends in a fixed size does so by design."""


def resized(survey: Survey, request: Request, wanted: Size, unit: Ratios) -> Run | str:
    """The run at the first padding of `wanted` that scales, or why there is none. That goes on from "as"."""
    inputs, own, reason = survey.inputs, survey.run, "it fails at that size"
    if inputs.is_frozen:
        return "--shape fixes its size"
    for size in paddings(wanted, unit, request.options.pad_to):
        if size == own.size:
            return own
        if run := request.runner.attempt(inputs.templates, size):
            if _unknowns(run.graph) > _unknowns(own.graph):
                continue
            if not all(follows(each, own, run) for each in survey.writes):
                reason = "its output does not follow"
                continue
            return left_behind(survey, own, run) or run
    return reason


def _unknowns(graph: Graph) -> int:
    return len(graph.gaps) + sum(type(node.operations[0]) is op.Unknown for node in every_node(graph.nodes))


def size_in(run: Run, output: Map, first: Run) -> Size | None:
    """The size that an output of the `first` run has in another. None if more than its sides have changed."""
    old = output.tensor.shape or ()
    new = run.graph.outputs[output.position].shape if output.position < len(run.graph.outputs) else None
    axes = [place.axis for place in output.layout]
    if run.graph is first.graph:
        return output.size
    if not new or len(new) != len(old) or any(new[a] != old[a] for a in range(len(old)) if a not in axes):
        return None
    if not output.is_flat:
        return Size(*(new[axis] for axis in axes))
    size = output.slope.times(run.size).size if run.size else output.size
    return size if new[axes[0]] * output.size.area == old[axes[0]] * size.area else None


def follows(output: Map, own: Run, run: Run) -> bool:
    """It may grow by the model's own padding. It may not lose rows, or keep a size that is baked in."""
    assert own.size and run.size
    if (size := size_in(run, output, own)) is None:
        return False
    for now, was, slope, new, old in zip(size, output.size, output.slope, run.size, own.size, strict=True):
        expected = was + slope * (new - old)
        is_stuck = now == was and abs(expected - was) >= 1
        if is_stuck or now <= expected - 1 or now > ceil(expected + slope * MULTIPLES[-1]):
            return False
    return True


def left_behind(survey: Survey, old: Run, new: Run) -> str:
    """Why some work of the `new` run is still that of the `old` one. Empty if none is."""
    templates, has_baked_sizes = survey.inputs.templates, survey.inputs.exported is not None
    stayed = {
        tensor: f"input '{template.name}' keeps its size"
        for template, tensor in zip(templates, new.graph.inputs, strict=True)
        if new.shapes[template.name] == old.shapes[template.name]
        and not template.is_stated
        and not template.slope
        and has_extent(tensor, survey)
    }
    if old.graph is new.graph or not (stayed or has_baked_sizes):
        return ""
    before, inputs = dict(_numbered(old.graph)), new.axes.sources
    for key, node in _numbered(new.graph):
        twin, record = before.get(key), node.operations[0]
        if twin is None or _shapes(node.outputs) != _shapes(twin.outputs):
            continue
        data = [
            (tensor, other)
            for tensor, other, role in zip(node.inputs, twin.inputs, node.roles, strict=False)
            if tensor in inputs and tensor and other and role in (Role.DATA, Role.FACTOR)
        ]
        cause = next((stayed[tensor] for tensor, _ in data if tensor in stayed), "")
        if cause and isinstance(record, WORK) and record == twin.operations[0]:
            return cause
        is_shrunk = any(tensor.shape != other.shape for tensor, other in data)
        if not cause and is_shrunk and has_baked_sizes and isinstance(record, SIZING):
            cause = (
                f"{node.operator} '{node.name}' has a size baked in"
                if node.name
                else f"{node.operator} has a size baked in"
            )
        if cause:
            stayed.update({tensor: cause for tensor in node.outputs if has_extent(tensor, survey)})
    return ""


def has_extent(tensor: Tensor, survey: Survey) -> bool:
    """Whether it is more than one vector for each picture, as a QP or a pooled feature is."""
    shape = tensor.shape or ()
    is_batched = bool(shape and survey.reads and shape[0] == survey.reads[0].count)
    return sum(size > 1 for size in shape[is_batched:]) > 1


def _shapes(tensors: Sequence[Tensor]) -> list[tuple[int, ...] | None]:
    return [tensor.shape for tensor in tensors]


def _numbered(graph: Graph) -> Iterator[tuple[tuple[object, ...], Node]]:
    """Each node under a key that it keeps at another size, even if other nodes come or go."""
    seen: Counter[tuple[object, ...]] = Counter()
    for node in every_node(graph.nodes):
        key = (node.name, node.operator)
        seen[key] += 1
        yield (*key, seen[key]), node
