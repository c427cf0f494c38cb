"""How many pictures one call makes: its batch, and the frames of each."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.planes import Picture, plane_count
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.survey import Survey
from nncomplexity.graph import operations as op
from nncomplexity.report.geometry import Assumption
from nncomplexity.support.errors import InputError


class Pictures(NamedTuple):
    batch: int
    frames: int
    assumptions: tuple[Assumption, ...] = ()


def batch_of(survey: Survey, request: Request, result: Map | None = None) -> int:
    """The first axis of the input, as far as it reaches the result. Frames stacked on it may not."""
    graph, asked = survey.run.graph, request.options.batch
    leading = [tensor.shape[0] for tensor in graph.outputs if tensor.shape]
    reaching = [result.count] if result else leading
    if asked and asked > 1 and (not graph.inputs or (reaching and all(size % asked for size in reaching))):
        raise InputError(
            f"The outputs of {request.name} do not follow --batch {asked}. Leave the option out."
        )
    if survey.reads:
        given = survey.reads[0].leading
    elif result:
        given = result.leading
    else:
        shape = graph.inputs[0].shape if graph.inputs else None
        given = shape[0] if shape and len(shape) > 1 else 1
    return asked or max((gcd(given, size) for size in reaching), default=given)


def stated_frames(request: Request, batch: int, most: int | None) -> Pictures:
    """`most` are the frames that the call can hold, over its whole batch. None if nothing shows a limit."""
    frames = request.options.frames or 1
    if most is not None and batch * frames <= most:
        return Pictures(batch, frames)
    # A batch that the user did not ask for may be those very frames, which must not divide twice.
    if not request.options.batch and (most or batch) % frames == 0:
        return Pictures((most or batch) // frames, frames)
    if most is None:
        return Pictures(batch, frames)
    held = most if not request.options.batch else most // batch
    raise InputError(
        f"One call of {request.name} holds {held} frame{'s' * (held != 1)}, so --frames {frames} cannot be "
        "right. The option is for the frames that one call produces, not for the length of the video. "
        "If frames are stacked on the channels, also give their format with --chroma."
    )


def produced(
    picture: Picture, survey: Survey, request: Request, source: Picture | None
) -> tuple[Pictures, bool]:
    """The frames of the output, and whether three single planes make one of them."""
    planes = _distinct(picture.planes)
    batch, one = batch_of(survey, request, planes[0]), max(each.count for each in planes)
    most = sum(each.count for each in planes)
    if picture.companions:
        most = max(min(most, plane_count(picture.companions) // 2), one)
    elif picture.is_chroma and planes[0].channels == 1:
        most = max(most // 2, one)
    is_loose = planes[0].channels == 1 and not picture.companions and not picture.is_chroma
    if frames := request.options.frames:
        return stated_frames(request, batch, most), is_loose and most == 3 * batch * frames
    if most == one:
        return _counted(batch, most, "the output holds them"), False
    is_split = picture.is_chroma and planes[0].channels == 1
    is_repeated = _is_one_step_repeated(planes[::2] if is_split else planes, survey, source)
    has_one_frame = source is not None and plane_count(source.planes) == source.planes[0].channels * one
    if is_loose and len(planes) == 3 and not is_repeated:
        return _counted(batch, one, "the output holds them"), not (
            has_one_frame and source and source.chroma == "400"
        )
    if is_repeated and not (is_loose and len(planes) <= 3):
        return _counted(batch, most, "the same layer makes each from its own input frame"), False
    if has_one_frame and not is_repeated:
        what = f"The {len(planes)} outputs of the picture's size are taken as one frame"
        return Pictures(
            batch, one // batch, (Assumption(what, "the model reads only one", "--frames"),)
        ), False
    choices = [Choice("each is a frame", {"frames": most // batch})]
    choices.append(Choice("they belong to one frame", {"frames": one // batch}))
    if is_loose and len(planes) % 2 == 0 and not request.options.pack:
        choices.append(Choice("they are the chroma of 4:2:0", {"pack": 2}))
    advice = "For another number, give --frames N." if len(planes) > 3 else ""
    raise UndecidedError(f"{len(planes)} outputs have the picture's size", choices, advice)


def consumed(source: Picture, results: Sequence[Map], survey: Survey, request: Request) -> Pictures:
    """Where the input divides: the frames that have a result of their own, such as a latent."""
    results = _distinct(results)
    batch, clip = batch_of(survey, request), max(each.count for each in source.planes)
    read = sum(each.count for each in source.planes)
    if request.options.frames:
        return stated_frames(request, batch, max(read, sum(each.count for each in results)))
    if len(results) > 1 and _is_one_step_repeated(results, survey, source):
        made = min(sum(each.count for each in results), read)
        if source.planes[0].channels > 1 or source.companions or len(results) > 3:
            return _counted(batch, made, "the same layer makes a result from each")
        choices = [Choice("each is a frame", {"frames": made // batch})]
        choices.append(Choice("they are the planes of one frame", {"frames": 1}))
        raise UndecidedError(f"the model treats {len(results)} single planes alike", choices)
    main, given = source.planes[0], read // batch
    if given > 2 and any((m.slope, m.channels) == (main.slope, given * main.channels) for m in results):
        choices = [
            Choice("they are the frames", {"frames": given}),
            Choice("they are features", {"frames": 1}),
        ]
        raise UndecidedError(f"the output has the channels of all {given} input frames", choices)
    if results and results[0].count == clip:
        return _counted(batch, clip, "each has a result")
    if results and results[0].count == read:
        return _counted(batch, read, "each has a result")
    if clip // batch > 1:
        choices = [Choice("it covers them all", {"frames": clip // batch})]
        choices.append(Choice("it covers one, and the others are references", {"frames": 1}))
        advice = "For another number, give --frames N."
        raise UndecidedError(f"one call reads {clip // batch} frames and returns no picture", choices, advice)
    return Pictures(batch, 1)


def _counted(batch: int, total: int, evidence: str) -> Pictures:
    frames = max(total // batch, 1)
    assumptions = (
        (Assumption(f"One call covers {frames} frames", evidence, "--frames"),) if frames > 1 else ()
    )
    return Pictures(batch, frames, assumptions)


def _distinct(maps: Sequence[Map]) -> list[Map]:
    """Without those that their layer is too narrow for, such as a residual beside its sum."""
    kept: list[Map] = []
    for each in maps:
        twins = [other for other in kept if each.layer and other.layer is each.layer]
        record = each.layer.operations[0] if each.layer else None
        if twins and isinstance(record, op.Convolution):
            values = record.batch * record.out_channels * prod(record.out_size)
            planes = values // each.size.area
            planes = planes if planes >= plane_count([each]) else values // prod(record.out_size[-2:])
            if planes < plane_count([*twins, each]):
                continue
        kept.append(each)
    return kept


def _is_one_step_repeated(results: Sequence[Map], survey: Survey, source: Picture | None) -> bool:
    """Whether one layer makes each result, and the model reads a frame for each."""
    layers = [each.layer for each in results if each.layer]
    records = [layer.operations[0] for layer in layers]
    if len(layers) < len(results) or not all(isinstance(each, op.Convolution) for each in records):
        return False
    if len(set(layers)) == 1:
        first = records[0]
        assert isinstance(first, op.Convolution)
        return first.batch * prod(first.out_size[:-2]) >= sum(each.count for each in results)
    weights = {
        layer.inputs[r.weight]
        for layer, r in zip(layers, records, strict=True)
        if isinstance(r, op.Convolution)
    }
    if len(weights) > 1:
        return False
    if source and source.planes[0].count == sum(each.count for each in results):
        return True
    return len({survey.run.axes.sources.get(each.tensor) for each in results}) == len(results)
