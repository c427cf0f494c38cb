"""The least and the most that a figure can be, where more than one reading of the geometry remains."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from nncomplexity.options import Chroma
from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, Case, ModelReport, Report
from nncomplexity.report.figures import FIGURES, figure, worst_case
from nncomplexity.report.geometry import UPSAMPLING, Alternative, Geometry

PER_SAMPLE = "kmac_per_1000_samples"
BETWEEN_FORMATS = (
    "The limit per sample holds for 4:4:4 or RGB, but not if the chroma was upsampled from 4:2:0. "
    "Say which it is with --chroma 444 or --chroma 420."
)


class Range(NamedTuple):
    least: Fraction
    most: Fraction | None
    """None if a reading that is not listed, or not counted in full, could cost more."""


def figure_range(report: Report, key: str, name: str | None) -> Range | None:
    """Of the report, or of the model that is named. None if the figure as it stands is all there is."""
    models = [model for model in report.models if name in (None, model.name)]
    undecided = [model.geometry for model in models if model.geometry.withheld]
    if not undecided:
        value = figure(report, key, name)
        if key != PER_SAMPLE or value is None or not all(model.geometry.may_be_420 for model in models):
            return None
        return Range(Fraction(value), Fraction(value * UPSAMPLING))
    # In a proposal, one model's reading could change the picture and the chroma format of the others.
    is_shared = len(report.models) > 1 and FIGURES[key].is_per_pixel
    if is_shared and not name and any(r.scale != ("1", "1") for each in undecided for r in each.readings):
        return None
    by = "kmac_per_pixel" if is_shared else key
    values = {model.name: _values(model, by) for model in models}
    if not all(values.values()):
        return None
    cases = {} if name else report.cases
    least, most = (
        values[name][end] if name else _combined(by, cases, models, {n: v[end] for n, v in values.items()})
        for end in (0, -1)
    )
    if by != key:
        samples = sorted(SAMPLES_PER_PIXEL[each] for each in _formats(report))
        least, most = 1000 * least / samples[-1], 1000 * most / samples[0]
    is_bounded = not any(
        each.has_other_readings or not all(r.exact for r in each.readings) for each in undecided
    )
    return Range(least, most if is_bounded else None)


def _combined(
    key: str, cases: dict[str, Case], models: list[ModelReport], costs: dict[str, Fraction]
) -> Fraction:
    worst = worst_case(key, cases, models, costs)
    assert worst is not None
    return Fraction(worst.cost)


def _values(model: ModelReport, key: str) -> list[Fraction]:
    """In rising order. Empty if some reading's is not known."""
    geometry, shown = model.geometry, FIGURES[key].of_model(model)
    values = [] if shown is None else [Fraction(shown)]
    if not geometry.withheld:
        return values
    if any(key not in each.figures for each in geometry.readings) or (
        geometry.has_other_readings and not values
    ):
        return []
    values = values if geometry.has_other_readings else []
    values += [Fraction(each.figures[key]) for each in geometry.readings]
    values += [
        UPSAMPLING * Fraction(each.figures[key])
        for each in geometry.readings
        if each.may_be_420 and key == PER_SAMPLE
    ]
    return sorted(values)


def _formats(report: Report) -> set[Chroma]:
    """Those that the proposal could have."""
    geometries = [model.geometry for model in report.models]
    if not any(each.chroma_reason for each in geometries):
        return {report.chroma}
    every: Sequence[Geometry | Alternative] = [
        *geometries,
        *(r for each in geometries for r in each.readings),
    ]
    return {"420", *(each.chroma for each in every)}


def unsettled_gaps(report: Report) -> list[str]:
    """The report's gaps, less those for which each reading is listed and can be judged."""
    listed = [
        m.geometry.withheld
        for m in report.models
        if m.geometry.withheld and not m.geometry.has_other_readings
    ]
    return [gap for gap in report.gaps if not gap.endswith(tuple(listed))]
