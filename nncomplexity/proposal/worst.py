"""The pictures and the chroma format of a proposal's models, and the worst case of each figure."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from math import prod

from msgspec.structs import replace

from nncomplexity.counters.layers import precision_text
from nncomplexity.options import Chroma
from nncomplexity.proposal.file import Proposal
from nncomplexity.report.complexity import (
    Case,
    MemoryBytes,
    ModelReport,
    Report,
    Subtotal,
    Worst,
    per_pixel_figures,
)
from nncomplexity.report.figures import FIGURES, Costliest, worst_case
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

PARTS: dict[str, Callable[[ModelReport], bool]] = {
    "luma": lambda model: model.planes == "luma",
    "chroma": lambda model: model.planes == "chroma",
    "decoder": lambda model: not model.encoder_only,
}


def combine(proposal: Proposal, models: list[ModelReport]) -> Report:
    picture = _related(proposal, models)
    chroma = models[0].geometry.chroma
    cases = proposal.cases

    found = {key: worst_case(key, cases, models) for key, metric in FIGURES.items() if metric.is_stored}
    if not any(model.kmac_per_pixel_frame for model in models):
        del found["kmac_per_pixel_frame"]
    if picture is None and len({model.geometry.picture for model in models}) > 1:
        # Each model ran on a picture of its own size, so these sums would describe no picture.
        found = {key: each for key, each in found.items() if not FIGURES[key].is_per_picture}
    per_pixel, memory = found["kmac_per_pixel"], found["memory"]
    assert memory is not None
    gaps = [f"{m.name}: {gap}" if len(models) > 1 else gap for m in models for gap in m.gaps]
    return Report(
        convention=proposal.options.convention,
        **per_pixel_figures(per_pixel and 1000 * per_pixel.cost, chroma),
        parameters=sum(model.parameters for model in models),
        precision=precision_text(model.weights_by_precision for model in models),
        conv_layers=sum(model.conv_layers for model in models),
        fc_layers=sum(model.fc_layers for model in models),
        memory_bytes=MemoryBytes(memory.cost, max(model.memory.bytes for model in models)),
        picture=picture,
        chroma=chroma,
        cases=cases,
        worst={name: _stored(each) for name, each in found.items() if each},
        subtotals=_subtotals(cases, models, chroma),
        statements=proposal.statements,
        gaps=gaps,
        models=models,
    )


def _subtotals(cases: Mapping[str, Case], models: list[ModelReport], chroma: Chroma) -> dict[str, Subtotal]:
    subtotals = {}
    for part, belongs in PARTS.items():
        members = [model for model in models if belongs(model)]
        if not members or (part == "decoder" and len(members) == len(models)):
            continue
        costs = {model.name: model.exact_macs_per_pixel if belongs(model) else 0 for model in models}
        worst = worst_case("kmac_per_pixel", cases, models, costs)
        subtotals[part] = Subtotal(
            parameters=sum(model.parameters for model in members),
            case=worst.case if worst else None,
            **per_pixel_figures(worst.cost if worst else None, chroma),
        )
    return subtotals


def _stored(found: Costliest) -> Worst:
    return Worst(found.cost if isinstance(found.cost, int) else float(found.cost), found.case, found.models)


def _related(proposal: Proposal, models: list[ModelReport]) -> Size | None:
    """Gives the models one chroma format and their pictures' areas. Returns the proposal's picture."""
    options = proposal.options
    if len(models) == 1 and not proposal.path:
        return models[0].geometry.output_picture and Size(*models[0].geometry.output_picture)
    asked = {member.options.input or member.options.output_size for member in proposal.members}
    is_stated = None not in asked
    inputs = {model.geometry.picture for model in models if model.geometry.covered and is_stated}
    if (len(asked) > 1 and not is_stated) or (
        len(inputs) > 1 and options.per == "input" and not options.input
    ):
        raise InputError('The models have different inputs. Name the picture at the top, as in input = "4K".')
    sizes = {
        model.name: _output_size(model, is_stated)
        for model in models
        if model.geometry.output_picture or not is_stated
    }
    given = options.input or next(iter(inputs), None) or (1, 1)
    whole = given if options.per == "input" else max(sizes.values(), key=prod, default=given)
    chroma = _one_chroma(models)
    for index, model in enumerate(models):
        area = Fraction(prod(sizes.get(model.name, whole))) / prod(whole)
        geometry = replace(
            model.geometry, area=str(area), case_area="1" if options.per == "input" else str(area)
        )
        if chroma != geometry.chroma:
            geometry.chroma, geometry.chroma_reason = chroma, "because the models differ"
        models[index] = replace(
            model, geometry=geometry, **per_pixel_figures(model.exact_macs_per_pixel, chroma)
        )
    return Size(int(whole[0]), int(whole[1])) if is_stated and (sizes or options.input) else None


def _output_size(model: ModelReport, is_stated: bool) -> Sequence[Fraction]:
    """Without `--input`, models are compared by their scale alone."""
    geometry = model.geometry
    return tuple(
        map(Fraction, geometry.output_picture if is_stated and geometry.output_picture else geometry.scale)
    )


def _one_chroma(models: list[ModelReport]) -> Chroma:
    stated = {model.geometry.chroma for model in models if not model.geometry.chroma_reason}
    if len(stated) > 1:
        raise InputError("The models state different chroma formats. Give one, at the top of the proposal.")
    formats = stated or {model.geometry.chroma for model in models}
    chroma: Chroma = next(iter(formats)) if len(formats) == 1 else "420"
    if chroma != "400" or not (names := [model.name for model in models if model.planes == "chroma"]):
        return chroma
    if stated:
        raise InputError(f'The chroma format 400 has no chroma, but {names[0]} has planes = "chroma".')
    return "420"
