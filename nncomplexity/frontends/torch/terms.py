"""What is known about a tensor's values from the operators that made it: equalities, formulas and bounds."""

import math
from collections.abc import Hashable
from contextlib import suppress
from math import prod
from typing import Any

import torch

from nncomplexity.frontends.torch.layouts import Layout, dense
from nncomplexity.frontends.torch.private import Untraced
from nncomplexity.frontends.torch.values import (
    Contents,
    Derivation,
    UnavailableError,
    View,
    compute_once,
    needs,
)
from nncomplexity.frontends.unknowns import ANY, MIRRORED, Knowledge, Span, Term
from nncomplexity.graph import operations as op

MOST_DEPTH = 12
SMALL = 64
"""Elements of the largest constant that is known by its values."""
MOST_INSPECTED = 1 << 20
OPERATIONS = {
    **{name: name for name in (*MIRRORED, "add", "sub", "mul", "neg", "abs", "floor", "ceil", "trunc")},
    **{"greater": "gt", "less": "lt", "greater_equal": "ge", "less_equal": "le", "not_equal": "ne"},
    **{"div": "truediv", "floor_divide": "floordiv", "remainder": "mod", "round": "round"},
    **{"minimum": "min", "maximum": "max", "logical_not": "not"},
}
ON_TRUTH_VALUES = {
    "bitwise_not": "not",
    **{
        spelling.format(name): name
        for name in ("and", "or")
        for spelling in ("logical_{}", "bitwise_{}", "__{}__")
    },
}
SPANS: dict[str, Span] = {
    **dict.fromkeys(
        ["sigmoid", "hardsigmoid", "softmax", "_softmax", "rand", "rand_like", "bernoulli"], (0, 1)
    ),
    **dict.fromkeys(["tanh", "sin", "cos", "sign"], (-1, 1)),
    **dict.fromkeys(["relu", "exp", "sqrt", "square", "std", "var", "linalg_vector_norm"], (0, math.inf)),
}
WITHIN_OPERAND = {"mean", "max", "min", "amax", "amin", "median", "topk", "sort", "mode", "kthvalue"}
SAME_VALUES = (op.Copy, op.Transposition, op.Broadcast, op.PixelShuffle)


class Identities:
    """Numbers the contents of memory, so that equal computations get one number, also in different runs."""

    def __init__(self, table: dict[Hashable, int]) -> None:
        self._table = table
        self._numbers: dict[Contents, int] = {}

    def of(self, wanted: Contents) -> int:
        numbers, pending = self._numbers, [wanted]
        while pending:
            contents = pending.pop()
            missing = [each for each in needs(contents) if each not in numbers]
            if missing:
                pending += (contents, *missing)
            elif contents not in numbers:
                numbers[contents] = self._table.setdefault(self._key(contents), len(self._table))
        return numbers[wanted]

    def _key(self, contents: Contents) -> Hashable:
        if step := contents.step:
            operands = tuple(self._numbers[each] for each in needs(contents))
            noise = step.seed if step.plan.operator.is_random else None
            return step.plan, step.result, operands, tuple(view.offset for view in step.operands), noise
        if contents.varying:
            return object()
        is_small = contents.elements <= SMALL
        return (
            is_small and (values := values_in(_flat(contents))) and (contents.dtype, repr(values))
        ) or contents.load


def _flat(contents: Contents) -> View:
    return View(dense((contents.elements,), contents.dtype), 0, contents)


def values_in(view: View) -> Any:
    """Of a constant, as a list or a number. None if they cannot be computed."""
    try:
        real = compute_once(view)
    except UnavailableError:
        return None
    with Untraced():
        return real.tolist()


def _spread(layout: Layout) -> list[tuple[int, int]]:
    return [(size, stride) for size, stride in zip(layout.shape, layout.strides, strict=True) if size != 1]


def _is_all_of_it(view: View) -> bool:
    """Whether the view shows every value, and in the order in which they were made."""
    step, layout = view.contents.step, view.layout
    if prod(layout.shape) != view.contents.elements or step is None:
        return view.contents.elements == 1
    made = step.plan.results[step.result].layout
    is_plain = all(_spread(each) == _spread(dense(each.shape, each.dtype)) for each in (layout, made))
    return prod(made.shape) == view.contents.elements and (is_plain or _spread(layout) == _spread(made))


