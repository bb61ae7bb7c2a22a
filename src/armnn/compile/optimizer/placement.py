"""Gives each layer to the first backend that takes it. Nothing is compiled here."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from armnn.backend import Support
from armnn.backend.workloads import has_kernel
from armnn.compile.optimizer.claims import Claims
from armnn.compile.optimizer.groups import Group, as_units, find_impossible
from armnn.compile.optimizer.overlaps import answer_alone, choose_claims
from armnn.compile.optimizer.sharing import Copied, copy_shared
from armnn.ir.graph import Graph, Node
from armnn.ir.plan import CORE, Step
from armnn.plugins.registry import CPU_REF
from armnn.runtime import control_flow


class Assignment(NamedTuple):
    """Where one layer goes."""

    backend: str
    declined: dict[str, str]  # the reason of each other backend that was asked
    doubt: str | None = None  # the backend's own, if no later one takes the layer outright
    group: Group | None = None  # the layers that were claimed together with this one
    bodies: Mapping[str, "Partition"] | None = None  # if the core runs its control flow


class Partition(NamedTuple):
    """Where some layers of a graph go."""

    graph: Graph  # a group may have added a copy of a layer that it shared with others
    assignments: Mapping[Node, Assignment]
    unplaced: Mapping[Node, str]  # the layers that nobody takes, with all the reasons
    preferred: str | None  # the backend that a hint names for the layer around this graph

    @property
    def first_unplaced(self) -> Node:
        """The layer to report. The reason for declining a quantized group is its operator's."""
        return min(self.unplaced, key=lambda n: n.op in ("DequantizeLinear", "QuantizeLinear"))


def place(
    graph: Graph,
    nodes: Sequence[Node],
    claims: Claims,
    preferred: str | None = None,
    finished: Sequence[Step] = (),
) -> Partition:
    """Place these layers. `finished` has the steps that other layers of the graph have become."""
    return _Placer(graph, nodes, claims, preferred, finished).run()


def is_control_flow(node: Node) -> bool:
    return bool(node.bodies) and (node.domain, node.op) in control_flow.BUILDERS


def describe_unplaced_body(name: str, body: Partition) -> str:
    inner = body.first_unplaced
    return f"For layer {inner.name!r} ({inner.op}) in its {name}, {body.unplaced[inner]}"


