"""Has the backend in the worker compile some layers, with the same code as in the host."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from armnn.backend import CompilerBackend
from armnn.compile.optimizer.building import Built, build
from armnn.compile.optimizer.claims import Claims
from armnn.compile.optimizer.compiling import as_bytes
from armnn.compile.optimizer.placement import place
from armnn.compile.optimizer.rewriting import Draft, rewrite
from armnn.compile.optimizer.scheduling import into_subgraphs
from armnn.compile.optimizer.steps import StepCompiler
from armnn.errors import ExecutionError, UnsupportedLayerError
from armnn.ir.graph import Graph, Node, SubgraphView
from armnn.ir.graph.views import node_of
from armnn.ir.plan import CORE, Schedule, Step
from armnn.runtime import ListedBackends, LiveStep


class Compiler:
    """Compiles for the worker's one backend."""

    def __init__(self, backends: ListedBackends) -> None:
        (self._id,) = backends.request.backends
        self._backends = backends
        self._compiler = StepCompiler(backends)
        self._ready: dict[frozenset[Node], Sequence[Step]] = {}

    @property
    def live_steps(self) -> Mapping[Step, LiveStep]:
        return self._compiler.live_steps

    def compile(self, graph: Graph, nodes: Sequence[Node]) -> memoryview | tuple[str, list[Node]]:
        """Return a `CompilerBackend`'s bytes, or its reason and the layers that it blames."""
        backend = self._backends.start(self._id)
        assert isinstance(backend, CompilerBackend)
        given, draft = SubgraphView(graph, nodes), Draft(originals=nodes, nodes=nodes, groups={})
        part = SubgraphView(rewrite(graph, [draft], backend.get_optimizations()), draft.nodes)
        if draft.fault is not None:
            raise ExecutionError(draft.fault)
        part.inputs, part.outputs = given.inputs, given.outputs  # as in the host's step
        try:
            return as_bytes(backend.compile(part))
        except UnsupportedLayerError as error:
            blamed = (node_of(layer) for layer in error.layers if layer in part)
            return str(error), draft.origins_of(blamed)

    def optimize(
        self, graph: Graph, nodes: Sequence[Node]
    ) -> tuple[list[list[Node]], dict[Node, str]]:
        """Return the pieces that the backend will run, and the layers that it gives back."""
        partition, (_, steps) = self._build(graph, nodes)
        if not partition.unplaced:
            self._ready[frozenset(nodes)] = steps
            return [list(nodes)], {}
        pieces, left = [], dict.fromkeys(nodes, "its layers around this one have failed")
        for indices in into_subgraphs([*steps, *partition.unplaced], range(len(steps))):
            own = [steps[index] for index in indices]
            pieces.append(
                [n for n in {n: None for s in own for n in s.origins} if left.pop(n, None)]
            )
            self._ready[frozenset(pieces[-1])] = own
        reasons = {
            node: text.removeprefix(f"{self._id}: ") for node, text in partition.unplaced.items()
        }
        return pieces, {node: reasons.get(node, text) for node, text in left.items()}

    def take(self, graph: Graph, nodes: Sequence[Node]) -> Schedule:
        """Return a piece as a graph of its own, with its steps. A new worker compiles it now."""
        steps = self._ready.pop(frozenset(nodes), None)
        if steps is None:
            partition, (_, steps) = self._build(graph, nodes)
            for node, reason in partition.unplaced.items():
                raise ExecutionError(f"it now gives {node} back: {reason}")
        inputs, outputs = graph.inputs_of(nodes), graph.outputs_of(nodes)
        return Schedule(replace(graph, nodes=nodes, inputs=inputs, outputs=outputs), steps)

    def _build(self, graph: Graph, nodes: Sequence[Node]) -> Built:
        claims = Claims(self._backends, folding_limit=sys.maxsize)  # the host has done the folding
        for node in nodes:
            if node.bodies:  # the host has given it to this backend as a whole
                claims.refuse(node, CORE, "")
        return build(place(graph, nodes, claims), claims, self._compiler, may_be_partial=True)
