"""Stops a run from another thread, or at a deadline."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep

# An engine misses a stop request that comes just before it starts, so the request is repeated.
_REPEAT_SECONDS = 0.05
# The watchdog's thread ends this long after the last run with a time-out, at the latest.
_LONGEST_SLEEP_SECONDS = 1.0
# Deadlines that are this close share one look of the watchdog.
_SLACK_SECONDS = 0.001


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
                stopper.start()

    @contextmanager
    def calling(self, stop: Callable[[], object]) -> Iterator[None]:
        """Have another thread call `stop` if the run is cancelled during the block, not after."""
        stopper = _Stopper(stop)
        try:
            self._stoppers.add(stopper)
            if self._is_cancelled:
                stopper.start()
            elif self._deadline is not None:
                _watchdog.watch(stopper, self._deadline)
            yield
        finally:
            stopper.has_ended = True  # first, since a signal handler may raise at any call
            with stopper.lock:  # waits for a call of `stop` that has begun
                self._stoppers.discard(stopper)
            _watchdog.deadlines.pop(stopper, None)


def cancelled_after(seconds: float) -> Cancellation:
    cancellation = Cancellation()
    cancellation._deadline = monotonic() + seconds
    return cancellation


class _Stopper:
    """Once started, calls `stop` repeatedly until its block has ended."""

    def __init__(self, stop: Callable[[], object]) -> None:
        self.has_ended = False
        self.lock = threading.Lock()
        self._stop = stop

    def start(self) -> None:
        threading.Thread(target=self._repeat, name="armnn-stop", daemon=True).start()

    def _repeat(self) -> None:
        while True:
            with self.lock:
                if self.has_ended:
                    return
                self._stop()
            sleep(_REPEAT_SECONDS)


class _Watchdog:
    """Starts each stopper at its deadline. All runs share a thread, which a step seldom starts.

    It needs no lock, which a signal or a fork could leave taken. A thread announces the time of
    its next look at `deadlines`, and withdraws that time before it looks.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.deadlines: dict[_Stopper, float] = {}
        self._next_looks: list[float] = []

    def watch(self, stopper: _Stopper, deadline: float) -> None:
        self.deadlines[stopper] = deadline
        if not self._will_look_by(deadline):
            threading.Thread(
                target=self._keep_watch, args=(deadline,), name="armnn-watchdog", daemon=True
            ).start()

    def _will_look_by(self, deadline: float) -> bool:
        return min(self._next_looks, default=math.inf) < deadline + _SLACK_SECONDS

    def _keep_watch(self, deadline: float) -> None:
        while not self._will_look_by(deadline):
            look = min(deadline, monotonic() + _LONGEST_SLEEP_SECONDS)
            self._next_looks.append(look)
            sleep(max(look - monotonic(), 0))
            self._next_looks.remove(look)
            now = monotonic()
            for stopper, due in self.deadlines.copy().items():
                if due <= now or stopper.has_ended:  # an interrupted block leaves its entry
                    self.deadlines.pop(stopper, None)
                    stopper.start()
            if not (waiting := self.deadlines.copy()):
                return
            deadline = min(waiting.values())


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchdog.reset)  # the child has none of its threads
