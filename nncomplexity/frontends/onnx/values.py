"""The tensors of a walk, and those that the file stores."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.graph import ElementType, Shape, Stored, Tensor
from nncomplexity.support.errors import InputError

Array = NDArray[Any]
MOST_DENSE = 1 << 28
"""Elements of the largest tensor that is computed, or expanded from sparse form, to look at weights."""
UNSTATED_BITS = {"float": 32, "double": 64, "bool": 8, "string": 8}


def _element_type(name: str) -> ElementType:
    digits = re.search(r"\d+", name)
    bits = int(digits[0]) if digits else UNSTATED_BITS[name]
    return ElementType(bits, "int" not in name and name not in ("bool", "string"), name)


TYPES = {code: _element_type(name.lower()) for name, code in pb.TensorProto.DataType.items() if code}
CODES = {element: code for code, element in TYPES.items()}
FLOAT, BOOL, UINT8, INT32, INT64 = (
    TYPES[getattr(pb.TensorProto, name)] for name in ("FLOAT", "BOOL", "UINT8", "INT32", "INT64")
)
NUMPY_TYPES: dict[ElementType, np.dtype[Any]] = {
    element: np.dtype("float32" if element == FLOAT else element.name)
    for element in CODES
    if re.fullmatch(r"float(16)?|double|bool|u?int(8|16|32|64)", element.name)
}


@dataclass(slots=True, eq=False)
class Value(Tensor):
    array: Array | None = None
    """The values, once they have been needed, if they are few."""
    recipe: Any = None
    """How `folding` computes the values from other tensors."""
    foldable: bool = False
    """The values follow from the file and the input shapes."""
    sizelike: bool = False
    """A size, an axis or a number that arithmetic on sizes may use."""


def known_value(name: str, array: Array) -> Value:
    """A size, a count or a condition that the walk has worked out itself."""
    element = BOOL if array.dtype == bool else INT64
    return Value(
        str(name), array.shape, element, source=array.view, array=array, foldable=True, sizelike=True
    )


def numpy_type(element: ElementType | None) -> np.dtype[Any]:
    assert element is not None
    if element in NUMPY_TYPES:
        return NUMPY_TYPES[element]
    import onnx

    return onnx.helper.tensor_dtype_to_np_dtype(CODES[element])


def checked_shape(dims: Any, name: str) -> Shape:
    shape = tuple(dims)
    if shape and (min(shape) < 0 or len(shape) > 64):
        raise InputError(f"Tensor '{name}' has the impossible shape {list(shape)}. Export the model again.")
    return shape


def stored_value(name: str, proto: pb.TensorProto, folder: Path | None) -> Value:
    if proto.data_type not in TYPES:
        raise InputError(
            f"Tensor '{name}' has the unknown element type {proto.data_type}. "
            "Export the model again, or upgrade the onnx package."
        )
    shape = checked_shape(proto.dims, name)
    source = partial(read_tensor, proto, folder)
    return Value(name, shape, TYPES[proto.data_type], stored=Stored(), source=source, foldable=True)


def sparse_value(name: str, proto: pb.SparseTensorProto, folder: Path | None) -> Value:
    value = stored_value(name, proto.values, folder)
    value.stored = Stored(sparse_values=value.elements)
    value.shape = checked_shape(proto.dims, name)
    value.source = partial(_read_sparse, proto, folder)
    return value


def read_tensor(proto: pb.TensorProto, folder: Path | None = None) -> Array | None:
    """None if the weights are absent, or behind a link."""
    element = TYPES[proto.data_type]
    try:
        if proto.data_location == pb.TensorProto.EXTERNAL:
            location = {entry.key: entry.value for entry in proto.external_data}.get("location", "")
            return _read_by_onnx(proto, folder) if folder and _is_at_hand(folder, location) else None
        if proto.HasField("raw_data") and element in NUMPY_TYPES:
            return np.frombuffer(proto.raw_data, NUMPY_TYPES[element].newbyteorder("<")).reshape(proto.dims)
        listed = [values for field, values in proto.ListFields() if field.name.endswith("_data")]
        if listed and element in (FLOAT, INT32, INT64):
            return np.array(listed[0][:], NUMPY_TYPES[element]).reshape(proto.dims)
        return _read_by_onnx(proto, None) if listed or 0 in proto.dims else None
    except (ValueError, TypeError, OverflowError, OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot read the values of tensor '{proto.name}': {error}. Export the model again."
        ) from error


def _is_at_hand(folder: Path, location: str) -> bool:
    """onnx follows no link, since a model from elsewhere could reach any file through one."""
    file = folder / location
    on_the_way = (folder / part for part in (Path(location), *Path(location).parents[:-1]))
    return file.is_file() and file.stat().st_nlink < 2 and not any(map(Path.is_symlink, on_the_way))


def _read_by_onnx(proto: pb.TensorProto, folder: Path | None) -> Array:
    import onnx

    loaded = pb.TensorProto()  # onnx would keep external bytes in the user's own model.
    loaded.CopyFrom(proto)
    try:
        return onnx.numpy_helper.to_array(loaded, str(folder or ""))
    except onnx.checker.ValidationError as error:  # Such as a path that leaves the model's folder.
        raise ValueError(error) from error


def _read_sparse(proto: pb.SparseTensorProto, folder: Path | None) -> Array | None:
    values, indices = read_tensor(proto.values, folder), read_tensor(proto.indices, folder)
    if values is None or indices is None or prod(proto.dims) > MOST_DENSE:
        return None
    dense = np.zeros(tuple(proto.dims), values.dtype)
    try:
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (IndexError, ValueError) as error:
        raise InputError(f"Sparse tensor '{proto.values.name}' is damaged: {error}.") from error
    return dense
