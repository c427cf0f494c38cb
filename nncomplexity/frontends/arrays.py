"""Tensors of any framework as NumPy arrays, in their own element types."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nncomplexity.graph.weights import Array
from nncomplexity.support.errors import InputError


def dtype_of(type_name: str) -> np.dtype[Any]:
    if type_name == "bool" or hasattr(np, type_name):
        return np.dtype(type_name)
    import ml_dtypes  # It comes with onnx, and takes longer to load than most models take to code.

    if not hasattr(ml_dtypes, type_name):
        raise InputError(
            f"A tensor has the type {type_name}, which NumPy cannot hold. Convert it to a wider one."
        )
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, type_name))
    return dtype


def arrays_in(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """A quantised tensor gives its integers, and then its scale and zero point."""
    if getattr(value, "is_quantized", False):
        by_channel = "channel" in str(value.qscheme())
        scale = value.q_per_channel_scales() if by_channel else value.q_scale()
        zero_point = value.q_per_channel_zero_points() if by_channel else value.q_zero_point()
        yield name, array_of(value.int_repr())
        yield f"{name}.scale", array_of(scale)
        yield f"{name}.zero_point", array_of(zero_point)
    elif hasattr(value, "shape"):
        if getattr(value, "is_meta", False):
            raise InputError(
                f"Tensor '{name}' has no values: it is on the meta device. Load the weights first."
            )
        yield name, array_of(value)
    elif isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        for key, item in value.items():
            yield from arrays_in(f"{name}.{key}", item)
    elif isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from arrays_in(f"{name}.{number}", item)


def array_of(value: Any) -> Array:
    """Without a copy where that is possible."""
    if not hasattr(value, "detach"):
        return np.asarray(value)
    import torch

    tensor = value.detach().cpu().to_dense()
    dtype = dtype_of(str(tensor.dtype).removeprefix("torch."))
    if dtype.isbuiltin != 1:
        tensor = tensor.view(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    array: Array = tensor.numpy(force=True)
    return array.view(dtype)
