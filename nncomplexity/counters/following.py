"""The picture, followed from a model's inputs. Border handling and line buffers read the same trace."""

from fractions import Fraction
from math import lcm
from typing import NamedTuple

from nncomplexity.geometry.shapes import Inputs
from nncomplexity.graph import Tensor
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.model import Model
from nncomplexity.options import Settings
from nncomplexity.positions.operands import SIDES, Place
from nncomplexity.positions.spans import Spans
from nncomplexity.positions.tracing import Field, Loss, Trace
from nncomplexity.report.geometry import Geometry

LARGEST_RATIO_TERM = 16
SMALLEST_VIDEO_SIDE = 16


class _Picture(NamedTuple):
    """An image-shaped input."""

    tensor: Tensor
    axes: tuple[int, int]
    size: tuple[int, int]


class Followed(NamedTuple):
    trace: Trace
    patch: tuple[int, int]
    ticks: int
    """For each luma sample."""
    fields: list[Field]
    """What the outputs read."""
    loss: Loss | None
    """Why the reach is not local, if it is not."""


def follow_picture(flow: Flow, model: Model, options: Settings, geometry: Geometry) -> Followed | None:
    """None for a model that reads no picture."""
    pictures = _pictures(flow, model, options)
    if not pictures:
        return None
    patch = geometry.patch or pictures[0].size
    steps = {each.tensor: [Fraction(patch[side], each.size[side]) for side in SIDES] for each in pictures}
    steps = {t: step for t, step in steps.items() if all(s.denominator <= LARGEST_RATIO_TERM for s in step)}
    ticks = lcm(*(each.denominator for step in steps.values() for each in step))
    spans, inputs = Spans(), dict[Tensor, Field | Loss]()
    for tensor, axes, size in pictures:
        if tensor in steps:
            across, down = (spans.of_input(int(steps[tensor][side] * ticks), size[side]) for side in SIDES)
            inputs[tensor] = (tuple(Place(axes[side], size[side]) for side in SIDES), across, down, False)
        else:
            inputs[tensor] = Loss(False, f"input '{tensor.name}' is in no simple ratio to the picture")
    trace = Trace(flow, spans, inputs, max((pictures[0].tensor.shape or (1,))[0], 1))
    results = _results(flow, trace) or [Loss(False, "no output reads the picture")]
    loss = max(
        (each for each in results if isinstance(each, Loss)), key=lambda each: each.whole, default=None
    )
    return Followed(trace, patch, ticks, [each for each in results if not isinstance(each, Loss)], loss)


def _pictures(flow: Flow, model: Model, options: Settings) -> list[_Picture]:
    templates = Inputs(model.inputs, options).templates
    channels_last = {template.name for template in templates if template.channels_last}
    pictures = []
    for tensor in flow.graph.inputs:
        shape = tensor.shape or ()
        is_video = len(shape) == 5 and min(shape[-2:]) >= SMALLEST_VIDEO_SIDE
        if len(shape) == 4 or is_video:
            axes = (
                (2, 1) if tensor.name in channels_last and not is_video else (len(shape) - 1, len(shape) - 2)
            )
            size = (shape[axes[0]], shape[axes[1]])
            if size[0] * size[1] > 1:
                pictures.append(_Picture(tensor, axes, size))
    return pictures


def _results(flow: Flow, trace: Trace) -> list[Field | Loss]:
    """A rate or a loss beside a map says nothing about the map."""
    outputs = [tensor for tensor in flow.graph.outputs if tensor in trace.fields]
    maps = [t for t in outputs if t.shape is None or sum(size > 1 for size in t.shape[-3:]) > 1]
    return [trace.fields[tensor] for tensor in maps or outputs]
