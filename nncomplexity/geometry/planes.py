"""The second step: which maps are the planes of a picture, and in which chroma format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from nncomplexity.geometry.maps import Map
from nncomplexity.geometry.ratios import ONE, TWO, Ratios
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.survey import Survey
from nncomplexity.options import Chroma, Settings

PACKED = 6
"""Four luma samples and two chroma samples at each position."""
SUBSAMPLING: dict[Chroma, Ratios] = {"420": TWO, "422": Ratios(Fraction(2), Fraction(1)), "444": ONE}
MOST_DOWNSCALING = 4
"""A map that is smaller still may be a latent with few channels."""
PER_INPUT = Choice("the input is the picture", {"per": "input"})


@dataclass(frozen=True)
class Picture:
    planes: Sequence[Map]
    """The luma, all three planes, or chroma alone. Several are frames, planes or further results."""
    chroma: Chroma
    evidence: str
    step: Ratios = ONE
    """Luma samples for each position of `planes`."""
    is_chroma: bool = False
    companions: Sequence[Map] = ()
    """The chroma that goes with luma `planes`."""

    @property
    def density(self) -> Ratios:
        """Luma samples for each unit of W and H."""
        return self.planes[0].slope.times(self.step)


def plane_count(maps: Iterable[Map]) -> int:
    return sum(each.channels * each.count for each in maps)


def finest(maps: Iterable[Map], *channels: int) -> list[Map]:
    """The largest of those with one of these numbers of channels. At one size, an earlier number wins."""
    fitting = [each for each in maps if each.channels in channels or not channels]
    order = channels or sorted({each.channels for each in fitting}, reverse=True)
    best = max(fitting, key=lambda each: (each.slope.area, -order.index(each.channels)), default=None)
    return [each for each in fitting if best and (each.slope, each.channels) == (best.slope, best.channels)]


def _beside(maps: Iterable[Map], slope: Ratios) -> list[Map]:
    return [each for each in maps if each.slope == slope and each.channels <= 2]


def usable(maps: Iterable[Map], options: Settings) -> list[Map]:
    """Without indices and repeats, and with frames that the user says are stacked on the channels."""
    kept = {each.tensor: each for each in maps if not each.holds_indices}
    sizes = {"400": (1,), "444": (3,), "420": (1, PACKED), "422": (1,), None: (1, 3, PACKED)}[options.chroma]

    def unstacked(each: Map) -> Map:
        frames = options.frames or 1
        is_standard = options.chroma in (None, "420") and each.channels in (2, 3, PACKED)
        if each.count >= frames or is_standard or Fraction(each.channels, frames) not in sizes:
            return each
        return replace(each, channels=each.channels // frames, count=each.count * frames)

    return [unstacked(each) for each in kept.values()]


def _with_chroma(luma: Sequence[Map], maps: Sequence[Map], whose: str) -> Picture | None:
    """Single planes with two smaller ones each."""
    for chroma in ("420", "422") if luma and luma[0].channels == 1 else ():
        small = _beside(maps, luma[0].slope.over(SUBSAMPLING[chroma]))
        pairs = [each for each in small if each.channels == 2]
        if pairs or (len(small) > 1 and plane_count(small) >= 2 * luma[0].count):
            return Picture(
                luma, chroma, f"from the {whose}'s luma and chroma planes", companions=pairs or small
            )
    return None


def _alone(planes: Sequence[Map], whose: str) -> Picture:
    if planes[0].channels == PACKED:
        return Picture(planes, "420", f"from the {whose}'s 6 channels", TWO)
    if planes[0].channels == 1:
        return Picture(planes, "400", f"from the {whose}'s 1 channel")
    return Picture(planes, "444", f"from the {whose}'s 3 channels")


def input_picture(maps: Sequence[Map], options: Settings) -> Picture | None:
    """The first map, or a finer one. A plane beside wider maps of its size may be a QP plane."""
    if not maps:
        return None
    first, planes = maps[0], finest(maps, 3, 1)
    if first.channels == 3 or (first.channels == 1 and first.slope == planes[0].slope):
        planes = [each for each in maps if (each.slope, each.channels) == (first.slope, first.channels)]
    elif not planes or planes[0].slope.area <= first.slope.area or _is_side_plane(planes[0], first):
        packed = finest(maps, PACKED) if options.chroma in (None, "420") else []
        is_packed = first in packed or (packed and packed[0].slope.area > first.slope.area)
        return _alone(packed, "input") if is_packed else None
    if picture := _with_chroma(planes, maps, "input"):
        return picture
    if planes[0].channels == 1 and (pairs := [m for m in _beside(maps, planes[0].slope) if m.channels == 2]):
        return Picture(planes, "444", "from the input's three planes", companions=pairs)
    return _alone(planes, "input")


def _is_side_plane(plane: Map, first: Map) -> bool:
    """Whether a single plane, such as a QP plane, only has the luma size of a packed first input."""
    return plane.channels == 1 and first.channels == PACKED and plane.slope == first.slope.times(TWO)


def main_results(maps: Sequence[Map]) -> list[Map]:
    """Maps of one size and width: those that are there most often, such as a latent for each frame."""
    kinds = [[m for m in maps if (m.slope, m.channels) == (each.slope, each.channels)] for each in maps]
    return max(kinds, key=lambda kind: (sum(each.count for each in kind), kind[0].slope.area), default=[])


def output_picture(
    survey: Survey, request: Request, source: Picture | None, unit: Ratios | None
) -> Picture | None:
    """`source` is the input's picture, and `unit` what the user says that a unit of W and H stands for."""
    options = request.options
    maps = usable(survey.writes, options)
    # An input that is only handed on, as the next call's reference, is not what the model makes.
    maps = [each for each in maps if each.layer or each.tensor not in survey.run.graph.inputs] or maps
    planes = finest(maps, 3, 1)
    picture = _with_chroma(planes, maps, "output") or _packed(maps, planes, source, options)
    picture = picture or _chroma_alone(maps, survey, request, source, unit)
    if picture is None and planes:
        picture = _alone(planes, "output")
        pairs = [each for each in _beside(maps, planes[0].slope) if each.channels == 2]
        if planes[0].channels == 1 and pairs and (source is None or source.chroma != "400"):
            picture = Picture(planes, "444", "from the output's three planes", companions=pairs)
    if picture is None or picture.is_chroma or not survey.is_related:
        return picture
    return _unless_a_map(picture, maps, survey, request, source, unit)


