"""The first step: which axes of each input and output follow the picture, and how fast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from nncomplexity.geometry.inputs import Inputs
from nncomplexity.geometry.maps import PLANE_CHANNELS, Map, input_maps, output_maps
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.reach import follow_picture
from nncomplexity.geometry.request import Request
from nncomplexity.geometry.runs import TRIAL, Run
from nncomplexity.graph import Graph, every_node, shape_text
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.positions.tracing import Loss
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size


@dataclass(frozen=True)
class Survey:
    inputs: Inputs
    run: Run
    reads: Sequence[Map]
    writes: Sequence[Map]
    """The outputs that follow the picture."""
    is_related: bool = True
    """False if no input is in proportion to the outputs, as in an intra predictor."""


def survey_of(request: Request, inputs: Inputs) -> Survey:
    run = first_run(request, inputs)
    reads = input_maps(run, inputs.templates)
    writes = output_maps(run, reads)
    if not reads or run.size is None:
        return _unrelated(inputs, run, reads, writes)
    by_ratio = [replace(each, slope=_nearest_plain(Ratios.of(each.size).over(run.size))) for each in writes]
    if _is_evident(request, inputs, run, reads, by_ratio):
        return Survey(inputs, run, reads, by_ratio)
    if other := second_run(request, inputs, run):
        grown = [each for each in (_measured(each, run, other) for each in writes) if each]
        if len(grown) == len(writes) or any(each.channels in PLANE_CHANNELS for each in grown):
            return Survey(inputs, run, reads, grown)
        stuck = [each for each in writes if each.channels in (1, 3, 6) and not each.is_flat]
        block = request.options.block
        if stuck and not inputs.own and stuck[0].size == block and run.size == request.extended(block):
            inputs = replace(inputs, own=run, is_frozen=True)  # It cuts out a block of that very size.
        if stuck and not inputs.own and request.options.per != "input":
            raise _does_not_follow(request, stuck[0], run, other)
        if not stuck or not inputs.own:
            return Survey(inputs, run, reads, grown)
    return _by_trace(inputs, run, reads, by_ratio)


def first_run(request: Request, inputs: Inputs) -> Run:
    """For most open models, this is also the run that is counted."""
    if inputs.own:
        return inputs.own
    runner, options, core = request.runner, request.options, request.core
    if core is None:
        raise InputError(
            f"{request.name} has an open height and width. Give the picture with --input, such as "
            "--input 3840x2160, or an input's full shape with --shape, such as --shape 1x3x64x64."
        )
    first = next((each for each in inputs.templates if each.slope), None)
    is_sized = inputs.has_formula or options.pack or first is None or first.channels in (1, 3)
    # A decoder or an upscaler would make a huge picture from an input of the size that is asked for.
    if (options.output_size or not is_sized) and (trial := runner.attempt(inputs.templates, TRIAL)):
        return trial
    return runner.padded(
        inputs.templates, request.extended(core), Ratios.of(options.pack or 1), options.pad_to
    )


def second_run(request: Request, inputs: Inputs, run: Run) -> Run | None:
    """A larger run that keeps the remainders of the usual strides, or else all whole divisors."""
    assert run.size
    width, height = run.size
    sizes = (Size(width + TRIAL.width, height + TRIAL.height), Size(3 * width, 2 * height))
    return next(filter(None, (request.runner.attempt(inputs.templates, size) for size in sizes)), None)


def _is_evident(
    request: Request, inputs: Inputs, run: Run, reads: Sequence[Map], writes: Sequence[Map]
) -> bool:
    """Whether one run shows the slopes. A cropped border or a fixed size can look like a scale."""
    assert run.size
    has_picture = reads[0].channels in (1, 3)
    telling = [each for each in writes if each.channels in PLANE_CHANNELS or not has_picture]
    for each in telling:
        is_shrunk = each.channels in (1, 3) and all(
            each.slope.area < m.slope.area for m in (reads[0], *writes) if m is not each
        )
        is_plain = each.slope.is_plain and each.slope.times(run.size) == Ratios.of(each.size)
        if not is_plain or is_shrunk or (each.is_flat and not each.layer):
            return False
    is_as_asked = (
        not request.options.block and not request.options.extension and request.core in (None, run.size)
    )
    if not telling or run.size.width != run.size.height or (is_as_asked and has_picture):
        return True
    return not _may_crop(run.graph)


def _may_crop(graph: Graph) -> bool:
    """For a square picture, whose sides are two axes of the same length."""
    for node in every_node(graph.nodes):
        record = node.operations[0]
        if type(record) is op.Convolution:
            sides = zip(record.in_size, record.out_size, record.window.strides, strict=True)
            if any(new < old * step if record.transposed else new * step < old for old, new, step in sides):
                return True
        elif isinstance(record, op.Slicing | op.Splitting | op.Padding | op.Indexing | op.Pooling):
            old, new = (node.inputs[0] and node.inputs[0].shape) or (), node.outputs[0].shape or ()
            step = max(record.window.strides) if type(record) is op.Pooling and record.window else 1
            if any(now * step < was and old.count(was) > 1 for was, now in zip(old, new, strict=False)):
                return True
    return False


def _nearest_plain(ratio: Ratios) -> Ratios:
    return Ratios(*(Fraction(round(each)) if each >= 1 else Fraction(1, round(1 / each)) for each in ratio))


def _measured(output: Map, run: Run, other: Run) -> Map | None:
    """With the slope between two runs, whatever the model crops or pads. None if it does not follow."""
    assert run.size and other.size
    old, axes = output.tensor.shape or (), [place.axis for place in output.layout]
    new = other.graph.outputs[output.position].shape if output.position < len(other.graph.outputs) else None
    if (
        new is None
        or len(new) != len(old)
        or any(a != b for i, (a, b) in enumerate(zip(old, new, strict=True)) if i not in axes)
    ):
        return None
    if any(new[axis] <= old[axis] for axis in axes):
        return None
    if output.is_flat:
        return replace(output, slope=_nearest_plain(Ratios.of(output.size).over(run.size)))
    steps = zip(axes, run.size, other.size, strict=True)
    return replace(output, slope=Ratios(*(_simplest(new[axis] - old[axis], b - a) for axis, a, b in steps)))


def _simplest(growth: int, step: int) -> Fraction:
    """The simplest ratio that gives `growth` over `step`, up to rounding."""
    near = map(Fraction(growth, step).limit_denominator, range(1, step + 1))
    return next(ratio for ratio in near if abs(ratio * step - growth) < 1)


def _does_not_follow(request: Request, output: Map, run: Run, other: Run) -> InputError:
    later = other.graph.outputs[output.position].shape if output.position < len(other.graph.outputs) else None
    return InputError(
        f"The output of {request.name} does not follow its input: it is {shape_text(output.tensor.shape)} at "
        f"{run.size}, and {shape_text(later)} at {other.size}. If a size is baked in, give it with --shape. "
        "If the output is not a picture, add --per input."
    )


def _by_trace(inputs: Inputs, run: Run, reads: Sequence[Map], writes: Sequence[Map]) -> Survey:
    """The model holds to its size, so only its strides can show the slopes."""
    assert run.size
    followed = follow_picture(Flow(run.graph), reads, ONE)
    traced, writes = [], [each for each in writes if each.layer or not each.is_flat]
    for each in writes:
        field = followed.trace.fields.get(each.tensor)
        if field and not isinstance(field, Loss):
            spans = zip(field[1:3], field[0], each.size, strict=True)
            slope = (
                Fraction(len(span[0].lows) * followed.ticks * length, span[0].period * place.length)
                for span, place, length in spans
            )
            traced.append(replace(each, slope=Ratios(*slope)))
        elif (
            (each.slope.is_plain and each.slope.times(run.size) == Ratios.of(each.size))
            or each.channels not in PLANE_CHANNELS
            or not inputs.own
        ):
            traced.append(each)
        elif all(other.channels in PLANE_CHANNELS for other in writes):
            return _unrelated(inputs, run, reads, writes)
    return Survey(inputs, run, reads, traced)


def _unrelated(inputs: Inputs, run: Run, reads: Sequence[Map], writes: Sequence[Map]) -> Survey:
    largest = max((each.size for each in writes), key=lambda size: size.area, default=Size(1, 1))
    return Survey(
        inputs, run, reads, [replace(m, slope=Ratios.of(m.size).over(largest)) for m in writes], False
    )
