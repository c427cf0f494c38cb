"""The table of figures. Limits, worst cases, baselines, comparisons and the views all read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, Case, ModelReport, Report
from nncomplexity.report.geometry import for_each_picture

EVERY_MODEL = "all models"
Exact = int | Fraction | None
PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


class Unit(NamedTuple):
    suffixes: Mapping[str, int]
    """What may follow a number that a user types, and its factor."""
    decimals: int = 0
    shown_as: str = ""
    shown_per: int = 1


COUNT = Unit(PREFIXES)
BYTES = Unit(
    {
        **{prefix + unit: factor for prefix, factor in PREFIXES.items() for unit in ("", "b")},
        **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
        "bytes": 1,
    },
    decimals=2,
    shown_as="MB",
    shown_per=10**6,
)
MILLISECONDS = Unit({"": 1, "ms": 1, "s": 1000, "min": 60_000}, 1, "ms")


@dataclass(frozen=True)
class Metric:
    title: str
    unit: Unit
    of_model: Callable[[ModelReport], Any]
    """None where the figure is not known."""
    combined: Literal["case", "sum", "largest"] = "case"
    """Over several models: that of the costliest case, the sum over all, or the largest."""
    example: str = ""
    """A limit, as a proposal would state it. A figure without one cannot be limited."""
    of_report: Callable[[Report], Any] | None = None
    """Where a report states the figure itself."""
    of_layer: str = ""
    """The field of a layer that the figure is made of."""
    is_stored: bool = False
    """Whether a report keeps the worst case, with the models that then run."""
    is_guarded: bool = False
    """Whether a baseline limits its growth."""
    is_compared: bool = True
    is_per_picture: bool = False
    is_per_pixel: bool = False


def _per_pixel(model: ModelReport, divisor: Fraction | int) -> Exact:
    macs = model.exact_macs_per_pixel
    return macs and macs / divisor


def _time(device: str, per: str, example: str) -> Metric:
    return Metric(
        f"{device.upper()} time per {per}",
        MILLISECONDS,
        lambda model: getattr(getattr(model.measured, device, None), f"{per}_ms", None),
        example=example,
        is_stored=per == "picture",
        is_compared=per == "picture",
        is_per_picture=per == "picture",
    )


def _total(title: str, field: str, example: str, **more: Any) -> Metric:
    return Metric(title, COUNT, attrgetter(field), "sum", example, attrgetter(field), **more)


FIGURES = {
    "kmac_per_1000_samples": Metric(
        "kMAC per 1000 samples",
        Unit({"": 1, "k": 1000, "kmac": 1}, 1),
        lambda model: _per_pixel(model, SAMPLES_PER_PIXEL[model.geometry.chroma]),
        example="11300",
        of_report=attrgetter("kmac_per_1000_samples"),
        of_layer="macs",
        is_per_pixel=True,
    ),
    "kmac_per_pixel": Metric(
        "kMAC/pixel",
        Unit({"": 1, "kmac": 1, "kmac/pixel": 1}, 3),
        lambda model: _per_pixel(model, 1000),
        example="17",
        of_report=attrgetter("kmac_per_pixel"),
        of_layer="macs",
        is_stored=True,
        is_guarded=True,
        is_per_pixel=True,
    ),
    "kmac_per_pixel_frame": Metric(
        "kMAC/pixel on whole frames",
        Unit({"": 1}, 3),
        # A model that can only run on blocks does so on either basis.
        lambda model: model.kmac_per_pixel_frame or model.kmac_per_pixel,
        is_stored=True,
        is_compared=False,
        is_per_pixel=True,
    ),
    "mean_kmac_per_pixel": Metric(
        "Mean kMAC/pixel",
        Unit({"": 1, "kmac": 1, "kmac/pixel": 1}, 3),
        lambda model: model.mean_macs_per_pixel and Fraction(model.mean_macs_per_pixel) / 1000,
        example="150",
        is_guarded=True,
    ),
    "parameters": _total("Parameters", "parameters", '"250k"', of_layer="parameters", is_guarded=True),
    "conv_layers": _total("Conv layers", "conv_layers", "100"),
    "fc_layers": _total("FC layers", "fc_layers", "0"),
    "memory": Metric(
        "Temporary memory",
        BYTES,
        attrgetter("memory.bytes"),
        example='"64 MB"',
        of_report=attrgetter("memory_bytes.total"),
        is_stored=True,
        is_guarded=True,
    ),
    "largest_model_memory": Metric(
        "Largest model's memory",
        BYTES,
        attrgetter("memory.bytes"),
        "largest",
        '"64 MB"',
        attrgetter("memory_bytes.largest_model"),
    ),
    "parameter_memory": Metric(
        "Parameter memory",
        BYTES,
        attrgetter("parameter_bytes"),
        "sum",
        '"500 kB"',
        lambda report: (
            report.watched.parameter_bytes
            if report.watched
            else sum(m.parameter_bytes for m in report.models)
        ),
        of_layer="parameters",
    ),
    "macs": Metric("MACs per call", COUNT, attrgetter("macs"), example='"280M"', of_layer="macs"),
    "macs_per_picture": Metric(
        "MACs per picture",
        COUNT,
        attrgetter("macs_per_picture"),
        is_stored=True,
        is_compared=False,
        is_per_picture=True,
    ),
    "traffic": Metric(
        "Traffic per picture",
        BYTES,
        attrgetter("traffic_per_picture"),
        example='"2 GB"',
        of_layer="traffic_bytes",
        is_stored=True,
        is_guarded=True,
        is_per_picture=True,
    ),
    "line_buffer": Metric(
        "Line buffers",
        BYTES,
        attrgetter("line_buffer_bytes"),
        example='"500 kB"',
        of_layer="line_buffer_bytes",
        is_stored=True,
        is_guarded=True,
    ),
    "cpu_call_ms": _time("cpu", "call", '"20 ms"'),
    "gpu_call_ms": _time("gpu", "call", '"2 ms"'),
    "cpu_picture_ms": _time("cpu", "picture", '"10 s"'),
    "gpu_picture_ms": _time("gpu", "picture", '"500 ms"'),
    "coded_size": Metric(
        "Coded size",
        BYTES,
        lambda model: model.coded_size and model.coded_size.bytes,
        "sum",
        '"200 kB"',
        of_layer="parameters",
    ),
}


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


def worst_case(
    key: str, cases: Mapping[str, Case], models: list[ModelReport], costs: Mapping[str, Any] | None = None
) -> Costliest | None:
    """The figure over several models, and those that make it up. `costs` replace the models' own."""
    metric = FIGURES[key]
    costs = costs or {model.name: metric.of_model(model) for model in models}
    if metric.combined != "case":
        cases = {EVERY_MODEL: [[model.name for model in models]]} if metric.combined == "largest" else {}
    if not metric.is_per_pixel or None in costs.values():
        return costliest(cases, costs)
    found = (costliest(cases, each) for each in for_each_picture(costs, {m.name: m.geometry for m in models}))
    return max(filter(None, found), key=lambda each: each.cost)


def figure(report: Report, key: str, model: str | None = None) -> Exact:
    """The figure of the report, or of the model that is named. None if it is not known."""
    if model is not None:
        value = next(FIGURES[key].of_model(each) for each in report.models if each.name == model)
    else:
        worst, stated = worst_case(key, report.cases, report.models), FIGURES[key].of_report
        value = worst and worst.cost
        # In a report that someone has edited, the figure that it shows is the one that holds.
        if stated and (shown := stated(report)) != (value and float(value)):
            value = shown
    return Fraction(repr(value)) if isinstance(value, float) else value
