"""Where a backend's memory comes from, and how tensors are laid out in it."""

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
    """A backend's own allocator, unless the user registers another. This one uses host memory."""

    alignment: int = 64
    """Every tensor starts at a multiple of this many bytes."""

    _largest_buffer_bytes: int | None = None  # also for a subclass that skips __init__

    def __init__(self, *, max_buffer_size: int | None = None) -> None:
        """With `max_buffer_size`, tensors are never laid out in a buffer of more bytes."""
        self._largest_buffer_bytes = max_buffer_size

    def acquire(self) -> None:
        """Called when the network is loaded, before anything is allocated."""

    def release(self) -> None:
        """Called when it is unloaded or has failed to load, after everything is freed."""

    def allocate(self, size: int, alignment: int) -> Any:
        """Return a buffer of `size` bytes. By default it is a uint8 array."""
        padded = np.empty(size + alignment, np.uint8)
        start = -padded.ctypes.data % alignment
        return padded[start : start + size]

    def free(self, buffer: Any) -> None:
        """Take back a buffer. An array needs nothing."""


@dataclass(frozen=True, slots=True)
class MemoryBlock:
    """The memory of one tensor, in use from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int


class MemoryOptimizerStrategy(Protocol):
    """Lays out a backend's intermediate tensors in one buffer."""

    def optimize(self, blocks: Sequence[MemoryBlock]) -> Sequence[int]:
        """Return each block's offset in bytes.

        Sizes are multiples of the backend's alignment, and offsets must be too. Blocks that are
        in use at the same step must not overlap.
        """
