"""What differs between two reports."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec import Struct

from nncomplexity.report.base import WithGaps
from nncomplexity.report.complexity import SCHEMA, Layer, ModelReport, Report
from nncomplexity.report.figures import FIGURES, figure
from nncomplexity.support.sizes import Size

DECISIVE = ("kmac_per_1000_samples", "kmac_per_pixel", "mean_kmac_per_pixel", "macs", "parameters")
"""The totals in which identical reports agree."""


class LayerChange(Struct):
    model: str
    before: Layer | None
    after: Layer | None

    def growth(self, field: str) -> int:
        return int((getattr(self.after, field, 0) or 0) - (getattr(self.before, field, 0) or 0))

    @property
    def layer(self) -> Layer:
        layer = self.after or self.before
        assert layer
        return layer

    @property
    def name(self) -> str:
        return " → ".join(dict.fromkeys(layer.name for layer in (self.before, self.after) if layer))


class Total(Struct):
    before: int | float | str | None
    after: int | float | str | None


class Difference(WithGaps, kw_only=True):
    schema: int = SCHEMA
    identical: bool
    """Whether MACs and parameters agree, in total and layer by layer."""
    names: tuple[str, str]
    exact: tuple[bool, bool]
    totals: dict[str, Total]
    models: dict[str, dict[str, Total]]
    """Where a side has several models: each model that changed, with the figures that did."""
    layers: list[LayerChange]
    unlike: list[str]
    """Where the two were not counted in the same way."""
    notes: list[str] = []


def difference(before: Report, after: Report, names: tuple[str, str]) -> Difference:
    totals = _totals(partial(figure, before), partial(figure, after))
    totals["precision"] = Total(before.precision, after.precision)
    layers = layer_changes(before, after)
    gaps = [
        f"{name}: {gap}" for name, report in zip(names, (before, after), strict=True) for gap in report.gaps
    ]
    agree = all(figure(before, metric) == figure(after, metric) for metric in DECISIVE)
    return Difference(
        identical=before.exact and after.exact and agree and not layers,
        names=names,
        exact=(before.exact, after.exact),
        totals=totals,
        models=_changed_models(before, after, {change.model for change in layers}),
        layers=layers,
        unlike=unlike(before, after),
        notes=[*dict.fromkeys(note for model in (*before.models, *after.models) for note in model.notes)],
        gaps=gaps,
    )


def _totals(before: Callable[[str], Any], after: Callable[[str], Any]) -> dict[str, Total]:
    pairs = {key: (before(key), after(key)) for key, metric in FIGURES.items() if metric.is_compared}
    return {
        key: Total(*(float(value) if isinstance(value, Fraction) else value for value in pair))
        for key, pair in pairs.items()
        if pair != (None, None)
    }


def _changed_models(
    before: Report, after: Report, with_other_layers: set[str]
) -> dict[str, dict[str, Total]]:
    def figures_of(model: ModelReport | None) -> Callable[[str], Any]:
        return lambda key: (
            FIGURES[key].of_model(model) if model and FIGURES[key].combined != "largest" else None
        )

    changed = {}
    for old, new in paired_models(before, after) if len(before.models) + len(after.models) > 2 else ():
        name = new.name if new else old.name if old else ""
        totals = _totals(figures_of(old), figures_of(new))
        totals["precision"] = Total(*(model.precision if model else None for model in (old, new)))
        if (
            totals := {key: t for key, t in totals.items() if t.before != t.after}
        ) or name in with_other_layers:
            changed[name] = totals
    return changed


def paired_models(before: Report, after: Report) -> list[tuple[ModelReport | None, ModelReport | None]]:
    if len(before.models) == len(after.models) == 1:
        return [(before.models[0], after.models[0])]
    old, new = ({model.name: model for model in report.models} for report in (before, after))
    return [(old.get(name), new.get(name)) for name in {**old, **new}]


def unlike(before: Report, after: Report) -> list[str]:
    """The settings in which two reports differ, each as `name (before, after)`."""
    pairs: list[tuple[str, object, object]] = [("convention", before.convention, after.convention)]
    pairs.append(("chroma format", before.chroma, after.chroma))
    pictures = [report.picture and Size(*report.picture) for report in (before, after)]
    pairs.append(("picture", pictures[0], pictures[1]))
    for old, new in paired_models(before, after):
        if old and new:
            owner = f" of {new.name}" if len(after.models) > 1 else ""
            settings = [_settings(old), _settings(new)]
            pairs += [
                (f"{key}{owner}", settings[0].get(key), settings[1].get(key))
                for key in settings[0] | settings[1]
            ]
    return [f"{name} ({old or 'none'}, then {new or 'none'})" for name, old, new in pairs if old != new]


def _settings(model: ModelReport) -> dict[str, object]:
    geometry = model.geometry
    return {
        **geometry.options,
        "block": geometry.block and Size(*geometry.block),
        "extension": geometry.extension,
        "batch": geometry.batch,
        "frames": geometry.frames,
        "sparse": model.sparse,
        "scope": model.scope,
    }


def layer_changes(before: Report, after: Report, *more: str) -> list[LayerChange]:
    """In MACs, parameters and `more` fields of a layer. The largest change first."""
    changes, costs = [], attrgetter("macs", "parameters", *more)
    for old, new in paired_models(before, after):
        name = new.name if new else old.name if old else ""
        layers = [
            [each for each in model.layers if any(costs(each))] if model else [] for model in (old, new)
        ]
        pairs = _unmatched(layers[0], layers[1], costs)
        changes += [LayerChange(name, *pair) for pair in pairs]
    return sorted(
        changes, key=lambda change: (-abs(change.growth("macs")), -abs(change.growth("parameters")))
    )


def _unmatched(
    old: Sequence[Layer], new: Sequence[Layer], costs: Callable[[Layer], Hashable]
) -> list[tuple[Layer | None, Layer | None]]:
    """Pairs layers by the surest sign first. Names that an exporter numbers move when a layer is added."""
    signs: list[Callable[[Layer], Hashable]] = [
        lambda layer: (layer.name, costs(layer)),
        lambda layer: (layer.name, layer.module) if layer.module else id(layer),
        costs,
        lambda layer: (layer.module, layer.operator) if layer.module else id(layer),
        lambda layer: layer.name,
    ]
    pairs: list[tuple[Layer | None, Layer | None]] = []
    for sign in signs:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, layer in enumerate(old):
            waiting[sign(layer)].append(index)
        matches = [queue.popleft() if (queue := waiting.get(sign(layer))) else None for layer in new]
        pairs += [(old[index], layer) for index, layer in zip(matches, new, strict=True) if index is not None]
        taken = set(matches)
        old = [layer for index, layer in enumerate(old) if index not in taken]
        new = [layer for index, layer in zip(matches, new, strict=True) if index is None]
    if len(old) == len(new):
        pairs += zip(old, new, strict=True)
    else:
        pairs += [*((layer, None) for layer in old), *((None, layer) for layer in new)]
    return [(a, b) for a, b in pairs if not (a and b and costs(a) == costs(b))]
