"""Runs one case on the backend and judges it. This happens in the child process."""

import copy
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from armnn.errors import ArmNNError, UnsupportedLayerError, describe
from armnn.ir.plan.file import read_plan
from armnn.plugins.registry import CPU_REF, BackendRegistry
from armnn.reference.comparison.noise import UndefinedResultError
from armnn.runtime import BackendPool, Fallback
from armnn.runtime.selection import started_alone
from armnn.session import OptimizedNetwork, Session, optimize
from armnn.session.optimized import compile_faults_of, plan_of, take_bound_plan
from armnn.testing.behaviour import (
    LaterRunError,
    Run,
    check_clashing_sizes,
    check_later_runs,
    check_two_networks,
    raising_breaks,
    run_on_copies,
)
from armnn.testing.capabilities import find_capabilities, layers_on
from armnn.testing.cases import Case
from armnn.testing.expectations import Expectations, UnusableCaseError
from armnn.testing.generation.graphs import RandomGraph
from armnn.testing.inferred_types import check_inferred_types, find_inferred_types
from armnn.testing.jobs import BackendUnderTest, Job, Values
from armnn.testing.node_cases import NodeCase
from armnn.testing.outcomes import BrokenRuleError, KitRule, Outcome, Status
from armnn.verification.comparing import compare_steps

_AROUND_A_GROUP = ("DequantizeLinear", "QuantizeLinear")


class _FallbackObserver:
    def __init__(self) -> None:
        self.fallbacks: list[Fallback] = []

    def on_fallback(self, fallback: Fallback) -> None:
        self.fallbacks.append(fallback)


