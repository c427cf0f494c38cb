"""The last step: the call that covers what was asked for, and the pixels that it produces."""

from dataclasses import dataclass, replace
from math import ceil

from nncomplexity.geometry import resizing
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.reach import follow_picture
from nncomplexity.geometry.reading import Reading
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.runs import Run
from nncomplexity.geometry.survey import Survey
from nncomplexity.graph.flow import Flow
from nncomplexity.report.geometry import Assumption
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

MOST_PADDED = 1.25
"""A fixed size that is further above the picture's is a block, not the padded picture."""
OTHER_SIZES = (
    "For whole pictures, give each input with --shape in terms of H and W, or a model that can be resized."
)


@dataclass(frozen=True)
class Coverage:
    """Sizes are luma samples of the input picture."""

    run: Run
    picture: Size | None
    core: Size
    """What one call yields: a block, or the picture."""
    patch: Size
    is_block: bool
    assumptions: tuple[Assumption, ...] = ()

    def assuming(self, what: str, evidence: str, option: str) -> "Coverage":
        return replace(self, assumptions=(*self.assumptions, Assumption(what, evidence, option)))


def coverage_of(survey: Survey, request: Request, reading: Reading) -> Coverage:
    options, picture = request.options, _picture(request, reading)
    if reading.unit is None:
        return _unrelated(survey, request, reading, picture)
    run, core = survey.run, options.block or picture
    if core is None:
        _require_scaled(survey, run)
        most = _most(survey, request, reading, run)
        return Coverage(run, most, most, _read(reading, run), False)
    must_yield = bool(options.block or options.output_size or reading.is_sized_by_output)
    wanted = _wanted(survey, request, reading, core) if must_yield else request.extended(core)
    if survey.inputs.own:
        found = resizing.resized(survey, request, wanted, reading.unit)
        if isinstance(found, str):
            return _at_own_size(survey, request, reading, picture, found)
        if found is run and not (options.block or options.pad_to or _is_near(wanted, _read(reading, run))):
            return _at_own_size(survey, request, reading, picture, "it runs only at larger sizes")
        run = found
    else:
        run = request.runner.padded(survey.inputs.templates, wanted, reading.unit, options.pad_to)
        _require_scaled(survey, run)
    coverage = Coverage(run, picture, core, _read(reading, run), bool(options.block))
    if survey.inputs.own and run is not survey.run:
        what = f"The model's own size of {survey.run.size} is changed to {run.size}"
        coverage = coverage.assuming(what, "all its work scales", "--shape")
    return _as_produced(coverage, survey, request, reading, wanted)


def _picture(request: Request, reading: Reading) -> Size | None:
    options = request.options
    if not options.output_size:
        return options.input
    picture = Ratios.of(options.output_size).over(reading.scale).size
    if reading.unit and not reading.result:
        raise InputError(f"--output-size needs an output picture, and {request.name} has none. Use --input.")
    if options.input not in (None, picture):
        raise InputError(
            f"--output-size {options.output_size} needs an input of {picture} for {request.name}, but "
            f"--input is {options.input}. Give only one of them."
        )
    return picture


def _read(reading: Reading, run: Run) -> Size:
    assert reading.unit and run.size
    return reading.unit.times(run.size).size


def _made(survey: Survey, reading: Reading, run: Run) -> Size:
    """What a run produces, in samples of the input picture."""
    size = reading.result and resizing.size_in(run, reading.result, survey.run)
    if reading.result and size is None and not run.graph.gaps:
        cause = f"the output does not follow the input from {survey.run.size} to {run.size}"
        raise UndecidedError(cause, [], "Give the size at which the model works with --shape.")
    return reading.step.times(size).over(reading.scale).size if size else _read(reading, run)


def _wanted(survey: Survey, request: Request, reading: Reading, core: Size) -> Size:
    """A border that the model crops has to be read as well."""
    sides = zip(
        request.extended(core),
        core,
        _read(reading, survey.run),
        _made(survey, reading, survey.run),
        strict=True,
    )
    return Size(*(max(extended, ceil(side + read - made)) for extended, side, read, made in sides))


def _most(survey: Survey, request: Request, reading: Reading, run: Run) -> Size:
    """The largest block that a run yields, with the extension."""
    read, extension = (
        _read(reading, run) if reading.unit else _made(survey, reading, run),
        request.options.extension,
    )
    most = Size(*(min(a - 2 * extension, b) for a, b in zip(read, _made(survey, reading, run), strict=True)))
    if min(most) < 1:
        raise InputError(f"--extension {extension} leaves nothing of {request.name}'s {read}.")
    return most


