"""Draws the figures of a run once, however many files show them."""

import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby
from typing import NamedTuple

from nncomplexity.document import Block, Document, Figure, ImageFormat, Paragraph
from nncomplexity.support.errors import InputError, MissingExtraError, listing
from nncomplexity.support.progress import track

Name = tuple[str, int]
"""A figure's title, and its place among the figures of that title."""


class _Undrawn(NamedTuple):
    figure: Figure


class Drawings:
    """Figures are known by title, because a view makes new Figure objects for each format.

    Leaving the `with` block says once how to get the figures that could not be drawn.
    """

    def __init__(self) -> None:
        self._drawn: dict[tuple[Name, ImageFormat], bytes] = {}
        self._remedy = ""

    def __enter__(self) -> "Drawings":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._remedy and not isinstance(error, MissingExtraError):  # That error says the same.
            print(f"Figures are left out. {self._remedy}", file=sys.stderr)

    def first(self, document: Document, format: ImageFormat) -> bytes:
        """The first figure that has this format."""
        figures = _named_figures(document)
        for name, figure in figures:
            if format in figure.formats:
                return self._draw(name, figure, format)
        others = dict.fromkeys(f".{other}" for _, figure in figures for other in figure.formats)
        remedy = f"Use {listing(others)}." if others else "Choose a format for tables, such as .docx."
        raise InputError(f"This result has no figure to write as .{format}. {remedy}")

    def embed(self, document: Document, wanted: Sequence[ImageFormat]) -> Document:
        """The document with each figure ready in one format, or a visible mark where it is missing."""
        figures = track(_named_figures(document), "Drawing", "figure")
        ready = iter([self._ready(name, figure, wanted) for name, figure in figures])
        parts = [next(ready) if isinstance(block, Figure) else block for block in document.blocks]
        blocks: list[Block] = []
        for _, run in groupby(parts, type):
            neighbours = list(run)
            blocks += [part for part in neighbours if not isinstance(part, _Undrawn)]
            if missing := [part.figure for part in neighbours if isinstance(part, _Undrawn)]:
                titles = listing((f'"{figure.title}"' for figure in missing), most=3)
                blocks.append(Paragraph(f"[MISSING: figure {titles}. {self._remedy}]", warning=True))
                blocks += [table for figure in missing for table in figure.stand_ins]
        return Document(document.title, blocks)

    def _ready(self, name: Name, figure: Figure, wanted: Sequence[ImageFormat]) -> Figure | _Undrawn:
        format = next(format for format in wanted if format in figure.formats)
        try:
            content = self._draw(name, figure, format)
        except MissingExtraError as error:
            self._remedy = self._remedy or str(error)
            return _Undrawn(figure)
        return replace(figure, draw=lambda _: content, formats=(format,))

    def _draw(self, name: Name, figure: Figure, format: ImageFormat) -> bytes:
        if (name, format) not in self._drawn:
            self._drawn[name, format] = figure.draw(format)
        return self._drawn[name, format]


def figure_files(document: Document, name: str) -> dict[str, bytes]:
    """The pictures of a document that has passed through `embed`, by their paths from the file `name`."""
    folder = re.sub(r"[^A-Za-z0-9_-]", "-", name)
    if folder != name:  # Two names must not share a folder.
        folder += f"-{zlib.crc32(name.encode(errors='replace')):08x}"
    return {
        f"{folder}-figures/figure-{number}.{figure.formats[0]}": figure.draw(figure.formats[0])
        for number, (_, figure) in enumerate(_named_figures(document), 1)
    }


def _named_figures(document: Document) -> list[tuple[Name, Figure]]:
    places: dict[str, Iterator[int]] = defaultdict(count)
    return [((b.title, next(places[b.title])), b) for b in document.blocks if isinstance(b, Figure)]
