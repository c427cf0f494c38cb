"""Named tensors without a graph: what is coded of them, and a safetensors file of decoded ones."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nncomplexity.counters.contents import MASK_NAME
from nncomplexity.counters.parameters import STATISTIC_NAME
from nncomplexity.deepcabac.elements import QUANTISED
from nncomplexity.deepcabac.weights import Contents, Use, contents_of, use_by_shape
from nncomplexity.frontends.arrays import arrays_in, dtype_of
from nncomplexity.frontends.weight_files import SAFETENSORS_TYPES, StateDict, read_weights
from nncomplexity.graph.weights import Array
from nncomplexity.support.errors import InputError, require_extra

QUANTISER_NAME = re.compile(r"(scales?|zero_points?)$")
_WIDENED = {"int2": "int8", "int4": "int8", "uint2": "uint8", "uint4": "uint8"}


def read_arrays(path: Path) -> dict[str, Array]:
    file = read_weights(path)
    return _arrays(file.state_dicts[file.choose(None)])


def _arrays(state: StateDict) -> dict[str, Array]:
    """Entries that hold no tensor are dropped."""
    return {name: array for key, value in state.items() for name, array in arrays_in(str(key), value)}


def contents_by_name(state: StateDict, exact: Sequence[str], metadata: Mapping[str, str]) -> Contents:
    """With no graph to tell, names and shapes decide what each tensor is. Tied tensors are kept once."""
    arrays, aliases = {}, {}
    first_names: dict[object, str] = {}
    for name, array in _arrays(state).items():
        place = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        if array.size and place in first_names:
            aliases[name] = first_names[place]
        else:
            first_names[place], arrays[name] = name, array
    has_narrow_weights = any(
        array.ndim > 1 and array.itemsize <= 2 and array.dtype.name not in (*QUANTISED, "bool")
        for array in arrays.values()
    )

    def use(name: str, array: Array) -> Use:
        if STATISTIC_NAME.search(name) or MASK_NAME.search(name) or array.dtype in (bool, np.int64):
            return Use.OTHER
        if has_narrow_weights and QUANTISER_NAME.search(name):
            return Use.OTHER
        # A lone number may be a bound or an epsilon, which no step would spare.
        return Use.EXACT if array.size == 1 and array.ndim < 2 else use_by_shape(name, array.shape)

    tensors = [(name, array, use(name, array)) for name, array in arrays.items()]
    return contents_of(tensors, exact, aliases=aliases, metadata=dict(metadata))


def safetensors_of(tensors: Mapping[str, Array], metadata: dict[str, str]) -> bytes:
    require_extra("coding", "Writing safetensors", "safetensors")
    import safetensors.numpy

    storable = {}
    for name, array in tensors.items():
        type_name = _WIDENED.get(array.dtype.name, array.dtype.name)
        if type_name not in SAFETENSORS_TYPES.values() or name == "__metadata__":
            raise InputError(
                f"safetensors cannot hold '{name}' ({type_name}). Write ONNX, or decode in Python."
            )
        storable[name] = array.astype(dtype_of(type_name), copy=False)
    return safetensors.numpy.save(storable, metadata or None)
