"""Counters of what the registry, the runtime and the backends did."""

from armnn.plugins.locks import fork_safe_lock

_BUILT_IN_COUNTERS = (
    "backends_registered",
    "backends_deregistered",
    "networks_loaded",
    "networks_unloaded",
    "runs",
)


class ProfilingService:
    """Named counters. Thread-safe."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._counters: dict[str, float] = dict.fromkeys(_BUILT_IN_COUNTERS, 0)

    def increment(self, name: str, amount: float = 1) -> None:
        """Add to a counter. A new one starts at 0."""
        with self._lock:
            self._counters[name] = self._counters.get(name, 0) + amount

    @property
    def counters(self) -> dict[str, float]:
        """A copy of all counters."""
        with self._lock:
            return dict(self._counters)


def lock_of(service: ProfilingService) -> object:
    """Return the lock that a run takes to count, so that an interrupted run can release it."""
    return service._lock
