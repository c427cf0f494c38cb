"""Trying a model at sizes: padding, resizing a fixed model, and how its output follows its input."""

from fractions import Fraction
from functools import cached_property
from math import ceil, floor

from nncomplexity.geometry.pictures import Image, output_images
from nncomplexity.geometry.ratios import ONE, Ratios
from nncomplexity.geometry.shapes import Inputs, shapes_text
from nncomplexity.graph import Graph, Shape, every_node, shape_text
from nncomplexity.graph.model import Model, ShapeError
from nncomplexity.graph.operations import Unknown
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Run:
    def __init__(self, size: Size | None, shapes: dict[str, Shape], graph: Graph) -> None:
        self.size, self.shapes, self.graph = size, shapes, graph

    @cached_property
    def images(self) -> list[Image]:
        return output_images(self.graph)

    def image(self, position: int) -> Image | None:
        return next((image for image in self.images if image.position == position), None)


class Runner:
    def __init__(self, model: Model, inputs: Inputs) -> None:
        self.model, self.inputs = model, inputs
        self._runs: dict[Size | None, Run] = {}

    def at(self, size: Size | None) -> Run:
        if size not in self._runs:
            shapes = self.inputs.at(size)
            self._runs[size] = Run(size, shapes, self.model.lower(shapes))
        return self._runs[size]

    def own(self) -> Run:
        try:
            return self.at(self.inputs.own_size)
        except ShapeError as error:
            shapes = shapes_text(self.inputs.at(self.inputs.own_size))
            problem = f"{self.model.name} cannot run on {shapes}: {_sentence(error)}"
            raise ShapeError(f"{problem} Check the shapes of its inputs.") from error

    def padded(self, wanted: Size, unit: Ratios, pad_to: int | None) -> Run:
        """The first padding of `wanted` luma samples that runs. One position is `unit` samples."""
        failures = {}
        for size in _paddings(wanted, unit, pad_to):
            try:
                return self.at(size)
            except ShapeError as error:
                failures[size] = error
        size = next((size for size in failures if self.inputs.divides(size)), next(iter(failures)))
        tried = f"padded to a multiple of {pad_to}" if pad_to else "nor padded to a multiple of 2, 4, … 256"
        inputs = f" on {shapes_text(self.inputs.at(size))}," if self.inputs.divides(size) else ""
        export = "" if self.model.sizes_are_examples else ", or export it with an open height and width"
        raise ShapeError(
            f"{self.model.name} cannot run at {wanted}, {tried}:{inputs} {_sentence(failures[size])} "
            f"Give each input's shape with --shape, or a size that it takes with --block or --pad-to{export}."
        ) from failures[size]

    def resized(self, wanted: Size, unit: Ratios, pad_to: int | None) -> Run | None:
        """A fixed model at another size. None if it holds to its own."""
        return next(filter(None, map(self._try, _paddings(wanted, unit, pad_to))), None)

    def _try(self, size: Size) -> Run | None:
        if self.inputs.is_frozen:
            return None
        try:
            run = self.at(size)
        except ShapeError:
            return None
        is_trusted = self.inputs.is_open or self.model.sizes_are_examples or size == self.inputs.own_size
        return run if is_trusted or _follows(self.own(), run) else None

    def slope(self, run: Run, image: Image, core: Ratios) -> Ratios:
        """Output positions for each input position, whatever the model crops or pads.

        `core` is the share of the input that is no extension.
        """
        assert run.size is not None
        ratio, lead = Ratios.of(image.size).over(run.size), self.inputs.lead
        is_plain = ratio.across == ratio.down and ratio.is_whole
        cropped = ratio.over(core)
        may_crop = core != ONE and cropped.across == cropped.down and cropped.is_whole
        gains_batch = lead and image.batch > run.shapes[lead.name][0]
        if is_plain and not may_crop and not gains_batch:
            return ratio
        if measured := self._growth(run, image, must_grow=not may_crop):
            return measured
        if may_crop and not (is_plain and ratio.across >= 1):
            return cropped
        if self.inputs.is_open or ratio.is_whole:
            return ratio
        # A model that cannot be resized has probably cropped a border from a whole multiple of its input.
        whole = Ratios(
            *(Fraction(ceil(each)) if each > 0.5 else Fraction(1, floor(1 / each)) for each in ratio)
        )
        return whole if min(ratio.over(whole)) > 0.75 else ratio

    def _growth(self, run: Run, image: Image, must_grow: bool) -> Ratios | None:
        assert run.size is not None
        for step in (Size(256, 256), run.size):
            larger = self._try(Size(run.size.width + step.width, run.size.height + step.height))
            if larger and (grown := larger.image(image.position)):
                if must_grow:
                    self.require_growth(run, larger, image.position)
                width, height = (grown.size[axis] - image.size[axis] for axis in (0, 1))
                if min(width, height) > 0:
                    return Ratios(_simplest(width, step.width), _simplest(height, step.height))
        return None

    def require_growth(self, one: Run, other: Run, position: int) -> None:
        """An export can claim an open size and yet have the example's size baked into its output."""
        first, second = one.image(position), other.image(position)
        if not (first and second and one.size and other.size):
            return
        sides = zip(one.size, other.size, first.size, second.size, strict=True)
        if first.batch != second.batch or any(abs(a - b) >= 64 and c == d for a, b, c, d in sides):
            shapes = [shape_text(run.graph.outputs[position].shape) for run in (one, other)]
            raise InputError(
                f"The output of {self.model.name} does not follow its input: it is {shapes[0]} at "
                f"{one.size}, and {shapes[1]} at {other.size}. If a size is baked in, give it with --shape. "
                "If the output is no picture, add --per input."
            )


