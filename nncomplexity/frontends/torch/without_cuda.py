"""Lets code that was written for a GPU run on the CPU. Neither a count nor a result depends on the device."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from types import FrameType, MethodType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from nncomplexity.frontends.torch.autocast import construct_as_asked
from nncomplexity.frontends.torch.source_lines import is_users, place_now
from nncomplexity.support.patching import replace_attribute
from nncomplexity.support.threads import OwnThreads

QUESTIONS = ("is_available", "device_count")
WITHOUT_RESULT = (
    *("synchronize", "set_device", "set_stream", "init", "empty_cache", "ipc_collect"),
    *("reset_peak_memory_stats", "reset_max_memory_allocated", "set_per_process_memory_fraction"),
)
WITH_ZERO = (
    "current_device",
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
)
TENSOR_TYPES = ("Float", "Half", "BFloat16", "Double", "Byte", "Char", "Short", "Int", "Long", "Bool")


@dataclass
class CudaUse:
    """What the user's code wanted of CUDA."""

    ignored: set[str] = field(default_factory=set)
    """The calls that did nothing, or that worked on the CPU."""
    questions: dict[str, str] = field(default_factory=dict)
    """Each question with its answer, and the first line that asked it."""
    threads: OwnThreads | None = None
    unless_present: bool = False

    def replaces(self, name: str) -> bool:
        """Asked only at a call of CUDA: a script may choose its GPU, or fork, before that."""
        return not self.unless_present or (name.startswith("torch.cuda.") and not _is_available())


_uses: list[CudaUse] = []
_is_available = torch.cuda.is_available


def _current_use() -> CudaUse | None:
    return next((use for use in _uses[::-1] if use.threads is None or use.threads.include_current()), None)


def _note_question(question: str, answer: object, caller: FrameType) -> None:
    text = f"`{question}` gave {answer}"
    if (use := _current_use()) and text not in use.questions and is_users(caller):
        use.questions[text] = place_now()


@contextmanager
def without_cuda(threads: OwnThreads | None = None, unless_present: bool = False) -> Iterator[CudaUse]:
    """Events, streams and `synchronize` do nothing, and DataParallel only calls its module.

    This holds for `threads`, or else for all. It costs nothing for each operator, so it leaves `.cuda()`
    and `device=` to `OnCpu`. `torch.cuda.is_available()` still tells the truth. With
    `unless_present`, only what would fail for want of a GPU is replaced.
    """
    use = CudaUse(threads=threads, unless_present=unless_present)
    with ExitStack() as stack:
        for owner, name, stand_in in _stand_ins():
            replace_attribute(stack, owner, name, stand_in)
        _uses.append(use)
        stack.callback(_uses.pop)
        yield use


class _StandIn:
    """Code that is imported meanwhile may keep one, so outside `without_cuda` it acts as the original."""

    def __init__(self, name: str, original: Any, substitute: Callable[..., Any] | None) -> None:
        """Without a `substitute`, the call is a question."""
        self._name, self.__wrapped__, self._substitute = name, original, substitute

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._substitute and (use := _current_use()) and use.replaces(self._name):
            use.ignored.add(self._name)
            return self._substitute(*args, **kwargs)
        result = self.__wrapped__(*args, **kwargs)
        if not self._substitute:
            _note_question(f"{self._name}()", result, sys._getframe(1))
        return result

    def __get__(self, instance: object, owner: type) -> Any:
        is_method = instance is not None and hasattr(self.__wrapped__, "__get__")
        return MethodType(self, instance) if is_method else self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.__wrapped__)


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


class _Idle(nullcontext):  # type: ignore[type-arg]
    """An event or a stream. On the CPU, all work is done as soon as it is asked for."""

    cuda_stream = priority = 0
    device = torch.device("cpu")
    record = wait = wait_event = wait_stream = synchronize = _nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    def query(self) -> bool:
        return True

    def record_event(self, event: Any = None) -> Any:
        return event or _Idle()

    def elapsed_time(self, end_event: Any) -> float:
        return 1.0  # Scripts divide by it.


def _inner_call(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    return wrapper.module(*args, **kwargs)


def _data_parallel(
    module: Any,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))


