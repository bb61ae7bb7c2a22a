"""Stops a run from another thread, or at a deadline."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

# An engine that is told to stop just before it starts does not hear it, so it is told again.
_REPEAT_SECONDS = 0.05


class Cancellation:
    """Pass it to `run`, and call `cancel()` from any thread. It stays cancelled."""

    def __init__(self) -> None:
        self._is_cancelled = False
        self._deadline: float | None = None
        self._stoppers: set[_Stopper] = set()

    @property
    def is_cancelled(self) -> bool:
        """Whether the run should stop, because it is cancelled or past its time-out."""
        return self._is_cancelled or (self._deadline is not None and monotonic() >= self._deadline)

    def cancel(self) -> None:
        """Stop the runs that were given this object. It does not wait for them."""
        if not self._is_cancelled:
            self._is_cancelled = True
            for stopper in self._stoppers.copy():
                stopper.start(0)

    @contextmanager
    def calling(self, stop: Callable[[], object]) -> Iterator[None]:
        """Have another thread call `stop` if the run is cancelled during the block, not after."""
        stopper = _Stopper(stop)
        try:
            self._stoppers.add(stopper)
            if self._is_cancelled:
                stopper.start(0)
            elif self._deadline is not None:
                stopper.start(self._deadline - monotonic())
            yield
        finally:
            self._stoppers.discard(stopper)
            stopper.end()


def cancelled_after(seconds: float) -> Cancellation:
    cancellation = Cancellation()
    cancellation._deadline = monotonic() + seconds
    return cancellation


class _Stopper:
    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop = stop
        self._has_ended = False
        self._ending = threading.Condition()

    def start(self, delay: float) -> None:
        threading.Thread(target=self._run, args=(delay,), name="armnn-stop", daemon=True).start()

    def end(self) -> None:
        with self._ending:
            self._has_ended = True
            self._ending.notify_all()

    def _run(self, delay: float) -> None:
        with self._ending:
            delay = min(delay, threading.TIMEOUT_MAX)
            while not self._ending.wait_for(lambda: self._has_ended, delay):
                self._stop()
                delay = _REPEAT_SECONDS
