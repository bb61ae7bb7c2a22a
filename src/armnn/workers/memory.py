"""Memory that the host shares with a worker. It has no name, and so goes with its last user."""

import mmap
import os
import sys
import weakref
from typing import Any

from armnn.workers.messages import Span

_ALIGNMENT = 65536  # as in a saved network
_MAPPED_FROM_BYTES = 4 * 2**20  # each mapping holds a descriptor


def create_shared_file(size: int = 0) -> int:
    """Return the descriptor of a new file in memory. Only the host makes them."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):  # a portable build may lack it
        import fcntl

        # It is outside /dev/shm and its limit. Were it to shrink, reading would kill the host.
        descriptor = os.memfd_create("armnn", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    else:
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        os.ftruncate(descriptor, size)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


class Store:
    """Graphs or compiled parts, which the host keeps there for the next worker."""

    def __init__(self) -> None:
        self.descriptor = create_shared_file()
        self.close = weakref.finalize(self, os.close, self.descriptor)
        self.close.atexit = False
        self.next_offset = 0

    def append(self, data: Any) -> Span:
        return self.claim(write_at(self.descriptor, self.next_offset, data))

    def claim(self, size: object) -> Span:
        """Take note of bytes that have been written at `next_offset`."""
        written = max(os.fstat(self.descriptor).st_size - self.next_offset, 0)
        if type(size) is not int or not 0 <= size <= written:
            raise ValueError("bytes that are not there")
        span = Span(self.next_offset, size)
        self.next_offset += size + -size % _ALIGNMENT
        return span


def write_at(descriptor: int, offset: int, data: Any) -> int:
    view = memoryview(data)
    view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    done = 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)
    return done


def read_span(descriptor: int, span: Span) -> bytes:
    chunks, (offset, left) = [], span
    while chunk := os.pread(descriptor, left, offset):  # one call gives 2 GiB at most
        chunks.append(chunk)
        offset, left = offset + len(chunk), left - len(chunk)
    return b"".join(chunks)


def view_span(descriptor: int, span: Span) -> memoryview:
    """Return the bytes read-only, aligned to a page, and for large ones without a copy."""
    if span.size >= _MAPPED_FROM_BYTES:
        mapped = mmap.mmap(descriptor, span.size, access=mmap.ACCESS_READ, offset=span.offset)
    else:
        mapped = mmap.mmap(-1, span.size + 1)
        mapped.write(read_span(descriptor, span))
    return memoryview(mapped)[: span.size].toreadonly()
