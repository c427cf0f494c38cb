"""The figures that a budget can limit, and limits as people write them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from nncomplexity.graph import ElementType
from nncomplexity.graph.tensors import parse_precision
from nncomplexity.support.errors import InputError, suggestion

COUNTS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
BYTES = {
    **{prefix + unit: factor for prefix, factor in COUNTS.items() for unit in ("", "b")},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
    "bytes": 1,
}
MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "min": 60_000}
NUMBER = re.compile(r"\+?((?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[+-]?\d{1,2})?)([a-z/%]*)", re.ASCII)
THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?([a-z].*)?")


class Metric(NamedTuple):
    label: str
    units: Mapping[str, int]
    example: str


METRICS = {
    "kmac_per_pixel": Metric("kMAC/pixel", {"": 1, "kmac": 1, "kmac/pixel": 1}, "17"),
    "kmac_per_1000_samples": Metric("kMAC per 1000 samples", {"": 1, "k": 1000, "kmac": 1}, "11300"),
    "macs": Metric("MACs per call", COUNTS, '"280M"'),
    "parameters": Metric("Parameters", COUNTS, '"250k"'),
    "precision": Metric("Precision", {}, '"16 (I)"'),
    "conv_layers": Metric("Conv layers", {"": 1}, "100"),
    "fc_layers": Metric("FC layers", {"": 1}, "0"),
    "memory": Metric("Temporary memory", BYTES, '"64 MB"'),
    "largest_model_memory": Metric("Temporary memory of the largest model", BYTES, '"64 MB"'),
    "parameter_memory": Metric("Parameter memory", BYTES, '"500 kB"'),
    "coded_size": Metric("Coded size", BYTES, '"200 kB"'),
    "cpu_call_ms": Metric("CPU time per call", MILLISECONDS, '"20 ms"'),
    "gpu_call_ms": Metric("GPU time per call", MILLISECONDS, '"2 ms"'),
    "cpu_picture_ms": Metric("CPU time per picture", MILLISECONDS, '"10 s"'),
    "gpu_picture_ms": Metric("GPU time per picture", MILLISECONDS, '"500 ms"'),
}
JSON_NAMES = {
    "memory_bytes": "memory",
    "memory_bytes.total": "memory",
    "memory_bytes.largest_model": "largest_model_memory",
}


class Limit(NamedTuple):
    metric: str
    value: Fraction | ElementType
    model: str | None = None
    """None for the whole proposal."""


def read_limits(table: Any, models: Sequence[str], where: str) -> list[Limit]:
    """A key is a metric, or a model's name, a dot and a metric."""
    if not isinstance(table, Mapping):
        raise InputError(f"{where}must be a table of limits, such as kmac_per_pixel = 17.")
    limits = []
    for key, value in _flattened(table, ""):
        model = max((name for name in models if key.startswith(f"{name}.")), key=len, default=None)
        name = key.removeprefix(f"{model}.") if model else key
        metric = metric_named(name)
        if metric is None:
            owner, dot, last = name.rpartition(".")
            if dot and metric_named(last) and models:
                raise InputError(f"{where}'{key}' names no model. {suggestion(owner, models)}")
            raise InputError(f"{where}'{key}' is no figure that can be limited. {suggestion(name, METRICS)}")
        limits.append(Limit(metric, parse_limit(metric, value, where), model))
    return limits


def metric_named(key: str) -> str | None:
    name = key.strip().lower().replace("-", "_")
    return name if name in METRICS else JSON_NAMES.get(name)


def _flattened(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(prefix + key, value)]
        )


def parse_limit(metric: str, value: object, where: str) -> Fraction | ElementType:
    if metric == "precision":
        return parse_precision(str(value), f"{where}precision")
    text = re.sub(r"[\s_']", "", str(value).lower())
    # 16,897 is a decimal in half the world, so a comma groups thousands only in a figure that is whole.
    if not metric.startswith("kmac") and not metric.endswith("_ms") and THOUSANDS.fullmatch(text):
        text = text.replace(",", "") if text.count(",") > 1 or text[-1].isdigit() else text
    match = NUMBER.fullmatch(text)
    if not match or match[2] not in METRICS[metric].units:
        raise InputError(
            f"{where}{metric} = {value!r} is not a limit. Give a number that is not negative, with a "
            f"decimal point, as in {metric} = {METRICS[metric].example}."
        )
    return Fraction(match[1]) * METRICS[metric].units[match[2]]


def parse_tolerance(value: object, where: str) -> Fraction:
    match = NUMBER.fullmatch(str(value).replace(" ", ""))
    if not match or (match[2] != "%" and Fraction(match[1]) != 0):
        raise InputError(f"{where} '{value}' is not a percentage. Write it as 2% or 0.5%.")
    return Fraction(match[1]) / 100
