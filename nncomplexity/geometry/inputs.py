"""Which inputs follow the picture, and in what proportion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from nncomplexity.geometry import shapes
from nncomplexity.geometry.ratios import HALF, ONE, Ratios, square_root
from nncomplexity.geometry.request import Request
from nncomplexity.geometry.runs import Run
from nncomplexity.geometry.shapes import Template
from nncomplexity.graph.model import Model
from nncomplexity.options import Settings
from nncomplexity.support.dims import stated_shapes
from nncomplexity.support.sizes import Size

CHROMA_PROPORTIONS = (HALF, Ratios(Fraction(1, 2), Fraction(1)))


@dataclass(frozen=True)
class Inputs:
    templates: Sequence[Template]
    own: Run | None = None
    """The run at sizes that the model or the user has fixed. None if a size has to be chosen."""
    is_frozen: bool = False
    """The model may be tried at other sizes, but is counted at its own."""
    has_formula: bool = False
    """`--shape` has a term in H or W."""
    exported: Run | None = None
    """The run at the sizes that a file declares. Work that is tied to them must not stay behind."""


def is_open(model: Model, options: Settings) -> bool:
    """Whether a size has to be chosen before the model can run."""
    declared, stated = _templates(model, options)
    merged, size = _merged(*_by_looks(declared), stated)
    return size is None and shapes.has_terms(merged)


def inputs_of(request: Request) -> Inputs:
    model, runner = request.runner.model, request.runner
    declared, stated = _templates(model, request.options)
    has_formula = shapes.has_terms([each for each in stated if each.is_stated])
    is_declared = all(each.dims is not None and None not in each.dims[1:] for each in model.inputs)
    example = None
    if is_declared and not any(each.is_stated for each in stated):
        example = runner.own(declared, None)
    elif is_declared and not (model.sizes_are_examples and all(each.is_stated for each in stated)):
        example = runner.attempt(declared, None)
    base, size = _by_graph(declared, example) if example else _by_looks(declared)
    exported = None if model.sizes_are_examples or not example else replace(example, size=size)
    templates, size = _merged(base, size, stated)
    shapes.require_known(model, templates)
    if size:
        return Inputs(templates, runner.own(templates, size), exported=exported)
    if shapes.has_terms(templates):
        return Inputs(templates, has_formula=has_formula, exported=exported)
    run = runner.own(templates, None)
    templates, size = _by_graph(templates, run)
    return Inputs(templates, replace(run, size=size), is_frozen=True, exported=exported)


def _templates(model: Model, options: Settings) -> tuple[list[Template], list[Template]]:
    """As the model declares them, and as they are with `--shape`."""
    given = stated_shapes([each.name for each in model.inputs], options.shape)
    stated = [shapes.template_of(each, given.get(each.name)) for each in model.inputs]
    declared = [
        shapes.template_of(each) if each.dims is not None else replace(other, is_stated=False)
        for each, other in zip(model.inputs, stated, strict=True)
    ]
    stated = shapes.with_batch(stated, options.batch)
    first = next((each for each in stated if each.is_stated and each.axes), None)
    batch = first.dims[0] if first and isinstance(first.dims[0], int) and first.dims[0] > 1 else None
    return shapes.with_batch(declared, options.batch or batch), stated


def _by_looks(templates: Sequence[Template]) -> tuple[list[Template], Size | None]:
    """Without a run. An input of fixed size beside an open picture stays as it is."""
    maps = [each for each in templates if each.axes]
    leads = maps[:1] if maps and maps[0].channels in (1, 3) else [m for m in maps if not m.fixed_size] + maps
    size = leads[0].fixed_size if leads else None
    if size:
        templates = shapes.in_proportion(templates, size, [each.name for each in maps])
    return shapes.with_open_sides(templates), size


def _by_graph(templates: Sequence[Template], run: Run) -> tuple[list[Template], Size | None]:
    """The largest map leads. Others follow if they are planes of it, or are joined with it."""
    tensors = dict(zip(run.shapes, run.graph.inputs, strict=True))
    found = {each.name: run.axes.of_input(tensors[each.name], each.axes) for each in templates}
    templates = [
        replace(each, axes=(s.layout[0].axis, s.layout[1].axis) if (s := found[each.name]) else None)
        for each in templates
    ]
    sizes = {each.name: size for each in templates if (size := each.fixed_size)}
    if not sizes:
        return templates, None
    lead = max(sizes, key=lambda name: (bool((sides := found[name]) and sides.layer), sorted(sizes[name])))
    size = sizes[lead]

    def follows(template: Template) -> bool:
        if (sides := found[template.name]) is None or len(set(template.axes or ())) == 1:
            return template.axes is not None
        ratio = Ratios.of(sizes[template.name]).over(size)
        own = sizes[template.name]
        has_result = any((each.shape or ())[-2:] == (own.height, own.width) for each in run.graph.outputs)
        is_chroma = ratio in CHROMA_PROPORTIONS and template.channels in (1, 2)
        is_plane = ratio == ONE or is_chroma or (ratio.is_plain and template.channels == 3 and has_result)
        return is_plane or run.axes.meets(tensors[template.name], sides.layout, tensors[lead])

    shown = {
        name
        for name, sides in found.items()
        if sides and (sides.layer or Ratios.of(sizes[name]).over(size).is_plain)
    }
    templates = [each if each.name in shown else _as_tokens(each, size) for each in templates]
    return shapes.in_proportion(templates, size, [each.name for each in templates if follows(each)]), size


def _as_tokens(template: Template, size: Size) -> Template:
    """A list with one entry for each position of the picture, or of a multiple of it, such as coordinates."""
    lengths = {axis: dim for axis, dim in enumerate(template.dims) if isinstance(dim, int) and dim > 1}
    for axis, length in lengths.items() if len(lengths) > 1 else ():
        if length % size.area == 0 and square_root(Fraction(length, size.area)):
            return replace(template, axes=(axis, axis))
    return template


def _merged(
    base: Sequence[Template], size: Size | None, stated: Sequence[Template]
) -> tuple[list[Template], Size | None]:
    """What is stated replaces what is declared. The other inputs keep their proportion to the first map."""
    pairs = list(zip(base, stated, strict=True))
    lead, given = next(((old, new) for old, new in pairs if shapes.has_terms([old])), (None, None))
    if lead and given and given.is_stated:
        if len(given.dims) == len(lead.dims) and not shapes.has_terms([given]):
            given = replace(given, axes=lead.axes)
        base, size = [shapes.beside(each, lead, given) for each in base], None
    merged = [new if new.is_stated else old for old, new in zip(base, stated, strict=True)]
    return merged, None if shapes.has_terms([each for each in stated if each.is_stated]) else size
