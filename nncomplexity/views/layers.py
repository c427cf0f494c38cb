"""Where the cost is: by layer, by module, and in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from nncomplexity.document import Block, Cell, Figure, Number, Paragraph, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.complexity import Layer, ModelReport
from nncomplexity.report.measured import LayerTime
from nncomplexity.views import cells
from nncomplexity.views.hardware import intensity
from nncomplexity.views.plots import Series, line_plot
from nncomplexity.views.probe import milliseconds, times_by_device

TOP_LEVEL = "(top level)"
ABOUT_ROWS = "Rows that several layers read stand with the layer that needs them longest."


@dataclass
class _Cost:
    """Of a layer, or the sum over several."""

    macs: int = 0
    parameters: int = 0
    traffic_bytes: int = 0
    line_buffer_bytes: int = 0
    kept_rows: int = 0
    ms: dict[str, float] = field(default_factory=dict)
    """By device."""

    def add(self, layer: Layer) -> "_Cost":
        self.macs += layer.macs
        self.parameters += layer.parameters
        self.traffic_bytes += layer.traffic_bytes
        self.line_buffer_bytes += layer.line_buffer_bytes
        self.kept_rows += layer.kept_rows
        return self

    def add_time(self, device: str, time: LayerTime) -> None:
        self.ms[device] = self.ms.get(device, 0.0) + time.ms


@dataclass
class _Module:
    whole: _Cost = field(default_factory=_Cost)
    own: _Cost = field(default_factory=_Cost)
    has_own_layers: bool = False
    children: dict[str, "_Module"] = field(default_factory=dict)


def layers_table(model: ModelReport) -> Table:
    costs = [_Cost().add(layer) for layer in model.layers]
    for device, times in times_by_device(model).items():
        for time in times:
            if time.layer is not None and time.layer < len(costs):
                costs[time.layer].add_time(device, time)
    repeats = any(layer.calls != 1 for layer in model.layers)
    names: list[list[Cell]] = [
        [layer.name, layer.operator, shape_text(layer.output), *[cells.count(layer.calls)] * repeats]
        for layer in model.layers
    ]
    table = _table(model, ["Layer", "Operator", "Output", *["Calls"] * repeats], names, costs, costs)
    return replace(table, sortable=True)


def _table(
    model: ModelReport,
    labels: list[str],
    names: Iterable[Sequence[Cell]],
    costs: Sequence[_Cost],
    outermost: Sequence[_Cost],
) -> Table:
    """The costs of each part after its names, and then the model's. The `outermost` parts do not overlap."""
    total = _Cost()
    for layer in model.layers:
        total.add(layer)
    unused = model.parameters - total.parameters
    notes = [f"{unused:,} parameters are used by no layer."] if unused else []
    notes += [ABOUT_ROWS] * bool(total.kept_rows)
    total.macs, total.parameters = model.macs, model.parameters
    total.traffic_bytes, total.line_buffer_bytes = model.traffic_bytes or 0, model.line_buffer_bytes or 0
    for device, times in times_by_device(model).items():
        if placed := sum(cost.ms.get(device, 0.0) for cost in outermost):
            total.ms[device] = sum(time.ms for time in times)
            if (rest := 1 - placed / total.ms[device]) >= 0.005:
                notes.append(f"{rest:.0%} of the time on the {device} belongs to no single row.")
    columns = [_columns(cost, model, total.ms) for cost in costs]
    last = _columns(total, model, total.ms, model.exact)
    rows = [[*own, *each.values()] for own, each in zip(names, columns, strict=True)]
    rows.append(["Total", *[""] * (len(labels) - 1), *last.values()])
    return Table(f"{labels[0]}s of {model.name}", [*labels, *last], rows, notes, frozenset({len(rows) - 1}))


