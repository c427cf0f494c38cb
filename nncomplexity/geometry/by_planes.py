"""The third step: the one reading of what a call covers. If several remain, the step asks."""

from dataclasses import replace
from fractions import Fraction

from nncomplexity.geometry import frames, planes, samples
from nncomplexity.geometry.by_samples import by_samples, holding, of_vectors
from nncomplexity.geometry.planes import PACKED, SUBSAMPLING, Picture
from nncomplexity.geometry.ratios import ONE, TWO, Ratios
from nncomplexity.geometry.reading import Reading
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.survey import Survey
from nncomplexity.report.geometry import Assumption
from nncomplexity.support.errors import InputError

FLOWS = (2, 4)
"""The channels of motion in one direction or in both."""


def reading_of(survey: Survey, request: Request) -> Reading:
    options = request.options
    reads = planes.usable(survey.reads, options) if survey.is_related else []
    source = planes.input_picture(reads, options)
    unit = _stated_unit(survey, request, source)
    if source and unit and source.density != unit:
        _refuse_packing(source, "reads", request)
        source = None
    result = planes.output_picture(survey, request, source, unit)
    if result:
        _check_planes(result, request)
        return _by_output(result, survey, request, source, unit)
    if options.per == "output" and survey.writes:
        largest = planes.finest(survey.writes)[0]
        unit = unit or (source.density if source else largest.slope if survey.is_related else None)
        pictures = frames.stated_frames(request, frames.batch_of(survey, request, largest), None)
        known = (source.chroma, source.evidence) if source else ("420", "by default")
        return Reading(unit, pictures, *known, result=largest, is_sized_by_output=not source)
    if options.per == "output" and all(tensor.shape is not None for tensor in survey.run.graph.outputs):
        raise InputError(f"--per output needs an image-shaped output, and {request.name} has none.")
    if source and not _is_packed_further(source, survey, request, unit):
        return _by_input(source, survey, request)
    return by_samples(survey, request, unit) if reads else of_vectors(survey, request)


def _stated_unit(survey: Survey, request: Request, source: Picture | None) -> Ratios | None:
    options = request.options
    if not survey.is_related:
        if options.pack:
            raise InputError(
                f"--pack {options.pack} needs an input that follows the picture, and {request.name} has "
                "none. Say what one call yields with --block."
            )
        return None
    first = survey.reads[0]
    if options.pack:
        return first.slope.times(Ratios.of(options.pack))
    if survey.inputs.has_formula and any(
        t.is_stated and t.slope not in (None, ONE) for t in survey.inputs.templates
    ):
        return ONE
    largest = planes.finest(survey.writes, 1, 2)
    if request.planes == "chroma" and largest and not (source and source.companions):
        subsampling = SUBSAMPLING.get(options.chroma or "420", TWO)
        if source and source.density == largest[0].slope.times(subsampling):
            return source.density
        if planes.plane_count(survey.reads) > 2 * first.count and subsampling != ONE:
            choices = [
                Choice("they have the chroma's size", {"pack": 2}),
                Choice("they have the luma's", {"pack": 1}),
            ]
            raise UndecidedError("the inputs of this chroma model hold more than two planes", choices)
        return first.slope.times(subsampling)
    return ONE if survey.inputs.has_formula and first.channels != PACKED else None


def _refuse_packing(picture: Picture, verb: str, request: Request) -> None:
    """Luma beside its chroma shows its own size."""
    if request.options.pack and (picture.step == TWO or (picture.companions and picture.chroma != "444")):
        if verb == "reads" and picture.step == TWO:
            return  # Six channels of an input may be anything.
        raise InputError(
            f"--pack {request.options.pack} does not fit {request.name}, which {verb} a whole "
            f"{':'.join(picture.chroma)} picture at another size. Leave the option out."
        )


def _check_planes(result: Picture, request: Request) -> None:
    if request.planes == "chroma" and not result.is_chroma:
        raise InputError(f'planes = "chroma" does not fit {request.name}, whose output has luma too.')
    if request.planes == "luma" and (result.is_chroma or result.companions or result.step == TWO):
        raise InputError(f'planes = "luma" does not fit {request.name}, whose output has chroma planes.')
    if result.is_chroma and request.options.chroma == "400":
        raise InputError(f"--chroma 400 does not fit {request.name}, whose output has chroma planes.")


