"""The host's end of the child processes in which candidates live."""

import pickle
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

from armnn.compile.formats import Model
from armnn.errors import ArmNNError
from armnn.ir.plan import Request
from armnn.plugins.processes import (
    DAMAGED,
    ChildEndedError,
    ChildProcess,
    NoChildError,
    can_start_this_python,
)
from armnn.plugins.registry import BackendRegistry
from armnn.tools.tuning.inside import Failure, Task, serve

_UNLOAD_SECONDS = 1.0


class CandidateError(Exception):
    """A candidate raised, crashed or ran out of time."""

    def __init__(self, failure: Failure, timed_out: bool = False) -> None:
        super().__init__(failure.text)
        self.failure = failure
        self.timed_out = timed_out


class Runner:
    """One child process."""

    def __init__(self, child: ChildProcess, is_fork: bool) -> None:
        self.is_fork = is_fork
        self.is_spoilt = False  # after a failure, its state is anybody's guess
        self._child = child

    def call(self, deadline: float, method: str, *arguments: object) -> Any:
        """Call a method of the child's `Service`. Past the deadline the child is killed."""
        seconds = deadline - time.monotonic()
        was_spoilt, self.is_spoilt = self.is_spoilt, True
        try:
            self._child.send(pickle.dumps((method, *arguments)), deadline)
            answer = self._decode(self._child.receive(deadline))
        except ChildEndedError as death:
            text = f"it did not answer within {seconds:.2g} s"
            text = text if death.timed_out else f"it crashed ({death})"
            raise CandidateError(Failure(text), death.timed_out) from None
        if isinstance(answer, Failure):
            raise CandidateError(answer)
        self.is_spoilt = was_spoilt
        return answer

    def close(self) -> None:
        self._child.close()

    def _decode(self, message: bytes) -> Any:
        try:
            return pickle.loads(message)
        except Exception as error:
            raise self._child.end(ending=DAMAGED) from error


class Runners:
    """Starts child processes, and lets a loser's serve the next candidate."""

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
            if not runner.is_spoilt:
                runner.call(min(time.monotonic() + _UNLOAD_SECONDS, deadline), "unload")
        if runner.is_spoilt:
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
                child = ChildProcess.fork(partial(serve, forked=self._forked))
            else:
                child = ChildProcess.start(
                    "from armnn.tools.tuning.inside import serve; serve(channel)"
                )
        except NoChildError as error:
            raise ArmNNError(
                f"Candidates run in child processes, and none can start: {error}."
            ) from error
        self._all.append(Runner(child, is_fork))
        if not is_fork:
            child.send(pickle.dumps(self._task))
        return self._all[-1]
