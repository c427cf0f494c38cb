"""What a path knows about numbers from the data, against trying every value."""

import itertools
import math
import random

import pytest

from nncomplexity.frontends.unknowns import (
    ANY,
    FUNCTIONS,
    LARGEST_TERM,
    MIRRORED,
    MOST_VALUES,
    Knowledge,
    Term,
    linear_form,
    span_of,
)

INF = math.inf
SPANS = [(-3, -1), (-2, 3), (-4, 1), (0, 1), (0, 2), (1, 4), (-1, 0)]


def whole(span):
    return range(span[0], span[1] + 1)


def paths(settle):
    """What `settle` gives for every series of answers."""
    results, waiting = [], [()]
    while waiting:
        given, taken = waiting.pop(), []

        def choose(term, answers, given=given, taken=taken):
            assert isinstance(term, Term) and len(answers) > 1
            if len(taken) >= len(given):
                waiting.extend((*taken, other) for other in range(1, len(answers)))
            taken.append(given[len(taken)] if len(taken) < len(given) else 0)
            return answers[taken[-1]]

        results.append(settle(Knowledge(), choose))
    return results


@pytest.mark.parametrize("name", ["add", "sub", "mul", "min", "max", "truediv", "floordiv"])
def test_bounds_of_two_operands_are_tight(name):
    for first, second in itertools.product(SPANS, repeat=2):
        if "div" in name and 0 in whole(second):
            assert span_of(name, [first, second]) == ANY
            continue
        values = [FUNCTIONS[name](a, b) for a in whole(first) for b in whole(second)]
        assert span_of(name, [first, second]) == (min(values), max(values))


@pytest.mark.parametrize("name", ["neg", "abs", "trunc", "floor", "ceil", "round", "float"])
def test_bounds_of_one_operand_are_tight(name):
    for low, high in SPANS:
        values = [FUNCTIONS[name](each * 0.75) for each in range(low, high + 1)]
        assert span_of(name, [(low * 0.75, high * 0.75)]) == (min(values), max(values))


@pytest.mark.parametrize(
    ("name", "spans", "expected"),
    [
        ("gt", [ANY, ANY], (0, 1)),
        *((name, [(0, 1), (0, 1)], (0, 1)) for name in ("and", "or", "xor")),
        *(("or", each, ANY) for each in itertools.permutations([(0, 1), (0, 2)])),
        *(("or", each, ANY) for each in itertools.permutations([(0, 1), (-1, 1)])),
        ("neg", [(1, INF)], (-INF, -1)),
        ("floor", [(1.5, INF)], (1, INF)),
        ("mul", [(0, 0), ANY], ANY),
        ("mul", [(0, 1), (2, INF)], (0, INF)),
        ("truediv", [(2, 4), (2, INF)], (0, 2)),
        ("mod", [ANY, (1, 5)], (0, math.nextafter(5, 0))),
        ("mod", [ANY, (0.5, 0.5)], (0, math.nextafter(0.5, 0))),
        ("mod", [ANY, (0, 5)], ANY),
        ("pow", [(1, 2), (1, 2)], ANY),
    ],
)
def test_bounds_at_the_edges(name, spans, expected):
    assert span_of(name, spans) == expected


def linear(knowledge, term, steps):
    for name, number, order in steps:
        term = knowledge.apply(name, *(term, number)[::order])
    return term


def random_steps(chance):
    return [
        (chance.choice(["add", "sub", "mul"]), chance.choice([-2, -1, 2, 4]), chance.choice([1, -1]))
        for _ in range(chance.randrange(4))
    ]


def test_a_linear_form_has_the_values_of_its_term():
    chance, knowledge, x = random.Random(0), Knowledge(), Term(True)
    for _ in range(100):
        steps = random_steps(chance)
        base, factor, offset = linear_form(knowledge.apply("float", linear(knowledge, x, steps)))
        assert base is x and [offset, 3 * factor + offset] == [
            linear(knowledge, each, steps) for each in (0, 3)
        ]
    square = knowledge.apply("mul", x, x)
    assert (linear_form(square), linear_form(7)) == ((square, 1, 0), (None, 0, 7))