def _by_output(
    result: Picture, survey: Survey, request: Request, source: Picture | None, unit: Ratios | None
) -> Reading:
    options, main = request.options, result.planes[0]
    if unit and result.density.area < unit.area and unit != planes.finest(survey.reads)[0].slope:
        if survey.reads[0].channels <= 3:
            _refuse_packing(result, "returns", request)
        if not result.is_chroma and result.step == ONE and options.per != "output":
            # The output is packed as the input is, as are U, V and a QP plane.
            result = replace(
                result, step=unit.over(main.slope), chroma="420", evidence="from planes of half the size"
            )
    if (
        unit
        and main.channels == 1
        and main.slope == survey.reads[0].slope
        and main.slope.area == Fraction(3, 2) * unit.area
    ):
        result = replace(
            result, step=unit.over(main.slope), chroma="420", evidence="from a plane of 1.5 samples a pixel"
        )
    if result.is_chroma and source and main.slope == source.density and unit and options.per != "output":
        result = replace(result, step=ONE)  # Chroma that was upsampled to the luma's size.
    if source and source.step == TWO and result.step == ONE and result.density == source.planes[0].slope:
        source = None  # Six channels that give a picture of their own size are two pictures, or features.
    pictures, has_three_planes = frames.produced(result, survey, request, source)
    if has_three_planes:
        result = replace(result, chroma="444", evidence="from the output's three planes")
    assumptions, is_sized_by_output = [], False
    if survey.is_related and not unit and source:
        unit = source.density
    elif survey.is_related and not unit and options.per == "input":
        first = survey.reads[0]
        unit = first.slope.times(
            result.step if first.channels >= PACKED and main.slope == first.slope else ONE
        )
    elif not unit:
        unit, is_sized_by_output = result.density if survey.is_related else None, True
        if unit and (position := unit.over(survey.reads[0].slope)) != ONE:
            what = f"An input position is {position} luma samples"
            assumptions.append(Assumption(what, "the output is the picture", "--pack"))
    reading = Reading(unit, pictures, result.chroma, result.evidence, main, result.step, is_sized_by_output)
    is_as_it_is = survey.inputs.own and not (options.extension or options.per)
    if is_as_it_is and reading.scale.area < 1 and result.step.times(main.size).size == options.block:
        # A strided intra predictor reads a context, not a larger picture.
        return replace(reading, unit=None)
    if reading.scale != ONE and not options.per:
        what = "The MACs are divided by the output's pixels"
        assumptions.append(Assumption(what, f"it is a picture {reading.scale} times the input", "--per"))
    return replace(reading, assumptions=tuple(assumptions))


def _is_packed_further(source: Picture, survey: Survey, request: Request, unit: Ratios | None) -> bool:
    """Whether the input only looks like a picture. NNVC's filters turn packed samples into packed samples."""
    main = source.planes[0]
    if unit and request.options.pack == 1:
        return False
    if source.step == TWO:
        # Six channels are two RGB frames in a motion network, so only an encoder's are taken as packed.
        maps = planes.usable(survey.writes, request.options)
        has_latent = any(m.channels > PACKED and m.slope.area < main.slope.area for m in maps)
        has_planes = any(
            m.channels in FLOWS or (m.channels <= 3 and m.slope.area >= main.slope.area) for m in maps
        )
        held = samples.samples_at(survey.writes, source.density, request.options) or 0
        return held >= 1 or (not request.options.pack and (has_planes or not has_latent))
    has_wider = any(each.slope == main.slope and each.channels > 3 for each in survey.reads)
    return has_wider and samples.packing(survey, request.options) == (2, Fraction(3, 2))


def _by_input(source: Picture, survey: Survey, request: Request) -> Reading:
    options, batch = request.options, frames.batch_of(survey, request)
    if survey.inputs.own and not any(each.layer for each in survey.writes) and not options.per:
        if options.block and (held := samples.pictures_held(survey, request, batch, options.block)):
            return holding(held, "block")
        if source.chroma == "400" and (blocks := samples.block_choices(survey, request, batch)):
            cause = "the model reads a plane and returns as many values as a block has samples"
            raise UndecidedError(cause, [*blocks, planes.PER_INPUT], "For another block, give --block WxH.")
    if not options.per and any(each.slope.area > source.density.area for each in survey.writes):
        choices = [Choice("it is a picture", {"per": "output"}), planes.PER_INPUT]
        raise UndecidedError("an output is larger than the input, with channels that no picture has", choices)
    results = planes.main_results(planes.usable(survey.writes, options) or survey.writes)
    pictures = frames.consumed(source, results, survey, request)
    chroma, reason = source.chroma, source.evidence
    if chroma == "400" and len(source.planes) == 3 and pictures.frames == 1 and not options.chroma:
        formats = (
            ("they are Y, U and V", "444"),
            ("U and V were upsampled", "420"),
            ("one is the luma", "400"),
        )
        choices = [Choice(meaning, {"chroma": each}) for meaning, each in formats]
        raise UndecidedError("the model reads three single planes and returns no picture", choices)
    assumption = Assumption("The MACs are divided by the input's pixels", "no output is a picture", "--per")
    return Reading(source.density, pictures, chroma, reason, assumptions=() if options.per else (assumption,))
