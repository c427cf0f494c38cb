"""The network diagrams: as figures, and as tables for formats without pictures."""

import io
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from nncomplexity.analyses.diagram.dot import SHEET_INCHES, Drawing, copies_of, dot_source
from nncomplexity.analyses.diagram.families import Family, families_of
from nncomplexity.analyses.diagram.page import PAGE_INCHES, is_in, printed_height, side_by_side
from nncomplexity.document import Block, Cell, Figure, ImageFormat, Number, Table
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.diagram import Outline, Panel
from nncomplexity.support.errors import listing, require_extra
from nncomplexity.views.cells import share

DPI = 240
STANDARD_ERROR = 2
MOST_PAGES = 3
"""Beyond this, the cheapest networks of a contribution are drawn as overviews."""
PAGE_POINTS, ROW_POINTS, CAPTION_POINTS = 648, 16, 40
SYMBOLS = {"C": "channels", "N": "copies", "S": "a shape"}


class _Entry(NamedTuple):
    drawing: Drawing
    tables: list[Table]
    remark: str = ""


def families(models: Sequence[ModelReport]) -> list[Family]:
    return families_of({model.name: model.outline for model in models if model.outline})


def diagram_blocks(models: Sequence[ModelReport]) -> list[Block]:
    """A diagram for each family, narrow ones side by side, and what their symbols stand for."""
    blocks: list[Block] = []
    for shelf in _fitted(models):
        names = "; ".join(each.drawing.name + each.remark for each in shelf)
        has_tables = any(each.tables for each in shelf)
        inches = (PAGE_INCHES[0], _heights(shelf)[0] / 72) if has_tables else PAGE_INCHES
        blocks.append(_figure(f"Network visualization: {names}", [each.drawing for each in shelf], inches))
        blocks += [table for each in shelf for table in each.tables]
    return blocks


def all_diagrams(models: Sequence[ModelReport]) -> list[Block]:
    """For a picture file: every model in one figure. Only those that look the same share a drawing."""
    alike: dict[str, tuple[Outline, list[str]]] = {}
    for model in models:
        if model.outline:
            alike.setdefault(repr(model.outline), (model.outline, []))[1].append(model.name)
    drawings = [Drawing(outline, ", ".join(names)) for outline, names in alike.values()]
    inches = SHEET_INCHES if len(drawings) > 1 else PAGE_INCHES
    return [_figure("Network visualization", drawings, inches)] if drawings else []


def _fitted(models: Sequence[ModelReport]) -> list[list[_Entry]]:
    """With the fewest overviews that fit MOST_PAGES, for the cheapest families."""
    every = families(models)
    whole = [_Entry(family.drawing(), [_symbols(family)] if family.symbols() else []) for family in every]
    cost = {model.name: model.kmac_per_pixel or 0 for model in models}
    cheapest = sorted(range(len(every)), key=lambda index: cost[every[index].costliest])

    def shelves(overviews: int) -> list[list[_Entry]]:
        entries = list(whole)
        for index in cheapest[:overviews]:
            if overview := every[index].overview():
                entries[index] = _Entry(overview, [], " (overview)")
        return _shelves(entries)

    return shelves(
        bisect_left(range(len(every)), True, key=lambda count: _pages(shelves(count)) <= MOST_PAGES)
    )


def _panels(entries: Sequence[_Entry]) -> list[Panel]:
    return [panel for entry in entries for panel in entry.drawing.panels]


def _shelves(entries: Sequence[_Entry]) -> list[list[_Entry]]:
    """Each drawing stands beside one of those just before it, if there is room."""
    shelves: list[list[_Entry]] = []
    for entry in entries:
        if shelf := next((shelf for shelf in shelves[-4:] if side_by_side(_panels([*shelf, entry]))), None):
            shelf.append(entry)
        else:
            shelves.append([entry])
    return shelves


def _heights(shelf: Sequence[_Entry]) -> list[float]:
    """In points: the figure's, which leaves room for its tables on the same page if it can, and theirs."""
    tables = [(len(table.rows) + 2) * ROW_POINTS for entry in shelf for table in entry.tables]
    room = 72 * PAGE_INCHES[1] - sum(tables) - CAPTION_POINTS * len(tables)
    return [printed_height(_panels(shelf), room), *tables]


