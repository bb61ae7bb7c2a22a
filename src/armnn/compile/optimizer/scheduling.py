"""Orders and splits nodes and steps by the values that they exchange, without recursion."""

import heapq
from collections.abc import Container, Sequence
from typing import Protocol, TypeVar

from armnn.ir.graph import TensorInfo


class Unit(Protocol):
    """A node, a group of nodes or a step."""

    @property
    def reads(self) -> Sequence[TensorInfo]: ...

    @property
    def outputs(self) -> Sequence[TensorInfo | None]: ...


_U = TypeVar("_U", bound=Unit)


class _Dependencies:
    def __init__(self, units: Sequence[Unit]) -> None:
        makers = {t.name: index for index, unit in enumerate(units) for t in unit.outputs if t}
        self.followers: list[list[int]] = [[] for _ in units]
        self._waiting = []
        for index, unit in enumerate(units):
            needed = {makers[tensor.name] for tensor in unit.reads if tensor.name in makers}
            self._waiting.append(len(needed))
            for maker in needed:
                self.followers[maker].append(index)
        self.ready_at_start = [index for index, count in enumerate(self._waiting) if count == 0]

    def finish(self, index: int) -> list[int]:
        """Return the units that were waiting for this one alone."""
        for follower in self.followers[index]:
            self._waiting[follower] -= 1
        return [follower for follower in self.followers[index] if self._waiting[follower] == 0]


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


def find_cyclic(units: Sequence[_U]) -> list[_U]:
    """Return the units that are on a cycle, by Kosaraju's two searches."""
    followers = _Dependencies(units).followers
    leaders: list[list[int]] = [[] for _ in units]
    for index, following in enumerate(followers):
        for follower in following:
            leaders[follower].append(index)

    def search(start: int, edges: list[list[int]], seen: set[int]) -> list[int]:
        """Return what is first reached from `start`, each after all that it leads to."""
        finished: list[int] = []
        path = [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while path:
            reached = next((index for index in path[-1][1] if index not in seen), None)
            if reached is None:
                finished.append(path.pop()[0])
            else:
                seen.add(reached)
                path.append((reached, iter(edges[reached])))
        return finished

    forward: set[int] = set()
    backward: set[int] = set()
    order = [index for start in range(len(units)) for index in search(start, followers, forward)]
    components = [search(start, leaders, backward) for start in reversed(order)]
    return [units[index] for component in components if len(component) > 1 for index in component]


def into_subgraphs(units: Sequence[Unit], chosen: Container[int]) -> list[list[int]]:
    """Split the chosen units into the fewest subgraphs that form no cycle, as sorted indices.

    All others that can run do so, then all chosen ones that can, and so on by turns. No schedule
    reaches a unit in an earlier turn, so none has fewer subgraphs.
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

    subgraphs = []
    take_turn(False)
    while ready[True]:
        subgraphs.append(sorted(take_turn(True)))
        take_turn(False)
    return subgraphs
