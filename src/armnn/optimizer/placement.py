"""Gives each layer to the first backend that takes it, and lets each backend compile its share."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from armnn.backend import Support
from armnn.errors import UnsupportedLayerError, describe
from armnn.graph import Graph, Layer, Node, SubgraphView
from armnn.graph.views import layer_of
from armnn.optimizer.rewriting import Draft, rewrite
from armnn.optimizer.scheduling import group, in_running_order
from armnn.optimizer.selection import Candidate
from armnn.optimizer.steps import Step
from armnn.optimizer.views import read_views

_log = logging.getLogger("armnn")


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a layer runs, and why each backend that was asked before declined it."""

    layer: str
    op: str
    backend: str
    declined: dict[str, str]


class Placer:
    """Places the layers of one graph."""

    def __init__(
        self,
        graph: Graph,
        candidates: Mapping[str, Candidate],
        hints: Mapping[str, str],
        faults: list[str],
    ) -> None:
        """`faults` collects the cases in which a backend broke the interface."""
        self._graph = graph
        self._candidates = candidates
        self._hints = hints
        self._faults = faults
        self._declined: dict[Node, dict[str, str]] = {node: {} for node in graph.nodes}
        self._chosen: dict[Node, str] = {}
        self._pending: dict[Node, None] = {}
        self._steps: list[Step] = []

    def run(self) -> tuple[list[Step], tuple[Placement, ...]]:
        """Return the steps in running order, and each layer's placement."""
        self._assign(self._graph.nodes)
        while self._pending:
            # Failed layers move down the list, and so join subgraphs not yet compiled.
            waiting = {self._chosen[node] for node in self._pending}
            self._compile(next(id for id in self._candidates if id in waiting))
        positions = self._graph.positions
        self._steps.sort(key=lambda step: positions[step.origins[-1]])
        placement = tuple(
            Placement(node.name, node.op, self._chosen[node], self._declined[node])
            for node in self._graph.nodes
        )
        return in_running_order(self._steps), placement

    def _assign(self, nodes: Sequence[Node]) -> None:
        homeless = [node for node in nodes if not self._find_backend(node)]
        if homeless:
            node, others = homeless[0], len(homeless) - 1
            reasons = "; ".join(f"{id}: {reason}" for id, reason in self._declined[node].items())
            more = f" The same holds for {others:,} more of the layers." if others else ""
            raise UnsupportedLayerError(f"No listed backend runs {node}. {reasons}.{more}")

    def _find_backend(self, node: Node) -> bool:
        layer = layer_of(self._graph, node)
        declined = self._declined[node]
        hinted = [self._hints[node.name]] if node.name in self._hints else []
        for backend_id in (*hinted, *self._candidates):
            if backend_id in declined:
                continue
            reason = self._ask(backend_id, layer)
            if reason is None:
                self._chosen[node] = backend_id
                self._pending[node] = None
                return True
            declined[backend_id] = reason
        return False

    def _ask(self, backend_id: str, layer: Layer) -> str | None:
        try:
            answer: object = self._candidates[backend_id].support.is_layer_supported(layer)
        except Exception as error:
            reason = f"its support query raised {describe(error)}"
        else:
            if isinstance(answer, Support):
                return answer.reason
            reason = f"its support query returned {answer!r}, not an armnn.Support"
        self._faults.append(f"{backend_id}: {reason}")
        return reason

    def _compile(self, backend_id: str) -> None:
        pending = sorted(self._pending, key=self._graph.positions.__getitem__)
        own = {index for index, node in enumerate(pending) if self._chosen[node] == backend_id}
        groups = [[pending[i] for i in found] for found in group([*pending, *self._steps], own)]
        drafts = [Draft(originals=nodes, nodes=nodes) for nodes in groups]
        graph = self._graph
        try:
            optimizations = list(self._candidates[backend_id].backend.get_optimizations())
        except Exception as error:
            for draft in drafts:
                draft.fault = f"its get_optimizations failed: {describe(error)}"
        else:
            graph = rewrite(graph, drafts, optimizations)

        refused: dict[Node, str] = {}
        for draft in drafts:
            refused |= self._settle(backend_id, SubgraphView(graph, draft.nodes), draft)
        for fault in dict.fromkeys(draft.fault for draft in drafts if draft.fault):
            self._faults.append(f"{backend_id}: {fault}")
            _log.warning("Backend %r is passed over for some layers: %s", backend_id, fault)
        for node, reason in refused.items():
            self._declined[node][backend_id] = reason
        self._assign(list(refused))

    def _settle(self, backend_id: str, subgraph: SubgraphView, draft: Draft) -> dict[Node, str]:
        """Keep the steps of one subgraph, and return the nodes that must go elsewhere."""
        if draft.fault is None:
            try:
                views = self._candidates[backend_id].backend.optimize_subgraph_view(subgraph)
                steps, failed = read_views(backend_id, subgraph, draft, views)
            except Exception as error:
                draft.fault = f"its optimize_subgraph_view failed: {describe(error)}"
        if draft.fault is not None:
            return dict.fromkeys(draft.originals, draft.fault)

        for step in steps:
            if step.substitution is None and step.view._nodes[0] in draft.replaced:
                (layer,) = step.view  # nobody has asked about a layer that a rewrite made
                if (reason := self._ask(backend_id, layer)) is not None:
                    failed.append((layer, f"it rewrote the layer to {layer.op}, and {reason}"))
        # After a failure the rest is rewritten afresh: a rewrite holds only as a whole.
        if not (failed and draft.replaced):
            self._steps += steps
            for node in draft.originals:
                del self._pending[node]
        return {node: why for layer, why in failed for node in draft.origins_of([layer._node])}
