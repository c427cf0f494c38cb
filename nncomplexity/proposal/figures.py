"""The exact value of each figure that budgets limit and comparisons show."""

from fractions import Fraction

from nncomplexity.proposal.worst import costliest
from nncomplexity.report import SAMPLES_PER_PIXEL, ModelReport, Report

Exact = int | Fraction | None
STORED = ("parameters", "conv_layers", "fc_layers", "parameter_memory", "coded_size")
"""Figures that add over all models, whether or not they run together."""


def of_model(model: ModelReport, metric: str) -> Exact:
    per_pixel = model.exact_macs_per_pixel
    match metric:
        case "kmac_per_pixel":
            return per_pixel and per_pixel / 1000
        case "kmac_per_1000_samples":
            return per_pixel and per_pixel / SAMPLES_PER_PIXEL[model.geometry.chroma]
        case "memory" | "largest_model_memory":
            return model.memory.bytes
        case "parameter_memory":
            return model.parameter_bytes
        case "coded_size":
            return model.coded_size.bytes if model.coded_size else None
        case "macs" | "parameters" | "conv_layers" | "fc_layers":
            return int(getattr(model, metric))
    device, _, field = metric.partition("_")
    milliseconds = getattr(getattr(model.measured, device, None), field, None)
    return None if milliseconds is None else Fraction(milliseconds)


def figure(report: Report, metric: str) -> Exact:
    """The worst case over the proposal. None if any model's figure is not known."""
    stated = {
        **{name: getattr(report, name) for name in ("parameters", "conv_layers", "fc_layers")},
        "memory": report.memory_bytes.total,
        "largest_model_memory": report.memory_bytes.largest_model,
    }
    if metric in stated:
        return int(stated[metric])
    costs = {model.name: of_model(model, metric) for model in report.models}
    worst = costliest({} if metric in STORED else report.cases, costs)
    exact: Exact = worst and worst.cost
    # In a report that someone has edited, the figure that it shows is the one that holds.
    if metric.startswith("kmac") and (shown := getattr(report, metric)) != (exact and float(exact)):
        return None if shown is None else Fraction(repr(shown))
    return exact
