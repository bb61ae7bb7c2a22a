"""Judges what a backend made of some layers, on the inputs that it got."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import numpy as np

from armnn.backend import Cancellation
from armnn.compile.planner import Planner
from armnn.compile.substitutes import request_for_part
from armnn.errors import ArmNNError, UnsupportedLayerError
from armnn.ir.graph import Graph, Node
from armnn.ir.graph.structure import with_inner_nodes
from armnn.ir.graph.views import layer_of
from armnn.ir.plan import Constraints, Exclusion, Request
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.plugins.registry.backends import replace_factory
from armnn.reference import CpuRefBackend
from armnn.reference.comparison.noise import NoisyRuns
from armnn.reference.comparison.outputs import compare_outputs
from armnn.reference.comparison.tolerance import RANDOM_OPERATORS, Judge, Tolerance, is_float
from armnn.runtime import BackendPool
from armnn.runtime.failures import CancelledError
from armnn.verification.running import LoadedPart, ReferencePool, Values, feeds_for, running

# Neither 8-bit arithmetic nor drift makes an output's relative L2 error as large as this.
_GROSS_ERROR = 0.5
# But behind these, the smallest drift can pick other elements altogether.
_CHOOSING = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "TopK"})


class Standard(NamedTuple):
    """How close to `CpuRef` a result must be."""

    least: Tolerance = Tolerance()  # widens the operators' own tolerance
    stated: Tolerance | None = None  # replaces it
    searches_drift: bool = True  # whether to compile a drifting part again, group by group
    is_low_precision: bool = False  # the user asked for that, so only a gross error is a fault


class Judgement(NamedTuple):
    fault: str | None = None  # words about the first wrong output
    drift: str | None = None  # about one that differs by no more than rounding explains
    is_partial: bool = False  # whether an output depends on random numbers, and was left out
    unchecked: Sequence[tuple[Node, str]] = ()  # layers that CpuRef cannot run, and why


class Referee:
    """Compares one backend with `CpuRef`. The backend itself runs what `CpuRef` cannot."""

    def __init__(
        self,
        backend: str,
        request: Request,
        pool: BackendPool,
        standard: Standard,
        is_from_bytes: bool,
        stop: Cancellation | None,
    ) -> None:
        """With `is_from_bytes`, the backend's parts are compiled to bytes, as in the network."""
        self.backend = backend
        self._request = request_for_part(request)
        self._pool = pool
        self._registry = pool.registry.copy()
        self._registry.set_profiling_service(None)  # the application counts its own runs
        replace_factory(self._registry, CPU_REF, CpuRefBackend)
        self._standard = standard
        self._constraints = Constraints(needs_bytes=is_from_bytes)
        self._stop = stop

    def judge(
        self, graph: Graph, inputs: Values, actual: Values, expected: Values | None = None
    ) -> Judgement:
        """Compute `expected` unless it is given. Raises `ArmNNError` if that cannot be done."""
        if unreferenced := self._find_wholly_unreferenced(graph):
            return Judgement(unchecked=unreferenced)
        feeds, unchecked = feeds_for(graph, inputs), []
        if expected is None:
            with self._on_reference(graph, self._registry) as reference:
                expected = reference.run(feeds)
            by_name = {node.name: node for node in with_inner_nodes(graph.nodes)}
            unchecked = [
                (by_name[placed.layer], placed.declined[CPU_REF])
                for placed in reference.plan.placement
                if placed.backend == self.backend and CPU_REF in placed.declined
                if placed.layer in by_name
            ]
        judge = Judge.for_graph(graph, feeds.values(), *self._standard[:2])
        drawn = _values_behind(graph, lambda node: is_random(node, graph))
        random = {
            name
            for name in drawn.intersection(expected, actual)
            if judge.find_difference(actual[name], expected[name])
        }
        expected = {n: value for n, value in expected.items() if n in actual and n not in random}
        gross = (name for name in expected if _is_grossly_wrong(actual[name], expected[name]))
        if self._standard.is_low_precision:
            expected = {name: expected[name] for name in list(gross)}
        noisy = NoisyRuns(lambda each: self._on_reference(graph, each), self._registry, feeds)
        try:
            found = compare_outputs(actual, expected, judge, noisy)
        except CancelledError:  # no time is left to see whether rounding explains a difference
            chosen = _values_behind(graph, lambda node: node.op in _CHOOSING)
            certain = {name: expected[name] for name in gross if name not in chosen}
            found = compare_outputs(actual, certain, judge)
            if not found.wrong:
                raise
        fault, drift = (
            next((f"its output {name!r} {text}" for name, text in each.items()), None)
            for each in found
        )
        return Judgement(fault, None if fault else drift, bool(random), unchecked)

    def compute(self, graph: Graph, inputs: Values) -> dict[str, Any]:
        """Return the right outputs."""
        with self._on_reference(graph, self._registry) as reference:
            return reference.run(inputs)

    def judge_apart(self, graph: Graph, inputs: Values, moved: Node | None = None) -> Judgement:
        """Have the backend compile and run these layers alone. A failure shows no fault."""
        exclusions = (
            [Exclusion(self.backend, "it is left out on trial", (moved.name,))] if moved else []
        )
        try:
            with self._load(graph, self._registry, (self.backend, CPU_REF), exclusions) as alone:
                actual = alone.run(copy.deepcopy(feeds_for(graph, inputs)))
            return self.judge(graph, inputs, actual)
        except ArmNNError as error:
            return Judgement(unchecked=[(node, str(error)) for node in graph.nodes])

    def _find_wholly_unreferenced(self, graph: Graph) -> list[tuple[Node, str]]:
        """Return every layer with its reason if `CpuRef` runs none, and else nothing."""
        support, found = CpuRefBackend().get_layer_support(), []
        for node in graph.nodes:
            if node.bodies or (answer := support.is_layer_supported(layer_of(graph, node))):
                return []
            found.append((node, str(answer.reason)))
        return found

    def _on_reference(
        self, graph: Graph, registry: BackendRegistry
    ) -> AbstractContextManager[LoadedPart]:
        return self._load(graph, registry, (CPU_REF, self.backend))

    def _load(
        self,
        graph: Graph,
        registry: BackendRegistry,
        listed: tuple[str, str],
        exclusions: Iterable[Exclusion] = (),
    ) -> AbstractContextManager[LoadedPart]:
        if self._stop and self._stop.is_cancelled:
            raise CancelledError
        planner = Planner(ReferencePool(self._pool, registry))
        request = self._request._replace(backends=listed)
        if listed[0] == CPU_REF:  # its options would start the backend even if it gets no layer
            with suppress(UnsupportedLayerError):
                return running(
                    planner.plan(graph, request._replace(backends=(CPU_REF,))), self._stop
                )
        bound = planner.plan(graph, request, self._constraints.adding(exclusions))
        return running(bound, self._stop, accepts_any_shape=listed[0] != CPU_REF)


