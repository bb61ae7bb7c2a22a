"""Lets closing wait for the runs under way, however a run ends."""

import os
import threading
from typing import Any
from weakref import WeakSet, ref


class RunGate:
    """A run holds its thread's own lock, and closing takes each of those in turn.

    A counter would go wrong when Ctrl-C falls between the count and the `try`. Python releases a
    lock in a `with` statement, but for the gap that `release_abandoned` closes.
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

    def release_abandoned(self, has_entered: bool) -> None:
        """Call this when an exception ends a run.

        Python 3.14 may run a signal handler after `with` has taken a lock, and before the block
        that would release it has begun.
        """
        own = [] if has_entered else [self.of_thread.lock]
        for lock in (*own, *(each() for each in _brief_locks.copy())):
            if lock is not None and lock._is_owned():
                lock.release()

    def wait_for_runs(self) -> None:
        with self._adding:
            locks = list(self._locks)
        for lock in locks:
            with lock:
                pass


_gates: WeakSet[RunGate] = WeakSet()
_brief_locks: set[ref[Any]] = set()  # a WeakSet cannot be copied while other threads add to it


def watch_lock(lock: Any) -> None:
    """Note an `RLock` that runs take, and never hold while a workload runs."""
    _brief_locks.add(ref(lock, _brief_locks.discard))


def _forget_parents_runs() -> None:
    for gate in _gates:
        gate._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_runs)
