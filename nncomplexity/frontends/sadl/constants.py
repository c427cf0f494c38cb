"""The tensor of a Const layer, dense or sparse."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from nncomplexity.frontends.onnx.values import MOST_DENSE, Array
from nncomplexity.frontends.sadl.cursor import INT16, Cursor
from nncomplexity.graph import Shape, shape_text

MOST_AXES = 6
RANKS = range(1, MOST_AXES + 1)
ELEMENTS: tuple[np.dtype[Any], ...] = (np.dtype("<i4"), np.dtype("<f4"), np.dtype("<i2"))
"""By their codes in the file."""
LARGEST_SHIFT = 255
INDEX = np.dtype("<u2")


class Packs(NamedTuple):
    """Where the values of a sparse matrix belong. A pack is a run of `size` rows in one column."""

    size: int
    values_per_column: Array
    first_rows: Array


class Constant(NamedTuple):
    dims: Shape
    stored: Array
    """The values in the order of the file."""
    step: float
    """What the stored number 1 stands for."""
    by_columns: bool
    packs: Packs | None

    def values(self) -> Array | None:
        """In the shape `dims`. None for a sparse matrix that is too large to expand."""
        if self.packs:
            return self._expanded(self.packs) if prod(self.dims) <= MOST_DENSE else None
        if self.by_columns:
            return np.ascontiguousarray(self.stored.reshape(self.dims[::-1]).T)
        # Nothing in the file is aligned, and compiled loops may rely on alignment.
        return np.require(self.stored.reshape(self.dims), requirements="A")

    def _expanded(self, packs: Packs) -> Array:
        places = np.flatnonzero(self.stored)  # Zeros that fill a column up for SIMD may repeat a row.
        rows = packs.first_rows[places // packs.size] + places % packs.size
        columns = np.searchsorted(np.cumsum(packs.values_per_column, dtype=np.int64), places, side="right")
        inside = rows < self.dims[0]
        dense = np.zeros(self.dims, self.stored.dtype)
        dense[rows[inside], columns[inside]] = self.stored[places[inside]]
        return dense


def read_constant(cursor: Cursor, version: int) -> Constant:
    dims = cursor.numbers("sizes", RANKS, least=1)
    count, pack_size, by_columns = prod(dims), 0, False
    if version >= 5:
        if cursor.flag("sparse flag"):
            if len(dims) != 2:
                raise cursor.refuse("sparse flag", f"is set, but {shape_text(dims)} is not a matrix")
            count, pack_size = cursor.number("stored count", 0), cursor.number("pack size", 1, form=INT16)
        by_columns = cursor.flag("transposed flag") and len(dims) == 2
    element = cursor.choice("element type", ELEMENTS)
    quantizer = cursor.number("quantizer", -LARGEST_SHIFT, LARGEST_SHIFT) if element.kind == "i" else 0
    packs = _read_packs(cursor, dims, count, pack_size) if pack_size else None
    return Constant(dims, cursor.array(count, element, "values"), 2.0**-quantizer, by_columns, packs)


def _read_packs(cursor: Cursor, dims: Shape, count: int, size: int) -> Packs:
    per_column = cursor.array(dims[1], INDEX, "column counts")
    if per_column.sum(dtype=np.int64) != count or (per_column % size).any():
        raise cursor.refuse("column counts", f"do not add up to {count:,} values in packs of {size}")
    first_rows = cursor.array(count // size, INDEX, "row numbers")
    if (highest := int(first_rows.max(initial=0))) >= dims[0]:
        raise cursor.refuse("row numbers", f"include {highest}, but the matrix has {dims[0]} rows")
    return Packs(size, per_column, first_rows)
