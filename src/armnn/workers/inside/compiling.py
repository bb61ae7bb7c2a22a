"""Has the backend in the worker compile the layers that the host has given it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from armnn.backend import CompilerBackend
from armnn.compile.optimizer.compiling import as_bytes, pieces_around
from armnn.compile.optimizer.groups import Group, as_units, members_of, nodes_of
from armnn.compile.optimizer.overlaps import choose_claims
from armnn.compile.optimizer.rewriting import Draft, rewrite
from armnn.compile.optimizer.rounds import StepMaker, schedule
from armnn.compile.optimizer.scheduling import in_running_order
from armnn.errors import ExecutionError, UnsupportedLayerError
from armnn.ir.graph import Graph, Node, SubgraphView
from armnn.ir.graph.views import layer_of, node_of
from armnn.ir.plan import Step, name_layers
from armnn.runtime import ListedBackends, LiveStep


class Compiler:
    """The layers are given by their positions in a graph, and answered by those in that list."""

    def __init__(self, backends: ListedBackends) -> None:
        (self._id,) = backends.request.backends
        self._backends = backends
        self._maker = StepMaker(backends, wants_bytes=False)
        self._ready: dict[tuple[Node, ...], list[Step]] = {}

    def compile(self, graph: Graph, positions: Sequence[int]) -> memoryview | list[Any]:
        """Return a `CompilerBackend`'s bytes, or its reason and the layers that it blames."""
        backend = self._backends.start(self._id)
        assert isinstance(backend, CompilerBackend)
        nodes = [graph.nodes[position] for position in positions]
        given, draft = SubgraphView(graph, nodes), Draft(originals=nodes, nodes=nodes, groups={})
        part = SubgraphView(rewrite(graph, [draft], backend.get_optimizations()), draft.nodes)
        if draft.fault is not None:
            raise ExecutionError(draft.fault)
        part.inputs, part.outputs = given.inputs, given.outputs  # as in the host's step
        try:
            return as_bytes(backend.compile(part))
        except UnsupportedLayerError as error:
            blamed = draft.origins_of(node_of(layer) for layer in error.layers if layer in part)
            return [str(error), [nodes.index(node) for node in blamed]]

    def optimize(self, graph: Graph, positions: Sequence[int]) -> list[Any]:
        """Return the pieces that the backend will run, and the layers that it gives back."""
        nodes = [graph.nodes[position] for position in positions]
        numbers = {node: number for number, node in enumerate(nodes)}
        pieces, given_back, waiting = [], [], [nodes]
        while waiting:
            piece = waiting.pop()
            steps, refused, groups = self._make_steps(graph, piece)
            if not refused:
                self._ready[tuple(piece)] = steps
                pieces.append([numbers[node] for node in piece])
                continue
            given_back += [[numbers[node], reason] for node, reason in refused.items()]
            units = tuple(in_running_order(as_units(piece, groups)))
            failed = {unit for unit in units if members_of(unit)[0] in refused}
            waiting += [nodes_of(rest, graph) for rest in pieces_around(units, failed)]
        return [pieces, given_back]

    def take(
        self, graph: Graph, positions: Sequence[int]
    ) -> tuple[Graph, Sequence[Step], Mapping[Step, LiveStep]]:
        """Return a piece as a graph of its own, with its steps. A new worker compiles it now."""
        nodes = [graph.nodes[position] for position in positions]
        steps = self._ready.pop(tuple(nodes), None)
        if steps is None:
            steps, refused, _ = self._make_steps(graph, nodes)
            for node, reason in refused.items():
                raise ExecutionError(f"it now gives {node} back: {reason}")
        view = SubgraphView(graph, nodes)
        piece = replace(graph, nodes=nodes, inputs=view.inputs, outputs=view.outputs)
        return piece, schedule(piece, steps).steps, self._maker.live_steps

    def _make_steps(
        self, graph: Graph, nodes: Sequence[Node]
    ) -> tuple[list[Step], dict[Node, str], dict[Node, Group]]:
        """Do for these layers what the host's optimizer would, from the claims on."""
        answers = {node: self._backends.ask(self._id, layer_of(graph, node)) for node in nodes}
        choice = choose_claims(graph, answers, lambda n, _: None if n in answers else "elsewhere")
        groups: dict[Node, Group] = {}
        patterns = []
        for _, members, answer in choice.granted:
            groups |= dict.fromkeys(members, Group(members))
            if answer._has_kernel:
                inputs, outputs = graph.inputs_of(members), graph.outputs_of(members)
                label = name_layers(members)
                patterns.append(Step(self._id, "pattern", members, inputs, outputs, label))
        matched = {node for step in patterns for node in step.origins}
        own = [node for node in nodes if node not in matched]
        steps, refused = self._maker.compile_round(self._id, graph, own, patterns, groups)
        return [*patterns, *steps], refused, groups
