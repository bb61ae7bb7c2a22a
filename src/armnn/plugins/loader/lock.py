"""Lets one thread load at a time, without a deadlock when a backend itself calls the loader."""

import logging
import os
import sys
import threading
import time
from types import FrameType

PROBE_VARIABLE = "_ARMNN_PROBE"
"""Holds the probe's phase in its child, and in any process that a backend starts from there."""
IMPORT, FACTORY, SUPPORT = "import", "factory", "support"
"""The phases: up to the import, to the call of the factory, or to `get_layer_support`."""

_POLL_SECONDS = 0.02


class _LoadLock:
    """Waits for other threads' loads, but never for one that is itself waiting for the caller."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._forker: int | None = None
        self.importing: tuple[str, float] | None = None
        """The entry module that the holder is importing, and the deadline for that import."""

    def acquire(self) -> bool:
        """Return whether the caller may load. If so, the caller has to call `release`."""
        if os.environ.get(PROBE_VARIABLE) == IMPORT or self._holder == threading.get_ident():
            return False
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            if (importing := self.importing) is None:
                continue
            entry_module, deadline = importing
            if _is_called_from(entry_module):  # its import may be waiting for this very thread
                return False
            if time.monotonic() > deadline:
                logging.getLogger("armnn").warning(
                    "Another thread is stuck in the import of %s, and is not waited for.",
                    entry_module,
                )
                return False
        self._holder = threading.get_ident()
        return True

    def release(self) -> None:
        self._holder = None
        self._lock.release()

    def before_fork(self) -> None:
        """Wait for a load to end: a fork would inherit its imports half done, and locked."""
        if self.acquire():
            self._forker = self._holder

    def after_fork_in_parent(self) -> None:
        if self._forker == threading.get_ident():
            self._forker = None
            self.release()

    def after_fork_in_child(self) -> None:
        self.after_fork_in_parent()
        if self._holder != threading.get_ident():  # a fork has no other threads
            self._lock, self._holder, self.importing = threading.Lock(), None, None


def _is_called_from(package: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            return True
        frame = frame.f_back
    return False


load_lock = _LoadLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=load_lock.before_fork,
        after_in_parent=load_lock.after_fork_in_parent,
        after_in_child=load_lock.after_fork_in_child,
    )
