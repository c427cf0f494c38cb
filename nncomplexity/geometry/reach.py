"""What each output reads of the picture. Scales, assumed blocks, borders and line buffers all ask this."""

from collections.abc import Sequence
from math import lcm
from typing import NamedTuple

from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.ratios import Ratios
from nncomplexity.graph import Tensor
from nncomplexity.graph.flow import Flow
from nncomplexity.positions.spans import Spans
from nncomplexity.positions.tracing import Field, Loss, Trace
from nncomplexity.support.sizes import Size

LARGEST_RATIO_TERM = 16
READS_VALUES = "the model's Python code reads values of the picture"


class Followed(NamedTuple):
    trace: Trace
    patch: Size
    """The samples that the call reads."""
    ticks: int
    """For each sample."""
    fields: list[Field]
    """What the outputs read."""
    loss: Loss | None
    """Why the reach is not local, if it is not."""


def follow_picture(flow: Flow, pictures: Sequence[Map], unit: Ratios) -> Followed:
    """`unit` is the samples for each unit of W and H."""
    steps = {each: unit.over(each.slope) for each in pictures}
    patch = steps[pictures[0]].times(pictures[0].size).size
    steps = {m: step for m, step in steps.items() if all(s.denominator <= LARGEST_RATIO_TERM for s in step)}
    ticks = lcm(*(each.denominator for step in steps.values() for each in step))
    spans, inputs = Spans(), dict[Tensor, Field | Loss]()
    for each in pictures:
        if each in steps:
            sides = zip(steps[each], each.size, strict=True)
            across, down = (spans.of_input(int(step * ticks), length) for step, length in sides)
            inputs[each.tensor] = (each.layout, across, down, False)
        else:
            inputs[each.tensor] = Loss(
                False, f"input '{each.tensor.name}' is in no simple ratio to the picture"
            )
    trace = Trace(flow, spans, inputs, pictures[0].leading)
    if flow.graph.reads_values:
        trace.doubt = trace.doubt or READS_VALUES
    results = _results(flow, trace) or [Loss(False, "no output reads the picture")]
    losses = [each for each in results if isinstance(each, Loss)]
    fields = [each for each in results if not isinstance(each, Loss)]
    return Followed(trace, patch, ticks, fields, max(losses, key=lambda each: each.whole, default=None))


def _results(flow: Flow, trace: Trace) -> list[Field | Loss]:
    """A rate or a loss beside a map says nothing about the map."""
    outputs = [tensor for tensor in flow.graph.outputs if tensor in trace.fields]
    maps = [t for t in outputs if t.shape is None or sum(size > 1 for size in t.shape[-3:]) > 1]
    return [trace.fields[tensor] for tensor in maps or outputs]