class Examination:
    """`if_killed` receives the outcome to report if the process dies from then on."""

    def __init__(
        self,
        backend: BackendUnderTest,
        registry: BackendRegistry,
        job: Job,
        if_killed: Callable[[Outcome], None],
    ) -> None:
        self._backend = backend
        self._registry = registry
        self._job = job
        self._if_killed = if_killed
        self._observer = _FallbackObserver()
        self._so_far = Outcome(Status.PASSED)

    def run(self) -> Outcome:
        try:
            return self._judge()
        except (UnusableCaseError, UndefinedResultError) as error:
            if isinstance(self._job.source, Case):
                return self._failure(KitRule.USABLE_CASE, str(error))
            return replace(self._so_far, status=Status.SKIPPED, text=str(error))
        except BrokenRuleError as error:
            return self._failure(error.rule, str(error), error.__cause__)
        except ArmNNError as error:
            return self._failure(KitRule.NO_ERROR, str(error), error)

    def _failure(self, rule: KitRule, text: str, error: BaseException | None = None) -> Outcome:
        details = "".join(traceback.format_exception(error.__cause__ or error)) if error else ""
        return replace(self._so_far, status=Status.WRONG, rule=rule, text=text, details=details)

    def _judge(self) -> Outcome:
        id = self._backend.id
        self._expectations = Expectations(self._job, self._backend.tolerance, self._registry)
        self._if_killed(Outcome(Status.WRONG))
        if self._job.saved_network:
            return self._run_saved(self._job.saved_network)
        try:
            network = self._optimize()
        except UnsupportedLayerError as error:
            return Outcome(Status.DECLINED, text=str(error))
        faults, compile_failures = compile_faults_of(network)
        failures = {op: reason for backend, op, reason in compile_failures if backend == id}
        operators = self._operators_on_backend(network)
        self._so_far = Outcome(Status.PASSED, operators, not_compiled=tuple(failures.items()))
        if faults:
            raise BrokenRuleError(KitRule.INTERFACE, faults[0].removeprefix(f"{id}: "))
        if not operators:
            status = Status.NOT_COMPILED if failures else Status.DECLINED
            # Why a quantized group is declined is said of its operator.
            layers = sorted(network.placement, key=lambda layer: layer.op in _AROUND_A_GROUP)
            reasons = [*failures.values(), *(layer.declined.get(id) for layer in layers)]
            return replace(self._so_far, status=status, text=next(filter(None, reasons), ""))
        self._exercise(network)
        return self._passed_unless_declined(network)

    def _operators_on_backend(self, network: OptimizedNetwork | Session) -> tuple[str, ...]:
        placed = (layer.op for layer in network.placement if layer.backend == self._backend.id)
        return tuple(dict.fromkeys(placed))

    def _passed_unless_declined(self, network: OptimizedNetwork) -> Outcome:
        for fallback in self._observer.fallbacks:
            if cause := fallback.error and fallback.error.__cause__:
                text = f"it declined a run only after an error: {describe(cause)}"
                raise BrokenRuleError(KitRule.NO_ERROR, text) from cause
        if fallbacks := self._observer.fallbacks:
            return replace(self._so_far, status=Status.RUN_DECLINED, text=str(fallbacks[0].error))
        seen = frozenset(find_capabilities(self._backend.id, plan_of(network)))
        return replace(self._so_far, capabilities=seen)

    def _exercise(self, network: OptimizedNetwork) -> None:
        first, later, clash = self._prepare_runs()
        self._check_inference(network, first)
        with self._open(network) as session:
            outputs = self._check_alone(session, first)
            if clash is not None:
                check_clashing_sizes(session, clash)
            try:
                check_later_runs(session, outputs, first, later)
            except LaterRunError as error:
                session.close()
                self._check_whether_wrong_alone([first, *later], error.run)
                raise
        if not self._job.thorough:
            if isinstance(self._job.source, RandomGraph):  # an engine's export may break a fusion
                self._so_far = replace(self._so_far, saved_network=self._save(network))
            return
        second = later[0]
        if second is first:  # the next outputs are unknown, but other runs must not change them
            inputs = self._expectations.inputs()[1]
            with self._open_again() as session:
                second = replace(first, inputs=inputs, expected=session.run(inputs))
        check_two_networks(self._open_again, first, second)
        threaded = first.find_difference(second.expected) is not None
        self._so_far = replace(self._so_far, threaded=threaded, saved_network=self._save(network))

    def _check_inference(self, network: OptimizedNetwork, run: Run) -> None:
        id, plan = self._backend.id, plan_of(network)
        layers = layers_on(id, plan)
        if all(node.schema for _, node in layers):
            return
        with started_alone(id, BackendPool(self._registry), {id: self._backend.options}) as backend:
            inferred = find_inferred_types(backend, layers)

        def compute(names: list[str]) -> Values:
            with self._open(self._optimize(outputs=names)) as session:
                return session.run(copy.deepcopy(run.inputs))

        if inferred:
            check_inferred_types(inferred, plan.graph, run.inputs, compute)

    def _prepare_runs(self) -> tuple[Run, list[Run], Values | None]:
        self._if_killed(replace(self._so_far, status=Status.SKIPPED))  # by CpuRef
        runs = self._expectations.prepare_runs()
        self._if_killed(replace(self._so_far, status=Status.WRONG))
        return runs

    def _check_alone(self, session: Session, run: Run) -> Values:
        """Check the first run of a network."""
        try:
            outputs = run_on_copies(session, run.inputs)
            if difference := run.find_difference(outputs):
                raise BrokenRuleError(KitRule.RIGHT_RESULT, difference)
        except (ArmNNError, BrokenRuleError):
            self._blame_a_step(run)
            raise
        return outputs

    def _check_whether_wrong_alone(self, runs: Sequence[Run], run: Run) -> None:
        """A later run that also fails as the first of a new network is no sign of instability."""
        before = self._so_far
        self._so_far = replace(before, failed_run=[each is run for each in runs].index(True))
        with self._open(self._optimize()) as session:
            self._check_alone(session, run)
        self._so_far = before

    def _blame_a_step(self, run: Run) -> None:
        """Narrow a failure down to one step, or to `CpuRef`, if that is possible."""
        network, judge = self._optimize(), run.judge
        if len(list(plan_of(network).schedule.walk())) < 2:
            return
        bound = take_bound_plan(network)
        assert bound
        comparison = compare_steps(bound, run.inputs, judge.least, judge.stated)
        own = [finding for finding in comparison.wrong if finding.backend == self._backend.id]
        if own:
            self._so_far = replace(self._so_far, operators=tuple(dict.fromkeys(own[0].operators)))
            raise BrokenRuleError(KitRule.RIGHT_RESULT, str(own[0])) from None
        if isinstance(self._job.source, NodeCase) and len(plan_of(network).busy_backends) > 1:
            with self._expectations.on_reference() as reference:
                difference = run.find_difference(reference.run(run.inputs))
            if difference:
                raise UnusableCaseError(f"on CpuRef alone, {difference}")

    def _save(self, network: OptimizedNetwork) -> Path | None:
        if not any(step.kind == "compiled" for _, step in plan_of(network).schedule.walk()):
            return None
        path = self._backend.scratch_folder / f"{uuid.uuid4().hex}.armnn"
        with raising_breaks(KitRule.SAVED_NETWORK, "when it was saved"):
            network.save(path)
        # An engine's `compile_and_load` may work where its `compile` does not.
        for before, after in zip(network.placement, read_plan(path).placement, strict=False):
            if before.backend != after.backend and (reason := after.declined.get(before.backend)):
                raise BrokenRuleError(KitRule.SAVED_NETWORK, f"when it was saved, {reason}")
        return path

    def _run_saved(self, path: Path) -> Outcome:
        rule, when = KitRule.SAVED_NETWORK, "from a saved network in a new process"
        with raising_breaks(rule, when):
            session = self._open(path)
        with session:
            self._so_far = Outcome(Status.PASSED, self._operators_on_backend(session))
            first, later, _ = self._prepare_runs()
            for run in (first, *later):
                run.check(session, rule, when)
        return self._so_far

    def _optimize(
        self, *, import_enabled: bool = True, outputs: Sequence[str] | None = None
    ) -> OptimizedNetwork:
        id = self._backend.id
        return optimize(
            self._expectations.model,
            [id, CPU_REF],
            registry=self._registry,
            options={id: self._backend.options},
            import_enabled=import_enabled,
            outputs=outputs,
            strict=True,
        )

    def _open(self, network: OptimizedNetwork | Path, *, profile: bool = False) -> Session:
        return Session(
            network,
            registry=self._registry,
            strict=True,
            profile=profile,
            observers=[self._observer],
            verify=False,
        )

    def _open_again(self) -> Session:
        """Load with copies and profiling, which reach other parts of a backend."""
        return self._open(self._optimize(import_enabled=False), profile=True)
