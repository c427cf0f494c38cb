"""For a network that is too long even when folded: where to cut it into groups, and what to call them."""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import pairwise

from nncomplexity.analyses.diagram.layers import Layers
from nncomplexity.analyses.diagram.repeats import Part

LONGEST_NAME = 40
FAMILIES_NAMED = 3
LONGEST_SUMMARY = 30
WEIGHT_OF_LENGTH = 0.1
"""Against 1 for the share of the MACs: long stretches that cost little stay folded."""
WEIGHT_INSIDE_BLOCK = 0.25
LEAST_WEIGHT = 0.05
NAMED_SHARE = 0.7
SHOWN_SHARE = 0.2
MOST_BRANCHES = 3
LONGEST_CHECKED = 200


class Groups:
    """The heaviest group is cut first: between modules if there are any, and where few connections cross."""

    def __init__(self, layers: Layers, parts: Sequence[Part], most: int) -> None:
        self._layers, self._parts = layers, parts
        self._cuts: list[int] = []
        self._made: dict[tuple[int, int], list[Part]] = {}
        scopes = layers.scopes
        named = [scope for scope in scopes if scope] or [()]
        self._wrappers = _shared(min(named), max(named))
        """Modules around the whole network say nothing."""
        costs = [(_shared(scopes[p.start - 1], scopes[p.start]), layers.crossings[p.start]) for p in parts]
        # A repeated block that costs much is never hidden in a group.
        least_shown = SHOWN_SHARE * layers.macs(parts[0].start, parts[-1].end)
        for index, part in enumerate(parts):
            if part.body and layers.macs(part.start, part.end) > least_shown:
                costs[index : index + 2] = [(-1, 0)] * len(costs[index : index + 2])
        self._costs = costs
        waiting = [self._best_cut(0, len(parts))]
        while waiting and len(self._cuts) < most - 1:
            _, first, cut, end = heappop(waiting)
            self._cuts.append(cut)
            for piece in ((first, cut), (cut, end)):
                if piece[1] - piece[0] > 1 and -(best := self._best_cut(*piece))[0] > LEAST_WEIGHT:
                    heappush(waiting, best)

    def _best_cut(self, first: int, end: int) -> tuple[float, int, int, int]:
        """How urgent it is, negated for the heap, and where: the cheapest place nearest to the middle."""
        middle, least = (first + end) // 2, min(self._costs[first + 1 : end])
        cheapest = (place for place in range(end - 1, first, -1) if self._costs[place] == least)
        cut = min(cheapest, key=lambda place: abs(place - middle))
        crossings, parts = self._layers.crossings, self._parts
        opens_block = least[1] > max(crossings[parts[first].start], crossings[parts[end - 1].end])
        return -self._weight(first, end) * (WEIGHT_INSIDE_BLOCK if opens_block else 1), first, cut, end

    def _weight(self, first: int, end: int) -> float:
        parts, macs = self._parts, self._layers.macs
        share = macs(parts[first].start, parts[end - 1].end) / max(macs(parts[0].start, parts[-1].end), 1)
        return share + WEIGHT_OF_LENGTH * (end - first) / len(parts)

    def at_most(self, count: int) -> list[Part]:
        """The parts after `count` − 1 cuts."""
        groups = []
        for piece in pairwise([0, *sorted(self._cuts[: count - 1]), len(self._parts)]):
            if piece not in self._made:
                self._made[piece] = [part for each in self._connected(*piece) for part in self._group(*each)]
            groups += self._made[piece]
        return groups

    def _connected(self, first: int, end: int) -> list[tuple[int, int]]:
        """One box around unrelated branches would show a path from one to the other."""
        layers, parts = self._layers, self._parts
        start, cuts, earliest = parts[first].start, [end], parts[end - 1].end
        for index in range(end - 1, first, -1) if end - first <= LONGEST_CHECKED else ():
            for source in layers.sources[layers.connections(parts[index].start, parts[index].end)]:
                if start <= source < earliest:
                    earliest = source
            if earliest >= parts[index].start:
                cuts.append(index)
        return list(pairwise([first, *reversed(cuts)])) if len(cuts) <= MOST_BRANCHES else [(first, end)]

    def _group(self, first: int, end: int) -> Sequence[Part]:
        if end - first <= 2:  # They take no more room than a group with its summary.
            return self._parts[first:end]
        start, stop = self._parts[first].start, self._parts[end - 1].end
        return [Part(start, stop, name=self._module_name(start, stop) or f"{stop - start:,} layers")]

    def _module_name(self, start: int, end: int) -> str:
        """`encoder.2`, or `encoder.2 – 4` for a part of a module. Empty if the layers share none."""
        every = self._layers.scopes
        scopes = [scope for scope in every[start:end] if len(scope) > self._wrappers]
        if len(scopes) < NAMED_SHARE * (end - start):
            return ""
        depth = _shared(min(scopes), max(scopes))
        shared = scopes[0][self._wrappers : depth]
        neighbours = every[start - 1 : end + 1 : end - start + 1]
        if shared and all(each[:depth] != scopes[0][:depth] for each in neighbours):
            return _dotted(shared)
        children = list(dict.fromkeys(_child(scope[depth:]) for scope in scopes if len(scope) > depth))
        return _dotted([*shared, " – ".join(children[:1] + children[1:][-1:])])


def _dotted(words: Sequence[str]) -> str:
    """A long name loses its outermost modules."""
    words = list(filter(None, words))
    while len(".".join(words)) > LONGEST_NAME and len(words) > 1:
        del words[0]
    return ".".join(words)


def _child(scope: tuple[str, ...]) -> str:
    """An item of a list of modules is named with its number."""
    return ".".join(scope[:2]) if scope[1:2] and scope[1].isdigit() and not scope[0].isdigit() else scope[0]


def _shared(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    differing = (depth for depth, (own, theirs) in enumerate(zip(one, other, strict=False)) if own != theirs)
    return next(differing, min(len(one), len(other)))


def summary(layers: Layers, start: int, end: int) -> str:
    """The most common layers, as in `4 Conv 3×3, 2 FC`."""
    families = Counter(label.family for label in layers.labels[start:end] if label.family)
    if not families:
        return "elementwise"
    named = [f"{count:,} {family}" for family, count in families.most_common(FAMILIES_NAMED)]
    if len(", ".join(named)) > LONGEST_SUMMARY and len(named) > 2:
        named.pop()
    # A reader must see where the resolution changes.
    strides = any(", stride " in label.text for label in layers.labels[start:end])
    return ", ".join(named) + ", …" * (len(families) > len(named)) + ", with strides" * strides
