"""The exact value of each figure that budgets limit and comparisons show."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, Case, ModelReport, Report

EVERY_MODEL = "all models"
Exact = int | Fraction | None
STORED = ("parameters", "conv_layers", "fc_layers", "parameter_memory", "coded_size")
"""Figures that add over all models, whether or not they run together."""


class Costliest(NamedTuple):
    cost: Any
    case: str
    models: list[str]


def costliest(cases: Mapping[str, Case], costs: Mapping[str, Any]) -> Costliest | None:
    """None if any model's cost is None: unknown is never added as zero."""
    if None in costs.values():
        return None

    def cost_of(item: Any, adds: bool) -> tuple[Any, list[str]]:
        if isinstance(item, str):
            return costs[item], [item]
        parts = [cost_of(each, not adds) for each in item]
        if adds:
            return sum(cost for cost, _ in parts), [name for _, names in parts for name in names]
        return max(parts, key=lambda part: part[0], default=(0, []))

    totals = {name: cost_of(items, True) for name, items in (cases or {EVERY_MODEL: list(costs)}).items()}
    case = max(totals, key=lambda name: totals[name][0])
    return Costliest(totals[case][0], case, totals[case][1])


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
