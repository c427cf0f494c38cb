"""One report from the journals of all processes."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nncomplexity.counters.count import as_deployed
from nncomplexity.counters.layers import precision_text
from nncomplexity.report.complexity import (
    Case,
    MemoryBytes,
    ModelReport,
    Report,
    Worst,
    per_pixel_figures,
)
from nncomplexity.report.figures import FIGURES, worst_case
from nncomplexity.report.watched import DEFAULT_METHODS, SIDES, OutsideWork, Watched, WatchedSide
from nncomplexity.support.errors import InputError, listing
from nncomplexity.watching.journal import Share
from nncomplexity.watching.order import Order
from nncomplexity.watching.seen import Seen, SeenSide, raise_what_went_wrong, read_journals

MOSTLY_OUTSIDE = 3
"""A script may also run `forward`, which costs about as much as both sides, or twice the encoder."""


def report_of_journals(folder: Path, order: Order) -> Report:
    raise_what_went_wrong(folder)
    seen = read_journals(folder)
    if not seen.sides:
        raise InputError(_nothing_seen(seen, order))
    sides = {name: seen.sides[name] for name in SIDES if name in seen.sides}
    models = [_model(name, seen, order) for name in sides]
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


def _nothing_seen(seen: Seen, order: Order) -> str:
    busiest = listing(seen.busiest_outside())
    return (
        f"No call was watched: {_sought('encoder', order)}, and {_sought('decoder', order)}. "
        + (f"The work was done in {busiest}. " if busiest else "")
        + "Name the functions that code one frame with --encoder and --decoder."
        + (
            ""
            if seen.outside
            else " The command must run Python without -I, -E or -S, and pass its environment on."
        )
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


def _model(name: str, seen: Seen, order: Order) -> ModelReport:
    """The side's costliest call. Layers that only its other calls run are there too, with no calls."""
    side, fragment = seen.sides[name], _why_only_a_part(name, seen, order)
    kinds, worst = side.kinds.values(), side.costliest
    ran = {layer.name for layer in worst.layers}
    idle = [
        replace(layer, macs=0, calls=0, traffic_bytes=0)
        for layer in side.layers.values()
        if layer.name not in ran
    ]
    model = replace(
        worst,
        **_totals(side.shares.values(), order),
        exact=not (seen.lost or fragment) and all(kind.exact for kind in kinds),
        mean_macs_per_pixel=str(Fraction(side.macs, order.frames * order.picture.area)),
        memory=side.memory,
        traffic_bytes=side.traffic_bytes,
        layers=[*worst.layers, *idle],
        rules=sorted(side.rules),
        gaps=list(side.gaps),
    )
    if doubt := fragment or _why_a_call_is_no_frame(name, side, order):
        for kind in kinds:
            kind.kmac_per_pixel = None
        geometry = replace(model.geometry, blocks_per_picture=None)
        model = replace(
            model, geometry=geometry, macs_per_picture=None, **per_pixel_figures(None, model.geometry.chroma)
        )
    model.add_gaps([doubt] if doubt else [])
    return model


def _why_only_a_part(name: str, seen: Seen, order: Order) -> str | None:
    """An entropy model has a `compress` too. If the codec around it has none, the defaults find that one."""
    beside = seen.busiest_outside(seen.sides[name].networks)
    if order.names[name] or beside.total() <= MOSTLY_OUTSIDE * sum(side.macs for side in seen.sides.values()):
        return None
    functions = dict.fromkeys(kind.function for kind in seen.sides[name].kinds.values())
    return (
        f"The worst frame is withheld, because most of the network's work is not in {listing(functions)} "
        f"but in {listing(beside, 3)}. Name the functions that code one whole frame with --{name}."
    )


def _why_a_call_is_no_frame(name: str, side: SeenSide, order: Order) -> str | None:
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


def _summary(side: SeenSide, model: ModelReport) -> WatchedSide:
    kinds = list(side.kinds.values())
    return WatchedSide(
        worst_kmac_per_pixel=model.kmac_per_pixel,
        mean_kmac_per_pixel=float(Fraction(model.mean_macs_per_pixel or 0) / 1000),
        calls=sum(kind.calls for kind in kinds),
        macs=side.macs,
        parameters=model.parameters,
        memory_bytes=model.memory.bytes,
        kinds=kinds,
    )