def _packed(
    maps: Sequence[Map], planes: Sequence[Map], source: Picture | None, options: Settings
) -> Picture | None:
    packed = finest(maps, PACKED) if options.chroma in (None, "420") else []
    if not packed or (planes and planes[0].slope.area > packed[0].slope.area):
        return None
    is_as_large = source is not None and source.step == ONE and source.density == packed[0].slope
    if planes and planes[0].slope == packed[0].slope:
        if planes[0].channels == 3 or is_as_large:
            return None
        if source is None and not options.chroma:
            choices = [Choice("the plane is the picture", {"chroma": "400"})]
            choices.append(Choice("the six channels are packed 4:2:0", {"chroma": "420"}))
            raise UndecidedError("the outputs hold both one plane and six channels", choices)
    elif is_as_large and not options.per and not options.output_size:
        choices = [Choice("they are features", {"per": "input"})]
        choices.append(Choice("they are packed 4:2:0 at twice the size", {"per": "output"}))
        advice = "For two RGB frames, add --frames 2 --chroma 444."
        raise UndecidedError("the output has six channels as large as the input picture", choices, advice)
    elif is_as_large and options.per == "input":
        return None
    return _alone(packed, "output")


def _chroma_alone(
    maps: Sequence[Map], survey: Survey, request: Request, source: Picture | None, unit: Ratios | None
) -> Picture | None:
    """One or two planes that are the chroma of a picture whose luma the model does not make."""
    options, largest = request.options, finest(maps, 3, 2, 1)
    if not largest or largest[0].channels == 3:
        return None
    slope, chroma = largest[0].slope, options.chroma if options.chroma in SUBSAMPLING else "420"
    planes = finest(_beside(maps, slope), 2, 1)
    are_read = len(planes) % 2 == 0 and len(_beside(survey.reads, slope)) >= len(planes)
    is_pair = planes[0].channels == 2 or len(planes) == 2 or are_read

    def picture(evidence: str) -> Picture:
        return Picture(planes, chroma, evidence, SUBSAMPLING[chroma], is_chroma=True)

    if request.planes == "chroma":
        return picture("from the model's chroma planes")
    has_latent = any(each.channels > 3 and each.slope.area <= slope.area for each in maps)
    if has_latent and not is_pair:
        return None
    first = finest(survey.reads)[0] if survey.reads and survey.is_related else None
    position = unit.over(first.slope) if unit and first else None
    if position == SUBSAMPLING[chroma] != ONE and first:
        is_narrow = survey.reads[0].channels <= 2 and options.pack
        if (is_pair and survey.reads[0].channels <= 3) or is_narrow or slope == first.slope:
            return picture("from planes of half the size")
    is_half = source and source.step == ONE and slope.times(SUBSAMPLING[chroma]) == source.density != slope
    if is_half and (is_pair or _beside(survey.reads, slope)):
        return picture("from planes of half the luma's size")
    if not is_pair:
        return None
    if options.per == "output" and source and source.companions and slope == source.density:
        return picture("from the output's two planes")
    if source and not unit and not options.per:
        _ask_about_a_pair(planes, source, options)
    return None


