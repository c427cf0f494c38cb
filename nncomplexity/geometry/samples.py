"""Where no end is a picture, the outputs' values are held against the samples that a call is to cover."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from math import isqrt

from nncomplexity.geometry.frames import Pictures, stated_frames
from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.ratios import Ratios
from nncomplexity.geometry.request import Choice, Request
from nncomplexity.geometry.survey import Survey
from nncomplexity.options import Settings
from nncomplexity.support.sizes import Size

PACKINGS = (1, 2, 4, 8, 16)
SMALLEST_BLOCK = 4
JVET_BLOCK, JVET_EXTENSION = 128, 8


def samples_per_pixel(options: Settings) -> tuple[Fraction, ...]:
    """Of luma, of 4:2:0, of three planes, and of chroma alone. Two samples need a format that has them."""
    full_chroma = (Fraction(2),) if options.chroma in ("422", "444") else ()
    return Fraction(1), Fraction(3, 2), Fraction(3), Fraction(1, 2), *full_chroma


def values_per_unit(maps: Sequence[Map]) -> list[Fraction]:
    """For one frame and one unit of W×H: of all outputs together, then of each, as some may be features."""
    each = [m.channels * m.slope.area for m in maps]
    return [sum(each, Fraction(0)), *each] if each else []


def samples_at(maps: Sequence[Map], unit: Ratios, options: Settings) -> Fraction | None:
    """The samples for each pixel, if the outputs hold a picture's at this unit."""
    known = samples_per_pixel(options)
    return next((v / unit.area for v in values_per_unit(maps) if v / unit.area in known), None)


def packing(survey: Survey, options: Settings) -> tuple[int, Fraction] | None:
    """The luma samples along a side of an input position at which the outputs hold a picture's samples."""
    known, first = samples_per_pixel(options), survey.reads[0].slope.area
    pairs = ((pack, v / first / pack**2) for v in values_per_unit(survey.writes) for pack in PACKINGS)
    return next((pair for pair in pairs if pair[1] in known), None)


def _values(survey: Survey, batch: int) -> list[Fraction]:
    each = [Fraction(tensor.elements, batch) for tensor in survey.run.graph.outputs]
    return [sum(each, Fraction(0)), *sorted(each, reverse=True)]


def pictures_held(survey: Survey, request: Request, batch: int, core: Size) -> Pictures | None:
    """None unless the outputs are the samples of `core`. A first axis of pixels is no batch."""
    options = request.options
    areas = {core.area, request.extended(core).area}
    wanted = {area * samples for area in areas for samples in samples_per_pixel(options)}
    for frames, each in product((options.frames or 1, 1), (batch,) if options.batch else (batch, 1)):
        if not wanted.isdisjoint(_values(survey, each * frames)):
            return stated_frames(request, each, each * frames)
    return None


def block_choices(survey: Survey, request: Request, batch: int) -> list[Choice]:
    """The square block that a vector of outputs could fill."""
    for values in _values(survey, batch):
        side = isqrt(int(values))
        if side * side == values and side >= SMALLEST_BLOCK and side & (side - 1) == 0:
            options = {"block": Size(side, side)} | ({"extension": 0} if request.options.extension else {})
            return [Choice("the outputs are one block of luma", options)]
    return []


def packing_choices(survey: Survey, request: Request) -> list[Choice]:
    """What an input position may stand for, the likeliest first."""
    options, size = request.options, survey.reads[0].size
    pack, samples = packing(survey, options) or (None, None)
    packs = [2] if (pack, samples) == (2, Fraction(3, 2)) else [pack or 2, 2, 1]
    if (core := request.core) and survey.inputs.own:
        across, down = (round(each) for each in Ratios.of(request.extended(core)).over(size))
        packs = [across, *packs] if across == down and across in PACKINGS and not pack else packs
    choices = [
        Choice(f"an input position is {each}×{each} luma samples", {"pack": each})
        for each in dict.fromkeys(packs)
    ]
    patch = JVET_BLOCK + 2 * JVET_EXTENSION
    if pack and survey.inputs.own and size.width == size.height and patch in (size.width, size.width * pack):
        usual = {"pack": pack, "block": Size(JVET_BLOCK, JVET_BLOCK), "extension": JVET_EXTENSION}
        if not options.extension and options.block in (None, usual["block"]):
            choices.insert(0, Choice("it runs on JVET's blocks", usual))
    return choices