@pytest.mark.parametrize(("is_whole", "span"), [(True, (-3, 4)), (True, (-40, 40)), (False, (-12, 12))])
def test_the_paths_through_three_comparisons_are_those_that_a_value_can_take(is_whole, span):
    chance = random.Random(1)
    values = whole(span) if is_whole else [each / 8 for each in range(8 * span[0], 8 * span[1] + 1)]
    for _ in range(30):
        tests = [
            [
                *random_steps(chance)[:1],
                (chance.choice(list(MIRRORED)), chance.randint(-5, 5), chance.choice([1, -1])),
            ]
            for _ in range(3)
        ]

        def answers(knowledge, choose, x=None, tests=tests):
            x = Term(is_whole, span) if x is None else x
            return tuple(knowledge.truth(linear(knowledge, x, steps), choose) for steps in tests)

        assert set(paths(answers)) == {answers(Knowledge(), None, each) for each in values}


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (
            lambda f, a, b: [f("gt", a, b), f("lt", b, a), f("ge", b, a)],
            {(True, True, False), (False, False, True)},
        ),
        (lambda f, a, b: [f("not", f("gt", a, 0))], {(True,), (False,)}),
        (lambda f, a, b: [a, f("eq", a, 0)], {(True, False), (False, True)}),
        (lambda f, a, b: [f("gt", a, 0), f("not", f("gt", a, 0))], {(True, False), (False, True)}),
        (lambda f, a, b: [f("and", f("gt", a, 1), f("lt", a, 0))], {(False,)}),
        (lambda f, a, b: [f("or", f("gt", a, 0), f("lt", a, 1))], {(True,)}),
    ],
)
def test_related_questions(question, expected):
    def answers(knowledge, choose):
        return tuple(
            knowledge.truth(each, choose) for each in question(knowledge.apply, Term(False), Term(False))
        )

    assert set(paths(answers)) == expected


def test_a_difference_is_compared_with_zero():
    knowledge, low, high = Knowledge(), Term(False, (0, 1)), Term(False, (1.25, 1.5))
    assert knowledge.truth(knowledge.apply("gt", high, low), None) is True


@pytest.mark.parametrize(
    ("name", "parts", "is_whole"),
    [
        ("add", "ww", True),
        ("add", "wf", False),
        ("add", ("w", 1), True),
        ("add", ("w", 1.0), False),
        ("truediv", "ww", False),
        ("pow", "ww", False),
        ("float", "w", False),
        ("trunc", "f", True),
        ("gt", "ff", True),
    ],
)
def test_whole_numbers(name, parts, is_whole):
    knowledge, terms = Knowledge(), {"w": Term(True), "f": Term(False)}
    knowledge.apply("add", terms["w"], 1)
    parts = [terms.get(each, each) for each in parts]
    term = knowledge.apply(name, *parts)
    assert term.is_whole is is_whole and knowledge.apply(name, *parts) is term


def test_a_conversion_to_its_own_type_is_the_number_itself():
    knowledge, a, b = Knowledge(), Term(True, sources=frozenset("a")), Term(False, sources=frozenset("b"))
    assert knowledge.apply("trunc", a) is a and knowledge.apply("float", b) is b
    assert knowledge.apply("add", a, b).sources == {"a", "b"}


def test_a_long_term_becomes_a_variable_with_the_same_bounds():
    knowledge, total, known = Knowledge(), Term(True, (0, 1), frozenset("a")), Term(True, known=lambda: 5)
    for size in range(2, LARGEST_TERM + 2):
        total, known = knowledge.apply("add", total, 1), knowledge.apply("add", known, 1)
        assert (total.operation == "add") is (size <= LARGEST_TERM)
    assert (total.span, total.is_whole, total.sources) == ((LARGEST_TERM, LARGEST_TERM + 1), True, {"a"})
    assert knowledge.value_of(known) == 5 + LARGEST_TERM


