"""The one reader of named tensors: safetensors, NumPy archives and PyTorch checkpoints."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nncomplexity.frontends.arrays import dtype_of
from nncomplexity.frontends.formats import FileFormat, require_format
from nncomplexity.graph.weights import Array
from nncomplexity.support.errors import InputError, listing, require_extra, suggestion
from nncomplexity.support.files import read_bytes

StateDict = Mapping[str, Any]

TORCH_FORMATS = (FileFormat.PICKLE, FileFormat.TORCHSCRIPT, FileFormat.EXPORTED_PROGRAM)
SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


@dataclass
class WeightFile:
    path: Path
    state_dicts: dict[str, StateDict] = field(default_factory=dict)
    """By their keys in the file, such as `model/generator`. The top level is `/`."""
    networks: dict[str, Any] = field(default_factory=dict)
    """Whole modules and exported programs, under the keys of their state dicts."""
    metadata: dict[str, str] = field(default_factory=dict)

    def choose(self, key: str | None) -> str:
        """The key that the user gave, or else the only one."""
        if not self.state_dicts:
            raise InputError(
                f"{self.path} holds no state dict. Save one with torch.save(model.state_dict(), FILE)."
            )
        return chosen_key(self.path, self.state_dicts, key, "state dict")


def keys_named(path: Path, keys: Collection[str], key: str, what: str) -> list[str]:
    """`teacher` stands for `state_dict/teacher`, and for what lies below it. Dots do as well as slashes."""

    def parts(text: str) -> str:
        return f"/{text.replace('.', '/').strip('/')}/"

    if found := [each for each in keys if parts(key) in parts(each)]:
        return [each for each in found if parts(each).startswith(parts(key))] or found
    raise InputError(f"{path} has no {what} '{key}'. {suggestion(key, keys)}")


def chosen_key(path: Path, keys: Collection[str], key: str | None, what: str) -> str:
    found = list(keys) if key is None else [key] if key in keys else keys_named(path, keys, key, what)
    if len(found) > 1:
        raise InputError(f"{path} holds several {what}s: {listing(found, 10)}. Choose one with --key.")
    return found[0]


def read_weights(path: Path, trust: bool = False) -> WeightFile:
    """Without `trust`, nothing in the file runs."""
    kind = require_format(path, "a file of weights", FileFormat.SAFETENSORS, FileFormat.NPZ, *TORCH_FORMATS)
    if kind is FileFormat.SAFETENSORS:
        return _safetensors(path)
    if kind is FileFormat.NPZ:
        return WeightFile(path, {"/": _npz(path)})
    require_extra("torch", "Reading a PyTorch checkpoint", "torch")
    from nncomplexity.frontends.torch.saved import read_saved, state_of_network

    file = WeightFile(path)

    def walk(value: Any, key: str) -> Iterator[tuple[str, StateDict]]:
        if (state := state_of_network(value)) is not None:
            file.networks[key or "/"] = value
            yield key or "/", state
        # An optimiser's state has numbers for keys, and so is passed over.
        elif isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            inner = [
                found for name, item in value.items() for found in walk(item, f"{key}/{name}".lstrip("/"))
            ]
            # Beside a model, a checkpoint may keep a loss or a generator's state as a tensor.
            if any(getattr(item, "ndim", -1) > (1 if inner else -1) for item in value.values()):
                yield key or "/", value
            yield from inner

    file.state_dicts = dict(walk(read_saved(path, kind, trust), ""))
    return file


def _safetensors(path: Path) -> WeightFile:
    require_extra("coding", "Reading safetensors", "safetensors")
    import safetensors

    content = read_bytes(path)
    try:
        stored = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Save it again.") from error
    arrays = {}
    for name, tensor in sorted(stored, key=lambda pair: _in_natural_order(pair[0])):
        if tensor["dtype"] not in SAFETENSORS_TYPES:
            raise InputError(
                f"Tensor '{name}' in {path} has the type {tensor['dtype']}. Save it as a wider one."
            )
        dtype = dtype_of(SAFETENSORS_TYPES[tensor["dtype"]])
        arrays[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return WeightFile(path, {"/": arrays}, metadata=dict(sorted((header.get("__metadata__") or {}).items())))


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name) + name


def _npz(path: Path) -> dict[str, Array]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(read_bytes(path)), allow_pickle=False) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not an archive of numeric arrays ({error}). Write it with numpy.savez."
        ) from error
