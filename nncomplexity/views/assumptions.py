"""The words for what geometry assumed."""

from nncomplexity.document import Cell
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.geometry import UPSAMPLING, Assumption, Geometry
from nncomplexity.views import cells
from nncomplexity.views.wording import said_once


def assumption_text(assumption: Assumption) -> str:
    return f"{str(assumption)[:-1]} (see {assumption.option})." if assumption.option else str(assumption)


def chroma_text(geometry: Geometry) -> str:
    """Empty if the format was stated, or if no figure depends on it."""
    if not (geometry.covered and geometry.chroma_reason):
        return ""
    return f"The chroma format is {':'.join(geometry.chroma)} {geometry.chroma_reason} (see --chroma)."


def as_420(report: Report) -> Cell | None:
    """The figure per sample of three full-size planes, if they are 4:2:0 with upsampled chroma."""
    if report.kmac_per_1000_samples is None or not all(m.geometry.may_be_420 for m in report.models):
        return None
    return cells.decimal(report.kmac_per_1000_samples * UPSAMPLING, 1, report.exact)


def as_420_text(report: Report) -> str:
    return "" if (figure := as_420(report)) is None else f"as 4:4:4; {figure} as upsampled 4:2:0"


def gate_assumptions(report: Report) -> list[str]:
    def sentences(model: ModelReport) -> list[str]:
        return [*map(assumption_text, model.geometry.assumed), chroma_text(model.geometry)]

    return said_once({model.name: sentences(model) for model in report.models})
