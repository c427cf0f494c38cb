"""What can be read from PyTorch's objects and from the machine."""

import inspect
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nncomplexity.support import machine

UNREPORTED_SETTINGS = frozenset(
    {"params", "lr", "foreach", "fused", "capturable", "differentiable", "optimizer", "last_epoch", "verbose"}
)
"""These say how an update is computed and not what it is, or have a row of their own."""


def rank_and_processes() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


def platform(optimizers: Sequence[Any], loss: Any, processes: int) -> dict[str, str]:
    """The devices that the run uses, which may be fewer than the machine has."""
    if "torch" not in sys.modules:  # Then the loop is another framework's, and may use any device.
        return {"cpu_type": machine.cpu_name()}
    import torch

    tensors = [tensor for each in optimizers for group in each.param_groups for tensor in group["params"]]
    kinds = {tensor.device.type for tensor in [*tensors, loss] if isinstance(tensor, torch.Tensor)}
    names = []
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        used = [index for index in range(torch.cuda.device_count()) if torch.cuda.max_memory_allocated(index)]
        names = [torch.cuda.get_device_name(index) for index in used]
    facts = {"cpu_type": machine.cpu_name(), "framework": f"PyTorch {torch.__version__}"}
    if names:
        facts["gpu_type"] = ", ".join(dict.fromkeys(names))
        # Each of several processes has one GPU; with more it is unknown how many they share.
        if processes == 1 or len(names) == 1:
            facts["gpu_count"] = str(len(names) * processes)
    elif kinds == {"cpu"}:
        facts |= {"gpu_type": "None: trained on the CPU", "gpu_count": "0"}
    elif "mps" in kinds:
        facts |= {"gpu_type": f"{machine.cpu_name()} (Metal)", "gpu_count": "1"}
    return facts


def optimizer_text(optimizer: Any) -> str:
    """The class and the settings in force, such as 'AdamW (betas 0.9, 0.999; eps 1e-08)'."""
    settings = []
    for name in optimizer.defaults:
        if name in UNREPORTED_SETTINGS:
            continue
        texts = [_plain(group.get(name)) for group in optimizer.param_groups]
        if any(text not in (None, "0", "False") for text in texts):
            settings.append(f"{name} {' / '.join(dict.fromkeys(map(str, texts)))}")
    return _with_settings(optimizer, settings)


def scheduler_text(scheduler: Any) -> str:
    """The class, and those of its constructor's arguments that it keeps and that are not the default."""
    if isinstance(scheduler, str):
        return scheduler
    if parts := getattr(scheduler, "_schedulers", None):
        return f"{type(scheduler).__name__} of {', '.join(map(scheduler_text, parts))}"
    settings = []
    for name, parameter in inspect.signature(type(scheduler).__init__).parameters.items():
        text = _plain(getattr(scheduler, name, None))
        telling = name in ("gamma", "factor") or text != _plain(parameter.default)
        if text and telling and name not in UNREPORTED_SETTINGS:
            settings.append(f"{name} {text}")
    return _with_settings(scheduler, settings)


def _with_settings(thing: object, settings: Sequence[str]) -> str:
    return type(thing).__name__ + (f" ({'; '.join(settings)})" if settings else "")


def _plain(value: Any) -> str | None:
    """Numbers, words and lists of them as text; None for anything else."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, int | str):
        return str(value)
    if isinstance(value, Iterable):  # A Counter of milestones gives its keys.
        return ", ".join(filter(None, map(_plain, value))) or None
    return None


def batch_shape(batch: Any) -> tuple[int, ...] | None:
    """The shape of the first batch of pictures in a nest of tuples, lists and dicts, else of any tensor."""
    if hasattr(batch, "shape"):
        return tuple(batch.shape) or None
    first = None
    items = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, tuple | list) else ()
    shapes: list[Any] = [getattr(item, "shape", ()) for item in items]
    if any(len(each) == 3 and each[0] in (1, 3) for each in shapes):
        # These may be single pictures, whose first dimension is their channels.
        items = [item for item, each in zip(items, shapes, strict=True) if len(each) >= 4]
    for item in items:
        shape = batch_shape(item)
        if shape and len(shape) >= 4:
            return shape
        first = first or shape
    return first
