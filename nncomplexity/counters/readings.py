"""The figures of each reading that remains, and the message that lets the user choose one."""

import shlex
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from nncomplexity.counters.count import Count
from nncomplexity.counters.paths import count_worst_case
from nncomplexity.geometry.request import Choice
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.figures import FIGURES
from nncomplexity.report.geometry import Alternative
from nncomplexity.support.sizes import Size


def report_with_readings(count: Count) -> ModelReport:
    """Withheld figures are a gap only if a picture or a block was asked for."""
    report, question = count.report(), count.placement.question
    if question is None:
        return report
    readings = [
        _alternative(choice, count_worst_case(count.model, each, count.options).report())
        for choice, each in question.readings
    ]
    listed = [_reading_text(each, readings) for each in readings]
    text = " ".join([f"Per-pixel figures are withheld, because {question.cause}.", *listed, question.advice])
    report.geometry = replace(
        report.geometry, readings=readings, has_other_readings=bool(question.advice) or not readings
    )
    if question.is_asked_for:
        report.geometry.withheld = text.strip()
        report.add_gaps([report.geometry.withheld])
    return report


def _alternative(choice: Choice, report: ModelReport) -> Alternative:
    figures = {key: metric.of_model(report) for key, metric in FIGURES.items()}
    return Alternative(
        meaning=choice.meaning,
        options=" ".join(_typed(name, value) for name, value in choice.options.items()),
        chroma=report.geometry.chroma,
        may_be_420=report.geometry.may_be_420,
        scale=report.geometry.scale,
        exact=report.exact,
        figures={key: str(Fraction(value)) for key, value in figures.items() if value is not None},
    )


def _typed(name: str, value: Any) -> str:
    if isinstance(value, Size):
        return f"--{name} {value.width}x{value.height}"
    values = value if isinstance(value, tuple) else [value]
    return " ".join(f"--{name} {shlex.quote(str(each))}" for each in values)


def _reading_text(reading: Alternative, readings: list[Alternative]) -> str:
    def shown(key: str, digits: int) -> str:
        return f"{'' if reading.exact else 'at least '}{float(Fraction(reading.figures[key])):,.{digits}f}"

    figure = f"{shown('kmac_per_pixel', 3)} kMAC/pixel"
    if any(each.chroma != reading.chroma for each in readings):
        figure += f", {shown('kmac_per_1000_samples', 1)} per 1000 samples"
    return f"If {reading.meaning}, give {reading.options} ({figure})."
