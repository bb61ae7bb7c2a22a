"""Finds the layers of a run whose own results are wrong.

Each step is compared with `CpuRef` on the very inputs that it got, so that an error is not blamed
on the layers that merely pass it on, and rounding errors do not add up from step to step.
"""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from armnn.backend import Cancellation
from armnn.compile.substitutes import load
from armnn.errors import ArmNNError
from armnn.ir.graph import Graph, Node
from armnn.ir.plan import name_layers
from armnn.ir.plan.records import list_some
from armnn.plugins.registry import CPU_REF
from armnn.reference.comparison.tolerance import Tolerance
from armnn.runtime import BackendPool, BoundPlan
from armnn.runtime.failures import CancelledError
from armnn.runtime.inputs import InputReader
from armnn.verification.narrowing import Culprit, Narrower, main_nodes
from armnn.verification.recording import Recording, Sample, StepTable
from armnn.verification.referee import Referee, Standard
from armnn.verification.running import Values, cut_out

_LAYERS_NAMED = 12


@dataclass(frozen=True)
class Finding:
    """What is to be said about some layers on a backend."""

    backend: str
    nodes: Sequence[Node]
    text: str
    cure: Node | None = None  # with this one elsewhere, all of them are right

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(node.op for node in self.nodes)

    @property
    def place(self) -> str:
        if 1 < len(self.nodes) <= _LAYERS_NAMED:
            if len(main := main_nodes(self.nodes)) == 1:
                return f"the quantized group of {main[0]}"
            listed = ", ".join(f"{node.name!r} ({node.op})" for node in self.nodes)
            return f"the layers {listed} together"
        return name_layers(self.nodes)

    def __str__(self) -> str:
        return f"{self.place} on {self.backend}: {self.text}"


@dataclass
class Comparison:
    compared: int = 0  # steps
    wrong: list[Finding] = field(default_factory=list)  # in running order
    drifting: list[Finding] = field(default_factory=list)  # different, as rounding explains
    unchecked: list[Finding] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)
    error: ArmNNError | None = None  # what ended the run early


def describe_unchecked(found: Comparison) -> Iterator[str]:
    """Yield a warning for each backend that has layers which could not be compared."""
    for backend in dict.fromkeys(finding.backend for finding in found.unchecked):
        own = [finding for finding in found.unchecked if finding.backend == backend]
        layers = [node.name for finding in own for node in finding.nodes]
        yield (
            f"Layers {list_some(layers)} on backend {backend!r} are unchecked. "
            f"For {own[0].place}: {own[0].text.rstrip('.')}."
        )


def compare_steps(
    bound: BoundPlan,
    inputs: Values,
    least: Tolerance = Tolerance(),  # noqa: B008
    stated: Tolerance | None = None,
) -> Comparison:
    """Load a plan, run it on a copy of the inputs, and compare each step that is not `CpuRef`'s."""
    plan, table, pool = bound.plan, StepTable(bound.plan), bound.backends.pool
    comparer = Comparer(table, pool, Standard(least, stated))
    found, graph = comparer.found, plan.graph
    watched = {number for number, (_, step) in enumerate(table.rows) if step.backend != CPU_REF}
    recording = Recording(table, watched, lambda number, shapes: True, comparer.judge_all)
    executor = load(bound)
    with pool.reusing():
        try:
            reader = InputReader(
                graph.inputs, optional=plan.description.inputs, checks_symbols=False
            )
            feeds = copy.deepcopy(reader.read(inputs))
            try:
                results = executor.execute(feeds, wrap=recording.wrap)
            except ArmNNError as error:  # often the late effect of a wrong step
                found.error = error
            else:
                recording.finish(results)
                found.outputs = dict(zip([t.name for t in graph.outputs], results, strict=True))
        finally:
            executor.unload()
        comparer.judge_all(recording.samples)
    return found


