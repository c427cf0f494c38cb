"""Where the cost is: by layer, by module, and in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from nncomplexity.document import Block, Cell, Figure, Paragraph, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.complexity import Layer, ModelReport
from nncomplexity.views import cells
from nncomplexity.views.plots import Series, line_plot


@dataclass
class _Module:
    macs: int = 0
    parameters: int = 0
    has_own_layers: bool = False
    children: dict[str, "_Module"] = field(default_factory=dict)


def layers_table(model: ModelReport) -> Table:
    repeats = any(layer.calls != 1 for layer in model.layers)
    rows: list[tuple[list[Cell], Layer]] = [
        ([layer.name, layer.operator, shape_text(layer.output), *[cells.count(layer.calls)] * repeats], layer)
        for layer in model.layers
    ]
    return replace(_costs(model, ["Layer", "Operator", "Output", *["Calls"] * repeats], rows), sortable=True)


def _costs(
    model: ModelReport, labels: list[str], parts: Iterable[tuple[Sequence[Cell], Layer | _Module]]
) -> Table:
    """The costs of each part after its labels, and then the model's."""
    rows = [[*names, *_cost_cells(part, model)] for names, part in parts]
    rows.append(["Total", *[""] * (len(labels) - 1), *_cost_cells(model, model, model.exact)])
    rest = model.parameters - sum(layer.parameters for layer in model.layers)
    notes = [f"{rest:,} parameters are used by no layer."] if rest else []
    header = [*labels, "Parameters", "MACs", "Share"]
    return Table(f"{labels[0]}s of {model.name}", header, rows, notes, frozenset({len(rows) - 1}))


def _cost_cells(part: Layer | _Module | ModelReport, model: ModelReport, exact: bool = True) -> list[Cell]:
    return [cells.count(part.parameters), cells.count(part.macs, exact), cells.share(part.macs, model.macs)]


def modules_block(model: ModelReport, depth: int) -> Block:
    costly = [layer for layer in model.layers if layer.macs or layer.parameters]
    if not any(layer.module for layer in costly):
        return Paragraph(f"{model.name} records no module names. Its layers are listed by --layers.")
    root = _Module()
    for layer in costly:
        module = root
        for part in layer.module.split(".") if layer.module else ["(top level)"]:
            module = module.children.setdefault(part, _Module())
            module.macs += layer.macs
            module.parameters += layer.parameters
        module.has_own_layers = True
    parts = list(_folded(root, "", depth))
    table = _costs(model, ["Module"], (([name], module) for name, module, _ in parts))
    levels = [*(level for *_, level in parts), 0]
    notes = ["A module's figures include those of the rows that are indented below it."] * any(levels)
    return replace(table, levels=levels if any(levels) else (), notes=[*notes, *table.notes])


def _folded(parent: _Module, prefix: str, depth: int, level: int = 0) -> Iterator[tuple[str, _Module, int]]:
    """A module that only wraps another shares its row. The rows below a module add up to it."""
    for name, module in parent.children.items():
        while len(module.children) == 1 and not module.has_own_layers:
            ((inner, module),) = module.children.items()
            name = f"{name}.{inner}"
        is_whole = len(parent.children) == 1 and not prefix and module.children
        if not is_whole:  # Else it would only repeat the total.
            yield prefix + name, module, level
        if is_whole or (level + 1 < depth and module.children):
            below, children = level + (not is_whole), module.children.values()
            yield from _folded(module, f"{prefix}{name}.", depth, below)
            if module.has_own_layers:
                macs = module.macs - sum(child.macs for child in children)
                parameters = module.parameters - sum(child.parameters for child in children)
                yield f"{prefix}{name} (its own layers)", _Module(macs, parameters), below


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
