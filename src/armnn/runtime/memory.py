"""The memory behind one backend's own tensor handles.

Tensors lie in one arena for each run under way, laid out for the shapes of that run's inputs. A
tensor whose size the layout did not foresee gets a buffer of its own, and a place next time.
"""

import heapq
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeAlias

from armnn.backend import Allocator, MemoryBlock, MemoryManager, MemoryOptimizerStrategy
from armnn.backend.memory import has_garbage_collected_buffers, largest_buffer_of
from armnn.plugins.locks import fork_safe_lock
from armnn.runtime.gate import watch_lock
from armnn.runtime.layout import lay_out

Key: TypeAlias = tuple[int, int]
"""An instruction's index, and which of its outputs (or, if negative, scratch tensors)."""

_LAYOUTS_KEPT = 16
_UNPLANNED = -1  # takes the place of the instruction's index in a key
_FREED = object()


class _Layout:
    def __init__(self, sizes: Mapping[Key, int] | None = None) -> None:
        self.sizes = sizes or {}
        self.offsets: Mapping[Key, int] | None = None  # worked out when these shapes come again
        self.total = 0


class _Arena(NamedTuple):
    buffer: Any
    size: int


class MemoryPool:
    """The buffers that one graph has taken from one backend's allocator."""

    def __init__(
        self,
        backend_id: str,
        manager: MemoryManager,
        allocator: Allocator,
        strategy: MemoryOptimizerStrategy,
    ) -> None:
        self.backend_id = backend_id
        self.alignment = manager.alignment
        self.largest_buffer = largest_buffer_of(manager)
        self.strategy = strategy
        self.is_garbage_collected = has_garbage_collected_buffers(allocator)
        self._allocator = allocator
        self._taken: dict[int, Any] = {}
        self._idle: list[_Arena] = []

    def take(self, size: int) -> Any:
        buffer = self._allocator.allocate(self.padded(size), self.alignment)
        self._taken[id(buffer)] = buffer
        return buffer

    def give_back(self, buffer: Any) -> None:
        """Free a buffer, unless `give_back_all` has done so."""
        if self._taken.pop(id(buffer), _FREED) is not _FREED:
            self._allocator.free(buffer)

    def give_back_all(self) -> None:
        self._idle.clear()
        with ExitStack() as frees:  # one that raises does not stop the others
            for buffer in self._taken.copy().values():
                frees.callback(self.give_back, buffer)

    def take_arena(self, size: int) -> _Arena:
        with suppress(IndexError):
            arena = self._idle.pop()
            if arena.size >= size:
                return arena
            self.give_back(arena.buffer)
        return _Arena(self.take(size), size)

    def keep_arena(self, arena: _Arena) -> None:
        self._idle.append(arena)

    def padded(self, size: int) -> int:
        return -(-max(size, 1) // self.alignment) * self.alignment


class Allocation:
    """A buffer that outlives its run. It is freed when the last reference to this object goes."""

    def __init__(self, pool: MemoryPool, buffer: Any, size: int) -> None:
        self.size = size
        weakref.finalize(self, pool.give_back, buffer).atexit = False


class MemoryPlan:
    """Where the tensors of one program lie in a pool, for each set of input shapes."""

    def __init__(self, pool: MemoryPool) -> None:
        self.pool = pool
        self.last_use: dict[Key, int] = {}
        self.outside_arena: set[Key] = set()  # others may keep views of these tensors
        self._lock = fork_safe_lock()
        watch_lock(self._lock)
        self._layouts: OrderedDict[Hashable, _Layout] = OrderedDict()

    def learn(self, shapes: Hashable, sizes: Mapping[Key, int]) -> None:
        """Give these tensors places in the arena, in later runs with these input shapes."""
        padded = {k: self.pool.padded(n) for k, n in sizes.items() if k not in self.outside_arena}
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
        arena = self.pool.take_arena(layout.total) if layout.total else None
        return Lease(self, shapes, layout, arena)

    def _arrange(self, layout: _Layout) -> None:
        blocks = [
            MemoryBlock(size, key[0], self.last_use.get(key, key[0]))
            for key, size in layout.sizes.items()
        ]
        offsets = lay_out(self.pool.strategy, blocks, self.pool.alignment)
        # What would make the arena larger than the device allows keeps a buffer of its own.
        fitting = {
            key: offset
            for (key, size), offset in zip(layout.sizes.items(), offsets, strict=True)
            if offset + size <= self.pool.largest_buffer
        }
        layout.total = max((at + layout.sizes[key] for key, at in fitting.items()), default=0)
        layout.offsets = fitting


class Lease:
    """One run's share of a pool. Only the running thread uses it."""

    def __init__(
        self, plan: MemoryPlan, shapes: Hashable, layout: _Layout, arena: _Arena | None
    ) -> None:
        self._plan = plan
        self._pool = plan.pool
        self._shapes = shapes
        self._sizes = layout.sizes
        self._offsets = layout.offsets or {}
        self._arena = arena
        self._unexpected: dict[Key, int] = {}
        self._buffers: dict[Key, Any] = {}
        self._unplanned: dict[Key, int] = {}
        self._detached: dict[Key, Allocation] = {}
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
        heapq.heappush(self._in_use, (self._plan.last_use.get(key, key[0]), key))
        return buffer, 0

    def take_until_the_end(self, size: int) -> Any:
        """Return a buffer for a tensor that is no part of any layout."""
        buffer = self._pool.take(size)
        key = _UNPLANNED, id(buffer)
        self._buffers[key], self._unplanned[key] = buffer, size
        return buffer

    def detach(self, key: Key | None) -> list[Allocation]:
        """Let a tensor that lies outside the arena outlive the run.

        A fallback may have put the tensor into an unplanned buffer, so those are detached too.
        """
        if self._pool.is_garbage_collected:
            return []
        sizes = {**self._unplanned, key: self._unexpected.get(key, 0)} if key else self._unplanned
        for each, size in sizes.items():
            if each in self._buffers:
                self._detached[each] = Allocation(self._pool, self._buffers.pop(each), size)
        return [self._detached[each] for each in sizes if each in self._detached]

    def lend(self, key: Key, view: object | None) -> None:
        """Keep a tensor for as long as this view lives, or without one, until the run ends."""
        self._views.setdefault(key, []).append(object if view is None else weakref.ref(view))

    def close(self) -> None:
        self._detached.clear()
        if self._arena:
            self._pool.keep_arena(self._arena)
        while self._buffers:
            self._pool.give_back(self._buffers.popitem()[1])
        self._plan.learn(self._shapes, self._unexpected)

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
