"""An einsum as a chain of matrix products, the same for every front end."""

from collections.abc import Sequence
from math import prod

from nncomplexity.graph import Shape
from nncomplexity.graph import operations as op

Label = str | int
"""A letter of the equation, or the place of an axis under its ellipsis."""


class EquationError(RuntimeError):
    """The operands do not fit an einsum's equation. The message goes on from the node's name."""


def _labels(term: str, rank: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not ellipsis):
        raise EquationError(f"has the term '{term}' for an operand of {rank} axes")
    return [*before, *range(-hidden, 0), *after]


def einsum(equation: str, shapes: Sequence[Shape]) -> tuple[tuple[op.Operation, ...], Shape]:
    """The records and the result's shape.

    Operands are multiplied in pairs from the left. An index that only one side has is summed first.
    """
    sources, arrow, target = equation.replace(" ", "").partition("->")
    terms = [_labels(term, len(shape)) for term, shape in zip(sources.split(","), shapes, strict=True)]
    sizes: dict[Label, int] = {}
    present: list[set[Label]] = []
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise EquationError(f"has the sizes {sizes[label]} and {size} for one index")
        present.append({label for label, size in zip(term, shape, strict=True) if size != 1})
    if not arrow:
        target = "..." + "".join(sorted(c for c in sources if c.isalpha() and sources.count(c) == 1))
    hidden = sum(isinstance(label, int) for label in sizes) * ("..." in target)
    result = _labels(target, len(target.replace("...", "")) + hidden)
    if not sizes.keys() >= set(result):
        raise EquationError(f"has an index in '{target}' that no operand has")
    records: list[op.Operation] = []
    left = present[0]
    axes = tuple(tuple(result.index(label) if label in result else None for label in term) for term in terms)
    for position, right in enumerate(present[1:], 1):
        needed = set(result).union(*present[position + 1 :])
        groups = (
            left & right & needed,
            (left - right) & needed,
            (left & right) - needed,
            (right - left) & needed,
        )
        batch, rows, inner, columns = (prod(sizes[label] for label in group) for group in groups)
        first = 0 if position == 1 else None
        records.append(op.Contraction(batch, rows, inner, columns, first, position, result_axes=axes))
        left = (left | right) & needed
    if not records and len(result) == len(terms[0]):
        records.append(op.Transposition(tuple(map(terms[0].index, result))))
    elif not records:
        records.append(op.Reduction(prod(shapes[0]), tuple(range(len(shapes[0])))))
    return tuple(records), tuple(sizes[label] for label in result)
