"""The result of `compare`: a row for each variant, and BD-rate against kMAC/pixel."""

from collections.abc import Iterator
from typing import Any

from nncomplexity.document import Block, Bullets, Cell, Document, Missing, Number, Paragraph, Table
from nncomplexity.report.comparison import Variants
from nncomplexity.report.figures import FIGURES
from nncomplexity.report.results import CONFIGURATIONS, MEASURES, PLANES
from nncomplexity.support.sizes import Size
from nncomplexity.views import cells
from nncomplexity.views.trade_offs import TradeOff, trade_off_plot

ALWAYS_SHOWN = ("kmac_per_pixel", "parameters", "memory")
MEASURED = ("cpu_picture_ms", "gpu_picture_ms", "coded_size")
WIDE_FORMATS = ("html", "xlsx", "csv")
TIMES = ("enc_time", "dec_time")


def comparison_document(variants: Variants, format: str) -> Document:
    blocks: list[Block] = [_figures_table(variants, format in WIDE_FORMATS)]
    if variants.limits:
        blocks.append(Paragraph(_fit_text(variants)))
    if variants.gaps:
        blocks.append(Bullets("Incomplete", variants.gaps))
    for name in CONFIGURATIONS:
        if any(name in row.bd_rate for row in variants.rows):
            blocks += _results_blocks(variants, name)
    rows: list[Any] = variants.rows
    pictures = {Size(*row.picture) for row in rows if row.picture}
    where = f" at {pictures.pop()}" if len(pictures) == 1 else ""
    return Document(f"{len(rows)} variant{'s' * (len(rows) > 1)}{where}", blocks)


def _columns(variants: Variants, is_wide: bool) -> list[str]:
    wanted = {*ALWAYS_SHOWN, *MEASURED, *variants.limits}
    known = [key for key in FIGURES if any(getattr(row, key) is not None for row in variants.rows)]
    wanted |= set() if "kmac_per_pixel" in known else {"macs"}
    return [key for key in known if key in wanted or (is_wide and FIGURES[key].is_compared)]


def _figures_table(variants: Variants, is_wide: bool) -> Table:
    columns = _columns(variants, is_wide)
    header = ["Variant"]
    for key in columns:
        header += [FIGURES[key].title, *["Change"] * (is_wide or key in ALWAYS_SHOWN[:2])]
    header += ["Precision", *["Fits"] * bool(variants.limits)]
    rows = []
    for row in variants.rows:
        line: list[Cell] = [row.name]
        for key in columns:
            value, change = getattr(row, key), row.change.get(key)
            unknown = Missing("failed" if row.failed else "n/a")
            line.append(unknown if value is None else cells.figure(key, value, row.exact))
            if is_wide or key in ALWAYS_SHOWN[:2]:
                is_shown = change is not None and row is not variants.rows[0]
                line.append(Number(change or 0.0, 1, "%", signed=True) if is_shown else "")
        line.append(getattr(row, "precision", None) or "")
        if variants.limits:
            line.append({True: "yes", False: "no", None: "unknown"}[row.fits])
        rows.append(line)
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

    def percent(value: float | None, decimals: int) -> Cell:
        return Missing("n/a") if value is None else Number(value, decimals, "%")

    rows = [
        [
            row.name + " *" * (name in row.partial),
            cells.kmac_pair(row, row.exact)[1],
            *(percent(row.bd_rate[name].get(plane), 2) for plane in PLANES),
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
    header = ["Variant", "kMAC/pixel", *(MEASURES[key] for key in (*PLANES, *TIMES))]
    yield Table(f"BD-rate, {CONFIGURATIONS[name].lower()}", header, rows, notes, sortable=True)
    points = [
        TradeOff(row.name, row.kmac_per_pixel, row.bd_rate[name]["y"])
        for row in tested
        if row.exact and row.kmac_per_pixel and row.bd_rate[name].get("y") is not None
    ]
    if points and is_alike:
        yield trade_off_plot(f"BD-rate against complexity, {CONFIGURATIONS[name].lower()}", points)