def _ask_about_a_pair(planes: Sequence[Map], source: Picture, options: Settings) -> None:
    """Two planes that are at least as large as the input's luma."""
    if planes[0].slope.area < source.density.area or options.frames:
        return
    if source.companions and source.chroma != "444":
        choices = [Choice("they belong to the input picture", {"per": "input"})]
        choices.append(Choice("they are the chroma of a picture of twice the size", {"per": "output"}))
        raise UndecidedError("the output has two planes as large as the input's luma", choices)
    if source.chroma == "400" and len(source.planes) > 1 and planes[0].channels == 2:
        choices = [Choice("they are the chroma of 4:2:0", {"pack": 2}), Choice("they are luma", {"pack": 1})]
        raise UndecidedError("the model reads single planes and returns two", choices)


def _unless_a_map(
    picture: Picture,
    maps: Sequence[Map],
    survey: Survey,
    request: Request,
    source: Picture | None,
    unit: Ratios | None,
) -> Picture | None:
    """A picture that is smaller than the input may be a downscaler's, or a map such as a mask."""
    options, main = request.options, picture.planes[0]
    whole = unit or (source.density if source and source.step == ONE else finest(survey.reads)[0].slope)
    others = [each for each in maps if each not in (*picture.planes, *picture.companions)]
    has_latent = not picture.companions and any(
        m.channels > 3 or m.slope.area > main.slope.area for m in others
    )
    shrinking = max(whole.over(picture.density))
    if shrinking <= 1:
        is_among_features = (
            has_latent and main.channels == 1 and min(m.channels for m in survey.reads) > PACKED
        )
        if is_among_features and picture.density == whole and not (unit or options.per):
            advice = "If they are latents, give --pack N, where N×N luma samples make one position."
            choice = Choice("it is the picture", {"pack": 1})
            raise UndecidedError("the output has one plane among features of its size", [choice], advice)
        return picture
    if options.per == "output" or options.output_size:
        return picture
    if has_latent or options.per == "input":
        return None
    is_same_kind = source is not None and source.planes[0].channels == main.channels
    is_colour = main.channels > 1 or picture.companions
    is_block = survey.inputs.own and options.block == picture.step.times(main.size).size
    is_packed = unit is not None and unit != finest(survey.reads)[0].slope
    if is_block or is_packed or (is_same_kind and is_colour and shrinking <= MOST_DOWNSCALING):
        return picture
    choices = [Choice("it is a downscaled picture", {"per": "output"})]
    choices.append(Choice("it is a chroma plane, a mask or a latent", {"per": "input"}))
    raise UndecidedError("the output is smaller than the input", choices)
