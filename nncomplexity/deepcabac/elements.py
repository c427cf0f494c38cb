"""The element types that a stream can hold."""

from typing import Any

import ml_dtypes
import numpy as np

QUANTISED = frozenset({"float16", "bfloat16", "float32", "float64"})
_NARROW_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
INTEGERS = frozenset({"bool"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)})
_KEPT = ("complex64", "complex128", "float4_e2m1fn", "float8_e8m0fnu")
_FLOAT8 = tuple(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"))

TYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(getattr(ml_dtypes, name, name)) for name in (*QUANTISED, *INTEGERS, *_KEPT, *_FLOAT8)
}
NAMES = {dtype: name for name, dtype in TYPES.items()}
LARGEST = {name: float(ml_dtypes.finfo(TYPES[name]).max) for name in QUANTISED}  # type: ignore[no-untyped-call]


def stored_bytes(type_name: str, elements: int) -> int:
    """In a model file, where narrow types are packed."""
    return -(-elements * _NARROW_BITS.get(type_name, 8 * TYPES[type_name].itemsize) // 8)
