"""From a saved file to a module, and from a file of weights into one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.weight_files import read_weights
from nncomplexity.graph import shape_text
from nncomplexity.graph.weights import Array
from nncomplexity.support.errors import InputError, listing

WEIGHT_KEYS = ("params_ema", "state_dict", "model_state_dict", "params", "model", "net")
"""Where training scripts put the weights, the better ones first."""


@dataclass
class Opened:
    name: str
    module: nn.Module
    files: list[Path] = field(default_factory=list)
    args: Any = None
    kwargs: Mapping[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    open_sizes: list[tuple[bool, ...]] | None = None
    """For an exported program: which sizes of each input may differ from the example's."""


def open_saved(path: Path, trust: bool) -> Opened:
    content = next(iter(read_weights(path, trust).networks.values()), None)
    if isinstance(content, torch.export.ExportedProgram):
        return _open_exported(path, content)
    if content is None:
        raise InputError(
            f"{path} holds weights only, and does not say which network they belong to. Name its class: "
            f"nncomplexity report model.py:ClassName --weights {path}"
        )
    return Opened(path.stem, content, [path])


def _open_exported(path: Path, program: torch.export.ExportedProgram) -> Opened:
    if program.example_inputs is None:
        raise InputError(f"{path} was saved without its example inputs. Export it again, and keep them.")
    args, kwargs = program.example_inputs
    names = set(program.graph_signature.user_inputs)
    examples = [
        node.meta.get("val")
        for node in program.graph.nodes
        if node.op == "placeholder" and node.name in names
    ]
    open_sizes = [
        tuple(type(size) is not int for size in x.shape) for x in examples if isinstance(x, torch.Tensor)
    ]
    note = "An exported program is counted in the mode, training or evaluation, in which it was exported."
    return Opened(path.stem, torch.export.unflatten(program), [path], args, kwargs, [note], open_sizes)


def tensor_of(array: Array) -> torch.Tensor:
    """PyTorch takes none of the narrow types from NumPy, but float32 holds them all."""
    return torch.tensor(array if array.dtype.isbuiltin == 1 else array.astype(np.float32))


def _preference(key: str) -> list[int]:
    return [(*WEIGHT_KEYS, part).index(part) for part in key.split("/") if part]


def _renamed(saved: Mapping[str, Any], wanted: set[str]) -> dict[str, Any]:
    """Without the prefix that a wrapper such as DataParallel gave to every name."""
    names = [name.replace("_orig_mod.", "") for name in map(str, saved)]
    prefixes = {".".join(name.split(".")[:parts]) + "." for name in names for parts in (1, 2)}
    prefix = max(
        ["", *sorted(prefixes)], key=lambda p: sum(n[len(p) :] in wanted for n in names if n.startswith(p))
    )
    return {
        n[len(prefix) :]: value
        for n, value in zip(names, saved.values(), strict=True)
        if n.startswith(prefix)
    }


def load_weights(module: nn.Module, path: Path, trust: bool) -> None:
    """The file must have the model's parameters, or one of the two is not what the user means."""
    own = module.state_dict(keep_vars=True)
    file = read_weights(path, trust)
    keys = sorted(file.state_dicts, key=_preference) or [file.choose(None)]
    candidates = (_renamed(file.state_dicts[key], set(own)) for key in keys)
    best = max(candidates, key=lambda saved: len(own.keys() & saved.keys()))
    state = {
        name: tensor_of(value) if isinstance(value, np.ndarray) else value for name, value in best.items()
    }
    loaded = {id(own[name]) for name in own.keys() & state.keys()}  # A shared weight is saved under one name.
    parameters = {name: value for name, value in own.items() if isinstance(value, nn.Parameter)}
    remedy = "Check the class and its constructor arguments."
    for name, parameter in parameters.items():
        if name in state and not nn.parameter.is_lazy(parameter) and state[name].shape != parameter.shape:
            sizes = (
                f"{shape_text(state[name].shape)} in the file and {shape_text(parameter.shape)} in the model"
            )
            raise InputError(f"--weights {path} does not fit: {name} is {sizes}. {remedy}")
    try:
        result = module.load_state_dict(state, strict=False)
    except Exception as error:
        raise InputError(
            f"--weights {path} does not fit the model: {failure_text(error)}. {remedy}"
        ) from error
    # The model's own loader may have translated old names, so its word comes first.
    missing = result.missing_keys if result is not None else own.keys() - state.keys()
    unexpected = result.unexpected_keys if result is not None else sorted(state.keys() - own.keys())
    if absent := [name for name in missing if name in parameters and id(parameters[name]) not in loaded]:
        raise InputError(f"--weights {path} does not fit the model: it lacks {listing(absent)}. {remedy}")
    # Other extras are buffers, such as a mask that was saved by an older version of the code.
    if extra := [name for name in unexpected if name.endswith(("weight", "bias"))]:
        raise InputError(f"--weights {path} does not fit the model, which has no {listing(extra)}. {remedy}")
