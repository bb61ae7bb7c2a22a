"""The host's end of one worker process, from its start to its death."""

import _thread
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from armnn.backend import Cancellation
from armnn.errors import ArmNNError, BackendUnavailableError, ExecutionError, describe
from armnn.plugins.processes import DAMAGED, Channel, ChildEndedError, ChildProcess, NoChildError
from armnn.plugins.processes.calls import ServiceProcess
from armnn.plugins.processes.replies import DAMAGE, expect
from armnn.plugins.signals import raised_by_signal_handler
from armnn.runtime.gate import watch_lock
from armnn.workers.channels import Head, HostStepChannel

_T = TypeVar("_T")

ABANDONED_IDLE_SECONDS = 1.0
"""A worker with an abandoned step is killed after so long without a sign that it serves others."""
ABANDONED_BUSY_SECONDS = 10.0
"""A worker with an abandoned step is killed after so long in any case."""

_SERVICE = "armnn.workers.inside.service:BackendService"
_MOST_ABANDONED = 32
_POLL_SECONDS = 0.02
_OUTPUT_CHARACTERS = 4000
_STEP_HUNG = "the step of a stopped run did not end"


class WorkerDiedError(ExecutionError):
    """The worker crashed, exited, hung or was killed."""

    is_bystander = False
    """Whether the host killed the worker because of another run."""


