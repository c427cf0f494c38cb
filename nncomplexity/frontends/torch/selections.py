"""Operators whose results have a size that values decide. Each gives the most that it can."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from nncomplexity.frontends.search import LessonError
from nncomplexity.frontends.torch.layouts import Layout, dense
from nncomplexity.frontends.torch.operators import Operator
from nncomplexity.frontends.torch.questions import Questions
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.unknowns import Term
from nncomplexity.graph import operations as op

INDICES = torch.int64


def _unknown(tracer: Questions, args: Sequence[Any]) -> list[Value]:
    """The operands, if any of them depends on the data. Constants are computed as ever."""
    values = [tracer.value_of(each) for each in args if isinstance(each, torch.Tensor)]
    return values if any(value.view.contents.varying for value in values) else []


def _selected(tracer: Questions, operator: Operator, values: list[Value], *layouts: Layout) -> Any:
    shape, sources = values[0].view.layout.shape, [value.tensor for value in values]
    record = op.Reduction(math.prod(shape), tuple(range(len(shape))))
    results = tracer.unknown_values(operator.name, record, sources, layouts)
    tracer.selections += [result.tensor for result in results]
    tracer.reads_values = True
    shadows = tuple(map(tracer.shadow_of, results))
    return shadows if len(shadows) > 1 else shadows[0]


def _term(tracer: Questions, value: Value) -> Term:
    term = tracer.terms.of(value.view)
    tracer.note_source(term, value.tensor)
    return term  # type: ignore[no-any-return]


def nonzero(tracer: Questions, operator: Operator, args: Any) -> Any:
    if not (values := _unknown(tracer, args)):
        return NotImplemented
    mask, view, site = _term(tracer, values[0]), values[0].view, tracer.site()
    low, high = tracer.knowledge.span(tracer.terms.count(view))
    is_all = high and tracer.most(mask)
    if is_all and high == math.prod(view.layout.shape):
        try:
            is_all = tracer.ask(mask, partial(tracer.rivals.take_all, mask, site), tracer.rivals.WORDS)
        except LessonError:
            raise tracer.restart() from None
        tracer.last_answer = -1
    count = int(high if is_all else low)
    return _selected(tracer, operator, values, dense((count, len(view.layout.shape)), INDICES))


def suppress(tracer: Questions, operator: Operator, args: Any) -> Any:
    """No box need overlap another, and the best one always stays."""
    if not (values := _unknown(tracer, args)):
        return NotImplemented
    boxes = values[0].view.layout.shape[0]
    count = boxes if tracer.most(_term(tracer, values[0])) else min(boxes, 1)
    return _selected(tracer, operator, values, dense((count,), INDICES))


def unique(tracer: Questions, operator: Operator, args: Any) -> Any:
    if not (values := _unknown(tracer, args)):
        return NotImplemented
    named = {**operator.defaults, **dict(zip(operator.defaults, args, strict=False))}
    term, (shape, _, dtype), axis = _term(tracer, values[0]), values[0].view.layout, named.get("dim")
    length = math.prod(shape) if axis is None else shape[axis]
    count = length if tracer.most(term) else min(length, 1)
    if axis is None and "consecutive" not in operator.name:
        count = int(min(count, tracer.knowledge.count(term)))
    kept = [count] if axis is None else [count if i == axis % len(shape) else n for i, n in enumerate(shape)]
    layouts = [dense(tuple(kept), dtype), dense(shape if axis is None else (length,), INDICES)]
    layouts += [dense((count,), INDICES)] * (operator.name != "_unique")
    return _selected(tracer, operator, values, *layouts)


def _largest(tracer: Questions, value: Value) -> int:
    tracer.has_guessed_size = True
    return tracer.whole_number(Term(True, tracer.knowledge.span(_term(tracer, value))), True, only_ends=True)


def histogram(tracer: Questions, operator: Operator, args: Any) -> Any:
    if not (values := _unknown(tracer, args)):
        return NotImplemented
    bins = args[2] if len(args) > 2 else 0
    if tracer.knowledge.span(_term(tracer, values[0]))[1] >= bins:
        bins = max(bins, _largest(tracer, values[0]) + 1)
    return _selected(tracer, operator, values, dense((bins,), values[-1].view.layout.dtype))


def repeat(tracer: Questions, operator: Operator, args: Any) -> Any:
    """The form that gives positions. PyTorch defines the others by it."""
    if len(args) > 1 or not (values := _unknown(tracer, args)):
        return NotImplemented
    count = math.prod(values[0].view.layout.shape) * _largest(tracer, values[0])
    return _selected(tracer, operator, values, dense((count,), INDICES))
