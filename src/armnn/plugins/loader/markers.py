"""Marker files, which tell the next start that a host died inside a plug-in's code.

A host keeps a locked file beside the cache while it imports a plug-in or calls its factory, and
deletes that file afterwards. The system releases the lock when a process ends, so a marker
without a lock is a dead host's, and one with a lock belongs to a start that is still running.
"""

import os
import sys
from contextlib import suppress

SUFFIX = ".running"

_own_markers: set[str] = set()
"""A process cannot see its own locks, and would release them by opening and closing the files."""


class Marker:
    """A `with` block around plug-in code. Where no file can be written, it does nothing."""

    def __init__(self, cache_file: str | None) -> None:
        self._path = cache_file and f"{cache_file}.{os.urandom(6).hex()}{SUFFIX}"
        self._descriptor: int | None = None
        self._pid = os.getpid()

    def __enter__(self) -> "Marker":
        if self._path:
            _own_markers.add(self._path)
            try:
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                self._identity = os.fstat(self._descriptor)
                _lock(self._descriptor)
            except OSError:
                self._release(delete=True)
        return self

    def note(self, phase: str, target: str) -> None:
        """Record what the host is about to run. The marker is empty until it is locked."""
        if self._descriptor is not None and self._is_still_open(self._descriptor):
            with suppress(OSError):  # a full disk
                os.write(self._descriptor, f"{phase} {target}\n".encode())

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        # Ctrl-C may have ended a hang, so the marker stays and the next start probes again.
        self._release(delete=not isinstance(error, KeyboardInterrupt))

    def _is_still_open(self, descriptor: int) -> bool:
        """Tell that no plug-in has forked, or closed the descriptor and reused its number."""
        try:
            is_same_file = os.path.samestat(os.fstat(descriptor), self._identity)
        except OSError:
            return False
        return is_same_file and os.getpid() == self._pid

    def _release(self, delete: bool) -> None:
        path, descriptor, self._descriptor = str(self._path), self._descriptor, None
        if descriptor is not None and os.getpid() == self._pid:
            is_open = self._is_still_open(descriptor)
            if sys.platform == "win32" and is_open:  # where an open file cannot be deleted
                if delete:
                    os.ftruncate(descriptor, 0)
                os.close(descriptor)
            if delete:
                delete_marker(path)
            if sys.platform != "win32" and is_open:
                os.close(descriptor)
        _own_markers.discard(path)


def find_abandoned_markers(cache_file: str) -> dict[str, tuple[str, str]]:
    """Return the path of each dead host's marker, with the phase and target that it died in."""
    folder, prefix = os.path.split(cache_file)
    try:
        names = [n for n in os.listdir(folder) if n.endswith(SUFFIX) and n.startswith(prefix)]
    except OSError:
        return {}
    abandoned = {}
    for path in {os.path.join(folder, name) for name in names} - _own_markers:
        try:
            with open(path, "rb", buffering=0) as file:
                # In this order: a host locks before it writes, and deletes before it unlocks.
                if os.fstat(file.fileno()).st_size:
                    _require_unlocked(file.fileno())
                    lines = file.read().decode(errors="replace").splitlines()
                    if lines and os.path.exists(path):
                        phase, _, target = lines[-1].partition(" ")
                        abandoned[path] = (phase, target)
        except OSError:  # its host is alive, or has just finished
            continue
    return abandoned


def delete_marker(path: str) -> None:
    """Delete a marker, unless it is gone already or the folder is read-only."""
    with suppress(OSError):
        os.remove(path)


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    _require_unlocked = _lock
else:

    def _lock(descriptor: int) -> None:
        os.lockf(descriptor, os.F_TLOCK, 0)

    def _require_unlocked(descriptor: int) -> None:
        os.lockf(descriptor, os.F_TEST, 0)
