"""Runs the steps for one model, and for each reading if several remain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from nncomplexity.geometry import frames
from nncomplexity.geometry.by_planes import reading_of
from nncomplexity.geometry.coverage import Coverage, coverage_of
from nncomplexity.geometry.inputs import inputs_of
from nncomplexity.geometry.maps import input_maps
from nncomplexity.geometry.proportions import fitted
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.reach import Followed, follow_picture
from nncomplexity.geometry.reading import Reading
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.resizing import follows
from nncomplexity.geometry.runs import Run, Runner
from nncomplexity.geometry.survey import Survey, second_run, survey_of
from nncomplexity.graph import Graph, Shape
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.model import Model
from nncomplexity.options import Settings
from nncomplexity.report.geometry import Geometry, Planes
from nncomplexity.support.errors import InputError


class Question(NamedTuple):
    """Why there are no per-pixel figures."""

    cause: str
    readings: Sequence[tuple[Choice, "Placement"]]
    advice: str
    """How to state a reading that is not listed. It is empty if there is no other."""
    is_asked_for: bool


class Origin(NamedTuple):
    request: Request
    survey: Survey
    run: Run
    unit: Ratios | None
    """Luma samples of the input picture for each unit of W and H."""


class Placement(NamedTuple):
    graph: Graph
    shapes: dict[str, Shape]
    geometry: Geometry
    origin: Origin | None = None
    """None for a call that was seen, and not placed."""
    question: Question | None = None

    def follow(self, flow: Flow) -> Followed | None:
        """The picture's way through this graph, or a part of it. None if no input is a map."""
        pictures = input_maps(self.origin.run, self.origin.survey.inputs.templates) if self.origin else []
        if not self.origin or not pictures:
            return None
        # Each path of a model has tensors of its own.
        pictures = [replace(each, tensor=self.graph.inputs[each.position]) for each in pictures]
        return follow_picture(flow, pictures, self.origin.unit or pictures[0].slope)

    def with_options(self, options: Settings) -> "Placement":
        assert self.origin
        return _placed(replace(self.origin.request, options=options))


def place(model: Model, options: Settings, planes: Planes = "all") -> Placement:
    request = Request(Runner(model), options, planes)
    if options.pad_to and request.core is None:
        raise InputError("--pad-to pads a picture or a block. Give one with --input or --block.")
    return _placed(request)


def _placed(request: Request, chosen: frozenset[str] = frozenset()) -> Placement:
    """`chosen` are the options that answers to earlier questions have set."""
    inputs, survey = inputs_of(request), None
    try:
        inputs = fitted(request, inputs)
        survey = survey_of(request, inputs)
        reading = reading_of(survey, request)
        coverage = coverage_of(survey, request, reading)
    except UndecidedError as question:
        survey = survey or survey_of(request, inputs)
        return _withheld(request, survey, question, chosen)
    run, geometry = coverage.run, _geometry(request, survey, reading, coverage)
    return Placement(run.graph, run.shapes, geometry, Origin(request, survey, run, reading.unit))


def _withheld(
    request: Request, survey: Survey, question: UndecidedError, chosen: frozenset[str]
) -> Placement:
    readings, advice = [], question.advice
    for choice, placement in _answers(request, question, chosen):
        advice = advice or (placement.question.advice if placement.question else "")
        for further, each in placement.question.readings if placement.question else [(None, placement)]:
            both = further and Choice(
                f"{choice.meaning} and {further.meaning}", _joined(choice.options, further.options)
            )
            readings.append((both or choice, each))
    if not advice and len({_outcome(each) for _, each in readings}) == 1:
        return readings[0][1]
    run, core = survey.run, request.core
    if core and not survey.inputs.own:
        # The run that is shown is the one at which a position is a pixel, or else the first reading's.
        plain = request.runner.attempt(survey.inputs.templates, request.extended(core))
        first = readings[0][1].origin if readings else None
        run = plain or (first.run if first else run)
    geometry = _base(request, run)
    geometry.picture = geometry.output_picture = request.options.input
    geometry.batch = frames.batch_of(survey, request)
    asked = Question(question.cause, readings, advice, core is not None)
    return Placement(run.graph, run.shapes, geometry, Origin(request, survey, run, None), asked)


