"""The shape of every input at a given size: from `--shape`, or from the model's own declaration."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from nncomplexity.graph import Shape, shape_text
from nncomplexity.graph.model import Input, ShapeError, looks_channels_last
from nncomplexity.options import Settings
from nncomplexity.support.errors import InputError, listing, suggestion
from nncomplexity.support.sizes import Size

LARGEST_DIM = 1 << 40
TERM = re.compile(r"(?:(\d{1,9})\*?)?([hw])(?:\*(\d{1,9}))?(?://?(0*[1-9]\d{0,8}))?([+-]\d{1,9})?", re.ASCII)


class PictureSide(NamedTuple):
    """A size that follows the width (axis 0) or the height (axis 1)."""

    axis: int
    factor: Fraction = Fraction(1)
    offset: int = 0


Dim = int | PictureSide | None


@dataclass
class Template:
    name: str
    dims: list[Dim]
    channels_last: bool
    is_stated: bool

    @property
    def side_axes(self) -> tuple[int, int]:
        """The places of width and height."""
        return (2, 1) if self.channels_last else (3, 2)

    @property
    def is_image(self) -> bool:
        return len(self.dims) == 4 and any(self.dims[axis] != 1 for axis in self.side_axes)

    @property
    def channels(self) -> Dim:
        return self.dims[3 if self.channels_last else 1]

    @property
    def fixed_size(self) -> Size | None:
        width, height = (self.dims[axis] for axis in self.side_axes)
        return Size(width, height) if isinstance(width, int) and isinstance(height, int) else None


class Inputs:
    """The inputs as functions of one size: H and W in `--shape`, else the first image-shaped input's."""

    def __init__(self, inputs: Sequence[Input], options: Settings) -> None:
        stated = _stated_shapes(inputs, options.shape)
        self.templates = [_template(each, stated.get(each.name)) for each in inputs]
        self.lead = _lead([template for template in self.templates if template.is_image])
        self.has_formula = any(isinstance(dim, PictureSide) for each in self.templates for dim in each.dims)
        self.own_size = self.lead.fixed_size if self.lead and not self.has_formula else None
        self.is_open = self.has_formula or (self.lead is not None and self.own_size is None)
        """Whether a size has to be chosen before the model can run."""
        self.is_frozen = not self.is_open and (self.lead is None or self.lead.is_stated)
        self._follow_lead(next((each for each in inputs if self.lead and each.name == self.lead.name), None))
        self._set_batch(options.batch)
        for template in self.templates:
            if None in template.dims:
                unknown = template.dims.count(None)
                fillers = iter([*"1" * (unknown - 2), "H", "W"] if unknown > 1 else ["16"])
                example = "x".join(next(fillers) if dim is None else _dim_text(dim) for dim in template.dims)
                raise InputError(
                    f"The model leaves a size of input '{template.name}' open, at axis "
                    f"{template.dims.index(None)}. Give it, as in --shape {template.name}={example}."
                )

    def _follow_lead(self, declared: Input | None) -> None:
        """Open sizes equal the lead's. Fixed ones keep their proportion to it, if that is fixed too."""
        lead = self.lead
        if lead is None or declared is None:
            return
        for side, lead_axis in enumerate(lead.side_axes):
            was = declared.dims[lead_axis] if declared.dims and len(declared.dims) == 4 else None
            now = lead.dims[lead_axis] if lead.is_stated else PictureSide(side)
            for template in [each for each in self.templates if not each.is_stated and len(each.dims) == 4]:
                size = template.dims[axis := template.side_axes[side]]
                if size is None:
                    template.dims[axis] = now
                elif was and template.is_image and isinstance(size, int):
                    template.dims[axis] = _scaled(now, Fraction(size, was))

    def _set_batch(self, batch: int | None) -> None:
        first = self.lead or next(iter(self.templates), None)
        own = first.dims[0] if first and len(first.dims) > 1 else None
        if batch and first and first.is_stated and own not in (None, 1, batch):
            raise InputError(f"--batch {batch} disagrees with the batch of {own} in --shape. Give only one.")
        for template in self.templates:
            if template.dims and template.dims[0] is None:
                template.dims[0] = batch or own or 1
            elif batch and len(template.dims) > 1 and template.dims[0] == own:
                template.dims[0] = batch

    def divides(self, size: Size) -> bool:
        """Whether every term, such as H/16, is whole at this size."""
        try:
            return self.at(size) is not None
        except ShapeError:
            return False

    def at(self, size: Size | None) -> dict[str, Shape]:
        return {
            each.name: tuple(_evaluate(dim, size, each.name) for dim in each.dims) for each in self.templates
        }


