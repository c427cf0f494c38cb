"""Nodes in running order, and the graph that holds them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from nncomplexity.graph.operations import Operation
from nncomplexity.graph.tensors import Tensor


class Role(Enum):
    """What a node uses an operand for. This decides what is a parameter, and what is weight preparation."""

    DATA = "data"
    FACTOR = "factor"
    """Either side of a matrix product. The counters work out which one, if any, is a weight."""
    WEIGHT = "weight"
    """A convolution kernel, or a matrix that is always a layer's weight."""
    BIAS = "bias"
    SCALE = "scale"
    """The scale of a normalisation, or the slope of a PReLU."""
    SHAPE = "shapes and axes"
    INDEX = "indices"
    LITERAL = "literals"
    QUANTISER = "quantiser scales and zero points"
    STATISTIC = "running statistics"
    MASK = "masks"
    UNREAD = "unread"
    """Only its shape or type is used, as by `zeros_like`."""

    __hash__ = object.__hash__  # Enum's own is a Python call, and roles are looked up for every operand.


@dataclass(slots=True, eq=False)
class Node:
    name: str
    operator: str
    """The framework's own word, for messages and tables."""
    operations: tuple[Operation, ...]
    """Several when the operator is fused. The main one is first."""
    inputs: Sequence[Tensor | None]
    """None stands for an optional operand that was left out."""
    roles: Sequence[Role]
    """One for each input."""
    outputs: Sequence[Tensor]
    scope: tuple[str, ...] = ()
    """The modules around the node, outermost first: ("encoder", "0", "conv")."""


@dataclass(frozen=True, slots=True)
class Body:
    """Nodes that a Branch or Loop runs. They read outer tensors directly."""

    nodes: Sequence[Node]
    outputs: Sequence[Tensor]


@dataclass(frozen=True, slots=True)
class Branch(Operation):
    """One of the arms runs. The node's inputs are the condition and every arm's outputs."""

    arms: tuple[Body, ...]


@dataclass(frozen=True, slots=True)
class Loop(Operation):
    """The body runs `trips` times with the same shapes. The node's inputs include the body's outputs."""

    body: Body
    trips: int


@dataclass(frozen=True, slots=True)
class Decision(Operation):
    """Values of the data choose how the call goes on. The node reads them, and one answer follows."""

    place: str
    answer: str
    """Empty, like `place`, for the later decisions that one question takes."""


def bodies_of(node: Node) -> tuple[Body, ...]:
    operation = node.operations[0]
    if type(operation) is Branch:
        return operation.arms
    return (operation.body,) if type(operation) is Loop else ()


def values_read(node: Node) -> list[Tensor | None]:
    """The operands, less those of which only the shape or the type is used."""
    return [tensor for tensor, role in zip(node.inputs, node.roles, strict=True) if role is not Role.UNREAD]


def every_node(nodes: Sequence[Node]) -> Iterator[Node]:
    """All nodes, those in bodies included, each after the nodes that it reads from."""
    for node in nodes:
        for body in bodies_of(node):
            yield from every_node(body.nodes)
        yield node


@dataclass(frozen=True, slots=True)
class Course:
    """Which call of a model a graph is, and what else a call can do."""

    call: int = 1
    is_steady: bool = True
    """The module comes back to the state that this call starts from."""
    is_possible: bool = True
    """False if the path takes answers that contradict each other."""
    others: Sequence["Graph"] = ()
    best: Callable[[Callable[["Graph"], Sequence[float]]], Sequence["Graph"]] | None = None
    """Where paths are too many to list: finds the costliest, given the cost between each two decisions."""


@dataclass(slots=True, eq=False)
class Graph:
    """One call of a model, with every shape worked out."""

    inputs: Sequence[Tensor]
    nodes: Sequence[Node]
    outputs: Sequence[Tensor]
    stored: Sequence[Tensor]
    """Every tensor that the model holds, used or not, and each once."""
    notes: list[str] = field(default_factory=list)
    """Assumptions that the front end made, as sentences for the report."""
    gaps: list[str] = field(default_factory=list)
    """Why the graph may hold less than the worst case, apart from its Unknown nodes."""
    idle_modules: Sequence[str] = ()
    """Modules that never ran."""
    channels_last: bool | None = None
    """The layout of every image, if the format fixes it."""
    runs_as_written: bool = False
    """The format's own counter charges each step of a spelt-out activation, so we do too."""
    ran_for_real: bool = False
    """One pass over shapes was not enough, so getting this graph takes long."""
    reads_values: bool = False
    """A value of the data steers the call, or passes through Python on its way to the result."""
    course: Course = Course()
