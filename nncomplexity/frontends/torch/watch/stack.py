"""Which watched call and which modules an operation belongs to, read from Python's call stack.

Holding a frame would keep its variables alive, and a script may rely on a file being closed when a function
returns. So a frame holds our note on it, in the slot for a debugger, and the note dies with the frame.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any
from weakref import WeakValueDictionary, ref

from torch import nn

from nncomplexity.frontends.torch.watch import hooks
from nncomplexity.frontends.torch.watch.tape import Modules, Tape
from nncomplexity.report.watched import DEFAULT_METHODS

_PLUMBING = ("_wrapped_call_impl", "_conv_forward", "__torch_function__", "__torch_dispatch__", "__getattr__")
_UNINTERESTING, _METHOD, _CALLS_FORWARD, _NAMED = range(4)


class StackPlace:
    """The note on a frame. As a trace function, it passes everything on to the one that it replaced."""

    __slots__ = ("__weakref__", "call", "debugger", "modules")

    def __init__(self, call: "SideCall | None", modules: Modules, debugger: Any = None) -> None:
        self.call = call
        self.modules = modules
        self.debugger = debugger

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "StackPlace":
        if self.debugger:
            self.debugger = self.debugger(frame, event, argument) or self.debugger
        return self


class SideCall:
    """One outermost call of the encoder or the decoder."""

    def __init__(self, side: str, function: str, place: StackPlace) -> None:
        self.side = side
        self.function = function
        self.place = ref(place)
        """Dead once the call has returned."""
        self.thread = threading.get_ident()
        self.tape = Tape()
        self._numbers: dict[int, int] = {}
        self._modules: list[ref[nn.Module]] = []
        self._kept: list[nn.Module] = []

    def number_of(self, module: nn.Module) -> int:
        """Unlike its id, this is the same in each call, also for one that is made anew: `nn.Sigmoid()(x)`."""
        number = self._numbers.get(id(module))
        if number is None or self._modules[number]() is not module:
            number = self._numbers[id(module)] = len(self._modules)
            self._modules.append(ref(module))
            if hooks.holds_anything(module):
                self._kept.append(module)  # The script may drop it before the tape is lowered.
        return number

    def modules(self) -> dict[int, nn.Module]:
        return {number: each for number, held in enumerate(self._modules) if (each := held()) is not None}


OUTSIDE = StackPlace(None, ())


class CallStack:
    def __init__(self, names: Mapping[str, Sequence[str]], on_call: Callable[[SideCall], None]) -> None:
        """`names` are the functions that the user gave for each side: `function` or `Owner.function`."""
        self._on_call = on_call
        self._wanted: dict[str, list[tuple[str, str | None]]] = {}
        """By a function's own name: a side and the owner. An empty owner is any, and None is any module."""
        for side, given in names.items():
            for owner, _, name in (each.rpartition(".") for each in given):
                self._wanted.setdefault(name, []).append((side, owner))
        for wanted in self._wanted.values():
            wanted.sort(key=lambda each: not each[1])
        for side in (side for side in DEFAULT_METHODS if not names.get(side)):
            for name in DEFAULT_METHODS[side]:
                self._wanted.setdefault(name, []).append((side, None))
        self._kinds: dict[int, int] = {}
        self._codes: list[CodeType] = []
        """Kept so that their ids stay theirs."""
        self.outside_modules: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()

    def continue_at(self, frame: FrameType, call: SideCall | None, modules: Modules) -> None:
        """What runs above this frame was handed over by another thread, and belongs where that one was."""
        self._kinds[id(frame.f_code)] = _METHOD
        frame.f_trace = StackPlace(call, modules, frame.f_trace)

    def place(self, frame: FrameType | None) -> StackPlace:
        kinds, new, place = self._kinds, [], OUTSIDE
        callee: CodeType | None = None
        while frame is not None:
            code = frame.f_code
            kind = kinds.get(id(code))
            if kind is None:
                kind = self._classify(code)
            # Below `forward`, the module is known already. Below a hook, only its caller can tell it.
            if kind and not (kind == _CALLS_FORWARD and callee and callee.co_name == "forward"):
                if type(note := frame.f_trace) is StackPlace:
                    # A thread that a call has started works for it, but only until that call returns.
                    place = OUTSIDE if note.call and note.call.place() is None else note
                    break
                new.append(frame)
            frame, callee = frame.f_back, code if kind else None
        for frame in reversed(new):
            code = frame.f_code
            owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            place = frame.f_trace = StackPlace(place.call, place.modules, frame.f_trace)
            if place.call is None and kinds[id(code)] == _NAMED and (side := self._side_of(frame, owner)):
                is_method = code.co_varnames[:1] == ("self",) or hasattr(type(owner), code.co_name)
                name = f"{type(owner).__name__}.{code.co_name}" if is_method else code.co_name
                place.call, place.modules = SideCall(side, name, place), ()
                self._on_call(place.call)
            if not isinstance(owner, nn.Module):
                continue
            if place.call:
                place.modules += (place.call.number_of(owner),)
            else:
                method = f"{type(owner).__name__}.{code.co_name.replace('_call_impl', 'forward')}"
                place.modules = (*(place.modules or [method]), id(owner))
                self.outside_modules[id(owner)] = owner
        return place

    def _classify(self, code: CodeType) -> int:
        is_method = code.co_varnames[:1] == ("self",) and code.co_name not in _PLUMBING
        kind = _NAMED if code.co_name in self._wanted else _METHOD if is_method else _UNINTERESTING
        if code.co_name == "_call_impl":
            kind = _CALLS_FORWARD
        self._codes.append(code)
        self._kinds[id(code)] = kind
        return kind

    def _side_of(self, frame: FrameType, first: object) -> str | None:
        code = frame.f_code
        for side, owner in self._wanted[code.co_name]:
            if owner is None:
                if isinstance(first, nn.Module) and hasattr(type(first), code.co_name):
                    return side
            elif not owner or any(f".{name}".endswith(f".{owner}") for name in _owners(frame, first)):
                return side
        return None


def noted_frames() -> Iterator[tuple[FrameType, StackPlace]]:
    """Those that are running, in any thread."""
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            if type(note := frame.f_trace) is StackPlace:
                yield frame, note
            frame = frame.f_back


def remove_notes() -> None:
    for frame, note in noted_frames():
        frame.f_trace = note.debugger


def _owners(frame: FrameType, first: object) -> list[str]:
    """The full names of the file and of the classes that a running function may be said to belong to."""
    code, module = frame.f_code, frame.f_globals.get("__name__", "")
    if module in ("__main__", "__mp_main__"):
        module = code.co_filename.replace("\\", "/").removesuffix(".py").replace("/", ".")
    classes: Sequence[type] = ()
    if code.co_varnames[:1] in (("self",), ("cls",)):
        classes = (first if isinstance(first, type) else type(first)).__mro__
    names = [module, *(f"{each.__module__}.{each.__name__}" for each in classes)]
    if sys.version_info >= (3, 11):
        names.append(f"{module}.{code.co_qualname}".rpartition(".")[0])
    return names
