"""The runs of a case: their inputs, the expected outputs, and the tolerance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from armnn.compile.formats import load_model
from armnn.compile.formats.model import graph_of
from armnn.errors import ArmNNError, ExecutionError, InvalidArgumentError
from armnn.ir.graph import Graph, TensorInfo
from armnn.ir.graph.structure import with_inner_nodes
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.reference.comparison.noise import Noise, NoisyRuns
from armnn.reference.comparison.tolerance import (
    RANDOM_OPERATORS,
    Judge,
    Tolerance,
    stated_tolerance,
)
from armnn.runtime.inputs import InputReader
from armnn.session import Session
from armnn.testing.behaviour import Run
from armnn.testing.cases import LongCase
from armnn.testing.jobs import Generated, Job, Values
from armnn.testing.node_cases import NodeCase


class UnusableCaseError(Exception):
    """The case itself, or `CpuRef`, is at fault."""


class Expectations:
    """Builds a job's case. Nothing here touches the backend under test."""

    def __init__(self, job: Job, least: Tolerance, registry: BackendRegistry) -> None:
        self._job = job
        self._least = least
        self._registry = registry
        self._case = job.build()
        try:
            self.model = load_model(self._case.model)
        except ArmNNError as error:
            raise UnusableCaseError(str(error)) from error

    def inputs(self) -> list[Values]:
        """Return the inputs of each run."""
        first = _converted(self._graph.inputs, self._case.inputs, "inputs")
        later = self._job.later_inputs(self._case, first)
        return [first, *(_converted(self._graph.inputs, each, "inputs") for each in later)]

    def prepare_runs(self) -> tuple[Run, list[Run], Values | None]:
        """Return the first run, the later ones, and inputs that must be refused."""
        case, runs = self._case, self.inputs()
        if (expected := case.expected) is not None:
            if not isinstance(self._job.source, NodeCase):
                # Only the type is converted: a wrong shape may be the backend's.
                outputs = [replace(tensor, shape=None) for tensor in self._graph.outputs]
                expected = _converted(outputs, expected, "expected outputs")
            first = Run(runs[0], expected, self._judge(runs[0]))
            return first, [first], None
        clash = case.clashing_inputs if isinstance(case, LongCase) else None
        with self.on_reference() as reference:
            first, *later = (self._run_of(inputs, reference.run(inputs)) for inputs in runs)
            return first, later, clash if clash and _is_refused(reference, clash) else None

    @contextmanager
    def on_reference(self) -> Iterator[Session]:
        try:
            with self._load_on_reference(self._registry) as session:
                yield session
        except ArmNNError as error:
            raise UnusableCaseError(
                f"it gives no expected outputs, and CpuRef cannot compute them. {error}"
            ) from error

    @cached_property
    def _graph(self) -> Graph:
        return graph_of(self.model, {})

    def _run_of(self, inputs: Values, expected: Values) -> Run:
        judge = self._judge(inputs)
        if len(judge.operators) < 2 or judge.stated or not judge.by_value:
            return Run(inputs, expected, judge)
        noise = Noise.strict(
            self._least.rtol, rejects_undefined=isinstance(self._job.source, Generated)
        )
        noisy = NoisyRuns(self._load_on_reference, self._registry, inputs, noise)
        return Run(inputs, expected, judge, noisy)

    def _judge(self, inputs: Values) -> Judge:
        case, source, least = self._case, self._job.source, self._least
        operators = [node.op for node in with_inner_nodes(self._graph.nodes)]
        by_value = RANDOM_OPERATORS.isdisjoint(operators)
        if isinstance(source, NodeCase):
            least = Tolerance(max(least.rtol, source.rtol), max(least.atol, source.atol))
            by_value = not source.random
        stated = stated_tolerance(case.rtol, case.atol)
        judge = Judge.for_graph(self._graph, inputs.values(), least, stated)
        return judge if by_value else replace(judge, by_value=False)

    def _load_on_reference(self, registry: BackendRegistry) -> Session:
        return Session(self.model, [CPU_REF], registry=registry, cache=False)


def _is_refused(reference: Session, inputs: Values) -> bool:
    try:
        reference.run(inputs)
    except ExecutionError:
        return True
    return False


def _converted(tensors: Sequence[TensorInfo], values: Values, what: str) -> Values:
    try:
        read = InputReader(tensors).read(values)
    except InvalidArgumentError as error:
        raise UnusableCaseError(f"its {what} do not fit its model. {error}") from error
    return {tensor.name: value for tensor, value in zip(tensors, read, strict=True)}
