"""Watching one process: its threads, the processes that it forks, and every way in which it can end."""

import _thread
import functools
import multiprocessing.connection
import multiprocessing.queues
import multiprocessing.synchronize
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakMethod

import torch

from nncomplexity.frontends.torch.watch import hooks
from nncomplexity.frontends.torch.watch.native import Extensions
from nncomplexity.frontends.torch.watch.observer import Observer
from nncomplexity.frontends.torch.watch.stack import remove_notes
from nncomplexity.frontends.torch.without_cuda import without_cuda
from nncomplexity.support.patching import replace_attribute
from nncomplexity.watching.journal import Remark, WatchJournal
from nncomplexity.watching.order import Order
from nncomplexity.watching.tally import CallTally

MESSAGES = (
    (multiprocessing.queues.Queue, "put"),
    (multiprocessing.queues.SimpleQueue, "put"),
    (multiprocessing.connection.Connection.__base__, "send"),
    # A pool's worker takes hold of `put` before its first task imports PyTorch, and so before we are there.
    (multiprocessing.connection.Connection.__base__, "send_bytes"),
    (multiprocessing.synchronize.Event, "set"),
)
"""How a worker says that it is done. It may be killed the moment after."""
RETRY_SECONDS, MOST_RETRIES = 0.005, 1000
UNCOMPILED = "What the script gives to torch.compile ran as it is written, so that its work could be seen."
NO_CUDA = "There is no GPU, so CUDA's events, streams and synchronize did nothing."
OLD_THREAD = "A thread that was started before watching began ran a module, unseen. Start that thread later."


class Session:
    """Watching begins when this is made, and `close` puts everything back."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._order = folder, Order.read(folder)
        self._remarks: set[str] = set()
        self._undo = ExitStack()
        self._tally = CallTally(self._order, WatchJournal(folder), self._undo)
        self._observer = Observer(self._order.names, self._tally)
        try:
            self._undo.callback(remove_notes)
            self._keep_results_the_same()
            self._follow_threads()
            self._follow_endings()
            self._cuda = self._undo.enter_context(without_cuda(unless_present=True))
            Extensions(self._undo, self._observer.add_gap)
            self._undo.enter_context(self._observer.watching_thread())
        except BaseException:
            self._undo.close()
            raise

    def close(self) -> None:
        with self._undo:
            self.stop()

    def stop(self) -> None:
        if self._observer.is_running:
            self._flush(is_last=True)
            self._observer.is_running = False

    def _flush(self, is_last: bool = False) -> None:
        self._observer.flush(is_last)
        if self._cuda.ignored:
            self._remark("note", NO_CUDA)
        for answer, place in list(self._cuda.questions.items()):
            if answer.endswith(("False", " 0")):
                self._remark("note", f"At {place}, {answer}. With a GPU, the script may do other work.")

    def _remark(self, level: Any, text: str) -> None:
        if text not in self._remarks:
            self._remarks.add(text)
            self._tally.journal.write(Remark(level, text))

    def _before(self, owner: Any, name: str, action: Callable[[], None]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def preceded(*args: Any, **kwargs: Any) -> Any:
            if self._observer.is_running:
                action()
            return original(*args, **kwargs)

        replace_attribute(self._undo, owner, name, preceded)

    def _keep_results_the_same(self) -> None:
        # Transformer layers would leave their fused kernels, which round differently, if they knew of us.
        replace_attribute(self._undo, torch.overrides, "has_torch_function", hooks.has_function_of_its_own)
        hooks.teach_torchscript()
        replace_attribute(self._undo, torch.Tensor, "as_subclass", hooks.as_subclass)
        if hooks.has_compiler():
            self._undo.enter_context(hooks.uncompiled())
        self._before(torch, "compile", self._leave_uncompiled)

    def _leave_uncompiled(self) -> None:
        if UNCOMPILED not in self._remarks:
            self._undo.enter_context(hooks.uncompiled())
            self._remark("note", UNCOMPILED)

    def _follow_threads(self) -> None:
        observer, start, submit = self._observer, threading.Thread.start, ThreadPoolExecutor.submit

        def start_watched(thread: threading.Thread) -> None:
            thread.run = observer.handed_over(thread.run)  # type: ignore[method-assign]
            start(thread)

        def submit_watched(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return submit(pool, observer.handed_over(function), *args, **kwargs)

        def require_watched(*_: Any) -> None:
            if not observer.thread.is_watched:
                self._remark("gap", OLD_THREAD)

        replace_attribute(self._undo, threading.Thread, "start", start_watched)
        replace_attribute(self._undo, ThreadPoolExecutor, "submit", submit_watched)
        if threading.active_count() > 1:
            self._undo.enter_context(
                torch.nn.modules.module.register_module_forward_pre_hook(require_watched)
            )

    def _follow_endings(self) -> None:
        for owner, name in MESSAGES:
            self._before(owner, name, self._flush)
        self._before(os, "_exit", self.stop)
        restart = WeakMethod(self._restart)  # This cannot be taken back, so it must not keep us alive.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: (restart() or (lambda: None))())
        self._follow_termination()

    def _restart(self) -> None:
        if self._observer.is_running:
            self._tally.journal = WatchJournal(self._folder)
            self._observer.forget()

    def _follow_termination(self) -> None:
        attempts = count()

        def again() -> None:
            time.sleep(RETRY_SECONDS)
            os.kill(os.getpid(), signal.SIGTERM)

        def terminate(number: int, _: object) -> None:
            # In the middle of an operator, or of writing the journal, the work so far cannot be handed over.
            if self._observer.thread.is_busy and next(attempts) < MOST_RETRIES:
                _thread.start_new_thread(again, ())  # A `Thread` would be watched.
                return
            try:
                if not self._observer.thread.is_busy:
                    self.stop()
            finally:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminate)
            self._undo.callback(
                lambda: (
                    signal.getsignal(signal.SIGTERM) is terminate
                    and signal.signal(signal.SIGTERM, signal.SIG_DFL)
                )
            )
