"""One report from the journals of all processes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nncomplexity.counters.count import as_deployed
from nncomplexity.counters.layers import precision_text
from nncomplexity.report.complexity import (
    Case,
    Layer,
    Memory,
    MemoryBytes,
    ModelReport,
    Report,
    Worst,
    per_pixel_figures,
)
from nncomplexity.report.figures import FIGURES, worst_case
from nncomplexity.report.watched import DEFAULT_METHODS, SIDES, CallKind, OutsideWork, Watched, WatchedSide
from nncomplexity.support.errors import InputError, listing
from nncomplexity.watching.journal import Beside, Called, Counted, Pending, Remark, Share, journals_in
from nncomplexity.watching.order import Order

PLACES = re.compile(r"\(at .*?\) ")
KILLED = (
    "A process was killed, or was still running, before all its work was counted. "
    "Let each worker return its result or end by itself."
)


@dataclass
class _Side:
    """Of all its calls, a side keeps only what the report shows."""

    costliest: ModelReport
    memory: Memory
    kinds: dict[str, CallKind] = field(default_factory=dict)
    shares: dict[str, Share] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)
    gaps: dict[str, None] = field(default_factory=dict)
    rules: set[str] = field(default_factory=set)
    largest_tensor: int = 0
    traffic_bytes: int = 0

    def add(self, line: Counted) -> CallKind:
        model = line.model
        self.costliest = max(self.costliest, model, key=lambda each: each.macs)
        self.memory = max(self.memory, model.memory, key=lambda each: each.bytes)
        self.shares |= line.shares
        self.layers = {
            layer.name: layer for layer in reversed(model.layers) if layer.parameters
        } | self.layers
        self.gaps |= dict.fromkeys(model.gaps)
        self.rules.update(model.rules)
        self.largest_tensor = max(self.largest_tensor, line.largest_tensor)
        self.traffic_bytes = max(self.traffic_bytes, model.traffic_bytes or 0)
        by_module: Counter[str] = Counter()
        for layer in model.layers:
            by_module[layer.module] += layer.macs
        new = CallKind(
            function=line.function,
            calls=0,
            macs=model.macs,
            kmac_per_pixel=model.kmac_per_pixel,
            parameters=model.parameters,
            memory_bytes=0,
            exact=model.exact,
            macs_by_module=dict(+by_module),
        )
        kind = self.kinds.setdefault(line.kind, new)
        kind.memory_bytes = max(kind.memory_bytes, model.memory.bytes)
        return kind


@dataclass
class _Seen:
    sides: dict[str, _Side] = field(default_factory=dict)
    outside: Counter[tuple[str, str]] = field(default_factory=Counter)
    outside_gaps: dict[str, str] = field(default_factory=dict)
    """One for each cause, wherever it occurred."""
    notes: dict[str, None] = field(default_factory=dict)
    lost: dict[str, None] = field(default_factory=dict)
    """Why any figure may lack work."""


def raise_what_went_wrong(folder: Path) -> None:
    for line in (line for journal in journals_in(folder) for line in journal):
        if isinstance(line, Remark) and line.level in ("refusal", "fault"):
            raise (InputError if line.level == "refusal" else RuntimeError)(line.text)


def _read(folder: Path) -> _Seen:
    seen, kinds = _Seen(), {}
    for journal in journals_in(folder):
        has_work = False
        for line in journal:
            match line:
                case Counted(model=model):
                    kinds[line.kind] = seen.sides.setdefault(line.side, _Side(model, model.memory)).add(line)
                case Called():
                    kinds[line.kind].calls += 1
                case Beside():
                    seen.outside.update({(each.function, each.module): each.macs for each in line.work})
                    seen.outside_gaps |= {PLACES.sub("", gap): gap for gap in line.gaps}
                case Remark():
                    (seen.notes if line.level == "note" else seen.lost)[line.text] = None
                case Pending():
                    has_work = line.has_work
        if has_work:
            seen.lost[KILLED] = None
    return seen


def report_of_journals(folder: Path, order: Order) -> Report:
    raise_what_went_wrong(folder)
    seen = _read(folder)
    if not seen.sides:
        raise InputError(_nothing_seen(seen, order))
    sides = {name: seen.sides[name] for name in SIDES if name in seen.sides}
    models = [_model(name, side, order, is_whole=not seen.lost) for name, side in sides.items()]
    gaps = [*seen.lost, *(f"{model.name}: {gap}" for model in models for gap in model.gaps)]
    gaps += [f"Outside both sides: {gap}" for gap in seen.outside_gaps.values()]
    for name in (name for name in SIDES if name not in sides):
        absence = f"No call of the {name} was seen: {_sought(name, order)}. Name it with --{name}."
        gaps.append(absence) if order.names[name] else seen.notes.setdefault(absence)
    totals = _totals(
        {key: share for side in sides.values() for key, share in side.shares.items()}.values(), order
    )
    summaries = {model.name: _summary(sides[model.name], model) for model in models}
    cases: dict[str, Case] = {name: [name] for name in sides}
    found = {key: worst_case(key, cases, models) for key, metric in FIGURES.items() if metric.is_stored}
    per_pixel, memory = found["kmac_per_pixel"], max(model.memory.bytes for model in models)
    return Report(
        convention=order.settings.convention,
        **per_pixel_figures(per_pixel and 1000 * per_pixel.cost, models[0].geometry.chroma),
        **{key: totals[key] for key in ("parameters", "precision", "conv_layers", "fc_layers")},
        memory_bytes=MemoryBytes(memory, memory),
        picture=order.picture,
        chroma=models[0].geometry.chroma,
        cases=cases,
        worst={
            key: Worst(each.cost if isinstance(each.cost, int) else float(each.cost), each.case, each.models)
            for key, each in found.items()
            if each and key != "kmac_per_pixel_frame"
        },
        gaps=gaps,
        models=models,
        watched=Watched(
            frames=order.frames,
            encoder=summaries.get("encoder"),
            decoder=summaries.get("decoder"),
            outside_macs=seen.outside.total(),
            outside_exact=not (seen.outside_gaps or seen.lost),
            outside=[OutsideWork(*place, macs) for place, macs in seen.outside.items()],
            parameter_bytes=-(-totals["parameter_bits"] // 8),
            notes=list(seen.notes),
        ),
    )


def _sought(side: str, order: Order) -> str:
    names = order.names[side]
    sought = " or ".join(names) or f"{' or '.join(DEFAULT_METHODS[side])} method of a module"
    return f"no {sought} used PyTorch"


def _nothing_seen(seen: _Seen, order: Order) -> str:
    macs: Counter[str] = Counter()
    for (function, _), amount in seen.outside.items():
        macs[function] += amount
    busiest = listing(function for function, _ in macs.most_common() if function)
    return (
        f"No call was watched: {_sought('encoder', order)}, and {_sought('decoder', order)}. "
        + (f"The work was done in {busiest}. " if busiest else "")
        + "Name the functions that code one frame with --encoder and --decoder."
        + ("" if macs else " The command must run Python without -I, -E or -S, and pass its environment on.")
    )


def _totals(shares: Iterable[Share], order: Order) -> dict[str, Any]:
    shares = list(shares)
    weights: Counter[str] = Counter()
    for share in shares:
        weights.update(share.weights_by_precision)
    deployed = as_deployed(weights, order.settings.precision)
    sums = ("parameters", "parameter_bits", "conv_layers", "fc_layers")
    totals = {key: sum(getattr(share, key) for share in shares) for key in sums}
    return {**totals, "weights_by_precision": deployed, "precision": precision_text([deployed])}


def _model(name: str, side: _Side, order: Order, is_whole: bool) -> ModelReport:
    """The side's costliest call. Layers that only its other calls run are there too, with no calls."""
    kinds, worst = side.kinds.values(), side.costliest
    ran = {layer.name for layer in worst.layers}
    idle = [
        replace(layer, macs=0, calls=0, traffic_bytes=0)
        for layer in side.layers.values()
        if layer.name not in ran
    ]
    macs = sum(kind.macs * kind.calls for kind in kinds)
    model = replace(
        worst,
        **_totals(side.shares.values(), order),
        exact=is_whole and all(kind.exact for kind in kinds),
        mean_macs_per_pixel=str(Fraction(macs, order.frames * order.picture.area)),
        memory=side.memory,
        traffic_bytes=side.traffic_bytes,
        layers=[*worst.layers, *idle],
        rules=sorted(side.rules),
        gaps=list(side.gaps),
    )
    if doubt := _why_a_call_is_no_frame(name, side, order):
        for kind in kinds:
            kind.kmac_per_pixel = None
        geometry = replace(model.geometry, blocks_per_picture=None)
        model = replace(
            model, geometry=geometry, macs_per_picture=None, **per_pixel_figures(None, model.geometry.chroma)
        )
    model.add_gaps([doubt] if doubt else [])
    return model


