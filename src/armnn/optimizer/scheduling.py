"""Orders and groups nodes and steps by the values that they exchange, without recursion."""

import heapq
from collections.abc import Container, Sequence
from typing import Protocol, TypeVar

from armnn.graph import TensorInfo


class _Unit(Protocol):
    @property
    def reads(self) -> Sequence[TensorInfo]: ...

    @property
    def outputs(self) -> Sequence[TensorInfo | None]: ...


_U = TypeVar("_U", bound=_Unit)


class _Dependencies:
    def __init__(self, units: Sequence[_Unit]) -> None:
        makers = {t.name: index for index, unit in enumerate(units) for t in unit.outputs if t}
        self._followers: list[list[int]] = [[] for _ in units]
        self._waiting = []
        for index, unit in enumerate(units):
            needed = {makers[tensor.name] for tensor in unit.reads if tensor.name in makers}
            self._waiting.append(len(needed))
            for maker in needed:
                self._followers[maker].append(index)
        self.ready_at_start = [index for index, count in enumerate(self._waiting) if count == 0]

    def finish(self, index: int) -> list[int]:
        """Return the units that were waiting for this one alone."""
        for follower in self._followers[index]:
            self._waiting[follower] -= 1
        return [follower for follower in self._followers[index] if self._waiting[follower] == 0]


def in_running_order(units: Sequence[_U]) -> list[_U]:
    """Sort the units, staying close to the given order. Those on or after a cycle are left out."""
    dependencies = _Dependencies(units)
    ready = dependencies.ready_at_start
    ordered = []
    while ready:
        index = heapq.heappop(ready)
        ordered.append(units[index])
        for follower in dependencies.finish(index):
            heapq.heappush(ready, follower)
    return ordered


def group(units: Sequence[_Unit], chosen: Container[int]) -> list[list[int]]:
    """Split the chosen units into the fewest groups that form no cycle, as sorted indices.

    All others that can run do so, then all chosen ones that can, and so on by turns. No schedule
    reaches a unit in an earlier turn, so none has fewer groups.
    """
    dependencies = _Dependencies(units)
    ready: dict[bool, list[int]] = {False: [], True: []}
    for index in dependencies.ready_at_start:
        ready[index in chosen].append(index)

    def take_turn(is_chosen: bool) -> list[int]:
        taken = []
        while ready[is_chosen]:
            taken.append(ready[is_chosen].pop())
            for follower in dependencies.finish(taken[-1]):
                ready[follower in chosen].append(follower)
        return taken

    groups = []
    take_turn(False)
    while ready[True]:
        groups.append(sorted(take_turn(True)))
        take_turn(False)
    return groups
