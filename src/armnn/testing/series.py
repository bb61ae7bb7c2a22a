"""A series of cases on one subject, which ends early when it has failed a few times."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from armnn.testing.cases import Case
from armnn.testing.generation import RandomLayer
from armnn.testing.jobs import Generated, Job, Source
from armnn.testing.outcomes import KitRule, Outcome, Status
from armnn.testing.runner import CaseRunner

THOROUGH_CASES = 5

_THREADED_CASES = 2
_FAILURES_TO_STOP = 3
_DEADLY_SERIES_TO_STOP = 6  # else a support query that kills would do so for every operator
_SHRINKING_STEPS = 200
_STEPS_FOR_A_DEATH = 50  # each costs a new process


@dataclass(frozen=True)
class CaseRecord:
    job: Job
    outcome: Outcome
    row: str | None  # of the report, if the case is about one operator, group or pattern
    is_claim: bool = False  # whether the backend took what the case is about


@dataclass(eq=False)
class Series:
    """Holds the cases that are still to run, and the records of the others."""

    title: str
    deadly: set["Series"]  # shared: those that have killed a process
    # What a backend must take of a case. The conversion of an old opset adds other layers.
    operators: frozenset[str] | None = None
    records: list[CaseRecord] = field(default_factory=list)
    claimed: list[Generated] = field(default_factory=list)
    offered: int = 0
    _waiting: Iterator[Source] = field(default_factory=lambda: iter(()))
    _next: Source | None = None

    @property
    def has_claims(self) -> bool:
        return any(record.is_claim for record in self.records)

    @property
    def broken_rules(self) -> set[KitRule | None]:
        return {r.outcome.rule for r in self.records if r.outcome.status is Status.WRONG}

    def add(self, sources: Iterable[Source]) -> None:
        """Queue cases. A generator is asked for each one only after the one before has run."""
        self._waiting = chain(self._waiting, sources)

    def is_finished(self) -> bool:
        self._next = self._next or next(self._waiting, None)
        return self._next is None

    def offer(self, make: Callable[[int], Generated], claims: int, offers: int) -> Iterator[Source]:
        """Yield generated cases until so many were claimed or offered, or a few have failed."""
        while len(self.claimed) < claims and self.offered < offers:
            failures = [r for r in self.records if r.outcome.status is Status.WRONG]
            generated = [r for r in failures if isinstance(r.job.source, Generated)]
            if len(generated) >= _FAILURES_TO_STOP or self in self.deadly:
                return
            case = make(self.offered)
            yield case
            self.offered += 1
            if self.records[-1].is_claim:
                self.claimed.append(case)

    def run_next(self, runner: CaseRunner, deadline: float) -> None:
        """Run the next case. A failing one is shrunk, but not past the deadline."""
        source, self._next = self._next or next(self._waiting), None
        job = Job(source, self._wants_thorough(source))
        if self._is_hopeless():
            outcome = Outcome(Status.SKIPPED, text="too many cases before it killed the process")
        else:
            outcome = runner.run(job)
        is_new_failure = outcome.status is Status.WRONG and outcome.rule not in self.broken_rules
        if is_new_failure and isinstance(source, Generated):
            job, outcome = _shrunk(runner, job, source, outcome, deadline)
        if outcome.killed_the_process:
            self.deadly.add(self)
        self.record(job, outcome)

    def record(self, job: Job, outcome: Outcome) -> None:
        taken = {*outcome.operators, *(op for op, _ in outcome.not_compiled)}
        is_claim = bool(taken) and taken >= (self.operators or set())
        row = None if self.operators is None else self.title
        self.records.append(CaseRecord(job, outcome, row, is_claim))

    def _wants_thorough(self, source: Source) -> bool:
        if isinstance(source, Case) or (isinstance(source, RandomLayer) and source.huge):
            return True
        done = [r.outcome for r in self.records if r.job.thorough and r.outcome.operators]
        return len(done) < THOROUGH_CASES and sum(each.threaded for each in done) < _THREADED_CASES

    def _is_hopeless(self) -> bool:
        deaths = sum(record.outcome.killed_the_process for record in self.records)
        return (
            KitRule.NO_HANG in self.broken_rules
            or deaths >= _FAILURES_TO_STOP
            or len(self.deadly) >= _DEADLY_SERIES_TO_STOP
        )


def _shrunk(
    runner: CaseRunner, job: Job, case: Generated, outcome: Outcome, deadline: float
) -> tuple[Job, Outcome]:
    steps_left = 0 if outcome.rule is KitRule.NO_HANG else _SHRINKING_STEPS

    def still_fails(simpler: Generated) -> bool:
        nonlocal steps_left, job, outcome
        if steps_left <= 0 or time.monotonic() > deadline:
            raise TimeoutError
        found = runner.run(replace(job, source=simpler))
        steps_left -= _STEPS_FOR_A_DEATH if found.killed_the_process else 1
        if found.rule is not outcome.rule:
            return False
        job, outcome = replace(job, source=simpler), found
        return True

    with suppress(TimeoutError):
        case.shrink(still_fails)
    return job, outcome
