"""The host's end of the child processes that compile and time the candidates."""

import logging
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
from armnn.tools.tuning.service import CandidateService, Task

_log = logging.getLogger("armnn")

_UNLOAD_SECONDS = 1.0
_CAN_FORK = sys.platform == "linux"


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


class _InThisProcess:
    """Stands in for a fork where there is none. It cannot contain a crash or end a hang."""

    def __init__(self, service: CandidateService) -> None:
        self._service = service
        service.prepare(None)

    def call(self, method: str, *arguments: object, deadline: float) -> Any:
        return self._service.handle(method, arguments)

    def close(self) -> None:
        with suppress(ArmNNError):  # the candidate's own failure has been reported
            self._service.unload()


class Runner:
    """One child process."""

    def __init__(self, process: ServiceProcess | _InThisProcess, inherits: bool) -> None:
        self.inherits = inherits  # whether it has the host's own backends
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
        self._inherited = task._replace(model=model, distributions={}), registry
        self._all: list[Runner] = []
        self._idle: list[Runner] = []

    def start_ahead(self, request: Request, count: int) -> None:
        """Start processes side by side, before any candidate is timed."""
        self._idle += [self._start(self._must_inherit(request)) for _ in range(count)]

    def take(self, request: Request, deadline: float) -> Runner:
        inherits = self._must_inherit(request)
        runner = next((each for each in self._idle if each.inherits == inherits), None)
        if runner:
            self._idle.remove(runner)
        runner = runner or self._start(inherits)
        runner.call(deadline, "wait_until_ready")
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

    def _must_inherit(self, request: Request) -> bool:
        """A new interpreter lacks the backends that the application itself has made or changed."""
        known = {*self._task.distributions, *self._task.workers}
        return not (known.issuperset(request.backends) and can_start_this_python())

    def _start(self, inherits: bool) -> Runner:
        make_service = partial(CandidateService, self._inherited)
        if inherits and not _CAN_FORK:
            if not any(each.inherits for each in self._all):
                _log.warning(
                    "A new interpreter cannot load all listed backends as this process has them, "
                    "and this system cannot fork. Their candidates run in this process, so a "
                    "crash or a hang in one of them ends the tuning."
                )
            self._all.append(Runner(_InThisProcess(make_service()), inherits))
            return self._all[-1]
        try:
            if inherits:
                process = ServiceProcess.fork(make_service, is_quiet=True)
            else:
                service = "armnn.tools.tuning.service:CandidateService"
                process = ServiceProcess.start(service, is_quiet=True)
        except NoChildError as error:
            raise ArmNNError(
                f"Candidates run in child processes, and none can start: {error}."
            ) from error
        self._all.append(Runner(process, inherits))
        process.begin_call("prepare", None if inherits else self._task)
        return self._all[-1]
