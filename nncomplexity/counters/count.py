"""From one placed model to its report."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from fractions import Fraction

from nncomplexity.counters.layers import LayerTally, precision_text
from nncomplexity.counters.macs import MacCounter
from nncomplexity.counters.memory import MemoryCounter, size_in_bits, size_in_bytes
from nncomplexity.counters.parameters import find_parameters
from nncomplexity.counters.rows import layer_rows
from nncomplexity.counters.scope import part_of
from nncomplexity.counters.streaming import LineBuffers, line_buffers
from nncomplexity.counters.traffic import Traffic, layer_outputs
from nncomplexity.counters.weights import Weights
from nncomplexity.geometry.placement import Placement
from nncomplexity.geometry.reach import Followed
from nncomplexity.graph import ElementType
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.model import Model
from nncomplexity.graph.operations import Declared, Unknown
from nncomplexity.graph.spellings import with_standard_functions
from nncomplexity.graph.tensors import parse_precision
from nncomplexity.options import Settings
from nncomplexity.report.complexity import (
    LiveTensor,
    Memory,
    ModelReport,
    per_picture,
    per_pixel_figures,
)
from nncomplexity.support.errors import listing

CURVE_POINTS = 400
LIVE_LISTED = 20


class Count:
    """The counters' results for one call. They keep the graph, which a report does not."""

    def __init__(self, model: Model, placement: Placement, options: Settings) -> None:
        self.model, self.placement, self.options = model, placement, options
        self._whole = whole = Flow(with_standard_functions(placement.graph))
        self._followed: dict[Flow, Followed | None] = {}
        self.flow = Flow(part_of(whole, options.scope)) if options.scope else whole
        self.parameters = find_parameters(self.flow)
        self.weights = Weights(self.flow, self.parameters)
        self.counter = MacCounter(self.flow, self.weights, options.convention, options.sparse)
        self.macs = sum(self.counter.by_kind.values())
        self.gaps = self._gaps()

    def follow(self, flow: Flow) -> Followed | None:
        if flow not in self._followed:
            self._followed[flow] = self.placement.follow(flow)
        return self._followed[flow]

    def line_buffers(self) -> LineBuffers:
        return line_buffers(self._whole, self.flow, self.follow, self.options.precision)

    def _gaps(self) -> list[str]:
        causes: dict[tuple[str, str], list[str]] = defaultdict(list)
        matters = False  # Unknown work on weights is free, as long as the shapes are known.
        for node in self.flow.nodes:
            if type(first := node.operations[0]) is Unknown:
                matters |= first.hides_parameters or node not in self.flow.preparation
                if first.reason:
                    causes[node.operator, first.reason].append(node.name)
        gaps = [
            f"{operator} (at {listing(names, 2)}) {reason.rstrip('.')}."
            for (operator, reason), names in causes.items()
            if matters
        ]
        gaps += self.flow.graph.gaps
        if matters and not gaps:
            gaps = ["Some shapes depend on an operator that is unknown, or on the input's values."]
        if unread := self.counter.unread_weights:
            gaps.append(
                f"--sparse needs the values of {listing(dict.fromkeys(unread), 2)}, which are chosen at run "
                "time, or are in a weights file that is absent or a link. Copy the file itself to the "
                "model's folder, or count it dense."
            )
        return gaps

    def report(self) -> ModelReport:
        geometry, weights, parameters = self.placement.geometry, self.weights, self.parameters
        declared = self.options.precision
        tally = LayerTally(self.flow, weights, self.counter.charges)
        by_precision = as_deployed(tally.by_precision, declared)
        traffic, kept = Traffic(self.flow, declared, geometry.batch), self.line_buffers()
        pixels, is_fvcore = geometry.pixels_per_call, self.options.convention == "fvcore"
        per_pixel = Fraction(self.macs, pixels) if pixels else None
        return ModelReport(
            name=self.model.name,
            framework=self.model.framework,
            macs=self.macs,
            exact=not self.gaps,
            **per_pixel_figures(per_pixel, geometry.chroma),
            macs_per_picture=per_picture(self.macs, geometry),
            macs_by_kind=dict(self.counter.by_kind.most_common()),
            preparation_macs=self.counter.preparation_macs,
            other_operations=dict(self.counter.other_operations.most_common()),
            parameters=parameters.count,
            unused_parameters=sum(map(weights.size, parameters.unused)),
            parameters_by_use=parameters.by_use(),
            parameters_by_precision=as_deployed(parameters.by_precision(), declared),
            parameter_bits=sum(size_in_bits(tensor, declared) for tensor in parameters.tensors),
            not_parameters=parameters.others,
            precision=precision_text([by_precision]),
            precision_declared=declared is not None
            and any(t.type and t.type.is_float for t in parameters.tensors),
            weights_by_precision=by_precision,
            conv_layers=tally.conv.distinct,
            conv_calls=tally.conv.calls,
            fc_layers=tally.fc.distinct,
            fc_calls=tally.fc.calls,
            memory=_memory(self.flow, declared),
            traffic_bytes=traffic.bytes,
            line_buffer_bytes=kept.bytes,
            line_buffer_remark=kept.obstacle or kept.bound,
            activations=layer_outputs(self.flow, self.flow.graph.nodes) if is_fvcore else None,
            geometry=geometry,
            sparse=self.options.sparse,
            scope=self.options.scope,
            idle_modules=list(self.flow.graph.idle_modules),
            notes=list(self.flow.graph.notes),
            gaps=list(self.gaps),
            rules=sorted({node.operator for node in self.flow.nodes if type(node.operations[0]) is Declared}),
            layers=layer_rows(self.counter.charges, self.flow, weights, parameters, traffic, kept),
        )


def as_deployed(by_precision: Mapping[str, int], declared: ElementType | None) -> dict[str, int]:
    """A declared precision stands for the floats. Weights that are integers already keep their own."""
    deployed: Counter[str] = Counter()
    for name, elements in by_precision.items():
        deployed[str(declared) if declared and parse_precision(name, "").is_float else name] += elements
    return dict(deployed)


def _memory(flow: Flow, declared: ElementType | None) -> Memory:
    peak = MemoryCounter(flow, declared).peak()
    live = [LiveTensor(t.name, t.shape, size_in_bytes(t, declared)) for t in peak.live if t.shape is not None]
    live.sort(key=lambda tensor: -tensor.bytes)
    share = -(-len(peak.curve) // CURVE_POINTS)
    curve = [max(peak.curve[start : start + share]) for start in range(0, len(peak.curve), share)]
    return Memory(
        peak.bytes, peak.node.name if peak.node else "", live[:LIVE_LISTED], len(live), curve, len(peak.curve)
    )