def _answers(
    request: Request, question: UndecidedError, chosen: frozenset[str]
) -> Iterator[tuple[Choice, Placement]]:
    """Each choice is placed as if the user had made it, so that its option gives just the figure listed."""
    for choice in (each for each in question.choices if chosen.isdisjoint(each.options)):
        options = structs.replace(
            request.options, **_joined({"shape": request.options.shape}, choice.options)
        )
        try:
            yield (
                choice,
                _placed(replace(request, options=options), chosen | choice.options.keys() - {"shape"}),
            )
        except InputError:
            continue


def _joined(options: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    shape = (*options.get("shape", ()), *more.get("shape", ()))
    return options | more | ({"shape": shape} if shape else {})


def _outcome(placement: Placement) -> tuple[object, ...]:
    geometry = placement.geometry
    return id(placement.graph), geometry.pixels_per_call, geometry.blocks_per_picture, geometry.chroma


def _base(request: Request, run: Run) -> Geometry:
    options = request.options
    stated = {name: getattr(options, name) for name in ("pack", "pad_to", "per", "output_size")}
    stated["shape"] = " ".join(sorted(options.shape)).lower()
    return Geometry(
        input_shapes={str(name): shape for name, shape in run.shapes.items()},
        output_shapes=[tensor.shape for tensor in run.graph.outputs],
        extension=options.extension,
        frames=options.frames or 1,
        chroma=options.chroma or "420",
        chroma_reason="" if options.chroma else "by default",
        options={name: str(value) for name, value in stated.items() if value},
    )


def _geometry(request: Request, survey: Survey, reading: Reading, coverage: Coverage) -> Geometry:
    options, picture, core = request.options, coverage.picture, coverage.core
    scale = ONE if options.per == "input" else reading.scale
    blocks = None
    if picture:
        blocks = (
            -(-picture.width // core.width) * -(-picture.height // core.height) if coverage.is_block else 1
        )
    geometry = structs.replace(
        _base(request, coverage.run),
        picture=picture,
        output_picture=picture and scale.times(picture).size,
        block=core if coverage.is_block else None,
        patch=coverage.patch,
        pack=reading.unit and float(reading.unit.over(survey.reads[0].slope).across),
        covered=scale.times(core).size,
        batch=reading.pictures.batch,
        frames=reading.pictures.frames,
        blocks_per_picture=blocks,
        scale=(str(scale.across), str(scale.down)),
    )
    if not options.chroma:
        geometry.chroma, geometry.chroma_reason = reading.chroma, reading.chroma_reason
    geometry.assume([*reading.assumptions, *reading.pictures.assumptions, *coverage.assumptions])
    return geometry


def on_whole_pictures(on_blocks: Placement) -> Placement | None:
    """The model that runs on `--block`, as one call a picture with no extension. None if it cannot run so."""
    assert on_blocks.origin
    (request, survey, _, _), geometry = on_blocks.origin, on_blocks.geometry
    if not (request.options.block and geometry.picture and geometry.pack):
        return None
    if survey.inputs.is_frozen or on_blocks.graph.gaps or on_blocks.graph.ran_for_real:
        return None
    options = structs.replace(request.options, block=None, extension=0)
    # The block may be what showed the packing.
    for each in (options, structs.replace(options, pack=max(int(geometry.pack), 1))):
        try:
            whole = _placed(replace(request, options=each), frozenset(Settings.__struct_fields__))
        except InputError:
            return None
        if whole.geometry.covered:
            return whole if not whole.geometry.block and whole.geometry.pack == geometry.pack else None
    return None


def at_another_size(placement: Placement) -> Placement | None:
    """The same reading of a larger call, if the model runs so."""
    origin = placement.origin
    if origin is None or origin.run.size is None:
        return None
    run, survey = second_run(origin.request, origin.survey.inputs, origin.run), origin.survey
    if run is None or not all(follows(each, survey.run, run) for each in survey.writes):
        return None
    return Placement(run.graph, run.shapes, placement.geometry, origin._replace(run=run))
