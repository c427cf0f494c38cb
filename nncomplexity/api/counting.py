"""Opening, placing and counting one model."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from nncomplexity.counters.count import Count
from nncomplexity.counters.parameters import Parameters, find_parameters
from nncomplexity.counters.paths import count_worst_case, union_of
from nncomplexity.frontends.opening import open_model
from nncomplexity.geometry.inputs import is_open
from nncomplexity.geometry.placement import Placement, place
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.model import Model
from nncomplexity.graph.spellings import with_standard_functions
from nncomplexity.options import Options
from nncomplexity.report.geometry import Planes
from nncomplexity.support.sizes import Size

ANY_SIZE = Size(256, 256)


@contextmanager
def without_collection() -> Iterator[None]:
    """A graph is many small objects that all stay alive, so the cycle collector would only waste time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def count_model(
    source: object,
    options: Options,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    planes: Planes = "all",
) -> Count:
    model = open_model(source, options, args, kwargs)
    return count_worst_case(model, place(model, options, planes), options)


class StoredParameters(NamedTuple):
    model: Model
    placement: Placement
    parameters: Parameters


def stored_parameters(
    source: object,
    options: Options,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> StoredParameters:
    """A model's parameters. They do not depend on the picture, so an open model runs at any size."""
    model = open_model(source, options, args, kwargs)
    if not (options.input or options.block or options.output_size) and is_open(model, options):
        options = replace(options, input=ANY_SIZE)
    placement = place(model, options)
    flow = Flow(with_standard_functions(union_of([placement.graph, *placement.graph.course.others])))
    return StoredParameters(model, placement, find_parameters(flow))
