"""Repeated blocks, found from layers and their wiring alone, so that a file needs no module names."""

from itertools import pairwise
from typing import NamedTuple

from nncomplexity.analyses.diagram.layers import Layers

PERIODS_TRIED = 6
LONGEST_PERIOD = 2000
ROUNDS = 4
"""Each finds the repeats of what the one before has folded."""


class Part(NamedTuple):
    """Neighbouring layers: one, a group, or `copies` of a body."""

    start: int
    end: int
    token: int = -1
    """Equal for parts that look the same."""
    body: tuple["Part", ...] = ()
    """The first copy."""
    copies: int = 1
    parallel: bool = False
    name: str = ""
    """A part with a name is drawn as one row."""

    @property
    def period(self) -> int:
        return (self.end - self.start) // self.copies


class _Run(NamedTuple):
    start: int
    period: int
    copies: int
    parallel: bool


def fold_repeats(layers: Layers) -> list[Part]:
    return _Folder(layers).everything()


class _Folder:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._tokens: dict[object, int] = {}

    def everything(self) -> list[Part]:
        labels, first, tokens = self._layers.labels, self._layers.first_connection, self._tokens
        parts = [
            Part(i, i + 1, tokens.setdefault((labels[i], first[i + 1] - first[i]), len(tokens)))
            for i in self._layers.inner
        ]
        return self._fold(parts)

    def _fold(self, parts: list[Part]) -> list[Part]:
        for _ in range(ROUNDS):
            before, parts = len(parts), self._fold_once(parts)
            # What is still this long after a poor round will be drawn in groups anyway.
            if len(parts) == before or len(parts) > max(LONGEST_PERIOD, before // 2):
                break
        return parts

    def _fold_once(self, parts: list[Part]) -> list[Part]:
        tokens, size = [part.token for part in parts], len(parts)
        crossings = [self._layers.crossings[part.start] for part in parts]
        # A copy can only start where the same two parts come again.
        following, latest = [size] * (size + 1), dict[tuple[int, int], int]()
        for index, pair in enumerate(pairwise(tokens)):
            following[latest.get(pair, size)] = index
            latest[pair] = index
        folded: list[Part] = []
        done = index = 0
        while index < size:
            best, other, tries = None, following[index], PERIODS_TRIED
            while (
                tries and (end := 2 * other - index) <= size and (period := other - index) <= LONGEST_PERIOD
            ):
                is_new = best is None or period % best.period or end > best.start + best.period * best.copies
                if (
                    tokens[other - 1] == tokens[end - 1]
                    and is_new
                    and tokens[index:other] == tokens[other:end]
                ):
                    # A block ends where the fewest connections cross, which is after its residual sum.
                    between = crossings[other:end]
                    run = self._run(parts, tokens, index + between.index(min(between)), period)
                    if run and (best is None or run.period * run.copies > best.period * best.copies):
                        best = run
                other, tries = following[other], tries - 1
            if best is None:
                index += 1
                continue
            folded += parts[done : best.start]
            done = index = best.start + best.period * best.copies
            body = tuple(self._fold(parts[best.start : best.start + best.period]))
            key = (tuple(part.token for part in body), best.copies, best.parallel)
            token = self._tokens.setdefault(key, len(self._tokens))
            folded.append(Part(body[0].start, parts[done - 1].end, token, body, best.copies, best.parallel))
        return folded + parts[done:]

    def _run(self, parts: list[Part], tokens: list[int], first: int, period: int) -> _Run | None:
        """The copies that look alike, and read only themselves, the one before, or what precedes all."""
        layers, pattern = self._layers, tokens[first : first + period]
        if tokens[first + period : first + 2 * period] != pattern:
            return None
        start, length = parts[first].start, parts[first + period].start - parts[first].start

        def wiring(copy: int) -> list[int | None]:
            own = start + copy * length
            sources = layers.sources[layers.connections(own, own + length)]
            return [source - own if source >= start else None for source in sources]

        second = wiring(1)
        inside = [None if source is None or source < 0 else source for source in second]
        if wiring(0) != inside:
            return None
        copies, following = 2, first + 2 * period
        while tokens[following : following + period] == pattern and wiring(copies) == second:
            copies, following = copies + 1, following + period
        is_parallel = inside == second
        return _Run(first, period, copies, is_parallel) if (copies - 1) * length > 1 + is_parallel else None
