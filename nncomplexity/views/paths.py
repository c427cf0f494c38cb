"""The paths and calls of a model whose cost depends on its data or its state."""

from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.paths import TakenPath
from nncomplexity.support.errors import listing

MOST_DECISIONS = 4


def path_sentences(model: ModelReport, with_places: bool = True) -> list[str]:
    paths, sentences = model.paths, []
    if paths and paths.first_call_macs is not None:
        steady = paths.steady_call_macs
        later = "no steady call was reached" if steady is None else f"a steady call {_cost(model, steady)}"
        other = (
            "" if model.macs in (paths.first_call_macs, steady) else f" Call {paths.worst.call:,} costs most."
        )
        sentences.append(
            f"The model keeps a state, and its costliest call is charged. The first call costs "
            f"{_cost(model, paths.first_call_macs)}, and {later}.{other}"
        )
    if paths and (paths.worst.decisions or paths.cheapest.decisions):
        sentences.append(
            f"The model's control flow depends on tensor values, and its worst path is charged: "
            f"{_path(model, paths.worst, with_places)}"
        )
        if paths.cheapest.macs < paths.worst.macs:
            sentences.append(f"The cheapest path costs {_path(model, paths.cheapest, with_places)}")
    return sentences


def _cost(model: ModelReport, macs: int) -> str:
    if not (model.kmac_per_pixel and model.macs):
        return f"{macs:,} MACs"
    return f"{model.kmac_per_pixel * macs / model.macs:,.3f} kMAC/pixel"


def _path(model: ModelReport, path: TakenPath, with_places: bool) -> str:
    answers = (
        f"{each.answer} at {each.place}{f' {each.times:,} times' * (each.times > 1)}"
        for each in path.decisions
    )
    taken = f", with {listing(answers, MOST_DECISIONS)}" if with_places and path.decisions else ""
    return f"{_cost(model, path.macs)}{taken}."
