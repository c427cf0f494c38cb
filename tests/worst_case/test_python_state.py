"""When two states of a Python program count as equal."""

import collections
import dataclasses
import sys

import numpy as np
import pytest
import torch
from torch import nn

from nncomplexity.frontends.torch.fingerprints import Describer
from nncomplexity.frontends.torch.tallies import Tallies, TallyReading
from nncomplexity.frontends.unknowns import Knowledge, Term


@dataclasses.dataclass
class Record:
    value: int

    def method(self):
        return self.value

    def other_method(self):
        return -self.value


def generator(n):
    yield
    yield n


def started(iterator, steps):
    for _ in range(steps):
        next(iterator, None)
    return iterator


def module(n):
    made = nn.Identity()
    made.n = n
    return made


def circle(n):
    items = [n]
    items.append(items)
    return items


def with_empty_cell(n):
    def function():
        return n, later  # noqa: F821

    later = 0
    del later
    return function


HOLDERS = {
    "number": lambda n: n,
    "type of number": lambda n: 1 if n == 1 else 1.0,
    "key": lambda n: {n: 0},
    "value": lambda n: {0: n},
    "set": lambda n: {n},
    "deque": lambda n: collections.deque([n]),
    "container": lambda n: [0] if n == 1 else (0,),
    "class": lambda n: int if n == 1 else float,
    "array": lambda n: np.full(2, n),
    "shape": lambda n: np.zeros((n, 2 // n)),
    "tensor": lambda n: [torch.zeros(n)],
    "closure": lambda n: lambda: n,
    "empty cell": with_empty_cell,
    "owner": lambda n: Record(n).method,
    "method": lambda n: Record(0).method if n == 1 else Record(0).other_method,
    "generator": lambda n: started(generator(n), 1),
    "its progress": lambda n: started(generator(0), n),
    "its end": lambda n: started(generator(0), n + 1),
    "iterator": lambda n: started(iter([1, 2, 3]), n),
    "record": Record,
    "module": module,
    "circle": circle,
}


def describer(fixed=lambda value: False):
    return Describer(fixed, lambda tensor, is_direct: (tuple(tensor.shape), is_direct))


@pytest.mark.parametrize("name", HOLDERS)
def test_a_description_follows_the_contents(name):
    values = [HOLDERS[name](n) for n in (1, 1, 2)]
    first, same, other = map(describer().of, values)
    assert hash(first) == hash(same) and first == same != other


def test_an_object_of_the_module_is_known_by_its_identity():
    held, twin, shared = [1], [1], [0]
    of = describer(lambda value: value is held or value is twin).of
    before = of(held)
    held.append(2)
    assert before == of(held) != of(twin)
    assert of([shared, shared]) == of([[0], [0]])


def test_only_variables_that_are_read_later_describe_a_frame():
    def function(used, spent, tensor):
        return spent, describer().frame(sys._getframe()), used, tensor

    first, same, other = (function(*each, torch.zeros(3))[1] for each in [(1, 1), (1, 2), (2, 1)])
    assert first == same != other and ("tensor", ((3,), True)) in first
    assert describer().of(torch.zeros(3)) == ((3,), False)


SLOT, OTHER = ("n",), ("other",)


def counter(questions, *steps):
    tallies, apply = Tallies(), Knowledge().apply
    n = Term(True, known=TallyReading(SLOT, 5))
    for value in (1, 2):
        tallies.note_value(SLOT, value)
    for step in steps:
        tallies.note_update(SLOT, apply("add", n, step))
    for question in questions:
        tallies.note_question(question(apply, n))
    return tallies


@pytest.mark.parametrize(
    ("questions", "steps", "first_past", "period"),
    [
        ([], [1], 0, 1),
        ([lambda f, n: f("eq", f("mod", n, 4), 0)], [1], 0, 4),
        ([lambda f, n: f("mod", f("add", n, 1), 4), lambda f, n: f("mod", n, 6)], [1, 0], 0, 12),
        ([lambda f, n: f("mod", f("floordiv", f("add", n, 1), 2), 3)], [1], 0, 6),
        ([lambda f, n: f("gt", f("add", f("mul", n, 2), 4), 20)], [1], 9, 1),
        ([lambda f, n: f("lt", 7, n), lambda f, n: f("lt", n, 3), lambda f, n: f("mod", n, 2)], [2], 8, 2),
        ([lambda f, n: n], [1], 6, 1),
        ([lambda f, n: f("mod", 4, n)], [1], 6, 1),
        ([lambda f, n: f("mod", n, 2.5)], [1], 6, 1),
        ([lambda f, n: f("gt", f("mul", n, n), 1)], [1], 6, 1),
        ([lambda f, n: f("gt", n, 3)], [1, -1], 99, 1),
        ([lambda f, n: f("gt", n, 3)], [0], 99, 1),
    ],
)
def test_values_of_a_counter_are_alike_past_the_last_bound(questions, steps, first_past, period):
    """Where the question is not understood, the bound is the value that was read, 5."""
    tallies = counter(questions, *steps)
    effects = [tallies.effect(SLOT, value) for value in range(30)]
    expected = [
        each if each < first_past else first_past + (each - first_past) % period for each in range(30)
    ]
    assert [effects.index(each) for each in effects] == expected


def test_a_counter_that_falls_is_past_below_its_bound():
    tallies = counter([lambda f, n: f("gt", n, 3)], -1)
    assert (
        tallies.effect(SLOT, 1)
        == tallies.effect(SLOT, 2)
        != tallies.effect(SLOT, 3)
        != tallies.effect(SLOT, 4)
    )


def test_a_number_that_has_had_one_value_counts_by_that_value():
    tallies = Tallies()
    tallies.note_value(SLOT, 1)
    tallies.note_value(SLOT, 1)
    assert not tallies.slots and tallies.effect(SLOT, 1) != tallies.effect(SLOT, 2)


@pytest.mark.parametrize("is_asked", [True, False])
@pytest.mark.parametrize(("source", "factor"), [(SLOT, 1), (OTHER, 2)])
def test_a_number_that_is_computed_from_another_needs_that_one_exactly(is_asked, source, factor):
    tallies = counter([], 1)
    tallies.note_update(OTHER, Knowledge().apply("mul", Term(True, known=TallyReading(source, 5)), factor))
    if is_asked:
        tallies.note_bound(OTHER, 0)
    assert tallies.slots == {SLOT, OTHER}
    for slot in (source, OTHER):
        assert (tallies.effect(slot, 7) != tallies.effect(slot, 8)) is is_asked


def test_every_number_that_an_asked_one_comes_from_is_needed_exactly():
    tallies = Tallies()
    for slot, source in ("ab", "bc", "de"):
        tallies.note_update((slot,), Term(True, known=TallyReading((source,), 5)))
    for slot in "cef":
        tallies.note_value((slot,), 1)
        tallies.note_value((slot,), 2)
    for slot in "ad":
        tallies.note_bound((slot,), 0)
    assert [each for each in "abcdef" if tallies.effect((each,), 7) != tallies.effect((each,), 8)] == [
        *"abcde"
    ]
