"""Marker files, which tell the next start that a host died inside a plug-in's code.

A host keeps a locked file beside the cache while it imports plug-ins or calls a factory, and
deletes that file afterwards. The system releases the lock when a process ends, so a marker
without a lock is a dead host's, and one with a lock belongs to a start that is still running.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

_SUFFIX = ".running"

_own_markers: set[str] = set()
"""A process cannot see its own locks, and would release them by opening and closing the files."""


class Marker:
    """A `with` block around plug-ins' code. Where no file can be written, it does nothing."""

    def __init__(self, cache_file: str | None, phase: str, targets: Sequence[str]) -> None:
        self._path = f"{cache_file}.{os.urandom(6).hex()}{_SUFFIX}" if cache_file else ""
        self._lines = [phase, *targets]
        self._descriptor: int | None = None
        self._pid = os.getpid()

    def __enter__(self) -> None:
        if self._path:
            _own_markers.add(self._path)
            with suppress(OSError):  # a read-only folder, a full disk, or no support for locks
                descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                self._identity, self._descriptor = os.fstat(descriptor), descriptor
                _lock(descriptor)
                os.write(descriptor, "\n".join(self._lines).encode())

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if self._descriptor is not None and os.getpid() == self._pid:  # a plug-in may fork
            # Ctrl-C may have ended a hang, so the marker stays and the next start probes again.
            if not isinstance(error, KeyboardInterrupt):
                self._delete(self._descriptor)
            self._close(self._descriptor)
        _own_markers.discard(self._path)

    def _delete(self, descriptor: int) -> None:
        if sys.platform == "win32":  # an open file cannot be deleted there, so empty it first
            with suppress(OSError):
                os.truncate(self._path, 0)
            self._close(descriptor)
        with suppress(OSError):
            os.remove(self._path)

    def _close(self, descriptor: int) -> None:
        with suppress(OSError):  # a plug-in may have closed it, and reused its number
            if os.path.samestat(os.fstat(descriptor), self._identity):
                os.close(descriptor)


def find_abandoned_markers(cache_file: str) -> dict[str, list[str]]:
    """Return the path of each dead host's marker, with its phase followed by its targets."""
    folder, prefix = os.path.split(cache_file)
    try:
        names = [n for n in os.listdir(folder) if n.endswith(_SUFFIX) and n.startswith(prefix)]
    except OSError:
        return {}
    abandoned = {}
    for path in {os.path.join(folder, name) for name in names} - _own_markers:
        # An error means that its host is alive or has just finished. The order of the checks
        # matters: a host locks before it writes, and deletes before it unlocks.
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size:
                _lock(file.fileno(), only_test=True)
                lines = file.read().decode(errors="replace").splitlines()
                if lines and os.path.exists(path):
                    abandoned[path] = lines
    return abandoned


def _lock(descriptor: int, only_test: bool = False) -> None:
    """Lock a file until it is closed. Raise OSError if another process has locked it."""
    if sys.platform == "win32":
        import msvcrt

        # Locks block reads and writes there, so this one is on a byte far behind the content.
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        os.lseek(descriptor, 0, os.SEEK_SET)
    else:
        os.lockf(descriptor, os.F_TEST if only_test else os.F_TLOCK, 0)
