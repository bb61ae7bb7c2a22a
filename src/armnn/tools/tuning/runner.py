"""The host's end of the child processes that compile and time the candidates."""

import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from armnn.compile.formats import Model
from armnn.errors import ArmNNError, InvalidArgumentError, UnsupportedLayerError
from armnn.ir.plan import Request
from armnn.plugins.processes import ChildEndedError, NoChildError, can_start_this_python
from armnn.plugins.processes.calls import ServiceProcess
from armnn.plugins.registry import BackendRegistry
from armnn.tools.tuning.inside import CandidateService, Task

_UNLOAD_SECONDS = 1.0


class Failure(NamedTuple):
    text: str
    is_unplaced: bool = False  # no listed backend takes one of the layers
    is_bad_argument: bool = False


class CandidateError(Exception):
    """A candidate raised, crashed or ran out of time."""

    def __init__(self, failure: Failure, timed_out: bool = False) -> None:
        super().__init__(failure.text)
        self.failure = failure
        self.timed_out = timed_out


class Runner:
    """One child process."""

    def __init__(self, process: ServiceProcess, is_fork: bool) -> None:
        self.is_fork = is_fork
        self.has_failed = False  # its state is then unknown, so it is not reused
        self._process = process

    def call(self, deadline: float, method: str, *arguments: object) -> Any:
        """Call a method of the `CandidateService`. Past the deadline the child is killed."""
        seconds = deadline - time.monotonic()
        had_failed, self.has_failed = self.has_failed, True
        try:
            result = self._process.call(method, *arguments, deadline=deadline)
        except ChildEndedError as death:
            text = f"it did not answer within {seconds:.2g} s"
            text = text if death.timed_out else f"it crashed ({death})"
            raise CandidateError(Failure(text), death.timed_out) from None
        except ArmNNError as error:
            is_unplaced = isinstance(error, UnsupportedLayerError)
            failure = Failure(str(error), is_unplaced, isinstance(error, InvalidArgumentError))
            raise CandidateError(failure) from error
        self.has_failed = had_failed
        return result

    def close(self) -> None:
        self._process.close()


class Runners:
    """Starts child processes, and reuses that of a beaten candidate for the next one."""

    def __init__(self, task: Task, model: Model, registry: BackendRegistry) -> None:
        self._task = task
        self._forked = task._replace(model=model, distributions={}), registry
        self._all: list[Runner] = []
        self._idle: list[Runner] = []

    def start_ahead(self, *requests: Request) -> None:
        """Start processes side by side, before any candidate is timed."""
        self._idle += [self._start(self._needs_fork(request)) for request in requests]

    def take(self, request: Request, deadline: float) -> Runner:
        is_fork = self._needs_fork(request)
        runner = next((each for each in self._idle if each.is_fork == is_fork), None)
        if runner:
            self._idle.remove(runner)
        runner = runner or self._start(is_fork)
        runner.call(deadline, "greet")
        return runner

    def give_back(self, runner: Runner, deadline: float) -> None:
        with suppress(CandidateError):
            if not runner.has_failed:
                runner.call(min(time.monotonic() + _UNLOAD_SECONDS, deadline), "unload")
        if runner.has_failed:
            runner.close()
        else:
            self._idle.append(runner)

    def close(self) -> None:
        for runner in self._all:
            runner.close()

    def _needs_fork(self, request: Request) -> bool:
        """Only a fork has the backends that the application itself has made or changed."""
        known = {*self._task.distributions, *self._task.workers}
        is_installed = known.issuperset(request.backends)
        return sys.platform == "linux" and not (is_installed and can_start_this_python())

    def _start(self, is_fork: bool) -> Runner:
        try:
            if is_fork:
                process = ServiceProcess.fork(
                    partial(CandidateService, self._forked), is_quiet=True
                )
            else:
                service = "armnn.tools.tuning.inside:CandidateService"
                process = ServiceProcess.start(service, is_quiet=True)
        except NoChildError as error:
            raise ArmNNError(
                f"Candidates run in child processes, and none can start: {error}."
            ) from error
        self._all.append(Runner(process, is_fork))
        process.begin_call("prepare", None if is_fork else self._task)
        return self._all[-1]
