"""Telling our own threads from the caller's, while something that all threads share is replaced."""

import threading


class OwnThreads:
    """The current thread. If that is the main one, also all that start later, since it must start them."""

    def __init__(self) -> None:
        self._owner, self._older = threading.current_thread(), set(threading.enumerate())

    def include_current(self) -> bool:
        thread = threading.current_thread()
        return thread is self._owner or (self._owner is threading.main_thread() and thread not in self._older)
