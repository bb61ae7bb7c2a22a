"""Times each candidate against the leader, which is the fastest so far, within the budget."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn.errors import InvalidArgumentError
from armnn.plugins.registry import CPU_REF
from armnn.tools.timing import paired_timing
from armnn.tools.tuning.candidates import Candidate, Entry
from armnn.tools.tuning.runner import CandidateError, Runner, Runners
from armnn.tools.tuning.service import FirstRuns
from armnn.tools.tuning.verifying import Values, Verdict, relative_error

_OVERTIME = 0.08  # of the budget, to finish what is under way
_SHARE_TO_LOAD = 1 / 3  # of the time that is left, so that a hang leaves the others theirs
_SHARE_TO_VERIFY = 0.9
_SHARE_FOR_A_PAIR = 1 / 12  # of the whole budget
_LEAST_PATIENCE = 2.0  # seconds, before a turn counts as hung
_SLOW_REFERENCE_SECONDS = 0.5  # a run of CpuRef that takes longer is not repeated without need
_MOST_CORRECTIONS = 9
OUT_OF_TIME = "the budget ran out"


class Winner(NamedTuple):
    """A candidate that was the leader at some time, and is verified."""

    entry: Entry
    saved: bytes
    warnings: Sequence[str]


class _LeaderFailedError(Exception):
    """The leader's turn failed, which is no fault of the challenger."""