class Comparer:
    """Judges the samples of one run, and collects the findings."""

    def __init__(
        self,
        table: StepTable,
        pool: BackendPool,
        standard: Standard,
        stop: Cancellation | None = None,
        low_precision: Collection[str] = (),
    ) -> None:
        """`low_precision` has the backends whose options give up precision."""
        self.found = Comparison()
        self._table = table
        self._pool = pool
        self._standard = standard
        self._stop = stop
        self._low_precision = low_precision
        self._referees: dict[tuple[str, bool], Referee] = {}
        self._settled: set[int] = set()  # found wrong or beyond checking, in an earlier round

    def judge_all(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_complete:
                self.judge(sample)
            elif sample.steps_seen:
                text = "another backend had to run some of it"
                self.found.unchecked.append(self.finding_about(sample, text))

    def judge(self, sample: Sample, expected: Values | None = None) -> bool:
        """Tell whether the sample shows no fault. Raises `CancelledError` if stopped undecided."""
        found, first = self.found, sample.steps[0]
        wrong, unchecked = len(found.wrong), len(found.unchecked)
        if sample.misconduct and first not in self._settled:
            found.wrong.append(self.finding_about(sample, sample.misconduct))
        elif first not in self._settled:
            graph, step = self._table.rows[first]
            nodes = self._nodes_of(sample)
            referee = self._referee(step.backend, is_from_bytes=step.compiled is not None)
            is_whole = graph is self._table.plan.graph and len(nodes) == len(graph.nodes)
            try:
                part = cut_out(graph, nodes, graph.outputs_of(nodes))
                self._judge(referee, part, sample.values, expected if is_whole else None)
            except ArmNNError as error:
                found.unchecked.append(self.finding_about(sample, str(error)))
        if len(found.wrong) > wrong or len(found.unchecked) > unchecked:
            self._settled.add(first)
        return len(found.wrong) == wrong

    def finding_about(self, sample: Sample, text: str) -> Finding:
        return Finding(self._table.rows[sample.steps[0]][1].backend, self._nodes_of(sample), text)

    def _nodes_of(self, sample: Sample) -> Sequence[Node]:
        rows = self._table.rows
        origins = {node for number in sample.steps for node in rows[number][1].origins}
        return sorted(origins, key=rows[sample.steps[0]][0].positions.__getitem__)

    def _referee(self, backend: str, is_from_bytes: bool) -> Referee:
        if (backend, is_from_bytes) not in self._referees:
            standard = self._standard._replace(is_low_precision=backend in self._low_precision)
            self._referees[backend, is_from_bytes] = Referee(
                backend, self._table.plan.request, self._pool, standard, is_from_bytes, self._stop
            )
        return self._referees[backend, is_from_bytes]

    def _judge(
        self, referee: Referee, part: Graph, values: Values, expected: Values | None
    ) -> None:
        found, backend = self.found, referee.backend
        if missing := [tensor.name for tensor in part.inputs if tensor.name not in values]:
            raise ArmNNError(f"the backend's rewrite does not read {missing[0]!r}")
        inputs = {tensor.name: values[tensor.name] for tensor in part.inputs}
        fault, drift, is_partial, unchecked = referee.judge(part, inputs, values, expected)
        found.compared += len(unchecked) < len(part.nodes)
        culprits, reasons = list[Culprit](), dict(unchecked)
        hides_faults = is_partial or (drift and self._standard.searches_drift)
        if len(part.nodes) > 1 and (fault or hides_faults):
            narrower = Narrower(part, inputs, referee)
            try:
                if narrower.has_sections:
                    culprits += narrower.search_sections()
                if fault and not culprits:
                    culprits += narrower.search()
            except CancelledError:  # with no time left to narrow a fault down, all layers move
                if not (fault or culprits):
                    raise
            reasons |= narrower.unchecked
        found.unchecked += [
            Finding(backend, [node], f"CpuRef cannot run it ({text.rstrip('.')})")
            for node, text in reasons.items()
        ]
        found.wrong += [Finding(backend, *culprit) for culprit in culprits]
        if fault and not culprits:
            found.wrong.append(Finding(backend, part.nodes, fault))
        elif drift and not culprits:
            found.drifting.append(Finding(backend, part.nodes, drift))
