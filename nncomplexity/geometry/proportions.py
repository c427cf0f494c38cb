"""The proportions of open inputs that the file does not relate to each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product
from math import inf

from nncomplexity.geometry.inputs import Inputs
from nncomplexity.geometry.ratios import HALF, ONE, Ratios
from nncomplexity.geometry.request import Choice, Request, UndecidedError
from nncomplexity.geometry.runs import TRIAL
from nncomplexity.geometry.shapes import Template
from nncomplexity.graph.model import ShapeError

FACTORS = tuple(Ratios.of(Fraction(2) ** power) for power in (-1, 1, -2, 2, -3, 3, -4, 4))
Slopes = dict[str, Ratios]


def fitted(request: Request, inputs: Inputs) -> Inputs:
    """Open inputs are taken to be alike. If the model does not run so, it may show their proportions."""
    maps = [each for each in inputs.templates if each.slope]
    free = [each for each in maps[1:] if not each.is_stated and each.slope == maps[0].slope]
    if inputs.own or inputs.exported or not free:
        return inputs
    lead, unit = maps[0], maps[0].slope or ONE

    def templates(slopes: Slopes) -> list[Template]:
        return [t.following(slopes[t.name].times(unit)) if t.name in slopes else t for t in inputs.templates]

    def progress(slopes: Slopes) -> float:
        try:
            request.runner.at(templates(slopes), TRIAL)
        except ShapeError as error:
            return error.nodes_passed
        return inf

    slopes = _climbed(free, progress)
    if slopes is None:
        return inputs
    # Chroma planes that never meet the luma run at any size, so only the user knows theirs.
    for names in _chroma_candidates(lead, [each for each in free if slopes[each.name] == ONE]):
        halved = slopes | dict.fromkeys(names, HALF)
        if progress(halved) == inf:
            choices = [
                Choice(meaning, {"shape": tuple(str(t) for t in templates(each) if t.name in names)})
                for meaning, each in (("it is half as wide and high", halved), ("it is as large", slopes))
            ]
            cause = f"the model does not show how large input '{names[0]}' is beside '{lead.name}'"
            raise UndecidedError(cause, choices, "For another size, give its shape with --shape.")
    return replace(inputs, templates=templates(slopes))


def _climbed(free: Sequence[Template], progress: Callable[[Slopes], float]) -> Slopes | None:
    """Keeps each change that lets the model run further, until it runs to its end."""
    slopes = {each.name: ONE for each in free}
    reached, names = progress(slopes), tuple(slopes)
    groups = _grouped(free, lambda each: (each.side_names, each.channels)) + _grouped(
        free, lambda each: each.channels
    )
    if reached:  # Without a sign of progress, only a change that mends everything could be found.
        groups += [*pairwise(names), *(names[start:] for start in range(len(names)))]
    groups = [*dict.fromkeys([*groups, *((name,) for name in names), names])]
    while reached < inf:
        for factor, group in product(FACTORS, groups):
            tried = slopes | {name: slopes[name].times(factor) for name in group}
            if (further := progress(tried)) > reached:
                slopes, reached = tried, further
                break
        else:
            return None
    return slopes


def _grouped(templates: Sequence[Template], key: Callable[[Template], Hashable]) -> list[tuple[str, ...]]:
    groups = defaultdict(list)
    for each in templates:
        groups[key(each)].append(each.name)
    return [tuple(names) for names in groups.values()]


def _chroma_candidates(lead: Template, alike: Sequence[Template]) -> list[tuple[str, ...]]:
    """Inputs of two channels, and single planes whose sides the file does not name as the luma's."""
    pairs = tuple(each.name for each in alike if each.channels == 2 != lead.channels)
    is_named = any(lead.side_names)
    singles = tuple(
        m.name for m in alike if m.channels == 1 and not (is_named and m.side_names == lead.side_names)
    )
    return [names for names in (pairs, singles if len(singles) > 1 else ()) if names]