def _require_scaled(survey: Survey, run: Run) -> None:
    """`--shape` can give an export another size, but cannot move the sizes that are baked into it."""
    exported = survey.inputs.exported
    if exported and (cause := resizing.left_behind(survey, exported, run)):
        advice = "Export it with an open height and width, or leave --shape out and give its size as --block."
        raise UndecidedError(f"the model does not scale to that shape, as {cause}", [], advice)


def _as_produced(
    coverage: Coverage, survey: Survey, request: Request, reading: Reading, wanted: Size
) -> Coverage:
    extended, made = request.extended(coverage.core), _made(survey, reading, coverage.run)
    if wanted != extended:
        coverage = coverage.assuming(f"One call reads {wanted}", "the model crops its border", "--extension")
    if coverage.patch != wanted:
        evidence = "that was asked for" if request.options.pad_to else "the model needs it"
        what = f"{wanted} is padded to {coverage.patch} and charged in full"
        coverage = coverage.assuming(what, evidence, "--pad-to")
    produced = Size(*map(min, coverage.core, made))
    if produced == coverage.core:
        return coverage
    what = f"The MACs are divided by only {reading.scale.times(produced).size} pixels"
    return replace(coverage, core=produced).assuming(what, "the output has no more", "--extension")


def _at_own_size(
    survey: Survey, request: Request, reading: Reading, picture: Size | None, reason: str
) -> Coverage:
    run, block = survey.run, request.options.block
    _require_scaled(survey, run)
    most, read = _most(survey, request, reading, run), _read(reading, run)
    if block and reading.scale.times(most).size == block:
        block = most  # It names the output's size.
    if block and not (_fits(block, most) and _is_near(block, most)):
        raise InputError(
            f"{request.name} covers {most} with this extension, and cannot be resized to a block of "
            f"{block}, as {reason}. Give its own size, or export it with an open height and width."
        )
    core = block or picture
    assert core
    if block or (_fits(core, most) and (survey.inputs.is_frozen or _is_near(core, most))):
        coverage = Coverage(run, picture, core, read, bool(block))
        return _as_produced(coverage, survey, request, reading, _wanted(survey, request, reading, core))
    if obstacle := _obstacle_to_blocks(survey, reading):
        choice = Choice("it runs on blocks all the same", {"block": most})
        cause = (
            f"the model cannot be resized to {picture}, as {reason}. "
            f"Blocks may change its result, as {obstacle}"
        )
        raise UndecidedError(cause, [choice], OTHER_SIZES)
    what = f"The model runs on blocks of its own {most}"
    return Coverage(run, picture, most, read, True).assuming(
        what, "it cannot be resized and its reach is local", "--block"
    )


def _fits(size: Size, room: Size) -> bool:
    return size.width <= room.width and size.height <= room.height


def _is_near(size: Size, room: Size) -> bool:
    return all(larger <= MOST_PADDED * side for side, larger in zip(size, room, strict=True))


def _obstacle_to_blocks(survey: Survey, reading: Reading) -> str:
    """Empty if each output position reads only its neighbourhood, and in the same way everywhere."""
    followed = follow_picture(Flow(survey.run.graph), survey.reads, reading.unit or ONE)
    loss, trace = followed.loss, followed.trace
    inputs = zip(survey.inputs.templates, survey.run.graph.inputs, strict=True)
    strays = [
        f"input '{t.name}' does not follow the picture"
        for t, tensor in inputs
        if not t.slope and resizing.has_extent(tensor, survey)
    ]
    return (loss and loss.cause) or trace.sized or trace.doubt or next(iter(strays), "")


def _unrelated(survey: Survey, request: Request, reading: Reading, picture: Size | None) -> Coverage:
    """The inputs are a context or a vector, so the model's own size is the only one."""
    run, block, core = survey.run, request.options.block, request.options.block or picture
    if reading.result is None:
        assert core
        return Coverage(run, picture, core, request.extended(core), bool(block))
    made = reading.step.times(reading.result.size).size
    if core is None:
        most = _most(survey, request, reading, run)
        return Coverage(run, most, most, made, False)
    if made in (core, request.extended(core)):
        return Coverage(run, picture, core, request.extended(core), bool(block))
    if block:
        raise InputError(
            f"One call of {request.name} yields {made}, not a block of {block}. "
            f"Give --block {made.width}x{made.height}."
        )
    if _fits(request.extended(core), made) and _is_near(request.extended(core), made):
        what = f"{core} is padded to {made} and charged in full"
        return Coverage(run, picture, core, made, False).assuming(
            what, "the output has a fixed size", "--block"
        )
    choice = Choice("one call makes one block", {"block": made})
    raise UndecidedError(f"the output is {made} whatever the picture's size", [choice], OTHER_SIZES)
