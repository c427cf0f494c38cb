"""A random number that the model's code draws in Python may be any, so it decides as the data does."""

import math
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from nncomplexity.frontends.torch.questions import Questions
from nncomplexity.frontends.torch.source_lines import is_users
from nncomplexity.frontends.unknowns import Term
from nncomplexity.support.patching import replace_attribute


def _fraction() -> Term:
    return Term(False, (0, math.nextafter(1, 0)))


def _between(low: float = 0, high: float = 1) -> Term:
    return Term(False, (min(low, high), max(low, high)))


def _below(first: int, second: int | None = None) -> Term:
    return Term(True, (0, first - 1) if second is None else (first, second - 1))


DRAWS: list[tuple[Any, str, Callable[..., Term]]] = [
    (random, "random", _fraction),
    (random, "uniform", _between),
    (random, "randrange", _below),
    (random, "randint", lambda low, high: _below(low, high + 1)),
    (random, "choice", lambda items: _below(len(items))),
    (np.random, "rand", _fraction),
    (np.random, "random", _fraction),
    (np.random, "uniform", _between),
    (np.random, "randint", _below),
]
"""Each function, and what it can give. Other arguments, such as a size, ask for an array of noise."""


@contextmanager
def unknown_draws(tracer: Questions) -> Iterator[None]:
    thread = threading.get_ident()

    def stand_in(real: Callable[..., Any], term_of: Callable[..., Term], is_choice: bool) -> Any:
        def draw(*args: Any, **kwargs: Any) -> Any:
            drawn = real(*args, **kwargs)
            is_single = is_choice or (isinstance(drawn, int | float) and len(args) <= 2)
            if kwargs or not is_single or threading.get_ident() != thread or not is_users(sys._getframe(1)):
                return drawn
            term = term_of(*args)
            return args[0][tracer.whole_number(term, is_size=False)] if is_choice else tracer.number_for(term)

        return draw

    with ExitStack() as undo:
        for library, name, term_of in DRAWS:
            replace_attribute(
                undo, library, name, stand_in(getattr(library, name), term_of, name == "choice")
            )
        yield
