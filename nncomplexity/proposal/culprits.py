"""The parts of a model that make up a figure, or its growth, in the figure's own unit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct

from nncomplexity.proposal.changes import layer_changes
from nncomplexity.report.complexity import Layer, Report
from nncomplexity.report.figures import FIGURES

MOST_NAMED = 3
OPENED_SHARE = Fraction(2, 3)
"""A module with more than this share says too little, so its parts are named instead."""


class Culprit(Struct):
    """A module, `count` alike ones with `*` for their numbers, a layer or, for memory, a tensor."""

    model: str
    name: str
    amount: int | float
    figure: str
    """The figure in whose unit `amount` is."""
    count: int = 1


class _Cost(NamedTuple):
    path: tuple[str, ...]
    amount: int


def culprits(key: str, report: Report, runs: Mapping[str, int], baseline: Report | None) -> list[Culprit]:
    """`runs` says how often each model counts in the figure. With a baseline, only growth is blamed."""
    metric = FIGURES[key]
    changes = layer_changes(baseline, report, metric.of_layer) if baseline and metric.of_layer else []
    found = []
    for model in (model for model in report.models if runs.get(model.name)):
        if key in ("memory", "largest_model_memory"):
            found += [Culprit(model.name, each.name, each.bytes, key) for each in model.memory.live]
        if not (field := metric.of_layer):
            continue
        costs = [_Cost(_path(layer), getattr(layer, field) or 0) for layer in model.layers]
        # Parameters differ in their size, stored or coded, so those figures are explained in parameters.
        unit, total = "parameters" if field == "parameters" else key, sum(cost.amount for cost in costs)
        scale = Fraction(FIGURES[unit].of_model(model) * runs[model.name]) / (total or 1)
        if baseline:
            own = (change for change in changes if change.model == model.name)
            costs = [_Cost(_path(change.layer), change.growth(field)) for change in own]
        for name, count, amount in parts(costs):
            found.append(Culprit(model.name, name, plain_number(amount * scale), unit, count))
    found.sort(key=lambda culprit: -culprit.amount)
    return [culprit for culprit in found[:MOST_NAMED] if culprit.amount > 0]


def plain_number(value: int | Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def _path(layer: Layer) -> tuple[str, ...]:
    return tuple(layer.module.split(".")) if layer.module else (layer.name,)


def parts(costs: Iterable[_Cost]) -> Iterator[tuple[str, int, int]]:
    """Name, count and amount of each part. Modules that differ only in a number and cost the same are one."""
    modules: dict[tuple[str, ...], list[_Cost]] = {(): list(costs)}
    total = sum(cost.amount for cost in modules[()])
    closed: Counter[tuple[str, ...]] = Counter()
    while modules:
        parent, inside = modules.popitem()
        children = defaultdict(list)
        for cost in inside:
            children[cost.path[: len(parent) + 1]].append(cost)
        for path, members in children.items():
            amount = sum(cost.amount for cost in members)
            has_parts = any(len(cost.path) > len(path) for cost in members)
            if has_parts and amount > OPENED_SHARE * total:
                modules[path] = members
            else:
                closed[path] += amount
    families = defaultdict(list)
    for path, amount in closed.items():
        families[".".join((*path[:-1], re.sub(r"\d+", "*", path[-1]))), amount].append(path)
    sharing = Counter(pattern for pattern, _ in families)
    for (pattern, amount), paths in families.items():
        first, last = ".".join(paths[0]), ".".join(paths[-1])
        is_clear = pattern != "*" and sharing[pattern] == 1
        name = first if len(paths) == 1 else pattern if is_clear else f"from {first} to {last}"
        yield name, len(paths), amount * len(paths)
