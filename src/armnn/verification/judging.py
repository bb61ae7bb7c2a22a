"""Judges what a backend made of some layers, on the inputs that it got."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from armnn.errors import ArmNNError
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Request
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.plugins.registry.backends import replace_factory
from armnn.reference import CpuRefBackend
from armnn.reference.comparison.noise import NoisyRuns
from armnn.reference.comparison.outputs import compare_outputs
from armnn.reference.comparison.tolerance import RANDOM_OPERATORS, Judge, Tolerance
from armnn.runtime import LoadedNetwork
from armnn.verification.running import Values, feeds_for, request_for, running


class Judgement(NamedTuple):
    fault: str | None = None  # words about the first output that is off
    drift: str | None = None  # about one that is off by no more than rounding explains
    is_partial: bool = False  # whether an output depends on random numbers, and was left out
    unchecked: Sequence[tuple[Node, str]] = ()  # layers that CpuRef cannot run, and why


class Referee:
    """Compares one backend with `CpuRef`. The backend itself runs what `CpuRef` cannot."""

    def __init__(
        self,
        backend: str,
        request: Request,
        registry: BackendRegistry,
        least: Tolerance,
        stated: Tolerance | None,
    ) -> None:
        self.backend = backend
        self._request = request
        self._registry = registry.copy()
        self._registry.set_profiling_service(None)  # the application counts its own runs
        replace_factory(self._registry, CPU_REF, CpuRefBackend)
        self._least = least
        self._stated = stated

    def judge(self, graph: Graph, inputs: Values, actual: Values) -> Judgement:
        """Raises `ArmNNError` if there is nothing to compare with."""
        with self._on_reference(graph, self._registry) as (plan, network):
            expected = network.run(feeds_for(graph, inputs))
        by_name = {node.name: node for node in with_inner_nodes(graph.nodes)}
        unchecked = [
            (by_name[placed.layer], placed.declined[CPU_REF])
            for placed in plan.placement
            if placed.backend == self.backend and CPU_REF in placed.declined
            if placed.layer in by_name
        ]
        feeds = feeds_for(graph, inputs)
        judge = Judge.for_graph(graph, feeds.values(), self._least, self._stated)
        random = {
            name
            for name in _random_values(graph).intersection(expected, actual)
            if judge.find_difference(actual[name], expected[name])
        }
        expected = {n: value for n, value in expected.items() if n in actual and n not in random}

        @contextmanager
        def load(registry: BackendRegistry) -> Iterator[LoadedNetwork]:
            with self._on_reference(graph, registry) as (_, network):
                yield network

        found = compare_outputs(actual, expected, judge, NoisyRuns(load, self._registry, feeds))
        fault, drift = (
            next((f"its output {name!r} {text}" for name, text in each.items()), None)
            for each in found
        )
        return Judgement(fault, None if fault else drift, bool(random), unchecked)

    def compute(self, graph: Graph, inputs: Values) -> dict[str, Any]:
        """Return the right outputs."""
        with self._on_reference(graph, self._registry) as (_, network):
            return dict(network.run(feeds_for(graph, inputs)))

    def judge_apart(self, graph: Graph, inputs: Values, moved: Node | None = None) -> Judgement:
        """Have the backend compile and run these layers alone. A failure shows no fault."""
        request = request_for(self._request, self.backend, CPU_REF)
        request = request._replace(refusals={moved.name: {self.backend: "moved"}} if moved else {})
        try:
            with running(graph, request, self._registry, checks_shapes=False) as (_, network):
                actual = network.run(copy.deepcopy(feeds_for(graph, inputs)))
            return self.judge(graph, inputs, actual)
        except ArmNNError as error:
            return Judgement(unchecked=[(node, str(error)) for node in graph.nodes])

    def _on_reference(self, graph: Graph, registry: BackendRegistry) -> Any:
        return running(graph, request_for(self._request, CPU_REF, self.backend), registry)


def is_random(node: Node, graph: Graph) -> bool:
    if node.op == "Dropout" and (training := (*node.inputs, None, None)[2]):
        mode = graph.constants.get(training.name)
        return mode is None or bool(mode.any())
    inner = ((each, body) for body in node.bodies.values() for each in body.nodes)
    return node.op in RANDOM_OPERATORS or any(is_random(*each) for each in inner)


def names_made_by(nodes: Iterable[Node]) -> set[str]:
    return {tensor.name for node in nodes for tensor in node.outputs if tensor}


def _random_values(graph: Graph) -> set[str]:
    names: set[str] = set()
    for node in graph.nodes:
        if is_random(node, graph) or any(tensor.name in names for tensor in node.reads):
            names |= names_made_by([node])
    return names