class WorkerProcess:
    """`call` makes one call at a time. `ask` runs steps, from any number of threads at once.

    A run that is stopped *abandons* its step: the run returns at once, and the step is cancelled in
    the worker. The worker is killed only if the step then fails to end, since that delays all runs.
    """

    def __init__(self, python: str | None) -> None:
        self._name = f"its worker ({python})" if python else "its worker"
        self.charged: set[Hashable] = set()
        """The steps that are already charged with this process's death."""
        self.replace: weakref.WeakMethod[Callable[[WorkerProcess], object]] | None = None
        """Is called when an abandoned step has ended the process, to start the next one early."""
        self._calling = threading.RLock()
        self._lock = threading.RLock()  # for `_opener` and `_abandoned`
        watch_lock(self._lock)
        self._numbers = itertools.count()
        self._idle: list[HostStepChannel] = []
        self._abandoned: dict[HostStepChannel, float] = {}  # since when
        self._watching = threading.Lock()  # held by the thread that watches the abandoned steps
        self._steps: dict[HostStepChannel, float] = {}  # that runs are waiting for, since when
        self._last_answer = 0.0
        self._killed_for: str | None = None
        try:
            self._service = ServiceProcess.start(
                _SERVICE, python=python, variables={"ARMNN_WORKERS": ""}, returns_json=True
            )
            self._child = self._service.child
            channels: list[Channel] = []
            self._finalizer = weakref.finalize(self, _release, self._child, channels, self._idle)
            self._finalizer.atexit = False  # a session's own finalizer may still need the process
            self._opener = self._child.add_channel()
            channels.append(self._opener)
        except (NoChildError, OSError) as error:
            raise BackendUnavailableError(f"{self._name} cannot start: {error}") from error
        self._service.begin_call("accept_channels", self._opener)

    @property
    def is_alive(self) -> bool:
        """False also in a fork of the host, which leaves the process to its parent."""
        return self._killed_for is None and not self._child.has_ended

    @property
    def is_congested(self) -> bool:
        """Whether so many abandoned steps are running that no further one should be risked."""
        return len(self._abandoned) >= _MOST_ABANDONED

    def call(
        self,
        method: str,
        arguments: Sequence[object],
        read: Callable[[Any], _T],
        seconds: float | None,
    ) -> _T:
        """Call a method of the worker's service, and return what `read` makes of the result."""
        try:
            with self._calling:
                deadline = None if seconds is None else time.monotonic() + seconds
                result = self._service.call(method, *arguments, deadline=deadline)
        except ChildEndedError as death:
            raise self._explain(death, seconds) from None
        except BaseException:
            if self._child.has_ended:  # Ctrl-C has closed it
                self._killed_for = self._killed_for or "a call was interrupted"
            raise
        try:
            return read(result)
        except DAMAGE as damage:
            raise self.end(DAMAGED) from damage

    def take_channel(self) -> HostStepChannel:
        """Return a channel that no other thread has, with a thread at its other end."""
        with suppress(IndexError):
            return self._idle.pop()
        channel = HostStepChannel(self._child.add_channel(), next(self._numbers))
        try:
            with self._lock:
                self._opener.send(b"%d" % channel.number, None, [channel.channel.far_end])
        except BaseException as error:
            self._child.close_channel(channel.channel)
            if isinstance(error, OSError) and not raised_by_signal_handler(error):
                raise self.end() from None
            raise
        return channel

    def return_channel(self, channel: HostStepChannel) -> None:
        """Call this for every channel that was taken, whatever has happened to it."""
        if channel.is_abandoned:
            self._watch(channel)
            return
        self._idle.append(channel)
        if not self._finalizer.alive:
            _close_all(self._child, self._idle)

    def ask(
        self,
        channel: HostStepChannel,
        head: Head,
        values: Sequence[Any],
        seconds: float | None,
        cancellation: Cancellation | None,
        read: Callable[[Sequence[Any], Any], _T],
    ) -> _T:
        """Run a step, and return what `read` makes of the answer's values and notes."""
        start = time.monotonic()
        deadline = None if seconds is None else start + seconds
        try:
            self._steps[channel] = start
            if cancellation is None:
                answer = channel.ask(head, values, deadline, False)
            else:
                with cancellation.calling(channel.abandon):
                    answer = channel.ask(head, values, deadline, True)
            if self._abandoned:
                self._last_answer = time.monotonic()
            if type(answer) is tuple:
                return read(*answer)
        except BaseException as error:
            was_stopped = channel.is_abandoned
            channel.abandon()
            is_transport = isinstance(error, (EOFError, OSError, *DAMAGE))
            if not is_transport or isinstance(error, ArmNNError) or raised_by_signal_handler(error):
                raise
            error.with_traceback(None)  # which would keep the shared memory mapped
            if was_stopped:
                raise ExecutionError("the run was stopped") from None
            if isinstance(error, TimeoutError):
                raise self._end_for_time_out(seconds) from None
            if isinstance(error, EOFError | ConnectionError):
                raise self.end() from None
            if isinstance(error, OSError):  # the host is out of memory or of descriptors
                raise ExecutionError(
                    f"a request for shared memory failed ({describe(error)})"
                ) from None
            raise self.end(DAMAGED) from error
        finally:
            self._steps.pop(channel, None)
        try:
            raise answer  # type: ignore[misc]
        finally:
            del answer  # or the error, this frame and the inputs would be in a cycle

    def kill(self, reason: str) -> None:
        """End the process on purpose, and wake all who wait for it. Any thread may call this."""
        if self.is_alive:
            self._killed_for = reason
        self._child.kill()

    def kill_if_still_busy(self, seconds: float, reason: str) -> threading.Timer | None:
        """Kill the process after so long, unless the steps that are under way now have ended."""
        if not (waiting := self._steps.copy()):
            return None

        def check() -> None:
            if waiting.items() & self._steps.copy().items():
                self.kill(reason)

        timer = threading.Timer(seconds, check)
        timer.daemon = True
        timer.start()
        return timer

    def wait_for_abandoned_steps(self) -> None:
        """Return when they have ended, or the process has. A network cannot unload under them."""
        deadline = time.monotonic() + 3 * ABANDONED_IDLE_SECONDS
        while self._abandoned and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if self._abandoned:
            self.kill(_STEP_HUNG)

    def end(self, ending: str = "") -> WorkerDiedError:
        """Make sure that the process is gone, and return the error that tells how it ended."""
        if self._child.has_timed_out and self._abandoned:  # it did not respond to the watcher
            self._killed_for = self._killed_for or _STEP_HUNG
        error = self._explain(self._child.end(ending=ending), None)
        error.is_bystander = self._killed_for is not None
        return error

    def exit(self, seconds: float) -> None:
        """Let the process run its exit handlers, and release what the host holds for it."""
        try:
            self._service.exit(time.monotonic() + seconds)
        except ChildEndedError as death:
            raise self._explain(death, seconds) from None
        finally:
            self._finalizer()

    def _end_for_time_out(self, seconds: float | None) -> WorkerDiedError:
        if self._abandoned:  # the step may only have been waiting behind one of those
            self.kill(_STEP_HUNG)
            return self.end()
        self.kill("another step hung")
        return self._explain(self._child.end(timed_out=True), seconds)

    def _watch(self, channel: HostStepChannel) -> None:
        if not self.is_alive:  # checked first, since a fork may have inherited a held lock
            _close_all(self._child, [channel])
            return
        with self._lock:
            self._abandoned[channel] = time.monotonic()
            if not self._watching.locked():
                start_thread(self._watch_abandoned_steps)

    def _watch_abandoned_steps(self) -> None:
        """Cancel the abandoned steps and wait for them. Kill the process if one does not end."""
        with self._lock:
            if not self._watching.acquire(blocking=False):
                return
        while True:
            with self._lock:
                if not (watched := self._abandoned.copy()):
                    self._watching.release()
                    break
            running = self._cancel_steps([channel.number for channel in watched])
            for channel, since in watched.items():
                if channel.number not in running:
                    _close_all(self._child, [channel])
                    del self._abandoned[channel]
                elif self._is_overdue(since):
                    self.kill(_STEP_HUNG)
            if running:
                time.sleep(_POLL_SECONDS)
        if self._killed_for == _STEP_HUNG and (replace := self.replace and self.replace()):
            replace(self)

    def _is_overdue(self, abandoned_at: float) -> bool:
        """The worker still serves others if it answers steps, or is running an earlier one.

        A later step that is under way proves nothing, since it may wait behind the abandoned one.
        """
        now = time.monotonic()
        if now > abandoned_at + ABANDONED_BUSY_SECONDS:
            return True
        has_earlier_step = any(start < abandoned_at for start in self._steps.copy().values())
        last_sign = max(abandoned_at, self._last_answer)
        return not has_earlier_step and now > last_sign + ABANDONED_IDLE_SECONDS

    def _cancel_steps(self, numbers: list[int]) -> set[int]:
        """Return the numbers of the channels whose steps are still running."""

        def read(running: Any) -> set[int]:
            return set(expect(list, running))

        try:
            if self.is_alive:
                return self.call("cancel_steps", [numbers], read, ABANDONED_IDLE_SECONDS)
        except ArmNNError:
            self.kill(_STEP_HUNG)
        self.end()
        return set()

    def _explain(self, death: ChildEndedError, seconds: float | None) -> WorkerDiedError:
        self._finalizer()
        if death.timed_out:
            text = f"{self._name} hung for {seconds:g} s, and was killed ({death})."
        elif self._killed_for:
            text = f"{self._name} was killed, since {self._killed_for}."
        else:
            text = f"{self._name} ended with {death}."
        if output := death.output[-_OUTPUT_CHARACTERS:]:
            text += f" Its last output:\n{output}"
        return WorkerDiedError(text)


def start_thread(function: Callable[[], object]) -> None:
    """Start a daemon thread from a run, in which a signal handler may raise at any point.

    `Thread.start` waits on a condition, which such an exception can leave broken.
    """

    def start() -> None:
        try:
            threading.Thread(target=function, daemon=True).start()
        except RuntimeError:  # no further thread is allowed
            function()

    _thread.start_new_thread(start, ())


def _release(child: ChildProcess, channels: list[Channel], idle: list[HostStepChannel]) -> None:
    """A step channel that is in use is closed by its own thread, once that has woken."""
    child.close()
    for channel in channels:
        child.close_channel(channel)
    _close_all(child, idle)


def _close_all(child: ChildProcess, channels: list[HostStepChannel]) -> None:
    with suppress(IndexError):
        while True:
            channel = channels.pop()
            child.close_channel(channel.channel)
            channel.release_memory()
