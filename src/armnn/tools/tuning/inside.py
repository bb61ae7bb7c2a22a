"""The child process, which compiles, times and verifies one candidate at a time."""

import copy
import logging
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from armnn.backend.traits import traits_of
from armnn.compile.formats import Model, load_model
from armnn.compile.planner import Planner
from armnn.errors import BackendUnavailableError
from armnn.ir.plan import Constraints, Exclusion, Plan, Request
from armnn.ir.plan.file import write_plan
from armnn.plugins.processes.service import Service
from armnn.plugins.registry import BackendRegistry, backend_registry
from armnn.reference.comparison.tolerance import Judge
from armnn.runtime import BoundPlan
from armnn.runtime.profiling import own_times
from armnn.runtime.selection import started_alone
from armnn.session import LoadedNetwork
from armnn.session.arguments import Environment
from armnn.session.opening import Opening, StoredPlan
from armnn.tools.tuning.candidates import PlacedLayer, Split, StepTime
from armnn.tools.tuning.measuring import time_runs
from armnn.verification.comparing import compare_steps, describe_unchecked
from armnn.verification.moving import choose_moves
from armnn.workers import Worker
from armnn.workers.inside.finding import find_installed

_PROFILE_SECONDS = 0.2
_PROFILED_ROUNDS = 5
_TURN_SECONDS = 0.06
_LONG_ROUND_SECONDS = 0.25  # beside it, warming the processor's caches is nothing
_QUIET_CHECK_SECONDS, _QUIET_CHECKS = 0.004, 50


class Task(NamedTuple):
    """What all candidates have in common."""

    model: Path | Model
    samples: Sequence[Mapping[str, Any]]
    workers: Mapping[str, Worker]
    distributions: Mapping[str, str | None]  # of the backends that a new interpreter can load


class FirstRuns(NamedTuple):
    answers: list[Any]
    is_repeatable: bool
    steps: Sequence[StepTime]


class Verdict(NamedTuple):
    moves: Sequence[Exclusion]  # empty if it is right
    warnings: Sequence[str]


class CandidateService(Service):
    """The host calls `prepare` once. Then it calls `compile`, `run_first`, and then the others."""

    _plan: Plan

    def __init__(self, inherited: tuple[Task, BackendRegistry] | None = None) -> None:
        """A fork inherits the host's own task and backends."""
        logging.getLogger("armnn").addHandler(logging.NullHandler())
        self._inherited = inherited
        self._unloaded: BoundPlan | None = None
        self._network: LoadedNetwork | None = None
        self._is_warm = False
        self._round_seconds = 0.0

    def handle(self, method: str, arguments: Sequence[Any]) -> Any:
        try:
            return super().handle(method, arguments)
        finally:
            _wait_until_quiet()

    def prepare(self, task: Task | None) -> None:
        given = self._inherited if task is None else (task, backend_registry())
        assert given is not None
        self._task, self._registry = given
        self._model = load_model(self._task.model)

    def greet(self) -> None:
        """Return once the process is ready, which is on no candidate's account."""

    def compile(self, request: Request, exclusions: tuple[Exclusion, ...]) -> Split:
        for id in self._task.distributions.keys() & set(request.backends):
            with suppress(BackendUnavailableError):  # listing it says why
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

    def run_first(self) -> FirstRuns:
        """Get the answers, and the time of each step if there are several."""
        steps = [step for _, step in self._plan.schedule.walk()]
        if len(steps) <= 1:
            answers = self._run(network := self._timed_network())
            self._is_warm = True
            is_repeatable = self._are_alike(self._run(network), answers)
            return FirstRuns(
                answers, is_repeatable, [StepTime(s.backend, s.layers, 0) for s in steps]
            )
        rounds: list[Counter[tuple[str, tuple[str, ...]]]] = []

        def run_profiled() -> list[Any]:
            profile = network.profile
            assert profile
            profile.clear()
            answers = self._run(network)
            rounds.append(Counter())
            for event in own_times(profile.events):
                if event.kind == "workload":
                    rounds[-1][event.backend, event.layers] += event.duration_ns
            return answers

        with self._profiled_network() as network:
            answers = run_profiled()
            _, last = time_runs(run_profiled, _PROFILE_SECONDS, most=_PROFILED_ROUNDS)
        times = [StepTime(*step, min(each[step] for each in rounds) / 1e9) for step in rounds[-1]]
        return FirstRuns(answers, self._are_alike(last, answers), times)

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

    def verify(self, mendings: int) -> Verdict:
        warnings = dict[str, None]()
        self.unload()  # a device may not hold the weights twice
        for sample in self._task.samples:
            found = compare_steps(self._open().find_plan(), sample)
            if found.wrong:
                return Verdict(choose_moves(self._plan, found.wrong, mendings), ())
            if found.error:
                raise found.error
            warnings |= dict.fromkeys(describe_unchecked(found))
        return Verdict((), list(warnings))

    def save(self, path: Path) -> None:
        write_plan(self._plan, path)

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

    def _run(self, network: LoadedNetwork) -> list[Any]:
        samples = copy.deepcopy(self._task.samples)  # a faulty backend may write to them
        return [list(network.run(sample).values()) for sample in samples]

    def _are_alike(self, answers: list[Any], others: list[Any]) -> bool:
        return not Judge.for_graph(self._plan.graph, ()).find_difference(answers, others)


def _wait_until_quiet() -> None:
    """An engine's threads spin on after a run, and would slow the next candidate's turn."""
    for _ in range(_QUIET_CHECKS):
        before = time.process_time()
        time.sleep(_QUIET_CHECK_SECONDS)
        if time.process_time() - before < _QUIET_CHECK_SECONDS / 4:
            return
