"""Loads a model's plan, checks its first runs, and replaces a plan that gives wrong answers."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from armnn.backend import Cancellation
from armnn.compile.substitutes import Substitutes
from armnn.errors import ArmNNError, ExecutionError
from armnn.ir.graph import Graph, ModelDescription, TensorInfo
from armnn.ir.plan import Constraints, Exclusion, Placement, Plan, Request
from armnn.ir.plan.records import list_some
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime import BoundPlan, Executor, LoadSettings
from armnn.runtime.loaded_graph import NOTHING_KEPT
from armnn.runtime.recovery import Substitute
from armnn.session.opening import Opening
from armnn.verification.policy import Policy
from armnn.verification.turns import Turns

if TYPE_CHECKING:
    from armnn.verification.checker import Checker

_log = logging.getLogger("armnn")


class PlanFacts(NamedTuple):
    """What describes a plan. The plan itself would keep all weights alive."""

    description: ModelDescription
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    placement: Sequence[Placement]

    @classmethod
    def of(cls, plan: Plan) -> "PlanFacts":
        graph = plan.graph
        return cls(plan.description, graph.inputs, graph.outputs, plan.placement)


class _Loaded(NamedTuple):
    executor: Executor
    facts: PlanFacts
    checker: "Checker | None"  # None once nothing is left to check


class Network:
    """Runs a model on inputs that are known to fit."""

    def __init__(self, opening: Opening, settings: LoadSettings) -> None:
        self._opening: Opening | None = opening  # None once no other plan can be needed
        self._settings = settings
        self._replacing = Turns()
        self._replacements = 0  # since the last run that ended with an answer
        self._reported: set[object] = set()
        self._is_unloaded = False
        with passing_signal_errors():
            self.loaded = self._load(opening)
        try:
            self._conclude(opening)
        except BaseException:
            self.unload()
            raise

    def execute(
        self,
        feeds: Sequence[Any],
        cancellation: Cancellation | None = None,
        outputs: tuple[str, ...] | None = None,
        keep: frozenset[str] = NOTHING_KEPT,
    ) -> Sequence[Any]:
        """Return the outputs. A run in which a check finds a fault is repeated on a new plan."""
        while (opening := self._opening) is not None:
            executor, _, checker = loaded = self.loaded
            if checker is None:
                break
            if checker.faults:
                self._replacing.take(partial(self._replace, opening, loaded), cancellation)
                continue
            shapes = [getattr(feed, "shape", None) for feed in feeds]
            if shapes == checker.checked_input_shapes:  # a shortcut, since recording takes time
                try:
                    return executor.execute(feeds, cancellation, outputs, keep)
                except ArmNNError:
                    if checker.faults:  # another thread is replacing the plan
                        continue
                    raise
            recording, errors = checker.record(cancellation, feeds), []
            try:
                results = executor.execute(feeds, cancellation, outputs, keep, recording.wrap)
                recording.finish(results)
                if outputs is None and recording.is_empty:
                    checker.note_nothing_recorded(shapes)
            except ArmNNError as error:  # often the late effect of a wrong step
                errors.append(error)
            if recording.samples:
                checker.judge(recording.samples, cancellation)
            if checker.faults:
                errors.clear()
            else:
                if recording.samples or self._replacements or not checker.pending:
                    self._conclude(opening)
                if not errors:
                    return results
                raise errors.pop()  # a variable would keep the run's tensors in a cycle
        if opening is not None:
            self._conclude(opening)
        return self.loaded.executor.execute(feeds, cancellation, outputs, keep)

    def unload(self) -> None:
        self._is_unloaded, self._opening = True, None
        executor, facts, checker = self.loaded
        self.loaded = _Loaded(executor, facts, None)
        if checker:
            checker.close()
        executor.unload()

    def _load(self, opening: Opening) -> _Loaded:
        with opening.planner.pool.reusing():
            while True:
                bound = opening.find_plan()
                checker = self._make_checker(opening, bound)
                substitutes = _CheckedSubstitutes(bound, self._settings, opening.policy)
                try:
                    executor = Executor(bound, self._settings, substitutes)
                except ExecutionError as error:
                    opening.note_failed_load(bound.plan, error)
                else:
                    return _Loaded(executor, PlanFacts.of(bound.plan), checker)

    def _make_checker(self, opening: Opening, bound: BoundPlan) -> "Checker | None":
        policy, plan = opening.policy, bound.plan
        if not policy or policy.checked_backends(plan.request).isdisjoint(plan.busy_backends):
            return None
        from armnn.verification.checker import Checker

        checker = Checker(bound, policy, opening.ledger)
        return checker if checker.pending else None

    def _replace(self, opening: Opening, faulty: _Loaded) -> None:
        """Load a plan without the faults. After an interruption, the next run tries again."""
        if self.loaded is not faulty or faulty.checker is None:
            return  # another thread has replaced the plan
        opening.note_moves(faulty.checker.plan, faulty.checker.choose_moves(self._replacements))
        with opening.planner.pool.reusing():
            faulty.executor.unload()  # first, since a device may not hold the weights twice
            self._replacements += 1
            self.loaded = self._load(opening)
        if self._is_unloaded:  # by another thread, meanwhile
            self.unload()

    def _conclude(self, opening: Opening) -> None:
        """Report what the checks have found, and let the model's graph go once they are over."""
        self._replacements = 0
        executor, facts, checker = loaded = self.loaded
        is_over = not (checker and (checker.pending or checker.faults))
        ledger = opening.ledger
        moves = [move for move in ledger.moves.copy() if move not in self._reported]
        warnings = [text for text in ledger.warnings.copy() if text not in self._reported]
        self._reported.update(moves, warnings)
        if is_over and self.loaded is loaded:
            self._opening, self.loaded = None, _Loaded(executor, facts, None)
        for text in (*_describe_moves(moves), *warnings):
            _log.warning("%s", text)
        if fallback_log := self._settings.log:
            for move in moves:
                fallback_log.add_move(move.backend, move.layers or (), move.reason)


class _CheckedSubstitutes(Substitutes):
    """A backend that runs a step in another's place is checked like any other."""

    def __init__(self, bound: BoundPlan, settings: LoadSettings, policy: Policy | None) -> None:
        super().__init__(bound, settings)
        self._policy = policy

    def _load(self, graph: Graph, request: Request, constraints: Constraints) -> Substitute:
        opening = Opening(
            planner=self.planner,
            request=request,
            constraints=constraints,
            graph=graph,
            policy=self._policy,
        )
        return Network(opening, self._settings)


def _describe_moves(moves: Sequence[Exclusion]) -> list[str]:
    """Return one warning for each backend."""
    warnings = []
    for backend in dict.fromkeys(move.backend for move in moves):
        own = [move for move in moves if move.backend == backend]
        layers = list_some([layer for move in own for layer in move.layers or ()])
        more = f" session.fallbacks has all {len(own):,} findings." * (len(own) > 1)
        warnings.append(
            f"Layers {layers} move from backend {backend!r} to the next one for good, since "
            f"{own[0].reason.rstrip('.')}.{more}"
        )
    return warnings
