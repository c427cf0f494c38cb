"""Which module an operation belongs to, read from Python's call stack.

Hooks would miss `layer.forward(x)` and methods such as `decode`, and would have to be taken off again.
"""

import sys
from collections.abc import Iterable
from types import CodeType, FrameType

from nncomplexity.frontends.torch.holdings import Holdings, Path
from nncomplexity.graph import Tensor

_PLUMBING = ("_wrapped_call_impl", "_conv_forward", "__torch_function__", "__torch_dispatch__")


class Scopes:
    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._is_method: dict[int, bool] = {}
        self._codes: list[CodeType] = []
        """Kept so that their ids stay theirs."""
        self._open: dict[FrameType, Path] = {}
        """The methods that were running at the last operation, outermost first."""
        self.ran: set[Path] = set()

    def start_at(self, frame: FrameType) -> None:
        self._open = {frame: ()}

    def stop(self) -> None:
        self._open = {}

    def current(self) -> Path:
        is_method, known = self._is_method, self._open
        frame: FrameType | None = sys._getframe(2)
        new: list[FrameType] = []
        while frame is not None and frame not in known:
            method = is_method.get(id(frame.f_code))
            if method or (method is None and self._classify(frame.f_code)):
                new.append(frame)
            frame = frame.f_back
        if frame is None:  # Another thread.
            return ()
        while next(reversed(known)) is not frame:
            known.popitem()
        scope = known[frame]
        for frame in reversed(new):
            if paths := self._holdings.paths.get(id(frame.f_locals.get("self"))):
                # A module with two names belongs to the one that calls it.
                outer = scope
                scope = (
                    paths[0]
                    if len(paths) == 1
                    else next((p for p in paths if p[: len(outer)] == outer), paths[0])
                )
                self.ran.update(paths)
            known[frame] = scope
        return scope

    def _classify(self, code: CodeType) -> bool:
        is_ours = code.co_name in _PLUMBING or code.co_filename.startswith(__file__.removesuffix("scopes.py"))
        self._codes.append(code)
        self._is_method[id(code)] = code.co_varnames[:1] == ("self",) and not is_ours
        return self._is_method[id(code)]

    def idle_modules(self, read: Iterable[Tensor]) -> list[str]:
        """The outermost modules that have parameters, ran no operation, and had none of them read."""
        used, owned = set(read), self._holdings.owned
        active = self.ran | {path for path, tensors in owned.items() if not used.isdisjoint(tensors)}
        busy = {path[:length] for path in active for length in range(len(path) + 1)} | {()}
        idle = (
            next(path[:length] for length in range(len(path) + 1) if path[:length] not in busy)
            for path in owned
            if path not in busy
        )
        return [".".join(path) for path in dict.fromkeys(idle)]
