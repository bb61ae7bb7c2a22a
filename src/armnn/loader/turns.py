"""Lets one thread load at a time, without a deadlock when a backend itself calls the loader."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from armnn.loader.child import IMPORT, PHASE_VARIABLE

_POLL_SECONDS = 0.02

_lock = threading.Lock()
_loading_thread: int | None = None
_running: tuple[str, float] | None = None
"""The entry module whose code the loading thread is in, and since when."""


@contextmanager
def turn(timeout: float) -> Iterator[bool]:
    """Wait for other threads' loads. Yields False to a backend that is being loaded."""
    global _loading_thread
    if not _acquire(timeout):
        yield False
        return
    try:
        _loading_thread = threading.get_ident()
        yield True
    finally:
        _loading_thread = None
        _lock.release()


@contextmanager
def running(entry_module: str) -> Iterator[None]:
    """Mark the time in which the loading thread runs a backend's code."""
    global _running
    _running = (entry_module, time.monotonic())
    try:
        yield
    finally:
        _running = None


def _acquire(timeout: float) -> bool:
    if os.environ.get(PHASE_VARIABLE) == IMPORT or _loading_thread == threading.get_ident():
        return False
    while not _lock.acquire(timeout=_POLL_SECONDS):
        # The backend's import may be waiting for this very thread.
        if (current := _running) is None:
            continue
        entry_module, since = current
        if _is_called_from(entry_module):
            return False
        if time.monotonic() > since + timeout:
            logging.getLogger("armnn").warning(
                "No backends were loaded: another thread has been importing %s for over %g s.",
                entry_module,
                timeout,
            )
            return False
    return True


def _is_called_from(package: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            return True
        frame = frame.f_back
    return False
