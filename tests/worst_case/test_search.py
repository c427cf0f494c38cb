"""The search over paths, on small programs whose paths can all be listed."""

import itertools
import random
from types import SimpleNamespace

import pytest

from nncomplexity.frontends import search as searching
from nncomplexity.frontends.search import FAILED, FEW_NODES, FEW_PATHS, LessonError, PathSearch, Route, search
from nncomplexity.frontends.selections import Rivals, meeting_of_rivals, sized_by
from nncomplexity.frontends.unknowns import Knowledge, Term
from nncomplexity.graph import operations as op
from tests.counters.graphs import Sketch


def ended(route, costs, end="end", work=None, nodes=1):
    route.arrive(work, end)
    answers = tuple(answer for _, answer in route.turns)
    return SimpleNamespace(graph=SimpleNamespace(nodes=[0] * nodes, costs=costs), answers=answers)


def independent(*options, nodes=1):
    def run(route):
        return ended(
            route, [0, *(route.choose(site, each) for site, each in enumerate(options))], nodes=nodes
        )

    return run


@pytest.mark.parametrize(
    ("options", "nodes", "can_join", "joins"),
    [
        ((8, 8), 1, True, False),
        ((5, 13), 1, True, True),
        ((5, 13), 1, False, False),
        ((2, 2), FEW_NODES // 4, True, False),
        ((2, 2), FEW_NODES // 4 + 1, True, True),
    ],
)
def test_up_to_64_short_paths_are_all_run(options, nodes, can_join, joins):
    found = search(independent(*options, nodes=nodes), can_join)
    assert (found.is_complete, found.joins, found.nodes) == (True, joins, nodes * len(found.runs))
    assert joins or set(found.runs) == set(itertools.product(*map(range, options)))
    assert len(found.runs) <= (max(options) + searching.SPOT_CHECKS if joins else FEW_PATHS + 1)


@pytest.mark.parametrize("can_join", [True, False])
@pytest.mark.parametrize(
    ("limit", "value", "is_complete"),
    [
        ("MOST_RUNS", 70, True),
        ("MOST_RUNS", 69, False),
        ("MOST_TRACED", 140, True),
        ("MOST_TRACED", 139, False),
    ],
)
def test_the_limits(monkeypatch, limit, value, is_complete, can_join):
    monkeypatch.setattr(searching, limit, value)
    found = search(independent(70, nodes=2), can_join)
    assert (found.is_complete, found.is_refuted) == (is_complete, False)
    assert is_complete or f"{searching.MOST_RUNS:,} runs" in found.gap


def test_a_search_that_has_not_begun_is_not_complete():
    assert not PathSearch(independent(), joins=False).is_complete


@pytest.mark.parametrize("seed", range(12))
def test_joined_paths_give_the_costliest_one_that_does_not_fail(seed):
    """A machine of 3 states takes 5 decisions, of which some fail."""
    chance = random.Random(seed)
    moves = {
        key: (chance.randint(-9, 9), chance.randrange(3), chance.random() < 0.15)
        for key in itertools.product(range(5), range(3), range(3))
    }

    def walk(choose):
        state, costs = 0, [0]
        for site in range(5):
            cost, state, fails = moves[site, state, choose(site, state, costs[-1])]
            costs.append(cost)
            if fails:
                return costs, FAILED
        return costs, "end"

    def run(route):
        costs, end = walk(lambda site, state, work: route.choose(site, 3, state, work))
        return ended(route, costs, end, costs[-1])

    every = [walk(lambda site, *_, each=each: each[site]) for each in itertools.product(range(3), repeat=5)]
    found = PathSearch(run, joins=True)
    found.explore(100, 100)
    found.check()
    assert found.is_complete
    for sign in (1, -1):
        best = found.best(lambda graph, sign=sign: [sign * each for each in graph.costs])
        assert sign * sum(best.graph.costs) == max(sign * sum(costs) for costs, end in every if end != FAILED)


def test_a_path_that_was_only_implied_can_end_the_joining():
    """No run is needed for mixed answers, and only they do other work."""

    def run(route):
        answers = [route.choose(site, 2) for site in range(7)]
        return ended(route, [], work=(answers[-1], len(set(answers))))

    found = search(run, can_join=True)
    assert (found.is_complete, found.joins, len(found.runs)) == (True, False, 128)


def test_forks_in_a_circle_end_the_joining():
    def run(route):
        for site in "ab" if route.choose("first", 2) else "ba":
            route.choose(site, 2)
        return ended(route, [])

    found = PathSearch(run, joins=True)
    found.explore(100, 100)
    assert found.is_complete
    found.check()
    assert found.is_refuted


def test_a_model_that_does_not_repeat_itself_has_a_gap():
    calls = itertools.count()
    found = search(lambda route: ended(route, [route.choose(next(calls), 3)]), can_join=True)
    assert found.is_refuted and not found.is_complete
    assert "does not repeat" in found.gap and next(calls) == 2


def test_a_loop_may_come_to_one_state_again():
    found = search(
        lambda route: ended(route, [0, *(route.choose("loop", 2) for _ in range(9))]), can_join=True
    )
    assert found.joins and found.best(lambda graph: graph.costs).answers == (1,) * 9


def test_a_route_keeps_to_its_last_answer_at_a_site():
    route = Route((4, 1))
    assert [route.choose(site, 3) for site in "abbac"] == [1, 1, 1, 1, 0]


def test_later_answers_can_be_ruled_out():
    def run(route):
        route.choose("first", 2)
        if route.choose("index", 64) == 3:
            route.rule_out_later_answers()
        return ended(route, [])

    found = PathSearch(run, joins=False)
    found.explore(100, 100)
    assert set(found.runs) == set(itertools.product(range(2), range(4)))


def test_masks_that_exclude_each_other_become_decisions_in_the_next_run():
    knowledge, known, x = Knowledge(), set(), Term(False)
    rivals, above, below = Rivals(knowledge, known), knowledge.apply("gt", x, 0), knowledge.apply("lt", x, 0)
    assert rivals.take_all(knowledge.apply("gt", Term(False, (0, 1)), 2), "empty", None) is False
    assert rivals.take_all(above, "above", None) and rivals.take_all(Term(True, (0, 1)), "other", None)
    with pytest.raises(LessonError):
        rivals.take_all(below, "below", None)
    assert known == {"above", "below"}
    again = Rivals(Knowledge(), known)
    assert again.take_all(above, "above", lambda _, answers: False) is False
    assert again.take_all(below, "below", lambda _, answers: True) is True


def test_the_size_of_a_selection_ends_at_a_scatter_or_a_total():
    s = Sketch()
    picture, selected = s.input(9), s.input(4)
    later = s.each("addition", s.input(1), selected)
    into_selection = s.node(op.Indexing(), later, picture, operator="ScatterND")
    s.node(op.Indexing(), picture, later, operator="index_put")
    s.node(op.Reduction(4, (0,)), later, shape=())
    assert sized_by([selected], s.nodes) == {selected, later, into_selection}


@pytest.mark.parametrize(
    ("rows", "is_selected", "is_product", "is_gap"),
    [(0, True, True, True), (3, True, True, False), (0, False, True, False), (0, True, False, False)],
)
def test_a_full_selection_times_an_empty_one_is_a_gap(rows, is_selected, is_product, is_gap):
    s = Sketch()
    full, other = s.input(3, 2), s.input(rows, 2)
    s.node(op.Attention(1, 3, rows, 2, 2) if is_product else op.Concatenation(0), full, other, None)
    gaps = meeting_of_rivals([full, *[other] * is_selected], s.nodes)
    assert [each.startswith("op (at n0)") for each in gaps] == [True] * is_gap


def test_a_stretch_without_a_cost_is_free():
    found = search(independent(9, 9), can_join=True)
    assert found.best(lambda graph: [0, -graph.costs[1]]).answers[0] == 0
