"""Limits, as people write them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from nncomplexity.graph import ElementType
from nncomplexity.graph.tensors import parse_precision
from nncomplexity.report.figures import BYTES, COUNT, FIGURES
from nncomplexity.support.errors import InputError, suggestion

NUMBER = re.compile(r"\+?((?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[+-]?\d{1,2})?)([a-z/%]*)", re.ASCII)
THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?([a-z].*)?")
LIMITED = ["precision", *(key for key, metric in FIGURES.items() if metric.example)]
JSON_NAMES = {
    "worst_kmac_per_pixel": "kmac_per_pixel",
    "line_buffer_bytes": "line_buffer",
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
            raise InputError(
                f"{where}'{key}' is not a figure that can be limited. {suggestion(name, LIMITED)}"
            )
        limits.append(Limit(metric, parse_limit(metric, value, where), model))
    return limits


def typed_pairs(texts: Iterable[str], option: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        key, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"{option} '{text}' has no value. Write it as {option} kmac_per_pixel=17.")
        yield key.strip(), value


def typed_limits(texts: Iterable[str], models: Sequence[str]) -> list[Limit]:
    pairs = typed_pairs(texts, "--max")
    return [limit for key, value in pairs for limit in read_limits({key: value}, models, "--max ")]


def metric_named(key: str) -> str | None:
    name = key.strip().lower().replace("-", "_")
    return name if name in LIMITED else JSON_NAMES.get(name)


def _flattened(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(prefix + key, value)]
        )


def parse_limit(metric: str, value: object, where: str) -> Fraction | ElementType:
    if metric == "precision":
        return parse_precision(str(value), f"{where}precision")
    number, factor = number_and_factor(metric, value, where)
    return Fraction(number) * factor


def number_and_factor(metric: str, value: object, where: str) -> tuple[str, int]:
    """`1.5M` is "1.5" and 1,000,000."""
    unit = FIGURES[metric].unit
    text = re.sub(r"[\s_']", "", str(value).lower())
    # 16,897 is a decimal in half the world, so a comma groups thousands only in a figure that is whole.
    if unit in (COUNT, BYTES) and THOUSANDS.fullmatch(text):
        text = text.replace(",", "") if text.count(",") > 1 or text[-1].isdigit() else text
    match = NUMBER.fullmatch(text)
    if not match or match[2] not in unit.suffixes:
        raise InputError(
            f"{where}{metric} = {value!r} is not valid. Give a number that is not negative, with a "
            f"decimal point, as in {metric} = {FIGURES[metric].example}."
        )
    return match[1], unit.suffixes[match[2]]


def parse_tolerance(value: object, where: str) -> Fraction:
    match = NUMBER.fullmatch(str(value).replace(" ", ""))
    if not match or (match[2] != "%" and Fraction(match[1]) != 0):
        raise InputError(f"{where} '{value}' is not a percentage. Write it as 2% or 0.5%.")
    return Fraction(match[1]) / 100
