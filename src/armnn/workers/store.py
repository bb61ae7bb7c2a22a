"""Graphs and compiled parts, which the host keeps in shared memory for the next worker."""

import mmap
from typing import Any, NamedTuple

from armnn.plugins.processes.shared_memory import SharedMemory

_ALIGNMENT = 65536  # as in a saved network
_MAPPED_FROM_BYTES = 4 * 2**20  # each mapping holds a descriptor


class Span(NamedTuple):
    """Some bytes of a `Store`."""

    offset: int
    size: int


class Store:
    """Blocks of bytes, one after another. A call passes `memory` and a `Span` to the worker."""

    def __init__(self) -> None:
        self.memory = SharedMemory.create().closing_when_dropped()
        self.next_offset = 0

    def append(self, data: Any) -> Span:
        return self.claim(self.memory.write(self.next_offset, data))

    def claim(self, size: object) -> Span:
        """Take note of bytes that the worker has written at `next_offset`."""
        if type(size) is not int or not 0 <= size <= max(self.memory.size - self.next_offset, 0):
            raise ValueError("more bytes than were written")
        span = Span(self.next_offset, size)
        self.next_offset += size + -size % _ALIGNMENT
        return span


def view_span(memory: SharedMemory, span: Span) -> memoryview:
    """Return the bytes read-only and aligned to a page. Large spans are not copied."""
    if span.size >= _MAPPED_FROM_BYTES:
        mapped = memory.map(*span)
    else:
        mapped = mmap.mmap(-1, span.size + 1)
        mapped.write(memory.read(*span))
    return memoryview(mapped)[: span.size].toreadonly()
