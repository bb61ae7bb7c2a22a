"""Sets each candidate against the best so far, within the budget."""

import math
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from armnn.errors import InvalidArgumentError
from armnn.tools.tuning.candidates import Candidate, Entry
from armnn.tools.tuning.duel import hold_duel
from armnn.tools.tuning.inside import FirstRuns, Verdict
from armnn.tools.tuning.measuring import relative_error
from armnn.tools.tuning.runner import CandidateError, Runner, Runners

_OVERTIME = 0.08  # of the budget, to finish what is under way
_SHARE_TO_LOAD = 1 / 3  # of the time that is left, so that a hang leaves the others theirs
_SHARE_TO_VERIFY = 3 / 4
_SHARE_FOR_A_DUEL = 1 / 12  # of the whole budget
_LEAST_PATIENCE = 2.0  # seconds, before a turn counts as hung
_MOST_MENDINGS = 9
OUT_OF_TIME = "the budget ran out"


class Winner(NamedTuple):
    """A candidate that was the best at some time, and is verified and saved."""

    entry: Entry
    path: Path
    warnings: list[str]


class _LeaderFailedError(Exception):
    """The leader's turn failed, which is no fault of the challenger."""


class Contest:
    def __init__(
        self,
        runners: Runners,
        folder: Path,
        start: float,
        seconds: float,
        tolerance: float | None,
        tell: Callable[[str], object],
    ) -> None:
        """`start` is on `time.monotonic`. `tell` hears what is being done."""
        self.entries: list[Entry] = []
        self.reference: Entry | None = None
        self._runners = runners
        self._folder, self._file_numbers = folder, count()
        self._seconds = seconds
        self._end = start + seconds
        self._last_moment = self._end + _OVERTIME * seconds
        self._tolerance = tolerance
        self._tell = tell
        self._expected: FirstRuns | None = None
        self._winners: list[Winner] = []
        self._leader: tuple[Entry, Runner] | None = None
        self._leaders_reason = ""  # why it loses, if its challenger proves right

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def winner(self) -> Winner | None:
        return next((each for each in reversed(self._winners) if each.entry.is_sound), None)

    def enter(
        self,
        candidate: Candidate,
        *,
        share: float = _SHARE_TO_LOAD,
        is_reference: bool = False,
        may_win: bool = True,
        is_users_own: bool = False,
    ) -> Entry:
        """Try a candidate, and what verification mends it into. Return the last one's entry.

        `is_users_own` says that a bad argument in it is the caller's, and so an error.
        """
        entry = Entry(candidate)
        self.entries.append(entry)
        if self.seconds_left <= 0:
            entry.reason = f"it was not tried: {OUT_OF_TIME}"
            return entry
        leader, runner, twin = self._leader, None, None
        try:
            self._tell(f"Compiling {candidate.name}")
            runner = self._runners.take(candidate.request, self._last_moment)
            deadline = self._deadline(share)
            self._compile(entry, runner, deadline)
            if entry.layers and candidate.backend not in entry.layer_counts and not is_reference:
                entry.reason = f"{candidate.backend} gets no layer of this model"
            elif twin := self._find_twin(entry):
                self.entries.remove(entry)
            else:
                self._run_first(entry, runner, deadline, is_reference)
                if not may_win:
                    entry.reason = "it is the reference, and is not listed"
                elif self._beats_the_leader(entry, runner, deadline):
                    self._take_the_lead(entry, runner)
        except CandidateError as error:
            if is_users_own and error.failure.is_bad_argument:
                raise InvalidArgumentError(str(error)) from None
            self._note_failure(entry, error)
        if runner and not (self._leader and self._leader[1] is runner):
            self._runners.give_back(runner, self._last_moment)
        if leader and leader[0].has_failed:  # those that it beat deserve another try
            beaten = [each for each in self.entries if each.beaten_by is leader[0]]
            for each in sorted(beaten, key=lambda each: each.seconds or math.inf):
                self.entries.remove(each)
                self.enter(each.candidate)
        return self.enter(entry.mended) if entry.mended else twin or entry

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

    def _run_first(self, entry: Entry, runner: Runner, deadline: float, is_reference: bool) -> None:
        self._tell(f"Running {entry.candidate.name}")
        first: FirstRuns = runner.call(deadline, "run_first")
        entry.steps = first.steps
        if is_reference:
            self.reference, self._expected = entry, first
        if self._expected and self._expected.is_repeatable:
            error = relative_error(first.answers, self._expected.answers)
            entry.error = error if math.isfinite(error) else None

    def _beats_the_leader(self, entry: Entry, runner: Runner, deadline: float) -> bool:
        self._note_time(entry, runner.call(deadline, "take_turn"))
        if self._leader is None:
            return True
        leader, leaders_runner = self._leader
        self._tell(f"Timing {entry.candidate.name}")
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
            duel = hold_duel(
                lambda: first_turn.pop() if first_turn else self._take_turn(entry, runner),
                leader_turn,
                min(time.monotonic() + _SHARE_FOR_A_DUEL * self._seconds, self._end),
            )
        except _LeaderFailedError:
            leaders_runner.close()
            self._leader = None
            return True
        self._note_time(entry, duel.challenger_seconds)
        self._note_time(leader, duel.leader_seconds)
        is_decided_by_simplicity = duel.is_tie and entry.complexity != leader.complexity
        wins = entry.complexity < leader.complexity if is_decided_by_simplicity else duel.ratio < 1
        ratio, other = (1 / duel.ratio, entry) if wins else (duel.ratio, leader)
        reason = f"it takes {ratio:.3g} times as long as {other.candidate.name}"
        if is_decided_by_simplicity:
            reason = f"it ties with {other.candidate.name}, which is simpler"
        if wins:
            self._leaders_reason = reason
        else:
            entry.reason, entry.beaten_by = reason, leader
        return wins

    def _take_turn(self, entry: Entry, runner: Runner) -> float:
        patience = max(_LEAST_PATIENCE, self._seconds / 10, 10 * (entry.seconds or 0))
        deadline = min(time.monotonic() + patience, self._last_moment)
        seconds: float = runner.call(deadline, "take_turn")
        return seconds

    def _take_the_lead(self, entry: Entry, runner: Runner) -> None:
        """Make it the leader, if it is right."""
        self._tell(f"Verifying {entry.candidate.name}")
        candidate, verdict = entry.candidate, Verdict((), ())
        if candidate.is_low_precision:
            if entry.error is None or entry.error > (self._tolerance or 0):
                entry.has_failed, entry.reason = True, "its error is not within the tolerance"
                return
        else:
            verdict = runner.call(self._deadline(_SHARE_TO_VERIFY), "verify", candidate.mendings)
        if moves := verdict.moves:
            entry.has_failed, entry.reason = True, moves[0].reason
            if candidate.mendings < _MOST_MENDINGS:
                name = candidate.name.removesuffix(", mended") + ", mended"
                entry.mended = candidate._replace(
                    name=name,
                    mendings=candidate.mendings + 1,
                    exclusions=(*candidate.exclusions, *moves),
                )
            return
        path = self._folder / f"{next(self._file_numbers)}.armnn"
        runner.call(self._last_moment, "save", path)
        runner.call(self._last_moment, "load")
        self._winners.append(Winner(entry, path, list(verdict.warnings)))
        if len(self._winners) > 2:  # the one before stays, should this one fail in a later duel
            self._winners.pop(0).path.unlink()
        if self._leader:
            leader, leaders_runner = self._leader
            leader.reason, leader.beaten_by = self._leaders_reason, entry
            self._runners.give_back(leaders_runner, self._last_moment)
        self._leader = entry, runner

    def _note_time(self, entry: Entry, seconds: float) -> None:
        entry.seconds = seconds
        if len(entry.steps) == 1:
            entry.steps = [entry.steps[0]._replace(seconds=seconds)]

    def _note_failure(self, entry: Entry, error: CandidateError) -> None:
        is_late = error.timed_out and self.seconds_left <= 0
        entry.reason = OUT_OF_TIME if is_late else str(error).rstrip(".")
        entry.has_failed, entry.is_unplaced = True, error.failure.is_unplaced
