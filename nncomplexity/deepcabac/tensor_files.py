"""Named tensors without a graph: safetensors, NumPy archives and PyTorch state dicts."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nncomplexity.counters.parameters import MASK_NAME, STATISTIC_NAME
from nncomplexity.deepcabac.elements import QUANTISED, TYPES, dtype_of
from nncomplexity.deepcabac.layout import Array
from nncomplexity.deepcabac.weights import Contents, Use, contents_of, use_by_shape
from nncomplexity.support.errors import InputError, listing, require_extra, suggestion
from nncomplexity.support.files import read_bytes

CHECKPOINT_ENDINGS = (".pt", ".pth", ".ckpt", ".bin", ".tar")
ENDINGS = (".safetensors", ".npz", *CHECKPOINT_ENDINGS)
QUANTISER_NAME = re.compile(r"(scales?|zero_points?)$")
_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_WIDENED = {"int2": "int8", "int4": "int8", "uint2": "uint8", "uint4": "uint8"}


class WholeModelError(InputError):
    """The file is to be opened as a model."""


@dataclass
class Tensors:
    arrays: dict[str, Array]
    aliases: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def by_every_name(self) -> dict[str, Array]:
        return self.arrays | {alias: self.arrays[name] for alias, name in self.aliases.items()}

    def contents(self, exact: Sequence[str]) -> Contents:
        """With no graph to tell, names and shapes decide what each tensor is."""
        has_narrow_weights = any(
            array.ndim > 1 and array.itemsize <= 2 and array.dtype.name not in (*QUANTISED, "bool")
            for array in self.arrays.values()
        )

        def use(name: str, array: Array) -> Use:
            if STATISTIC_NAME.search(name) or MASK_NAME.search(name) or array.dtype in (bool, np.int64):
                return Use.OTHER
            if has_narrow_weights and QUANTISER_NAME.search(name):
                return Use.OTHER
            # A lone number may be a bound or an epsilon, which no step would spare.
            return Use.EXACT if array.size == 1 and array.ndim < 2 else use_by_shape(name, array.shape)

        tensors = [(name, array, use(name, array)) for name, array in self.arrays.items()]
        return contents_of(tensors, exact, aliases=self.aliases, metadata=self.metadata)


def read_tensors(path: Path, key: str | None = None, trust: bool = False) -> Tensors:
    """`key` picks one of the state dicts in a checkpoint."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"{path} is no file of named tensors. Give one that ends in {listing(ENDINGS, 9)}.")
    if ending in CHECKPOINT_ENDINGS:
        return from_mapping(_state_dict(path, key, trust))
    content = read_bytes(path)
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` to fetch them.")
    return _safetensors(content, path) if ending == ".safetensors" else Tensors(_npz(content, path))


def _safetensors(content: bytes, path: Path) -> Tensors:
    require_extra("coding", "Reading safetensors", "safetensors")
    import safetensors

    try:
        stored = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut off or is no safetensors file ({error}). Save it again.") from error
    arrays = {}
    for name, tensor in sorted(stored, key=lambda pair: _in_natural_order(pair[0])):
        if tensor["dtype"] not in _SAFETENSORS_TYPES:
            raise InputError(
                f"Tensor '{name}' in {path} has the type {tensor['dtype']}. Save it as a wider one."
            )
        dtype = dtype_of(_SAFETENSORS_TYPES[tensor["dtype"]])
        arrays[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return Tensors(arrays, metadata=dict(sorted((header.get("__metadata__") or {}).items())))


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name) + name


def safetensors_of(tensors: Mapping[str, Array], metadata: dict[str, str]) -> bytes:
    require_extra("coding", "Writing safetensors", "safetensors")
    import safetensors.numpy

    storable = {}
    for name, array in tensors.items():
        type_name = _WIDENED.get(array.dtype.name, array.dtype.name)
        if type_name not in _SAFETENSORS_TYPES.values() or name == "__metadata__":
            raise InputError(
                f"safetensors cannot hold '{name}' ({type_name}). Write ONNX, or decode in Python."
            )
        storable[name] = array.astype(dtype_of(type_name), copy=False)
    return safetensors.numpy.save(storable, metadata or None)


def _npz(content: bytes, path: Path) -> dict[str, Array]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is no archive of numeric arrays ({error}). Write it with numpy.savez."
        ) from error


def _state_dict(path: Path, key: str | None, trust: bool) -> Mapping[str, Any]:
    require_extra("torch", "Reading a PyTorch checkpoint", "torch")
    import torch

    from nncomplexity.frontends.torch.saved import read_saved

    checkpoint = read_saved(path, trust)
    parts = checkpoint.values() if isinstance(checkpoint, Mapping) else [checkpoint]
    if any(isinstance(part, torch.nn.Module | torch.export.ExportedProgram) for part in parts):
        raise WholeModelError(f"{path} holds a whole model. Give a file of named tensors.")
    found = dict(_state_dicts(checkpoint, ""))
    if key is not None and key not in found:
        raise InputError(f"{path} has no state dict '{key}'. {suggestion(key, found)}")
    if not found:
        raise InputError(
            f"{path} holds no named tensors. Save them with torch.save(model.state_dict(), FILE)."
        )
    if key is None and len(found) > 1:
        raise InputError(f"{path} holds several state dicts: {listing(found)}. Choose one with --key.")
    return found[key] if key is not None else next(iter(found.values()))


def _state_dicts(value: Any, key: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """An optimiser's state has numbers for keys, and so is passed over."""
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        return
    inner = [
        found for name, item in value.items() for found in _state_dicts(item, f"{key}/{name}".lstrip("/"))
    ]
    # Beside a model, a checkpoint may keep a loss or a generator's state as a tensor.
    if any(getattr(item, "ndim", -1) > (1 if inner else -1) for item in value.values()):
        yield key or "/", value
    yield from inner


def from_mapping(state: Mapping[str, Any]) -> Tensors:
    """Of NumPy arrays or PyTorch tensors. Tied tensors are kept once, and other entries are dropped."""
    found = Tensors({})
    first_names: dict[object, str] = {}
    for key, value in state.items():
        for name, array in arrays_in(str(key), value):
            place = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
            if array.size and place in first_names:
                found.aliases[name] = first_names[place]
            else:
                first_names[place], found.arrays[name] = name, array
    return found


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
    type_name = str(tensor.dtype).removeprefix("torch.")
    if type_name not in TYPES:
        raise InputError(
            f"A tensor has the type {type_name}, which cannot be coded. Convert it to a wider one."
        )
    dtype = dtype_of(type_name)
    if dtype.isbuiltin != 1:
        tensor = tensor.view(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    array: Array = tensor.numpy(force=True)
    return array.view(dtype)
