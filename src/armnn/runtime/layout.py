"""Memory optimizer strategies, and the check that every layout goes through."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import accumulate
from numbers import Integral

from armnn.backend import MemoryBlock, MemoryOptimizerStrategy
from armnn.errors import ExecutionError


class SeparateStrategy:
    """Gives each tensor memory of its own."""

    def optimize(self, blocks: Sequence[MemoryBlock]) -> list[int]:
        """Return each block's offset in bytes."""
        return list(accumulate((block.size for block in blocks), initial=0))[:-1]


class PackingStrategy:
    """Lets tensors that are never alive together share memory. This is the default.

    From the largest down, each tensor takes the lowest gap that is free for all of its life.
    """

    def optimize(self, blocks: Sequence[MemoryBlock]) -> list[int]:
        """Return each block's offset in bytes."""
        rivals: list[list[int]] = [[] for _ in blocks]
        for one, other in _alive_together(blocks):
            rivals[one].append(other)
            rivals[other].append(one)
        offsets: dict[int, int] = {}
        for index in sorted(range(len(blocks)), key=lambda index: -blocks[index].size):
            offset = 0
            for start, rival in sorted((offsets[r], r) for r in rivals[index] if r in offsets):
                if offset + blocks[index].size <= start:
                    break
                offset = max(offset, start + blocks[rival].size)
            offsets[index] = offset
        return [offsets[index] for index in range(len(blocks))]


def lay_out(
    strategy: MemoryOptimizerStrategy, blocks: Sequence[MemoryBlock], alignment: int
) -> list[int]:
    """Return the strategy's offsets, once they are seen to be safe."""
    name = f"the memory optimizer strategy {type(strategy).__name__}"
    offsets = list(strategy.optimize(tuple(blocks)))
    if len(offsets) != len(blocks):
        raise ExecutionError(f"{name} returned {len(offsets)} offsets for {len(blocks)} blocks")
    for offset in offsets:
        if not isinstance(offset, Integral) or offset < 0 or offset % alignment:
            raise ExecutionError(
                f"{name} returned the offset {offset!r}; use 0 or a multiple of {alignment}"
            )
    for one, other in _alive_together(blocks):
        start = max(offsets[one], offsets[other])
        if start < min(offsets[one] + blocks[one].size, offsets[other] + blocks[other].size):
            raise ExecutionError(
                f"{name} lets {blocks[one]} and {blocks[other]} overlap at byte {start}, "
                "while both are in use"
            )
    return [int(offset) for offset in offsets]


def _alive_together(blocks: Sequence[MemoryBlock]) -> Iterator[tuple[int, int]]:
    alive: list[tuple[int, int]] = []  # a heap of (last step, index)
    for index in sorted(range(len(blocks)), key=lambda index: blocks[index].first):
        while alive and alive[0][0] < blocks[index].first:
            heapq.heappop(alive)
        yield from ((other, index) for _, other in alive)
        heapq.heappush(alive, (blocks[index].last, index))
