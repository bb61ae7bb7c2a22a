"""Keeps one backend's worker alive, by restarting it after a death, but not for ever."""

import logging
import os
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from armnn.backend import Cancellation
from armnn.errors import ArmNNError, BackendUnavailableError, ExecutionError, describe
from armnn.plugins.processes import START_SECONDS
from armnn.workers.process import WorkerDiedError, WorkerProcess, start_thread
from armnn.workers.settings import Worker

_T = TypeVar("_T")

MOST_DEATHS = 5
"""After so many deaths in a row at the same step, the backend is given up."""
CLOSING_SECONDS = 3.0
"""The time that a step, and then the worker's own unloading, has once the network closes."""

_POLL_SECONDS = 0.02
_RESTART_SLACK = 10  # a replayed call may take so many times as long as it first did

_log = logging.getLogger("armnn")
_keepers: "weakref.WeakSet[Keeper]" = weakref.WeakSet()


class _SetupCall(NamedTuple):
    """A call that is replayed in each new worker."""

    method: str
    arguments: Sequence[object]
    seconds: float


class _Restart:
    """A restart has its own thread, so that a run's time-out or Ctrl-C does not undo it."""

    def __init__(self) -> None:
        self.process: WorkerProcess | None = None
        self.error: Exception | None = None
        self._is_over = False
        self._running = threading.Lock()  # a signal handler's exception can break an `Event`
        self._running.acquire()

    def finish(self) -> None:
        self._is_over = True
        self._running.release()

    def wait(self, seconds: float) -> bool:
        """Return whether the restart is over."""
        if not self._is_over and self._running.acquire(timeout=seconds):
            self._running.release()
        return self._is_over


