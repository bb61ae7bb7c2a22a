"""Asks the listed backends about layers, each once."""

from armnn.backend import Support
from armnn.backend.traits import traits_of
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.views import graph_of, layer_of
from armnn.runtime import ListedBackends


class FoldingRequestedError(Exception):
    """A backend that is about to be asked wants more folded than is. Its argument is the limit."""


class Claims:
    """The backends' answers about the layers of one model, in its bodies too."""

    def __init__(self, backends: ListedBackends, folding_limit: int = 0) -> None:
        self._folding_limit = folding_limit
        self._backends = backends
        self._request = backends.request
        self._answers: dict[tuple[Node, str], Support] = {}

    def is_usable(self, backend_id: str) -> bool:
        """Tell whether a listed backend can be asked. The first call starts it."""
        if backend_id not in self._request.backends or not self._backends.is_usable(backend_id):
            return False
        limit = traits_of(self._backends.start(backend_id)).folding_limit
        if limit > self._folding_limit:
            raise FoldingRequestedError(limit)
        return True

    def ask(self, backend_id: str, graph: Graph, node: Node) -> Support:
        answer = self._answers.get((node, backend_id))
        # A group's layers may have been replaced since, to read copies of what they shared.
        if answer is None or any(graph_of(layer) is not graph for layer in answer.together):
            refusals = self._request.refusals.get(node.name)
            if refusals and backend_id in refusals:
                answer = Support.no(refusals[backend_id])
            else:
                answer = self._backends.ask(backend_id, layer_of(graph, node))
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
        """Tell whether a hint or a refusal takes a layer in the node's bodies from the backend."""
        _, *inner_nodes = with_inner_nodes([node])
        request = self._request
        return any(
            request.hints.get(inner.name, backend_id) != backend_id
            or backend_id in request.refusals.get(inner.name, ())
            for inner in inner_nodes
        )

    def refusals_of(self, node: Node) -> dict[str, str]:
        """Return the reasons of the backends that were asked about the node, and declined."""
        answers = {id: self._answers.get((node, id)) for id in self._request.backends}
        return {id: a.reason for id, a in answers.items() if a is not None and a.reason is not None}
