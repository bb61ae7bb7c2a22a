"""Locks that a fork of the process does not inherit as taken."""

import os
import threading
from typing import Any
from weakref import ref

_locks: set[ref[Any]] = set()  # a WeakSet cannot be iterated while other threads add to it


def fork_safe_lock() -> "threading.RLock":
    """Return a reentrant lock. In a fork it is free, unless the thread that forked holds it."""
    lock = threading.RLock()
    _locks.add(ref(lock, _locks.discard))
    return lock


def _free_the_locks_of_other_threads() -> None:
    for reference in _locks.copy():
        if (lock := reference()) is not None and not lock._is_owned():
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_the_locks_of_other_threads)
