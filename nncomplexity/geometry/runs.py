"""Lowering a model at sizes. Each set of shapes is lowered once, whichever step asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from nncomplexity.geometry.ratios import Ratios
from nncomplexity.geometry.shapes import Template, shapes_at
from nncomplexity.graph import Graph, Shape, shape_text
from nncomplexity.graph.model import Model, ShapeError
from nncomplexity.positions.axes import Axes
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.sizes import Size

TRIAL = Size(512, 256)
"""A size that nearly every open model takes, and whose sides cannot be mistaken for each other."""
MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


@dataclass(frozen=True, eq=False)
class Run:
    size: Size | None
    """The values of W and H."""
    shapes: dict[str, Shape]
    graph: Graph

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.graph)


class Runner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._graphs: dict[tuple[Shape, ...], Graph | ShapeError] = {}

    def at(self, templates: Sequence[Template], size: Size | None) -> Run:
        shapes = shapes_at(templates, size)
        key = tuple(shapes.values())
        if key not in self._graphs:
            try:
                self._graphs[key] = self.model.lower(shapes)
            except ShapeError as error:
                self._graphs[key] = error.with_traceback(None)
        if isinstance(graph := self._graphs[key], ShapeError):
            raise graph
        return Run(size, shapes, graph)

    def attempt(self, templates: Sequence[Template], size: Size | None) -> Run | None:
        try:
            return self.at(templates, size)
        except ShapeError:
            return None

    def own(self, templates: Sequence[Template], size: Size | None) -> Run:
        try:
            return self.at(templates, size)
        except ShapeError as error:
            if error.if_every_size_fails:
                raise InputError(error.if_every_size_fails) from error
            problem = f"{self.model.name} cannot run on {_shapes_text(templates, size)}: {_sentence(error)}"
            raise ShapeError(f"{problem} Check the shapes of its inputs.") from error

    def padded(self, templates: Sequence[Template], wanted: Size, unit: Ratios, pad_to: int | None) -> Run:
        """The first padding of `wanted` luma samples that runs. One unit of W and H is `unit` samples."""
        failures = {}
        for size in paddings(wanted, unit, pad_to):
            try:
                return self.at(templates, size)
            except ShapeError as error:
                failures[size] = error
        size = next((size for size in failures if _shapes_text(templates, size)), next(iter(failures)))
        if message := failures[size].if_every_size_fails:
            raise InputError(message) from failures[size]
        tried = f"padded to a multiple of {pad_to}" if pad_to else "nor padded to a multiple of 2, 4, … 256"
        shapes = f" on {text}," if (text := _shapes_text(templates, size)) else ""
        export = "" if self.model.sizes_are_examples else ", or export it with an open height and width"
        raise ShapeError(
            f"{self.model.name} cannot run at {wanted}, {tried}:{shapes} {_sentence(failures[size])} "
            f"Give each input's shape with --shape, or a size that it takes with --block or --pad-to{export}."
        ) from failures[size]


def paddings(wanted: Size, unit: Ratios, pad_to: int | None) -> list[Size]:
    padded = (Size(*(-(-side // n) * n for side in wanted)) for n in ((pad_to,) if pad_to else MULTIPLES))
    return [*dict.fromkeys(Size(*map(ceil, Ratios.of(size).over(unit))) for size in padded)]


def _sentence(error: Exception) -> str:
    return f"{str(error).rstrip('. ')}."


def _shapes_text(templates: Sequence[Template], size: Size | None) -> str:
    """Empty if some term is not whole at this size."""
    try:
        shapes = shapes_at(templates, size)
    except ShapeError:
        return ""
    return listing((f"{name} {shape_text(shape)}" for name, shape in shapes.items()), most=6) or "no input"
