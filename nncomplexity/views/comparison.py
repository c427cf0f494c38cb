"""The result of `compare`: a row for each variant, and BD-rate against kMAC/pixel."""

from collections.abc import Container, Iterator
from typing import Any

from nncomplexity.document import Block, Bullets, Cell, Document, Missing, Number, Paragraph, Table
from nncomplexity.report.comparison import Variants
from nncomplexity.report.figures import FIGURES
from nncomplexity.report.results import CONFIGURATIONS, MEASURES
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells
from nncomplexity.views.trade_offs import TradeOff, trade_off_plot

ALWAYS_SHOWN = ("kmac_per_pixel", "parameters", "memory")
MEASURED = ("cpu_picture_ms", "gpu_picture_ms", "coded_size")
SHEETS = ("xlsx", "csv")
FIGURES_IN_A_TABLE = 4
TIMES = ("enc_time", "dec_time")


def comparison_document(variants: Variants, format: str) -> Document:
    is_sheet = format in SHEETS
    columns = _columns(variants, is_sheet)
    blocks: list[Block] = [_figures_table(variants, columns, columns if is_sheet else ALWAYS_SHOWN[:2])]
    if variants.limits:
        blocks.append(Paragraph(_fit_text(variants)))
    if variants.gaps:
        blocks.append(Bullets("Incomplete", variants.gaps))
    for name in CONFIGURATIONS:
        if any(name in row.bd_rate for row in variants.rows):
            blocks += _results_blocks(variants, name)
    others = [key for key in _columns(variants, True) if key not in columns and format == "html"]
    for start in range(0, len(others), FIGURES_IN_A_TABLE):
        keys = others[start : start + FIGURES_IN_A_TABLE]
        title = ", ".join(FIGURES[key].title for key in keys)
        blocks.append(Table(title, *_grid(variants, keys, keys), sortable=True))
    rows: list[Any] = variants.rows
    pictures = {Size(*row.picture) for row in rows if row.picture}
    where = f" at {pictures.pop()}" if len(pictures) == 1 else ""
    return Document(f"{len(rows)} variant{'s' * (len(rows) > 1)}{where}", blocks)


def _columns(variants: Variants, is_wide: bool) -> list[str]:
    wanted = {*ALWAYS_SHOWN, *MEASURED, *variants.limits}
    known = [key for key in FIGURES if any(getattr(row, key) is not None for row in variants.rows)]
    wanted |= set() if "kmac_per_pixel" in known else {"macs"}
    return [key for key in known if key in wanted or (is_wide and FIGURES[key].is_compared)]


def _grid(variants: Variants, keys: list[str], changed: Container[str]) -> tuple[list[str], list[list[Cell]]]:
    """The header and the rows. The figures in `changed` are followed by their change."""
    header = ["Variant"]
    for key in keys:
        header += [FIGURES[key].title, *["Change"] * (key in changed)]
    rows = []
    for row in variants.rows:
        line: list[Cell] = [row.name]
        for key in keys:
            value, change = getattr(row, key), None if row is variants.rows[0] else row.change.get(key)
            unknown = Missing("failed" if row.failed else "n/a")
            line.append(unknown if value is None else cells.figure(key, value, row.exact))
            if key in changed:
                line.append("" if change is None else Number(change, 1, "%", signed=True))
        rows.append(line)
    return header, rows


def _figures_table(variants: Variants, keys: list[str], changed: Container[str]) -> Table:
    header, rows = _grid(variants, keys, changed)
    header += ["Precision", *["Fits"] * bool(variants.limits)]
    for row, line in zip(variants.rows, rows, strict=True):
        line.append(getattr(row, "precision", None) or "")
        if variants.limits:
            line.append({True: "yes", False: "no", None: "unknown"}[row.fits])
    strong = frozenset(index for index, row in enumerate(variants.rows) if row.name == variants.largest_fit)
    method = f"Changes are against the first row. MACs follow the {variants.convention} convention."
    return Table("Complexity", header, rows, [method, *variants.notes], strong, sortable=True)


def _fit_text(variants: Variants) -> str:
    limits = ", ".join(
        f"{FIGURES[key].title} ≤ {cells.figure(key, limit)}"
        if not isinstance(limit, str)
        else f"{key} ≤ {limit}"
        for key, limit in variants.limits.items()
    )
    is_sure = all(row.fits is not None for row in variants.rows)
    counted = "" if is_sure else " that was counted in full"
    if variants.largest_fit is None:
        return f"No variant{counted} fits ({limits})."
    return (
        f"The largest variant{counted and counted + ' and'} that fits ({limits}) is {variants.largest_fit}."
    )


def _results_blocks(variants: Variants, name: str) -> Iterator[Block]:
    tested: list[Any] = [row for row in variants.rows if name in row.bd_rate]
    metrics = list(dict.fromkeys(metric for row in tested for metric in row.metrics[name].items()))
    main, main_title = metrics[0]

    def percent(value: float | None, decimals: int) -> Cell:
        return Missing("n/a") if value is None else Number(value, decimals, "%")

    rows = [
        [
            row.name + " *" * (name in row.partial),
            cells.kmac_pair(row, row.exact)[1],
            *(
                percent(row.bd_rate[name][key] if row.metrics[name].get(key) == title else None, 2)
                for key, title in metrics
            ),
            *(percent(row.time[name].get(time), 0) for time in TIMES),
        ]
        for row in tested
    ]
    notes = ["These are the overall means, each against the anchor of its own proposal."]
    if any(name in row.partial for row in tested):
        notes.append("* Some sequences of the test conditions were not tested.")
    is_alike = name not in variants.unlike_results
    if not is_alike:
        notes.append(
            "The variants have different anchors or sequences, so their BD-rates cannot be compared."
        )
    header = ["Variant", "kMAC/pixel", *(title for _, title in metrics), *(MEASURES[key] for key in TIMES)]
    yield Table(f"BD-rate, {CONFIGURATIONS[name].lower()}", header, rows, notes, sortable=True)
    points = [
        TradeOff(row.name, row.kmac_per_pixel, row.bd_rate[name][main])
        for row in tested
        if row.exact and row.kmac_per_pixel and row.bd_rate[name].get(main) is not None
    ]
    if points and is_alike:
        yield trade_off_plot(
            f"BD-rate against complexity, {CONFIGURATIONS[name].lower()}", points, main_title
        )
