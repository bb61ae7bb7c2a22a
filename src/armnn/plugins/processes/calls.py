"""The one way to call into a child process. `service` has the child's side."""

import io
import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from armnn.plugins.processes.channel import Channel
from armnn.plugins.processes.logs import get_levels, receive_past_records
from armnn.plugins.processes.replies import DAMAGE, ERROR, PROGRESS, RESULT, decode_error
from armnn.plugins.processes.service import EXIT, Service, serve
from armnn.plugins.processes.shared_memory import SharedMemory
from armnn.plugins.processes.supervisor import DAMAGED, ChildEndedError, ChildProcess


class ServiceProcess:
    """A child process with a `Service` in it. Calls are for one thread at a time.

    Arguments are pickled. A `SharedMemory` among them arrives as the same memory, and a channel
    from `child.add_channel()` as its other end. A call returns the method's result, or raises its
    error as `decode_error` describes. It raises `ChildEndedError` if the child dies, sends a
    damaged message, or passes the deadline, which kills it. The child's log records go to the
    host's loggers.
    """

    def __init__(self, child: ChildProcess, returns_json: bool, is_quiet: bool) -> None:
        """Use `start` or `fork`."""
        self.child = child
        self._returns_json = returns_json
        self._is_quiet = is_quiet
        self._unanswered: list[object] = []  # the arguments, which keep their handles open

    @classmethod
    def start(
        cls,
        service: str,
        *,
        python: str | None = None,
        variables: Mapping[str, str] | None = None,
        returns_json: bool = False,
        is_quiet: bool = False,
    ) -> Self:
        """Start a new interpreter and return at once. Raises `NoChildError`.

        Args:
            service: The class, as "module:name". It is made without arguments.
            python: Another interpreter than this one.
            variables: Environment variables, besides the host's.
            returns_json: As the class has it.
            is_quiet: For a child that is expected to fail often. Its log records are shown only
                where the host has enabled INFO.
        """
        code = f"from {serve.__module__} import serve; serve(channel, {service!r})"
        return cls(ChildProcess.start(code, python, variables), returns_json, is_quiet)

    @classmethod
    def fork(cls, make_service: Callable[[], Service], *, is_quiet: bool = False) -> Self:
        """Make the service in a copy of this process. Linux only."""
        return cls(ChildProcess.fork(partial(serve, service=make_service)), False, is_quiet)

    def call(
        self,
        method: str,
        *arguments: object,
        deadline: float | None = None,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """Call a method of the service, after waiting for a call that was only begun."""
        while self._unanswered:
            self.finish_call(deadline)
        self.begin_call(method, *arguments, deadline=deadline)
        return self.finish_call(deadline, on_progress)

    def begin_call(self, method: str, *arguments: object, deadline: float | None = None) -> None:
        """Send a call without waiting for its result, so that several children can work at once."""
        pickler = _Pickler(request := io.BytesIO())
        pickler.dump((get_levels(), method, arguments))
        with self._killing_if_interrupted():
            self._unanswered.append(arguments)
            count = len(pickler.handles).to_bytes()
            self.child.send(count + request.getvalue(), deadline, pickler.handles)

    def finish_call(
        self, deadline: float | None = None, on_progress: Callable[[Any], object] | None = None
    ) -> Any:
        """Wait for the call that was begun, and return its result."""
        with self._killing_if_interrupted():
            while (reply := self._receive(deadline))[0] == PROGRESS:
                if on_progress:
                    on_progress(reply[1])
            self._unanswered.pop(0)
        if reply[0] == ERROR:
            raise reply.pop()  # in a variable, the error would be in a cycle with this frame
        return reply[1]

    def exit(self, deadline: float) -> None:
        """Let the child exit by itself. Raises `ChildEndedError` if it fails to, or is late."""
        self.child.send(EXIT, deadline)
        self.child.wait(deadline)

    def close(self) -> None:
        self.child.close()

    def _receive(self, deadline: float | None) -> list[Any]:
        """Return the kind and the content of the next reply."""
        try:
            message = receive_past_records(self.child.receive, deadline, self._is_quiet)
            kind = message[:1]
            if kind == ERROR:
                return [kind, decode_error(message)]
            if kind not in (RESULT, PROGRESS):
                raise ValueError("an unknown kind of reply")
            return [kind, (json.loads if self._returns_json else pickle.loads)(message[1:])]
        except TimeoutError:
            raise self.child.end(timed_out=True) from None
        except (*DAMAGE, pickle.UnpicklingError, EOFError, ImportError) as error:
            raise self.child.end(ending=DAMAGED) from error

    @contextmanager
    def _killing_if_interrupted(self) -> Iterator[None]:
        """After Ctrl-C, the next call would take this call's result for its own."""
        try:
            yield
        except ChildEndedError:
            raise
        except BaseException:
            self.child.close()
            raise


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.handles: list[int] = []

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, Channel):
            self.handles.append(value.far_end)
            return "channel"
        if isinstance(value, SharedMemory):
            self.handles.append(value.handle)
            return "memory"
        return None
