"""Runs one case on the backend and judges it. This happens in the child process."""

import copy
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn.errors import ArmNNError, InvalidArgumentError, UnsupportedLayerError
from armnn.formats import load_model
from armnn.graph import TensorInfo
from armnn.plan import Plan
from armnn.registry import CPU_REF, BackendRegistry
from armnn.runtime import LoadedNetwork
from armnn.runtime.inputs import InputReader
from armnn.session import OptimizedNetwork, optimize
from armnn.testing.behaviour import Run, Values, check_later_runs, check_two_networks, run_on_copies
from armnn.testing.cases import Case
from armnn.testing.generation import Generated
from armnn.testing.networks import loaded
from armnn.testing.node_cases import RANDOM_OPERATORS, NodeCase
from armnn.testing.outcomes import BrokenRuleError, Outcome, Rule, Status
from armnn.testing.stepwise import compare_steps
from armnn.testing.tolerance import Judge, Tolerance, is_float, stated_tolerance


@dataclass(frozen=True)
class Subject:
    """The backend under test."""

    id: str
    options: Mapping[str, Any]
    tolerance: Tolerance


@dataclass(frozen=True)
class Job:
    source: Case | NodeCase | Generated
    thorough: bool = False  # with several networks and threads too, which takes longer

    def build(self) -> Case:
        source = self.source
        if isinstance(source, NodeCase):
            names = [value.name for value in source.model.graph.output]
            expected = dict(zip(names, source.expected, strict=True))
            return Case(source.model, source.inputs, expected, name=source.name)
        return source.build() if isinstance(source, Generated) else source

    def next_inputs(self, inputs: Values) -> Values:
        if isinstance(self.source, Generated):
            return self.source.other_inputs()
        if isinstance(self.source, Case) and self.source.next_inputs is not None:
            return self.source.next_inputs
        name, first = next(iter(inputs.items()), ("", None))
        if not isinstance(first, np.ndarray):
            return inputs
        # In ONNX's cases, integers may be a shape or the like, which the rest must fit.
        is_data = is_float(first.dtype) or isinstance(self.source, Case)
        return {**inputs, name: np.roll(first, 1)} if is_data else inputs


class _UnusableCaseError(Exception):
    """The case itself, or `CpuRef`, is at fault."""


