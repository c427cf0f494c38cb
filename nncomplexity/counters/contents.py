"""What the values of a stored tensor show it to be."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.graph import Tensor

MOST_INSPECTED = 1 << 26
"""Elements of the largest tensor whose values are read to see whether it is a mask or a grid."""
MASK_NAME = re.compile(r"mask$")
MASKED_OUT = -100
"""What attention masks add at least, where they hide a position."""


def real_values(tensor: Tensor) -> NDArray[Any] | None:
    """None if they are absent, too many, or not real numbers."""
    values = tensor.values() if 0 < tensor.elements <= MOST_INSPECTED else None
    if values is None or values.dtype.kind not in "fiub":
        return None
    return values * tensor.stored.step if tensor.stored and tensor.stored.step else values


def is_uniform(tensor: Tensor) -> bool:
    values = real_values(tensor)
    return values is not None and bool(values.min() == values.max())


def is_zeros_or_ones(tensor: Tensor) -> bool:
    values = real_values(tensor)
    return values is not None and bool(values.min() == values.max() and values.flat[0] in (0, 1))


def is_mask(tensor: Tensor) -> bool:
    """Its name decides only where its values cannot: they are absent, or all hide nothing."""
    if tensor.type and tensor.type.name == "bool":
        return True
    if tensor.stored and tensor.stored.learned:
        return False
    values = real_values(tensor)
    low, high = (0, 0) if values is None else (float(values.min()), float(values.max()))
    if values is None or low == high:
        return bool(MASK_NAME.search(tensor.name)) and low in (0, 1)
    is_mask_range = (low, high) == (0, 1) or (high == 0 and low <= MASKED_OUT)
    return is_mask_range and bool(((values == low) | (values == high)).all())


def is_grid(tensor: Tensor) -> bool:
    """Whether the values rise evenly along two long axes, as only pixel coordinates do."""
    long_axes = [axis for axis, size in enumerate(tensor.shape or ()) if size > 4]
    values = real_values(tensor) if len(long_axes) > 1 else None
    if values is None or values.dtype.kind != "f":
        return False
    span, step = float(values.max()) - float(values.min()), (tensor.stored and tensor.stored.step) or 0
    return 16 * step < span < float("inf") and all(
        np.abs(np.diff(values, 2, axis)).max() <= 1e-5 * span + 2 * step for axis in long_axes
    )
