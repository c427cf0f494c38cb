"""What `watch` saw: each side, each kind of call, and the work outside both."""

from collections import Counter
from collections.abc import Mapping

from nncomplexity.document import Block, Bullets, Cell, Missing, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.watched import CallKind, Watched, WatchedSide
from nncomplexity.support.errors import listing
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells

MOST_KINDS = 12
MOST_OUTSIDE = 20
WITHHELD = Missing("withheld")


def watched_title(report: Report) -> str | None:
    if not (watched := report.watched):
        return None
    frames = f"{watched.frames:,} frame{'s' * (watched.frames != 1)}"
    sides = " and ".join(watched.sides).capitalize()
    return f"{sides}, watched over {frames} of {Size(*report.picture or (0, 0))}"


def watched_blocks(report: Report, watched: Watched, depth: int | None) -> list[Block]:
    models = {model.name: model for model in report.models}
    blocks: list[Block] = [_sides(report, watched, models), _kinds(watched)]
    if depth:
        blocks += [_modules(name, side, depth) for name, side in watched.sides.items()]
    if watched.outside:
        blocks.append(_outside(watched, depth or 1))
    rules = sorted({rule for model in report.models for rule in model.rules})
    remarks = [*watched.notes, *([f"The user's own rules counted {listing(rules)}."] if rules else [])]
    return [*blocks, Bullets("", [*_inputs(report.models[0]), *remarks, cells.convention_text(report)])]


def _inputs(model: ModelReport) -> list[str]:
    """So that a reader can hold the stated size against what the script really coded."""
    images = [shape for shape in dict.fromkeys(model.geometry.input_shapes.values()) if len(shape) > 2]
    images.sort(key=lambda shape: -shape[-1] * shape[-2])
    return (
        [f"The {model.name}'s costliest call reads {listing(map(shape_text, images), 3)}."] if images else []
    )


def _kmac(value: float | None, exact: bool, decimals: int = 3) -> Cell:
    return WITHHELD if value is None else cells.decimal(value, decimals, exact)


def _sides(report: Report, watched: Watched, models: Mapping[str, ModelReport]) -> Table:
    def column(side: WatchedSide, model: ModelReport) -> dict[str, Cell]:
        exact = model.exact
        return {
            "kMAC/pixel, worst frame seen": _kmac(side.worst_kmac_per_pixel, exact),
            "kMAC/pixel, mean": _kmac(side.mean_kmac_per_pixel, exact),
            f"kMAC per 1000 samples ({':'.join(report.chroma)}), worst": _kmac(
                model.kmac_per_1000_samples, exact, 1
            ),
            "Parameters": cells.count(side.parameters, exact),
            "Precision": f"{model.precision}, declared" if model.precision_declared else model.precision,
            "Parameter memory (MB)": cells.megabytes(model.parameter_bytes, exact, ""),
            "Temporary memory (MB)": cells.megabytes(side.memory_bytes, exact, ""),
            "Conv layers": cells.count(model.conv_layers, exact),
            "FC layers": cells.count(model.fc_layers, exact),
        }

    columns = [column(side, models[name]) for name, side in watched.sides.items()]
    rows = [[label, *(each[label] for each in columns)] for label in columns[0]]
    notes = ["These are the calls that were seen. Other pictures or settings can take a costlier path."]
    if len(columns) > 1:
        notes.append(f"A side has the parameters that it reads. Together they read {report.parameters:,}.")
    return Table(
        "Complexity of each side", ["", *map(str.capitalize, watched.sides)], rows, notes, frozenset({0})
    )


def _shown(side: WatchedSide) -> list[tuple[int, CallKind]]:
    """The costliest kinds, each with its number."""
    costliest = sorted(enumerate(side.kinds, 1), key=lambda each: -each[1].macs)[:MOST_KINDS]
    return sorted(costliest, key=lambda each: each[0])


def _kinds(watched: Watched) -> Table:
    rows: list[list[Cell]] = [
        [
            name.capitalize(),
            f"{number}. {kind.function}",
            cells.count(kind.calls),
            cells.count(kind.macs, kind.exact),
            _kmac(kind.kmac_per_pixel, kind.exact),
            cells.count(kind.parameters),
            cells.megabytes(kind.memory_bytes, kind.exact, ""),
        ]
        for name, side in watched.sides.items()
        for number, kind in _shown(side)
    ]
    more = sum(len(side.kinds) for side in watched.sides.values()) - len(rows)
    header = ["Side", "Call", "Count", "MACs per call", "kMAC/pixel", "Parameters", "Mem.T (MB)"]
    notes = [f"{more:,} cheaper kinds of call are in the JSON."] if more else []
    return Table("Kinds of call, in the order in which they first ran", header, rows, notes, grouped=True)


def _folded(module: str, depth: int) -> str:
    """The first name is the network's, and takes no level."""
    return ".".join(module.split(".")[: depth + 1]) or "(no module)"


def _modules(name: str, side: WatchedSide, depth: int) -> Table:
    shown = _shown(side)
    columns: list[Counter[str]] = [Counter() for _ in shown]
    for column, (_, kind) in zip(columns, shown, strict=True):
        for module, macs in kind.macs_by_module.items():
            column[_folded(module, depth)] += macs
    modules = dict.fromkeys(module for column in columns for module in column)
    rows: list[list[Cell]] = [
        [module, *(cells.count(column[module]) if column[module] else "" for column in columns)]
        for module in modules
    ]
    rows.append(["Total", *(cells.count(kind.macs, kind.exact) for _, kind in shown)])
    header = ["Module", *(f"Call {number}" for number, _ in shown)]
    return Table(
        f"MACs of the {name}'s calls, by module", header, rows, strong_rows=frozenset({len(rows) - 1})
    )


def _outside(watched: Watched, depth: int) -> Table:
    macs: Counter[tuple[str, str]] = Counter()
    for work in watched.outside:
        macs[work.function or "The script itself", _folded(work.module, depth)] += work.macs
    listed = macs.most_common(MOST_OUTSIDE)
    rows: list[list[Cell]] = [[*place, cells.count(amount)] for place, amount in listed]
    if rest := watched.outside_macs - sum(amount for _, amount in listed):
        rows.append([f"{len(macs) - len(listed):,} more", "", cells.count(rest)])
    rows.append(["Total", "", cells.count(watched.outside_macs, watched.outside_exact)])
    note = (
        "This is over the whole run, and is in no figure above. If some of it belongs to the codec, name a "
    )
    note += "function that includes it with --encoder or --decoder."
    return Table(
        "Work outside both sides", ["Function", "Module", "MACs"], rows, [note], frozenset({len(rows) - 1})
    )
