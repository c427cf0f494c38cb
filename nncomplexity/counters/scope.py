"""The part of a graph that one module runs."""

from dataclasses import replace

from nncomplexity.graph import Graph, Node, Tensor, every_node
from nncomplexity.graph.flow import Flow
from nncomplexity.support.errors import InputError, suggestion


def part_of(flow: Flow, scope: str) -> Graph:
    """The nodes inside any of the comma-separated modules, with the preparation of their weights."""
    graph = flow.graph
    paths = [tuple(name.strip().replace("/", ".").strip(".").split(".")) for name in scope.split(",")]
    _require_known(flow, paths)

    def is_inside(node: Node) -> bool:
        return any(node.scope[: len(path)] == path for path in paths)

    kept: list[Node] = []
    read: set[Tensor | None] = set()
    read_outside: set[Tensor | None] = set(graph.outputs)
    for node in reversed(graph.nodes):
        reads = [tensor for inner in every_node([node]) for tensor in inner.inputs]
        if is_inside(node) or (node in flow.preparation and not read.isdisjoint(node.outputs)):
            kept.append(node)
            read.update(reads)
        elif any(map(is_inside, every_node([node]))):
            raise InputError(
                f"--scope {scope} lies inside {node.operator} '{node.name}'. Name a module around it."
            )
        else:
            read_outside.update(reads)
    kept.reverse()
    made = {tensor for node in every_node(kept) for tensor in node.outputs}
    arriving = [t for node in every_node(kept) for t in node.inputs if t and t not in made and not t.stored]
    inputs = [t for t in dict.fromkeys(arriving) if t in flow.varying or t in flow.producer]
    outputs = [t for node in kept if node not in flow.preparation for t in node.outputs if t in read_outside]
    prefixes = tuple(f"{'.'.join(path)}." for path in paths)
    stored = [tensor for tensor in graph.stored if tensor in read or tensor.name.startswith(prefixes)]
    idle = [name for name in graph.idle_modules if name.startswith(prefixes)]
    return replace(graph, inputs=inputs, nodes=kept, outputs=outputs, stored=stored, idle_modules=idle)


def _require_known(flow: Flow, paths: list[tuple[str, ...]]) -> None:
    scopes = dict.fromkeys(node.scope for node in flow.nodes)
    known = dict.fromkeys(scope[:length] for scope in scopes for length in range(1, len(scope) + 1))
    for path in paths:
        if path not in known:
            names = [".".join(each) for each in known if len(each) <= len(path)]
            hint = suggestion(".".join(path), names) if names else "The file holds no module names."
            raise InputError(f"--scope '{'.'.join(path)}' is not a module that ran. {hint}")
