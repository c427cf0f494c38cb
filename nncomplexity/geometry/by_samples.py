"""The reading of a model that has no picture at either end."""

from dataclasses import replace
from fractions import Fraction

from nncomplexity.geometry import frames, planes, samples
from nncomplexity.geometry.frames import Pictures
from nncomplexity.geometry.planes import PACKED, Picture
from nncomplexity.geometry.ratios import Ratios
from nncomplexity.geometry.reading import Reading
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.survey import Survey
from nncomplexity.report.geometry import Assumption
from nncomplexity.support.sizes import Size

NO_PICTURE = "neither an input nor an output is a picture"
STATE_IT = (
    "You can say what one call covers: --pack N if an input position is N×N luma samples, and "
    "--block WxH with --extension N if it runs on blocks."
)


def holding(pictures: Pictures, what: str) -> Reading:
    assumption = Assumption(f"One call covers one {what}", "the outputs hold its samples", "--block")
    return Reading(None, pictures, assumptions=(assumption,))


def of_vectors(survey: Survey, request: Request) -> Reading:
    """No input has a width and a height."""
    options, batch, core = request.options, frames.batch_of(survey, request), request.core
    if core and survey.inputs.own and (held := samples.pictures_held(survey, request, batch, core)):
        return holding(held, "block" if options.block else "picture")
    is_unknown = any(tensor.shape is None for tensor in survey.run.graph.outputs) or survey.run.graph.gaps
    if options.block and survey.inputs.own and (options.per == "input" or is_unknown):
        return Reading(None, frames.stated_frames(request, batch, None))
    values = sum(tensor.elements for tensor in survey.run.graph.outputs) // batch
    cause = (
        f"{NO_PICTURE}, and {values:,} output values are not the samples of {core}" if core else NO_PICTURE
    )
    advice = (
        "You can give the block that one call yields with --block WxH, and add --per input if the outputs "
        "are not its samples. For an input with one entry for each pixel, write H*W in --shape."
    )
    choices = samples.block_choices(survey, request, batch) if survey.inputs.own else []
    if options.block and survey.inputs.own:
        choices.append(Choice("the call serves the block without returning its samples", {"per": "input"}))
    if survey.writes and planes.finest(survey.writes)[0].size == core:
        choices.insert(0, Choice(f"the output of {core} holds the picture", {"per": "output"}))
    raise UndecidedError(cause, choices, advice)


def by_samples(survey: Survey, request: Request, unit: Ratios | None) -> Reading:
    """The inputs have sides, but what a position stands for is for the user or the sample count to say."""
    options, first = request.options, survey.reads[0]
    assumptions: tuple[Assumption, ...] = ()
    found = samples.packing(survey, options)
    if unit == first.slope and not options.pack and found == (2, Fraction(3, 2)):
        unit = None  # `HxW` is written for packed inputs too.
    if unit is None and found and _has_size_for(found, survey, request):
        unit = first.slope.times(Ratios.of(found[0]))
        what = f"An input position is {found[0]}×{found[0]} luma samples"
        assumptions = (Assumption(what, f"that gives {float(found[1]):g} samples a pixel", "--pack"),)
    if unit is None and options.per == "input":
        unit = first.slope
    if unit is None and not survey.writes and survey.inputs.own and request.core:
        held = samples.pictures_held(survey, request, frames.batch_of(survey, request), request.core)
        if held:
            return holding(held, "block" if options.block else "picture")
    if unit is None:
        choices = samples.packing_choices(survey, request)
        if not survey.writes and survey.inputs.own:
            choices = [*samples.block_choices(survey, request, frames.batch_of(survey, request)), *choices]
        raise UndecidedError(NO_PICTURE, choices, "" if found == (2, Fraction(1, 2)) else STATE_IT)
    held_samples = samples.samples_at(survey.writes, unit, options)
    results = planes.finest(survey.writes)
    source = Picture(
        [each for each in survey.reads if (each.slope, each.channels) == (first.slope, first.channels)],
        "420",
        "",
    )
    if options.frames:
        most = held_samples and sum(each.count for each in results) * max(int(held_samples), 1)
        pictures = frames.stated_frames(
            request, frames.batch_of(survey, request), int(most) if most else None
        )
    else:
        pictures = frames.consumed(source, planes.main_results(survey.writes), survey, request)
    reading = Reading(unit, pictures, assumptions=assumptions)
    if held_samples in (3, Fraction(3, 2)):
        reason = f"from the output's {float(held_samples or 0):g} samples a pixel"
        reading = replace(reading, chroma="444" if held_samples == 3 else "420", chroma_reason=reason)
    elif first.channels == PACKED and unit == first.slope:
        reading = replace(reading, chroma="444", chroma_reason="from the input's two frames of 3 channels")
    if held_samples:
        reading = replace(
            reading,
            result=results[0],
            step=unit.over(results[0].slope),
            is_sized_by_output=bool(options.block),
        )
    return reading


def _has_size_for(found: tuple[int, Fraction], survey: Survey, request: Request) -> bool:
    """Whether a model of fixed size reads what is asked for at this packing, or at twice its side."""
    (pack, per_pixel), core, result = found, request.core, planes.finest(survey.writes)[0]
    if not core or not survey.inputs.own:
        return False
    own = survey.reads[0].size
    read = Size(own.width * pack, own.height * pack)
    made = Ratios.of(result.size).over(result.slope).times(survey.reads[0].slope).times(Ratios.of(pack)).size
    patch = Size(
        *(
            max(wanted, side + was - now)
            for wanted, side, was, now in zip(request.extended(core), core, read, made, strict=True)
        )
    )
    # Two planes as large as the patch may be the chroma of 4:4:4 instead.
    is_doubled = pack == 2 and per_pixel >= 1 and bool(request.options.block) and not survey.inputs.is_frozen
    return read == patch or (is_doubled and own == patch)
