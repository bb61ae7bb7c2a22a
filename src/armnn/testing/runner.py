"""The host's end of the kit's child process, which is restarted after a crash or a hang."""

import time
from dataclasses import replace
from typing import cast

from armnn.errors import ArmNNError, BackendUnavailableError
from armnn.plugins.processes import START_SECONDS, ChildEndedError, NoChildError
from armnn.plugins.processes.calls import ServiceProcess
from armnn.testing.child import BackendSummary
from armnn.testing.jobs import BackendUnderTest, Job
from armnn.testing.outcomes import KitRule, Outcome, Status


def _start_child(backend: BackendUnderTest) -> ServiceProcess:
    try:
        process = ServiceProcess.start("armnn.testing.child:CaseService", is_quiet=True)
    except NoChildError as error:
        raise ArmNNError(f"Cases run in a child process, and none can start: {error}.") from error
    process.begin_call("load", backend)
    return process


def _describe(death: ChildEndedError, seconds: float) -> str:
    return f"hung for {seconds:g} s" if death.timed_out else f"crashed ({death})"


class CaseRunner:
    """Runs one case at a time in a child process, which starts at once."""

    def __init__(self, backend: BackendUnderTest, timeout: float) -> None:
        self._backend = backend
        self._timeout = timeout
        self._process = _start_child(backend)
        self._summary: BackendSummary | None = None
        self._is_dead = False
        self._is_aborted = False

    def summary(self) -> BackendSummary:
        """Wait until the child has loaded the backend."""
        if self._summary is None:
            seconds = max(START_SECONDS, self._timeout)
            try:
                self._summary = self._process.finish_call(time.monotonic() + seconds)
            except ChildEndedError as death:
                self._is_dead = True
                text = f"The process {_describe(death, seconds)} while it loaded the backend."
                self._summary = BackendSummary(unusable=text, details=death.output)
            except ArmNNError as error:
                self._summary = BackendSummary(unusable=str(error), details=error.__notes__[-1])
        return cast(BackendSummary, self._summary)

    def run(self, job: Job) -> Outcome:
        if self._is_aborted:
            raise InterruptedError("The check was stopped.")
        if self._is_dead:
            self._process, self._summary, self._is_dead = _start_child(self._backend), None, False
        if unusable := self.summary().unusable:
            raise BackendUnavailableError(f"The backend loaded once, but not again. {unusable}")
        if_killed = [Outcome(Status.SKIPPED)]  # the last one holds
        deadline = time.monotonic() + self._timeout
        try:
            outcome = self._process.call(
                "run", job, deadline=deadline, on_progress=if_killed.append
            )
        except ChildEndedError as death:
            broken = KitRule.NO_HANG if death.timed_out else KitRule.NO_CRASH
            text, details = f"the process {_describe(death, self._timeout)}", death.output
        except ArmNNError as error:  # the case has left the child in an unknown state
            self._process.close()
            broken, details = KitRule.NO_CRASH, error.__notes__[-1]
            text = f"the process failed ({error})"
        else:
            return cast(Outcome, outcome)
        self._is_dead = True
        rule = broken if if_killed[-1].status is Status.WRONG else None
        return replace(if_killed[-1], rule=rule, text=text, details=details)

    def finish(self) -> Outcome | None:
        """Let the child end, and return a failure if it does not end well."""
        if self._is_dead or self.summary().unusable:
            return None
        try:
            self._process.exit(time.monotonic() + self._timeout)
        except ChildEndedError as death:
            ending = _describe(death, self._timeout)
            text = f"the process {ending} at its exit, when all networks were unloaded"
            return Outcome(Status.WRONG, (), KitRule.LOAD_AND_UNLOAD, text, death.output)
        return None

    def abort(self) -> None:
        """End the case under way and refuse further ones. Any thread may call this."""
        self._is_aborted = True
        self._process.child.kill()

    def close(self) -> None:
        self._process.close()
