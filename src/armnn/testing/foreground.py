"""Runs cases in the caller's own thread, so that `print`, `breakpoint()` and debuggers work."""

import faulthandler
import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from armnn.plugins.registry import backend_registry
from armnn.testing.child import BackendSummary, load_backend
from armnn.testing.examination import Examination
from armnn.testing.jobs import BackendUnderTest, Job
from armnn.testing.outcomes import Outcome
from armnn.testing.runner import CaseRunner
from armnn.testing.scheduler import Scheduler
from armnn.testing.series import Series


class ForegroundRunner(CaseRunner):
    """Starts no child and has no time limit. A crash ends this process, with a traceback."""

    def __init__(self, backend: BackendUnderTest) -> None:
        self._backend = backend
        self._registry = backend_registry().copy()
        self._resources = ExitStack()
        if sys.__stderr__ and not faulthandler.is_enabled():
            faulthandler.enable(sys.__stderr__)
            self._resources.callback(faulthandler.disable)
        self._loaded = load_backend(backend, self._registry, self._resources)

    def summary(self) -> BackendSummary:
        return self._loaded

    def run(self, job: Job) -> Outcome:
        return Examination(self._backend, self._registry, job, lambda outcome: None).run()

    def finish(self) -> None:
        """There is no child whose exit could go wrong."""

    def close(self) -> None:
        self._resources.close()


class ForegroundScheduler(Scheduler):
    """Runs every series to its end, with no thread and no progress display in the way."""

    def __init__(self, runner: CaseRunner) -> None:
        super().__init__([runner], None, lambda stage, done, total: None)
        self._runner = runner

    def run(self, stage: str, all_series: Sequence[Series], share: float | None = None) -> None:
        for series in all_series:
            while not series.is_finished():
                series.run_next(self._runner, math.inf)
