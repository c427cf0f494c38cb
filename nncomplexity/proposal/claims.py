"""A figure that somebody states, and the other ways of counting that would give it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from nncomplexity.graph import ElementType
from nncomplexity.proposal.limits import Limit, number_and_factor, read_limits, typed_pairs
from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, Report
from nncomplexity.report.figures import BYTES, FIGURES, figure, worst_case

MOST_EXPLANATIONS = 3
PER_PICTURE_AREA = ("kmac_per_pixel", "kmac_per_1000_samples")


class Claim(NamedTuple):
    stated: Limit
    text: str
    margin: Fraction
    """Half a unit of the last digit that was given."""

    def holds_for(self, value: Fraction | int) -> bool:
        assert isinstance(self.stated.value, Fraction)
        return abs(value - self.stated.value) <= self.margin


class _Way(NamedTuple):
    """One departure from the report's own way of counting. Without words, it is no departure."""

    value: Fraction
    words: str = ""


def read_claims(texts: Iterable[str], models: Sequence[str]) -> list[Claim]:
    claims = []
    for key, text in typed_pairs(texts, "--claim"):
        (stated,) = read_limits({key: text}, models, "--claim ")
        margin = Fraction(0)
        if not isinstance(stated.value, ElementType):
            number, factor = number_and_factor(stated.metric, text, "--claim ")
            margin = Fraction(10) ** int(Decimal(number).as_tuple().exponent) * factor / 2
        claims.append(Claim(stated, text.strip(), margin))
    return claims


def explanations(claim: Claim, report: Report, recounts: Callable[[], Sequence[Report]]) -> list[str]:
    """The simplest other ways of counting for which the claim holds. `recounts` has every convention."""
    key, found = claim.stated.metric, list[list[str]]()
    is_in_macs = FIGURES[key].of_layer == "macs"
    for counted in recounts() if is_in_macs else [report]:
        convention = f"under the {counted.convention} convention" * (counted.convention != report.convention)
        for basis in _bases(counted, key, claim.stated.model) if counted.exact else ():
            for unit in _units(counted, key):
                if claim.holds_for(basis.value * unit.value):
                    found.append([words for words in (basis.words, convention, unit.words) if words])
    fewest = min(map(len, found), default=0)
    return [" and ".join(words) for words in found if len(words) == fewest][:MOST_EXPLANATIONS]


def _bases(report: Report, key: str, model: str | None) -> Iterator[_Way]:
    """What is counted. Both kMAC figures are given in MACs per pixel."""
    models = [each for each in report.models if model in (None, each.name)]
    if key not in PER_PICTURE_AREA:
        yield _Way(Fraction(figure(report, key, model) or 0))
    else:
        bases = {"kmac_per_pixel": "", "kmac_per_pixel_frame": "on the frame basis"}
        for name, words in bases.items():
            if value := figure(report, name, model):
                yield _Way(1000 * Fraction(value), words)
        whole = worst_case("macs_per_picture", {} if model else report.cases, models)
        if whole and report.picture:
            area = report.picture[0] * report.picture[1]
            yield _Way(Fraction(whole.cost, area), "with the picture rounded up to whole blocks")
        for part, subtotal in () if model else report.subtotals.items():
            if subtotal.macs_per_pixel:
                yield _Way(Fraction(subtotal.macs_per_pixel), f"for the {part} models alone")
    if key == "parameters":
        held = sum(each.parameters + each.unused_parameters for each in models)
        yield _Way(Fraction(held), "with the parameters that are never used")
        if report.distinct_parameters and not model:
            yield _Way(Fraction(report.distinct_parameters), "with shared weights counted once")


def _units(report: Report, key: str) -> Iterator[_Way]:
    """What the count is multiplied by."""
    own = SAMPLES_PER_PIXEL[report.chroma]
    usual = {"kmac_per_pixel": Fraction(1, 1000), "kmac_per_1000_samples": 1 / own}.get(key, Fraction(1))
    yield _Way(usual)
    for chroma, samples in SAMPLES_PER_PIXEL.items() if key in PER_PICTURE_AREA else ():
        per_sample = 1 / samples / (1000 if key == "kmac_per_pixel" else 1)
        if per_sample != usual:
            yield _Way(per_sample, f"per sample of the chroma format {':'.join(chroma)}")
    if FIGURES[key].of_layer == "macs":
        yield _Way(2 * usual, "in FLOPs, two for each MAC")
    if FIGURES[key].unit is BYTES:
        yield _Way(Fraction(10**6, 2**20), "with 1 MB read as 1,048,576 bytes")
