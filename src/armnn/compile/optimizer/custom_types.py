"""Asks the listed backends for the types of the results of custom operators."""

from dataclasses import replace

from armnn.backend.inference import type_inference_of
from armnn.backend.tracebacks import log_traceback
from armnn.compile.optimizer.claims import Claims
from armnn.errors import describe
from armnn.ir.graph import Graph, Node, TensorInfo
from armnn.ir.graph.structure import with_inner_graphs
from armnn.ir.graph.views import layer_of


class CustomTypes:
    """Finds the `infer` function for each custom layer of one model.

    Backends are tried in the order of placing, and none is started behind the one that claims the
    operator. So a model starts no more backends than it would without this.
    """

    def __init__(self, graph: Graph, claims: Claims) -> None:
        self.faults: dict[tuple[str, str, str], str] = {}  # by backend, domain and operator
        self._graph = graph
        self._claims = claims
        self._symbols = {s for t in graph.inputs for s in t.shape or () if isinstance(s, str)}
        self._sources: dict[tuple[str, str, str | None], list[str]] = {}

    def has_functions(self) -> bool:
        """Tell whether some backend may know more of a custom layer than the model says."""
        for graph, node in self._open_layers():
            self._find_sources(graph, node)
        return any(self._sources.values())

    def infer(self, graph: Graph, node: Node) -> list[TensorInfo]:
        """Return what is known of a layer's results, given the types of its inputs so far."""
        for backend_id in self._sources.get(self._key(node), ()):
            backends = self._claims.backends
            backends.asked.add(backend_id)
            try:
                layer = layer_of(graph.of_one_layer(node), node)
                types = type_inference_of(backends.start(backend_id)).infer(layer)
            except Exception as error:
                log_traceback(backend_id, f"to infer the types of {node}", error)
                fault = f"its infer function failed on {node}: {describe(error).rstrip('.')}"
                self.faults.setdefault((backend_id, node.domain, node.op), fault)
                continue
            if types is not None:
                return list(map(self._without_foreign_symbols, types))
        return []

    def _open_layers(self) -> list[tuple[Graph, Node]]:
        return [
            (graph, node)
            for graph in with_inner_graphs(self._graph)
            for node in graph.nodes
            if node.schema is None and any(map(_is_open, filter(None, node.outputs)))
        ]

    def _key(self, node: Node) -> tuple[str, str, str | None]:
        return node.domain, node.op, self._claims.backends.request.hints.get(node.name)

    def _find_sources(self, graph: Graph, node: Node) -> None:
        """Note the backends that have a function for the layer's operator."""
        key, claims = self._key(node), self._claims
        if key not in self._sources:
            found = []
            for id in dict.fromkeys(filter(None, (key[2], *claims.backends.request.backends))):
                if claims.is_usable(id):
                    if type_inference_of(claims.backends.start(id)).can_infer(node.domain, node.op):
                        found.append(id)
                    # Behind another custom layer, the inputs' types are not known yet.
                    is_typed = all(tensor.dtype is not None for tensor in node.reads)
                    if claims.ask(id, graph, node) or (found and not is_typed):
                        break
            self._sources[key] = found

    def _without_foreign_symbols(self, tensor: TensorInfo) -> TensorInfo:
        """Engines take equal symbols for equal sizes, which holds only for the model's own."""
        if tensor.shape is None:
            return tensor
        known = (s if not isinstance(s, str) or s in self._symbols else None for s in tensor.shape)
        return replace(tensor, shape=tuple(known))


def _is_open(tensor: TensorInfo) -> bool:
    return tensor.kind == "tensor" and (tensor.dtype is None or tensor.fixed_shape is None)
