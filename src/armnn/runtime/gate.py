"""Lets closing wait for the runs under way, however a run ends."""

import os
import threading
from typing import Any
from weakref import WeakSet


class RunGate:
    """A run holds its thread's own lock, and closing takes each of those in turn.

    A counter would go wrong when Ctrl-C falls between the count and the `try`. Python releases a
    lock in a `with` statement whatever happens.
    """

    def __init__(self) -> None:
        self._reset()
        _gates.add(self)

    def _reset(self) -> None:
        self.of_thread = threading.local()  # has `lock`, once the thread has called `add_thread`
        self._locks: WeakSet[Any] = WeakSet()
        self._adding = threading.RLock()

    def add_thread(self) -> Any:
        """Return the lock that this thread holds during a run."""
        lock = threading.RLock()
        with self._adding:
            self._locks.add(lock)
        self.of_thread.lock = lock
        return lock

    def is_in_run(self) -> bool:
        """Tell whether this very thread is inside a run, as a signal handler may be."""
        lock = getattr(self.of_thread, "lock", None)
        return lock is not None and bool(lock._is_owned())

    def wait_for_runs(self) -> None:
        with self._adding:
            locks = list(self._locks)
        for lock in locks:
            with lock:
                pass


_gates: WeakSet[RunGate] = WeakSet()


def _forget_parents_runs() -> None:
    for gate in _gates:
        gate._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_runs)
