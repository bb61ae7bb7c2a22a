"""Gives each layer to the first backend that takes it, and lets each backend compile its share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from armnn.backend import Support
from armnn.backend.traits import traits_of
from armnn.compile.optimizer.claims import Claims
from armnn.compile.optimizer.groups import Group, as_units, find_impossible, nodes_of
from armnn.compile.optimizer.overlaps import answer_alone, choose_claims
from armnn.compile.optimizer.rounds import StepMaker, schedule
from armnn.compile.optimizer.scheduling import partition
from armnn.compile.optimizer.sharing import Copied, copy_shared
from armnn.errors import UnsupportedLayerError
from armnn.ir.graph import Graph, Node
from armnn.ir.plan import CORE, Placement, Schedule, Step, name_layers
from armnn.plugins.registry import CPU_REF
from armnn.runtime import control_flow

_Within: TypeAlias = tuple[tuple[str, str], ...]


class Placer:
    """Places the layers of one graph."""

    def __init__(
        self, graph: Graph, claims: Claims, maker: StepMaker, preferred: str | None = None
    ) -> None:
        """`preferred` is the backend that a hint names for the layer around this graph."""
        self._graph = graph
        self._claims = claims
        self._maker = maker
        self._preferred = preferred
        self._request = maker.backends.request
        self._declined: dict[Node, dict[str, str]] = {node: {} for node in graph.nodes}
        self._doubtful: dict[Node, list[str]] = {}  # those of its refusals that are only doubts
        self._chosen: dict[Node, str] = {}
        self._pending: set[Node] = set()
        self._groups: dict[Node, Group] = {}  # of the layers that were claimed together
        self._steps: list[Step] = []
        self._inner: dict[Node, dict[str, Placer]] = {}  # where the core runs the control flow
        self._inner_refusals: dict[Node, str] = {}  # where it cannot, for a layer in a body
        self._with_new_bodies: dict[Node, Node] = {}  # where a body has gained copies
        self._unplaced: dict[Node, None] = {}
        self._kept_doubts: dict[Node, tuple[str, str]] = {}

    def run(self) -> Schedule:
        self._assign(self._graph.nodes)
        while self._pending:
            # Failed layers move down the list, and so join subgraphs not yet compiled.
            waiting = {self._chosen[node] for node in self._pending}
            self._compile(next(id for id in self._request.backends if id in waiting))
        graph = self._graph
        if self._with_new_bodies:
            graph = replace(graph, nodes=[self._with_new_bodies.get(n, n) for n in graph.nodes])
        return schedule(graph, self._steps)

    def placement(self, within: _Within = ()) -> Iterator[Placement]:
        """Yield where each layer runs, with those of a body behind the layer around them."""
        for node in self._graph.nodes:
            backend = self._chosen[node]
            yield Placement(node.name, node.op, backend, self._declined[node], within)
            if node in self._inner:
                for name, placer in self._inner[node].items():
                    yield from placer.placement((*within, (node.name, name)))
            elif node.bodies:
                yield from self._placement_inside(node, backend, within)

    def kept_doubts(self) -> Iterator[tuple[Node, str, str]]:
        """Yield each layer that stays on a backend which has doubts, with the two."""
        yield from ((node, *doubt) for node, doubt in self._kept_doubts.items())
        for placers in self._inner.values():
            for placer in placers.values():
                yield from placer.kept_doubts()

    def _placement_inside(self, node: Node, backend: str, within: _Within) -> Iterator[Placement]:
        for name, body in node.bodies.items():
            path = (*within, (node.name, name))
            for inner in body.nodes:
                declined = self._claims.refusals_of(inner)
                declined.pop(backend, None)
                yield Placement(inner.name, inner.op, backend, declined, path)
                yield from self._placement_inside(inner, backend, path)

    def _assign(self, nodes: Sequence[Node]) -> None:
        """Offer the layers to one backend after the other, so that each sees its groups whole."""
        self._unplaced = dict.fromkeys(nodes)
        listed = self._request.backends
        if self._request.hints or self._preferred:
            for backend_id in listed:
                self._offer(backend_id, [n for n in self._unplaced if self._hint(n) == backend_id])
        for backend_id in listed:
            self._offer(backend_id, list(self._unplaced))
        for node in list(self._unplaced):
            if self._doubtful.get(node):
                backend_id = self._doubtful[node].pop(0)
                self._kept_doubts[node] = backend_id, self._declined[node].pop(backend_id)
                self._choose(node, backend_id)
            elif _is_control(node):
                self._open(node)
        if self._unplaced:
            node, others = self._first_unplaced(), len(self._unplaced) - 1
            more = f" The same holds for {others:,} more of the layers." if others else ""
            raise UnsupportedLayerError(f"No listed backend runs {node}. {self._why(node)}.{more}")

    def _first_unplaced(self) -> Node:
        """Return the layer to report. Why a group was declined is told of its operator."""
        return min(self._unplaced, key=lambda n: n.op in ("DequantizeLinear", "QuantizeLinear"))

    def _why(self, node: Node) -> str:
        reasons = "; ".join(f"{id}: {reason}" for id, reason in self._declined[node].items())
        return reasons + self._inner_refusals.get(node, "")

    def _hint(self, node: Node) -> str | None:
        return self._request.hints.get(node.name, self._preferred)

    def _offer(self, backend_id: str, nodes: Sequence[Node]) -> None:
        claims = self._claims
        nodes = [node for node in nodes if backend_id not in self._declined[node]]
        if not nodes or not claims.is_usable(backend_id):
            return
        answers = {}
        for node in nodes:
            is_steered = _is_control(node) and claims.is_steered_inside(node, backend_id)
            if not (is_steered and self._open(node)):
                answers[node] = claims.ask(backend_id, self._graph, node)
        if any(answer.together for answer in answers.values()):
            answers = self._place_groups(backend_id, answers)
        for node, answer in answers.items():
            if answer.reason is None:
                self._choose(node, backend_id)
                continue
            self._declined[node][backend_id] = answer.reason
            if answer.is_doubtful:
                self._doubtful.setdefault(node, []).append(backend_id)
            if _is_control(node) and claims.claims_inside(backend_id, node):
                self._open(node)

    def _choose(self, node: Node, backend_id: str) -> None:
        self._chosen[node] = backend_id
        self._pending.add(node)
        self._unplaced.pop(node, None)

    def _place_groups(
        self, backend_id: str, answers: Mapping[Node, Support]
    ) -> dict[Node, Support]:
        """Grant what claims on groups can be, and return the answers about the other layers."""
        choice = choose_claims(self._graph, answers, partial(self._find_obstacle, backend_id))
        copied = copy_shared(self._graph, [claim.members for claim in choice.granted], choice.taken)
        self._adopt(copied)
        groups = [Group(members) for members in copied.groups]
        members = {node for group in groups for node in group.nodes}
        loose = (node for node in (*self._unplaced, *self._pending) if node not in members)
        others = [*as_units(loose, self._groups), *self._steps]
        impossible = find_impossible(self._graph, groups, others)
        for claim, group in zip(choice.granted, groups, strict=True):
            if group in impossible:
                reason = "a value leaves its group and comes back to it"
                choice.answers[claim.asked] = answer_alone(claim.answer, reason)
            else:
                self._place_group(backend_id, group, claim.answer._has_kernel)
        alone = {copied.renewed.get(node, node): each for node, each in choice.answers.items()}
        alone |= {copy: alone[node] for copy, node in copied.copies.items() if node in alone}
        return {node: answer for node, answer in alone.items() if node in self._unplaced}

    def _find_obstacle(self, backend_id: str, node: Node, is_copyable: bool) -> str | None:
        """Return, as a clause, what keeps a layer out of one of this backend's groups."""
        refusal = self._request.refusals.get(node.name, {}).get(backend_id)
        if refusal and not is_copyable:  # a fault in one group says nothing of a shared input
            return f"for which {refusal}"
        hint = self._hint(node)
        is_hinted = hint not in (None, backend_id, *self._declined[node])
        if is_hinted and self._claims.is_usable(str(hint)):
            return f"for which a hint names {hint}"
        if node in self._unplaced:
            return None
        # After a failure, a group may take a layer that waits further down the list.
        holder, listed = self._chosen[node], self._request.backends
        is_loose = node in self._pending and node not in self._groups
        if is_loose and listed.index(holder) >= listed.index(backend_id):
            return None
        return f"which goes to {holder}" + " in another way" * (holder == backend_id)

    def _adopt(self, copied: Copied) -> None:
        """Go on with a graph that has new nodes, none of which is placed."""
        self._graph = copied.graph
        for old, new in copied.renewed.items():
            self._declined[new] = self._declined.pop(old)
            self._doubtful[new] = self._doubtful.pop(old, [])
            self._kept_doubts.pop(old, None)
            self._pending.discard(old)
            self._unplaced.pop(old, None)
            self._unplaced[new] = None
        for copy, original in copied.copies.items():
            self._declined[copy] = dict(self._declined[original])
            self._unplaced[copy] = None

    def _place_group(self, backend_id: str, group: Group, has_kernel: bool) -> None:
        for node in group.nodes:
            self._choose(node, backend_id)
            self._groups[node] = group
            self._declined[node].pop(backend_id, None)
            self._kept_doubts.pop(node, None)
        if has_kernel:  # there is nothing to compile
            graph, nodes = self._graph, group.nodes
            self._pending.difference_update(nodes)
            inputs, outputs = graph.inputs_of(nodes), graph.outputs_of(nodes)
            step = Step(backend_id, "pattern", nodes, inputs, outputs, name_layers(nodes))
            self._steps.append(step)

    def _open(self, node: Node) -> bool:
        """Leave the control flow to the core, if every layer in the bodies finds a backend."""
        if node in self._inner_refusals:
            return False
        preferred = self._hint(node)
        placers = {
            name: Placer(body, self._claims, self._maker, preferred)
            for name, body in node.bodies.items()
        }
        bodies = {}
        for name, placer in placers.items():
            try:
                bodies[name] = placer.run()
            except UnsupportedLayerError:
                inner = placer._first_unplaced()
                self._inner_refusals[node] = (
                    f". For layer {inner.name!r} ({inner.op}) in its {name}, {placer._why(inner)}"
                )
                return False
        runner = self._chosen[node] = CPU_REF if CPU_REF in self._request.backends else CORE
        self._declined[node].pop(runner, None)
        self._inner[node] = placers
        del self._unplaced[node]
        if any(body.graph is not node.bodies[name] for name, body in bodies.items()):
            graphs = {name: body.graph for name, body in bodies.items()}
            self._with_new_bodies[node] = replace(node, bodies=graphs)
            node = self._with_new_bodies[node]
        inputs = node.inputs + node.captured
        self._steps.append(
            Step(runner, "control", (node,), inputs, node.outputs, str(node), bodies=bodies)
        )
        return True

    def _compile(self, backend_id: str) -> None:
        pending = sorted(self._pending, key=self._graph.positions.__getitem__)
        own = [node for node in pending if self._chosen[node] == backend_id]
        others = as_units((n for n in pending if self._chosen[n] != backend_id), self._groups)
        rest = [*others, *self._steps]
        steps: list[Step] = []
        if not (refused := self._find_small_parts(backend_id, own, rest)):
            steps, refused = self._maker.compile_round(
                backend_id, self._graph, own, rest, self._groups
            )
        self._steps += steps
        self._pending.difference_update(refused, *(step.origins for step in steps))
        if not refused:  # a rewrite may have dropped layers that nothing reads
            self._pending.difference_update(own)
        for node, reason in refused.items():
            self._declined[node][backend_id] = reason
            self._kept_doubts.pop(node, None)
            self._groups.pop(node, None)
        self._assign(list(refused))

    def _find_small_parts(
        self, backend_id: str, own: Sequence[Node], rest: Sequence[Node | Group | Step]
    ) -> dict[Node, str]:
        """Return the layers of each part that is not worth a crossing, and that others take."""
        least = traits_of(self._maker.backends.start(backend_id)).least_part_layers
        if least <= 1 or not rest:
            return {}
        listed, claims = self._request.backends, self._claims
        later = listed[listed.index(backend_id) + 1 :]

        def can_move(node: Node) -> bool:
            return self._hint(node) != backend_id and any(
                id not in self._declined[node]
                and claims.is_usable(id)
                and claims.ask(id, self._graph, node)
                for id in later
            )

        units = as_units(own, self._groups)
        refused: dict[Node, str] = {}
        for indices in partition([*units, *rest], range(len(units))):
            nodes = nodes_of((units[index] for index in indices), self._graph)
            if len(nodes) < least and all(map(can_move, nodes)):
                reason = f"its part is not worth a crossing, with fewer than {least} layers"
                refused |= dict.fromkeys(nodes, reason)
        return refused


def _is_control(node: Node) -> bool:
    return bool(node.bodies) and (node.domain, node.op) in control_flow.BUILDERS
