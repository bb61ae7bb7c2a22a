"""Where a backend's memory comes from, and how tensors are laid out in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Allocator(Protocol):
    """Hands out buffers of the kind that a backend's tensor handle factories expect.

    It is called from any thread that runs a network.
    """

    def allocate(self, size: int, alignment: int) -> Any:
        """Return a buffer of `size` bytes, where `size` is never 0."""

    def free(self, buffer: Any) -> None:
        """Take back a buffer. This is called exactly once for each."""


class MemoryManager:
    """A backend's allocator, unless the user registers another. The default uses host memory."""

    alignment: int = 64
    """Every tensor starts at a multiple of this many bytes."""

    # These defaults serve a subclass that does not call __init__.
    _largest_buffer_bytes: int | None = None
    _buffers_are_garbage_collected = False

    def __init__(
        self, *, max_buffer_size: int | None = None, garbage_collected: bool = False
    ) -> None:
        """
        Args:
            max_buffer_size: Tensors are never laid out in a buffer of more bytes.
            garbage_collected: Whether a buffer stays valid for as long as a handle refers to it,
                even after `free` and `release`. The caller can then get outputs without a copy.
        """
        self._largest_buffer_bytes = max_buffer_size
        self._buffers_are_garbage_collected = garbage_collected

    def acquire(self) -> None:
        """Called when the network is loaded, before anything is allocated."""

    def release(self) -> None:
        """Called when the network is unloaded or has failed to load, after everything is freed."""

    def allocate(self, size: int, alignment: int) -> Any:
        """Return a buffer of `size` bytes. By default it is a uint8 array."""
        padded = np.empty(size + alignment, np.uint8)
        start = -padded.ctypes.data % alignment
        return padded[start : start + size]

    def free(self, buffer: Any) -> None:
        """Take back a buffer. An array needs nothing."""


def largest_buffer_of(manager: object) -> float:
    limit = manager._largest_buffer_bytes if isinstance(manager, MemoryManager) else None
    return limit or math.inf


def has_garbage_collected_buffers(allocator: Allocator) -> bool:
    return type(allocator) is MemoryManager or (
        isinstance(allocator, MemoryManager) and allocator._buffers_are_garbage_collected
    )


@dataclass(frozen=True, slots=True)
class MemoryBlock:
    """The memory of one tensor, in use from step `first` to step `last`, both included."""

    size: int
    """The number of bytes."""
    first: int
    """The index of the first step that uses the memory."""
    last: int
    """The index of the last step that uses the memory."""


class MemoryOptimizerStrategy(Protocol):
    """Lays out a backend's intermediate tensors in one buffer."""

    def optimize(self, blocks: Sequence[MemoryBlock]) -> Sequence[int]:
        """Return each block's offset in bytes.

        Sizes are multiples of the backend's alignment, and offsets must be too. Blocks that are
        in use at the same step must not overlap.
        """
