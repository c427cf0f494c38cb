"""From a saved file to a module, and from a file of weights into one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from nncomplexity.frontends.torch.isolation import Surroundings
from nncomplexity.frontends.torch.remarks import Remarks
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.weight_files import StateDict, chosen_key, keys_named, read_weights
from nncomplexity.graph import shape_text
from nncomplexity.graph.weights import Array
from nncomplexity.options import Options
from nncomplexity.support.errors import InputError, listing

WEIGHT_KEYS = ("params_ema", "state_dict", "model_state_dict", "params", "model", "net")
"""Where training scripts put the weights, the better ones first."""
MOST_PREFIX_PARTS = 3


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
    remarks: Remarks = field(default_factory=Remarks)
    surroundings: Surroundings = field(default_factory=Surroundings)
    origin: Any = None
    """What can open the module again in another process. None for a live one."""
    open_choice: str | None = None
    """Set if the file holds other weights that fit as well. Nothing may then depend on the values."""


def open_saved(path: Path, key: str | None, trust: bool) -> Opened:
    networks = read_weights(path, trust).networks
    content = networks[chosen_key(path, networks, key, "network")] if networks else None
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
    notes = ["An exported program is counted in the mode, training or evaluation, in which it was exported."]
    module: nn.Module
    try:
        module = torch.export.unflatten(program)
    except Exception:  # Older releases fail on ordinary networks, each in its own way.
        module = program.module()
        notes.append(f"PyTorch {torch.__version__} cannot restore the program's modules, so it is one part.")
    return Opened(path.stem, module, [path], args, kwargs, notes, open_sizes)


def tensor_of(array: Array) -> torch.Tensor:
    """PyTorch takes none of the narrow types from NumPy, but float32 holds them all."""
    return torch.tensor(array if array.dtype.isbuiltin == 1 else array.astype(np.float32))


def _preference(key: str) -> list[int]:
    return [(*WEIGHT_KEYS, part).index(part) for part in key.split("/") if part]


def _by_prefix(saved: StateDict, wanted: Collection[str]) -> dict[str, dict[str, Any]]:
    """The entries below each prefix, such as `module.` or `teacher.`. The empty prefix has them all."""
    named = {
        str(name).replace("_orig_mod.", ""): tensor_of(value) if isinstance(value, np.ndarray) else value
        for name, value in saved.items()
    }
    below: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in named.items():
        parts = name.split(".")
        for length in range(min(len(parts), MOST_PREFIX_PARTS + 1)):
            below[".".join(parts[:length])][".".join(parts[length:])] = value
    return {prefix: _without_masks(state, wanted) for prefix, state in below.items()}


def _without_masks(state: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """`torch.nn.utils.prune` keeps a weight as its old values and a mask, until it is told to remove them."""
    for name in [
        name.removesuffix("_orig") for name in state if name.endswith("_orig") and name not in wanted
    ]:
        if f"{name}_mask" in state:
            state[name] = state.pop(f"{name}_orig") * state.pop(f"{name}_mask")
    return state


def _fitting(path: Path, own: StateDict, options: Options) -> dict[str, StateDict]:
    """The networks in the file that fit the model best, by the names that --key takes."""
    file = read_weights(path, options.trust)
    found: dict[str, StateDict] = {}
    ranks = {}
    for key in sorted(file.state_dicts, key=_preference) or [file.choose(None)]:
        for prefix, state in _by_prefix(file.state_dicts[key], own).items():
            shared = own.keys() & state.keys()
            if shared or not prefix:
                name = f"{key}/{prefix}".strip("/") or "/"
                found[name] = state
                # A part of a larger network, such as its first layer, fits less well than a whole one.
                same_size = sum(_fits(state[each], own[each]) for each in shared)
                ranks[name] = (len(shared), same_size, not _extra(state.keys() - shared))
    names = keys_named(path, found, options.key, "state dict") if options.key else list(found)
    best = max((ranks[name] for name in names), default=None)
    return {name: found[name] for name in names if ranks[name] == best} or {"/": {}}


def _fits(saved: Any, own: Any) -> bool:
    return nn.parameter.is_lazy(own) or getattr(saved, "shape", None) == getattr(own, "shape", None)


def _extra(names: Iterable[str]) -> list[str]:
    """Other extras are buffers, such as a mask that was saved by an older version of the code."""
    return [name for name in names if name.endswith(("weight", "bias"))]


def _differ(one: StateDict, other: StateDict, names: Iterable[str], only_zeros: bool) -> bool:
    pairs = ((one.get(name), other.get(name)) for name in names)
    return any(
        not (torch.equal(a == 0, b == 0) if only_zeros else torch.equal(a, b.to(a.dtype)))
        for a, b in pairs
        if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor) and not (a.is_sparse or b.is_sparse)
    )


def load_weights(opened: Opened, path: Path, options: Options) -> None:
    own = opened.module.state_dict(keep_vars=True)
    candidates = _fitting(path, own, options)
    (key, state), *others = candidates.items()
    _load(opened.module, own, state, path)
    opened.files.append(path)
    if any(_differ(state, other, own, only_zeros=False) for _, other in others):
        several = f"{path} holds several networks that fit the model: {listing(candidates, 10)}."
        opened.open_choice = f"{several} Choose one with --key."
        if options.sparse and any(_differ(state, other, own, only_zeros=True) for _, other in others):
            raise InputError(opened.open_choice)
        opened.notes.append(f"{several} The weights are those of {key}; --key chooses another.")


def _load(module: nn.Module, own: StateDict, state: StateDict, path: Path) -> None:
    """The file must have the model's parameters, or one of the two is not what the user means."""
    loaded = {id(own[name]) for name in own.keys() & state.keys()}  # A shared weight is saved under one name.
    parameters = {name: value for name, value in own.items() if isinstance(value, nn.Parameter)}
    remedy = "Check the class and its constructor arguments."
    for name, parameter in parameters.items():
        if name in state and not _fits(state[name], parameter):
            saved = shape_text(getattr(state[name], "shape", None))
            sizes = f"{saved} in the file and {shape_text(parameter.shape)} in the model"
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
    if extra := _extra(unexpected):
        raise InputError(f"--weights {path} does not fit the model, which has no {listing(extra)}. {remedy}")
