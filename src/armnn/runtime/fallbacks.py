"""The record of the steps that another backend had to run."""

import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from armnn.errors import RunDeclinedError, describe
from armnn.plugins.locks import fork_safe_lock

_log = logging.getLogger("armnn")


@dataclass(frozen=True, slots=True)
class Fallback:
    """A step that its own backend did not run: how often, and why the last time."""

    backend: str
    """The id of the backend that did not run the step."""
    reason: str
    """Why the step fell back the last time."""
    count: int
    """How often the step has fallen back."""
    layers: tuple[str, ...]
    """The names of the step's layers."""
    error: BaseException | None = field(default=None, repr=False, compare=False)
    """The exception that the backend raised the last time, if any."""


class FallbackLog:
    """The fallbacks of one network, and of the substitutes that run its steps."""

    def __init__(self, tell: Callable[[Fallback], object] | None = None) -> None:
        self._tell = tell
        self._lock = fork_safe_lock()
        self._records: dict[Hashable, Fallback] = {}

    @property
    def records(self) -> tuple[Fallback, ...]:
        with self._lock:
            return tuple(self._records.values())

    def add_move(self, backend: str, layers: tuple[str, ...], reason: str) -> None:
        """Record that these layers have left their backend for good."""
        with self._lock:
            record = self._records[backend, layers, reason] = Fallback(backend, reason, 1, layers)
        if self._tell:
            self._tell(record)

    def add(self, backend: str, layers: tuple[str, ...], label: str, error: BaseException) -> None:
        """Count one more fallback of these layers. The first is a warning."""
        reason = describe(error)
        with self._lock:
            earlier = self._records.get((backend, layers))
            count = earlier.count + 1 if earlier else 1
            record = self._records[backend, layers] = Fallback(
                backend, reason, count, layers, error
            )
        _log.log(
            logging.DEBUG if earlier else logging.WARNING,
            "Backend %r %s %s, which another backend ran instead: %s",
            backend,
            "declined a run of" if isinstance(error, RunDeclinedError) else "failed on",
            label,
            reason,
        )
        if self._tell:
            self._tell(record)