def _lead(images: list[Template]) -> Template | None:
    """The first, unless that is a state of fixed size before an input that is open."""
    if not images or images[0].channels in (1, 3) or images[0].is_stated:
        return next(iter(images), None)
    return next((image for image in images if image.fixed_size is None), images[0])


def _scaled(dim: Dim, factor: Fraction) -> Dim:
    if isinstance(dim, PictureSide):
        return PictureSide(dim.axis, dim.factor * factor, int(dim.offset * factor))
    return dim and -(-dim * factor.numerator // factor.denominator)


def _evaluate(dim: Dim, size: Size | None, name: str) -> int:
    if not isinstance(dim, PictureSide):
        assert dim is not None
        return dim
    assert size is not None
    length = size[dim.axis] * dim.factor + dim.offset
    if length.denominator != 1 or length < 1:
        raise ShapeError(f"input '{name}' would have a side of {float(length):g} ({_dim_text(dim)})")
    return int(length)


def _dim_text(dim: int | PictureSide) -> str:
    if isinstance(dim, int):
        return str(dim)
    times = f"*{dim.factor.numerator}" if dim.factor.numerator > 1 else ""
    over = f"/{dim.factor.denominator}" if dim.factor.denominator > 1 else ""
    return f"{'WH'[dim.axis]}{times}{over}{f'{dim.offset:+}' if dim.offset else ''}"


def _template(declared: Input, stated: list[Dim] | None) -> Template:
    if stated is None:
        if declared.dims is None:
            raise InputError(
                f"The model does not tell the shape of input '{declared.name}'. "
                f"Give it, as in --shape {declared.name}=1x3xHxW."
            )
        return Template(declared.name, list(declared.dims), declared.channels_last, False)
    channels_last = declared.channels_last
    if len(stated) == 4 and any(isinstance(dim, PictureSide) for dim in stated):
        channels_last = isinstance(stated[1], PictureSide) and not isinstance(stated[3], PictureSide)
    elif len(stated) == 4 and declared.dims is None:
        channels_last = looks_channels_last([dim if isinstance(dim, int) else None for dim in stated])
    return Template(declared.name, stated, channels_last, True)


def _stated_shapes(inputs: Sequence[Input], texts: Sequence[str]) -> dict[str, list[Dim]]:
    """Shapes without a name go to the remaining inputs in order."""
    names = [each.name for each in inputs]
    parts = [(name.strip(), dims) for name, _, dims in (text.rpartition("=") for text in texts)]
    unnamed = iter([name for name in names if name not in dict(parts)])
    stated = {}
    for given, dims in parts:
        name = given or next(unnamed, None)
        if name is None:
            raise InputError(
                f"--shape {dims} is one too many. The model's inputs: {listing(names) or 'none'}."
            )
        if name not in names:
            hint = suggestion(name, map(str, names)) if names else "It has no inputs."
            raise InputError(f"--shape names '{name}', which is no input of the model. {hint}")
        if name in stated:
            raise InputError(f"--shape names '{name}' twice. Give one shape for each input.")
        stated[name] = parse_dims(dims)
    return stated


def parse_dims(text: str) -> list[Dim]:
    """`1x64xH/4xW/4`, with `x`, `×` or commas between the sizes. N or B is the batch."""
    dims: list[Dim] = []
    spelling = re.sub(r"[\s()\[\]]", "", text.lower())
    for word in re.split(r"[x×,]", spelling.rstrip(",")) if spelling not in ("", "scalar") else ():
        if match := TERM.fullmatch(word):
            before, letter, after, divisor, offset = match.groups()
            factor = Fraction(int(before or 1) * int(after or 1), int(divisor or 1))
            dims.append(PictureSide("wh".index(letter), factor, int(offset or 0)))
        elif word in ("n", "b") and not dims:
            dims.append(None)
        elif re.fullmatch("[0-9]{1,13}", word) and 0 < int(word) <= LARGEST_DIM:
            dims.append(int(word))
        else:
            raise InputError(
                f"--shape '{text}' has the size '{word}'. Give positive numbers or terms in H and W, "
                "as in x=1x16x12x10 or ref=1x64xH/4xW/4."
            )
    return dims


def shapes_text(shapes: dict[str, Shape]) -> str:
    return listing((f"{name} {shape_text(shape)}" for name, shape in shapes.items()), most=6) or "no input"
