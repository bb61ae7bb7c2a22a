"""The factory that the loader registers: the backend's own, tried in a child before first use."""

import os
import time
from collections.abc import Sequence
from typing import Any

from armnn.errors import BackendUnavailableError
from armnn.plugins.loader.cache import Cache
from armnn.plugins.loader.lock import FACTORY, PROBE_VARIABLE, load_lock
from armnn.plugins.loader.report import Candidate, Refusal
from armnn.plugins.registry import BackendFactory
from armnn.plugins.signals import passing_signal_errors

_first_loads: dict[str, int] = {}


class GuardedFactory:
    """Calls a backend's factory only once a child process is known to survive that."""

    def __init__(
        self, candidate: Candidate, factory: BackendFactory, paths: Sequence[str] | None
    ) -> None:
        self.candidate = candidate
        self.unguarded = factory
        # By these two, the registry knows a loaded backend's own code.
        self.entry_module = candidate.module
        self.loaded_at = _first_loads.setdefault(candidate.module, time.time_ns())
        self._paths = paths

    def arm(self, isolate: str, timeout: float, phase: str = FACTORY) -> None:
        """Say how the next call is to be tried first."""
        self._afresh = isolate == "always"
        self._timeout = timeout
        self._phase = phase
        self._is_tried = isolate == "never"
        self._refusal: Refusal | None = None

    def __call__(self) -> Any:
        if not self._is_tried and PROBE_VARIABLE not in os.environ:
            self._try_once()
        if self._refusal is not None:
            error = BackendUnavailableError(str(self._refusal))
            error.add_note(self._refusal.details)
            raise error
        return self.unguarded()

    def __repr__(self) -> str:
        return f"<backend_factory of {self.candidate.target}>"

    @passing_signal_errors()
    def _try_once(self) -> None:
        is_locked = load_lock.acquire()
        try:
            target = self.candidate.target
            cache = Cache(self._paths)  # read anew: the load may be long ago
            is_known = not self._afresh and cache.find_survivors(self._phase, [target])
            if not is_known and not self._is_tried:
                from armnn.plugins.loader.probe import Probe

                probe = Probe(self._phase, cache, self._timeout)
                probe.try_in_children([target], self._afresh)
                self._refusal = probe.find_refusal(target)
            self._is_tried = True
        finally:
            if is_locked:
                load_lock.release()