class Contest:
    """Until `start_verifying`, the fastest candidate leads. After it, only a verified one does."""

    def __init__(
        self,
        runners: Runners,
        start: float,
        seconds: float,
        tolerance: float | None,
        is_repeatable: bool,
        progress: Callable[[str], object],
    ) -> None:
        """`start` is on `time.monotonic`. A model with random layers is not repeatable."""
        self.entries: list[Entry] = []
        self.reference: Entry | None = None
        self._runners = runners
        self._seconds = seconds
        self._end = start + seconds
        self._last_moment = self._end + _OVERTIME * seconds
        self._tolerance = tolerance
        self._is_repeatable = is_repeatable
        self._progress = progress
        self._is_verifying = False
        self._expected: Sequence[Values] | None = None  # the reference's answers
        self._winners: list[Winner] = []
        self._leader: tuple[Entry, Runner] | None = None

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def winner(self) -> Winner | None:
        return next((each for each in reversed(self._winners) if each.entry.is_working), None)

    @property
    def leader(self) -> Entry | None:
        if self._leader:
            return self._leader[0]
        return self.winner.entry if self.winner else None

    def enter(
        self,
        candidate: Candidate,
        *,
        share: float = _SHARE_TO_LOAD,
        is_reference: bool = False,
        is_users_own: bool = False,
        replaces: Entry | None = None,
    ) -> Entry:
        """Try a candidate, and its corrections if it is wrong. Return the last one's entry.

        Args:
            share: How much of the remaining time it has to compile and give its first answers.
            is_users_own: Whether a bad argument in it is the caller's, and so an error.
            replaces: The entry of an earlier try, which is dropped.
        """
        entry = Entry(candidate)
        self.entries = [*(each for each in self.entries if each is not replaces), entry]
        for each in self.entries:
            if replaces and each.beaten_by is replaces:
                each.beaten_by = entry
        if self.seconds_left <= 0:
            entry.reason = f"it was not tried: {OUT_OF_TIME}"
            return entry
        runner, twin = None, None
        try:
            self._progress(f"Compiling {candidate.name}")
            runner = self._runners.take(candidate.request, self._last_moment)
            deadline = self._deadline(share)
            self._compile(entry, runner, deadline)
            if entry.layers and candidate.backend not in entry.layer_counts and not is_reference:
                entry.reason = f"{candidate.backend} gets no layer of this model"
            elif not is_reference and (twin := self._find_twin(entry)):
                self.entries.remove(entry)
            elif self._run_first(entry, runner, deadline, is_reference):
                self._challenge(entry, runner, deadline)
        except CandidateError as error:
            if is_users_own and error.failure.is_bad_argument:
                raise InvalidArgumentError(str(error)) from None
            self._note_failure(entry, error)
        last = self._follow_up(entry, runner)
        return twin or last

    def start_verifying(self) -> None:
        """Verify the leader. If it is wrong, those that it beat are tried again."""
        if self._is_verifying:
            return
        self._is_verifying = True
        if self._leader:
            (entry, runner), self._leader = self._leader, None
            try:
                if self._verify(entry, runner):
                    self._leader = entry, runner
            except CandidateError as error:
                self._note_failure(entry, error)
            self._follow_up(entry, runner)

    def _follow_up(self, entry: Entry, runner: Runner | None) -> Entry:
        """Free a loser's process. Try again whatever lost to a failed candidate, or was wrong."""
        if runner and not (self._leader and self._leader[1] is runner):
            self._runners.give_back(runner, self._last_moment)
        while beaten := [e for e in self.entries if e.beaten_by and e.beaten_by.has_failed]:
            fastest = min(beaten, key=lambda each: each.seconds or math.inf)
            self.enter(fastest.candidate, replaces=fastest)
        return self.enter(entry.corrected) if entry.corrected else entry

    def _deadline(self, share: float) -> float:
        now = time.monotonic()
        return now + share * (self._last_moment - now)

    def _compile(self, entry: Entry, runner: Runner, deadline: float) -> None:
        limit = deadline - time.monotonic()
        try:
            entry.split = runner.call(
                deadline, "compile", entry.candidate.request, entry.candidate.exclusions
            )
        except CandidateError as error:
            entry.compile_limit = limit if error.timed_out else None
            raise

    def _find_twin(self, entry: Entry) -> Entry | None:
        judged = (each for each in self.entries if each.split and (each.seconds or each.has_failed))
        return next(filter(entry.runs_like, judged), None)

    def _run_first(self, entry: Entry, runner: Runner, deadline: float, is_reference: bool) -> bool:
        """Get the candidate's answers, and tell whether it is worth timing."""
        self._progress(f"Running {entry.candidate.name}")
        first: FirstRuns = runner.call(deadline, "run_first", 1 if is_reference else 2)
        entry.steps, entry.answers = first.steps, first.answers if self._is_repeatable else None
        if is_reference:
            self.reference, self._expected = entry, entry.answers
        for each in self.entries if self._expected else ():
            if each.answers:
                error = _error_of(each.answers, self._expected or ())
                each.answers, each.error = None, error if math.isfinite(error) else None
        if not is_reference:
            return True
        if not entry.candidate.may_win:
            entry.reason = "it is the reference, and is not listed"
            return False
        leader = self.leader
        if leader and first.seconds > max(_SLOW_REFERENCE_SECONDS, 4 * (leader.seconds or 0)):
            self._note_time(entry, first.seconds)
            entry.reason = _slower(first.seconds / (leader.seconds or math.nan), leader)
            entry.beaten_by = leader
            return False
        return True

    def _challenge(self, entry: Entry, runner: Runner, deadline: float) -> None:
        """Make the candidate the leader, if it is faster and is not found wrong."""
        self._progress(f"Timing {entry.candidate.name}")
        self._note_time(entry, runner.call(deadline, "take_turn"))
        wins, reason = self._compare_with_leader(entry, runner)
        if not wins:
            entry.reason, entry.beaten_by = reason, self.leader
        elif not entry.candidate.may_win:
            entry.reason = "it is faster, but refuses other shapes. --fix-shapes lets it win"
        elif not self._is_verifying or self._verify(entry, runner):
            if self._leader:
                leader, leaders_runner = self._leader
                leader.reason, leader.beaten_by = reason, entry
                self._runners.give_back(leaders_runner, self._last_moment)
            self._leader = entry, runner

    def _compare_with_leader(self, entry: Entry, runner: Runner) -> tuple[bool, str]:
        """Return whether the candidate wins, and why the other one loses."""
        if self._leader is None:
            return True, ""
        leader, leaders_runner = self._leader
        first_turn = [entry.seconds or 0.0]

        def leader_turn() -> float:
            try:
                return self._take_turn(leader, leaders_runner)
            except CandidateError as error:
                if error.timed_out and time.monotonic() >= self._last_moment:
                    raise
                self._note_failure(leader, error)
                raise _LeaderFailedError from None

        try:
            timing = paired_timing(
                lambda: first_turn.pop() if first_turn else self._take_turn(entry, runner),
                leader_turn,
                min(time.monotonic() + _SHARE_FOR_A_PAIR * self._seconds, self._end),
            )
        except _LeaderFailedError:
            leaders_runner.close()
            self._leader = None
            return True, ""
        self._note_time(entry, timing.challenger_seconds)
        self._note_time(leader, timing.leader_seconds)
        if timing.is_tie and entry.complexity != leader.complexity:
            simpler = min(entry, leader, key=lambda each: each.complexity)
            return simpler is entry, f"it ties with {simpler.candidate.name}, which is simpler"
        if timing.ratio < 1:
            return True, _slower(1 / timing.ratio, entry)
        return False, _slower(timing.ratio, leader)

    def _take_turn(self, entry: Entry, runner: Runner) -> float:
        patience = max(_LEAST_PATIENCE, self._seconds / 10, 10 * (entry.seconds or 0))
        deadline = min(time.monotonic() + patience, self._last_moment)
        seconds: float = runner.call(deadline, "take_turn")
        return seconds

    def _verify(self, entry: Entry, runner: Runner) -> bool:
        """Tell whether the candidate is right. If so, keep its network as the latest winner."""
        candidate = entry.candidate
        self._progress(f"Verifying {candidate.name}")
        if candidate.is_low_precision and (
            entry.error is None or entry.error > (self._tolerance or 0)
        ):
            entry.has_failed, entry.reason = True, "its error is not within the tolerance"
            return False
        is_cpu_ref = self.reference and set(self.reference.layer_counts) == {CPU_REF}
        expected = self._expected if is_cpu_ref else None
        verdict: Verdict = runner.call(
            self._deadline(_SHARE_TO_VERIFY), "verify", expected, candidate.corrections
        )
        if moves := verdict.moves:
            entry.has_failed, entry.reason = True, moves[0].reason
            if candidate.corrections < _MOST_CORRECTIONS:
                entry.corrected = candidate._replace(
                    name=candidate.name.removesuffix(", corrected") + ", corrected",
                    corrections=candidate.corrections + 1,
                    exclusions=(*candidate.exclusions, *moves),
                )
            return False
        saved = runner.call(self._last_moment, "save")
        runner.call(self._last_moment, "load")
        # The one before stays, in case this one fails while it is timed against a later candidate.
        self._winners = [*self._winners[-1:], Winner(entry, saved, verdict.warnings)]
        return True

    def _note_time(self, entry: Entry, seconds: float) -> None:
        entry.seconds = seconds
        if len(entry.steps) == 1:
            entry.steps = [entry.steps[0]._replace(seconds=seconds)]

    def _note_failure(self, entry: Entry, error: CandidateError) -> None:
        is_late = error.timed_out and self.seconds_left <= 0
        entry.reason = OUT_OF_TIME if is_late else str(error).rstrip(".")
        entry.has_failed, entry.is_unplaced = True, error.failure.is_unplaced


def _slower(ratio: float, other: Entry) -> str:
    return f"it takes {ratio:.3g} times as long as {other.candidate.name}"


def _error_of(answers: Sequence[Values], expected: Sequence[Values]) -> float:
    actual, wanted = ([list(each.values()) for each in side] for side in (answers, expected))
    return relative_error(actual, wanted)