def _load(load: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    return load(f, "meta" if str(map_location) == "meta" else "cpu", *args, **kwargs)


def _set_default_type(kind: Any) -> None:
    name = kind.rpartition(".")[2] if isinstance(kind, str) else kind.__name__.rpartition(".")[2]
    torch.set_default_dtype(getattr(torch, name).dtype)


@cache
def _stand_ins() -> list[tuple[Any, str, _StandIn]]:
    cuda: Any = torch.cuda
    substitutes: dict[tuple[Any, str], dict[str, Any]] = {
        (cuda, "torch.cuda"): {
            **dict.fromkeys(QUESTIONS),
            **dict.fromkeys(WITHOUT_RESULT, _nothing),
            **dict.fromkeys(WITH_ZERO, lambda *args, **kwargs: 0),
            **dict.fromkeys(("stream", "current_stream", "default_stream"), _Idle),
            **{f"{kind}Tensor": getattr(torch, f"{kind}Tensor") for kind in TENSOR_TYPES},
        },
        # The classes themselves stay, for `isinstance` and for code that has imported them by name.
        (cuda.Event, "torch.cuda.Event"): {"__new__": _Idle},
        (cuda.Stream, "torch.cuda.Stream"): {"__new__": _Idle},
        (cuda.device, "torch.cuda.device"): dict.fromkeys(("__init__", "__enter__", "__exit__"), _nothing),
        (torch.Tensor, "torch.cuda"): {"record_stream": _nothing},
        (cuda, "CUDA"): dict.fromkeys(
            ("manual_seed", "manual_seed_all"), _nothing
        ),  # The caller's seeds stay.
        (cuda.nvtx, "torch.cuda.nvtx"): dict.fromkeys(("range_push", "range_pop", "mark"), _nothing),
        (nn.DataParallel, "DataParallel"): {"forward": _inner_call},
        (nn.parallel.DistributedDataParallel, "DistributedDataParallel"): {"forward": _inner_call},
        (nn.parallel, "torch.nn.parallel"): {"data_parallel": _data_parallel},
        (torch.autocast, "torch.autocast"): {"__init__": construct_as_asked},
        (torch, "torch"): {
            "load": partial(_load, torch.load),
            "set_default_device": _nothing,
            "set_default_tensor_type": _set_default_type,
        },
    }
    return [
        (
            owner,
            name,
            _StandIn(title if name[0] == "_" else f"{title}.{name}", getattr(owner, name), substitute),
        )
        for (owner, title), members in substitutes.items()
        for name, substitute in members.items()
    ]


class OnCpu(TorchFunctionMode):
    """Research code names its GPU all over: `.cuda()`, `.to("cuda")`, `device=0`."""

    def __init__(self) -> None:
        super().__init__()
        self.was_needed = False
        self.handlers: dict[Any, Callable[..., Any]] = {
            torch.Tensor.cuda: self._stay,
            torch.Tensor.pin_memory: self._stay,
            torch.Tensor.to: self._to,
            torch.Tensor.type: self._type,
            torch.Tensor.is_cuda.__get__: _is_cuda,  # type: ignore[attr-defined]
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func = self.handlers.get(func, func)
        if not kwargs:
            return func(*args)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": self._cpu(kwargs["device"])}
        if kwargs.get("pin_memory"):
            kwargs, self.was_needed = {**kwargs, "pin_memory": False}, True
        return func(*args, **kwargs)

    def _stay(self, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        self.was_needed = True
        return tensor

    def _cpu(self, device: Any) -> Any:
        is_device = isinstance(device, str | torch.device) or type(device) is int
        if not is_device or str(device) in ("meta", "cpu"):
            return device
        self.was_needed = True
        return "cpu"

    def _to(self, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        return tensor.to(*map(self._cpu, args[:1]), *args[1:], **kwargs)

    def _type(self, tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dtype, str) and ".cuda" in dtype:
            dtype, self.was_needed = dtype.replace(".cuda", ""), True
        elif getattr(dtype, "is_cuda", False):
            dtype, self.was_needed = dtype.dtype, True
        return tensor.type() if dtype is None else tensor.type(dtype, *args, **kwargs)


def _is_cuda(tensor: torch.Tensor) -> bool:
    _note_question("is_cuda", tensor.is_cuda, sys._getframe(2))
    return tensor.is_cuda