def _is_grossly_wrong(actual: Any, expected: Any) -> bool:
    if not (isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray)):
        return False
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return True
    if not is_float(expected.dtype):  # a rounding error can change an index or a flag altogether
        return False
    is_finite = np.isfinite(wanted := expected.astype(np.float64))
    error = np.linalg.norm(actual.astype(np.float64)[is_finite] - wanted[is_finite])
    return not error <= _GROSS_ERROR * np.linalg.norm(wanted[is_finite])


def is_random(node: Node, graph: Graph) -> bool:
    if node.op == "Dropout" and (training := (*node.inputs, None, None)[2]):
        mode = graph.constants.get(training.name)
        return mode is None or bool(mode.any())
    inner = ((each, body) for body in node.bodies.values() for each in body.nodes)
    return node.op in RANDOM_OPERATORS or any(is_random(*each) for each in inner)


def names_made_by(nodes: Iterable[Node]) -> set[str]:
    return {tensor.name for node in nodes for tensor in node.outputs if tensor}


def _values_behind(graph: Graph, is_start: Callable[[Node], bool]) -> set[str]:
    """Return the results of some layers, and all values that depend on those."""
    names: set[str] = set()
    for node in graph.nodes:
        if is_start(node) or any(tensor.name in names for tensor in node.reads):
            names |= names_made_by([node])
    return names
