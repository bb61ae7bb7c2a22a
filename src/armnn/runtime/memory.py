"""The memory behind one backend's own tensor handles.

Tensors lie in one arena for each run under way, laid out for the shapes of that run's inputs. A
tensor whose size the layout did not foresee gets a buffer of its own, and a place next time.
"""

import heapq
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias

from armnn.backend import Allocator, MemoryBlock, MemoryManager, MemoryOptimizerStrategy
from armnn.runtime.gate import watch_lock
from armnn.runtime.layout import lay_out

Key: TypeAlias = tuple[int, int]
"""An instruction's index, and which of its outputs (or, if negative, scratch tensors)."""

_LAYOUTS_KEPT = 16


class _Layout:
    def __init__(self, sizes: Mapping[Key, int] | None = None) -> None:
        self.sizes = sizes or {}
        self.offsets: Mapping[Key, int] | None = None  # worked out when these shapes come again
        self.total = 0


class _Arena(NamedTuple):
    buffer: Any
    size: int


class MemoryPool:
    """All that one network has taken from one backend's allocator."""

    def __init__(
        self,
        backend_id: str,
        manager: MemoryManager,
        allocator: Allocator,
        strategy: MemoryOptimizerStrategy,
    ) -> None:
        self.backend_id = backend_id
        self.last_use: dict[Key, int] = {}
        self.exported: set[Key] = set()  # others may keep views of these, so no layout has them
        self._alignment = manager.alignment
        self._largest_buffer = getattr(manager, "_largest_buffer_bytes", None) or math.inf
        self._allocator = allocator
        self._strategy = strategy
        self._lock = threading.RLock()
        watch_lock(self._lock)
        self._taken: dict[int, Any] = {}
        self._idle: list[_Arena] = []
        self._layouts: OrderedDict[Hashable, _Layout] = OrderedDict()

    def take(self, size: int) -> Any:
        buffer = self._allocator.allocate(self._padded(size), self._alignment)
        self._taken[id(buffer)] = buffer
        return buffer

    def give_back(self, buffer: Any) -> None:
        self._allocator.free(self._taken.pop(id(buffer)))

    def give_back_all(self) -> None:
        self._idle.clear()
        with ExitStack() as frees:  # one that raises does not stop the others
            for buffer in self._taken.values():
                frees.callback(self.give_back, buffer)

    def learn(self, shapes: Hashable, sizes: Mapping[Key, int]) -> None:
        """Give these tensors places in later runs with these input shapes."""
        padded = {k: self._padded(size) for k, size in sizes.items() if k not in self.exported}
        if not padded:
            return
        with self._lock:
            known = self._layouts.pop(shapes, _Layout())
            self._layouts[shapes] = _Layout({**known.sizes, **padded})
            if len(self._layouts) > _LAYOUTS_KEPT:
                self._layouts.popitem(last=False)

    def lease(self, shapes: Hashable) -> "Lease":
        """Return the memory of one run."""
        with self._lock:
            if shapes not in self._layouts:
                return Lease(self, shapes, _Layout(), None)
            self._layouts.move_to_end(shapes)
            layout = self._layouts[shapes]
            if layout.offsets is None:
                self._arrange(layout)
            if not layout.total:
                return Lease(self, shapes, layout, None)
            arena = self._idle.pop() if self._idle else None
        if arena and arena.size < layout.total:
            self.give_back(arena.buffer)
            arena = None
        return Lease(self, shapes, layout, arena or _Arena(self.take(layout.total), layout.total))

    def keep(self, arena: _Arena) -> None:
        with self._lock:
            self._idle.append(arena)

    def _arrange(self, layout: _Layout) -> None:
        blocks = [
            MemoryBlock(size, key[0], self.last_use.get(key, key[0]))
            for key, size in layout.sizes.items()
        ]
        offsets = lay_out(self._strategy, blocks, self._alignment)
        # What would make the arena larger than the device allows keeps a buffer of its own.
        fitting = {
            key: offset
            for (key, size), offset in zip(layout.sizes.items(), offsets, strict=True)
            if offset + size <= self._largest_buffer
        }
        layout.total = max((at + layout.sizes[key] for key, at in fitting.items()), default=0)
        layout.offsets = fitting

    def _padded(self, size: int) -> int:
        return -(-max(size, 1) // self._alignment) * self._alignment


class Lease:
    """One run's share of a pool. Only the running thread uses it."""

    def __init__(
        self, pool: MemoryPool, shapes: Hashable, layout: _Layout, arena: _Arena | None
    ) -> None:
        self._pool = pool
        self._shapes = shapes
        self._sizes = layout.sizes
        self._offsets = layout.offsets or {}
        self._arena = arena
        self._unexpected: dict[Key, int] = {}
        self._buffers: dict[Key, Any] = {}
        self._in_use: list[tuple[int, Key]] = []  # a heap by last use
        self._done: list[Key] = []  # past their last use, but perhaps still viewed
        self._views: dict[Key, list[Callable[[], object]]] = {}

    def place(self, key: Key, size: int) -> tuple[Any, int]:
        """Return the buffer and the offset of a tensor."""
        if size > self._sizes.get(key, -1):
            self._unexpected[key] = size
        elif self._arena and key in self._offsets:
            return self._arena.buffer, self._offsets[key]
        self._free_finished(before=key[0])
        buffer = self._buffers[key] = self._pool.take(size)
        heapq.heappush(self._in_use, (self._pool.last_use.get(key, key[0]), key))
        return buffer, 0

    def take_until_the_end(self, size: int) -> Any:
        """Return a buffer for a tensor that is no part of any layout."""
        buffer = self._pool.take(size)
        self._buffers[-1, id(buffer)] = buffer
        return buffer

    def lend(self, key: Key, view: object | None) -> None:
        """Keep a tensor for as long as this view lives, or without one, until the run ends."""
        self._views.setdefault(key, []).append(object if view is None else weakref.ref(view))

    def close(self) -> None:
        if self._arena:
            self._pool.keep(self._arena)
        while self._buffers:
            self._pool.give_back(self._buffers.popitem()[1])
        self._pool.learn(self._shapes, self._unexpected)

    def _free_finished(self, before: int) -> None:
        while self._in_use and self._in_use[0][0] < before:
            self._done.append(heapq.heappop(self._in_use)[1])
        still_viewed = []
        for key in self._done:
            if any(view() is not None for view in self._views.get(key, ())):
                still_viewed.append(key)
            else:
                self._pool.give_back(self._buffers.pop(key))
        self._done = still_viewed
