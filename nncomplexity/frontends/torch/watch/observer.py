"""Lets each PyTorch function run as it would, and writes it on the tape of the call that it belongs to."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.source_lines import place_now
from nncomplexity.frontends.torch.values import tensors_in
from nncomplexity.frontends.torch.watch import hooks
from nncomplexity.frontends.torch.watch.functions import (
    DIFFERENTIATES,
    FREE_OUTSIDE,
    MAKES,
    ORDINARY,
    READING,
    SILENT,
    WRITES,
    entry_for_making,
    kind_of,
    name_of,
    note_leaving,
)
from nncomplexity.frontends.torch.watch.stack import CallStack, SideCall, StackPlace, noted_frames
from nncomplexity.frontends.torch.watch.tape import Tape

LONGEST_OUTSIDE = 2000
"""Entries after which the tape of the work outside both sides is lowered, so that it cannot grow."""


class Listener(Protocol):
    def began(self) -> None:
        """There is work that the listener has not been given yet."""

    def ended(self, call: SideCall | None, tape: Tape, modules: Mapping[int, nn.Module]) -> None:
        """A tape is finished. Without a call, it is a stretch of the work outside both sides."""

    def settled(self) -> None:
        """The listener has been given everything."""


class _Thread(threading.local):
    is_watched = False
    is_busy = False


class Observer:
    def __init__(self, names: Mapping[str, Sequence[str]], listener: Listener) -> None:
        self._listener = listener
        self._stack = CallStack(names, self._begin)
        self._kinds: dict[Any, int] = {}
        self.thread = _Thread()
        self.is_running = True
        self.forget()

    def forget(self) -> None:
        """Start with nothing, as a forked process must."""
        self._lock = threading.RLock()
        self._calls: dict[SideCall, None] = {}
        self._outside = Tape()
        self._full: list[Tape] = []
        """Tapes of outside work that wait for another thread to finish its entry."""
        self._is_settled = True

    @contextmanager
    def watching_thread(self) -> Iterator[None]:
        """Our modes go to the bottom of their stacks, so that the script's own can come and go."""
        ours = (_Functions(self), _Operators(self))
        with hooks.lifted_modes() as stacks:
            for modes, mode in zip(stacks, ours, strict=True):
                modes.insert(0, mode)
        self.thread.is_watched = True
        try:
            with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                yield
        finally:
            self.thread.is_watched = False
            with hooks.lifted_modes() as stacks:
                for modes, mode in zip(stacks, ours, strict=True):
                    modes[:] = [each for each in modes if each is not mode]

    def handed_over(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function for another thread, where its work belongs to the call that is running here."""
        here = self._place()
        call, modules = here.call, here.modules if here.call else ()

        def continued(*args: Any, **kwargs: Any) -> Any:
            self._stack.continue_at(sys._getframe(), call, modules)
            with nullcontext() if self.thread.is_watched else self.watching_thread():
                return function(*args, **kwargs)

        return continued

    def _place(self) -> StackPlace:
        with self._lock:
            return self._stack.place(sys._getframe(1))

    def add_gap(self, gap: str) -> None:
        with self._lock:
            self._tape_at(self._place(), ()).add_gap(gap)

    def run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        kind = self._kinds.get(function)
        if kind is None:
            kind = self._kinds[function] = kind_of(function)
        thread = self.thread
        if kind == SILENT or thread.is_busy or not self.is_running:
            return function(*args, **kwargs)
        # What the function does inside is no news, so the mode that would see it steps aside.
        lifted = hooks.pop_dispatch_mode(None) if hooks.count_dispatch_modes() == 1 else None
        if lifted is not None and type(lifted) is not _Operators:
            lifted = hooks.push_dispatch_mode(lifted)
        thread.is_busy, tape, entry = True, None, None
        try:
            if hooks.is_tracing():  # torch.jit.trace would take our questions about shapes into its module.
                return function(*args, **kwargs)
            with self._lock:
                place = self._stack.place(sys._getframe(2))
                call = place.call
                tape = call.tape if call and call in self._calls else self._tape_at(place, args)
                tape.writers.append(None)
                try:
                    if kind not in FREE_OUTSIDE or tape is not self._outside:
                        entry = () if kind == MAKES else tape.begin_entry(function, args, kwargs)
                except Exception as error:
                    tape.add_gap(_unrecordable(function, error))
            returned = function(*args, **kwargs)
            if entry is None:
                return returned
            with self._lock:
                try:
                    results = (returned,) if type(returned) is Tensor else tensors_in(returned)
                    if kind == MAKES:
                        entry = entry_for_making(tape, function, args, kwargs, returned)
                    elif kind > WRITES:
                        note_leaving(tape, kind, args, returned)
                        entry = () if kind == DIFFERENTIATES else (READING, *entry[1:])
                    if entry and (results or kind != ORDINARY or hasattr(function, "_schema")):
                        first, is_cast = len(tape.tensors), hooks.is_autocast_on()
                        tape.entries.append((*entry, place.modules, first, tape.number(results), is_cast))
                except Exception as error:
                    tape.add_gap(_unrecordable(function, error))
            return returned
        finally:
            thread.is_busy = False
            if tape:
                tape.writers.pop()
            if lifted is not None:
                hooks.push_dispatch_mode(lifted)

    def _tape_at(self, place: StackPlace, args: Any) -> Tape:
        call = place.call
        if call is None and self._calls:
            # A thread that works on a running call's tensors works for that call.
            self._close_finished()
            given, thread = tensors_in(args), threading.get_ident()
            others = (each for each in self._calls if each.thread != thread)
            call = next((each for each in others if any(map(each.tape.has_made, given))), None)
        elif call is not None and call not in self._calls:
            self._outside.add_gap(
                f"{call.function} forks a process that works for it. Do that work in threads."
            )
            call = None
        if call is not None:
            return call.tape
        if len(self._outside.entries) >= LONGEST_OUTSIDE:
            self._close_outside()
        if self._is_settled:
            self._unsettle()
        return self._outside

    def _unsettle(self) -> None:
        if self._is_settled:
            self._is_settled = False
            self._listener.began()

    def _begin(self, call: SideCall) -> None:
        self._close_finished()
        self._close_outside()
        self._unsettle()
        self._calls[call] = None

    def _close_finished(self) -> None:
        for call in [call for call in self._calls if call.place() is None and not call.tape.writers]:
            self._close(call)

    def _close(self, call: SideCall) -> None:
        with hooks.aside():
            call.tape.add_gap(call.tape.excursions.gap_at_end())
        del self._calls[call]
        next(self._hand_in(call, call.tape, call.modules()))

    def _hand_in(self, call: SideCall | None, tape: Tape, modules: Mapping[int, nn.Module]) -> Iterator[None]:
        """A generator forgets its caller. So no traceback made inside can keep the script's frames alive."""
        with hooks.aside():
            self._listener.ended(call, tape, modules)
        yield

    def _close_outside(self, is_last: bool = False) -> None:
        tapes, self._full, self._outside = [*self._full, self._outside], [], Tape()
        for tape in tapes:
            if tape.writers and not is_last:
                self._full.append(tape)
            elif tape.entries or tape.gaps:
                next(self._hand_in(None, tape, self._stack.outside_modules))

    def flush(self, is_last: bool = False) -> None:
        """Hand over all finished work. If it `is_last`, calls that still run are cut short."""
        with self._lock:
            was_busy, self.thread.is_busy = self.thread.is_busy, True
            try:
                self._close_finished()
                running = {place.call for _, place in noted_frames()} if is_last else set()
                for call in list(self._calls) if is_last else ():
                    if call in running:
                        call.tape.add_gap(f"{call.function} was stopped before it returned. Let it finish.")
                    self._close(call)
                self._close_outside(is_last)
                if not (self._is_settled or self._calls or self._full):
                    self._is_settled = True
                    self._listener.settled()
            finally:
                self.thread.is_busy = was_busy


def _unrecordable(function: Any, error: Exception) -> str:
    """As for nested tensors, which have no shape. The script must go on all the same."""
    return f"{name_of(function)} at {place_now()} cannot be followed ({str(error).partition('.')[0]})."


class _Functions(TorchFunctionMode):
    """Sees functions as the script wrote them, before a device has chosen its kernels."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._run: Callable[..., Any] = observer.run

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run(func, args, kwargs or {})


class _Operators(private.DispatchMode):
    """Sees what no Python function stands for: the operators of TorchScript and of C++ code."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._run: Callable[..., Any] = observer.run

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with hooks.WithoutFunctionModes():
            return self._run(func, args, kwargs or {})