class _Placer:
    def __init__(
        self,
        graph: Graph,
        nodes: Sequence[Node],
        claims: Claims,
        preferred: str | None,
        finished: Sequence[Step],
    ) -> None:
        self._graph = graph
        self._claims = claims
        self._preferred = preferred
        self._finished = finished
        self._request = claims.backends.request
        self._assignments: dict[Node, Assignment] = {}
        self._unplaced: dict[Node, dict[str, Support]] = {node: {} for node in nodes}
        self._holders = {node: step.backend for step in finished for node in step.origins}

    def run(self) -> Partition:
        """Offer the layers to one backend after the other, so that each sees its groups whole."""
        listed = self._request.backends
        if self._request.hints or self._preferred:
            for backend_id in listed:
                self._offer(backend_id, [n for n in self._unplaced if self._hint(n) == backend_id])
        for backend_id in listed:
            self._offer(backend_id, list(self._unplaced))
        for node, answers in list(self._unplaced.items()):
            if doubter := next((id for id, each in answers.items() if each.is_doubtful), None):
                self._assign(node, doubter, doubt=answers[doubter].reason)
            elif is_control_flow(node):
                self._split_bodies(node)
        unplaced = {node: self._explain(node) for node in self._unplaced}
        return Partition(self._graph, self._assignments, unplaced, self._preferred)

    def _explain(self, node: Node) -> str:
        reasons = "; ".join(f"{id}: {each.reason}" for id, each in self._unplaced[node].items())
        inside = self._claims.refusal(node, CORE)
        return f"{reasons}. {inside}" if inside else reasons

    def _hint(self, node: Node) -> str | None:
        return self._request.hints.get(node.name, self._preferred)

    def _offer(self, backend_id: str, nodes: Sequence[Node]) -> None:
        claims = self._claims
        nodes = [node for node in nodes if backend_id not in self._unplaced[node]]
        if not nodes or not claims.is_usable(backend_id):
            return
        answers = {}
        for node in nodes:
            is_steered = is_control_flow(node) and claims.is_steered_inside(node, backend_id)
            if not (is_steered and self._split_bodies(node)):
                answers[node] = claims.ask(backend_id, self._graph, node)
        if any(answer.together for answer in answers.values()):
            answers = self._place_groups(backend_id, answers)
        for node, answer in answers.items():
            if answer:
                self._assign(node, backend_id)
                continue
            self._unplaced[node][backend_id] = answer
            if is_control_flow(node) and claims.claims_inside(backend_id, node):
                self._split_bodies(node)

    def _assign(
        self,
        node: Node,
        backend_id: str,
        doubt: str | None = None,
        group: Group | None = None,
        bodies: Mapping[str, Partition] | None = None,
    ) -> None:
        answers = self._unplaced.pop(node)
        declined = {id: str(each.reason) for id, each in answers.items() if id != backend_id}
        self._assignments[node] = Assignment(backend_id, declined, doubt, group, bodies)
        self._holders[node] = backend_id

    def _place_groups(
        self, backend_id: str, answers: Mapping[Node, Support]
    ) -> dict[Node, Support]:
        """Grant the claims on groups that can be, and return the answers about the other layers."""
        choice = choose_claims(self._graph, answers, partial(self._find_obstacle, backend_id))
        copied = copy_shared(self._graph, [claim.members for claim in choice.granted], choice.taken)
        self._adopt(copied)
        groups = [
            Group(members, has_kernel(claim.answer))
            for members, claim in zip(copied.groups, choice.granted, strict=True)
        ]
        members = {node for group in groups for node in group.nodes}
        earlier = {node: each.group for node, each in self._assignments.items() if each.group}
        others = (node for node in (*self._unplaced, *self._assignments) if node not in members)
        rest = [*as_units(others, earlier), *self._finished]
        impossible = find_impossible(self._graph, groups, rest)
        for claim, group in zip(choice.granted, groups, strict=True):
            if group in impossible:
                reason = "a value leaves its group and comes back to it"
                choice.answers[claim.asked] = answer_alone(claim.answer, reason)
            else:
                for node in group.nodes:
                    self._assign(node, backend_id, group=group)
        alone = {copied.renewed.get(node, node): each for node, each in choice.answers.items()}
        alone |= {copy: alone[node] for copy, node in copied.copies.items() if node in alone}
        return {node: answer for node, answer in alone.items() if node in self._unplaced}

    def _find_obstacle(self, backend_id: str, node: Node, is_copyable: bool) -> str | None:
        """Return, as a clause, what keeps a layer out of one of this backend's groups."""
        refusal = self._claims.refusal(node, backend_id)
        if refusal and not is_copyable:  # a fault in one group says nothing of a shared input
            return f"for which {refusal}"
        if node not in self._unplaced and node not in self._holders:
            return "which is placed elsewhere"
        hint, holder = self._hint(node), self._holders.get(node)
        is_hinted = hint not in (None, backend_id, *self._unplaced.get(node, ()))
        if is_hinted and holder in (None, hint) and self._claims.is_usable(str(hint)):
            return f"for which a hint names {hint}"
        return holder and f"which goes to {holder}" + " in another way" * (holder == backend_id)

    def _adopt(self, copied: Copied) -> None:
        """Go on with a graph that has new nodes, none of which is placed."""
        self._graph = copied.graph
        for new, old in [*copied.copies.items(), *((n, o) for o, n in copied.renewed.items())]:
            self._unplaced[new] = dict(self._unplaced[old])
            self._claims.copy_refusals(old, new)
        for old in copied.renewed:
            del self._unplaced[old]

    def _split_bodies(self, node: Node) -> bool:
        """Leave the control flow to the core, if every layer in the bodies finds a backend."""
        if self._claims.refusal(node, CORE) is not None:
            return False
        bodies = {}
        for name, graph in node.bodies.items():
            body = bodies[name] = place(graph, graph.nodes, self._claims, self._hint(node))
            if body.unplaced:
                self._claims.refuse(node, CORE, describe_unplaced_body(name, body))
                return False
        self._assign(node, CPU_REF if CPU_REF in self._request.backends else CORE, bodies=bodies)
        return True