class Trial:
    """`foresee` is told the outcome that holds should the process die from then on."""

    def __init__(
        self,
        subject: Subject,
        registry: BackendRegistry,
        job: Job,
        foresee: Callable[[Outcome], None],
    ) -> None:
        self._subject = subject
        self._registry = registry
        self._job = job
        self._foresee = foresee
        self._operators: tuple[str, ...] = ()

    def run(self) -> Outcome:
        try:
            return self._judge()
        except _UnusableCaseError as error:
            if isinstance(self._job.source, Case):
                return self._failure(Rule.USABLE_CASE, str(error))
            return Outcome(Status.SKIPPED, self._operators, text=str(error))
        except BrokenRuleError as error:
            return self._failure(error.rule, str(error), error.__cause__)
        except ArmNNError as error:
            return self._failure(Rule.NO_ERROR, str(error), error)

    def _failure(self, rule: Rule, text: str, error: BaseException | None = None) -> Outcome:
        details = "".join(traceback.format_exception(error.__cause__ or error)) if error else ""
        return Outcome(Status.WRONG, self._operators, rule, text, details)

    def _judge(self) -> Outcome:
        self._case = self._job.build()
        try:
            self._model = load_model(self._case.model)
        except ArmNNError as error:
            raise _UnusableCaseError(str(error)) from error
        self._foresee(Outcome(Status.WRONG))
        try:
            network = self._optimize()
        except UnsupportedLayerError as error:
            return Outcome(Status.DECLINED, text=str(error))
        faults, id = network._interface_faults, self._subject.id
        self._operators = tuple(dict.fromkeys(p.op for p in network.placement if p.backend == id))
        if faults:
            raise BrokenRuleError(Rule.INTERFACE, faults[0].removeprefix(f"{id}: "))
        if not self._operators:
            return Outcome(
                Status.DECLINED, text=next((p.declined[id] for p in network.placement), "")
            )
        return self._exercise(network)

    def _exercise(self, optimized: OptimizedNetwork) -> Outcome:
        plan = optimized._plan
        inputs = self._read(plan, self._case.inputs)
        next_inputs = self._read(plan, self._job.next_inputs(inputs))
        if self._case.expected is None:
            expected, next_expected = self._run_reference(inputs, next_inputs)
            first = self._run_of(plan, inputs, expected)
            second = self._run_of(plan, next_inputs, next_expected)
        else:
            first = second = self._run_of(plan, inputs, self._read_expected(plan))
        self._foresee(Outcome(Status.WRONG, self._operators))

        with loaded(optimized) as network:
            outputs = self._first_outputs(network, plan, first)
            check_later_runs(network, outputs, first, second)
        if not self._job.thorough:
            return Outcome(Status.PASSED, self._operators)
        if second is first:  # nobody knows the next outputs, but they must not depend on company
            with self._load_again() as network:
                second = self._run_of(plan, next_inputs, network.run(next_inputs))
        check_two_networks(self._load_again, first, second)
        threaded = first.find_difference(second.expected) is not None
        return Outcome(Status.PASSED, self._operators, threaded=threaded)

    def _first_outputs(self, network: LoadedNetwork, plan: Plan, first: Run) -> Values:
        try:
            outputs = run_on_copies(network, first.inputs)
            if difference := first.find_difference(outputs):
                raise BrokenRuleError(Rule.RIGHT_RESULT, difference)
        except (ArmNNError, BrokenRuleError):
            if len(list(plan.schedule.walk())) > 1:
                self._blame_a_step(plan, first)
            raise
        return outputs

    def _blame_a_step(self, plan: Plan, first: Run) -> None:
        """Narrow a failure down to one step, or to `CpuRef`, if that is possible."""
        judge = first.judge
        fresh = self._optimize()
        comparison = compare_steps(fresh, copy.deepcopy(first.inputs), judge.least, judge.stated)
        own = [finding for finding in comparison.off if finding.backend == self._subject.id]
        if own:
            self._operators = tuple(dict.fromkeys(own[0].operators))
            raise BrokenRuleError(Rule.RIGHT_RESULT, str(own[0])) from None
        is_shared = isinstance(self._job.source, NodeCase) and len(plan.busy_backends) > 1
        if is_shared and (difference := first.find_difference(*self._run_reference(first.inputs))):
            raise _UnusableCaseError(f"on CpuRef alone, {difference}")

    def _optimize(self, *, import_enabled: bool = True) -> OptimizedNetwork:
        id = self._subject.id
        return optimize(
            self._model,
            [id, CPU_REF],
            registry=self._registry,
            options={id: self._subject.options},
            import_enabled=import_enabled,
            strict=True,
        )

    def _load_again(self) -> AbstractContextManager[LoadedNetwork]:
        """Load with copies and profiling, which reach other parts of a backend."""
        return loaded(self._optimize(import_enabled=False), profile=True)

    def _run_reference(self, *runs: Values) -> list[Values]:
        self._foresee(Outcome(Status.SKIPPED, self._operators))
        try:
            with loaded(optimize(self._model, [CPU_REF], registry=self._registry)) as network:
                return [network.run(inputs) for inputs in runs]
        except ArmNNError as error:
            raise _UnusableCaseError(
                f"it gives no expected outputs, and CpuRef cannot compute them. {error}"
            ) from error

    def _run_of(self, plan: Plan, inputs: Values, expected: Values) -> Run:
        case, source, least = self._case, self._job.source, self._subject.tolerance
        operators = [node.op for node in plan.graph.nodes]
        judge = Judge(operators, [*inputs.values(), *plan.graph.constants.values()], least)
        if isinstance(source, NodeCase):
            least = Tolerance(max(least.rtol, source.rtol), max(least.atol, source.atol))
            judge = replace(judge, least=least, by_value=not source.random)
        else:
            judge = replace(judge, by_value=RANDOM_OPERATORS.isdisjoint(operators))
        return Run(inputs, expected, replace(judge, stated=stated_tolerance(case.rtol, case.atol)))

    def _read_expected(self, plan: Plan) -> Values:
        expected = self._case.expected or {}
        if isinstance(self._job.source, NodeCase):
            return expected
        # Only the type is converted: a wrong shape may be the backend's.
        outputs = [replace(tensor, shape=None) for tensor in plan.graph.outputs]
        return _converted(outputs, expected, "expected outputs")

    def _read(self, plan: Plan, inputs: Values) -> Values:
        return _converted(plan.graph.inputs, inputs, "inputs")


def _converted(tensors: Sequence[TensorInfo], values: Values, what: str) -> Values:
    try:
        read = InputReader(tensors).read(values)
    except InvalidArgumentError as error:
        raise _UnusableCaseError(f"its {what} do not fit its model. {error}") from error
    return {tensor.name: value for tensor, value in zip(tensors, read, strict=True)}
