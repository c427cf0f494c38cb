"""The element types that a stream can hold."""

import numpy as np

from nncomplexity.frontends.arrays import dtype_of

LARGEST = {
    "bfloat16": (2 - 2.0**-7) * 2.0**127,
    **{name: float(np.finfo(name).max) for name in ("float16", "float32", "float64")},
}
QUANTISED = frozenset(LARGEST)
INTEGERS = frozenset({"bool"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)})
_FLOAT8 = {f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
TYPES = QUANTISED | INTEGERS | _FLOAT8 | {"float4_e2m1fn", "complex64", "complex128"}
_NARROW_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def stored_bytes(type_name: str, elements: int) -> int:
    """In a model file, where narrow types are packed."""
    return -(-elements * _NARROW_BITS.get(type_name, 8 * dtype_of(type_name).itemsize) // 8)
