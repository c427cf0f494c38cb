"""Whether a few elementwise steps compute a standard activation or normalisation.

The steps are run on sample values and compared with each function, so no spelling has to be listed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]
ARGUMENT, SETTINGS = "x", ("first setting", "second setting")


class Instruction(NamedTuple):
    function: str
    arguments: tuple[str | float, ...]
    """Numbers, or names: ARGUMENT, one of SETTINGS, or an earlier instruction's place as text."""


class Norm(NamedTuple):
    is_centred: bool
    scale: str | None
    bias: str | None
    """Which of SETTINGS each is."""


def _sigmoid(x: Samples) -> Any:
    return 1 / (1 + np.exp(-x))


def _hard_sigmoid(x: Samples, slope: float = 1 / 6, middle: float = 0.5) -> Any:
    return np.clip(slope * x + middle, 0, 1)


def _softplus(x: Samples, beta: float = 1) -> Any:
    return np.logaddexp(0, beta * x) / beta


_erf = np.vectorize(math.erf, otypes=[float])
LINEAR: dict[str, Callable[..., Any]] = {
    "same": lambda x: x,
    "add": lambda x, y, alpha=1: x + alpha * y,
    "sub": lambda x, y, alpha=1: x - alpha * y,
    "rsub": lambda x, y, alpha=1: y - alpha * x,
    "addcmul": lambda x, y, z, value=1: x + value * y * z,
    "neg": np.negative,
    "mul": np.multiply,
    "div": np.divide,
    "reciprocal": np.reciprocal,
    "pow": np.power,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "abs": np.abs,
}
"""No standard function consists of these alone."""
CURVES: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "erf": _erf,
    "erfc": lambda x: 1 - _erf(x),
    "ndtr": lambda x: (1 + _erf(x / math.sqrt(2))) / 2,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "hardsigmoid": _hard_sigmoid,
    "softplus": _softplus,
    "relu": lambda x: np.maximum(x, 0),
    "clip": np.clip,
    "max": np.maximum,
    "min": np.minimum,
    "where": np.where,
    "greater": lambda x, y: 1.0 * (x > y),
    "less": lambda x, y: 1.0 * (x < y),
}
STATISTICS: dict[str, Callable[[Samples, int], Any]] = {
    "mean": lambda x, count: np.mean(x),
    "sum": lambda x, count: count * np.mean(x),
    "squares": lambda x, count: count * np.mean(x**2),
    "length": lambda x, count: np.sqrt(count * np.mean(x**2)),
    "var": lambda x, count: np.var(x),
    "std": lambda x, count: np.std(x),
    "normalise": lambda x, count: (x - np.mean(x)) / np.std(x),
}
"""The samples stand for the `count` values that a statistic is taken over."""

_NEAR = np.linspace(-8, 8, 60)
_WIDE = 1e4 * (np.sin(np.arange(60.0) ** 2) + 0.7)  # So large that an epsilon vanishes.
_SETTINGS = dict(zip(SETTINGS, (2 + np.cos(np.arange(60.0)), 2 + np.sin(np.arange(60.0))), strict=True))
ACTIVATIONS = {
    "GELU": _NEAR * CURVES["ndtr"](_NEAR),
    "QuickGELU": _NEAR * _sigmoid(1.702 * _NEAR),
    "SiLU": _NEAR * _sigmoid(_NEAR),
    "Mish": _NEAR * np.tanh(_softplus(_NEAR)),
    "HardSwish": _NEAR * _hard_sigmoid(_NEAR),
    "HardSigmoid": _hard_sigmoid(_NEAR),
}
TOLERANCE = 0.005
"""It admits GELU's tanh form and constants in half precision, and keeps the functions above apart."""


def activation_of(program: Sequence[Instruction]) -> str | None:
    result = _run(program, {ARGUMENT: _NEAR}, 1)
    return next((name for name, values in ACTIVATIONS.items() if _agrees(result, values)), None)


def norm_of(program: Sequence[Instruction], count: int) -> Norm | None:
    result = _run(program, {ARGUMENT: _WIDE, **_SETTINGS}, count)
    used = [name for name in SETTINGS if any(name in each.arguments for each in program)]
    pair = (*used, None, None)[:2]
    for is_centred, values in _normalised(count):
        for scale, bias in (pair, pair[::-1]):
            if _agrees(result, values * _SETTINGS.get(scale or "", 1) + _SETTINGS.get(bias or "", 0)):
                return Norm(is_centred, scale, bias)
    return None


def _normalised(count: int) -> Iterator[tuple[bool, Samples]]:
    yield False, _WIDE / np.sqrt(np.mean(_WIDE**2))
    for deviation in (_WIDE.std(), _WIDE.std() * math.sqrt(count / max(count - 1, 1))):
        yield True, (_WIDE - _WIDE.mean()) / deviation
        yield True, _WIDE / deviation  # Restoration networks leave the mean in.


def _run(program: Sequence[Instruction], given: dict[str, Samples], count: int) -> Any:
    values: dict[str, Any] = dict(given)
    with np.errstate(all="ignore"):
        for place, (function, arguments) in enumerate(program):
            operands: list[Any] = [values[each] if isinstance(each, str) else each for each in arguments]
            if function in STATISTICS:
                values[str(place)] = STATISTICS[function](operands[0], count)
            else:
                values[str(place)] = (LINEAR.get(function) or CURVES[function])(*operands)
    return values[str(len(program) - 1)]


def _agrees(result: Any, expected: Samples) -> bool:
    return bool((np.abs(result - expected) <= TOLERANCE * np.maximum(np.abs(expected), 1)).all())
