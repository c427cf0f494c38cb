"""The inputs on which a model's quality is judged: the user's own, or generated ones."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncomplexity.deepcabac.elements import TYPES
from nncomplexity.deepcabac.tensor_files import read_arrays
from nncomplexity.frontends.arrays import array_of, dtype_of
from nncomplexity.graph import Shape, Tensor
from nncomplexity.graph.weights import Array, Sample
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import read_bytes

FEWEST_VALUES = 1 << 15
MOST_SAMPLES = 16

Signature = Mapping[str, tuple[Shape, np.dtype[Any]]]
"""The shape and the type of each input."""


def signature_of(inputs: Sequence[Tensor]) -> Signature:
    signature = {}
    for tensor in inputs:
        type_name = tensor.type.name if tensor.type else "unknown"
        type_name = {"float": "float32", "double": "float64"}.get(type_name, type_name)
        if type_name not in TYPES:
            raise InputError(
                f"No PSNR can be measured with the {type_name} input '{tensor.name}'. Give a --step."
            )
        signature[tensor.name] = (tensor.shape or (), dtype_of(type_name))
    return signature


def given_samples(given: Any, signature: Signature) -> list[Sample]:
    """One sample or a list. Each is a file, an array, a tuple in the inputs' order, or arrays by name."""
    samples = given if isinstance(given, list) else [given]
    if not samples:
        raise InputError("The list of samples is empty. Give at least one, or None to generate some.")
    return [_sample(sample, signature, f"Sample {number}") for number, sample in enumerate(samples, 1)]


def _sample(given: Any, signature: Signature, where: str) -> Sample:
    if isinstance(given, str | os.PathLike):
        path, where = Path(given), str(given)
        given = _npy(path) if path.suffix.lower() == ".npy" else read_arrays(path)
    if isinstance(given, Mapping) and len(given) == len(signature) == 1:
        given = tuple(given.values())
    if not isinstance(given, Mapping):
        ordered = given if isinstance(given, tuple) else (given,)
        given = dict(zip(signature, ordered, strict=True)) if len(ordered) == len(signature) else {}
    if set(given) != set(signature):
        raise InputError(
            f"{where} must hold one array for each input of the model, "
            f"by name: {listing(signature, 20) or 'none'}."
        )
    sample = {}
    for name, (_, dtype) in signature.items():
        array = array_of(given[name])
        if ("float" in array.dtype.name) != ("float" in dtype.name):
            raise InputError(
                f"{where} has {array.dtype} for the input '{name}', which takes {dtype}. "
                "Convert it, and scale it as the model expects."
            )
        sample[name] = array.astype(dtype)
    return sample


def _npy(path: Path) -> Array:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path)), allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path} is not a numeric array ({error}). Write it with numpy.save.") from error


def generated_samples(inputs: Signature) -> list[Sample]:
    """Always the same. A small model gets several, so that its PSNR does not rest on a few values."""
    values = sum(math.prod(shape) for shape, _ in inputs.values())
    count = min(-(-FEWEST_VALUES // values), MOST_SAMPLES) if values else 1
    random = np.random.default_rng(0)
    return [
        {name: _generated(shape, dtype, random) for name, (shape, dtype) in inputs.items()}
        for _ in range(count)
    ]


def _generated(shape: Shape, dtype: np.dtype[Any], random: np.random.Generator) -> Array:
    """Floats lie in 0 … 1 and, like a picture and unlike white noise, are patchy at several scales."""
    if "float" not in dtype.name:
        return np.asarray(random.integers(0, 256 if dtype == np.uint8 else 2, shape)).astype(dtype)
    values = np.zeros(shape)
    for patch, share in ((1, 0.1), (4, 0.3), (16, 0.6)):
        cells = [np.arange(size) // (patch if size > 16 and len(shape) > 2 else 1) for size in shape]
        noise = random.random([int(cell.max(initial=0)) + 1 for cell in cells])
        values += share * noise[np.ix_(*cells)]
    return values.astype(dtype)
