"""The host's end of one worker process, from its start to its death."""

import errno
import json
import logging
import os
import pickle
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from armnn.backend import Cancellation
from armnn.errors import BackendUnavailableError, ExecutionError
from armnn.plugins.processes import DAMAGED, ChildEndedError, ChildProcess, NoChildError
from armnn.workers.lanes import DAMAGE, BrokenLaneError, Head, HostLane, Message
from armnn.workers.messages import decode_error, expect

_T = TypeVar("_T")

_PROGRAM = "from armnn.workers.inside.service import serve; serve(channel)"
_OUTPUT_CHARACTERS = 4000

_log = logging.getLogger("armnn")
_processes: "weakref.WeakSet[WorkerProcess]" = weakref.WeakSet()


class WorkerDiedError(ExecutionError):
    """The worker crashed, exited, hung or was killed."""

    is_bystander = False  # whether the host killed it for the sake of another run


class WorkerProcess:
    """`call` is for one thread at a time, and `ask` for any number."""

    def __init__(self, python: str | None) -> None:
        self._name = f"its worker ({python})" if python else "its worker"
        try:
            if sys.platform == "win32":
                raise NoChildError("on Windows, nothing passes it shared memory yet")
            self._child = ChildProcess.start(_PROGRAM, python, {"ARMNN_WORKERS": ""})
        except NoChildError as error:
            raise BackendUnavailableError(f"{self._name} cannot start: {error}") from error
        self.blamed: set[Hashable] = set()
        """Those that have counted its death."""
        self._sending = threading.Lock()
        self._lanes: set[HostLane] = set()
        self._idle: list[HostLane] = []
        self._questions: set[object] = set()  # a token for each that waits for its answer
        self._killed_for: str | None = None
        self._finalizer = weakref.finalize(self, _release, self._child, self._lanes, self._idle)
        self._finalizer.atexit = False  # a session's own finalizer may still need it
        _processes.add(self)

    @property
    def is_alive(self) -> bool:
        return self._killed_for is None and not self._child.has_ended

    @property
    def was_killed(self) -> bool:
        return self._killed_for is not None

    def call(
        self,
        method: str,
        arguments: Sequence[object],
        descriptors: Sequence[int],
        read: Callable[[Any], _T],
        seconds: float | None,
    ) -> _T:
        """Call a method of the worker's `Service`, and return what `read` makes of its result."""
        deadline = None if seconds is None else time.monotonic() + seconds
        request = pickle.dumps((method, arguments))
        try:
            self._child.send(request, deadline, descriptors)
            reply = self._child.receive(deadline)
        except ChildEndedError as death:
            raise self._explain(death, seconds) from None
        except BaseException:  # as at Ctrl-C: its answer would be taken for that to the next call
            self.kill("a call was interrupted")
            raise
        try:
            result, error, warnings = json.loads(reply)
            self.repeat_warnings(warnings)
            if error is None:
                return read(result)
            raised = decode_error(error)
        except DAMAGE as damage:
            raise self.end_for_damage() from damage
        raise raised

    def take_lane(self) -> HostLane:
        """Return a lane that no other thread has, with a thread at its other end."""
        with suppress(IndexError):
            return self._idle.pop()
        ours, theirs = socket.socketpair()
        with theirs, self._sending:
            self._lanes.add(lane := HostLane(ours))
            self._child.send(pickle.dumps(("open_lane", ())), None, [theirs.fileno()])
        return lane

    def give_back(self, lane: HostLane) -> None:
        self._idle.append(lane)
        if not self._finalizer.alive:
            _close_all(self._idle)

    def ask(
        self,
        lane: HostLane,
        head: Head,
        values: Sequence[Any],
        seconds: float | None,
        cancellation: Cancellation | None,
    ) -> Message:
        deadline = None if seconds is None else time.monotonic() + seconds
        self._questions.add(token := object())
        try:
            if cancellation is None:
                return lane.ask(head, values, deadline)
            with cancellation.calling(lambda: self.kill("a run was stopped")):
                return lane.ask(head, values, deadline)
        except BrokenLaneError as broken:
            cause = broken.__cause__
            lane.close()
        except BaseException:  # as at Ctrl-C. The step may hang, and the lane is of no more use.
            self.kill("a run was interrupted")
            lane.close()
            raise
        finally:
            self._questions.discard(token)
        if isinstance(cause, TimeoutError):
            self.kill("another step hung")
            raise self._explain(self._child.end(timed_out=True), seconds)
        if isinstance(cause, OSError) and cause.errno in (errno.ENOMEM, errno.EFBIG, errno.EMFILE):
            raise self.end(f"a request for shared memory that failed ({cause.strerror})")
        raise self.end_for_damage() if isinstance(cause, DAMAGE) else self.end()

    def repeat_warnings(self, warnings: object) -> None:
        for warning in expect(list, warnings):
            _log.warning("%s", expect(str, warning))

    def kill(self, reason: str) -> None:
        """End it on purpose, and wake all who wait for it. Any thread may call this."""
        if self.is_alive:
            self._killed_for = reason
        self._child.kill()
        for lane in self._lanes.copy():
            lane.hang_up()

    def kill_if_still_busy(self, seconds: float, reason: str) -> threading.Timer | None:
        """Kill it after so long, unless the steps that are under way now have ended."""
        if not (waiting := self._questions.copy()):
            return None

        def check() -> None:
            if waiting & self._questions:
                self.kill(reason)

        timer = threading.Timer(seconds, check)
        timer.daemon = True
        timer.start()
        return timer

    def end(self, ending: str = "") -> WorkerDiedError:
        """Make sure that it is gone, and return the error that tells how it went."""
        error = self._explain(self._child.end(ending=ending), None)
        error.is_bystander = self.was_killed
        return error

    def end_for_damage(self) -> WorkerDiedError:
        return self.end(DAMAGED)

    def exit(self, seconds: float) -> None:
        """Let it run its exit handlers, and give back all that it used."""
        deadline = time.monotonic() + seconds
        try:
            self._child.send(pickle.dumps(("exit", ())), deadline)
            self._child.wait(deadline)
        except ChildEndedError as death:
            raise self._explain(death, seconds) from None
        finally:
            self._finalizer()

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


def _release(child: ChildProcess, lanes: set[HostLane], idle: list[HostLane]) -> None:
    """A lane that is in use is closed by its own thread, once that has woken."""
    child.close()
    for lane in lanes.copy():
        lane.hang_up()
    _close_all(idle)


def _close_all(lanes: list[HostLane]) -> None:
    with suppress(IndexError):
        while True:
            lanes.pop().close()


def _leave_to_the_parent() -> None:
    for process in _processes:
        process._killed_for = "the application forked"
        process._idle.clear()
        while process._lanes:
            process._lanes.pop().close(is_fork=True)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_the_parent)
