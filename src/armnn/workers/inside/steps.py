"""The worker's side of the transport: a thread for each step channel, and how the process exits."""

import atexit
import faulthandler
import os
import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Protocol

import numpy as np

from armnn.backend import Cancellation
from armnn.errors import ArmNNError
from armnn.plugins.processes import Channel
from armnn.plugins.processes.channel import open_channel
from armnn.plugins.processes.service import Service
from armnn.workers.channels import Head, WorkerStepChannel


class StepHandler(Protocol):
    """Answers the requests of one channel, all in one thread."""

    def answer(
        self, head: Head, values: Sequence[Any], cancellation: Cancellation | None
    ) -> tuple[Sequence[Any], Any]:
        """Return the answer's values and notes. The request's arrays are valid only until then."""

    def close(self) -> None:
        """Called when the host has abandoned the channel, perhaps in the middle of a run."""


class WorkerService(Service, ABC):
    """What `WorkerProcess` needs of the service in a worker."""

    returns_json = True

    def __init__(self) -> None:
        faulthandler.enable(2, all_threads=False)  # idle threads would crowd out the crashed one
        self.backend_id = ""
        self._threads: dict[int, tuple[threading.Thread, Channel, Cancellation]] = {}

    @abstractmethod
    def make_step_handler(self) -> StepHandler: ...

    def handle(self, method: str, arguments: Sequence[Any]) -> Any:
        with _exiting_on(SystemExit, KeyboardInterrupt):
            try:
                return super().handle(method, arguments)
            except ArmNNError as error:
                original = self._unwrap(error)
            raise original

    def before_exit(self) -> None:
        atexit._run_exitfuncs()
        os._exit(0)  # waits for none of the backend's threads

    def accept_channels(self, opener: Channel) -> None:
        """Serve each step channel that arrives on `opener`, whatever the main thread is doing."""

        def accept() -> None:
            while True:
                number = int(opener.receive())
                channel, cancellation = open_channel(opener.handles.pop(0)), Cancellation()
                thread = _start_thread(self._serve_steps, channel, cancellation)
                self._threads[number] = thread, channel, cancellation

        _start_thread(accept)

    def cancel_steps(self, numbers: Sequence[int]) -> list[int]:
        """Cancel the steps of abandoned channels, and return the numbers of those not ended yet."""
        running = list(numbers)
        for number in self._threads.copy().keys() & set(numbers):
            thread, channel, cancellation = self._threads[number]
            cancellation.cancel()
            channel.hang_up()
            if not thread.is_alive():
                running.remove(number)
                del self._threads[number]
        return running

    def _serve_steps(self, channel: Channel, cancellation: Cancellation) -> None:
        np.seterr(all="ignore")  # as in the host
        self.logs.use_channel(channel)
        steps, handler = WorkerStepChannel(channel, self.logs), self.make_step_handler()
        with closing(channel), suppress(EOFError, ConnectionError):
            while True:
                head, values = steps.receive()
                try:
                    steps.answer(
                        *handler.answer(head, values, cancellation if steps.is_stoppable else None)
                    )
                except Exception as error:
                    steps.fail(self._unwrap(error))
                del values  # an idle channel keeps no tensors
        with suppress(ArmNNError):  # the run has already failed in the host
            handler.close()

    def _unwrap(self, error: BaseException) -> BaseException:
        """Drop the errors that only say which backend failed at what. The host says that itself."""
        prefix = f"Backend {self.backend_id!r} "
        while isinstance(error, ArmNNError) and error.__cause__ and str(error).startswith(prefix):
            error = error.__cause__
        return error


def _start_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    target = _exiting_on(BaseException)(function)
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


@contextmanager
def _exiting_on(*kinds: type[BaseException]) -> Iterator[None]:
    """Let `sys.exit()` in any thread end the process at once, as its caller meant it to."""
    try:
        yield
    except kinds as error:
        try:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(error.code if isinstance(error, SystemExit) and type(error.code) is int else 1)