class Keeper:
    """Restarts a dead worker and replays its setup calls."""

    def __init__(
        self,
        backend_id: str,
        worker: Worker,
        spares: list[WorkerProcess],
    ) -> None:
        """Processes are taken from `spares` first, and the last one is left there."""
        self.backend_id = backend_id
        self.step_seconds = worker.timeout
        self._worker = worker
        self._spares = spares
        self._setup_calls: list[_SetupCall] = []
        self._deaths: Counter[Hashable] = Counter()
        self._given_up: str | None = None
        self.is_closing = False
        self._timer: threading.Timer | None = None
        self._reset()
        _keepers.add(self)

    def __del__(self) -> None:
        if self._process:  # its network was never loaded
            self._spares.append(self._process)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._process: WorkerProcess | None = None
        self._restart: _Restart | None = None
        self.priority_steps: set[object] = set()
        """A token for each step that others must wait for. `Runs` manages them."""

    @property
    def has_living_worker(self) -> bool:
        return (process := self._process) is not None and process.is_alive

    def call(
        self,
        method: str,
        *arguments: object,
        read: Callable[[Any], _T],
        seconds: float | None = START_SECONDS,
        is_setup: bool = False,
    ) -> _T:
        """Call the worker outside any run. A setup call is replayed in each later worker."""
        process = self.get_process()
        start = time.monotonic()
        try:
            result = process.call(method, arguments, read, seconds)
        except WorkerDiedError as death:
            self.count_death(process, method, death)
            if is_setup:  # the backend is of no use without this call
                raise BackendUnavailableError(str(death)) from None
            _log.warning("Backend %r could not %s: %s", self.backend_id, method, death)
            raise
        self.count_success(method)
        if is_setup:
            self._setup_calls.append(_SetupCall(method, arguments, time.monotonic() - start))
        return result

    def get_process(self, cancellation: Cancellation | None = None) -> WorkerProcess:
        """Return the living worker, after waiting for a new one if need be."""
        while (process := self._process) is None or not process.is_alive:
            self.check_wanted(cancellation)
            restart = self._begin_restart(process)
            while restart and not restart.wait(_POLL_SECONDS):
                self.check_wanted(cancellation)
            if restart and restart.error:
                raise type(restart.error)(*restart.error.args) from restart.error.__cause__
        return process

    def count_death(self, process: WorkerProcess, step: Hashable, death: Exception) -> None:
        with self._lock:
            if step in process.charged:
                return
            process.charged.add(step)
            self._deaths[step] += 1
            if self._deaths[step] >= MOST_DEATHS and self._given_up is None:
                self._given_up = (
                    f"it is given up, since its worker has died {MOST_DEATHS} times in a row. "
                    f"The last time, {describe(death)}"
                )
                _log.warning("Backend %r is not started again: %s", self.backend_id, self._given_up)

    def count_success(self, step: Hashable) -> None:
        if self._deaths:
            self._deaths.pop(step, None)

    def hurry(self) -> None:
        """Start no further worker, and give each step only a little more time."""
        if not self.is_closing:
            self.is_closing = True
            self.step_seconds = min(self.step_seconds or CLOSING_SECONDS, CLOSING_SECONDS)
            if process := self._process:
                self._timer = process.kill_if_still_busy(CLOSING_SECONDS, "the network was closed")

    def stop(self) -> None:
        """Have the worker unload its network. Errors of the backend are raised."""
        with self._lock:
            self.is_closing = True
            process, restart, self._process, self._setup_calls = (
                self._process,
                self._restart,
                None,
                [],
            )
            if restart and restart.process:
                restart.process.kill("the network was closed")
        if self._timer:
            self._timer.cancel()
        if restart:
            restart.wait(CLOSING_SECONDS)
        if process is None:
            return
        process.wait_for_abandoned_steps()
        if not process.is_alive:
            process.end()
            return
        try:
            try:
                process.call("unload", (), bool, CLOSING_SECONDS)
            finally:
                self._spares.append(process)
        except WorkerDiedError as death:
            _log.warning("Backend %r did not end well: %s", self.backend_id, death)

    def check_wanted(self, cancellation: Cancellation | None) -> None:
        """Raise if a step should no longer wait for the worker."""
        if self._given_up:
            raise BackendUnavailableError(self._given_up)
        if self.is_closing:
            raise ExecutionError("its worker has ended, and the network is closing")
        if cancellation and cancellation.is_cancelled:
            raise ExecutionError("the run was stopped")

    def _begin_restart(self, dead: WorkerProcess | None) -> _Restart | None:
        with self._lock:
            if self._restart is None and self._process is dead and not self.is_closing:
                restart = _Restart()
                start_thread(partial(self._start, restart, dead))
                self._restart = restart
            return self._restart

    def _start(self, restart: _Restart, dead: WorkerProcess | None) -> None:
        with self._lock:
            if self._restart is not restart:  # `_begin_restart` was interrupted
                return
        process = None
        try:
            if dead and not (death := dead.end()).is_bystander and not dead.charged:
                _log.warning(
                    "Backend %r is started again. Between runs, %s", self.backend_id, death
                )
            process = self._new_process()
            process.replace = weakref.WeakMethod(self._begin_restart)
            with self._lock:
                restart.process = process
                self.check_wanted(None)
            for method, arguments, seconds in self._setup_calls:
                # With a time-out for steps, a start that hangs must not take much longer to show.
                limit = (self._worker.timeout or START_SECONDS) + _RESTART_SLACK * seconds
                process.call(method, arguments, bool, limit)
            self.count_success("restart")
        except Exception as error:
            if process:
                process.end()
                self.count_death(process, "restart", error)
            restart.error = (
                error if isinstance(error, ArmNNError) else ExecutionError(describe(error))
            )
            process = None
        with self._lock:
            self._restart = restart.process = None
            self._process = process
            if process and self.is_closing:
                process.end()
        restart.finish()

    def _new_process(self) -> WorkerProcess:
        while self._spares:
            if (spare := self._spares.pop()).is_alive:
                return spare
        return WorkerProcess(None if self._worker.python is None else str(self._worker.python))


def _forget_the_parents_workers() -> None:
    for keeper in _keepers:
        keeper._reset()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_workers)