def _pages(shelves: Sequence[Sequence[_Entry]]) -> int:
    """About as many as a word processor needs, which splits no figure and no table."""
    pages, free = 0, 0.0
    for height in (height + CAPTION_POINTS for shelf in shelves for height in _heights(shelf)):
        if height > free:
            pages, free = pages + 1, PAGE_POINTS
        free -= height
    return pages


def _symbols(family: Family) -> Table:
    symbols = sorted(family.symbols().items(), key=lambda item: item[1][0])
    models: dict[tuple[str, ...], list[str]] = {}
    for index, name in enumerate(family.members):
        models.setdefault(tuple(values[index] for values, _ in symbols), []).append(name)
    rows: list[list[Cell]] = [
        [", ".join(names), *(Number(int(value)) if value.isdigit() else value for value in values)]
        for values, names in models.items()
    ]
    header = [symbol for _, symbol in symbols]
    meanings = (f"{letter} stands for {SYMBOLS[letter]}" for letter in dict.fromkeys(s[0] for s in header))
    return Table(
        f"Sizes of {listing(family.members, 2)}",
        ["Model", *header],
        rows,
        [f"In the diagram, {', '.join(meanings)}."],
    )


def _steps(drawing: Drawing, panel: Panel) -> Table:
    """A panel's rows, numbered, each with those that it reads."""
    ends = list(accumulate(len(box.rows) for box in panel.boxes))
    reads: list[list[int]] = [[] for _ in panel.boxes]
    for source, reader in panel.edges:
        rows_above = panel.boxes[source].rows
        first = (
            ends[source] - len(rows_above) + 1
            if rows_above and rows_above[0].kind == "input"
            else ends[source]
        )
        reads[reader] += range(first, ends[source] + 1) if rows_above else reads[source]  # Else it is a fork.
    rows: list[list[Cell]] = []
    for box, sources in zip(panel.boxes, reads, strict=True):
        frames = [
            copies_of(frame)
            for index, frame in enumerate(panel.frames)
            if is_in(panel.frames, box.frame, index)
        ]
        for row in box.rows:
            follows = row is not box.rows[0] and row.kind not in ("input", "output")
            rows.append(
                [
                    Number(len(rows) + 1),
                    f"{row.text} ({row.note})" if row.note else row.text,
                    row.channels,
                    ", ".join(map(str, [len(rows)] if follows else sorted(sources))),
                    " × ".join([*frames, copies_of(row)] if row.count > 1 else frames),
                    share(row.macs, drawing.outline.macs) if row.macs else "",
                ]
            )
    header = ["Step", "Layer", "Channels", "Reads", "Copies", "Share of MACs"]
    notes = [f"The shares are those of {drawing.shares_of}."] * bool(drawing.shares_of)
    return Table(f"{panel.title or 'Network'} of {drawing.name}", header, rows, notes)


def _figure(title: str, drawings: Sequence[Drawing], inches: tuple[float, float] = PAGE_INCHES) -> Figure:
    def draw(format: ImageFormat) -> bytes:
        source = dot_source(drawings, inches)
        if format == "dot":
            return source.encode()
        require_extra("plots", "Drawing the network", "pygraphviz", "PIL")
        import pygraphviz

        graph = pygraphviz.AGraph(string=source)
        if format == "png":
            graph.graph_attr["dpi"] = DPI
        with _without_library_messages():
            picture: bytes = graph.draw(format=format, prog="dot")
        return _with_resolution(picture) if format == "png" else picture

    tables = [_steps(drawing, panel) for drawing in drawings for panel in drawing.panels]
    return Figure(title, draw, ("svg", "png", "pdf", "dot"), tables, has_small_print=True)


@contextmanager
def _without_library_messages() -> Iterator[None]:
    """The wheel's fontconfig complains about any newer system's settings. Real failures are exceptions."""
    with ExitStack() as stack:
        with suppress(OSError):  # A program without a console has no standard error.
            saved = os.dup(STANDARD_ERROR)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, STANDARD_ERROR)
            os.dup2(stack.enter_context(Path(os.devnull).open("wb")).fileno(), STANDARD_ERROR)
        yield


def _with_resolution(png: bytes) -> bytes:
    """Graphviz stores none, and Word takes a picture's size on the page from it."""
    from PIL import Image

    content = io.BytesIO()
    Image.open(io.BytesIO(png)).save(content, "png", dpi=(DPI, DPI))
    return content.getvalue()
