"""Chooses among one backend's claims on groups, so that each layer is in one at most."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from armnn.backend import Support
from armnn.backend.workloads import with_alternatives
from armnn.compile.optimizer.groups import nodes_of
from armnn.compile.optimizer.sharing import find_copyable
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.views import node_of


class GroupClaim(NamedTuple):
    asked: Node
    members: list[Node]
    answer: Support


class Choice(NamedTuple):
    granted: list[GroupClaim]
    taken: set[Node]  # their members, but for those that may be copied
    answers: dict[Node, Support]  # about each layer that was asked, should it end up in no group


def choose_claims(
    graph: Graph, answers: Mapping[Node, Support], find_obstacle: Callable[[Node, bool], str | None]
) -> Choice:
    """Grant the larger claims first, and of equal ones the earlier.

    `find_obstacle(node, is_copyable)` says what keeps a layer from the backend, as a clause.
    """
    choice = Choice([], set(), {})
    waiting: list[tuple[int, int, GroupClaim]] = []
    reasons: dict[Node, str] = {}

    def queue(node: Node, answer: Support) -> None:
        """Queue a claim on a group, or settle for an answer about the layer alone."""
        if not answer.together:
            choice.answers[node] = answer_alone(answer, reasons.get(node))
            return
        members = {node, *(node_of(layer) for layer in answer.together)}
        if all(member in graph.positions for member in members):
            claim = GroupClaim(node, nodes_of(members, graph), answer)
            heapq.heappush(waiting, (-len(members), graph.positions[node], claim))
        else:
            choice.answers[node] = Support.no("its group holds a layer of another graph")

    def obstacles(claim: GroupClaim, copyable: set[Node]) -> Iterator[str]:
        for member in claim.members:
            if member in choice.taken and member not in copyable:
                yield f"its group holds {member}, which another of its groups holds"
            elif obstacle := find_obstacle(member, member in copyable):
                yield f"its group holds {member}, {obstacle}"

    for node, answer in answers.items():
        queue(node, answer)
    while waiting:
        claim = heapq.heappop(waiting)[-1]
        copyable = find_copyable(graph, claim.members)
        if reason := next(obstacles(claim, copyable), None):
            reasons.setdefault(claim.asked, reason)
            queue(claim.asked, [*with_alternatives(claim.answer), Support.no(reason)][1])
        else:
            choice.granted.append(claim)
            choice.taken.update(set(claim.members) - copyable)
            choice.answers[claim.asked] = answer_alone(claim.answer, "its group got a copy of it")
    return choice


def answer_alone(answer: Support, reason: str | None) -> Support:
    """Return what a backend says of a layer without its groups. `reason` is why it has none."""
    alone = next((a for a in with_alternatives(answer) if not a.together), None)
    return Support.no(str(reason)) if alone is None or (reason and not alone) else alone
