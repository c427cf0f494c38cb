"""Where a PyTorch model spends its time."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.autograd.profiler import profile

from nncomplexity.report.measured import WHOLE_MODEL, LayerTime

Key = tuple[str, str]


class _Stopwatch:
    """Charges each moment to the innermost module that is running."""

    def __init__(self, finish: Callable[[], None], outermost: Key) -> None:
        self._finish, self._running = finish, [outermost]
        self.restart()

    def restart(self) -> None:
        self.seconds: dict[Key, float] = defaultdict(float)
        self._finish()
        self._since = time.perf_counter()

    def charge(self) -> None:
        self._finish()
        self.seconds[self._running[-1]] += time.perf_counter() - self._since
        self._since = time.perf_counter()

    def enter(self, key: Key, *_: Any) -> None:
        self.charge()
        self._running.append(key)

    def leave(self, *_: Any) -> None:
        self.charge()
        self._running.pop()


def module_times(
    model: nn.Module,
    call: Callable[[], object],
    finish: Callable[[], None],
    calls: int,
    between: Callable[[], None],
) -> list[LayerTime]:
    stopwatch = _Stopwatch(finish, (WHOLE_MODEL, type(model).__name__))
    samples = []
    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if name and not isinstance(module, torch.jit.ScriptModule):  # Scripted modules take no hooks.
                enter = partial(stopwatch.enter, (name, type(module).__name__))
                hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                hooks.enter_context(module.register_forward_hook(stopwatch.leave, always_call=True))
        for _ in range(calls):
            stopwatch.restart()
            call()
            stopwatch.charge()
            samples.append(stopwatch.seconds)
            between()
    return _medians(samples)


def operator_times(
    call: Callable[[], object], on_gpu: bool, calls: int, between: Callable[[], None]
) -> list[LayerTime]:
    samples = []
    for _ in range(calls):
        with profile(use_device="cuda" if on_gpu else None, use_kineto=True) as recording:
            call()
        seconds: dict[Key, float] = defaultdict(float)
        for event in recording.function_events:
            if _is_operator(event) and not _inside_operator(event):
                microseconds = event.device_time_total if on_gpu else event.cpu_time_total
                seconds[event.name, event.name.partition("::")[2]] += microseconds / 1e6
        samples.append(seconds)
        between()
    return _medians(samples)


def _is_operator(event: Any) -> bool:
    return "::" in event.name and event.device_type.name == "CPU"


def _inside_operator(event: Any) -> bool:
    parent = event.cpu_parent
    return parent is not None and (_is_operator(parent) or _inside_operator(parent))


def _medians(samples: list[dict[Key, float]]) -> list[LayerTime]:
    keys = dict.fromkeys(key for sample in samples for key in sample)
    return [LayerTime(*key, 1000 * statistics.median(each.get(key, 0.0) for each in samples)) for key in keys]
