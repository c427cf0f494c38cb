"""The layers of a network and their connections, as lists."""

from itertools import accumulate

from nncomplexity.analyses.diagram.fusing import fused, whole_of
from nncomplexity.analyses.diagram.reading import read_layers
from nncomplexity.counters.count import Count


class Layers:
    """The inputs come first and the outputs last. Each layer comes after those that it reads."""

    def __init__(self, count: Count) -> None:
        layers = fused(read_layers(count))
        inputs = sum(layer.label.kind == "input" for layer in layers)
        self.inner = range(inputs, len(layers) - len(count.flow.graph.outputs))
        self.labels = [layer.label for layer in layers]
        self.scopes = [layer.scope for layer in layers]
        self.macs_before = [0, *accumulate([layer.macs for layer in layers])]
        self.sources: list[int] = []
        self.readers: list[int] = []
        """Together, the connections, in the order of their readers."""
        self.first_connection = [0]
        """For each layer, and for the end."""
        self.last_reader = list(range(len(layers)))
        for index, layer in enumerate(layers):
            layer.index = index
            for source in sorted({whole_of(source).index for source in layer.sources}):
                self.sources.append(source)
                self.readers.append(index)
                self.last_reader[source] = index
            self.first_connection.append(len(self.sources))
            layer.sources = []  # Parts and wholes refer to each other, and only the collector frees cycles.
        changes = [0] + [1] * len(layers)
        for last in self.last_reader:
            changes[last + 1] -= 1
        self.crossings = list(accumulate(changes))
        """For each layer, how many results from before it are still to be read. Few means a block starts."""

    def connections(self, start: int, end: int) -> slice:
        return slice(self.first_connection[start], self.first_connection[end])

    def macs(self, start: int, end: int) -> int:
        return self.macs_before[end] - self.macs_before[start]