def _why_a_call_is_no_frame(name: str, side: _Side, order: Order) -> str | None:
    calls: Counter[str] = Counter()
    for kind in side.kinds.values():
        calls[kind.function] += kind.calls
    if calls.total() != order.frames:
        each = listing(f"{function} {times:,}" for function, times in calls.items())
        return (
            f"The worst frame is withheld, because the number of calls ({each}) is not that of the frames "
            f"({order.frames:,}). Name the function that codes one whole frame with --{name}, or correct "
            "--frames, which the mean relies on."
        )
    if side.largest_tensor < order.picture.area and not side.gaps:
        return (
            f"The worst frame is withheld, because no tensor in these calls can hold a {order.picture} "
            f"picture. Name the function that codes one whole frame with --{name}, or correct --input, which "
            "the mean relies on."
        )
    return None


def _summary(side: _Side, model: ModelReport) -> WatchedSide:
    kinds = list(side.kinds.values())
    return WatchedSide(
        worst_kmac_per_pixel=model.kmac_per_pixel,
        mean_kmac_per_pixel=float(Fraction(model.mean_macs_per_pixel or 0) / 1000),
        calls=sum(kind.calls for kind in kinds),
        macs=sum(kind.macs * kind.calls for kind in kinds),
        parameters=model.parameters,
        memory_bytes=model.memory.bytes,
        kinds=kinds,
    )
