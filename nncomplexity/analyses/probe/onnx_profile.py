"""Peak memory, layer times and placement, from the file that onnxruntime's profiler writes."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from nncomplexity.analyses.probe.job import ProbeError
from nncomplexity.report.measured import LayerTime
from nncomplexity.support.errors import listing

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
SUFFIX = "_kernel_time"
WITH_BODY = ("If", "Loop", "Scan", "SequenceMap")
HEAVY = re.compile("Conv|Gemm|MatMul|Einsum|Attention|LSTM|GRU|RNN")


class Details(Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    mem_in_use_peak: int | None = None
    """The arena's high-water mark so far. The other sizes are those just after the node."""
    mem_bytes_in_use: int = 0
    mem_bytes_requested_in_use: int = 0
    mem_requested_in_use_delta: int = 0
    mem_arena_held: int = 0
    mem_arena_held_delta: int = 0


class Event(Struct, gc=False):
    name: str = ""
    cat: str = ""
    ts: int = 0
    dur: int = 0
    args: Details = msgspec.field(default_factory=Details)


def read_calls(content: bytes) -> list[list[Event]]:
    """The nodes of each call, in the order in which they ended. A call that was cut short is left out."""
    calls: list[list[Event]] = [[]]
    # Sizes are written as text.
    for event in msgspec.json.decode(content.decode(errors="replace"), type=list[Event], strict=False):
        if event.cat == "Node" and event.name.endswith(SUFFIX):
            calls[-1].append(event)
        elif event.name == "model_run":
            calls.append([])
    return calls[:-1]


def arena_rise(call: Sequence[Event], provider: str) -> int | None:
    """The most that was in use above the start of the call, where weights lie. None if that is not told."""
    events = [event for event in call if event.args.provider == provider]
    if any(event.args.mem_in_use_peak is None for event in events):
        return None
    if not events:
        return 0
    first = min(reversed(events), key=lambda event: event.ts).args
    highest = start = first.mem_bytes_requested_in_use - first.mem_requested_in_use_delta
    mark = 0 if provider == CPU else _mark_of_loading(events)
    for sizes in (event.args for event in events):
        highest = max(highest, sizes.mem_bytes_requested_in_use)
        if (sizes.mem_in_use_peak or 0) > mark:
            # Only the mark shows scratch space, which a node frees before it ends.
            mark = sizes.mem_in_use_peak or 0
            highest = max(highest, mark - (sizes.mem_bytes_in_use - sizes.mem_bytes_requested_in_use))
    return highest - start


def _mark_of_loading(events: Sequence[Event]) -> int:
    """Weights pass through a GPU's arena. They can have set its first mark only within what it held then."""
    first = events[0].args
    mark = first.mem_in_use_peak or 0
    return min(mark, first.mem_arena_held - first.mem_arena_held_delta or mark)


def unseen_scratch(call: Sequence[Event]) -> int:
    """How much more a call on the GPU may have used, below a mark that was there before it."""
    events = [event for event in call if event.args.provider == CUDA]
    if not events or (events[-1].args.mem_in_use_peak or 0) > (mark := _mark_of_loading(events)):
        return 0
    return mark - max(event.args.mem_bytes_in_use for event in events)


def layer_times(calls: Sequence[Sequence[Event]]) -> list[LayerTime]:
    totals = [_microseconds(call) for call in calls]
    return [
        LayerTime(
            name.removesuffix(SUFFIX), operator, statistics.median(t[name, operator] for t in totals) / 1000
        )
        for name, operator in dict.fromkeys(key for total in totals for key in reversed(total))
    ]


def _microseconds(call: Sequence[Event]) -> Counter[tuple[str, str]]:
    """Last node first. The nodes of a body are part of their If or Loop, and are not counted again."""
    total: Counter[tuple[str, str]] = Counter()
    outer: Event | None = None
    for event in reversed(call):
        if outer is None or event.ts < outer.ts:
            total[event.name, event.args.op_name] += event.dur
            outer = event if event.args.op_name in WITH_BODY else None
    return total


def require_on_gpu(call: Sequence[Event]) -> list[str]:
    """Refuses a call whose real work fell back to the CPU, and returns notes on any other part that did."""
    on_host = sorted({event.args.op_name for event in call if event.args.provider != CUDA})
    heavy = [operator for operator in on_host if HEAVY.search(operator)]
    if heavy or not any(event.args.provider == CUDA for event in call):
        raise ProbeError(
            f"onnxruntime's CUDA provider left {listing(heavy or on_host) or 'all work'} to the CPU, so the "
            "time would not be the GPU's. Export the model with operators and types that the provider has."
        )
    # Arithmetic on shapes is on the host by design, and needs no copies.
    if any(event.args.op_name.startswith("Memcpy") for event in call):
        return [f"The GPU's time includes {listing(on_host, 8)} on the CPU, and the copies that this needs."]
    return []
