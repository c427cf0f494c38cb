"""An outline in Graphviz's DOT language."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import count
from typing import NamedTuple

from nncomplexity.analyses.diagram.page import (
    FONT_POINTS,
    PAGE_INCHES,
    SIGNS,
    Plan,
    is_in,
    is_sign,
    lines_of,
    side_by_side,
)
from nncomplexity.document import printable
from nncomplexity.report.diagram import Box, Frame, Kind, Outline, Panel, Row

FILLS: dict[Kind, str] = {
    "input": "#ffffff",
    "output": "#ffffff",
    "convolution": "#dbe9f9",
    "matrix": "#e7def5",
    "pointwise": "#f3f3f0",
    "resampling": "#dcf0dc",
    "join": "#f3f3f0",
    "block": "#fde9cf",
    "unknown": "#fbd5d5",
}
INK, MUTED, ACCENT = "#333333", "#555555", "#9a4a00"
TERMINAL = 'shape=box style=rounded margin="0.06,0.03" width=0 height=0'
TABLE = 'border="1" color="#8a8a8a" cellborder="0" cellspacing="0" cellpadding="2"'
LETTERS_OF_NAME = 40
SHEET_INCHES = (33, 33)
"""For several drawings off a page. Programs refuse to open a PNG file that is much larger."""
SMALL = FONT_POINTS - 1.5


class Drawing(NamedTuple):
    outline: Outline
    name: str
    shares_of: str = ""
    """The model whose MACs are shown, if the outline stands for models that differ in them."""

    @property
    def panels(self) -> list[Panel]:
        return [self.outline.network, *self.outline.blocks]


def dot_source(drawings: Sequence[Drawing], inches: tuple[float, float] = PAGE_INCHES) -> str:
    """Several drawings get their names. The picture is scaled down if it is larger than `inches`."""
    panels = [panel for drawing in drawings for panel in drawing.panels]
    columns = len(panels) if side_by_side(panels) else 1
    if inches == SHEET_INCHES:
        columns = math.ceil(math.sqrt(len(panels)))
    width, height = inches
    lines = [
        "digraph network {",
        f"  // {printable(', '.join(drawing.name for drawing in drawings))}.",
        f"  graph [fontname=Arial fontsize={FONT_POINTS} bgcolor=white margin=0 pad=0.06 "
        f'nodesep=0.16 ranksep=0.18 size="{width:g},{height:.3g}" pack=14 packmode="array_it{columns}"];',
        f'  node [fontname=Arial fontsize={FONT_POINTS} shape=plain color="{INK}" penwidth=0.7];',
        f'  edge [arrowsize=0.5 penwidth=0.8 color="{INK}"];',
    ]
    numbers = count()
    for drawing in drawings:
        name = textwrap.wrap(printable(drawing.name), LETTERS_OF_NAME) if len(drawings) > 1 else []
        heading = "".join(f"<b>{_text(line)}</b><br/>" for line in name)
        for panel, tenths in zip(drawing.panels, _tenths(drawing.outline), strict=True):
            caption = heading + (_title(panel, tenths) if panel.title else _legend(drawing))
            lines += _PanelWriter(panel, next(numbers), tenths, caption).lines()
    return "\n".join([*lines, "}", ""])


def _tenths(outline: Outline) -> list[list[int]]:
    """For each panel, the share of each row."""
    network = outline.network.rows
    result = [shares([row.macs for row in network], outline.macs)]
    for block in outline.blocks:
        named = zip(network, result[0], strict=True)
        whole = sum(share for row, share in named if row.text.partition(",")[0] == block.title)
        result.append(shares([row.macs for row in block.rows], outline.macs, whole))
    return result


def shares(macs: Sequence[int], total: int, tenths: int = 1000) -> list[int]:
    """Tenths of a percent, rounded so that they add up to `tenths`: the largest remainders go up."""
    if not total or not any(macs):
        return [0] * len(macs)
    result = [each * 1000 // total for each in macs]
    order = sorted((i for i, each in enumerate(macs) if each), key=lambda i: -(macs[i] * 1000 % total))
    for turn in range(tenths - sum(result)):
        result[order[turn % len(order)]] += 1
    for _ in range(sum(result) - tenths):
        result[result.index(max(result))] -= 1
    return result


def copies_of(repeated: Row | Frame) -> str:
    return repeated.symbol or f"{repeated.count:,}"


def _percent(tenths: int) -> str:
    return f"{tenths // 10}.{tenths % 10}%"


def _legend(drawing: Drawing) -> str:
    which = "of one call" if drawing.outline.exact else "that could be counted"
    which += f"<br/>in {_text(drawing.shares_of)}" if drawing.shares_of else ""
    return _small(f"Layer, channels in→out, and share of<br/>the {drawing.outline.macs:,} MACs {which}")


def _title(panel: Panel, tenths: list[int]) -> str:
    has_width = any(re.search(r"C(?!\d)", row.channels) for row in panel.rows)
    details = f"{_percent(sum(tenths))} in all{', at C channels' * has_width}"
    return f'<font color="{ACCENT}"><b>{_text(panel.title)}</b></font><br/>{_small(details)}'


def _text(text: str) -> str:
    """Graphviz reads markup, and also replaces sequences such as \\N."""
    plain = escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;").replace("[", "&#91;")
    return plain if plain.strip() else "&nbsp;"


def _small(markup: str) -> str:
    return f'<font point-size="{SMALL}" color="{MUTED}">{markup}</font>'


def _columns(panel: Panel, ranks: list[int]) -> list[int]:
    """For each box, the first of those that it stands straight below, so that only skips bend."""
    short = [(source, reader) for source, reader in panel.edges if ranks[reader] == ranks[source] + 1]
    leaving, arriving = Counter(source for source, _ in short), Counter(reader for _, reader in short)
    columns = list(range(len(panel.boxes)))
    for source, reader in short:
        if leaving[source] == arriving[reader] == 1:
            columns[reader] = columns[source]
    return columns


class _PanelWriter:
    def __init__(self, panel: Panel, index: int, tenths: list[int], caption: str) -> None:
        self._panel, self._index, self._caption = panel, index, caption
        remaining = iter(tenths)
        self._tenths = [[next(remaining) for _ in box.rows] for box in panel.boxes]
        plan = Plan(panel)
        self._ranks, self._forms, self._columns = plan.ranks, plan.forms, _columns(panel, plan.ranks)

    def lines(self) -> Iterator[str]:
        look = (
            f'style="rounded" color="{ACCENT}" penwidth=0.7 labelloc=t'
            if self._panel.title
            else "peripheries=0 labelloc=b"
        )
        yield f"  subgraph cluster_{self._index} {{"
        yield f"    graph [label=<{self._caption}> {look} margin={14 if self._panel.title else 4}];"
        yield from self._contents(None, "    ")
        for source, reader in self._panel.edges:
            length = self._ranks[reader] - self._ranks[source]
            head = "" if self._panel.boxes[reader].rows else " arrowhead=none"
            yield f"    {self._name(source)} -> {self._name(reader)} [minlen={length}{head}];"
        yield "  }"

    def _name(self, box: int) -> str:
        return f"n{self._index}_{box}"

    def _contents(self, frame: int | None, indent: str) -> Iterator[str]:
        for index, box in enumerate(self._panel.boxes):
            if box.frame == frame:
                column = self._name(self._columns[index])
                yield f"{indent}{self._name(index)} [group={column} {self._attributes(index, box)}];"
        for index, inner in enumerate(self._panel.frames):
            if inner.parent == frame:
                copies = f"{copies_of(inner)} side by side" if inner.parallel else f"× {copies_of(inner)}"
                tenths = self._share_of(index)
                share = _small(f"&nbsp; {_percent(tenths)}") if tenths else ""
                label = f'<font color="{ACCENT}"><b>{copies}</b></font>{share}'
                yield f"{indent}subgraph cluster_{self._index}_{index} {{"
                yield (
                    f'{indent}  graph [label=<{label}> labelloc=t labeljust=l style="rounded,dashed" '
                    f'peripheries=1 color="{ACCENT}" penwidth=0.8 margin=11];'
                )
                yield from self._contents(index, f"{indent}  ")
                yield f"{indent}}}"

    def _share_of(self, frame: int) -> int:
        boxes = zip(self._panel.boxes, self._tenths, strict=True)
        return sum(sum(tenths) for box, tenths in boxes if is_in(self._panel.frames, box.frame, frame))

    def _attributes(self, index: int, box: Box) -> str:
        if not box.rows:
            return "shape=point width=0.04"
        first, tenths = box.rows[0], self._tenths[index]
        if first.kind in ("input", "output") and len(box.rows) == 1:
            name, note = lines_of(first, self._forms[index])
            return f"{TERMINAL} label=<{'<br/>'.join([*map(_text, name), *map(_small, map(_text, note))])}>"
        if is_sign(first) and not tenths[0]:
            return f'shape=circle fixedsize=shape width=0.17 fontsize=11 label="{SIGNS[first.text]}"'
        rows = "<hr/>".join(self._row(row, share, index) for row, share in zip(box.rows, tenths, strict=True))
        return f"label=<<table {TABLE}>{rows}</table>>"

    def _row(self, row: Row, tenths: int, box: int) -> str:
        lines, note = lines_of(row, self._forms[box])
        end = '<br align="left"/>' if self._forms[box] == "wide" else "<br/>"
        name = end.join(map(_text, lines))
        if row.count > 1:
            name += f'<font color="{ACCENT}"><b>&nbsp; × {copies_of(row)}</b></font>'
        name += "".join(end + _small(_text(line)) for line in note)
        share = "?" if row.kind == "unknown" else _percent(tenths) if tenths else "&lt;0.1%" * bool(row.macs)
        channels, fill = row.channels and _text(row.channels), f'bgcolor="{FILLS[row.kind]}"'
        if self._forms[box] != "wide":
            figures = "&nbsp; ".join(filter(None, [channels, share]))
            return f"<tr><td {fill}>{name}{figures and f'<br/>{_small(figures)}'}</td></tr>"
        rows = self._panel.boxes[box].rows
        cells = [f'<td {fill} align="left">{name}{end * bool(lines[1:] or note)}</td>']
        if any(each.channels for each in rows):
            cells.append(f'<td {fill} align="right">{channels and _small(f"&nbsp;{channels}")}</td>')
        if any(each.macs or each.kind == "unknown" for each in rows):
            cells.append(f'<td {fill} align="right">{share and f"&nbsp;{share}"}</td>')
        return f"<tr>{''.join(cells)}</tr>"
