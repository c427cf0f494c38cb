"""The shape of every input as a function of one size, from `--shape` or from the model's declaration."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from nncomplexity.geometry.ratios import Ratios, square_root
from nncomplexity.graph import Shape
from nncomplexity.graph.model import Input, Model, ShapeError, looks_channels_last
from nncomplexity.support.dims import Dim, Term, dims_text, scaled
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

NAMED_SIDE = re.compile(
    r"(?:(\d{1,3})\*)?\(*([a-z_]\w*)\)*(?:\*(\d{1,3})|//?([1-9]\d{0,2}))?\)*", re.I | re.A
)


@dataclass(frozen=True)
class Template:
    name: str
    dims: tuple[Dim, ...]
    axes: tuple[int, int] | None
    """Of width and height. They are the same axis in a list of tokens."""
    is_stated: bool = False
    side_names: tuple[str, ...] = ()
    """What the file calls an open width and height."""

    @property
    def fixed_size(self) -> Size | None:
        width, height = (self.dims[axis] for axis in self.axes) if self.axes else (None, None)
        return Size(width, height) if isinstance(width, int) and isinstance(height, int) else None

    @property
    def channels(self) -> Dim:
        """By their usual place: after the sides, or else before them."""
        last = max(self.axes or (0,))
        return self.dims[-1] if last < len(self.dims) - 1 else self.dims[min(self.axes or (0,)) - 1]

    @cached_property
    def slope(self) -> Ratios | None:
        """Positions for each unit of W and H. None if the input does not follow both."""
        width, height = (self.dims[axis] for axis in self.axes) if self.axes else (None, None)
        if not isinstance(width, Term) or not isinstance(height, Term):
            return None
        if width is not height:
            return Ratios(width.factor, height.factor)
        return Ratios.of(square_root(width.factor) or 1)  # Any other factor counts the channels.

    def with_sides(self, width: Dim, height: Dim) -> "Template":
        assert self.axes
        new = {self.axes[1]: height, self.axes[0]: width}
        return replace(self, dims=tuple(new.get(axis, dim) for axis, dim in enumerate(self.dims)))

    def following(self, slope: Ratios) -> "Template":
        if self.axes and self.axes[0] == self.axes[1]:
            return self.with_sides(*[Term((0, 1), slope.area)] * 2)
        return self.with_sides(Term((0,), slope.across), Term((1,), slope.down))

    def __str__(self) -> str:
        return f"{self.name}={dims_text(self.dims)}"


def shapes_at(templates: Sequence[Template], size: Size | None) -> dict[str, Shape]:
    """Raises ShapeError if a term, such as H/16, is not whole at this size."""
    return {each.name: tuple(_evaluated(dim, size, each.name) for dim in each.dims) for each in templates}


def _evaluated(dim: Dim, size: Size | None, name: str) -> int:
    if not isinstance(dim, Term):
        assert dim is not None
        return dim
    assert size is not None
    length = dim.at(size)
    if length.denominator != 1 or length < 1:
        raise ShapeError(f"input '{name}' would have a side of {float(length):g} ({dim})")
    return int(length)


def has_terms(templates: Sequence[Template]) -> bool:
    return any(isinstance(dim, Term) for each in templates for dim in each.dims)


def template_of(declared: Input, stated: Sequence[Dim] | None = None) -> Template:
    """Its axes are only likely, unless terms or open sizes show them. The graph has the last word."""
    dims = tuple(declared.dims or () if stated is None else stated)
    channels_last = declared.channels_last
    if stated is not None and len(dims) == 4 and len(declared.dims or ()) != 4:
        channels_last = looks_channels_last([dim if isinstance(dim, int) else None for dim in dims])
    axes = _axes(dims, channels_last)
    names = tuple(declared.names[axis] for axis in axes) if axes and stated is None and declared.names else ()
    return Template(declared.name, dims, axes, stated is not None, names)


def _axes(dims: Sequence[Dim], channels_last: bool) -> tuple[int, int] | None:
    places = {side: axis for axis, dim in enumerate(dims) if isinstance(dim, Term) for side in dim.sides}
    if len(places) == 2:
        return places[0], places[1]
    last = len(dims) - 1
    if len(dims) == 4:
        axes = (2, 1) if channels_last else (3, 2)
    elif len(dims) > 4:
        axes = (last - 1, last - 2) if looks_channels_last(_numbers(dims[-4:])) else (last, last - 1)
    elif len(dims) == 3 and dims[0] is not None and dims[1] is dims[2] is None:
        axes = (2, 1)
    else:
        return None
    return axes if any(dims[axis] != 1 for axis in axes) else None


def _numbers(dims: Sequence[Dim]) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in dims]


def in_proportion(templates: Sequence[Template], size: Size, names: Collection[str]) -> list[Template]:
    """The inputs that are named keep their proportion to `size`, which becomes W×H."""

    def follow(template: Template) -> Template:
        own = template.fixed_size
        if own is None or template.name not in names:
            return template
        if template.axes and template.axes[0] == template.axes[1]:
            return template.with_sides(*[Term((0, 1), Fraction(own.width, size.area))] * 2)
        return template.following(Ratios.of(own).over(size))

    return [follow(each) for each in templates]


def with_open_sides(templates: Sequence[Template]) -> list[Template]:
    """Open sides become W and H, or a part of them where the file names them so, as in `h/2`."""
    factors: dict[str, Fraction] = {}

    def term(template: Template, side: int) -> Dim:
        assert template.axes
        if (dim := template.dims[template.axes[side]]) is not None:
            return dim
        match = (
            NAMED_SIDE.fullmatch(template.side_names[side].replace(" ", "")) if template.side_names else None
        )
        if not match:
            return Term((side,))
        factor = Fraction(int(match[1] or match[3] or 1) or 1, int(match[4] or 1))
        return Term((side,), factor / factors.setdefault(match[2].lower(), factor))

    return [each.with_sides(term(each, 0), term(each, 1)) if each.axes else each for each in templates]


def beside(template: Template, lead: Template, stated: Template) -> Template:
    """An input that followed `lead`, now that the shape of that one is stated."""
    if not (stated.axes and lead.slope):
        return template
    sides = [stated.dims[axis] for axis in stated.axes]

    def dim_of(dim: Dim) -> Dim:
        if not isinstance(dim, Term):
            return dim
        assert lead.slope
        parts = [scaled(sides[side] or 1, 1 / lead.slope[side]) for side in dim.sides]
        if len(parts) == 1:
            return scaled(parts[0], dim.factor)
        one, other = parts
        if isinstance(one, Term) and isinstance(other, Term):
            return Term((0, 1), one.factor * other.factor * dim.factor)
        return scaled(one * other, dim.factor) if isinstance(one, int) and isinstance(other, int) else dim

    return (
        template.with_sides(*[dim_of(template.dims[axis]) for axis in template.axes])
        if template.axes
        else template
    )


def with_batch(templates: Sequence[Template], batch: int | None) -> list[Template]:
    """An open batch is that of the first input that has sides, or 1."""
    first = next((each for each in templates if each.axes), next(iter(templates), None))
    own = first.dims[0] if first and len(first.dims) > 1 else None
    if isinstance(own, Term):
        own = None
    if batch and first and first.is_stated and own not in (None, 1, batch):
        raise InputError(f"--batch {batch} disagrees with the batch of {own} in --shape. Give only one.")

    def batched(template: Template) -> Template:
        dims = template.dims
        if dims and (dims[0] is None or (batch and len(dims) > 1 and dims[0] == own)):
            return replace(template, dims=(batch or own or 1, *dims[1:]))
        return template

    return [batched(each) for each in templates]


def require_known(model: Model, templates: Sequence[Template]) -> None:
    for declared, template in zip(model.inputs, templates, strict=True):
        if declared.dims is None and not template.is_stated:
            value = f" If it is a number, text or None, give --call-arg {declared.name}=VALUE."
            raise InputError(
                f"The model does not tell the shape of input '{declared.name}'. "
                f"Give it, as in --shape {declared.name}=1x3xHxW.{value * model.sizes_are_examples}"
            )
        if None in template.dims:
            example = dims_text([1 if dim is None else dim for dim in template.dims])
            tokens = "" if template.axes else " Write H*W for an axis that has one entry for each pixel."
            raise InputError(
                f"The model leaves a size of input '{template.name}' open, at axis "
                f"{template.dims.index(None)}. Give it, as in --shape {template.name}={example}.{tokens}"
            )
