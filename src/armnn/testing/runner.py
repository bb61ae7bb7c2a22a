"""The parent's end of a child process, which is started again after a crash or a hang."""

import pickle
import time
from dataclasses import replace
from typing import cast

from armnn.errors import ArmNNError, BackendUnavailableError
from armnn.plugins.processes import START_SECONDS, ChildEndedError, ChildProcess, NoChildError
from armnn.testing.child import BackendSummary, OutcomeIfKilled
from armnn.testing.jobs import BackendUnderTest, Job
from armnn.testing.outcomes import KitRule, Outcome, Status


def _start_child(backend: BackendUnderTest) -> ChildProcess:
    try:
        child = ChildProcess.start("from armnn.testing.child import serve; serve(channel)")
    except NoChildError as error:
        raise ArmNNError(f"Cases run in a child process, and none can start: {error}.") from error
    child.send(pickle.dumps(backend))
    return child


def _describe(death: ChildEndedError, seconds: float) -> str:
    return f"hung for {seconds:g} s" if death.timed_out else f"crashed ({death})"


class CaseRunner:
    """Runs one case at a time in a child process, which starts at once."""

    def __init__(self, backend: BackendUnderTest, timeout: float) -> None:
        self._backend = backend
        self._timeout = timeout
        self._child = _start_child(backend)
        self._summary: BackendSummary | None = None
        self._is_dead = False
        self._is_aborted = False

    def summary(self) -> BackendSummary:
        """Wait until the child has loaded the backend."""
        if self._summary is None:
            seconds = max(START_SECONDS, self._timeout)
            try:
                self._summary = pickle.loads(self._child.receive(time.monotonic() + seconds))
            except ChildEndedError as death:
                self._is_dead = True
                text = f"The process {_describe(death, seconds)} while it loaded the backend."
                self._summary = BackendSummary(unusable=text, details=death.output)
        return cast(BackendSummary, self._summary)

    def run(self, job: Job) -> Outcome:
        if self._is_aborted:
            raise InterruptedError("The check was stopped.")
        if self._is_dead:
            self._child, self._summary, self._is_dead = _start_child(self._backend), None, False
        if unusable := self.summary().unusable:
            raise BackendUnavailableError(f"The backend loaded once, but not again. {unusable}")
        if_killed = Outcome(Status.SKIPPED)
        deadline = time.monotonic() + self._timeout
        try:
            self._child.send(pickle.dumps(job), deadline)
            while isinstance(
                answer := pickle.loads(self._child.receive(deadline)), OutcomeIfKilled
            ):
                if_killed = answer.outcome
        except ChildEndedError as death:
            self._is_dead = True
            broken = KitRule.NO_HANG if death.timed_out else KitRule.NO_CRASH
            rule = broken if if_killed.status is Status.WRONG else None
            text = f"the process {_describe(death, self._timeout)}"
            return replace(if_killed, rule=rule, text=text, details=death.output)
        return cast(Outcome, answer)

    def finish(self) -> Outcome | None:
        """Let the child end, and return a failure if it does not end well."""
        if self._is_dead or self.summary().unusable:
            return None
        try:
            self._child.send(pickle.dumps(None))
            self._child.wait(time.monotonic() + self._timeout)
        except ChildEndedError as death:
            ending = _describe(death, self._timeout)
            text = f"the process {ending} at its exit, when all networks were unloaded"
            return Outcome(Status.WRONG, (), KitRule.LOAD_AND_UNLOAD, text, death.output)
        return None

    def abort(self) -> None:
        """End the case under way and refuse further ones. Any thread may call this."""
        self._is_aborted = True
        self._child.kill()

    def close(self) -> None:
        self._child.close()
