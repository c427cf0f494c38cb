"""The memory that a run really needs, and a block that needs less."""

from msgspec.structs import replace

from nncomplexity.analyses.probe.guard import size_text
from nncomplexity.counters.count import Count
from nncomplexity.counters.memory import MemoryCounter, size_in_bytes
from nncomplexity.graph.flow import Flow
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

HEADROOM = 3
"""Runtimes hold more than the computed peak: scratch space, reordered copies, arenas that double."""
SIDES = (1024, 512, 256, 128, 64, 32, 16, 8)


def temporary_bytes(flow: Flow) -> int:
    """At the real element sizes: a declared precision does not change what runs."""
    return MemoryCounter(flow, None).peak().bytes


def weight_bytes(count: Count) -> int:
    return sum(size_in_bytes(tensor, None) for tensor in count.placement.graph.stored)


def host_bytes(count: Count) -> int:
    """What the host holds while a GPU runs the model."""
    graph = count.placement.graph
    return weight_bytes(count) + sum(
        size_in_bytes(tensor, None) for tensor in (*graph.inputs, *graph.outputs)
    )


def advice_for_room(count: Count, room: int) -> str:
    """What to do about a call that needs more than `room` bytes."""
    weights = weight_bytes(count)
    if weights >= room:
        return f"The weights alone take {size_text(weights)}, so no --block helps."
    return smaller_block(count, (room - weights) // HEADROOM) or (
        f"No --block was found at which it runs in that memory. Try a smaller --shape{_or_batch(count)}."
    )


def smaller_block(count: Count, allowed: int) -> str:
    """A sentence that names the largest block whose computed memory is within `allowed`, if any."""
    geometry = count.placement.geometry
    width, height = geometry.block or geometry.picture or (0, 0)
    for side in (side for side in SIDES if side < max(width, height)):
        block = Size(min(side, width), min(side, height))
        try:
            needed = temporary_bytes(
                Flow(count.placement.with_options(replace(count.options, block=block)).graph)
            )
        except InputError:
            continue
        if needed <= allowed:
            size = size_text(weight_bytes(count) + needed)
            return f"Try --block {block.width}x{block.height}, which needs {size}{_or_batch(count)}."
    return ""


def _or_batch(count: Count) -> str:
    return ", or a lower --batch" if count.placement.geometry.batch > 1 else ""
