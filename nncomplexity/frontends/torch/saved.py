"""Saved files: weights, and the kinds that hold a whole model and with it code."""

import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.graph import shape_text
from nncomplexity.support.errors import InputError, listing, require_extra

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


def _kind(path: Path) -> str:
    """Told from the file's first bytes and its table of contents, so that nothing in it runs."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if not start:
        raise InputError(f"{path} is empty (0 bytes). Save or download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it.")
    if start[8:9] == b"{":
        return "safetensors"
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise InputError(f"{path} is a web page (HTML), not a PyTorch file. Download the raw file.")
    if start.startswith(b"\x80"):
        return "pickle"
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise _damaged(path) from None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "exported program"
    return "TorchScript module" if "constants.pkl" in names else "pickle"


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged, or is not a PyTorch file. Save or download it again.")


def read_saved(path: Path, trust: bool) -> Any:
    """What the file holds. Without `trust`, nothing in it runs."""
    kind = _kind(path)
    if kind == "safetensors":
        require_extra("torch", "Reading safetensors", "safetensors")
        from safetensors.torch import load_file

        try:
            return load_file(path)
        except Exception as error:
            raise _damaged(path) from error
    if kind == "pickle":
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            kind = "pickle of more than tensors"
        except Exception as error:
            raise _damaged(path) from error
    if not trust:
        raise InputError(
            f"{path} is a{'n' * (kind[0] == 'e')} {kind}, and loading it can run any code. "
            "If you trust where it came from, add --trust."
        )
    try:
        if kind == "exported program":
            with path.open("rb") as file:
                return torch.export.load(file)
        if kind == "TorchScript module":
            return torch.jit.load(path, map_location="cpu")  # type: ignore[no-untyped-call]
        return torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:
        lacks_class = isinstance(error, ImportError | AttributeError)
        remedy = f" Name the class that it needs: file.py:ClassName --weights {path}." if lacks_class else ""
        raise InputError(f"{path} could not be loaded: {failure_text(error)}.{remedy}") from error


def open_saved(path: Path, trust: bool) -> Opened:
    content = read_saved(path, trust)
    if isinstance(content, torch.export.ExportedProgram):
        return _open_exported(path, content)
    if isinstance(content, Mapping):
        content = next((part for part in content.values() if isinstance(part, nn.Module)), content)
    if not isinstance(content, nn.Module):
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


def _state_dicts(content: Any, level: int = 0) -> list[Mapping[str, Any]]:
    if isinstance(content, nn.Module):
        return [content.state_dict()]
    if isinstance(content, torch.export.ExportedProgram):
        return [content.state_dict]
    if not isinstance(content, Mapping) or level > 2:
        return []
    keys = [
        *(key for key in WEIGHT_KEYS if key in content),
        *(key for key in content if key not in WEIGHT_KEYS),
    ]
    inner = [found for key in keys for found in _state_dicts(content[key], level + 1)]
    return [content, *inner] if any(isinstance(part, torch.Tensor) for part in content.values()) else inner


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
    candidates = [_renamed(saved, set(own)) for saved in _state_dicts(read_saved(path, trust))]
    if not candidates:
        raise InputError(
            f"--weights {path} holds no state dict. Save one with torch.save(model.state_dict(), ...)."
        )
    state = max(candidates, key=lambda saved: len(own.keys() & saved.keys()))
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
