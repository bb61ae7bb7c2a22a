"""Lets a forked child go on, and exit, though OpenVINO's threads stayed in the parent."""

import ctypes
import os
from weakref import WeakSet

_owners: WeakSet[object] = WeakSet()
_has_started_threads = False
_has_lost_threads = False


def note_thread_owner(owner: object) -> None:
    """Register an object whose destructor would wait for OpenVINO's threads."""
    global _has_started_threads
    _has_started_threads = True
    _owners.add(owner)


def has_lost_threads() -> bool:
    """Tell whether OpenVINO could hand a new model to threads that this process lacks."""
    return _has_lost_threads


def _after_fork() -> None:
    global _has_lost_threads
    _has_lost_threads = _has_started_threads
    # A module's variables are freed at exit, so only a reference that nobody owns will do.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_owners)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
