"""CUDA autocast in a run that has only CPU tensors. It decides the precision in which weights are used."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_CONSTRUCT: Any = torch.autocast.__init__
_ENTER: Any = torch.autocast.__enter__
_EXIT: Any = torch.autocast.__exit__


def construct_as_asked(
    block: Any, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: bool | None = None
) -> None:
    """In place of `torch.autocast.__init__`, which forgets a CUDA block where there is no GPU.

    Such a block does nothing to CPU tensors, so it changes no real run.
    """
    _CONSTRUCT(block, device_type, dtype, enabled and device_type != "cuda", cache_enabled)
    if device_type == "cuda":
        block._enabled = enabled


@contextmanager
def cuda_autocast_on_cpu() -> Iterator[None]:
    """Each CUDA block opens a CPU block of the same type."""
    twins: list[torch.autocast] = []

    def twin() -> torch.autocast:
        return torch.autocast("cpu", torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda"))

    def enter(block: Any) -> Any:
        _ENTER(block)
        if block.device == "cuda":
            twins.append(twin())
            _ENTER(twins[-1])
        return block

    def leave(block: Any, *failure: Any) -> Any:
        if block.device == "cuda":
            _EXIT(twins.pop(), *failure)
        return _EXIT(block, *failure)

    with ExitStack() as stack:
        if torch.is_autocast_enabled("cuda"):
            stack.enter_context(twin())
        for name, replacement in (("__enter__", enter), ("__exit__", leave)):
            stack.callback(setattr, torch.autocast, name, getattr(torch.autocast, name))
            setattr(torch.autocast, name, replacement)
        yield
