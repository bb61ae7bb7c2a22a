"""Memory that a host shares with a child. It is freed when its last user closes it or dies."""

import mmap
import os
import sys
import weakref
from typing import Any, Self

if sys.platform == "win32":
    import msvcrt

_MOST_BYTES_AT_ONCE = 2**30  # macOS and Windows refuse to read or write 2 GiB in one call


class SharedMemory:
    """A file in memory that can grow. As an argument of a call, it arrives as the same memory."""

    def __init__(self, descriptor: int) -> None:
        """Use `create` or `from_handle`."""
        self._descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)
        self.close.atexit = False

    @classmethod
    def create(cls, size: int = 0) -> Self:
        memory = cls(_create_file())
        os.ftruncate(memory._descriptor, size)
        return memory

    @classmethod
    def from_handle(cls, handle: int) -> Self:
        """Take over a handle that has arrived on a channel."""
        if sys.platform == "win32":
            handle = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
        return cls(handle)

    @property
    def handle(self) -> int:
        if not self.close.alive:
            raise ValueError("the shared memory is closed")
        if sys.platform == "win32":
            return msvcrt.get_osfhandle(self._descriptor)
        return self._descriptor

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def write(self, offset: int, data: Any) -> int:
        """Write any buffer, past the end if need be, and return its number of bytes."""
        view = memoryview(data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        done = 0
        while done < len(view):
            done += _write_at(self._descriptor, view[done:][:_MOST_BYTES_AT_ONCE], offset + done)
        return done

    def read(self, offset: int, size: int) -> bytes:
        chunks = []
        while chunk := _read_at(self._descriptor, min(size, _MOST_BYTES_AT_ONCE), offset):
            chunks.append(chunk)
            offset, size = offset + len(chunk), size - len(chunk)
        return b"".join(chunks)

    def map(self, offset: int, size: int, is_writable: bool = False) -> mmap.mmap:
        """The offset is a multiple of 64 KiB. The mapping stays valid after `close`."""
        access = mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ
        return mmap.mmap(self._descriptor, size, access=access, offset=offset)


def _create_file() -> int:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):  # a portable build may lack it
        import fcntl

        # This is outside /dev/shm and its limit. If a child shrank it, reading would kill the host.
        descriptor = os.memfd_create("armnn", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return descriptor
    import tempfile

    if sys.platform == "win32":
        # Windows keeps a short-lived file in memory, and deletes a temporary one with its handles.
        flags = os.O_SHORT_LIVED | os.O_TEMPORARY | os.O_NOINHERIT | os.O_BINARY
        path = os.path.join(tempfile.gettempdir(), f"armnn-{os.urandom(16).hex()}")
        return os.open(path, flags | os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


if sys.platform == "win32":  # both processes share the position, but a call has them take turns

    def _write_at(descriptor: int, data: memoryview, offset: int) -> int:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)

    def _read_at(descriptor: int, size: int, offset: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

else:
    _write_at, _read_at = os.pwrite, os.pread
