"""Lets threads take turns at slow work, without anyone waiting past its own time-out."""

import threading
from collections.abc import Callable

from armnn.backend import Cancellation
from armnn.plugins.locks import fork_safe_lock
from armnn.plugins.signals import passing_signal_errors
from armnn.runtime.failures import CancelledError

_POLL_SECONDS = 0.005


class Turns:
    """Runs one task at a time."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()

    def take(self, task: Callable[[], object], cancellation: Cancellation | None) -> None:
        """Wait for the turn and run the task, or raise `CancelledError`.

        With a cancellation, the task runs on a thread of its own. Once begun, it goes on after the
        caller has given up, so that a later run finds the work done.
        """
        if cancellation is None:
            with passing_signal_errors(), self._lock:
                task()
            return
        errors: list[BaseException] = []
        has_ended = threading.Event()

        def work() -> None:
            try:
                while not self._lock.acquire(timeout=_POLL_SECONDS):
                    if cancellation.is_cancelled:
                        raise CancelledError
                try:
                    task()
                finally:
                    self._lock.release()
            except BaseException as error:
                errors.append(error)
            has_ended.set()

        # No daemon: ending the interpreter inside an engine's code could crash the process.
        threading.Thread(target=work, name="armnn-check", daemon=False).start()
        while not has_ended.wait(_POLL_SECONDS):
            if cancellation.is_cancelled:
                raise CancelledError
        if errors:
            raise errors.pop()