class Terms:
    """The term of a tensor stands for any one of its elements."""

    def __init__(self, knowledge: Knowledge, identities: Identities) -> None:
        self._knowledge, self._identities = knowledge, identities
        self.given: dict[Contents, Term] = {}
        """For tensors that were made from Python's numbers."""

    def of(self, view: View, depth: int = MOST_DEPTH) -> Any:
        """A plain number for a constant of one element."""
        contents = view.contents
        if contents in self.given:
            return self.given[contents]
        is_single = not contents.varying and prod(view.layout.shape) == 1
        if is_single and (value := values_in(view._replace(layout=dense((), contents.dtype)))) is not None:
            return value
        step = contents.step if depth else None
        if step and _is_all_of_it(view) and (term := self._formula(step, depth - 1)) is not None:
            return term
        if step and step.plan.operator.name == "one_hot":
            classes = step.plan.call.outputs[0][-1]
            is_one_class = all(stride % classes == 0 for _, stride in _spread(view.layout))
            if is_one_class and prod(view.layout.shape) * classes == contents.elements:
                return self._knowledge.apply("eq", self.of(step.operands[0], depth - 1), view.offset)
        dtype = view.layout.dtype
        return self._knowledge.variable(
            self._key(view), lambda: Term(not dtype.is_floating_point, self._span(contents, depth))
        )

    def _key(self, view: View) -> Hashable:
        part = () if _is_all_of_it(view) else (view.offset, *_spread(view.layout))
        return self._identities.of(view.contents), part

    def _formula(self, step: Derivation, depth: int) -> Any:
        plan, apply = step.plan, self._knowledge.apply
        name, call, dtype = plan.operator.name, plan.call, plan.results[step.result].layout.dtype

        def part(argument: str) -> Any:
            operands = call.operands(argument)
            return self.of(step.operands[operands[0].position], depth) if operands else call.get(argument)

        if not call.operands("self") or dtype.is_complex:
            return None
        source = step.operands[call["self"].position]
        is_mask = source.layout.dtype is torch.bool
        if is_mask and name in ("sum", "count_nonzero", "any", "all") and not plan.call.outputs[0]:
            count, size = self.count(source), prod(source.layout.shape)
            return {"any": apply("gt", count, 0), "all": apply("ge", count, size)}.get(name, count)
        if len({each.shape for each in call.all_operands() if each.elements > 1}) > 1:
            return None  # Each element of one operand meets several of the other.
        if type(plan.operations[0]) is op.Copy:
            if dtype is torch.bool and not is_mask:
                return apply("ne", part("self"), 0)
            cuts = source.layout.dtype.is_floating_point and not dtype.is_floating_point
            return apply("trunc", part("self")) if cuts else part("self")
        if name in ("clamp", "clip", "clamp_min", "clamp_max"):
            term = part("self")
            for bound, operation in (("min", "max"), ("max", "min")):
                term = term if call.get(bound) is None else apply(operation, term, part(bound))
            return term
        if name == "rsub" and call["alpha"] == 1:
            return apply("sub", part("other"), part("self"))
        operation = OPERATIONS.get(name, ON_TRUTH_VALUES.get(name, "") if is_mask else "")
        has_options = call.get("alpha", 1) != 1 or call.get("rounding_mode") or call.get("decimals")
        if not operation or has_options or (is_mask and operation == "add"):
            return None
        return apply(operation, *map(part, ("self", "other") if "other" in call.named else ("self",)))

    def _span(self, contents: Contents, depth: int) -> Span:
        if contents.dtype in (torch.bool, torch.uint8):
            return 0, 1 if contents.dtype is torch.bool else 255
        if not contents.varying and 0 < contents.elements <= MOST_INSPECTED and not contents.dtype.is_complex:
            with suppress(UnavailableError):
                real = compute_once(_flat(contents))
                with Untraced():
                    return real.min().item(), real.max().item()
        step = contents.step
        if (
            step is None
            or not depth
            or prod(step.plan.results[step.result].layout.shape) != contents.elements
        ):
            return ANY
        call, name, first = step.plan.call, step.plan.operator.name, step.plan.operations[0]
        if name == "randint":
            return call.get("low", 0), call["high"] - 1
        if name == "bucketize":
            return 0, call["boundaries"].elements
        if name in SPANS or not step.operands:
            return SPANS.get(name, ANY)
        source = call.first.shape
        if name in ("argmax", "argmin", "argsort", "multinomial") or (name in WITHIN_OPERAND and step.result):
            return 0, (source[-1] if name == "multinomial" else prod(source[a] for a in call.axes())) - 1
        if (formula := self._formula(step, depth - 1)) is not None:
            return self._knowledge.span(formula)
        if name in ("cat", "stack"):
            spans = [self._knowledge.span(self.of(view, depth - 1)) for view in step.operands]
            return min(low for low, _ in spans), max(high for _, high in spans)
        picks = name in ("index", "gather", "index_select", "flip") or isinstance(first, SAME_VALUES)
        if not (picks or name == "sum" or name in WITHIN_OPERAND) or "other" in call.named:
            return ANY
        low, high = self._knowledge.span(self.of(step.operands[call.first.position], depth - 1))
        terms = prod(source[axis] for axis in call.axes()) if name == "sum" else 1
        return (low * terms, high * terms) if terms else (0, 0)

    def count(self, mask: View) -> Term:
        """How many elements of a mask are true."""
        key = ("count", self._key(mask))
        return self._knowledge.variable(key, lambda: Term(True, (0, self._most_true(mask, MOST_DEPTH))))

    def _most_true(self, mask: View, depth: int) -> int:
        size, contents = prod(mask.layout.shape), mask.contents
        if not contents.varying and size:
            try:
                real = compute_once(mask)
            except UnavailableError:
                return size
            with Untraced():
                return int(real.count_nonzero())
        step = contents.step
        if step is None or not depth or not size or mask.layout.extent != contents.elements:
            return size
        made, call, name = step.plan.results[step.result].layout, step.plan.call, step.plan.operator.name

        def most(argument: str) -> int:
            view = step.operands[call[argument].position]
            return self._most_true(view, depth - 1) * prod(made.shape) // prod(view.layout.shape)

        found = contents.elements
        if prod(made.shape) != found:
            return size
        if ON_TRUTH_VALUES.get(name) == "and" and call.operands("other"):
            found = min(most("self"), most("other"))
        elif isinstance(step.plan.operations[0], SAME_VALUES) and call.operands("self"):
            found = most("src" if name == "copy" else "self")
        elif name == "scatter":  # As a mask is made from the positions that top-k gives.
            found = most("self") + call["index"].elements
        elif name == "index_put" and len(call["indices"]) == len(made.shape) == 1:
            found = most("self") + call["indices"][0].elements
        return min(size, found * -(-size // contents.elements))
