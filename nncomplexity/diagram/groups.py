"""For a network that is too long even when folded: where to cut it into groups, and what to call them."""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import pairwise

from nncomplexity.diagram.layers import Layers
from nncomplexity.diagram.repeats import Part

FAMILIES_NAMED = 3


class Groups:
    """The heaviest group is cut first: between modules if there are any, and where few connections cross."""

    def __init__(self, layers: Layers, parts: Sequence[Part], most: int) -> None:
        self._layers, self._parts = layers, parts
        self._cuts: list[int] = []
        scopes = layers.scopes
        costs = [
            (_shared(scopes[part.start - 1], scopes[part.start]), layers.crossings[part.start])
            for part in parts
        ]
        waiting = [(0.0, 0, len(parts))] if len(parts) > 1 else []
        while waiting and len(self._cuts) < most - 1:
            _, first, end = heappop(waiting)
            middle, least = (first + end) // 2, min(costs[first + 1 : end])
            after, before = costs[middle:end], costs[middle:first:-1]
            nearest = [middle + after.index(least)] if least in after else []
            nearest += [middle - before.index(least)] if least in before else []
            cut = min(nearest, key=lambda each: abs(each - middle))
            self._cuts.append(cut)
            for piece in ((first, cut), (cut, end)):
                if piece[1] - piece[0] > 1:
                    heappush(waiting, (-self._weight(*piece), *piece))

    def _weight(self, first: int, end: int) -> float:
        before, parts = self._layers.macs_before, self._parts
        macs = before[parts[end - 1].end] - before[parts[first].start]
        return macs / max(before[parts[-1].end] - before[parts[0].start], 1) + (end - first) / len(parts)

    def at_most(self, count: int) -> list[Part]:
        groups = []
        for first, end in pairwise([0, *sorted(self._cuts[: count - 1]), len(self._parts)]):
            start, stop = self._parts[first].start, self._parts[end - 1].end
            is_alone = end - first == 1
            groups.append(self._parts[first] if is_alone else Part(start, stop, name=self._name(start, stop)))
        return groups

    def _name(self, start: int, end: int) -> str:
        return module_name(self._layers, start, end) or f"{end - start:,} layers"


def _shared(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    depth = 0
    for own, theirs in zip(one, other, strict=False):
        if own != theirs:
            break
        depth += 1
    return depth


def module_name(layers: Layers, start: int, end: int) -> str:
    """`encoder.2`, or `encoder.2 – 4` for a part of a module. Empty if the layers share none."""
    scopes = layers.scopes[start:end]
    depth = _shared(min(scopes), max(scopes))
    # Wrappers around the whole network say nothing.
    ends = layers.scopes[layers.inner[0]], layers.scopes[layers.inner[-1]]
    wrappers = min(_shared(*ends), _shared(ends[0], scopes[0]), depth)
    shared = scopes[0][wrappers:depth]
    children = list(dict.fromkeys(scope[depth] for scope in scopes if len(scope) > depth))
    neighbours = (layers.scopes[start - 1], layers.scopes[min(end, len(layers.scopes) - 1)])
    is_whole = shared and all(each[:depth] != scopes[0][:depth] for each in neighbours)
    if is_whole or not children:
        return ".".join(shared)
    return ".".join((*shared, children[0])) + (f" – {children[-1]}" if children[1:] else "")


def summary(layers: Layers, start: int, end: int) -> str:
    """The most common layers, as in `4 Conv 3×3, 2 FC`."""
    families = Counter(label.family for label in layers.labels[start:end] if label.family)
    if not families:
        return "elementwise"
    named = [f"{count:,} {family}" for family, count in families.most_common(FAMILIES_NAMED)]
    return ", ".join(named) + (", …" if len(families) > FAMILIES_NAMED else "")
