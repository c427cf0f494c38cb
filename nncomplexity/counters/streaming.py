"""Whether a model can stream row by row, and the line buffers of its costliest path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from nncomplexity.counters.line_buffers import Buffer, RowKeeper
from nncomplexity.geometry.reach import Followed
from nncomplexity.graph import Branch, ElementType, Node, Role, Tensor
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.structure import Decision
from nncomplexity.positions.steps import Transfer
from nncomplexity.positions.tracing import Loss, Trace, described

MOST_PATHS = 64
CHOICES = (Branch, Decision)
NO_PICTURE = "the model reads no picture"


class LineBuffers(NamedTuple):
    buffers: Sequence[Buffer] = ()
    obstacle: str = ""
    """Why there is no figure, such as the layer that needs the whole picture."""
    bound: str = ""
    """Why fewer rows might do."""

    @property
    def bytes(self) -> int | None:
        return None if self.obstacle else sum(buffer.bytes for buffer in self.buffers)


def line_buffers(
    whole: Flow, part: Flow, follow: Callable[[Flow], Followed | None], declared: ElementType | None
) -> LineBuffers:
    """What the nodes of `part` keep, while the picture streams through the `whole` model."""
    readers = None if part is whole else set(part.nodes)
    followed = follow(whole)
    choices = [node for node in whole.nodes if type(node.operations[0]) in CHOICES]
    for node in choices:
        if followed and not followed.trace.fields.keys().isdisjoint(_conditions(node)):
            return LineBuffers(obstacle=_chooses(node))
    if followed is None or not any(type(node.operations[0]) is Branch for node in choices):
        return _on_path(whole, followed, readers, declared)
    paths = list(islice(_paths(whole.graph.nodes), MOST_PATHS + 1))
    if len(paths) > MOST_PATHS:
        return LineBuffers(obstacle=f"the model has more than the limit of {MOST_PATHS} paths")
    flows = (Flow(replace(whole.graph, nodes=nodes)) for nodes in paths)
    found = [_on_path(flow, follow(flow), readers, declared) for flow in flows]
    return max(found, key=lambda each: (each.bytes is None, each.bytes))


def _conditions(choice: Node) -> Sequence[Tensor | None]:
    if type(choice.operations[0]) is Decision:
        return choice.inputs
    return [tensor for tensor, role in zip(choice.inputs, choice.roles, strict=True) if role is not Role.DATA]


def _chooses(choice: Node) -> str:
    reason, record = "chooses its path by the values of the picture", choice.operations[0]
    return (
        f"{record.place or 'the model'} {reason}" if type(record) is Decision else described(choice, reason)
    )


def _paths(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """The nodes that run for each choice of arms. A branch becomes copies of its arm's results."""
    waiting: list[tuple[list[Node], Sequence[Node]]] = [([], nodes)]
    while waiting:
        done, rest = waiting.pop()
        for index, node in enumerate(rest):
            if type(branch := node.operations[0]) is Branch:
                for arm in branch.arms:
                    copies = [
                        replace(
                            node, operations=(op.Copy(),), inputs=[own], roles=[Role.DATA], outputs=[result]
                        )
                        for own, result in zip(arm.outputs, node.outputs, strict=False)
                    ]
                    waiting.append(([*done, *rest[:index]], [*arm.nodes, *copies, *rest[index + 1 :]]))
                break
        else:
            yield [*done, *rest]


def _on_path(
    flow: Flow, followed: Followed | None, readers: set[Node] | None, declared: ElementType | None
) -> LineBuffers:
    if followed is None:
        return LineBuffers(obstacle=NO_PICTURE)
    trace = followed.trace
    if followed.loss and readers is None:
        return LineBuffers(obstacle=followed.loss.cause)
    if obstacle := _unfollowed(flow, trace, readers):
        return LineBuffers(obstacle=obstacle)
    taken = trace.taken if readers is None else [each for each in trace.taken if each[0] in readers]
    bound = ""
    for node, _, step in taken:
        if step.pads in ("wrap", "copied") and _wraps_rows(flow, trace, node, step):
            return LineBuffers(obstacle=described(node, "pads the top of the picture with its last rows"))
        if step.is_bound and not bound:
            bound = _looseness(node, step)
    return LineBuffers(RowKeeper(trace, taken, declared).buffers, bound=bound)


def _unfollowed(flow: Flow, trace: Trace, readers: set[Node] | None) -> str:
    """A window beside the traced outputs needs rows too, and unknown is not zero."""
    fields = trace.fields
    for node in flow.nodes if readers is None else filter(readers.__contains__, flow.nodes):
        field = fields.get(node.outputs[0]) if node.outputs else None
        if type(field) is tuple or node in flow.preparation:
            continue
        if type(field) is Loss and (readers is not None or _slides_down(node)):
            return field.cause
        if _slides_down(node):
            return described(node, "slides over a map that does not come from the picture")
    return ""


def _slides_down(node: Node) -> bool:
    record = node.operations[0]
    if type(record) is op.Convolution:
        return len(record.in_size) > 1 and min(record.in_size[-2], record.window.kernel[-2]) > 1
    return (
        type(record) is op.Pooling
        and record.window is not None
        and max(record.window.kernel[-2:-1] or (1,)) > 1
    )


def _wraps_rows(flow: Flow, trace: Trace, node: Node, step: Transfer) -> bool:
    """Circular padding, also as slices that are joined. A roll, as of attention windows, is a shift."""
    position, _, moves = step.sources[0]
    if not moves or moves[-1].low >= 0 or type(node.operations[0]) is op.Indexing:
        return False
    if type(node.operations[0]) is op.Padding:
        return True
    main, front = node.inputs[position], trace.fields.get(node.inputs[0])
    cut = flow.producer.get(main) if main else None
    source = cut.inputs[0] if cut and isinstance(cut.operations[0], op.Movement) else None
    if source and source.shape == node.outputs[0].shape:
        return False
    field = trace.fields[main]
    if type(front) is not tuple or type(field) is not tuple:
        return False
    pattern, _, first_ready, _, _ = field[2]
    half_way = first_ready + field[0][1].length * pattern.period // len(pattern.highs) // 2
    return bool(front[2][2] > half_way)


def _looseness(node: Node, step: Transfer) -> str:
    record = node.operations[0]
    if type(record) is op.Resampling and step.sources[0][2]:
        return described(node, "aligns corners, so its rows drift" if step.sized else "has taps of zero")
    if type(record) is op.Convolution and min(max(record.window.dilations), max(record.window.strides)) > 1:
        return described(node, "is transposed and dilated, so it skips rows")
    return ""
