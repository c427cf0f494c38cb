"""Planes that are only prepared and concatenated are drawn as the one input that the network sees."""

from collections import Counter
from collections.abc import Iterator

from nncomplexity.analyses.diagram.labels import DrawnLayer, Label
from nncomplexity.support.errors import listing

MOST_SEPARATE_INPUTS = 4
MOST_NAMES = 16


def with_planes_joined(
    inputs: list[DrawnLayer], inner: list[DrawnLayer], outputs: list[DrawnLayer]
) -> tuple[list[DrawnLayer], list[DrawnLayer]]:
    """The inputs and layers that remain. A plane that a skip connection reads too is shown again there."""
    if len(inputs) <= MOST_SEPARATE_INPUTS:
        return inputs, inner
    _drop_container_name(inputs)
    planes = {each: [each] for each in inputs}
    readers = Counter(source for layer in (*inner, *outputs) for source in layer.sources)
    gone: set[DrawnLayer] = set()
    for join in (layer for layer in inner if layer.label.text == "Concat" and len(layer.sources) > 1):
        chains = [list(_back_to_start(source)) for source in join.sources]
        if not all(chain[-1] in planes for chain in chains):
            continue
        for chain in chains:
            for layer in chain:
                readers[layer] -= 1
                if readers[layer]:
                    break
                gone.add(layer)
                join.macs += layer.macs
        own = list(dict.fromkeys(plane for chain in chains for plane in planes[chain[-1]]))
        steps = [layer.label.family or layer.label.text for chain in chains for layer in chain[-2::-1]]
        entry = DrawnLayer(_label_of(own), [], 0, (), -1) if steps else join
        if steps:
            names = dict.fromkeys(name for step in steps for name in step.split(", ") if name != "Concat")
            join.label, join.sources = join.label._replace(text=", ".join([*names, "Concat"])), [entry]
            readers[entry] = 1
        else:
            join.label, join.sources = _label_of(own), []
        planes[entry] = own
    entries = sorted((each for each in planes if each not in gone), key=lambda e: inputs.index(planes[e][0]))
    return entries, [layer for layer in inner if layer not in gone and layer not in planes]


def _drop_container_name(inputs: list[DrawnLayer]) -> None:
    """`batch.rec_Y` is `rec_Y`. An item of a list has only a number, so it keeps the list's name."""
    paths = [each.label.text.rpartition(".") for each in inputs]
    keys = Counter(key for _, _, key in paths)
    for each, (_, _, key) in zip(inputs, paths, strict=True):
        if keys[key] == 1 and key[:1].isalpha():
            each.label = each.label._replace(text=key)


def _back_to_start(layer: DrawnLayer) -> Iterator[DrawnLayer]:
    """Through layers that scale or resample one tensor, to the first that does something else."""
    while len(layer.sources) == 1 and layer.label.kind in ("pointwise", "resampling"):
        yield layer
        layer = layer.sources[0]
    yield layer


def _label_of(planes: list[DrawnLayer]) -> Label:
    shapes = list(dict.fromkeys(plane.label.family for plane in planes))
    note = f"each {shapes[0]}" if len(shapes) == 1 < len(planes) else listing(shapes, 3)
    return Label("input", listing((plane.label.text for plane in planes), MOST_NAMES), family=note)
