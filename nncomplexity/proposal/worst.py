"""One picture and one divisor for a proposal's models, and the worst case of each figure."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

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
from nncomplexity.report.figures import FIGURES, Costliest, costliest, worst_case
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.sizes import Size

PARTS: dict[str, Callable[[ModelReport], bool]] = {
    "luma": lambda model: model.planes == "luma",
    "chroma": lambda model: model.planes == "chroma",
    "decoder": lambda model: not model.encoder_only,
}


def combine(proposal: Proposal, models: list[ModelReport]) -> Report:
    picture = _one_divisor(proposal, models)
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
        worst = costliest(cases, {m.name: m.exact_macs_per_pixel if belongs(m) else 0 for m in models})
        subtotals[part] = Subtotal(
            parameters=sum(model.parameters for model in members),
            case=worst.case if worst else None,
            **per_pixel_figures(worst.cost if worst else None, chroma),
        )
    return subtotals


def _stored(found: Costliest) -> Worst:
    return Worst(found.cost if isinstance(found.cost, int) else float(found.cost), found.case, found.models)


def _one_divisor(proposal: Proposal, models: list[ModelReport]) -> Size | None:
    """Restates each model's figures per pixel of the proposal's picture, which is returned."""
    options = proposal.options
    if len(models) == 1 and not proposal.path:
        return models[0].geometry.output_picture and Size(*models[0].geometry.output_picture)
    pairs = zip(models, proposal.members, strict=True)
    sized = {m.name: _output_size(m, member.options.input) for m, member in pairs if m.geometry.covered}
    inputs = {member.options.input for member in proposal.members}
    if len(inputs) > 1 and not options.input and (None in inputs or options.per == "input"):
        raise InputError('The models have different inputs. Name the picture at the top, as in input = "4K".')
    if len(set(sized.values())) > 1 and not options.per:
        word = "scale " if inputs == {None} else ""
        sizes = listing(f"{name} {word}{width}×{height}" for name, (width, height) in sized.items())
        raise InputError(
            f"The models' output pictures differ in size ({sizes}). Say which picture divides: "
            "--per input or --per output (the largest), or per at the top of a proposal file."
        )
    given = options.input or next(iter(inputs))
    divisor = max(sized.values(), key=lambda size: size[0] * size[1], default=given or (1, 1))
    if options.per == "input":
        divisor = given or (1, 1)
    inferred = {model.geometry.chroma for model in models}
    chroma: Chroma = options.chroma or (inferred.pop() if len(inferred) == 1 else "420")
    for index, model in enumerate(models):
        width, height = sized.get(model.name, divisor)
        models[index] = _restated(model, Fraction(width * height, divisor[0] * divisor[1]), chroma)
    return Size(int(divisor[0]), int(divisor[1])) if given else None


def _output_size(model: ModelReport, stated: Size | None) -> Sequence[Fraction]:
    """Without `--input`, models are compared by their scale alone."""
    geometry = model.geometry
    return tuple(
        map(Fraction, geometry.output_picture if stated and geometry.output_picture else geometry.scale)
    )


def _restated(model: ModelReport, share: Fraction, chroma: Chroma) -> ModelReport:
    geometry, exact, frame = model.geometry, model.exact_macs_per_pixel, model.kmac_per_pixel_frame
    if chroma != geometry.chroma:
        geometry = replace(geometry, chroma=chroma, chroma_reason="because the models differ")
    return replace(
        model,
        geometry=replace(geometry, share=str(share)),
        kmac_per_pixel_frame=frame and float(frame * share),
        **per_pixel_figures(exact and exact * share, chroma),
    )