def _columns(cost: _Cost, model: ModelReport, devices: Iterable[str], exact: bool = True) -> dict[str, Cell]:
    """By title. A figure that the model lacks has no column."""
    columns: dict[str, Cell] = {
        "Parameters": cells.count(cost.parameters),
        "MACs": cells.count(cost.macs, exact),
    }
    if model.kmac_per_pixel and model.macs:
        columns["kMAC/pixel"] = _part(cost.macs / model.macs, model.kmac_per_pixel, 3, exact)
    columns["Share"] = cells.share(cost.macs, model.macs)
    if traffic := model.traffic_bytes:
        columns["Traffic, MB"] = _part(cost.traffic_bytes / traffic, traffic / 1e6, 2, exact)
        columns["MACs/byte"] = intensity(cost.macs, cost.traffic_bytes) if exact else ""
    if kept := model.line_buffer_bytes:
        columns["Kept rows"] = cells.count(cost.kept_rows, exact)
        columns["Kept, kB"] = _part(cost.line_buffer_bytes / kept, kept / 1000, 1, exact)
    for device in devices:
        columns[f"{device} ms"] = milliseconds(cost.ms.get(device))
    return columns


def _part(share: float, whole: float, decimals: int, exact: bool) -> Number:
    """With the places that suit a tenth of the whole, so that a column's digits line up."""
    return replace(cells.decimal(whole / 10, decimals, exact), value=share * whole)


def modules_block(model: ModelReport, depth: int) -> Block:
    if not any(layer.module for layer in model.layers):
        return Paragraph(f"{model.name} records no module names. Its layers are listed by --layers.")
    root = _tree(model)
    parts = list(_folded(root, "", depth))
    names, costs = ([name] for name, _, _ in parts), [cost for _, cost, _ in parts]
    table = _table(model, ["Module"], names, costs, [cost for _, cost, level in parts if not level])
    levels = [*(level for *_, level in parts), 0]
    notes = ["A module's figures include those of the rows that are indented below it."] * any(levels)
    return replace(table, levels=levels if any(levels) else (), notes=[*notes, *table.notes])


def _tree(model: ModelReport) -> _Module:
    root = _Module()
    for layer in model.layers:
        module = root
        for part in (layer.module or TOP_LEVEL).split("."):
            module = module.children.setdefault(part, _Module())
            module.whole.add(layer)
        module.own.add(layer)
        module.has_own_layers = True
    for device, times in times_by_device(model).items():
        for time in (time for time in times if time.module is not None):
            module = root
            # A module that has no row, such as a ReLU, stands with the nearest one around it.
            for part in (time.module or TOP_LEVEL).split("."):
                if part not in module.children:
                    break
                module = module.children[part]
                module.whole.add_time(device, time)
            module.own.add_time(device, time)
    return root


def _folded(parent: _Module, prefix: str, depth: int, level: int = 0) -> Iterator[tuple[str, _Cost, int]]:
    """A module that only wraps another shares its row. The rows below a module add up to it."""
    for name, module in parent.children.items():
        cost = module.whole
        while len(module.children) == 1 and not module.has_own_layers:
            ((inner, module),) = module.children.items()
            name = f"{name}.{inner}"
        is_whole = len(parent.children) == 1 and not prefix and module.children
        if not is_whole:  # Else it would only repeat the total.
            yield prefix + name, cost, level
        if is_whole or (level + 1 < depth and module.children):
            below = level + (not is_whole)
            yield from _folded(module, f"{prefix}{name}.", depth, below)
            if module.has_own_layers:
                yield f"{prefix}{name} (its own layers)", module.own, below


def live_table(model: ModelReport) -> Table:
    memory = model.memory
    rows: list[list[Cell]] = [
        [t.name, shape_text(t.shape), cells.megabytes(t.bytes, unit="")] for t in memory.live
    ]
    if more := memory.live_count - len(memory.live):
        rest = memory.bytes - sum(tensor.bytes for tensor in memory.live)
        rows.append([f"{more:,} more", "", cells.megabytes(rest, unit="")])
    rows.append(["Total", "", cells.megabytes(memory.bytes, model.exact, "")])
    title = f"Live in {model.name} at the peak" + (f", while {memory.node} runs" if memory.node else "")
    return Table(title, ["Tensor", "Shape", "MB"], rows, strong_rows=frozenset({len(rows) - 1}))


def memory_figure(model: ModelReport) -> Figure:
    curve = model.memory.curve
    places = [index * model.memory.nodes / len(curve) for index in range(len(curve) + 1)]
    series = Series("", places, [size / 1e6 for size in [*curve, *curve[-1:]]])
    return line_plot(f"Temporary memory of {model.name} over one call", "Node", "MB", [series], steps=True)
