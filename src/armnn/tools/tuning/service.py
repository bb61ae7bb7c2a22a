"""The child process, which compiles, times and verifies one candidate at a time."""

import copy
import logging
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from armnn.backend.traits import traits_of
from armnn.compile.formats import Model, load_model
from armnn.compile.planner import Planner
from armnn.errors import BackendUnavailableError
from armnn.ir.plan import Constraints, Exclusion, Plan, Request
from armnn.ir.plan.file import plan_to_bytes
from armnn.plugins.processes.service import Service
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.runtime import BoundPlan
from armnn.runtime.profiling import own_times
from armnn.runtime.selection import started_alone
from armnn.session import LoadedNetwork
from armnn.session.arguments import Environment
from armnn.session.opening import Opening, StoredPlan
from armnn.tools.timing import time_runs
from armnn.tools.tuning.candidates import PlacedLayer, Split, StepTime
from armnn.tools.tuning.verifying import Values, Verdict, verify
from armnn.verification.ledger import Ledger
from armnn.workers import Worker
from armnn.workers.inside.finding import find_installed

_PROFILE_SECONDS = 0.2
_PROFILED_ROUNDS = 6
_TURN_SECONDS = 0.06
_LONG_ROUND_SECONDS = 0.25  # a round this long needs no warm-up run before it
_IDLE_CHECK_SECONDS, _IDLE_CHECKS = 0.004, 50


class Task(NamedTuple):
    """What all candidates have in common."""

    model: Path | Model
    samples: Sequence[Mapping[str, Any]]
    workers: Mapping[str, Worker]
    distributions: Mapping[str, str | None]  # of the backends that a new interpreter can load


class FirstRuns(NamedTuple):
    answers: list[dict[str, Any]]
    steps: Sequence[StepTime]
    seconds: float  # of the fastest round over all samples


