"""A model whose calls differ, by their data or by their state: each figure takes its own worst path."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from nncomplexity.counters.count import Count
from nncomplexity.counters.streaming import LineBuffers
from nncomplexity.counters.traffic import Traffic
from nncomplexity.geometry.placement import Placement
from nncomplexity.graph import Graph, Node
from nncomplexity.graph.model import Model
from nncomplexity.graph.structure import Decision
from nncomplexity.options import Settings
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.paths import Answer, PathFigures, TakenPath
from nncomplexity.support.errors import InputError
from nncomplexity.support.progress import track

OF_ALL_PATHS = (
    *("parameters", "unused_parameters", "parameter_bits", "not_parameters", "precision"),
    *("parameters_by_use", "parameters_by_precision"),
    *("precision_declared", "weights_by_precision", "conv_layers", "fc_layers", "rules"),
)
NOT_SHOWN = (
    "The costliest combination of the model's decisions takes answers that contradict each other, and the "
    "paths are too many to try each. Count a smaller --block, or one part with --method."
)
TOO_MANY_FOR_ROWS = "the model has too many paths to find the one that keeps most rows"


def count_worst_case(model: Model, placement: Placement, options: Settings) -> Count:
    course = placement.graph.course
    return (WorstCount if course.others or course.best else Count)(model, placement, options)


def union_of(graphs: Sequence[Graph]) -> Graph:
    """All paths one after the other, for what does not depend on which one runs."""
    return replace(
        graphs[0],
        inputs=[tensor for graph in graphs for tensor in graph.inputs],
        nodes=[node for graph in graphs for node in graph.nodes],
        outputs=[tensor for graph in graphs for tensor in graph.outputs],
        stored=list(dict.fromkeys(tensor for graph in graphs for tensor in graph.stored)),
    )


class _UnionCount(Count):
    def line_buffers(self) -> LineBuffers:
        return LineBuffers(obstacle=TOO_MANY_FOR_ROWS)


class WorstCount(Count):
    """The count of the path with most MACs. Its report also holds the worst of the other paths."""

    def __init__(self, model: Model, placement: Placement, options: Settings) -> None:
        self.model, self.placement, self.options = model, placement, options
        main = placement.graph
        self._counts: dict[Graph, Count | None] = {}
        self._is_joined = main.course.best is not None
        graphs = [main, *main.course.others]
        if search := main.course.best:
            for figure, sign in ((_macs, 1), (_traffic, 1), (_macs, -1)):
                graphs += search(self._costs(figure, sign))
        graphs = list(dict.fromkeys(graphs))
        possible = [graph for graph in graphs if graph.course.is_possible] or graphs
        counts = [self._count(graph) for graph in track(possible, "Counting the paths", "path")]
        self._paths = [count for count in counts if count] or [Count(model, placement, options)]
        doubts = [NOT_SHOWN] * self._may_cost_more(
            [graph for graph in graphs if not graph.course.is_possible]
        )
        path = max(self._paths, key=lambda count: count.macs).placement.graph
        shown = replace(
            path, notes=main.notes, idle_modules=main.idle_modules, reads_values=main.reads_values
        )
        super().__init__(model, placement._replace(graph=shown), options)
        self._union = _UnionCount(
            model, placement._replace(graph=union_of([shown, *(g for g in graphs if g is not path)])), options
        )
        self.parameters = self._union.parameters
        self.gaps = list(
            dict.fromkeys([*main.gaps, *(gap for each in self._paths for gap in each.gaps), *doubts])
        )[:5]

    def _may_cost_more(self, doubtful: list[Graph]) -> bool:
        counts = [count for count in map(self._count, doubtful) if count]
        return bool(counts) and any(
            max(sum(figure(each).values()) for each in counts)
            > max(sum(figure(each).values()) for each in self._paths)
            for figure in (_macs, _traffic)
        )

    def _count(self, graph: Graph) -> Count | None:
        """None if the part that `--scope` names does not run on this path."""
        if graph not in self._counts:
            try:
                self._counts[graph] = Count(self.model, self.placement._replace(graph=graph), self.options)
            except InputError:
                if not self.options.scope:
                    raise
                self._counts[graph] = None
        return self._counts[graph]

    def _costs(
        self, by_node: Callable[[Count], Mapping[Node, int]], sign: int
    ) -> Callable[[Graph], list[float]]:
        def between_decisions(graph: Graph) -> list[float]:
            count = self._count(graph)
            costs, stretches = by_node(count) if count else {}, [0.0]
            for node in count._whole.graph.nodes if count else graph.nodes:
                if type(node.operations[0]) is Decision:
                    stretches.append(0)
                stretches[-1] += sign * costs.get(node, 0)
            return stretches

        return between_decisions

    def report(self) -> ModelReport:
        report, union = super().report(), self._union.report()
        paths = [count.report() for count in self._paths]
        for name in OF_ALL_PATHS:
            setattr(report, name, getattr(union, name))
        report.memory = max((each.memory for each in paths), key=lambda memory: memory.bytes)
        report.traffic_bytes = _largest(each.traffic_bytes for each in paths)
        report.activations = _largest(each.activations for each in paths)
        most_rows = max(paths, key=lambda each: (each.line_buffer_bytes is None, each.line_buffer_bytes or 0))
        report.line_buffer_bytes, report.line_buffer_remark = (
            most_rows.line_buffer_bytes,
            most_rows.line_buffer_remark,
        )
        if self._is_joined and most_rows.line_buffer_bytes is not None:
            report.line_buffer_bytes, report.line_buffer_remark = None, TOO_MANY_FOR_ROWS
        idle = (row for row in union.layers[len(report.layers) :] if row.parameters)
        report.layers += [msgspec.structs.replace(row, macs=0, calls=0, traffic_bytes=0) for row in idle]
        report.paths = self._figures
        return report

    @cached_property
    def _figures(self) -> PathFigures | None:
        first = [each for each in self._paths if each.placement.graph.course.call == 1]
        steady = [each for each in self._paths if each.placement.graph.course.is_steady]
        figures = PathFigures(
            worst=_taken(self), cheapest=_taken(min(self._paths, key=lambda count: count.macs))
        )
        costs = [max((count.macs for count in each), default=None) for each in (first, steady)]
        if len(first) < len(self._paths) and costs != [self.macs] * 2:
            figures.first_call_macs, figures.steady_call_macs = costs
        return figures if figures.worst.decisions or figures.worst.macs != figures.cheapest.macs else None


def _largest(figures: Iterable[int | None]) -> int | None:
    return max((each for each in figures if each is not None), default=None)


def _macs(count: Count) -> dict[Node, int]:
    return {charge.node: charge.macs for charge in count.counter.charges}


def _traffic(count: Count) -> dict[Node, int]:
    return Traffic(count.flow, count.options.precision, count.placement.geometry.batch).by_node


def _taken(count: Count) -> TakenPath:
    graph = count.placement.graph
    records = (node.operations[0] for node in graph.nodes)
    answers = Counter((each.place, each.answer) for each in records if type(each) is Decision and each.place)
    decisions = [Answer(place, answer, times) for (place, answer), times in answers.items()]
    return TakenPath(macs=count.macs, call=graph.course.call, decisions=decisions)
