"""What an elementwise operator or a statistic computes, so that a spelt-out activation can be recognised."""

from math import inf

from nncomplexity.frontends.torch.rules.call import Operand, TorchCall
from nncomplexity.graph.operations import Formula

UNARY = "abs erf erfc exp hardsigmoid log log1p mean neg reciprocal relu rsqrt sigmoid sqrt std sum tanh var"
PAIR = ("self", "other")
SIGNATURES: dict[str, tuple[str, tuple[str | float, ...]]] = {
    **{name: (name, ("self",)) for name in UNARY.split()},
    **{name: (name, (*PAIR, "alpha")) for name in ("add", "sub", "rsub")},
    **{name: (name, PAIR) for name in ("mul", "div")},
    **{name: (name[:3], PAIR) for name in ("max", "maximum", "min", "minimum")},
    **dict.fromkeys(("gt", "ge"), ("greater", PAIR)),
    **dict.fromkeys(("lt", "le"), ("less", PAIR)),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), ("clip", ("self", "min", "max"))),
    **dict.fromkeys(("norm", "linalg_vector_norm"), ("length", ("self",))),
    "hardtanh": ("clip", ("self", "min_val", "max_val")),
    "relu6": ("clip", ("self", 0, 6)),
    "addcmul": ("addcmul", ("self", "tensor1", "tensor2", "value")),
    "pow": ("pow", ("self", "exponent")),
    "softplus": ("softplus", ("self", "beta")),
    "special_ndtr": ("ndtr", ("self",)),
    "where": ("where", ("condition", *PAIR)),
    "var_mean": ("var mean", ("self",)),
    "std_mean": ("std mean", ("self",)),
}
"""The function, and its arguments as numbers or by their names in the operator's schema."""
ABSENT = {"min": -inf, "max": inf}


def formula_of(call: TorchCall) -> Formula | None:
    if call.name not in SIGNATURES or call.get("rounding_mode") or call.get("ord", call.get("p", 2)) != 2:
        return None
    function, signature = SIGNATURES[call.name]
    given = [call.get(each, ABSENT.get(each)) if isinstance(each, str) else each for each in signature]
    if not all(isinstance(each, Operand | int | float) for each in given):
        return None
    return Formula(function, tuple(None if isinstance(each, Operand) else float(each) for each in given))