@pytest.mark.parametrize(
    ("span", "values"),
    [
        ((2, 4), range(2, 5)),
        ((-2, INF), range(-2, 62)),
        (ANY, range(64)),
        ((-INF, -3), [-3]),
        ((0.2, 0.4), [0]),
    ],
)
def test_the_values_that_are_tried(span, values):
    assert Knowledge().values(Term(True, span)) == list(values)


def test_a_value_that_was_ruled_out_is_not_tried():
    knowledge, x, y = Knowledge(), Term(True, (0, 4)), Term(True, (0, 99))
    assert all(knowledge.assume(knowledge.apply("eq", each, 2), False) for each in (x, y))
    assert (knowledge.values(x), knowledge.count(x), knowledge.span(x)) == ([0, 1, 3, 4], 4, (0, 4))
    assert knowledge.values(y) == [0, 1, *range(3, MOST_VALUES + 1)]


def test_a_term_is_evaluated_if_it_takes_at_most_64_paths():
    knowledge, known = Knowledge(), Term(False, known=lambda: 1.5)
    flag = knowledge.apply("gt", Term(False), 0)
    for size, other, expected in [(64, known, True), (65, known, False), (32, flag, True), (33, flag, False)]:
        assert knowledge.can_evaluate(knowledge.apply("mul", Term(True, (1, size)), other)) is expected
    assert knowledge.can_evaluate(
        knowledge.apply("mul", Term(True, (1, 64)), knowledge.apply("gt", known, 0))
    )
    assert not knowledge.can_evaluate(Term(False, (0, 1)))


def test_evaluating_takes_each_value_once():
    def value(knowledge, choose):
        x, flag = Term(True, (1, 2)), knowledge.apply("gt", Term(False), 0)
        return knowledge.evaluate(knowledge.apply("add", knowledge.apply("mul", x, x), flag), choose)

    assert sorted(paths(value)) == [1, 2, 4, 5]


def test_an_assumption_finds_the_one_way_to_hold_or_changes_nothing():
    for a, b in itertools.product(range(3), repeat=2):
        knowledge, x, y = Knowledge(), Term(True, (0, 2)), Term(True, (0, 2))
        code = knowledge.apply("add", knowledge.apply("mul", x, 3), y)
        assert not knowledge.assume(knowledge.apply("eq", code, 9), True)
        assert knowledge.assume(knowledge.apply("eq", code, 3 * a + b), True)
        assert (knowledge.span(x), knowledge.span(y), knowledge.is_consistent) == ((a, a), (b, b), True)


@pytest.mark.parametrize(("second", "is_consistent"), [((2, 9), True), ((2.5, 9), False)])
def test_a_forgotten_answer_still_shows_a_contradiction(second, is_consistent):
    knowledge, x, y = Knowledge(), Term(True), Term(True)
    for each in (x, y):
        knowledge.narrow(each, [(0, 2.75)])
    knowledge.forget_all_but({y})
    assert (knowledge.span(x), knowledge.span(y)) == (ANY, (0, 2))
    knowledge.narrow(x, [second])
    knowledge.narrow(y, [(1, 1)])
    assert knowledge.is_consistent is is_consistent


@pytest.mark.parametrize(("name", "answers"), [("and", [False, False, True]), ("or", [False, True, True])])
def test_the_second_of_two_conditions_is_asked_only_if_it_matters(name, answers):
    def answer(knowledge, choose):
        return knowledge.truth(knowledge.apply(name, Term(True, (0, 1)), Term(True, (0, 1))), choose)

    assert sorted(paths(answer)) == answers


def test_wider_integers_are_combined_bit_by_bit():
    knowledge = Knowledge()
    assert knowledge.truth(knowledge.apply("and", Term(True, (1, 1)), Term(True, (2, 2))), None) is False
