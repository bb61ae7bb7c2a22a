"""Judges what a backend made of some layers, on the inputs that it got."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from armnn.errors import ArmNNError
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.plan import Request
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.plugins.registry.backends import replace_factory
from armnn.reference import CpuRefBackend
from armnn.reference.comparison.rounding import NoisyReference, is_within_rounding
from armnn.reference.comparison.tolerance import RANDOM_OPERATORS, Judge, Tolerance
from armnn.verification.running import Values, feeds_for, request_for, running

_NOISY_RUNS = 8  # at most: they end as soon as they explain the result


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
        judge = Judge.for_graph(graph, feeds_for(graph, inputs).values(), self._least, self._stated)
        differences = {
            name: f"its output {name!r} {difference}"
            for name in expected
            if name in actual
            and (difference := judge.find_difference(actual[name], expected[name]))
        }
        random = _random_values(graph).intersection(differences)
        differences = {name: text for name, text in differences.items() if name not in random}
        unexplained = list(differences)
        if unexplained and not self._stated:
            for noisy in self._noisy_runs(graph, inputs):
                unexplained = [
                    name
                    for name in unexplained
                    if not is_within_rounding(
                        actual[name], expected[name], [each[name] for each in noisy]
                    )
                ]
                if not unexplained:
                    break
        fault = differences[unexplained[0]] if unexplained else None
        drift = None if fault else next(iter(differences.values()), None)
        return Judgement(fault, drift, bool(random), unchecked)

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

    def _noisy_runs(self, graph: Graph, inputs: Values) -> Iterator[list[Values]]:
        """Yield the outputs so far, after each two runs."""
        reference, registry = NoisyReference(), self._registry.copy()
        replace_factory(registry, CPU_REF, lambda: reference)
        outputs: list[Values] = []
        with self._on_reference(graph, registry) as (_, network):
            for reference.draw in range(_NOISY_RUNS):
                try:
                    outputs.append(network.run(feeds_for(graph, inputs)))
                except ArmNNError:  # the noise has changed a size, or an index
                    continue
                if reference.draw % 2:
                    yield outputs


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
