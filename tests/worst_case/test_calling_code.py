"""What the code around a call shows, and what it may do with symbols for an entropy coder."""

import re
import sys
import types

import numpy as np
import pytest
from torch import nn

from nncomplexity.frontends.torch import purposes
from nncomplexity.frontends.torch.bytecode import position_of
from nncomplexity.frontends.torch.purposes import Purpose
from nncomplexity.frontends.torch.symbols import Symbols, nested


class Seen(BaseException):
    pass


def at_the_call(body, look, **names):
    """What `look` says about the frame that runs `body`, when it calls `here` or takes its value."""

    class Here:
        def __call__(self, *args):
            raise Seen(look(sys._getframe(1)))

        __bool__ = __float__ = __index__ = __call__

    space = {"here": Here(), **names}
    exec("def function(a=1, b=2, c=3):\n " + body.replace("\n", "\n "), space)
    with pytest.raises(Seen) as seen:
        space["function"]()
    return seen.value.args[0]


def listed(method):
    return lambda frame: getattr(position_of(frame)[0], method)(position_of(frame)[1])


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("assert here", True),
        ("assert not here, f'{a}'", False),
        ("if here:\n raise ValueError(a)\nreturn a", False),
        ("if not here:\n raise ValueError\nreturn a", True),
        ("if here:\n return a\nraise ValueError", True),
        ("if not here:\n return a\nraise ValueError", False),
        ("if here:\n return a\nreturn b", None),
        ("if here:\n raise StopIteration\nreturn b", None),
        ("if here:\n if a:\n  raise ValueError\nreturn b", None),
        ("a = here()\nraise ValueError", None),
    ],
)
def test_the_answer_that_passes_a_check(body, answer):
    assert at_the_call(body, listed("harmless_answer")) is answer


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("d = a\nhere(b)\nreturn c", {"c"}),
        ("d = a\nfor i in (1, 2):\n d = b\n here()", {"b", "i"}),
        ("for i in (1, 2):\n d = a\n for j in (1, 2):\n  here()", {"a", "i", "j"}),
        ("for i in (1, 2):\n d = a\nhere()\nd = b", {"b"}),
        ("d = lambda: a\nhere()", {"a"}),
    ],
)
def test_the_variables_that_may_be_read_later(body, names):
    assert at_the_call(body, listed("read_later")) - {"d"} == names


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("while a:\n here()", True),
        ("for i in (1, 2):\n here()", False),
        ("while not a:\n b = a\nhere()", False),
    ],
)
def test_while_loops(body, expected):
    assert at_the_call(body, listed("is_in_while_loop")) is expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return [here() for _ in 'a']", True),
        ("return {here() for _ in 'a'}", True),
        ("return {1: here() for _ in 'a'}", True),
        ("return list(here() for _ in 'a')", True),
        ("return (lambda: here())()", True),
        ("for i in 'a':\n b = here()", False),
    ],
)
def test_loops_whose_results_pile_up(body, expected):
    assert at_the_call(body, listed("collects")) is expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b = mark() + here()", True),
        ("b = mark()\nhere()", False),
        ("for i in range(mark()):\n b = a\n here()", True),
        ("b = mark()\nfor i in 'a':\n here()", False),
        ("while mark():\n b = a\n here()", False),
    ],
)
def test_results_that_may_lie_on_the_stack(body, expected):
    marks = []

    def mark():
        marks.append(position_of(sys._getframe(1))[1])
        return 1

    def look(frame):
        listing, position = position_of(frame)
        assert not listing.holds_result(position, position)
        return listing.holds_result(marks[0], position)

    assert at_the_call(body, look, mark=mark) is expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        *((f"here()\nb = a.tell() {test} c", True) for test in ("<", "<=", ">", ">=")),
        *((f"here()\nb = {name}(a.tell(), c)", True) for name in ("min", "max", "sorted")),
        ("here()\nb = a.tell() == c", False),
        ("here()\nb = a.tell().max()", False),
        ("here()\nb = a.read() < c", False),
        ("b = not a and a.tell() < c\nhere()", False),
        ("for i in 'ab':\n b = not a and a.tell() < c\n here()", True),
    ],
)
def test_a_size_that_is_compared_later(body, expected):
    def look(frame):
        listing, position = position_of(frame)
        return listing.compares_after(position, re.compile("tell"))

    assert at_the_call(body, look) is expected