class CandidateService(Service):
    """The host calls `prepare` once, and begins each candidate with `compile` and `run_first`."""

    _plan: Plan

    def __init__(self, inherited: tuple[Task, BackendRegistry] | None = None) -> None:
        """A service that is no new interpreter inherits the host's own task and backends."""
        self._inherited = inherited
        self._unloaded: BoundPlan | None = None
        self._network: LoadedNetwork | None = None
        self._is_warm = False
        self._round_seconds = 0.0

    def handle(self, method: str, arguments: Sequence[Any]) -> Any:
        logger, silencer = logging.getLogger("armnn"), logging.NullHandler()
        logger.addHandler(silencer)
        try:
            return super().handle(method, arguments)
        finally:
            logger.removeHandler(silencer)
            _wait_until_idle()

    def prepare(self, task: Task | None) -> None:
        given = self._inherited if task is None else (task, backend_registry())
        assert given is not None
        self._task, self._registry = given
        self._model = load_model(self._task.model)

    def wait_until_ready(self) -> None:
        """Do nothing. The host calls this so that no candidate is charged with the start-up."""

    def compile(self, request: Request, exclusions: tuple[Exclusion, ...]) -> Split:
        for id in self._task.distributions.keys() & set(request.backends):
            with suppress(BackendUnavailableError):  # `started_alone` below gives the reason
                find_installed(id, self._task.distributions[id])
        # As bytes, so that what is timed and verified is the very thing that is saved.
        constraints = Constraints(exclusions, needs_bytes=True)
        workers = {id: each for id, each in self._task.workers.items() if id in request.backends}
        planner = self._planner = Planner(Environment(self._registry, workers).create_pool())
        with planner.pool.reusing():
            with started_alone(request.backends[0], planner.pool, request.options):
                pass  # if it were skipped, the next backend would be timed in its name
            opening = Opening(
                planner=planner, request=request, constraints=constraints, model=self._model
            )
            bound = opening.find_plan()
        plan = self._plan = bound.plan
        self._unloaded = bound
        traits = {id: traits_of(bound.backends.start(id)) for id in plan.busy_backends}
        return Split(
            {placed.layer: PlacedLayer(placed.op, placed.backend) for placed in plan.placement},
            {id: dict(each.tuning_options) for id, each in traits.items()},
            {id: dict(each.low_precision_options) for id, each in traits.items()},
            frozenset(id for id in traits if plan.targets[id] is not None),
            frozenset(id for placed in plan.placement for id in placed.declined),
        )

    def run_first(self, least_rounds: int) -> FirstRuns:
        """Return the answers to the samples, and the time of each step if there are several."""
        steps = [step for _, step in self._plan.schedule.walk()]
        if len(steps) <= 1:
            (seconds,), answers = time_runs(partial(self._run, self._timed_network()), 0, most=1)
            self._is_warm = True
            return FirstRuns(answers, [StepTime(s.backend, s.layers, 0) for s in steps], seconds)
        rounds: list[Counter[tuple[str, tuple[str, ...]]]] = []

        first_answers: list[dict[str, Any]] = []

        def run_profiled() -> None:
            profile = network.profile
            assert profile
            profile.clear()
            answers = self._run(network)
            first_answers[:] = first_answers or answers
            rounds.append(Counter())
            for event in own_times(profile.events):
                if event.kind == "workload":
                    rounds[-1][event.backend, event.layers] += event.duration_ns

        with self._profiled_network() as network:
            durations, _ = time_runs(
                run_profiled, _PROFILE_SECONDS, least=least_rounds, most=_PROFILED_ROUNDS
            )
        times = [StepTime(*step, min(each[step] for each in rounds) / 1e9) for step in rounds[-1]]
        return FirstRuns(first_answers, times, min(durations))

    def take_turn(self) -> float:
        """Return the seconds that all samples take together."""
        network = self._timed_network()
        samples = copy.deepcopy(self._task.samples)

        def run_all() -> None:
            for sample in samples:
                network.run(sample)

        if not self._is_warm or self._round_seconds < _LONG_ROUND_SECONDS:
            run_all()
        self._is_warm = True
        self._round_seconds = statistics.median(time_runs(run_all, _TURN_SECONDS)[0])
        return self._round_seconds

    def verify(self, expected: Sequence[Values] | None, corrections: int) -> Verdict:
        """Check the candidate, and note the result in the plan that `save` returns."""
        self.unload()  # a device may not hold the weights twice
        ledger = Ledger()
        with self._planner.pool.reusing():
            bound = self._open().find_plan()
            verdict = verify(bound, self._task.samples, expected, ledger, corrections)
        self._plan = ledger.noted_in(self._plan)
        return verdict

    def save(self) -> bytes:
        """Return the saved network. A temporary file would outlive a host that is killed."""
        return plan_to_bytes(self._plan)

    def load(self) -> None:
        self._timed_network()

    def unload(self) -> None:
        network, self._network, self._is_warm = self._network, None, False
        if network:
            network.unload()
        if self._unloaded:
            self._unloaded.backends.release()
            self._unloaded = None

    def _open(self) -> Opening:
        bound, self._unloaded = self._unloaded, None
        stored = StoredPlan(self._plan, "The candidate", True, bound)
        planner = self._planner._replace(strict=True)
        return Opening(planner=planner, request=self._plan.request, stored=stored)

    @contextmanager
    def _profiled_network(self) -> Iterator[LoadedNetwork]:
        network = LoadedNetwork(self._open(), profile=True)
        try:
            yield network
        finally:
            network.unload()

    def _timed_network(self) -> LoadedNetwork:
        self._network = self._network or LoadedNetwork(self._open())
        return self._network

    def _run(self, network: LoadedNetwork) -> list[dict[str, Any]]:
        samples = copy.deepcopy(self._task.samples)  # a faulty backend may write to them
        return [network.run(sample) for sample in samples]


def _wait_until_idle() -> None:
    """An engine's threads spin on after a run, and would slow the next candidate's turn."""
    for _ in range(_IDLE_CHECKS):
        before = time.process_time()
        time.sleep(_IDLE_CHECK_SECONDS)
        if time.process_time() - before < _IDLE_CHECK_SECONDS / 4:
            return
