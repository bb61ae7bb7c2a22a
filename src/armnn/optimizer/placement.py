"""Gives each layer to the first backend that takes it, and lets each backend compile its share."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from armnn.errors import UnsupportedLayerError
from armnn.graph import Graph, Node
from armnn.optimizer.claims import Claims
from armnn.optimizer.rounds import StepMaker, schedule
from armnn.plan import CORE, Placement, Schedule, Step
from armnn.registry import CPU_REF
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
        self._steps: list[Step] = []
        self._inner: dict[Node, dict[str, Placer]] = {}  # where the core runs the control flow
        self._inner_refusals: dict[Node, str] = {}  # where it cannot, for a layer in a body
        self._unplaced: list[Node] = []
        self._kept_doubts: dict[Node, tuple[str, str]] = {}

    def run(self) -> Schedule:
        self._assign(self._graph.nodes)
        while self._pending:
            # Failed layers move down the list, and so join subgraphs not yet compiled.
            waiting = {self._chosen[node] for node in self._pending}
            self._compile(next(id for id in self._request.backends if id in waiting))
        return schedule(self._graph, self._steps)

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
        self._unplaced = [node for node in nodes if not self._find_backend(node)]
        if self._unplaced:
            node, others = self._unplaced[0], len(self._unplaced) - 1
            more = f" The same holds for {others:,} more of the layers." if others else ""
            raise UnsupportedLayerError(f"No listed backend runs {node}. {self._why(node)}.{more}")

    def _why(self, node: Node) -> str:
        reasons = "; ".join(f"{id}: {reason}" for id, reason in self._declined[node].items())
        return reasons + self._inner_refusals.get(node, "")

    def _find_backend(self, node: Node) -> bool:
        claims, declined = self._claims, self._declined[node]
        is_control = bool(node.bodies) and (node.domain, node.op) in control_flow.BUILDERS
        for backend_id in claims.backends_for(node, self._preferred):
            if backend_id in declined:
                continue
            if is_control and claims.is_steered_inside(node, backend_id) and self._open(node):
                return True
            answer = claims.ask(backend_id, self._graph, node)
            if answer.reason is None:
                return self._choose(node, backend_id)
            declined[backend_id] = answer.reason
            if answer.is_doubtful:
                self._doubtful.setdefault(node, []).append(backend_id)
            if is_control and claims.claims_inside(backend_id, node) and self._open(node):
                return True
        if self._doubtful.get(node):
            backend_id = self._doubtful[node].pop(0)
            self._kept_doubts[node] = backend_id, declined.pop(backend_id)
            return self._choose(node, backend_id)
        return is_control and self._open(node)

    def _choose(self, node: Node, backend_id: str) -> bool:
        self._chosen[node] = backend_id
        self._pending.add(node)
        return True

    def _open(self, node: Node) -> bool:
        """Leave the control flow to the core, if every layer in the bodies finds a backend."""
        if node in self._inner_refusals:
            return False
        preferred = self._request.hints.get(node.name, self._preferred)
        placers = {
            name: Placer(body, self._claims, self._maker, preferred)
            for name, body in node.bodies.items()
        }
        bodies = {}
        for name, placer in placers.items():
            try:
                bodies[name] = placer.run()
            except UnsupportedLayerError:
                inner = placer._unplaced[0]
                self._inner_refusals[node] = (
                    f". For layer {inner.name!r} ({inner.op}) in its {name}, {placer._why(inner)}"
                )
                return False
        runner = self._chosen[node] = CPU_REF if CPU_REF in self._request.backends else CORE
        self._declined[node].pop(runner, None)
        self._inner[node] = placers
        inputs = node.inputs + node.captured
        self._steps.append(
            Step(runner, "control", (node,), inputs, node.outputs, str(node), bodies=bodies)
        )
        return True

    def _compile(self, backend_id: str) -> None:
        pending = sorted(self._pending, key=self._graph.positions.__getitem__)
        own = [node for node in pending if self._chosen[node] == backend_id]
        others = [node for node in pending if self._chosen[node] != backend_id]
        steps, refused = self._maker.compile_round(
            backend_id, self._graph, own, [*others, *self._steps]
        )
        self._steps += steps
        self._pending.difference_update(refused, *(step.origins for step in steps))
        if not refused:  # a rewrite may have dropped layers that nothing reads
            self._pending.difference_update(own)
        for node, reason in refused.items():
            self._declined[node][backend_id] = reason
            self._kept_doubts.pop(node, None)
        self._assign(list(refused))
