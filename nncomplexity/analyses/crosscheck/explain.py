"""Accounts for the difference between two counts, node by node."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from nncomplexity.counters.formulas import terms
from nncomplexity.graph import Node
from nncomplexity.graph import operations as op
from nncomplexity.graph.flow import Flow
from nncomplexity.options import Convention
from nncomplexity.report.crosscheck import OperatorCheck, Reason

PREPARATION = "fvcore charges the preparation of weights"
UNUSED = "fvcore drops work whose result is not returned"
NO_RULE = "fvcore has no rule for it"
QUANTISED = "fvcore has no rules for quantised layers"
SAME_PADDING = "fvcore has no rule for a convolution with padding='same' or 'valid'"
BROADCAST = "fvcore ignores broadcasting, and takes a vector for a matrix"
HIDDEN = "fvcore does not look inside a torch.autograd.Function"
EINSUM = "fvcore halves NumPy's estimate of an einsum, which has four digits"


def _macs(node: Node, convention: Convention) -> int:
    return sum(term.macs for operation in node.operations for term in terms(operation, convention))


def _fvcores_name(node: Node) -> str:
    first = node.operations[0]
    return "conv" if isinstance(first, op.Convolution) and not first.deformable else node.operator


def _nodes_that_matter(flow: Flow) -> set[Node]:
    needed: set[object] = set(flow.graph.outputs)
    nodes = set()
    for node in reversed(flow.nodes):
        if not needed.isdisjoint(node.outputs):
            nodes.add(node)
            needed.update(node.inputs)
    return nodes


def _steps(
    node: Node, is_preparation: bool, matters: bool, has_rule: bool, convention: Convention
) -> Iterator[Reason]:
    """From what we charge for the node to what fvcore should."""
    ours, expected = _macs(node, convention), _macs(node, "fvcore")
    first = node.inputs[0] if node.inputs else None
    types = [tensor.type.name for tensor in node.inputs if tensor and tensor.type]
    if is_preparation:
        yield Reason(expected if has_rule and matters else 0, PREPARATION)
    elif any(name.startswith(("qint", "quint")) for name in types):
        yield Reason(-ours, QUANTISED)
    elif not has_rule:
        yield Reason(-ours, NO_RULE)
    elif not matters:
        yield Reason(-ours, UNUSED)
    elif expected != ours:
        yield Reason(expected - ours, f"fvcore charges this by other rules than `{convention}`")
    elif node.operator == "matmul" and first and (second := node.inputs[1]) and second.shape:
        yield Reason(first.elements * second.shape[-1] - ours, BROADCAST)


def explain(
    flow: Flow,
    convention: Convention,
    theirs: Mapping[str, int],
    with_rules: Collection[str],
    skipped: Collection[str],
) -> list[OperatorCheck]:
    """`theirs` is fvcore's count by operator. It can count `with_rules`, and met `skipped`."""
    ours: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    matter = _nodes_that_matter(flow)
    for node in flow.nodes:
        name, is_preparation = _fvcores_name(node), node in flow.preparation
        ours[name] += 0 if is_preparation else _macs(node, convention)
        for reason in _steps(node, is_preparation, node in matter, name in with_rules, convention):
            reasons[name][reason.text] += reason.macs
    checks = []
    for name in sorted(
        ours.keys() | theirs.keys(), key=lambda name: (-max(ours[name], theirs.get(name, 0)), name)
    ):
        rest = theirs.get(name, 0) - ours[name] - reasons[name].total()
        if name == "einsum":
            reasons[name][EINSUM] += rest
        elif name == "conv" and rest < 0 and "aten::_convolution_mode" in skipped:
            reasons[name][SAME_PADDING] += rest
        elif rest < 0 and any(each.startswith("prim::PythonOp") for each in skipped):
            reasons[name][HIDDEN] += rest
        if ours[name] or theirs.get(name):
            listed = [Reason(macs, text) for text, macs in reasons[name].items() if macs]
            checks.append(OperatorCheck(name, ours[name], theirs.get(name, 0), listed))
    return checks
