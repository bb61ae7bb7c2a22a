"""Decides which cases run, and spreads them over the workers."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue
from typing import TypeAlias

from armnn.testing.cases import Case
from armnn.testing.generation import CHAIN_OPERATORS, ELEMENTWISE, RECIPES, Generated
from armnn.testing.node_cases import NodeCase, node_cases
from armnn.testing.outcomes import Outcome, Rule, Status
from armnn.testing.trial import Job
from armnn.testing.worker import Worker

Progress: TypeAlias = Callable[[str, int, int], None]
"""Is told a stage, and how many of how many of its parts are done."""

_SUCCESSORS = {"Scatter": "ScatterElements", "Upsample": "Resize"}

_PROBES = 20  # generated cases that are offered to find out whether an operator is claimed
_GENERATED_IN_ALL = 2400
_FEWEST_GENERATED, _MOST_GENERATED = 16, 200
_OFFERS_FOR_A_CLAIM = 6
_FEWEST_FOR_HUGE_CASES = 100
_THREADED_CASES, _THOROUGH_CASES = 2, 5
_FAILURES_TO_STOP = 3
_DEADLY_SERIES_TO_STOP = 6  # else a support query that kills would do so for every operator
_SHRINKING_STEPS = 200
_STEPS_FOR_A_DEATH = 50  # each costs a new process


@dataclass(frozen=True)
class Result:
    job: Job
    outcome: Outcome
    operator: str | None  # what the case is about, if it is about one


@dataclass
class _Series:
    """The cases of one operator, or some cases of several layers. One thread runs them."""

    operator: str | None
    deadly: set[int]  # shared: the identities of the series that have killed a process
    results: list[Result] = field(default_factory=list)
    offered: int = 0
    claimed: list[Generated] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    broken: set[Rule | None] = field(default_factory=set)

    @property
    def is_hopeless(self) -> bool:
        return (
            Rule.NO_HANG in self.broken
            or self.counts["deaths"] >= _FAILURES_TO_STOP
            or len(self.deadly) >= _DEADLY_SERIES_TO_STOP
        )

    def run(self, worker: Worker, source: Case | NodeCase | Generated) -> Outcome:
        counts = self.counts
        wants_threads = (
            counts["threaded"] < _THREADED_CASES and counts["thorough"] < _THOROUGH_CASES
        )
        is_special = isinstance(source, Case) or (isinstance(source, Generated) and source.huge)
        job = Job(source, thorough=wants_threads or is_special)
        if self.is_hopeless:
            outcome = Outcome(Status.SKIPPED, text="too many cases before it killed the process")
        else:
            outcome = worker.run(job)
        if outcome.status is Status.WRONG:
            if isinstance(source, Generated) and outcome.rule not in self.broken:
                job, outcome = _shrunk(worker, job, source, outcome)
            self.broken.add(outcome.rule)
        counts["threaded"] += outcome.threaded
        counts["thorough"] += job.thorough and outcome.status is Status.PASSED
        if outcome.killed_the_process:
            counts["deaths"] += 1
            self.deadly.add(id(self))
        counts["claimed"] += self._is_claim(outcome)
        self.results.append(Result(job, outcome, self.operator))
        return outcome

    def generate(self, worker: Worker, template: Generated, claims: int, offers: int) -> None:
        """Offer generated cases until so many were claimed or offered, or a few have failed."""
        counts = self.counts
        while len(self.claimed) < claims and self.offered < offers:
            if counts["failures"] >= _FAILURES_TO_STOP or counts["deaths"]:
                return
            case = replace(template, number=self.offered)
            outcome = self.run(worker, case)
            self.offered += 1
            if self._is_claim(outcome):
                self.claimed.append(case)
            counts["failures"] += outcome.status is Status.WRONG

    def _is_claim(self, outcome: Outcome) -> bool:
        # The conversion of an old opset adds layers, and the backend may have claimed only those.
        return bool(outcome.operators) and self.operator in (None, *outcome.operators)


def _shrunk(worker: Worker, job: Job, case: Generated, outcome: Outcome) -> tuple[Job, Outcome]:
    steps_left = 0 if outcome.rule is Rule.NO_HANG else _SHRINKING_STEPS

    def still_fails(simpler: Generated) -> bool:
        nonlocal steps_left, outcome
        if steps_left <= 0:
            return False
        found = worker.run(replace(job, source=simpler))
        steps_left -= _STEPS_FOR_A_DEATH if found.killed_the_process else 1
        if found.rule is not outcome.rule:
            return False
        outcome = found
        return True

    smallest = case.shrink(still_fails)
    return replace(job, source=smallest), outcome


def _operators_in(case: NodeCase) -> set[str]:
    """Return the operators that a backend is offered, after the conversion of an old opset."""
    return {_SUCCESSORS.get(node.op_type, node.op_type) for node in case.model.graph.node}


class Campaign:
    """All the cases of one check."""

    def __init__(self, workers: Sequence[Worker], seed: int, progress: Progress) -> None:
        self._workers = workers
        self._claimable = workers[0].greeting().operators
        self._seed = seed
        self._progress = progress
        self._series: list[_Series] = []
        self._deadly: set[int] = set()

    @property
    def results(self) -> list[Result]:
        return [result for series in self._series for result in series.results]

    def run_own(self, cases: Iterable[Case]) -> None:
        self._spread("Own cases", [partial(self._listed, self._add(None), [c]) for c in cases])

    def run_operators(self, chosen: Collection[str] | None, per_operator: int | None) -> None:
        """Run ONNX's cases and generated ones, for the chosen operators or for all."""
        single: dict[str, list[NodeCase]] = {op: [] for op in RECIPES}
        several = []
        for case in node_cases():
            if len(case.model.graph.node) == 1:
                single.setdefault(_operators_in(case).pop(), []).append(case)
            elif chosen is None or _operators_in(case).issubset(chosen):
                several.append(case)
        all_series = {op: self._add(op) for op in sorted(single) if chosen is None or op in chosen}
        self._spread(
            "ONNX's cases",
            [partial(self._probe, series, single[op]) for op, series in all_series.items()],
        )

        claimed = [op for op in RECIPES if op in all_series and all_series[op].counts["claimed"]]
        share = _GENERATED_IN_ALL // max(1, len(claimed))
        claims = per_operator or min(max(share, _FEWEST_GENERATED), _MOST_GENERATED)
        self._spread(
            "Generated cases",
            [
                partial(self._generate, all_series[op], Generated(op, self._seed, 0), claims)
                for op in claimed
            ],
        )

        # An operator that is wrong alone would only be found wrong again.
        wrong = {op for op, series in all_series.items() if series.broken}
        several = [c for c in several if wrong.isdisjoint(_operators_in(c))]
        parts = [partial(self._listed, self._add(None), several[i::8]) for i in range(8)]
        sound = [op for op in CHAIN_OPERATORS if op not in wrong]
        # A backend that claims no layer alone may yet claim a pattern.
        favoured = [op for op in sound if op in claimed] or [op for op in sound if op in all_series]
        if favoured and self._may_claim(favoured):
            graphs = Generated(None, self._seed, 0, tuple(favoured), tuple(sorted(wrong)))
            count = per_operator or _MOST_GENERATED // 2
            parts.insert(0, partial(self._generate, self._add(None), graphs, count))
        self._spread("Cases of several layers", parts)

    def _add(self, operator: str | None) -> _Series:
        self._series.append(_Series(operator, self._deadly))
        return self._series[-1]

    def _probe(self, series: _Series, cases: Sequence[NodeCase], worker: Worker) -> None:
        if series.operator in RECIPES and self._may_claim([series.operator]):
            template = Generated(series.operator, self._seed, 0, recent=True)
            offers = _PROBES if self._claimable is None else _PROBES * _OFFERS_FOR_A_CLAIM
            series.generate(worker, template, _THOROUGH_CASES, offers)
        self._listed(series, cases, worker)

    def _generate(self, series: _Series, template: Generated, claims: int, worker: Worker) -> None:
        if series.claimed:
            template = replace(template, usual_dtype=min(c.dtype_index for c in series.claimed))
        series.generate(worker, template, claims, claims * _OFFERS_FOR_A_CLAIM)
        series.generate(worker, template, sys.maxsize, template.one_round)
        if template.op in ELEMENTWISE and claims >= _FEWEST_FOR_HUGE_CASES and not series.broken:
            huge = replace(template, huge=True)
            series.generate(worker, huge, len(series.claimed) + 1, series.offered + _PROBES)

    def _listed(self, series: _Series, cases: Sequence[Case | NodeCase], worker: Worker) -> None:
        for case in cases:
            if isinstance(case, Case) or self._may_claim(_operators_in(case)):
                series.run(worker, case)
            else:
                series.results.append(Result(Job(case), Outcome(Status.DECLINED), series.operator))

    def _may_claim(self, operators: Iterable[str]) -> bool:
        return self._claimable is None or not self._claimable.isdisjoint(operators)

    def _spread(self, stage: str, parts: Sequence[Callable[[Worker], None]]) -> None:
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            idle.put(worker)

        def run(part: Callable[[Worker], None]) -> None:
            worker = idle.get()
            try:
                part(worker)
            finally:
                idle.put(worker)

        with ThreadPoolExecutor(len(self._workers)) as pool:
            try:
                for done, _ in enumerate(pool.map(run, parts), start=1):
                    self._progress(stage, done, len(parts))
            except BaseException:  # Ctrl-C too: the pool would wait for every part
                for worker in self._workers:
                    worker.abort()
                raise