def test_the_names_of_a_statement():
    body = "b = len('')\nreturn abs(a.real + here()) + min(a, b)"
    assert at_the_call(body, listed("names_before")) == {"abs", "real", "here"}


@pytest.mark.parametrize(
    ("body", "space", "purpose"),
    [
        ("range(here)", "user", Purpose.SIZE),
        ("range(here)", "logging.handlers.more", Purpose.LOG),
        ("range(here)", "json", Purpose.LOG),
        ("'%f' % here", "user", Purpose.LOG),
        ("[print][here]", "user", Purpose.OTHER),
        ("print(float(here))", "user", Purpose.OTHER),
        ("FloatTensor(here)", "user", Purpose.OPERAND),
        ("encode(here)", "user", Purpose.CODER),
        ("info(here)", "user", Purpose.LOG),
        ("information(here)", "user", Purpose.OTHER),
    ],
)
def test_what_a_number_is_wanted_for(body, space, purpose):
    functions = dict.fromkeys(["FloatTensor", "encode", "info", "information"], float)
    assert at_the_call(body, purposes.purpose_of, __name__=space, **functions) is purpose


@pytest.mark.parametrize(
    ("function", "owner", "space", "expected"),
    [
        ("step", None, "user", False),
        ("encode", None, "user", True),
        ("step", type("RangeCoder", (), {})(), "user", True),
        ("step", None, "rans", True),
        ("encode", nn.Identity(), "user", False),
    ],
)
def test_a_coder_in_python_is_known_by_its_names(function, owner, space, expected):
    code = types.SimpleNamespace(co_name=function)
    frame = types.SimpleNamespace(f_code=code, f_locals={"self": owner}, f_globals={"__name__": space})
    assert purposes.is_coder(frame) is expected


def symbols(escapes):
    array = np.zeros((2, 3), int).view(Symbols)
    array.element, array.escape = 7, lambda: escapes.append(1)
    return array


@pytest.mark.parametrize(
    ("work", "escapes"),
    [
        (lambda s: s + 1, False),
        (lambda s: np.add(s, s, out=s), False),
        (lambda s: np.concatenate([s, s], axis=1).T.astype(np.uint8), False),
        (lambda s: np.clip(s, a_min=s, a_max=9)[:, 1:], False),
        (lambda s: s * 2, True),
        (lambda s: s.astype(float), True),
        (lambda s: s[s], True),
        (lambda s: s.dot(np.ones((3, 1), int)), True),
        (lambda s: np.cumsum(s), True),
    ],
)
def test_symbols_may_be_moved_but_not_worked_on(work, escapes):
    noticed = []
    result, expected = work(symbols(noticed)), work(np.zeros((2, 3), int))
    assert (bool(noticed), result.element, result.shape) == (escapes, 7, expected.shape)
    assert np.asarray(result).tolist() == expected.tolist()
    result.escape()
    assert noticed


def test_each_symbol_is_the_stand_in():
    array = symbols(noticed := [])
    assert [array[0, 0], array.max(), array.item(0), int(array), bool(array)] == [7, 7, 7, 7, True]
    assert (array.tolist(), np.shape(array), np.size(array), noticed) == ([[7] * 3] * 2, (2, 3), 6, [])
    unknown = types.SimpleNamespace(nn_term=None)
    assert not np.asarray(np.clip(array, unknown, 9)).any()


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 1, 3)])
def test_nested_lists(shape):
    assert nested(shape, lambda count: list(range(count))) == (np.indices(shape)[-1].tolist() if shape else 0)
