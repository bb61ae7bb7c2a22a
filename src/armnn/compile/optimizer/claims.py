"""Asks the listed backends about layers, each once."""

from armnn.backend import Support
from armnn.backend.traits import traits_of
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.views import graph_of, layer_of
from armnn.runtime import ListedBackends


class FoldingRequestedError(Exception):
    """A backend that is about to be asked wants more folding. The argument is its limit."""


class Claims:
    """The backends' answers about the layers of one model, in its bodies too."""

    def __init__(self, backends: ListedBackends, folding_limit: int = 0) -> None:
        self._folding_limit = folding_limit
        self.backends = backends
        self._request = backends.request
        self._excluded = backends.constraints.reasons_by_layer
        self._refusals: dict[tuple[Node, str], str] = {}  # those that compiling has brought
        self._answers: dict[tuple[Node, str], Support] = {}

    def is_usable(self, backend_id: str) -> bool:
        """Tell whether a listed backend can be asked. The first call starts it."""
        if backend_id not in self._request.backends or not self.backends.is_usable(backend_id):
            return False
        limit = traits_of(self.backends.start(backend_id)).folding_limit
        if limit > self._folding_limit:
            raise FoldingRequestedError(limit)
        return True

    def refusal(self, node: Node, backend_id: str) -> str | None:
        """Return why a backend may not run a layer, whatever the backend would answer."""
        if not (self._refusals or self._excluded):
            return None
        return self._refusals.get((node, backend_id), self._excluded.get((node.name, backend_id)))

    def refuse(self, node: Node, backend_id: str, reason: str) -> None:
        self._refusals[node, backend_id] = reason
        self._answers.pop((node, backend_id), None)

    def copy_refusals(self, node: Node, copy: Node) -> None:
        for backend_id in self._request.backends:
            if (reason := self._refusals.get((node, backend_id))) is not None:
                self._refusals[copy, backend_id] = reason

    def ask(self, backend_id: str, graph: Graph, node: Node) -> Support:
        answer = self._answers.get((node, backend_id))
        # A group's layers may have been replaced since, to read copies of what they shared.
        if answer is None or any(graph_of(layer) is not graph for layer in answer.together):
            if (reason := self.refusal(node, backend_id)) is not None:
                answer = Support.no(reason)
                self.backends.asked.add(backend_id)
            else:
                answer = self.backends.ask(backend_id, layer_of(graph, node))
            self._answers[node, backend_id] = answer
        return answer

    def claims_inside(self, backend_id: str, node: Node) -> bool:
        """Tell whether the backend takes some layer in the node's bodies, at any depth."""
        return any(
            self.ask(backend_id, body, inner) or self.claims_inside(backend_id, inner)
            for body in node.bodies.values()
            for inner in body.nodes
        )

    def is_steered_inside(self, node: Node, backend_id: str) -> bool:
        """Tell whether a hint or an exclusion keeps a layer in the bodies from the backend."""
        _, *inner_nodes = with_inner_nodes([node])
        return any(
            self._request.hints.get(inner.name, backend_id) != backend_id
            or (inner.name, backend_id) in self._excluded
            for inner in inner_nodes
        )

    def refusals_of(self, node: Node) -> dict[str, str]:
        """Return the reasons of the backends that were asked about the node, and declined."""
        answers = {id: self._answers.get((node, id)) for id in self._request.backends}
        return {id: a.reason for id, a in answers.items() if a is not None and a.reason is not None}