def _sentence(error: Exception) -> str:
    return f"{str(error).rstrip('. ')}."


def _paddings(wanted: Size, unit: Ratios, pad_to: int | None) -> list[Size]:
    padded = (Size(*(-(-side // n) * n for side in wanted)) for n in ((pad_to,) if pad_to else MULTIPLES))
    return [*dict.fromkeys(Size(*map(ceil, Ratios.of(size).over(unit))) for size in padded)]


def _simplest(growth: int, step: int) -> Fraction:
    """The simplest ratio that gives `growth` over `step`, up to rounding."""
    near = map(Fraction(growth, step).limit_denominator, range(1, step + 1))
    return next(ratio for ratio in near if abs(ratio * step - growth) < 1)


def _follows(own: Run, run: Run) -> bool:
    """Whether the outputs of a fixed model scale with its input, and keep their batch."""
    assert own.size is not None and run.size is not None
    pairs = [(old.shape, new.shape) for old, new in zip(own.graph.outputs, run.graph.outputs, strict=False)]
    if _unknowns(run) > _unknowns(own) or all(old == new is not None for old, new in pairs):
        return False
    if any(old and new and len(old) > 1 and old[0] != new[0] for old, new in pairs):
        return False
    for old_image in own.images:
        image = run.image(old_image.position)
        if image is None or image.channels != old_image.channels:
            return False
        scale = Ratios.of(old_image.size).over(own.size)
        if scale.is_whole and min(scale) >= 1 and min(Ratios.of(image.size).over(run.size).over(scale)) < 1:
            return False  # It has lost rows, so it needs padding.
        for axis in (0, 1):
            expected = old_image.size[axis] * (run.size[axis] / own.size[axis] - 1)
            # A cropping model grows faster than in proportion, but a baked-in size does not grow at all.
            if abs(image.size[axis] - old_image.size[axis] - expected) > max(abs(expected) * 3, 1):
                return False
            if abs(expected) >= 1 and image.size[axis] == old_image.size[axis]:
                return False
    return True


def _unknowns(run: Run) -> int:
    return len(run.graph.gaps) + sum(
        type(node.operations[0]) is Unknown for node in every_node(run.graph.nodes)
    )
