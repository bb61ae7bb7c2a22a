"""Memory that a host shares with a child. It is freed when its last user closes it or dies."""

import io
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

if sys.platform == "win32":
    import msvcrt

_MOST_BYTES_AT_ONCE = 2**30  # macOS and Windows refuse to read or write 2 GiB in one call


class SharedMemory:
    """A file in memory that can grow. As an argument of a call, it arrives as the same memory."""

    def __init__(self, file: io.FileIO) -> None:
        """Use `create` or `from_handle`."""
        self._file = file

    @classmethod
    def create(cls, size: int = 0) -> Self:
        """The caller must close it."""
        memory = cls(_create_file())
        memory._file.truncate(size)
        return memory

    @classmethod
    def from_handle(cls, handle: int) -> Self:
        """Take over a handle that came on a channel. It is closed with the last reference."""
        if sys.platform == "win32":
            handle = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
        return cls(io.FileIO(handle, "r+")).closing_when_dropped()

    def closing_when_dropped(self) -> Self:
        """Return this memory, which now needs no `close`."""
        weakref.finalize(self, self._file.close).atexit = False
        return self

    @property
    def handle(self) -> int:
        if sys.platform == "win32":
            return msvcrt.get_osfhandle(self._file.fileno())
        return self._file.fileno()

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def write(self, offset: int, data: Any) -> int:
        """Write any buffer, past the end if need be, and return its number of bytes."""
        view = memoryview(data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        done = 0
        while done < len(view):
            done += _write_at(self._file.fileno(), view[done:][:_MOST_BYTES_AT_ONCE], offset + done)
        return done

    def read(self, offset: int, size: int) -> bytes:
        chunks = []
        while chunk := _read_at(self._file.fileno(), min(size, _MOST_BYTES_AT_ONCE), offset):
            chunks.append(chunk)
            offset, size = offset + len(chunk), size - len(chunk)
        return b"".join(chunks)

    def map(self, offset: int, size: int, is_writable: bool = False) -> mmap.mmap:
        """The offset is a multiple of 64 KiB. The mapping stays valid after `close`."""
        access = mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ
        return mmap.mmap(self._file.fileno(), size, access=access, offset=offset)

    def close(self) -> None:
        self._file.close()


def _create_file() -> io.FileIO:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):  # a portable build may lack it
        import fcntl

        file = _open(partial(os.memfd_create, flags=os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING), "armnn")
        # This is outside /dev/shm and its limit. If a child shrank it, reading would kill the host.
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return file
    import tempfile

    # In `tempfile.TemporaryFile`, a signal handler's exception would lose the descriptor.
    path = os.path.join(tempfile.gettempdir(), f"armnn-{os.urandom(16).hex()}")
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
    if sys.platform == "win32":
        # Windows keeps a short-lived file in memory, and deletes a temporary one with its handles.
        flags |= os.O_SHORT_LIVED | os.O_TEMPORARY | os.O_NOINHERIT | os.O_BINARY
        return _open(partial(os.open, flags=flags, mode=0o600), path)
    try:
        file = _open(partial(os.open, flags=flags, mode=0o600), path)
        os.unlink(path)
    except BaseException:
        with suppress(OSError):
            os.unlink(path)
        raise
    return file


def _open(create_descriptor: Callable[[str], int], name: str) -> io.FileIO:
    """Lose no descriptor if a signal handler raises, which it can even inside `FileIO`."""
    file, descriptors = io.FileIO.__new__(io.FileIO), list[int]()
    try:
        # With `map`, no signal handler runs between creating the descriptor and storing it.
        descriptors.extend(map(create_descriptor, [name]))
        io.FileIO.__init__(file, descriptors[0], "r+")
    except BaseException:
        if descriptors and file.closed:
            os.close(descriptors[0])
        raise
    return file


if sys.platform == "win32":  # both processes share the position, but a call has them take turns

    def _write_at(descriptor: int, data: memoryview, offset: int) -> int:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)

    def _read_at(descriptor: int, size: int, offset: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

else:
    _write_at, _read_at = os.pwrite, os.pread
